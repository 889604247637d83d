"""The shaping cancels, on real episodes and in exact value iteration."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import llmguide
from llmguide.envs.sources import create
from llmguide.training.adaptation import GREEDY_DISCOUNT
from tests.support.levels import DOORKEY, Drawn, MixedPlayer

GAMMA = 0.99
NAMES = [DOORKEY, "MiniGrid-LavaGapS5-v0", "BabyAI-MiniBossLevel-v0", "BabyAI-PutNextLocal-v0"]
POTENTIALS = ["dense", "subgoals"]


def discounted(values, gamma=GAMMA):
    return sum(value * gamma**step for step, value in enumerate(values))


@given(st.sampled_from(NAMES), st.sampled_from(POTENTIALS), st.integers(0, 999), st.floats(0.5, 1))
def test_discounted_shaping_telescopes(name, shaping, seed, gamma):
    env = llmguide.wrap(llmguide.Slip(create(name), 0.1), "search", gamma, shaping=shaping)
    first = env.reset(seed=seed)[1]["llmguide"]["potential"]
    player, terms = MixedPlayer(seed), []
    player.begin(env.unwrapped)
    for _ in range(80):
        _, reward, terminated, truncated, info = env.step(player.act())
        own = info["llmguide"]
        terms.append(own["shaping"])
        assert reward == own["task_reward"] + own["shaping"]
        assert 0 <= own["potential"] < 1
        assert discounted(terms, gamma) == pytest.approx(
            gamma ** len(terms) * own["potential"] - first
        )
        if terminated or truncated:
            break


@pytest.mark.parametrize(
    ("actions", "terminated"),
    [([2, 2], True), ([1, 2], True), ([6] * 4, False), ([6, 6, 2, 2], True)],
)
def test_phi_is_zero_after_termination_and_kept_at_truncation(actions, terminated):
    env = llmguide.wrap(Drawn("#####", "#>.*#", "#~..#", "#####", max_steps=4), "search")
    env.reset()
    *_, (_, _, ended, truncated, info) = map(env.step, actions)
    assert (ended, truncated) == (terminated, len(actions) == 4)
    assert (info["llmguide"]["potential"] == 0) == terminated


def loop_and_wait(shaping):
    totals = []
    for actions in ([3, 4] * 10, [6] * 20):
        env = llmguide.wrap(
            Drawn("######", "#>r###", "#..R*#", "######"), "search", shaping=shaping
        )
        env.reset()
        rewards = [env.step(action)[1] for action in actions]
        totals.append((discounted(rewards), max(rewards)))
    return totals


@pytest.mark.parametrize("shaping", POTENTIALS)
def test_a_pick_up_and_drop_loop_earns_what_waiting_earns(shaping):
    (looping, best_step), (waiting, _) = loop_and_wait(shaping)
    assert best_step > 0
    assert looping == pytest.approx(waiting, abs=1e-12)


def test_medics_bonus_can_be_farmed():
    (looping, _), (waiting, _) = loop_and_wait("medic")
    assert looping > waiting + 0.1


def explore(shaping):
    """Every transition of a real level, time included, as (next state, task, shaped, died)."""
    level = Drawn("######", "#>.R*#", "#r~###", "######", max_steps=24)
    env = llmguide.wrap(level, "search", shaping=shaping)
    env.reset()

    def key(env):
        level = env.unwrapped
        return (
            level.step_count,
            tuple(level.agent_pos),
            level.agent_dir,
            level.grid.encode().tobytes(),
        )

    start, table = key(env), {}
    frontier = {start: env}
    while frontier:
        following = {}
        for state, here in frontier.items():
            table[state], saved = [], pickle.dumps(here)
            for action in range(6):
                there = pickle.loads(saved)
                _, shaped, terminated, truncated, info = there.step(action)
                own = info["llmguide"]
                # A time-out is an ending here, so the potential that it kept is taken back.
                shaped -= GAMMA * own["potential"] * truncated
                after = None if terminated or truncated else key(there)
                died = terminated and not own["task_reward"]
                table[state].append((after, own["task_reward"], shaped, died))
                if after:
                    following[after] = there
        frontier = following
    return start, table


def action_values(table, column, discount):
    values = {None: np.zeros(1)}
    for state in reversed(table):
        values[state] = np.array([t[column] + discount * values[t[0]].max() for t in table[state]])
    return values


@pytest.mark.parametrize("shaping", POTENTIALS)
def test_value_iteration(shaping):
    start, table = explore(shaping)
    task, shaped = (action_values(table, column, GAMMA) for column in (1, 2))
    assert task[start].max() > 0.5
    assert any(died for moves in table.values() for *_, died in moves)
    for state in table:
        gaps = task[state].max() - task[state]
        assert shaped[state].max() - shaped[state] == pytest.approx(gaps, abs=1e-12)

    # At the starting discount, wherever the goal can still be reached, the best action is neither
    # fatal nor idle, and following the best actions arrives.
    early = action_values(table, 2, GREEDY_DISCOUNT if shaping == "dense" else 0.5)
    for state in (state for state in table if task[state].max() > 0):
        best = early[state].max()
        for value, (after, _, _, died) in zip(early[state], table[state], strict=True):
            if died or (after and after[1:] == state[1:]):
                assert value < best
    state = start
    while state:
        state, reward, *_ = table[state][early[state].argmax()]
    assert reward > 0
