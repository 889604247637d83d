import numpy as np
import pytest

import llmguide
from llmguide.abstractions.grid.world import members
from llmguide.envs.grid.mission_text import MATCHES_SIZE, mission_code
from llmguide.envs.sources import create
from tests.support.levels import BABYAI, DOORKEY, grounded


@pytest.mark.parametrize("name", BABYAI)
def test_the_text_alone_gives_each_clauses_verb_order_and_objects(name):
    for seed in range(3):
        level, problem = grounded(name, seed)
        code, names = mission_code(level.mission), problem.names
        matches, rows = code[:MATCHES_SIZE].reshape(-1, 6), code[MATCHES_SIZE:].reshape(4, -1)
        clauses = problem.initial.clauses
        assert not rows[len(clauses) :].any()
        for index, clause in enumerate(clauses):
            assert rows[index, :4].tolist() == np.eye(4)[clause.verb].tolist()
            assert rows[index, 4] == (index >= problem.initial.world["first"])
            for bit, mask in ((index, clause.targets), (4, clause.others)):
                assert all(
                    matches[names.kinds[t], names.colours[t]] >> bit & 1 for t in members(mask)
                )


def test_boss_missions_with_other_meanings_get_other_codes():
    level, codes = create("BabyAI-BossLevel-v0").unwrapped, {}
    for seed in range(150):
        level.reset(seed=seed)
        words = sorted(
            set(level.mission.replace(",", "").split()) - {"a", "the", "then", "after", "you"}
        )
        assert codes.setdefault(mission_code(level.mission).tobytes(), words) == words
    assert len(codes) > 120


def test_cells_are_one_hot_and_flagged_when_the_mission_names_them():
    env = llmguide.make("BabyAI-GoToRedBall-v0", planner=None, view="full")
    grid = env.reset(seed=0)[0][: 8 * 8 * 26].reshape(8, 8, 26)
    level = env.unwrapped
    assert (grid[..., :11].sum(-1) + grid[..., 22:].sum(-1) == 1).all()
    assert grid[(*level.agent_pos, 22 + level.agent_dir)] == 1
    assert sorted(map(tuple, np.argwhere(grid[..., 17]))) == sorted(level.instrs.desc.obj_poss)


def test_guided_and_unguided_runs_see_the_same():
    guided, unguided = (llmguide.make(DOORKEY, planner=p, slip=0.2) for p in ("search", None))
    assert np.array_equal(guided.reset(seed=1)[0], unguided.reset(seed=1)[0])
    for action in np.random.default_rng(0).integers(0, 7, 50):
        assert np.array_equal(guided.step(action)[0], unguided.step(action)[0])


def test_frames_stack_within_an_episode():
    single, stacked = (llmguide.make(DOORKEY, planner=None, frames=k) for k in (1, 3))
    stacked.reset(seed=0), stacked.step(0)
    first = single.reset(seed=1)[0]
    assert np.array_equal(stacked.reset(seed=1)[0], np.concatenate([0 * first, 0 * first, first]))
    assert np.array_equal(stacked.step(0)[0], np.concatenate([0 * first, first, single.step(0)[0]]))
