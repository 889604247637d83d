"""A plan's step that never works in the real env stops guiding the agent."""

import numpy as np
import pytest

import llmguide
from llmguide.abstractions import FromFunctions
from tests.support.corridor import Corridor


def corridor(extra):
    def moves(cell):
        return {"left": max(cell - 1, 0), "right": min(cell + 1, 5)} | extra.get(cell, {})

    route = FromFunctions(lambda obs: obs, moves, lambda cell: cell == 5)
    return llmguide.wrap(Corridor(), "search", 0.9, abstraction=route)


def play(env, steps):
    """Random play. For each episode: the discounted sum of its shaping, and its first Φ."""
    rng, sums = np.random.default_rng(0), []
    while steps > 0:
        first, total, weight, over = env.reset()[1]["llmguide"]["potential"], 0, 1, False
        while not over:
            _, _, over, _, info = env.step(rng.integers(2))
            total, weight = total + weight * info["llmguide"]["shaping"], weight * 0.9
            steps -= 1
        sums.append((total, first))
    return np.array(sums).T


def test_a_step_that_never_works_is_avoided_and_the_shaping_still_cancels():
    env = corridor({0: {"tunnel": 5}})
    assert env.reset()[1]["llmguide"]["subgoal"] == "left"
    totals, firsts = play(env, 2000)
    assert [step.split()[0] for step in env.planning.refuted] == ["tunnel"]
    assert env.reset()[1]["llmguide"]["subgoal"] == "right"
    assert firsts[-1] < firsts[0]
    assert totals == pytest.approx(-firsts, abs=1e-12)


def test_a_true_abstraction_is_never_changed():
    _, firsts = play(env := corridor({}), 3000)
    assert env.planning.refuted == []
    assert len(set(firsts)) == 1


def test_one_run_learns_nothing_from_another():
    def moves(cell):
        return {"left": max(cell - 1, 0), "right": cell + 1} if cell else {"tunnel": 5, "right": 1}

    route = FromFunctions(lambda obs: obs, moves, lambda cell: cell == 5)
    play(first := llmguide.wrap(Corridor(), "search", abstraction=route), 2000)
    second = llmguide.wrap(Corridor(), "search", abstraction=route)
    assert first.planning.refuted
    assert second.reset()[1]["llmguide"]["subgoal"] == "left"
