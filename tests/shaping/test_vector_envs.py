"""`wrap` of a gymnasium vector env, held to the same envs wrapped one by one."""

import copy
import pickle
import threading
from contextlib import closing
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorWrapper
from gymnasium.wrappers import TimeLimit, vector

import llmguide
from llmguide import InputError, NoPlanError
from llmguide.abstractions import FromFunctions, FromRollouts, abstraction_of
from llmguide.shaping.vector.infos import info_of
from tests.support.corridor import Corridor
from tests.support.levels import DOORKEY, unsolvable
from tests.support.tasks import Hall, by_functions, by_pddl

NEXT_STEP, SAME_STEP, DISABLED = MODES = [*AutoresetMode]
N = 3
Forked = partial(AsyncVectorEnv, context="fork", shared_memory=False)


def hall(kind="box"):
    return TimeLimit(Hall(kind, fatal=True), 5)


def lake():
    return gym.make("FrozenLake-v1", desc=["SFH", "FFG"], max_episode_steps=4)


def play(envs, steps=60, seed=0):
    """Each reset's and step's results, in order. A reset has no rewards or flags."""
    rng, mode = np.random.default_rng(seed), envs.metadata["autoreset_mode"]
    trace = [envs.reset(seed=seed)]
    for _ in range(steps):
        trace.append(envs.step(rng.integers(envs.single_action_space.n, size=envs.num_envs)))
        ended = trace[-1][2] | trace[-1][3]
        if mode is DISABLED and ended.any():
            trace.append(envs.reset(options={"reset_mask": ended}))
        elif rng.random() < 0.1:
            trace.append(envs.reset(options={"reset_mask": np.arange(N) == rng.integers(N)}))
    return trace


def plain(value):
    if isinstance(value, dict):  # gymnasium may turn an unknown success into False.
        return {k: bool(v) if k == "success" else plain(v) for k, v in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def by_env(trace):
    return [plain([*rest, [info_of(infos, n, N) for n in range(N)]]) for *rest, infos in trace]


def one_by_one(make, mode, kind=SyncVectorEnv, **options):
    planner = llmguide.make_planner("search")
    return kind([lambda: llmguide.wrap(make(), planner, **options)] * N, autoreset_mode=mode)


def rewards(trace):
    return np.array([each[1] for each in trace if len(each) == 5])


CASES = {
    "grid": (partial(gym.make, DOORKEY, max_episode_steps=7), {"subgoal_obs": True}),
    "grid's bonus": (
        partial(gym.make, "MiniGrid-Empty-5x5-v0", max_episode_steps=9),
        {"shaping": "medic"},
    ),
    "taxi": (partial(gym.make, "Taxi-v4", max_episode_steps=9), {"masks": "abstraction"}),
    "lake": (lake, {"subgoal_obs": True, "gamma": 0.9, "masks": "abstraction"}),
    "bare table": (partial(Corridor, 3), {}),
    "wrapped table": (lambda: TimeLimit(Corridor(3), 3), {}),
    "household": (partial(gym.make, "llmguide/Household-v0", max_episode_steps=8), {}),
    "functions": (
        partial(hall, "dict"),
        {"abstraction": by_functions("dict"), "subgoal_obs": True},
    ),
    "pddl": (partial(hall, "tuple"), {"abstraction": by_pddl(), "success": lambda o, *_: o[1]}),
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("case", CASES)
def test_everything_equals_the_envs_wrapped_one_by_one(case, mode):
    make, options = CASES[case]
    singles = one_by_one(make, mode, **options)
    envs = llmguide.wrap(SyncVectorEnv([make] * N, autoreset_mode=mode), "search", **options)
    trace = play(envs, 40, seed := MODES.index(mode))
    assert by_env(trace) == by_env(play(singles, 40, seed))
    assert all(each[0] in envs.observation_space for each in trace[-3:])
    assert any(each[-1]["llmguide"]["shaping"].any() for each in trace)
    assert envs.observation_space == singles.observation_space
    episodes = sum(each.planning.episodes for each in singles.envs)
    assert envs.planning.episodes == envs.planning.sources["search"] == episodes > N


class Counting:
    def __init__(self):
        self.calls, self._inner = 0, llmguide.make_planner("search")

    def plan(self, problem):
        self.calls += 1
        return self._inner.plan(problem)


@pytest.mark.parametrize(
    ("case", "mode"),
    [
        ("lake", NEXT_STEP),
        ("grid", SAME_STEP),
        ("bare table", SAME_STEP),
        ("functions", DISABLED),
    ],
)
def test_workers_shape_alike_with_the_one_planner_of_this_process(case, mode):
    (make, options), planner = CASES[case], Counting()
    with (
        closing(one_by_one(make, mode, Forked, **options)) as singles,
        closing(llmguide.wrap(Forked([make] * N, autoreset_mode=mode), planner, **options)) as envs,
    ):
        assert by_env(play(envs, 30)) == by_env(play(singles, 30))
        episodes = sum(each.episodes for each in singles.get_attr("planning"))
    assert planner.calls == envs.planning.episodes == episodes


def test_workers_keep_what_was_set_in_them_and_outlive_an_error():
    with closing(AsyncVectorEnv([lake] * 2, context="fork")) as base:
        base.set_attr("_max_episode_steps", [1, 9])
        with pytest.raises(InputError, match="must be one of"):
            llmguide.wrap(base, "search", abstraction=3)
        lock = threading.Lock()
        with pytest.raises(InputError, match="Use a SyncVectorEnv"):
            llmguide.wrap(base, "search", success=lambda *_: lock.locked())
        envs = llmguide.wrap(base, "search")
        envs.reset(seed=0)
        assert envs.step([0, 0])[3].tolist() == [True, False]


@pytest.mark.parametrize("mode", MODES)
def test_each_episodes_shaping_cancels(mode):
    envs = llmguide.wrap(SyncVectorEnv([lake] * N, autoreset_mode=mode), "search", 0.9)
    sums, ages, endings = np.zeros(N), np.zeros(N), set()
    for *step, infos in play(envs, 100):
        for n, info in enumerate(info_of(infos, n, N) for n in range(N)):
            own = info.get("final_info", info).get("llmguide", {"plan": None})
            if "plan" not in own:
                sums[n] += 0.9 ** ages[n] * (step[1][n] - own["task_reward"])
                ages[n] += 1
                assert sums[n] == pytest.approx(0.9 ** ages[n] * own["potential"])
                assert (own["potential"] == 0) == step[2][n]
                endings.add((step[2][n], step[3][n], own["success"]))
            elif len(step) > 1:
                assert step[1][n] == 0
            if "plan" in info.get("llmguide", ()):
                sums[n], ages[n] = info["llmguide"]["potential"], 0
    assert endings >= {(True, False, True), (True, False, False), (False, True, False)}


class Doubled(VectorWrapper):
    """gymnasium's own wrappers of observations refuse SAME_STEP."""

    def reset(self, **arguments):
        obs, infos = self.env.reset(**arguments)
        return 2 * obs, infos

    def step(self, actions):
        obs, *rest, infos = self.env.step(actions)
        for n in np.flatnonzero(infos.get("_final_obs", [])):
            infos["final_obs"][n] = 2 * infos["final_obs"][n]
        return 2 * obs, *rest, infos


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("make", "route"),
    [(lake, None), (hall, by_functions(state=lambda obs: (obs / 2).astype(int)))],
    ids=["simulator", "observations"],
)
def test_vector_wrappers_inside_are_part_of_the_task(make, route, mode):
    def single():
        env = gym.wrappers.TransformObservation(make(), lambda obs: 2 * obs, None)
        return gym.wrappers.TransformReward(env, lambda reward: 3 * reward)

    base = Doubled(SyncVectorEnv([make] * N, autoreset_mode=mode))
    envs = llmguide.wrap(vector.TransformReward(base, lambda r: 3 * r), "search", abstraction=route)
    assert by_env(play(envs)) == by_env(play(one_by_one(single, mode, abstraction=route)))


@pytest.mark.parametrize("mode", MODES)
def test_infos_as_a_list_on_either_side(mode):
    def base():
        return SyncVectorEnv([lake] * N, autoreset_mode=mode)

    inside = llmguide.wrap(vector.DictInfoToList(base()), "search")
    outside = vector.DictInfoToList(llmguide.wrap(base(), "search"))
    expected = by_env(play(one_by_one(lake, mode)))
    assert plain(play(inside)) == plain(play(outside)) == expected


class Copying(VectorWrapper):
    def step(self, actions):
        *rest, infos = self.env.step(actions)
        return *rest, dict(infos)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("place", ["inside", "outside", "outside a copy"])
def test_logged_returns_are_the_tasks_own(place, mode):
    envs = SyncVectorEnv([lake] * N, autoreset_mode=mode)
    if place == "inside":
        envs = llmguide.wrap(monitor := vector.RecordEpisodeStatistics(envs), "search")
    else:
        envs = llmguide.wrap(envs, "search")
        envs = monitor = vector.RecordEpisodeStatistics(Copying(envs) if "copy" in place else envs)
    logged, expected, ages = [], [], np.zeros(N)
    for *step, infos in play(envs, 100):
        for n, info in enumerate(info_of(infos, n, N) for n in range(N)):
            ages[n] += len(step) > 1
            if "episode" in info:
                logged.append(info["episode"]["r"])
                expected.append(float(info.get("final_obs", step[0][n]) == 5))
                assert info["episode"]["l"] == ages[n]
            if "plan" in info.get("llmguide", ()):
                ages[n] = 0
    assert {*expected} == {0, 1}
    slack = 1e-12 if "copy" in place else 0
    assert logged == [*monitor.return_queue] == pytest.approx(expected, abs=slack, rel=0)


def to_the_right(obs):
    return int(np.clip(obs[0] * 20, -5, 5))


RIGHTWARD = FromFunctions(to_the_right, lambda x: {"push": min(x + 1, 5)}, lambda x: x == 5)


def test_a_native_vector_env():
    envs = llmguide.wrap(gym.make_vec("CartPole-v1", N), "search", abstraction=RIGHTWARD)
    twin, single = gym.make_vec("CartPole-v1", N), gym.make("CartPole-v1")
    single = llmguide.wrap(single, "search", abstraction=RIGHTWARD)
    assert not isinstance(envs.unwrapped, SyncVectorEnv)
    twin.reset(seed=0), envs.reset(seed=0)
    episodes, ended = 0, True
    for _ in range(40):
        if ended:  # Its own reset is made to draw the vector env's first state.
            start = twin.unwrapped.state[:, 0].copy()
            single.unwrapped.np_random = type("Draws", (), {"uniform": lambda *_, **k: start})()  # noqa: B023
            single.reset()
            episodes += 1
        (obs, paid, *_), expected = envs.step(np.ones(N, int)), twin.step(np.ones(N, int))
        _, reward, ended, *_ = single.step(1)
        assert np.array_equal(obs, expected[0])
        assert paid[0] == pytest.approx(reward)
        if ended:
            assert envs.step(np.ones(N, int))[1][0] == twin.step(np.ones(N, int))[1][0] == 0
    assert episodes > 2
    with pytest.raises(InputError, match="CartPoleVectorEnv ignores reset_mask"):
        envs.reset(options={"reset_mask": np.arange(N) == 0})
    with pytest.raises(InputError, match="no abstraction for CartPole-v1"):
        llmguide.wrap(twin, "search")


@pytest.mark.parametrize(
    ("kind", "mode", "through"),
    [(SyncVectorEnv, NEXT_STEP, False), (Forked, SAME_STEP, False)]
    + [(SyncVectorEnv, mode, True) for mode in MODES],
)
def test_one_abstraction_is_learned_for_all_and_its_steps_are_counted(kind, mode, through):
    def make():
        return TimeLimit(Hall("box"), 30)

    route, base = FromRollouts(["x", "key"], steps=300), kind([make] * N, autoreset_mode=mode)
    learned = abstraction_of(make(), route)
    inner = Copying(base) if through else base
    with closing(llmguide.wrap(inner, "search", abstraction=route)) as envs:
        expected = rewards(play(one_by_one(make, mode, kind, abstraction=learned), 20))
        assert np.array_equal(rewards(play(envs, 20)), expected)
    assert envs.planning.rollout_steps == learned.env_steps * (N if through else 1)


def test_success_by_key_and_unknown_success():
    class Flagging(VectorWrapper):
        def step(self, actions):
            obs, *rest, infos = self.env.step(actions)
            return obs, *rest, {**infos, "has_key": obs[:, 1] == 1}

    for success, expected in ((None, [None, None]), ("has_key", [True, False])):
        envs = llmguide.wrap(Flagging(SyncVectorEnv([hall] * 2)), None, success=success)
        envs.reset()
        assert [envs.step([0, 1]) for _ in "ab"][1][4]["llmguide"]["success"].tolist() == expected


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_carries_on_alike(clone):
    envs = llmguide.wrap(SyncVectorEnv([lake] * N, autoreset_mode=SAME_STEP), "search")
    play(envs, 5)
    twin = clone(envs)
    for _ in range(10):
        assert data_equivalence(envs.step([2, 1, 2])[:4], twin.step([2, 1, 2])[:4], exact=True)


def test_a_vector_env_can_be_wrapped_afresh():
    base = SyncVectorEnv([partial(Corridor, 3)] * N, autoreset_mode=SAME_STEP)
    first = by_env(play(llmguide.wrap(base, "search")))
    assert by_env(play(llmguide.wrap(llmguide.wrap(base, "search"), None))) == first


class Ending(VectorWrapper):
    def step(self, actions):
        obs, paid, terminated, *rest = self.env.step(actions)
        return obs, paid, ~terminated, *rest


class Repeating(VectorWrapper):
    def step(self, actions):
        return [self.env.step(actions) for _ in range(7)][-1]


def lakes(mode=NEXT_STEP):
    return SyncVectorEnv([lake] * N, autoreset_mode=mode)


def shaped(envs):
    return llmguide.wrap(envs, "search")


def untagged():
    envs = gym.make_vec("CartPole-v1")
    envs.metadata = {}
    return envs


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: vector.NormalizeReward(shaped(lakes())), r"outside the shaping \(NormalizeReward"),
        (lambda: Copying(vector.ClipReward(shaped(lakes()), 0, 1)), r"\(ClipReward\)"),
        (lambda: shaped(Copying(shaped(lakes()))), "shaped already"),
        (lambda: shaped(one_by_one(lake, NEXT_STEP)), "shaped already"),
        (lambda: shaped(Ending(lakes())), "its env was not reset"),
        (lambda: shaped(Ending(lakes(SAME_STEP))), "final_obs"),
        (lambda: shaped(Repeating(lakes())), "reset in the middle of an episode"),
        (lambda: shaped(untagged()), "autoreset_mode"),
        (lambda: llmguide.wrap(vector.TransformAction(lakes(), abs), masks="abstraction"), "wrong"),
        (lambda: llmguide.wrap(lakes(), None, subgoal_obs=True), "needs a planner"),
    ],
)
def test_what_would_break_the_guarantee_is_refused(build, message):
    with pytest.raises(InputError, match=message):
        play(build(), 5)


def test_rewards_may_be_changed_outside_where_nothing_is_added():
    for options in ({"planner": None}, {"planner": "search", "shaping": "none"}):
        envs = vector.TransformReward(llmguide.wrap(lakes(), **options), np.negative)
        assert {*rewards(play(envs)).flat} == {0, -1}


def test_a_step_needs_an_episode():
    envs = shaped(lakes(DISABLED))
    with pytest.raises(InputError, match=r"Call reset\(\)"):
        envs.step([0] * N)
    envs.reset(seed=0)
    with pytest.raises(InputError, match="reset_mask"):
        [envs.step([0] * N) for _ in range(5)]
    envs.reset()
    envs.unwrapped.reset()
    with pytest.raises(InputError, match="Reset only the env that wrap returned"):
        envs.step([0] * N)


def test_unplanned_episodes_count_over_all_the_envs():
    with pytest.raises(NoPlanError, match="max_unplanned"):
        shaped(SyncVectorEnv([unsolvable] * N)).reset()
    envs = llmguide.wrap(SyncVectorEnv([unsolvable] * N), "search", max_unplanned=1)
    with pytest.warns(UserWarning, match="run unshaped"):
        envs.reset()
    assert (envs.planning.unplanned, envs.step([0] * N)[1].any()) == (N, False)
