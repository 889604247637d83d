"""`train` with a role, on a user's own env."""

import gzip
import json
import zipfile

import pytest
from stable_baselines3.common.callbacks import BaseCallback

import llmguide
from llmguide import InputError
from llmguide.roles import ELLM, HELM, LID, NLRL, Judge, SayCan
from llmguide.roles.tasks import Kitchen, Maze
from llmguide.training.on_policy import PPOAlgorithm
from tests.roles.support import Farm, caption, event, goals, letters
from tests.support.fakes import Scripted

SMALL = {"n_envs": 4, "settings": {"n_steps": 16, "batch_size": 64}}
STAY = {"name": "judge", "objective": "Keep away from the mill.", "caption": caption}


def stayed(story):
    return "mill" not in story


class Roleless(PPOAlgorithm):
    takes_role = False


class Stop(BaseCallback):
    def _on_step(self):
        if self.num_timesteps > 160:
            raise KeyboardInterrupt
        return True


def cut_short(out, role):
    with pytest.raises(KeyboardInterrupt):
        trained(role, out=out, checkpoint_every=64, callback=Stop())


def trained(role, **more):
    return llmguide.train(Farm, "ppo", 256, role=role, **SMALL, **more)


def test_the_learner_follows_the_role_and_the_logs_follow_the_task():
    plain = llmguide.train(Farm, "ppo", 1024, planner=None, **SMALL)
    run = llmguide.train(Farm, "ppo", 1024, role={**STAY, "oracle": stayed, "scale": 3}, **SMALL)
    assert run.evaluate(20)["return"] < 0.2 < 0.8 < plain.evaluate(20)["return"]
    assert {*run.episodes.returns} == {0, 1}
    assert (run.settings["planner"], run.settings["policy_invariant"]) == ("none", False)
    assert run.settings["role"]["caption"] == "tests.roles.support:caption"
    assert plain.settings["role"] is None


@pytest.mark.parametrize("algo", ["dqn", "recurrent_ppo"])
@pytest.mark.parametrize("name", ["ellm", "helm", "semantic_helm"])
def test_a_role_trains_evaluates_and_goes_on(name, algo, tiny_model):
    role = {
        "ellm": {"model": goals, "caption": "tests.roles.support:caption", "event": event},
        "helm": {"model": tiny_model},
        "semantic_helm": {"model": tiny_model, "caption": caption},
    }[name] | ({} if name == "helm" else {"embedder": letters})
    small = {"n_envs": 2} if algo == "dqn" else {"n_envs": 2, "settings": {"n_steps": 8}}
    run = llmguide.train(Farm, algo, 16, role={"name": name, **role}, **small)
    run.learn(16)
    assert 0 <= run.evaluate(2)["return"] <= 1
    assert run.settings["policy_invariant"] == (name != "ellm")
    assert json.loads(json.dumps(run.settings["role"])) == run.settings["role"]


def test_a_resumed_run_equals_an_undisturbed_one_and_keeps_no_key(tmp_path):
    def judge():
        model = Scripted("No")
        model.key = "sk-very-secret"
        return Judge(STAY["objective"], model=model, caption=caption)

    whole = trained(judge())
    cut_short(tmp_path, judge())
    with zipfile.ZipFile(tmp_path / "checkpoint.zip") as packed:
        snapshot = gzip.decompress(packed.read("snapshot.pkl.gz"))
        assert b"sk-very" not in snapshot + packed.read("run.json") + packed.read("checkpoint.json")
    run = trained(role := judge(), out=tmp_path)
    assert run.resumed[0]["inexact"] == ""
    assert list(run.episodes.steps) == list(whole.episodes.steps)
    saved = json.loads((tmp_path / "run.json").read_text("utf-8"))
    assert saved["role"]["questions"] == role.account.questions == whole.spec.role.account.questions
    assert saved["role"]["questions"] > 0
    assert saved["settings"]["role"]["model"] == "scripted"


def test_a_checkpoint_of_another_role_is_refused(tmp_path):
    role = {**STAY, "oracle": lambda story: True}
    cut_short(tmp_path, role)
    for other, message in [
        (None, "its role is 'judge', not None"),
        (ELLM(goals, caption=caption), "its role is 'judge', not 'ellm'"),
        ({**role, "objective": "Hurry."}, "its role's objective is"),
        ({**role, "oracle": lambda story: False}, "the code of its role's model has changed"),
    ]:
        with pytest.raises(InputError, match=message):
            trained(other, out=tmp_path, planner=None)


def test_each_seed_has_its_own_role():
    runs = llmguide.train_seeds(
        Farm, "ppo", 64, seeds=[3, 4], role={**STAY, "model": None}, **SMALL
    )
    assert [run.settings["role"]["seed"] for run in runs] == [3, 4]
    with pytest.raises(InputError, match="Each seed needs its own role"):
        llmguide.train_seeds(Farm, seeds=2, role=runs[0].spec.role)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (lambda: {"role": SayCan(Kitchen(), None)}, r"SayCan is an agent .* play\(\)"),
        (lambda: {"role": NLRL(Maze(), "rules")}, "NLRL is an agent"),
        (lambda: {"role": LID}, "LID is an agent"),
        (lambda: {"role": "say-can"}, "SayCan is an agent"),
        (lambda: {"role": HELM}, "a built role, such as"),
        (lambda: {"role": "hellm"}, "Did you mean"),
        (lambda: {"role": {"window": 3}}, "needs the key name"),
        (lambda: {"role": {"name": "helm", "windo": 3}}, "Did you mean 'window'"),
        (lambda: {"role": "ellm"}, "no words for Farm. Pass caption= to the role"),
        (lambda: {"role": "semantic_helm"}, "no words for Farm"),
        (lambda: {"role": "helm", "algo": f"{__name__}:Roleless"}, "takes no role"),
        (lambda: {"role": STAY, "max_calls": 5}, "among the role's arguments"),
    ],
)
def test_a_mistake_names_its_fix(given, message):
    with pytest.raises(InputError, match=message):
        llmguide.train(Farm, steps=1, **given())
