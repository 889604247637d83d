import gymnasium as gym
import numpy as np
import pytest

import llmguide
from llmguide import InputError
from llmguide.abstractions.crafter import scene as c
from tests.support.crafter import guided, meadow, potential_of, walk


def potential(goal="make_wood_pickaxe", shaping="dense", steps=None):
    measuring = potential_of(goal, shaping, steps)
    measuring.measure(meadow())
    return measuring.measure


@pytest.mark.parametrize("goal", [None, "collect_diamond"])
@pytest.mark.parametrize("shaping", ["dense", "map", "subgoals"])
def test_shaping_telescopes_and_dying_never_pays(goal, shaping):
    deaths = 0
    for seed in range(3):
        env = guided(goal, shaping=shaping, gamma=0.97)
        start = env.reset(seed=seed)[1]["llmguide"]["potential"]
        steps = list(walk(env, seed, noise=0.5))
        values = np.array([start, *(step[5]["llmguide"]["potential"] for step in steps)])
        extra = np.array([step[2] - step[5]["llmguide"]["task_reward"] for step in steps])
        times = np.arange(len(steps))
        assert extra @ 0.97**times == pytest.approx(0.97 ** len(steps) * values[-1] - start)
        assert 0 <= values.min() < values.max() < (1 if goal else np.inf)
        for discount in (0, 0.5, 0.9, 0.97):
            lived = [extra[now:] @ discount ** times[: len(steps) - now] for now in times]
            assert (lived >= -values[:-1] - 1e-9).all()  # Dying at once would pay −Φ.
        deaths += steps[-1][3] and extra[-1] == pytest.approx(-values[-2])
    assert deaths


def test_spending_wood_on_the_plan_is_progress_and_wasting_it_is_not():
    measure, tree = potential(), (2, 0, c.WOODS)
    ready, subgoal = measure(meadow([tree], wood=3))
    assert subgoal == "place table"
    built, subgoal = measure(meadow([tree, (-1, 0, c.TABLE)], wood=1))
    assert (built > ready, subgoal) == (True, "make wood pickaxe")
    wasted, subgoal = measure(meadow([tree, (-1, 0, c.TABLE), (0, 1, c.TABLE)], wood=0))
    assert (wasted < built, subgoal) == (True, "collect wood")


def test_a_lost_table_is_to_be_built_again():
    measure = potential(shaping="map")
    near, far = (meadow([(2, 0, c.WOODS), (-dx, 0, c.TABLE)], wood=1) for dx in (3, 30))
    assert measure(near)[1] == "make wood pickaxe"
    assert measure(far)[1] == "collect wood"
    assert 0 < measure(far)[0] < measure(near)[0]


def test_only_the_map_potential_knows_of_what_was_never_in_view():
    hidden = meadow([(8, 0, c.WOODS)])
    seen, whole = potential(), potential(shaping="map")
    assert seen(hidden)[0] == seen(meadow())[0]
    assert whole(hidden)[0] > whole(meadow())[0]


def test_what_has_been_seen_is_remembered():
    measure, scenes = potential(), meadow([(4, 0, c.WOODS)])
    measure(scenes)
    scenes["x"] = 30
    assert measure(scenes)[0] > potential()(scenes)[0]


@pytest.mark.parametrize(
    ("vital", "errand"), [("drink", "collect drink"), ("food", "eat cow"), ("energy", "wake up")]
)
def test_a_low_vital_lowers_it_and_comes_before_the_plan(vital, errand):
    measure, things = potential(), [(4, 2, c.WOODS), (-3, 0, c.WATER)]
    well, ill = meadow(things), meadow(things, **{vital: 1})
    well["looks"][0, 32, 35] = ill["looks"][0, 32, 35] = c.COW
    well["vigour"][0, 32, 35] = ill["vigour"][0, 32, 35] = 1
    assert (measure(well)[1], measure(ill)[1]) == ("collect wood", errand)
    assert measure(ill)[0] < measure(well)[0] > measure(meadow(things, health=8))[0]


def test_the_plans_order_chooses_between_steps_that_are_as_near():
    scenes = meadow([(0, 2, c.WOODS), (0, -2, c.WATER)])
    for steps in (("collect wood", "collect drink"), ("collect drink", "collect wood")):
        assert potential(None, steps=steps)(scenes)[1] == steps[0]


def test_pixels_carry_the_signal_in_a_fourth_channel():
    env = llmguide.make("llmguide/Crafter-v0", planner="search", subgoal_obs=True)
    obs, info = env.reset(seed=0)
    assert np.array_equal(obs[..., :3], gym.make("llmguide/Crafter-v0").reset(seed=0)[0])
    named = c.ACHIEVEMENTS[obs[0, :22, 3].argmax()]
    assert named.replace("_", " ") == info["llmguide"]["subgoal"]


def test_shapings_that_do_not_apply_are_refused():
    with pytest.raises(InputError, match="not defined for Crafter"):
        guided(shaping="medic")
    with pytest.raises(InputError, match="is for Crafter"):
        llmguide.make_vec("MiniGrid-Empty-5x5-v0", planner="search", shaping="map")
