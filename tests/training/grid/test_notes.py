"""The memory policy's notes, against what the real levels know."""

import gymnasium as gym
import numpy as np
import pytest

import llmguide
from llmguide.envs.grid.features import VIEW_CHANNELS
from llmguide.training.fast.sparse import SparseRows
from llmguide.training.grid import clauses
from llmguide.training.grid import notes as n
from llmguide.training.grid.cues import MOST_CUES, cue_count, write_inputs

MISSION = 49 * VIEW_CHANNELS + 4


def take_notes(obs, notes, side=7):
    rows = SparseRows(len(obs), obs.shape[1] + cue_count(side))
    rows.reserve(0, len(obs) * (obs.shape[1] + MOST_CUES))
    write_inputs(obs, notes, side, rows.arrays, 0)
    return rows.dense(len(obs))  # It fails on a cue past the last.


def thing_of(cell):
    if cell is None or cell.type == "wall":
        return 8 * (n.WALL if cell else n.EMPTY)
    kind, colour, state = cell.encode()
    return 8 * (n.OPEN + state if cell.type == "door" else kind + 2) + colour


@pytest.mark.parametrize("side", [7, 9])
def test_the_pose_and_the_map_are_the_levels_own_even_when_actions_slip(side):
    env = llmguide.make(
        lambda: gym.make("BabyAI-GoToOpen-v0", agent_view_size=side), planner=None, slip=0.3
    )
    level, rng, farthest = env.unwrapped, np.random.default_rng(0), 0
    for seed in range(3):
        obs, notes = env.reset(seed=seed)[0], np.zeros((1, n.NOTES), np.float32)
        start = np.array(level.agent_pos)
        for action in rng.choice(6, 250, p=[0.12, 0.12, 0.52, 0.1, 0.1, 0.04]):
            inputs = take_notes(obs[None], notes, side)
            assert np.array_equal(inputs[0, : len(obs)], obs)
            assert np.array_equal(notes[0, [n.X, n.Y]], level.agent_pos - start)
            farthest = max(farthest, *np.abs(notes[0, [n.X, n.Y]]))
            obs, _, terminated, *_ = env.step(action)
            if terminated:
                break
        take_notes(obs[None], notes, side)
        noted = {at: n.thing_in(notes[0], n.cell_at(*(at - start))) for at in np.ndindex(22, 22)}
        noted = {at: thing for at, thing in noted.items() if thing}
        assert len(noted) > 20
        assert noted == {at: thing_of(level.grid.get(*at)) for at in noted}
    assert farthest > 6


def test_it_ticks_the_clauses_that_the_level_counts_as_done():
    venv = llmguide.make_vec("BabyAI-SynthSeq-v0", 40, planner="search", seed=0, held_out=0)
    obs, notes, rng = venv.reset(), np.zeros((40, n.NOTES), np.float32), np.random.default_rng(0)
    going, most = np.ones(40, bool), np.zeros(40)
    for _ in range(250):
        take_notes(obs, notes)
        assert np.array_equal(notes[going, n.TICKS], venv._worlds["done"][going])
        most = np.maximum(most, notes[:, n.TICKS] * going)
        advice = venv.advice() * (rng.random((40, 1)) < 0.8)
        obs, _, dones, _ = venv.step_arrays((advice + rng.random((40, 7)) / 2).argmax(1))
        going &= ~dones
    assert (most >= 3).sum() > 3


def test_on_your_left_names_the_levels_own_objects_wherever_they_are_carried():
    env, rng, checked, moved = (
        llmguide.make("BabyAI-PickupLoc-v0", planner=None),
        np.random.default_rng(0),
        0,
        0,
    )
    level = env.unwrapped
    for seed in range(40):
        obs, notes = env.reset(seed=seed)[0], np.zeros((1, n.NOTES), np.float32)
        start, wanted = np.array(level.agent_pos), level.instrs.desc
        first = {id(level.grid.get(*at)): at for at in np.ndindex(8, 8)}
        for action in rng.integers(0, 5, 60 if wanted.loc else 0):
            take_notes(obs[None], notes)
            table = clauses.read_clauses(obs[MISSION:])
            due = clauses.due_roles(notes[0], table)
            for at in np.ndindex(8, 8):
                thing, place = level.grid.get(*at), at - start
                if n.thing_in(notes[0], n.cell_at(*place)) >> 3 >= n.KEY:
                    named = any(thing is each for each in wanted.obj_set)
                    assert bool(clauses.roles_at(notes[0], table, due, *place)) == named
                    checked, moved = checked + named, moved + (first[id(thing)] != at)
            obs, _, terminated, *_ = env.step(action)
            if terminated:
                break
    assert min(checked, moved) > 20
