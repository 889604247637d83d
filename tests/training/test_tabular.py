import numpy as np
import pytest

import llmguide
from llmguide import InputError
from llmguide.training.tabular import TabularQ
from tests.support.tasks import RIGHT, hall


@pytest.mark.parametrize("name", ["llmguide/Mario-v0", "llmguide/Minecraft-v0", "Taxi-v4"])
def test_shaping_equals_starting_q_at_the_potential(name):
    """Wiewiora (2003): on the same experience, the two tables differ by Φ and nothing else."""
    env, rng = llmguide.make(name, planner="search"), np.random.default_rng(0)
    shaped, started = (TabularQ(env, learning_rate=0.3) for _ in range(2))
    potentials = {}

    def rows(obs, info):
        if obs.tobytes() not in potentials:
            potentials[obs.tobytes()] = info["llmguide"]["potential"]
            started.values(obs)[:] = [info["llmguide"]["potential"]] * env.action_space.n
        return shaped.values(obs), started.values(obs)

    endings = 0
    for _ in range(30):
        # The same start each time: Taxi has a plan, and so a Φ, for each of its starts.
        now, over = rows(*env.reset(seed=0)), False
        while not over:
            action = int(rng.integers(len(now[0])) if rng.random() < 0.2 else np.argmax(now[0]))
            obs, reward, terminated, truncated, info = env.step(action)
            ahead = (None, None) if terminated else rows(obs, info)
            shaped.update([(now[0], action, reward, ahead[0])])
            started.update([(now[1], action, info["llmguide"]["task_reward"], ahead[1])])
            now, over, endings = ahead, terminated or truncated, endings + terminated
    assert endings
    assert len(potentials) > 20
    for key, potential in potentials.items():
        assert np.add(shaped.table[key], potential) == pytest.approx(started.table[key], abs=1e-12)


@pytest.mark.parametrize("planner", [None, "search"])
def test_it_converges_on_the_true_values_through_time_outs(planner):
    settings = {"learning_rate": 1, "epsilon": 1, "initial_epsilon": 1}
    run = llmguide.train(hall, "q", 12_000, planner=planner, abstraction=RIGHT, settings=settings)
    obs, info = llmguide.make(hall, planner=planner, abstraction=RIGHT).reset()
    values = np.add(run.model.values(obs), info["llmguide"]["potential"])
    assert values == pytest.approx([0.99**7, 0.99**9, 0.99**8], abs=1e-6)


def test_a_saved_table_acts_alike(tmp_path):
    run = llmguide.train("Taxi-v4", "Q", 3000, planner="search", out=tmp_path)
    env = llmguide.make("Taxi-v4", planner=None)
    loaded = TabularQ.load(tmp_path / "model.zip", env)
    assert loaded.table == run.model.table
    assert loaded.predict(env.reset(seed=0)[0])[0] in env.action_space
    with pytest.raises(InputError, match="other spaces"):
        TabularQ.load(tmp_path / "model.zip", llmguide.make("FrozenLake-v1", planner=None))
    with pytest.raises(InputError, match="not a saved Q table"):
        TabularQ.load(tmp_path / "run.json", env)


def test_an_env_with_no_time_limit_can_be_evaluated():
    run = llmguide.train("CliffWalking-v1", "q", 256, planner=None)
    run.model.table = {key: [1, 0, 0, 0] for key in run.model.table}
    run.model._blank = [1, 0, 0, 0]
    assert run.evaluate(1) == {"return": -10_000, "success": 0}


def test_continuous_actions_are_refused():
    with pytest.raises(InputError, match="discrete actions"):
        llmguide.train("Pendulum-v1", "q", planner=None)
