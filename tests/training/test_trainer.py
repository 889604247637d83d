import csv
import json

import numpy as np
import pytest
import torch
from stable_baselines3 import A2C, PPO

import llmguide
from llmguide import InputError, NoPlanError
from llmguide.training.episodes import Episodes
from tests.support.levels import DOORKEY, Fixed, unsolvable
from tests.training.fast.support import Hooks

SMALL = "MiniGrid-DoorKey-5x5-v0"


def quick(name=SMALL, algo="ppo", steps=1024, **options):
    return llmguide.train(name, algo, steps, **{"planner": "search", **options})


@pytest.mark.parametrize(("algo", "stock"), [("ppo", PPO), ("a2c", A2C)])
def test_the_main_job(algo, stock, tmp_path):
    """The real model's plan lets both learners solve a level that they cannot without it."""
    guided = llmguide.train(DOORKEY, algo, 50_000, slip=0.1, out=tmp_path)
    unguided = llmguide.train(DOORKEY, algo, 50_000, slip=0.1, planner=None)
    assert guided.episodes.steps_to(0.9)
    assert unguided.episodes.curve()[-1] < 0.5
    assert guided.planning.sources["model"] == 1
    assert 0 < guided.planning.cost.calls < len(guided.episodes) / 100
    assert guided.evaluate(20)["return"] > 0.85

    model, env = stock.load(tmp_path / "model.zip"), llmguide.make(DOORKEY, planner=None)
    assert (type(model), model.gamma) == (stock, 0.99)
    obs, over = env.reset(seed=0)[0], False
    while not over:
        obs, reward, *endings, _ = env.step(model.predict(obs)[0])
        over = any(endings)
    assert reward > 0.5


@pytest.mark.parametrize(
    "options",
    [
        {"policy": "cnn"},
        {"policy": "CNN", "view": "full", "frames": 2, "algo": "A2C"},
        {"subgoal_obs": True},
        {"shaping": "medic"},
        {"name": "CartPole-v1", "planner": None},
        {"name": "Blackjack-v1", "planner": None},
    ],
    ids=str,
)
def test_variants_train_save_and_evaluate(options, tmp_path):
    run = quick(**options, out=tmp_path)
    known = options.get("name") != "CartPole-v1"
    assert run.evaluate(2)["success"] in ((0, 0.5, 1) if known else [None])
    summary = json.loads((tmp_path / "run.json").read_text())
    assert (summary["version"], summary["complete"], summary["steps"]) == (1, True, 1024)
    assert summary["settings"]["policy_invariant"] == (options.get("shaping") != "medic")
    assert PPO.load(tmp_path / "model.zip").observation_space == run.model.observation_space


def test_a_seed_repeats_alone_or_among_others():
    first, second = llmguide.train_seeds(SMALL, steps=6000, seeds=2, planner="search", slip=0.1)
    again = quick(steps=6000, seed=1, slip=0.1)
    assert second.episodes == again.episodes != first.episodes
    assert all(map(torch.equal, second.model.policy.parameters(), again.model.policy.parameters()))


@pytest.mark.parametrize("policy", ["mlp", "cnn"])
def test_seeds_learn_together_on_a_gpu(gpu, policy):
    runs = llmguide.train_seeds(
        SMALL, steps=30_000, seeds=3, planner="search", device=gpu, policy=policy
    )
    assert all(run.episodes.steps_to(0.9) for run in runs)
    assert [run.model.cuda_graphs["reason"] for run in runs] == [None] * 3


def test_levels_with_no_plan_are_counted_and_then_stop_the_run(tmp_path):
    with pytest.warns(UserWarning, match="unshaped"):
        run = quick(DOORKEY, planner=Fixed("go to the goal"), max_unplanned=1.0)
    assert run.planning.unplanned == run.planning.episodes == 16
    with pytest.warns(UserWarning, match="unshaped"), pytest.raises(NoPlanError, match="25%"):
        quick(unsolvable, n_envs=2, out=tmp_path)
    assert json.loads((tmp_path / "run.json").read_text())["complete"] is False


def test_an_interrupted_run_is_saved_and_never_overwritten_unasked(tmp_path):
    def interrupt(callback):
        if callback.num_timesteps > 5000:
            raise KeyboardInterrupt
        return True

    with pytest.raises(KeyboardInterrupt):
        quick(steps=100_000, out=tmp_path, callback=Hooks(step=interrupt))
    assert PPO.load(tmp_path / "model.zip").gamma == 0.99
    assert list(csv.DictReader((tmp_path / "episodes.csv").read_text().splitlines()))
    with pytest.raises(InputError, match="holds a run already"):
        quick(out=tmp_path)
    assert quick(out=tmp_path, overwrite=True).complete


def test_steps_to_a_threshold_needs_a_full_window():
    returns = [1.0] * 50 + [0.0] * 20 + [1.0] * 200
    log = Episodes(list(range(1, 271)), returns, [each > 0 for each in returns])
    assert log.steps_to(0.9) == log.steps_to(0.9, "success") == 160
    assert log.steps_to(1.01) is Episodes().steps_to() is None
    assert log.curve() == pytest.approx([np.mean(returns[:n][-100:]) for n in range(1, 271)])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"algo": "td3"}, "ppo, a2c"),
        ({"steps": 0}, "steps must be"),
        ({"policy": "lstm"}, "mlp, cnn"),
        ({"device": "gpu"}, "Unknown device"),
        ({"settings": {"learning_rte": 1}}, "Did you mean 'learning_rate'"),
        ({"settings": {"gamma": 0.9}}, "Pass gamma to train"),
        ({"polcy": "cnn"}, "Did you mean 'policy'"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        quick(**options)
