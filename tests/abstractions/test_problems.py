"""The `Problem` contract at both levels, and what grid problems say."""

import pickle
import subprocess
import sys

import gymnasium as gym
import pytest
from hypothesis import given
from hypothesis import strategies as st
from minigrid.envs.babyai.core import verifier

from llmguide import InputError, make_planner
from llmguide.abstractions import abstraction_of
from llmguide.core import Plan, Violation
from llmguide.critics import replay
from tests.support.levels import DOORKEY, Drawn, drawn, grounded

NAMES = [DOORKEY, "BabyAI-MiniBossLevel-v0", "BabyAI-KeyInBox-v0", "MiniGrid-PutNear-8x8-N3-v1"]


@given(st.sampled_from(NAMES), st.integers(0, 500), st.booleans(), st.randoms())
def test_legal_walks_are_pure_readable_and_true_to_the_env(name, seed, in_actions, rng):
    level, subgoals = grounded(name, seed)
    problem = subgoals.in_actions() if in_actions else subgoals
    state, steps = problem.initial, []
    while len(steps) < 8 and (legal := problem.actions(state)):
        before = (hash(state), problem.describe(state))
        assert len(set(legal)) == len(legal)
        assert [problem.read(state, action) for action in legal] == legal
        steps.append(rng.choice(legal))
        following = problem.apply(state, steps[-1])
        assert following == pickle.loads(pickle.dumps(problem)).apply(state, steps[-1])
        assert (hash(state), problem.describe(state)) == before
        state = following
    outcome = replay(level, subgoals.refine(Plan(tuple(steps), problem.level)))
    assert isinstance(outcome, float) if problem.is_goal(state) else "goes on" in outcome.reason


@given(st.text(max_size=60) | st.sampled_from(["put next to", "go to", "open ", "drop nothing"]))
def test_any_text_is_refused_or_read_without_an_error(text):
    _, problem = grounded(DOORKEY)
    for each in (problem, problem.in_actions()):
        assert isinstance(each.apply(each.initial, text), Violation)
        assert isinstance(each.read(each.initial, text.lower()), str | None)


def test_fingerprints_tell_levels_apart_and_hold_across_processes():
    prints = [grounded("BabyAI-BossLevel-v0", seed)[1].fingerprint for seed in range(5)]
    code = (
        "from tests.support.levels import *; print(grounded('BabyAI-BossLevel-v0')[1].fingerprint)"
    )
    other = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert len(set(prints)) == 5
    assert other.stdout.splitlines()[-1] == prints[0]


def test_a_users_level_with_every_obstacle():
    level, problem = drawn(
        "###########",
        "#>.x#..b#~#",
        "#_.oR...B*#",
        "#...#.#|###",
        "###########",
    )
    assert problem.describe(problem.initial).splitlines()[1] == (
        "The goal is behind the blue ball and the red door and the blue door. "
        "The red door is locked and needs the red key. The red key is in the grey box. "
        "The blue door is locked and needs the blue key. "
        "The blue key is behind the blue ball and the red door. "
        "Your hands are empty. You must go to the goal."
    )
    plan = make_planner("search").plan(problem).plan
    assert plan.steps == (
        "pick up the blue ball",
        "open the grey box",
        "drop the blue ball",
        "pick up the red key",
        "open the red door",
        "drop the red key",
        "pick up the blue key",
        "open the blue door",
        "go to the goal",
    )
    assert replay(level, problem.refine(plan)) > 0


def test_ways_are_shortest_and_keep_off_lava():
    level, problem = drawn("#####", "#>~*#", "#...#", "#####")
    actions = problem.refine(Plan(("go to the goal",)))
    assert actions == [1, 2, 0, 2, 2, 0, 2]
    assert replay(level, actions) > 0
    in_actions = problem.in_actions()
    assert in_actions.apply(in_actions.initial, "move forward") == Violation("there is lava ahead")


@pytest.mark.parametrize(
    ("before", "step", "reason"),
    [
        ((), "go to the goal", "the goal is behind the red door"),
        ((), "open the red door", "the red door is locked, and you do not hold the red key"),
        ((), "pick up the red key", "the red key is in the grey box"),
        ((), "pick up the red door", "the red door cannot be picked up"),
        ((), "open the blue key", "the blue key cannot be opened"),
        ((), "drop the blue key", "you hold nothing, not the blue key"),
        ((), "pick up the pink key", "there is no pink key here"),
        (("pick up the blue key",), "open the red door", "you do not hold the red key"),
        (("pick up the blue key",), "pick up the grey box", "must drop it first"),
        (("pick up the blue key",), "pick up the blue key", "you already hold the blue key"),
        (("open the grey box",), "open the grey box", "the grey box is gone"),
    ],
)
def test_violations_name_the_unmet_condition(before, step, reason):
    _, problem = drawn("######", "#>.R*#", "#bx###", "######")
    state = problem.initial
    for earlier in before:
        state = problem.apply(state, earlier)
    assert reason in problem.apply(state, step).reason


def test_the_step_limit_and_needed_boxes_and_strict_levels_count():
    _, slow = drawn("######", "#>..*#", "######", max_steps=2)
    assert "limit of 2 steps" in slow.apply(slow.initial, "go to the goal").reason
    _, problem = grounded("MiniGrid-UnlockPickup-v0")
    state = problem.initial
    for step in make_planner("search").plan(problem).plan.steps[:2]:
        state = problem.apply(state, step)
    assert "destroys" in problem.apply(state, problem.read(state, "open the box")).reason
    _, strict = grounded("MiniGrid-Fetch-8x8-N3-v0")
    assert strict.actions(strict.initial) == [strict.task(strict.initial)]


def test_sizes_past_the_limits_are_refused():
    assert drawn("#" * 62, "#>" + "." * 58 + "*#", "#" * 62)[1].fingerprint
    with pytest.raises(InputError, match="up to 62×62"):
        drawn("#" * 63, "#>" + "." * 59 + "*#", "#" * 63)
    rows = ["#" * 34, "#>*" + "o" * 30 + "#", "#" + "o" * 32 + "#", "#" * 34]
    assert drawn(*rows)[1].actions
    with pytest.raises(InputError, match="over 63 keys"):
        drawn(*rows[:3], "#o" + "#" * 32, rows[3])


def test_envs_that_cannot_be_read(monkeypatch):
    with pytest.raises(InputError, match="no abstraction for CartPole-v1"):
        abstraction_of(gym.make("CartPole-v1"))
    with pytest.raises(InputError, match="Reset"):
        abstraction_of(Drawn("###", "#>#", "###")).ground()
    with pytest.raises(InputError, match="cannot tell what Drawn rewards"):
        drawn("###", "#>#", "###")
    monkeypatch.setattr(verifier, "use_done_actions", "0")
    with pytest.raises(InputError, match="BABYAI_DONE_ACTIONS"):
        grounded("BabyAI-GoToLocal-v0")
