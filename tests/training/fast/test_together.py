import io

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from llmguide import A2C, PPO, RisingDiscount, wrap
from llmguide.core import InputError
from llmguide.training.fast import learn_together
from tests.training.fast.support import (
    ALGOS,
    CNN,
    STOCK,
    ArrayNoise,
    Hooks,
    Noise,
    assert_same_log,
    assert_same_state,
    build,
)


def trio(algo, **options):
    """Models that differ in seed and in every number that each may have for itself."""
    return [
        build(
            algo,
            ArrayNoise(),
            seed=i,
            learning_rate=3e-4 * (i + 1),
            ent_coef=0.01 * i,
            gamma=0.9 - i / 5,
            max_grad_norm=(0.1, 0.5, 100)[i],
            normalize_advantage=True,
            **options,
        )
        for i in range(3)
    ]


def assert_as_if_alone(together, alone):
    for model, other in zip(together, alone, strict=True):
        assert (model.num_timesteps, model._n_updates) == (other.num_timesteps, other._n_updates)
        assert np.array_equal(model.rollout_buffer.actions, other.rollout_buffer.actions)
        assert model.ep_info_buffer == other.ep_info_buffer
        assert_same_state(model, other, tolerance=5e-4)


@ALGOS
@pytest.mark.parametrize("policy", [{}, CNN], ids=["mlp", "cnn"])
def test_stacked_training_equals_separate_training(algo, policy):
    together, alone = (trio(algo, policy_kwargs=policy) for _ in range(2))
    learn_together(together, 120)
    assert_as_if_alone(together, [model.learn(120) for model in alone])
    for model, other in zip(together, alone, strict=True):
        assert_same_log(model, other)


def test_each_model_stops_at_its_own_kl():
    together, alone = (trio(PPO, n_epochs=20, target_kl=0.002) for _ in range(2))
    learn_together(together, 120)
    assert_as_if_alone(together, [model.learn(120) for model in alone])
    assert len({model._n_updates for model in together}) > 1


def test_a_callback_stops_only_its_own_model():
    def callbacks():
        return [Hooks(step=lambda c, last=last: c.n_calls < last) for last in (15, 99, 30)]

    together, alone = trio(PPO), trio(PPO)
    learn_together(together, 240, callbacks())
    assert [model.num_timesteps for model in together] == [75, 240, 150]
    assert_as_if_alone(together, [m.learn(240, c) for m, c in zip(alone, callbacks(), strict=True)])


def test_a_callback_can_read_the_buffers_observations():
    seen = []
    read = Hooks(end=lambda callback: seen.append(callback.model.rollout_buffer.observations))
    together, alone = trio(A2C), trio(A2C)
    learn_together(together, 120, [None, read, None])
    for model, other in zip(together, alone, strict=True):
        assert_same_state(model, other.learn(120), tolerance=5e-4)
    assert np.array_equal(seen[-1], alone[1].rollout_buffer.observations)


@ALGOS
def test_models_end_as_ordinary_models(algo):
    models = trio(algo, policy_kwargs=CNN)
    learn_together(models, 60)
    for parameter in models[1].policy.parameters():
        assert type(parameter) is torch.nn.Parameter
        assert parameter.untyped_storage().nbytes() == parameter.nbytes
    models[1].save(file := io.BytesIO())
    loaded = STOCK[algo].load(file, Noise(), device="cpu")
    assert_same_state(loaded, models[1], tolerance=0)
    assert loaded.learn(60)._n_updates == models[1].learn(60)._n_updates


@pytest.mark.parametrize(
    ("algo", "options", "message"),
    [
        (A2C, {}, "algorithm"),
        (sb3.PPO, {}, "not an llmguide.PPO"),
        (PPO, {"n_steps": 8}, "n_steps"),
        (PPO, {"env": Noise(n_envs=10)}, "number of envs"),
        (PPO, {"policy_kwargs": {"activation_fn": torch.nn.ReLU}}, "network"),
        (PPO, {"policy_kwargs": {"optimizer_class": torch.optim.SGD}}, "only stock SB3"),
    ],
)
def test_models_that_cannot_be_stacked_are_refused(algo, options, message):
    with pytest.raises(InputError, match=message):
        learn_together([build(PPO), build(algo, **options)], 60)


def test_bad_lists_are_refused():
    model = build(PPO)
    with pytest.raises(InputError, match="no models"):
        learn_together([], 60)
    with pytest.raises(InputError, match="env of its own"):
        learn_together([model, build(PPO, model.env)], 60)
    with pytest.raises(InputError, match="2 callbacks for 1 models"):
        learn_together([model], 60, [None, None])


def test_each_model_of_a_stack_does_its_own_shaping():
    def pair():
        def env():
            lakes = DummyVecEnv(
                [lambda: gym.wrappers.FlattenObservation(wrap(gym.make("FrozenLake-v1"), "search"))]
                * 5
            )
            return VecNormalize(lakes, norm_obs=False)

        return [build(A2C, env(), seed=i, gamma=0.9 - i / 5) for i in range(2)]

    together, alone = pair(), pair()
    learn_together(together, 120, [RisingDiscount(), RisingDiscount()])
    for model, other in zip(together, alone, strict=True):
        other.learn(120, RisingDiscount())
        assert model.rollout_buffer.rewards.any()
        assert model.rollout_buffer.rewards == pytest.approx(other.rollout_buffer.rewards, abs=1e-5)
        assert_same_state(model, other, tolerance=5e-4)
