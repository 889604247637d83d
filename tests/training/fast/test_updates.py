import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import NatureCNN
from torch import nn

from llmguide import A2C, PPO
from llmguide.training.fast import layers
from tests.training.fast.support import ALGOS, CNN, PATHS, Noise, build, train_beside_stock

RMSPROP = {"optimizer_class": torch.optim.RMSprop, "optimizer_kwargs": {"eps": 1e-5, "alpha": 0.9}}
ADAM = {"optimizer_class": torch.optim.Adam, "optimizer_kwargs": {"eps": 1e-4, "betas": (0.8, 0.9)}}
CASES = {
    "ppo": (PPO, {}),
    "ppo clipping": (PPO, {"learning_rate": 3e-3, "clip_range": 0.05, "clip_range_vf": 0.1}),
    "ppo schedules": (PPO, {"learning_rate": lambda p: p / 500, "clip_range": lambda p: p / 9}),
    "ppo raw advantages": (PPO, {"normalize_advantage": False, "max_grad_norm": 1e3}),
    "ppo minibatch of one": (PPO, {"batch_size": 59}),
    "ppo batch past the rollout": (PPO, {"batch_size": 100}),
    "ppo rmsprop": (PPO, {"policy_kwargs": RMSPROP}),
    "a2c": (A2C, {}),
    "a2c normalised": (A2C, {"normalize_advantage": True, "vf_coef": 0.2}),
    "a2c adam": (A2C, {"policy_kwargs": ADAM}),
    "a2c long rollout": (A2C, {"n_steps": 111}),
}

pytestmark = pytest.mark.filterwarnings("ignore:You have specified a mini-batch size")


@pytest.mark.parametrize(
    ("path", "activation"), [("compiled", nn.Tanh), ("compiled", nn.ReLU), ("torch", nn.ELU)]
)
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
    model = train_beside_stock(PPO, monkeypatch, policy_kwargs={"net_arch": net_arch})
    assert model.path == "compiled"


@pytest.mark.parametrize(
    ("n_envs", "width", "density"), [(1, 4, 1), (5, 128, 1), (5, 1220, 0.01), (300, 70, 0.1)]
)
def test_any_observations_match_stock(n_envs, width, density, monkeypatch):
    train_beside_stock(A2C, monkeypatch, Noise(n_envs, width, density))


@pytest.mark.parametrize("space", [spaces.Discrete(9), spaces.MultiDiscrete([3, 1, 5])], ids=str)
def test_discrete_observations_match_stock(space, monkeypatch):
    class Counts(Noise):
        def observe(self):
            return np.array([space.sample() for _ in range(self.num_envs)])

    space.seed(0)
    (env := Counts()).observation_space = space
    assert train_beside_stock(PPO, monkeypatch, env).path == "compiled"


@ALGOS
@PATHS
def test_the_barrier_matches_autograd(algo, policy, monkeypatch):
    options = {"ent_coef": 0.5, "learning_rate": 0.01, "policy_kwargs": policy}
    train_beside_stock(algo, monkeypatch, barrier=True, **options)


@ALGOS
def test_inputs_that_come_and_go_match_stock(algo, monkeypatch):
    """The optimiser skips an input's weights until it is first seen, and never after that."""
    env = Noise(density=0.003)
    model = train_beside_stock(algo, monkeypatch, env, rounds=3)
    assert 0 < model._engine._weights._used.sum() < 100
    assert (model._engine._weights._used & ~model._engine._rollout.used_columns()).any()


def test_tanh_is_as_exact_as_float32():
    inputs = np.float32([*np.linspace(-12, 12, 4001), 1e-20, np.inf, -np.inf, np.nan])
    got = [layers.tanh(x) for x in inputs]
    np.testing.assert_allclose(got, np.tanh(inputs.astype(float)), rtol=5e-7)


@PATHS
def test_target_kl_stops_where_stock_does(policy, monkeypatch):
    options = {"n_epochs": 30, "target_kl": 0.002, "policy_kwargs": policy}
    assert 2 < train_beside_stock(PPO, monkeypatch, **options)._n_updates < 30


@ALGOS
@pytest.mark.parametrize("shared", [True, False])
def test_cnn_updates_match_stock(algo, shared, monkeypatch):
    policy = CNN | {"share_features_extractor": shared}
    assert train_beside_stock(algo, monkeypatch, policy_kwargs=policy).path == "torch"


def test_images_match_stock(monkeypatch):
    class Pictures(Noise):
        def observe(self):
            return self.rng.integers(256, size=(self.num_envs, 3, 36, 36), dtype=np.uint8)

    env = Pictures()
    env.observation_space = spaces.Box(0, 255, (3, 36, 36), np.uint8)
    policy = {"features_extractor_class": NatureCNN}
    assert train_beside_stock(A2C, monkeypatch, env, policy_kwargs=policy).path == "torch"


@ALGOS
def test_moments_of_an_input_that_went_quiet_reach_zero_without_denormals(algo):
    model = build(algo, Noise(density=0))
    model.learn(60)
    states = model.policy.optimizer.state.values()
    moments = [value for state in states for name, value in state.items() if name != "step"]
    for moment in moments:
        moment.fill_(1.18e-38)
    model.learn(60)
    weight = model.policy.mlp_extractor.policy_net[0].weight
    state = model.policy.optimizer.state[weight]
    assert not any(value.any() for name, value in state.items() if name != "step")
