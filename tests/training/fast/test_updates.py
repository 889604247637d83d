import pytest
import torch
from torch import nn

from llmguide.training.fast import FastA2C, FastPPO
from tests.training.fast.support import Noise, train_beside_stock

RMSPROP = {"optimizer_class": torch.optim.RMSprop, "optimizer_kwargs": {"eps": 1e-5, "alpha": 0.9}}
ADAM = {"optimizer_class": torch.optim.Adam, "optimizer_kwargs": {"eps": 1e-4, "betas": (0.8, 0.9)}}
CASES = {
    "ppo": (FastPPO, {}),
    "ppo clipping": (FastPPO, {"learning_rate": 3e-3, "clip_range": 0.05, "clip_range_vf": 0.1}),
    "ppo schedules": (FastPPO, {"learning_rate": lambda p: p / 500, "clip_range": lambda p: p / 9}),
    "ppo raw advantages": (FastPPO, {"normalize_advantage": False, "max_grad_norm": 1e3}),
    "ppo minibatch of one": (FastPPO, {"batch_size": 59}),
    "ppo batch past the rollout": (FastPPO, {"batch_size": 100}),
    "ppo rmsprop": (FastPPO, {"policy_kwargs": RMSPROP}),
    "a2c": (FastA2C, {}),
    "a2c normalised": (FastA2C, {"normalize_advantage": True, "vf_coef": 0.2}),
    "a2c adam": (FastA2C, {"policy_kwargs": ADAM}),
    "a2c several chunks": (FastA2C, {"n_steps": 111}),
}

pytestmark = pytest.mark.filterwarnings("ignore:You have specified a mini-batch size")


@pytest.mark.parametrize(("path", "activation"), [("compiled", nn.Tanh), ("compiled", nn.ReLU)])
@pytest.mark.parametrize("case", CASES)
def test_updates_match_stock(case, path, activation, monkeypatch):
    algo, options = CASES[case]
    policy = options.get("policy_kwargs", {}) | {"activation_fn": activation}
    model = train_beside_stock(algo, monkeypatch, **options | {"policy_kwargs": policy})
    assert model.path == path


@pytest.mark.parametrize(
    "net_arch", [[], [5], {"pi": [70, 33, 9], "vf": [130]}, {"pi": [], "vf": [16, 200]}], ids=str
)
def test_any_widths_and_depths_match_stock(net_arch, monkeypatch):
    model = train_beside_stock(FastPPO, monkeypatch, policy_kwargs={"net_arch": net_arch})
    assert model.path == "compiled"


@pytest.mark.parametrize(
    ("n_envs", "width", "density"), [(1, 4, 1), (5, 128, 1), (5, 1220, 0.01), (300, 70, 0.1)]
)
def test_any_observations_match_stock(n_envs, width, density, monkeypatch):
    train_beside_stock(FastA2C, monkeypatch, Noise(n_envs, width, density))


def test_target_kl_stops_where_stock_does(monkeypatch):
    model = train_beside_stock(FastPPO, monkeypatch, n_epochs=30, target_kl=0.002)
    assert 2 < model._n_updates < 30
