import copy

import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.vec_env import VecNormalize

from llmguide import A2C, PPO
from llmguide.core import LLMGuideError
from tests.training.fast.support import PATHS, ArrayNoise, Hooks, Noise, assert_same_state, build

FIELDS = "observations actions rewards episode_starts values log_probs advantages returns"


def collect(model, callback=None):
    _, callback = model._setup_learn(1, callback)
    assert model.collect_rollouts(model.env, callback, model.rollout_buffer, model.n_steps)
    return model.rollout_buffer


def shorten_horizon(callback):
    callback.model.gamma = callback.model.rollout_buffer.gamma = 0.6


def add_bonus(callback):
    callback.locals["rewards"] += 1


@PATHS
@pytest.mark.parametrize("env", [Noise, ArrayNoise])
def test_buffer_and_callback_see_what_stock_sees(env, policy):
    seen = {PPO: [], sb3.PPO: []}

    def watch(callback):
        names = ("actions", "values", "log_probs", "new_obs", "rewards", "dones", "n_steps")
        view = {name: copy.deepcopy(callback.locals[name]) for name in names}
        view["episodes"] = len(callback.model.ep_info_buffer)
        view["num_timesteps"] = callback.num_timesteps
        seen[type(callback.model)].append(view)
        add_bonus(callback)

    fast, stock = (build(algo, env(), policy_kwargs=policy, gae_lambda=0.8) for algo in seen)
    for model in (fast, stock):
        with torch.no_grad():
            model.policy.action_net.weight.mul_(100)
            model.policy.mlp_extractor.value_net[0].weight.mul_(8)
    ours = collect(fast, Hooks(shorten_horizon, watch))
    actions = iter(torch.from_numpy(ours.actions[..., 0]))
    stock.policy.action_dist.sample = lambda: next(actions)
    theirs = collect(stock, Hooks(shorten_horizon, watch))

    for name in FIELDS.split():
        torch.testing.assert_close(getattr(ours, name), getattr(theirs, name), atol=2e-5, rtol=0)
    torch.testing.assert_close(seen[PPO], seen[sb3.PPO], atol=2e-5, rtol=0)
    assert fast.ep_info_buffer == stock.ep_info_buffer
    assert fast.ep_success_buffer == stock.ep_success_buffer
    paid = np.array([view["rewards"] + 1 for view in seen[PPO]])
    assert 0 < (ours.rewards != paid).sum() < len(fast.ep_info_buffer), "no bootstrap was tested"


@PATHS
def test_actions_follow_the_policy(policy):
    chances = np.array([0, 0.5, 0.02, 0.25, 0.13, 0.1, 0])
    model = build(A2C, Noise(500, 4), n_steps=40, policy_kwargs=policy)
    with torch.no_grad():
        model.policy.action_net.weight.zero_()
        model.policy.action_net.bias.copy_(torch.tensor(chances + 1e-40).log() + 100)
    actions = collect(model).actions.ravel()
    error = np.bincount(actions, minlength=7) / len(actions) - chances
    assert np.all(np.abs(error) <= 4 * np.sqrt(chances * (1 - chances) / len(actions)))


def test_step_arrays_is_used_and_changes_nothing():
    model = build(PPO, ArrayNoise()).learn(180)
    assert model.env.array_steps == 36
    assert not np.shares_memory(model._last_obs, model.env.obs)
    assert_same_state(model, build(PPO).learn(180), tolerance=0)


def test_a_wrapper_or_subclass_is_not_bypassed():
    class Subclass(ArrayNoise):
        pass

    for env in (VecNormalize(ArrayNoise()), Subclass()):
        assert build(PPO, env).learn(60).env.array_steps == 0


@PATHS
def test_a_callback_can_stop_training(policy):
    model = build(PPO, policy_kwargs=policy)
    model.learn(600, Hooks(step=lambda callback: callback.n_calls < 15))
    assert (model.num_timesteps, model._n_updates) == (75, 3)


@PATHS
def test_a_callback_can_edit_the_buffers_observations(policy):
    def blank(callback):
        observations = callback.model.rollout_buffer.observations
        assert observations.any()
        observations[:] = 0

    model = build(PPO, policy_kwargs=policy)
    before = model.get_parameters()["policy"]
    after = model.learn(120, Hooks(end=blank)).get_parameters()["policy"]
    first = "mlp_extractor.value_net.0"
    assert torch.equal(before[f"{first}.weight"], after[f"{first}.weight"])
    assert not torch.equal(before[f"{first}.bias"], after[f"{first}.bias"])


@PATHS
def test_nan_rewards_are_an_error(policy):
    model = build(PPO, policy_kwargs=policy)
    with pytest.raises(LLMGuideError, match="NaN"):
        model.learn(120, Hooks(step=lambda callback: callback.locals["rewards"].fill(np.nan)))
