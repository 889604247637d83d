import numpy as np
import pytest
import torch

import llmguide
from llmguide import InputError
from llmguide.abstractions.crafter import scene as c
from llmguide.envs.crafter.symbols import SYMBOLS
from llmguide.training.crafter.compass import CELLS, FACING, KINDS, Compass, CompassPolicy

GAME = "llmguide/CrafterSymbolic-v0"
SMALL = {"n_envs": 2, "planner": "search", "policy": CompassPolicy}


@pytest.mark.parametrize(("axis", "order"), [(1, [1, 0, 2, 3]), (2, [0, 1, 3, 2])])
def test_a_mirrored_view_swaps_two_moves_and_changes_nothing_else(axis, order):
    torch.manual_seed(0)
    env, net = llmguide.make(GAME, planner=None), Compass(SYMBOLS, 16)
    env.reset(seed=0)
    obs = torch.tensor(np.array([env.step(move)[0] for move in [1, 1, 3, 3, 2, 4, 2, 2]]))
    mirrored = obs.clone()
    view = obs[:, : CELLS * KINDS].unflatten(1, (9, 7, KINDS))
    mirrored[:, : CELLS * KINDS] = view.flip(axis).flatten(1)
    mirrored[:, FACING : FACING + 4] = obs[:, FACING : FACING + 4][:, order]
    with torch.no_grad():
        # The facing is also read as it is, beside the inventory.
        net.whole.weight[:, FACING - CELLS * KINDS :][:, :4] = 0
        (logits, value), (other_logits, other_value) = net(obs), net(mirrored)
    actions = [0, *(1 + move for move in order), *range(5, len(c.ACTIONS))]
    assert torch.allclose(other_logits, logits[:, actions], atol=1e-5)
    assert torch.allclose(other_value, value, atol=1e-5)
    assert not torch.allclose(other_logits, logits, atol=1e-5)


@pytest.mark.parametrize("signal", [False, True])
def test_it_trains_and_a_saved_model_acts_alike(tmp_path, signal):
    settings = {"n_steps": 8, "batch_size": 16, "policy_kwargs": {"width": 24}}
    run = llmguide.train(
        GAME, "ppo", 32, **SMALL, imitation=15, subgoal_obs=signal, settings=settings, out=tmp_path
    )
    run.model.policy.save(tmp_path / "policy.pt")
    obs = torch.tensor(run.model.env.reset())
    expected = run.model.policy.get_distribution(obs).distribution.logits
    loaded = llmguide.PPO.load(tmp_path / "model.zip").policy
    for policy in (loaded, CompassPolicy.load(tmp_path / "policy.pt")):
        assert policy.mlp_extractor.way.out_features == 24
        assert torch.equal(policy.get_distribution(obs).distribution.logits, expected)


@pytest.mark.parametrize(
    ("env", "width", "cause"),
    [("BabyAI-GoToObj-v0", 8, "CrafterSymbolic"), (GAME, 1, "width"), (GAME, "wide", "width")],
)
def test_other_envs_and_widths_are_refused(env, width, cause):
    with pytest.raises(InputError, match=cause):
        llmguide.train(env, "ppo", 32, **SMALL, settings={"policy_kwargs": {"width": width}})
