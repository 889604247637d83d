from functools import partial

import gymnasium as gym
import pytest
from gymnasium.utils.env_checker import check_env

import llmguide
from llmguide.critics import PlanCritic
from tests.support.levels import Fixed
from tests.training.fast.support import Hooks

WORLDS = ["Household", "Mario", "Minecraft"]
BOTH_LOCKS = "l u8 d8 r2 l u5 l r2 d5 r4 d r"
RIGHT_PLANS = {
    "Household": "(take red-key);(unlock-first red-door red-key);(take blue-key);"
    "(unlock-second blue-door blue-key red-door);(charge red-door);(finish blue-door)",
    "Mario": "(go-down-tube);(take hidden-key);(take key);(climb-ladder);(open-door)",
    "Minecraft": "(fetch oak);(fetch birch);(process oak);(process birch);(make-plank birch);"
    "(make-stick oak);(make-ladder)",
}
WRONG_PLANS = {
    "Household": "(take red-key);(unlock-first red-door red-key);(charge red-door);(take blue-key);"
    "(unlock-second blue-door blue-key red-door);(finish blue-door)",
    "Mario": "(go-down-tube);(take key);(climb-ladder);(go-down-tube);(take hidden-key);"
    "(climb-ladder);(open-door)",
    "Minecraft": "(fetch oak);(process oak);(make-stick oak);(fetch birch);(process birch);"
    "(make-plank birch);(make-ladder)",
}


def walk(name, route):
    """`route` has moves such as "u8", for eight steps up."""
    env = gym.make(f"llmguide/{name}-v0", slip=0)
    env.reset(seed=0)
    moves = "".join(move[0] * int(move[1:] or 1) for move in route.split())
    steps = [env.step("udlr".index(move)) for move in moves]
    assert not any(step[2] for step in steps[:-1])
    obs, reward, terminated, *_ = steps[-1]
    return "won" if reward else "lost" if terminated else tuple(obs[:2].tolist())


@pytest.mark.parametrize(
    ("name", "route", "end"),
    [
        ("Household", "r3", (9, 3)),
        ("Household", "l2 u3 r u4", (2, 2)),
        ("Household", "l2 u3 r u5", (2, 2)),
        ("Household", "l u8 d8 r5 u8 l", "lost"),
        ("Household", BOTH_LOCKS + " r2 d2 r2 l", (12, 12)),
        ("Household", BOTH_LOCKS + " r2 d2 r3 u11", "lost"),
        ("Household", BOTH_LOCKS + " l u9 l r d9 r3 d2 r3 u11", "won"),
        ("Mario", "r8", "lost"),
        ("Mario", "r4 d u", "lost"),
        ("Mario", "r6 d2 u d9 u", (6, 7)),
        ("Mario", "r4 d5 u", (6, 5)),
        ("Mario", "r6 d5 l4 u d r2 u5 r4", "lost"),
        ("Mario", "r6 d5 l4 u d l2 u d r4 u5 r4", "won"),
        ("Minecraft", "r7 d6", "lost"),
        ("Minecraft", "d6", "lost"),
        ("Minecraft", "d2 r7 d4 u d", "lost"),
        ("Minecraft", "d2 r7 d4 u l7 d u r2 d", "lost"),
        ("Minecraft", "d2 r12 u2 l5 d6 u l7 d r4", "won"),
    ],
)
def test_the_rules(name, route, end):
    assert walk(name, route) == end


@pytest.mark.parametrize("name", WORLDS)
def test_they_are_gymnasium_envs(name):
    check_env(gym.make(f"llmguide/{name}-v0", render_mode="ansi").unwrapped)
    obs = (env := llmguide.make(f"llmguide/{name}-v0", planner="search")).reset()[0]
    assert obs in env.observation_space


def test_a_slip_is_one_of_the_other_three_moves():
    env = gym.make("llmguide/Household-v0")
    ends = []
    for seed in range(3000):
        env.reset(seed=seed)
        ends.append(tuple(env.step(0)[0][:2].tolist()))
    shares = [ends.count(cell) / 3000 for cell in ((8, 3), (10, 3), (9, 2), (9, 3))]
    assert shares == pytest.approx([0.9, *[0.1 / 3] * 3], abs=0.015)


@pytest.mark.parametrize("name", WORLDS)
def test_the_critic_passes_a_wrong_plan_and_the_audit_does_not(name):
    for plans, failing in ((RIGHT_PLANS, False), (WRONG_PLANS, True)):
        steps = plans[name].split(";")
        env = llmguide.wrap(gym.make(f"llmguide/{name}-v0", slip=0), Fixed(*steps))
        result = llmguide.audit(env, steps=1, plans=1)
        assert PlanCritic().check(env.problem, steps).steps == tuple(steps)
        assert any(finding.kind == "plan" for finding in result.findings) == failing


@pytest.mark.parametrize("name", WORLDS)
def test_the_learner_reaches_the_goal_in_spite_of_a_wrong_plan(name):
    planner = Fixed(*WRONG_PLANS[name].split(";"))
    env = partial(gym.make, f"llmguide/{name}-v0", slip=0)
    wins = []

    def until_it_wins(callback):
        wins.extend(info for info in callback.locals["infos"] if info["llmguide"]["success"])
        return len(wins) < 50

    options = {"settings": {"learning_rate": 1}, "callback": Hooks(step=until_it_wins)}
    run = llmguide.train(env, "q", 150_000, planner=planner, **options)
    assert run.evaluate(3)["success"] == 1
