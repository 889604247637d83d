"""The abstraction against minigrid itself, on every id."""

import pickle

import gymnasium as gym
import pytest

from llmguide import InputError, make_planner
from llmguide.abstractions import abstraction_of
from llmguide.abstractions.grid import dynamics, missions
from llmguide.abstractions.grid.world import SUCCESS
from llmguide.abstractions.quiet import quiet
from llmguide.critics import replay
from llmguide.envs.sources import create
from tests.support.levels import BABYAI, MINIGRID, REFUSED, MixedPlayer, grounded


def test_the_ids_are_all_there():
    assert len(BABYAI) == 96


@pytest.mark.parametrize("name", BABYAI + MINIGRID)
def test_search_plans_succeed_in_the_real_env(name):
    for seed in range(3):
        level, problem = grounded(name, seed)
        result = make_planner("search").plan(problem)
        assert result.checked, result.failure
        actions = problem.refine(result.plan)
        assert replay(level, actions) == 1 - 0.9 * (len(actions) / level.max_steps)


def verifier_flags(instruction):
    """Whether each clause is done, by the verifier's fields, in the order of doing."""
    if not hasattr(instruction, "instr_a"):
        return [False]
    halves = [
        [flag == "success" or done for done in verifier_flags(part)]
        for part, flag in (
            (instruction.instr_a, instruction.a_done),
            (instruction.instr_b, instruction.b_done),
        )
    ]
    if type(instruction).__name__ == "AfterInstr":
        halves.reverse()
    return halves[0] + halves[1]


@pytest.mark.parametrize("name", BABYAI)
def test_progress_agrees_with_the_verifier(name):
    level, player = create(name).unwrapped, MixedPlayer(1)
    abstraction = abstraction_of(level)
    for seed in range(3):
        with quiet():
            level.reset(seed=seed)
        model = abstraction.ground().initial.world.copy()
        player.begin(level)
        for _ in range(len(player.script) + 60):
            action = player.act()
            _, reward, terminated, truncated, _ = level.step(action)
            outcome = dynamics.step(model, action)
            assert (outcome != 0, outcome == SUCCESS) == (terminated, reward > 0)
            if terminated or truncated:
                break
            flags = sum(done << bit for bit, done in enumerate(verifier_flags(level.instrs)))
            (live,) = abstraction.observe()
            assert model["done"] == live["done"] == flags
            for field in ("pose", "held", "steps", "at", "state", "cells"):
                assert (model[field] == live[field]).all()


@pytest.mark.parametrize("name", ["BabyAI-MiniBossLevel-v0", "BabyAI-PutNextS5N2Carrying-v1"])
def test_reading_leaves_the_env_as_it_was(name):
    level, _ = grounded(name, 3)
    player, abstraction = MixedPlayer(0), abstraction_of(level)
    before = pickle.dumps(level)
    abstraction.ground()
    player.begin(level)
    assert pickle.dumps(level) == before
    for _ in range(10):
        level.step(player.act())
        before = pickle.dumps(level)
        abstraction.observe()
        assert pickle.dumps(level) == before


@pytest.mark.parametrize("name", [n for n in gym.registry if any(part in n for part in REFUSED)])
def test_other_levels_are_refused_by_name(name):
    with pytest.raises(InputError, match=f"no abstraction for {name}: it"):
        abstraction_of(create(name))


def test_wfc_levels_without_their_generator_are_refused_by_name(monkeypatch):
    monkeypatch.setattr(missions, "find_spec", lambda name: None)
    with pytest.raises(InputError, match="MiniGrid-WFC-MazeSimple-v0 cannot be reset"):
        create("MiniGrid-WFC-MazeSimple-v0")
