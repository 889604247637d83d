"""Each planted fault is found, and nothing else is."""

import gymnasium as gym
import pytest
from minigrid.envs import DoorKeyEnv

import llmguide
from llmguide import InputError
from llmguide.abstractions import FromRollouts
from tests.support.tasks import DOMAIN, END, PROBLEM, RIGHT, Hall, by_functions, by_pddl, hall, walk


def kinds(env, route=None, **options):
    result = llmguide.audit(env, abstraction=route, **{"steps": 2000, "plans": 1} | options)
    assert result.ok == (not result.findings)
    assert all(f.example in str(result) and f.fix in str(result) for f in result.findings)
    return {finding.kind for finding in result.findings}


@pytest.mark.parametrize(
    ("env", "route"),
    [
        (hall, RIGHT),
        (hall, by_pddl()),
        (hall, FromRollouts(["x", "key"], steps=500)),
        (lambda: hall(kind="dict"), FromRollouts(["x", "key"], steps=500)),
        (lambda: llmguide.Slip(hall(), 0.2), RIGHT),
        (lambda: hall(pay=20, toll=-1), by_functions(goal_reward=20, step_reward=-1)),
        (lambda: gym.make("Taxi-v4"), None),
        (lambda: gym.make("FrozenLake8x8-v1"), None),
        (lambda: gym.make("CliffWalkingSlippery-v1"), None),
        (lambda: gym.make("llmguide/Mario-v0"), None),
        (lambda: gym.make("llmguide/PDDL-v0", domain=DOMAIN, problem=PROBLEM, slip=0.2), None),
        (lambda: llmguide.make("MiniGrid-LavaGapS5-v0", planner="search", slip=0.1), None),
    ],
)
def test_right_abstractions_pass(env, route):
    assert kinds(env(), route) == set()


def moves(**changed):
    return lambda state: RIGHT.moves(state) | changed.get(f"at{state[0]}", {})


@pytest.mark.parametrize(
    ("env", "route", "expected"),
    [
        (hall, by_functions(actions={"go left": 1, "go right": 0}), {"transition"}),
        (hall, by_functions(moves=moves(at2={"go right": (5, 1)})), {"transition", "plan"}),
        (hall, by_functions(goal=lambda state: state[0] == END), {"transition", "plan"}),
        (hall, by_pddl(domain=DOMAIN.replace("(and (holding ?k) (fits", "(and (fits")), {"plan"}),
        (
            hall,
            by_functions(moves=lambda state: {} if state == (4, 0) else RIGHT.moves(state)),
            {"transition", "no potential"},
        ),
        (hall, by_functions(goal=lambda state: False), {"no potential", "transition"}),
        (hall, by_functions(goal_reward=5), {"scale", "loitering"}),
        (hall, by_functions(goal_reward=1.5), {"loitering"}),
        (lambda: hall(pay=1000), RIGHT, {"scale"}),
        (lambda: hall(fatal=True), by_functions(step_reward=-0.2), {"dying"}),
    ],
)
def test_faults_in_the_abstraction(env, route, expected):
    assert kinds(env(), route) == expected


def test_a_move_that_the_model_does_not_know_to_be_fatal():
    class Pit(gym.Wrapper):
        def step(self, action):
            obs, reward, terminated, truncated, info = self.env.step(action)
            return obs, reward, terminated or obs == (4, 0), truncated, info

    (finding,) = llmguide.audit(Pit(hall()), abstraction=RIGHT, steps=1000).findings
    assert finding.example.startswith(
        f"From [(3, 0)] to [{walk((3, 0), 1)}]: a move that the model allows"
    )


def test_faults_around_the_shaping():
    def shaped(**options):
        return llmguide.wrap(hall(), "search", abstraction=RIGHT, **options)

    assert kinds(shaped(gamma=0.9)) == {"telescoping"}
    assert kinds(gym.wrappers.ClipReward(shaped(), 0, 1)) == {"telescoping", "loop"}
    assert kinds(gym.make("MiniGrid-DoorKey-5x5-v0"), shaping="medic") == {"telescoping", "loop"}


def test_a_grid_level_with_rules_of_its_own():
    class Mirrored(DoorKeyEnv):
        def step(self, action):
            return super().step({0: 1, 1: 0}.get(int(action), action))

    assert kinds(Mirrored(5), steps=300) == {"transition", "plan"}


def test_it_needs_shaping_to_audit():
    with pytest.raises(InputError, match="no shaping to audit"):
        llmguide.audit(hall(), None)


def test_a_time_limit_that_is_shorter_than_the_plan():
    (finding,) = llmguide.audit(gym.wrappers.TimeLimit(Hall(), 5), abstraction=RIGHT).findings
    assert "cut off after 5 steps, and the plan takes 8" in finding.example
    coarse = llmguide.audit(gym.wrappers.TimeLimit(Hall(), 5), abstraction=by_pddl(), plans=1)
    assert "the way to the goal is unchecked" in str(coarse)


def test_what_goes_wrong_along_a_plan_is_explained_though_random_play_never_gets_there():
    early = by_functions(goal=lambda state: state == (END - 1, 1))
    transition, plan = llmguide.audit(hall(), abstraction=early, steps=1, plans=1).findings
    assert "the model takes it for a goal, and the env went on" in transition.example
    assert 'step 7, "go right", from [(4, 1)]' in plan.example


@pytest.mark.parametrize("function", [llmguide.audit, llmguide.wrap])
def test_misplaced_arguments_are_named(function):
    for arguments in ((RIGHT,), ("search", RIGHT)):
        with pytest.raises(InputError, match="by name, as abstraction="):
            function(hall(), *arguments)
    with pytest.raises(InputError, match=f"^{function.__name__} takes one gymnasium env"):
        function(hall)
    with pytest.raises(InputError, match=r"such as FromFunctions\(\.\.\.\)"):
        function(hall(), "search", abstraction=type(RIGHT))
