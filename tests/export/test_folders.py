"""What can be exported later, what is refused, and what an export says of bad input."""

import json
import runpy
import shutil

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.policies import ActorCriticPolicy
from typer.testing import CliRunner

import llmguide
from llmguide import InputError
from llmguide.cli import app
from llmguide.roles import HELM
from llmguide.training.tabular import TabularQ
from tests.export import stock
from tests.promises.support import STORED
from tests.support.workers import in_this_process

LAKE = "FrozenLake-v1"


def train(env, algo="q", steps=16, **options):
    return llmguide.train(env, algo, steps, **{"planner": None, "n_envs": 1, **options})


def command(*arguments):
    return CliRunner().invoke(app, ["export", *map(str, arguments)], catch_exceptions=False).output


def policy_in(folder, **options):
    return runpy.run_path(str(folder / "policy.py"))["Policy"](**options)


def test_a_saved_run_exports_with_no_code_of_its_env_and_solves_it(tmp_path):
    def local_env():
        return stock.Counter()

    run = train(local_env, "ppo", 3000, n_envs=8, out=tmp_path / "run")
    assert "Box(0.0, 9.0, (2,)" in command(tmp_path / "run", tmp_path / "out")
    policy, env = policy_in(tmp_path / "out", seed=0), stock.Counter()
    obs, rewards = env.reset()[0], []
    while len(rewards) < 3:
        obs, reward, *_ = env.step(policy.act(obs, deterministic=True))
        rewards.append(reward)
    assert rewards == [0, 0, run.evaluate(1, deterministic=True)["return"]] == [0, 0, 1]
    for bad, cause in (((obs, {}), "TypeError|ValueError"), (np.zeros(3), "3 numbers, not 2")):
        with pytest.raises(Exception, match=rf"takes one observation of the space Box.*({cause})"):
            policy.act(bad)
    with pytest.raises(Exception, match="NaN"):
        policy.act(np.array([np.nan, 0]))
    with pytest.raises(Exception, match="no action masks"):
        policy.act(obs, [1, 0])


def test_actions_are_drawn_by_their_chances_and_masks_are_needed(tmp_path):
    train(stock.Switches, "maskable_ppo").export(tmp_path)
    policy, obs = policy_in(tmp_path, seed=0), stock.Switches().reset(seed=0)[0]
    drawn = np.array([policy.act(obs, [1, 0, 1, 1, 1]) for _ in range(2000)])
    shares = np.r_[np.bincount(drawn[:, 0]), np.bincount(drawn[:, 1])] / len(drawn)
    assert shares == pytest.approx(policy.probabilities, abs=0.04)
    assert shares[1] == 0
    for mask, message in (([], "learned with action masks"), ([[1, 1]], "2 entries, and needs 5")):
        with pytest.raises(Exception, match=message):
            policy.act(obs, *mask)
    with pytest.raises(Exception, match="0 is out of range"):
        policy.act({**obs, "shelf": 0}, None)


def test_a_run_from_before_encodings_were_recorded_exports(tmp_path):
    old = shutil.copytree(STORED / "runs/q", tmp_path / "old")
    command(old, tmp_path / "first")
    table = TabularQ.load(old / "model.zip", llmguide.make(LAKE, planner=None))
    summary = json.loads((old / "run.json").read_text("utf-8"))
    summary["settings"]["env"] = "make_lake"
    (old / "run.json").write_text(json.dumps(summary))
    with pytest.raises(InputError, match=r"no encoding.*--env my_task:make_env"):
        command(old, tmp_path / "second")
    command(old, tmp_path / "second", "--env", LAKE)
    best = [int(np.argmax(table.values(cell))) for cell in np.eye(16)]
    assert len(set(best)) > 1
    for policy in (policy_in(tmp_path / name) for name in ("first", "second")):
        assert [policy.act(cell, deterministic=True) for cell in range(16)] == best


@in_this_process()
def test_a_studys_run_is_chosen_by_its_names(tmp_path):
    study = {"envs": [LAKE], "algos": ["q"], "seeds": 2, "steps": 600, "evaluations": 1}
    llmguide.study({**study, "arms": {"own": {"planner": "search"}}}, tmp_path / "s", workers=1)
    with pytest.raises(InputError, match="Pass seed="):
        command(tmp_path / "s", tmp_path / "s")
    command(tmp_path / "s", tmp_path / "s", "--seed", 1)
    assert (tmp_path / "s/report.html").exists()
    table = llmguide.load(tmp_path / "s", seed=1).model
    best = [int(np.argmax(table.values(cell))) for cell in np.eye(16)]
    assert [policy_in(tmp_path / "s").act(cell, deterministic=True) for cell in range(16)] == best


class Doubled(gym.ObservationWrapper):
    def observation(self, observation):
        return 2 * observation


def squared():
    env = gym.wrappers.NormalizeObservation(gym.make("CartPole-v1"))
    return gym.wrappers.TransformObservation(env, np.square, env.observation_space)


@pytest.mark.parametrize(
    ("env", "options", "reason"),
    [
        (LAKE, {"planner": "search", "subgoal_obs": True}, "needs the planner's signal"),
        (lambda: llmguide.wrap(gym.make(LAKE), "search", subgoal_obs=True), {}, "planner's signal"),
        (LAKE, {"algo": "maskable_ppo", "masks": "abstraction"}, "needs the planner's critic"),
        (LAKE, {"wrapper": Doubled}, "the wrapper Doubled"),
        (squared, {}, "the wrapper TransformObservation"),
        (LAKE, {"role": "helm"}, "memory is a language model"),
    ],
)
def test_a_policy_that_cannot_stand_alone_is_refused_with_the_reason(
    env, options, reason, tmp_path, tiny_model
):
    role = {"role": HELM(tiny_model)} if "role" in options else {}
    run = train(env, out=tmp_path / "run", **options | role)
    for export in (run.export, lambda folder: command(tmp_path / "run", folder)):
        with pytest.raises(InputError, match=f"cannot be exported: .*{reason}"):
            export(tmp_path / "out")
    assert not (tmp_path / "out").exists()


class Contrary(ActorCriticPolicy):
    def _predict(self, observation, deterministic=False):
        return self.get_distribution(observation).distribution.probs.argmin(1)


def test_a_policy_that_acts_otherwise_than_its_graph_is_not_written(tmp_path):
    with pytest.raises(InputError, match="does not act as its exported graph"):
        train("CartPole-v1", "a2c", policy=Contrary).export(tmp_path)
    assert not list(tmp_path.iterdir())


def test_only_an_earlier_export_is_replaced_and_damage_is_named(tmp_path):
    run = train(LAKE, out=tmp_path / "run")
    run.export(tmp_path / "out")
    run.export(tmp_path / "out")
    (tmp_path / "out/policy.py").write_text("# Mine.")
    with pytest.raises(InputError, match="did not write it"):
        run.export(tmp_path / "out")
    assert (tmp_path / "out/policy.py").read_text() == "# Mine."
    with pytest.raises(InputError, match="no folder of a saved run"):
        command(tmp_path / "run/model.zip", tmp_path / "other")
    (tmp_path / "run/model.zip").write_text("Damaged.")
    with pytest.raises(InputError, match="damaged"):
        command(tmp_path / "run", tmp_path / "other")
