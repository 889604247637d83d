import copy
import io
import sys

import numpy as np
import pytest
import torch
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import FlattenExtractor

from llmguide import A2C, PPO
from tests.training.fast.support import (
    ALGOS,
    CNN,
    PATHS,
    STOCK,
    Hooks,
    Noise,
    assert_same_state,
    build,
)

pytestmark = pytest.mark.filterwarnings("ignore:This env has no guidance")


@ALGOS
@PATHS
def test_a_seed_repeats_bit_for_bit(algo, policy):
    first, again, other = (
        build(algo, seed=seed, policy_kwargs=policy).learn(180) for seed in (1, 1, 2)
    )
    assert_same_state(first, again, tolerance=0)
    assert not np.array_equal(first.rollout_buffer.actions, other.rollout_buffer.actions)


@ALGOS
@PATHS
def test_learning_in_two_calls_equals_one(algo, policy):
    split = build(algo, policy_kwargs=policy).learn(120).learn(120, reset_num_timesteps=False)
    assert_same_state(split, build(algo, policy_kwargs=policy).learn(240), tolerance=0)
    assert split.policy.parameters_to_vector().ndim == 1


@ALGOS
@PATHS
def test_a_model_saved_during_training_loads_and_goes_on(algo, policy):
    files = []

    def save(callback):
        files.append(io.BytesIO())
        callback.model.save(files[-1])

    build(algo, policy_kwargs=policy).learn(120, Hooks(start=save))
    wanted = build(algo, policy_kwargs=policy).learn(60)
    for loader in (algo, STOCK[algo]):
        loaded = loader.load(io.BytesIO(files[1].getvalue()), Noise(), device="cpu")
        assert_same_state(loaded, wanted, tolerance=0)
        assert loaded.learn(60)._n_updates == 2 * wanted._n_updates


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(("algo", "optimiser_steps"), [(PPO, 27), (A2C, 3)])
def test_stock_sb3_loads_and_trains_without_llmguide(algo, optimiser_steps, tmp_path, monkeypatch):
    build(algo).learn(120).save(tmp_path / "mlp")
    build(algo, policy_kwargs=CNN).save(tmp_path / "cnn")
    for name in [name for name in sys.modules if name.partition(".")[0] == "llmguide"]:
        monkeypatch.setitem(sys.modules, name, None)
    model = STOCK[algo].load(tmp_path / "mlp", Noise(), device="cpu").learn(1)
    states = model.policy.optimizer.state.values()
    assert {int(state["step"]) for state in states} == {optimiser_steps}
    with pytest.raises(ImportError, match="llmguide"):  # This model does need llmguide's class.
        STOCK[algo].load(tmp_path / "cnn")


@PATHS
@pytest.mark.parametrize("when", ["start", "end"])
def test_set_parameters_during_training_is_honoured(when, policy):
    donor = build(A2C, seed=5, policy_kwargs=policy).learn(600)

    def replace(callback):
        if callback.model._n_updates == 1:
            callback.model.set_parameters(copy.deepcopy(donor.get_parameters()))

    model = build(A2C, policy_kwargs=policy, learning_rate=1e-9)
    model.learn(240, Hooks(**{when: replace}))
    assert {int(state["step"]) for state in model.policy.optimizer.state.values()} == {13}
    torch.testing.assert_close(model.policy.state_dict(), donor.policy.state_dict())


@PATHS
def test_a_layer_frozen_during_training_stays_put(policy):
    model = build(PPO, policy_kwargs=policy)
    layer = model.policy.value_net
    before = layer.weight.detach().clone()
    model.learn(120, Hooks(start=lambda callback: layer.requires_grad_(False)))
    assert torch.equal(layer.weight, before)


class Normalised(FlattenExtractor):
    def __init__(self, space):
        super().__init__(space)
        self.flatten = torch.nn.BatchNorm1d(self.features_dim)


class Timid(ActorCriticPolicy):
    def _get_action_dist_from_latent(self, latent_pi):
        return super()._get_action_dist_from_latent(latent_pi / 2)


class OwnBuffer(RolloutBuffer):
    pass


UNCOVERED = {
    "continuous actions": {"env": "Pendulum-v1"},
    "sde": {"env": "Pendulum-v1", "use_sde": True},
    "sgd": {"policy_kwargs": {"optimizer_class": torch.optim.SGD}},
    "weight decay": {
        "policy_kwargs": {
            "optimizer_class": torch.optim.Adam,
            "optimizer_kwargs": {"weight_decay": 0.1},
        }
    },
    "batch norm": {"policy_kwargs": {"features_extractor_class": Normalised}},
    "own policy": {"policy": Timid},
    "own buffer": {"rollout_buffer_class": OwnBuffer},
}


@ALGOS
@pytest.mark.parametrize("case", UNCOVERED)
def test_what_is_not_covered_trains_as_in_stock(algo, case):
    options = {"env": "CartPole-v1", "n_steps": 16} | UNCOVERED[case]
    if algo is PPO:
        options |= {"batch_size": 8, "n_epochs": 2}
    fast, stock = (build(kind, **options).learn(32) for kind in (algo, STOCK[algo]))
    assert fast.path == "stock"
    assert_same_state(fast, stock, tolerance=1e-3)


@pytest.mark.parametrize(
    ("algo", "options"),
    [(PPO, {"n_steps": 32, "batch_size": 64, "n_epochs": 8}), (A2C, {"n_steps": 8})],
)
def test_it_learns_cartpole(algo, options):
    model = build(algo, make_vec_env("CartPole-v1", 8), ent_coef=0, **options).learn(20_000)
    env = make_vec_env("CartPole-v1", 10, seed=100)
    # Random play lasts about 22 steps.
    assert evaluate_policy(model, env, 10, deterministic=False)[0] > 80
