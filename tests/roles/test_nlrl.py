import gymnasium as gym
import numpy as np
import pytest
from scipy import sparse

from llmguide import InputError
from llmguide.roles import NLRL
from llmguide.roles.nlrl.worlds import reachable
from llmguide.roles.tasks import Breakthrough, Maze, TicTacToe
from tests.roles.support import Farm, caption
from tests.support.fakes import Scripted

FARM = {"caption": caption, "moves": ["walk back", "walk on"], "steps": 500}


def policy_iteration(world, gamma=1 - 1e-9):
    """With numbers, and each policy's values from a linear solve."""
    index = {state: row for row, state in enumerate(reachable(world))}
    policy = {state: world.moves(state)[0] for state in index}
    while True:
        matrix, rewards = sparse.eye_array(len(index), format="lil"), np.zeros(len(index))
        for state, row in index.items():
            for chance, after, reward in world.outcomes(state, policy[state]):
                rewards[row] += chance * reward
                if after is not None:
                    matrix[row, index[after]] -= gamma * chance
        values = dict(zip(index, sparse.linalg.spsolve(matrix.tocsr(), rewards), strict=True))
        before = dict(policy)
        for state in index:
            best = values[state]
            for move in world.moves(state):
                outcomes = world.outcomes(state, move)
                q = sum(p * (r + gamma * values.get(after, 0)) for p, after, r in outcomes)
                if q > best + 1e-7:
                    policy[state], best = move, q
        if policy == before:
            return values


@pytest.mark.parametrize(
    ("task", "sweeps", "start"),
    [
        (Maze, 15, -6.84),
        (lambda: gym.make("FrozenLake-v1"), 400, 14 / 17),
        (Breakthrough, 3, None),
    ],
    ids=["maze", "lake", "breakthrough"],
)
def test_operators_by_rule_match_policy_iteration(task, sweeps, start):
    learner = NLRL(task(), "rules")
    learner.iterate(sweeps)
    found = {state: value.verdict for state, value in learner.values.items()}
    assert found == pytest.approx(policy_iteration(learner.world), abs=1e-4)
    if start is not None:
        assert np.mean([found[s] for s in learner.world.starts]) == pytest.approx(start, abs=1e-4)


def test_tic_tac_toe_has_its_known_values():
    learner, start = NLRL(TicTacToe(), "rules"), TicTacToe.starts[0]
    random = [learner.monte_carlo(start, move, 300).verdict for move in learner.world.moves(start)]
    assert np.mean(random) / 10 == pytest.approx(0.5849, abs=0.03)
    learner.iterate(1)
    assert learner.values[start].verdict / 10 == pytest.approx(0.9948, abs=1e-4)


def test_a_users_env_is_counted_from_play():
    learner = NLRL(Farm(), "rules", **FARM)
    learner.iterate(1, method="monte_carlo", samples=1, states=["You are at the barn."])
    learner.iterate(3)
    assert [value.verdict for value in learner.values.values()] == [1, 1, 1]
    assert learner.td("You are at the barn.", "walk on").text.endswith("it is over. Verdict: 1")


def test_a_chat_models_reasons_are_kept_and_an_unreadable_one_changes_nothing():
    model = Scripted("It is far.\nVerdict: -7", "Who knows?")
    learner = NLRL(Maze(), model)
    assert learner.td((1, 1), "move right").text == "it is far. Verdict: -7"
    with pytest.warns(UserWarning, match="held no answer"):
        learner.iterate(1, states=[(1, 1)])
    assert (learner.values, learner.policy, learner.account.unreadable) == ({}, {}, 3)


@pytest.mark.parametrize("model", [{}, {"model": None}], ids=["real", "none"])
def test_a_real_model_and_the_control_give_verdicts_from_the_list(model):
    learner = NLRL(Maze(), **model)
    learner.iterate(1, states=[(7, 6), (6, 6)])
    assert [value.verdict in Maze.verdicts for value in learner.values.values()] == [True] * 2
    if not model:
        assert learner.ask_directly((7, 6)) in Maze().moves((7, 6))


@pytest.mark.parametrize(("good", "bad"), [("go a", "go b"), ("go b", "go a")])
def test_the_actor_critic_learns_from_its_own_targets(tiny_model, good, bad):
    class Doors:
        rules, verdicts, starts = "", (0, 1), ("hall",)

        def moves(self, state):
            return ["go a", "go b"]

        def outcomes(self, state, move):
            return [(1, None, int(move == good))]

        def describe(self, state):
            return "Two doors."

    agent = NLRL(Doors(), "rules").actor_critic(tiny_model, learning_rate=0.002)
    for _ in range(80):
        agent.train(16)
    assert agent.act("hall") == good
    assert agent.evaluate("hall")[good].verdict > 0.7 > 0.3 > agent.evaluate("hall")[bad].verdict


def test_bad_input_names_its_fix():
    with pytest.raises(InputError, match="discrete actions"):
        NLRL(gym.make("Pendulum-v1"), "rules")
    with pytest.raises(InputError, match="2 different names"):
        NLRL(Farm(), "rules", caption=caption, moves=["go"])
