import numpy as np
import pytest

import llmguide
from llmguide.envs.sources import create
from llmguide.shaping.potentials import SIGNAL_SIZE
from tests.support.fakes import Scripted
from tests.support.levels import BABYAI, DOORKEY, KEY_PLAN, Drawn, Fixed, grounded, search_actions

TWO_DOORS = ("######", "#r.R.#", "#.>#*#", "#b.B.#", "######")


def play(env, actions, seed=0):
    return [env.reset(seed=seed)[1]["llmguide"], *(env.step(a)[4]["llmguide"] for a in actions)]


def test_the_dense_potential_is_the_reward_left_times_a_power_of_the_distance():
    env = llmguide.wrap(Drawn("######", "#>..*#", "######"), "search")
    potentials = [each["potential"] for each in play(env, [2, 0, 1, 2])]
    expected = [(1 - 0.9 * (t + d) / 100) * 0.9**d for t, d in enumerate([3, 2, 3, 2, 1])]
    assert potentials == pytest.approx(expected)


@pytest.mark.parametrize("name", [DOORKEY, "MiniGrid-DoorKey-16x16-v0", "MiniGrid-MultiRoom-N6-v0"])
def test_each_step_of_the_plan_raises_it_from_a_useful_start(name):
    actions = search_actions(grounded(name)[1])
    potentials = [
        each["potential"] for each in play(llmguide.wrap(create(name), "search"), actions)
    ]
    assert potentials[0] > 0.1
    assert np.all(np.diff(potentials[:-1]) > 0)


@pytest.mark.parametrize("name", BABYAI)
def test_it_is_defined_all_along_the_plan_of_every_level(name):
    steps = play(llmguide.wrap(create(name), "search"), search_actions(grounded(name)[1]))
    assert all(each["potential"] > 0 and each["subgoal"] for each in steps[:-1])
    assert steps[-2]["potential"] >= steps[0]["potential"]
    assert steps[-2]["potential"] < steps[-1]["task_reward"]


def test_facing_the_target_with_a_full_hand_is_no_local_maximum():
    env = llmguide.wrap(create("BabyAI-UnlockPickup-v0"), "search")
    actions = list(search_actions(grounded("BabyAI-UnlockPickup-v0")[1]))
    play(env, actions[: actions.index(5) + 1])
    level = env.unwrapped
    x, y = level.get_room(1, 0).objs[0].cur_pos
    level.agent_pos, level.agent_dir = (x - 1, y), 0
    aside, back = (0, 1) if level.grid.get(x - 1, y - 1) is None else (1, 0)
    potentials = [env.step(action)[4]["llmguide"]["potential"] for action in (6, aside, 4, back)]
    assert np.all(np.diff(potentials) > 0)


def test_two_valid_plans_give_different_potentials():
    gains = {}
    for colour in ("red", "blue"):
        plan = Fixed(f"pick up the {colour} key", f"open the {colour} door", "go to the goal")
        start, *_, north = play(llmguide.wrap(Drawn(*TWO_DOORS), plan), [0, 2, 0])
        gains[colour] = north["potential"] - start["potential"]
    assert gains["red"] > 0 > gains["blue"]


def test_a_detour_in_the_plan_is_a_detour_in_the_potential():
    level = ("######", "#o>.*#", "######")
    direct, detour = (
        play(llmguide.wrap(Drawn(*level), Fixed(*steps)), [0, 0, 0, 0])
        for steps in (["go to the goal"], ["go to the blue ball", "go to the goal"])
    )
    assert direct[1]["potential"] < direct[0]["potential"]
    assert detour[1]["potential"] > detour[0]["potential"]
    assert [each["subgoal"][10:] for each in detour] == ["blue ball"] * 2 + ["goal"] * 3


def test_subgoals_follow_the_state_backwards_too():
    env = llmguide.wrap(Drawn("######", "#>r###", "#..R*#", "######"), "search", shaping="subgoals")
    steps = play(env, [3, 4, 3, 2, 1, 2, 0, 5, 5])
    verbs = [each["subgoal"].split()[0] for each in steps]
    assert verbs == ["pick", "open", "pick", *["open"] * 5, "go", "go"]
    shares = [each["potential"] / (1 - 0.009 * (t + 1)) for t, each in enumerate(steps)]
    assert shares == pytest.approx([0, 1 / 3, 0, *[1 / 3] * 5, 2 / 3, 2 / 3])


def test_a_plan_in_env_actions_gives_the_same_potential():
    name = "MiniGrid-DoorKey-5x5-v0"
    actions = search_actions(grounded(name)[1])
    in_actions = llmguide.make_planner("uniform", level="actions")
    ours, theirs = (play(llmguide.wrap(create(name), p), actions) for p in (in_actions, "search"))
    assert ours[1:] == theirs[1:]


def test_an_unchecked_plan_is_followed_as_it_stands():
    model = Scripted("open the door\npick up the pink ball\npick up the key\ngo to the goal")
    env = llmguide.wrap(create(DOORKEY), llmguide.make_planner(model, strategy="unchecked"))
    own = env.reset(seed=0)[1]["llmguide"]
    assert (own["subgoal"], own["source"]) == (KEY_PLAN[1], "model, unchecked")
    assert own["potential"] > 0


def test_medics_weights():
    env = llmguide.wrap(Drawn("######", "#>..*#", "######"), "search", shaping="medic")
    steps = play(env, [6, 2, 2, 2])[1:]
    planned, earned = 1 - 0.9 * 3 / 100, 1 - 0.9 * 4 / 100
    weights = [2 * planned * i / (3 * 2) for i in (1, 2, 3)]
    paid = [each["task_reward"] + each["shaping"] for each in steps]
    assert paid == pytest.approx([0, weights[0] / 2, weights[1] / 2, (earned + weights[2]) / 2])


def test_the_subgoal_is_observed_on_request():
    env = llmguide.wrap(create(DOORKEY), "search", subgoal_obs=True)
    observations = [env.reset(seed=0)[0]]
    observations += [env.step(action)[0] for action in search_actions(grounded(DOORKEY)[1])[:-1]]
    assert all(obs in env.observation_space for obs in observations)
    signals = list(dict.fromkeys(tuple(obs["subgoal"]) for obs in observations))
    assert np.shape(signals) == (3, SIGNAL_SIZE)
    assert [signal[-1] for signal in signals] == pytest.approx([0, 1 / 3, 2 / 3])


@pytest.mark.parametrize("name", ["Taxi-v4", "llmguide/Mario-v0"])
def test_the_envs_of_a_run_search_each_path_to_the_goal_once_between_them(name):
    venv = llmguide.make_vec(name, 2, planner="search", seed=0)
    venv.reset()
    first, second = (each.paths for each in venv.get_attr("abstraction"))
    assert first
    assert first is second
