"""A plan's step that never works in the real env stops guiding the agent."""

import numpy as np
import pytest

import llmguide
from llmguide.abstractions import FromFunctions
from tests.support.corridor import Corridor


def learning(route, **options):
    """As it is while one of llmguide's learners trains in it."""
    env = llmguide.wrap(Corridor(), "search", 0.9, abstraction=route, **options)
    env.hand_over(0.9)
    return env


def corridor(extra):
    def moves(cell):
        return {"left": max(cell - 1, 0), "right": min(cell + 1, 5)} | extra.get(cell, {})

    return FromFunctions(lambda obs: obs, moves, lambda cell: cell == 5)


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
    env = learning(corridor({0: {"tunnel": 5}}))
    assert env.reset()[1]["llmguide"]["subgoal"] == "left"
    totals, firsts = play(env, 2000)
    assert [step.split()[0] for step in env.planning.refuted] == ["tunnel"]
    assert env.reset()[1]["llmguide"]["subgoal"] == "right"
    assert firsts[-1] < firsts[0]
    assert totals == pytest.approx(-firsts, abs=1e-12)


def test_a_true_abstraction_is_never_changed():
    _, firsts = play(env := learning(corridor({})), 3000)
    assert env.planning.refuted == []
    assert len(set(firsts)) == 1


def test_it_can_be_turned_off():
    _, firsts = play(env := learning(corridor({0: {"tunnel": 5}}), repair=False), 2000)
    assert (env.planning.refuted, len(set(firsts))) == ([], 1)


def test_one_run_learns_nothing_from_another():
    play(first := learning(route := corridor({0: {"tunnel": 5}})), 2000)
    assert first.planning.refuted
    assert learning(route).reset()[1]["llmguide"]["subgoal"] == "left"
