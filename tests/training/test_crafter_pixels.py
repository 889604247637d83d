import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.torch_layers import NatureCNN

import llmguide
from llmguide import InputError
from llmguide.envs.crafter.vector import CrafterVecEnv
from llmguide.training.crafter.cnn import TileCNN

PIXELS = "llmguide/Crafter-v0"
SMALL = {"n_envs": 2, "planner": "search", "settings": {"n_steps": 8, "batch_size": 16}}


def pictures(*shape):
    return spaces.Box(0, 255, shape, np.uint8)


def test_every_painted_pixel_reaches_the_features():
    torch.manual_seed(0)
    obs = (255 * torch.rand(2, 4, 64, 64)).requires_grad_()
    features = TileCNN(pictures(4, 64, 64), 40, item_features=16)(obs)
    assert features.shape == (2, 40)
    features[1].sum().backward()
    assert obs.grad[1, :, :63, :63].all()
    assert not obs.grad[0].any()


@pytest.mark.parametrize(("shape", "size"), [((64, 64, 3), 8), ((3, 84, 84), 8), ((3, 64, 64), 0)])
def test_other_pictures_and_sizes_are_refused(shape, size):
    with pytest.raises(InputError, match="TileCNN"):
        TileCNN(pictures(*shape), size)


def short_game():
    return gym.make(PIXELS, length=5)


def test_the_quick_steps_learn_what_the_plain_env_teaches(monkeypatch):
    """Each episode is cut short, so its last picture is valued too."""
    options = {**SMALL, "seed": 1}
    plain = llmguide.train(short_game, "ppo", 32, compiled=False, **options)
    watched = llmguide.train(short_game, "ppo", 32, callback=Watcher(), **options)
    monkeypatch.setattr(CrafterVecEnv, "step_wait", None)
    quick = llmguide.train(short_game, "ppo", 32, **options)
    assert quick.model.path == "torch"
    assert isinstance(watched.model.env.unwrapped, CrafterVecEnv)
    for run in (quick, watched):
        assert np.allclose(run.model.rollout_buffer.returns, plain.model.rollout_buffer.returns)
        assert np.array_equal(
            run.model.rollout_buffer.observations, plain.model.rollout_buffer.observations
        )


class Watcher(BaseCallback):
    def _on_step(self):
        return True


def test_a_saved_policy_acts_with_no_planner_and_learns_on(tmp_path):
    run = llmguide.train(PIXELS, "ppo", 32, imitation=1, out=tmp_path, **SMALL)
    assert isinstance(run.model.policy.features_extractor, TileCNN)
    obs, _ = llmguide.make(PIXELS, planner=None).reset(seed=0)
    loaded = llmguide.PPO.load(tmp_path / "model.zip", llmguide.make_vec(PIXELS, 2, planner=None))
    values = [m.policy.predict_values(m.policy.obs_to_tensor(obs)[0]) for m in (loaded, run.model)]
    assert values[0] == values[1] != 0
    assert loaded.learn(16).num_timesteps == 16


def resized_game():
    return gym.wrappers.TransformObservation(
        gym.make(PIXELS), lambda obs: obs[:49], pictures(49, 64, 3)
    )


@pytest.mark.parametrize(
    ("env", "network"), [(resized_game, {}), (PIXELS, {"features_extractor_class": NatureCNN})]
)
def test_other_pictures_and_the_users_choice_get_the_stock_cnn(env, network):
    settings = {"n_steps": 2, "policy_kwargs": network}
    policy = llmguide.train(env, "a2c", 2, n_envs=1, planner=None, settings=settings).model.policy
    assert isinstance(policy.features_extractor, NatureCNN)
    assert policy.normalize_images
