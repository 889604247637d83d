"""The quick envs that the route is measured in play the same games as the packages' own."""

import gymnasium as gym
import numpy as np
import pytest

from benchmarks.studies.described_tasks import in_crafter
from benchmarks.studies.quick_crafter import stone_pickaxe


@pytest.mark.filterwarnings("ignore:.*precision lowered")
def test_minehcraft_as_arrays_is_hcrafts():
    pytest.importorskip("hcraft", reason="It is under the GPL, and no dependency.")
    from benchmarks.studies.minehcraft import NAMES, Arrays, stock

    ours, theirs, rng = (
        Arrays("ender_dragon_head"),
        stock("ender_dragon_head"),
        np.random.default_rng(0),
    )
    tried, zones, won = np.ones(ours.action_space.n), set(), False
    assert (ours.reset()[0] == theirs.reset()[0]).all()
    for step in range(700):
        if step == 200:  # So that play gets to the deep rules too.
            ours._now[:50] = theirs.state.player_inventory[:50] = 30
            ours._observe()
        legal = theirs.action_masks()
        assert (ours.action_masks() == legal).all()
        action = (rng.random(len(legal)) * (legal | (step % 50 == 1)) / tried).argmax()
        tried[action] += 1
        own, other = ours.step(action), theirs.step(action)
        assert (own[0] == other[0]).all()
        assert own[1:4] == other[1:4] or won
        won = won or own[2]  # The package pays only once.
        zones |= {
            name for name, there in zip(NAMES, own[0], strict=True) if there and name[:3] == "in "
        }
    assert {"in bedrock", "in nether"} <= zones


def test_quick_crafter_is_the_symbolic_env():
    ours, theirs = (
        stone_pickaxe(),
        gym.make("llmguide/CrafterSymbolic-v0", goal="make_stone_pickaxe"),
    )
    assert (ours.reset(seed=3)[0] == theirs.reset(seed=3)[0]).all()
    for action in np.random.default_rng(0).integers(17, size=1000):
        own, other = ours.step(action), theirs.step(action)
        assert (own[0] == other[0]).all()
        assert own[1:] == other[1:]
        if own[2]:
            break
    assert own[2]
    assert in_crafter(own[0], own[4])["health"] == 0
