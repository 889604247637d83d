"""On a machine with GPUs, a run on the CPU opens none of them."""

import json
from unittest import mock

import gymnasium as gym
import pytest
import torch

import llmguide
from llmguide.abstractions import FromModel
from llmguide.models import load_model, weights
from llmguide.roles import LID
from llmguide.text import Learner
from llmguide.training.generators import own_draws
from tests.support.workers import in_this_process
from tests.text.support import Bits, Corridor

LAKE = "FrozenLake-v1"
OPENERS = (
    "_lazy_init current_device current_stream get_device_name get_device_properties "
    "get_rng_state set_rng_state mem_get_info synchronize"
)


@pytest.fixture
def idle_gpus(monkeypatch):
    """Two GPUs seem to be there. Opening one, or loading a model onto one, fails the test."""

    def opened(*args, **kwargs):
        pytest.fail("A GPU was opened.")

    def load(source, revision, device, *args, **kwargs):
        return real(source, revision, device if device.type == "cpu" else opened(), *args, **kwargs)

    real = weights.load
    import torch._dynamo  # Optimisers import it, and it keeps what it finds in torch.cuda.

    monkeypatch.setattr(weights, "load", load)
    for name in OPENERS.split():
        monkeypatch.setattr(torch.cuda, name, opened)
    for module in (torch.cuda, torch.accelerator):
        monkeypatch.setattr(module, "is_available", lambda: True)
        monkeypatch.setattr(module, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: False)
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("cuda"))
    # torch's own optimisers ask CUDA whether it is capturing, wherever their weights are.
    monkeypatch.setattr(torch.accelerator, "current_stream", lambda: mock.Mock(is_capturing=bool))
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", bool)


@pytest.mark.usefixtures("idle_gpus")
class TestNoGpuIsOpened:
    def test_the_fake_sees_it_happen(self, tiny_model):
        with pytest.raises(pytest.fail.Exception, match="opened"), own_draws(torch.device("cuda")):
            pass
        with pytest.raises(pytest.fail.Exception, match="opened"):
            load_model(tiny_model).score("a", ["b", "c"])

    @pytest.mark.parametrize(
        ("env", "algo", "device"),
        [(LAKE, "ppo", "auto"), (LAKE, "q", "auto"), ("Pendulum-v1", "a2c", "cpu")],
    )
    def test_by_training_evaluating_and_loading(self, env, algo, device, tmp_path):
        run = llmguide.train(env, algo, 16, planner=None, device=device, out=tmp_path)
        run.evaluate(1)
        run.algorithm.load(run, tmp_path)
        assert run.model.device.type == "cpu"
        assert not json.loads((tmp_path / "run.json").read_text())["cuda_graphs"]["used"]

    def test_by_recording(self):
        env = llmguide.wrap(gym.make(LAKE, render_mode="rgb_array"), "search")
        for policy in (llmguide.PPO("MlpPolicy", env, device="cpu"), lambda obs: 0):
            assert llmguide.record(env, policy, episodes=1, max_steps=2).returns == (0,)

    @in_this_process()
    def test_by_a_study(self, tmp_path):
        study = {"envs": [LAKE], "algos": ["ppo"], "seeds": 1, "steps": 16, "eval_episodes": 1}
        with mock.patch("llmguide.studies.runner.report"):
            llmguide.study(study | {"arms": {"a": {"planner": "none"}}}, tmp_path, workers=1)
        (result,) = (json.loads(file.read_text()) for file in tmp_path.glob("runs/*.json"))
        assert result["hardware"]["gpu"] is None
        assert result["cuda_graphs"]["reason"] == "The device is cpu."

    def test_by_the_model_that_an_abstraction_names(self, tiny_model):
        facts = {"home": lambda obs: obs == 15}
        route = FromModel("Go.", facts, "home", model=tiny_model, rounds=1, steps=9, reply_tokens=2)
        with pytest.raises(llmguide.NoPlanError, match="did not pass"):
            llmguide.train(LAKE, "ppo", 99, planner="search", abstraction=route, device="cpu")

    @pytest.mark.parametrize("mode", ["frozen", "tokens"])
    def test_by_a_text_learner(self, tiny_model, mode, tmp_path):
        learner = Learner(Corridor, "bc", mode=mode, model=tiny_model, data=4, device="cpu")
        learner.learn(1, checkpoint=tmp_path)
        learner.load(tmp_path)

    def test_by_the_models_that_a_text_learner_names(self, tiny_model):
        options = {"model": tiny_model, "device": "cpu", "data": 2}
        assert Learner(Corridor, "prompted", **options).act("a", ["go", "wait"]) in ("go", "wait")
        with mock.patch("llmguide.models.loading.LocalModel", side_effect=KeyError) as local:
            for named in ("judge", "planner"):
                with pytest.raises(KeyError):
                    Learner(Bits, "mtpo", **options, **{named: tiny_model})
        assert [call.args[1].device for call in local.call_args_list] == ["cpu", "cpu"]

    def test_by_the_planner_that_a_role_imitates(self, tiny_model):
        role = LID(gym.make(LAKE), tiny_model, device="cpu")
        named = mock.patch("llmguide.models.loading.LocalModel", side_effect=KeyError)
        with named as local, pytest.raises(KeyError):
            role.imitate(1, tiny_model)
        assert local.call_args.args[1].device == "cpu"


def test_own_draws_repeat_and_leave_the_generator_alone():
    check_own_draws("cpu")


def test_own_draws_on_a_gpu(gpu):
    check_own_draws(gpu)


def check_own_draws(device):
    torch.manual_seed(5)
    wanted = torch.rand(3, device=device)
    torch.manual_seed(6)
    following = torch.rand(3, device=device)
    torch.manual_seed(6)
    with own_draws(torch.device(device), 5):
        assert torch.equal(torch.rand(3, device=device), wanted)
    assert torch.equal(torch.rand(3, device=device), following)
