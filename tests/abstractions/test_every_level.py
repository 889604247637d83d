"""The abstraction against minigrid itself, on every id."""

import pickle
from itertools import count

import gymnasium as gym
import pytest

from llmguide import InputError, make_planner
from llmguide.abstractions import abstraction_of
from llmguide.abstractions.grid import dynamics, missions
from llmguide.abstractions.grid.world import DONE, DROP, GOING, LEFT, PICKUP, SUCCESS, TOGGLE
from llmguide.critics import replay
from llmguide.envs.sources import create
from tests.support.levels import BABYAI, MINIGRID, REFUSED, MixedPlayer, grounded


def test_the_ids_are_all_there():
    assert len(BABYAI) == 99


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


def beside_the_target(name, kind, held=None):
    """A level whose target is a `kind`, with the agent facing it, and the level's model."""
    for seed in count():
        level, _ = grounded(name, seed)
        x, y = level.target_pos
        free = [level.grid.get(x - 1, y + dy) is None for dy in (-1, 0, 1)]
        if all(free) and level.grid.get(x, y).type == kind:
            break
    level.agent_pos, level.agent_dir = (x - 1, y), 0
    if held:
        level.carrying = level.grid.get(*held(level))
        level.grid.set(*held(level), None)
    return level, abstraction_of(level).ground().initial.world.copy()


def endings(level, model, actions):
    """Whether the last action wins, in the env and in its model."""
    for action in actions:
        _, reward, terminated, _, _ = level.step(action)
        outcome = dynamics.step(model, action)
    assert terminated
    assert outcome != GOING
    return reward > 0, outcome == SUCCESS


@pytest.mark.parametrize(
    ("actions", "wins"),
    [([DONE], True), ([PICKUP, DONE], False), ([PICKUP, LEFT, DROP, DONE], True)],
)
def test_go_to_object_goes_by_where_the_target_is_now(actions, wins):
    level, model = beside_the_target("MiniGrid-GoToObject-8x8-N2-v1", "ball")
    assert endings(level, model, actions) == (wins, wins)


@pytest.mark.parametrize(("actions", "wins"), [([LEFT, DROP], True), ([TOGGLE, LEFT, DROP], False)])
def test_put_near_needs_its_target_to_be_there(actions, wins):
    level, model = beside_the_target("MiniGrid-PutNear-8x8-N3-v1", "box", lambda lv: lv.move_pos)
    assert endings(level, model, actions) == (wins, wins)


@pytest.mark.parametrize("name", [n for n in gym.registry if any(part in n for part in REFUSED)])
def test_other_levels_are_refused_by_name(name):
    with pytest.raises(InputError, match=f"no abstraction for {name}: it"):
        abstraction_of(create(name))


def test_wfc_levels_without_their_generator_are_refused_by_name(monkeypatch):
    monkeypatch.setattr(missions, "find_spec", lambda name: None)
    with pytest.raises(InputError, match="MiniGrid-WFC-MazeSimple-v0 cannot be reset"):
        create("MiniGrid-WFC-MazeSimple-v0")
