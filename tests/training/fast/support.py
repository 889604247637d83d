"""A small vector env and the comparisons with stock SB3 that the learners' tests share."""

import copy
import inspect
from collections.abc import Sequence

import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import VecEnv

from llmguide import A2C, PPO
from llmguide.training.adapted_update import _with_barrier
from llmguide.training.cnn import GridCNN
from llmguide.training.recipes import RECIPES

STOCK = {PPO: sb3.PPO, A2C: sb3.A2C}
ON_TORCH = {"activation_fn": torch.nn.ELU}
CNN = {
    "features_extractor_class": GridCNN,
    "features_extractor_kwargs": {"grid_shape": (5, 4, 3), "frames": 2, "features_dim": 24},
}
PATHS = pytest.mark.parametrize("policy", [{}, ON_TORCH], ids=["compiled", "torch"])
ALGOS = pytest.mark.parametrize("algo", [PPO, A2C])


class Noise(VecEnv):
    """Random observations and rewards. Episodes end at random, half of them by the time limit."""

    last_plan = None  # So that it counts as wrapped.

    def __init__(self, n_envs=5, width=150, density=0.1):
        self.render_mode = None
        super().__init__(n_envs, spaces.Box(-9, 9, (width,), np.float32), spaces.Discrete(7))
        self.density = density
        self.rng = np.random.default_rng(0)

    def observe(self):
        shape = (self.num_envs, *self.observation_space.shape)
        obs = self.rng.normal(size=shape) * (self.rng.random(shape) < self.density)
        obs[:, 3] = 0
        return obs.astype(np.float32)

    def reset(self):
        self.rng = np.random.default_rng(self._seeds[0] or 0)
        return self.observe()

    def step_async(self, actions):
        self.actions = actions

    def step_wait(self):
        rewards = (self.rng.normal(size=self.num_envs) + (self.actions == 2)).astype(np.float32)
        fate, final = self.rng.random(self.num_envs), self.observe()
        infos = [{} for _ in fate]
        for i in np.flatnonzero(fate < 0.2):
            infos[i] = {
                "terminal_observation": final[i],
                "TimeLimit.truncated": bool(fate[i] < 0.1),
                "episode": {"r": float(rewards[i]), "l": int(i)},
                "is_success": bool(rewards[i] > 0),
            }
        return self.observe(), rewards, fate < 0.2, infos

    def get_attr(self, attr_name, indices=None):
        return [getattr(self, attr_name)] * self.num_envs

    def env_is_wrapped(self, wrapper_class, indices=None):
        return [False] * self.num_envs

    close = set_attr = env_method = None


class EndedOnly(Sequence):
    def __init__(self, infos, dones):
        self.infos, self.dones = infos, dones

    def __len__(self):
        return len(self.infos)

    def __getitem__(self, i):
        assert self.dones[i], "read the info of an env that is not done"
        return self.infos[i]


class ArrayNoise(Noise):
    """`Noise` that also steps into one reused array."""

    array_steps = 0

    def reset(self):
        self.obs = super().reset()
        return self.obs

    def step_arrays(self, actions):
        self.array_steps += 1
        self.obs[:], rewards, dones, infos = self.step(actions)
        return self.obs, rewards, dones, EndedOnly(infos, dones)


class Hooks(BaseCallback):
    """A callback made of functions that take the callback."""

    def __init__(self, start=None, step=None, end=None):
        super().__init__()
        self.start, self.step, self.end = start, step, end

    def _on_rollout_start(self):
        if self.start:
            self.start(self)

    def _on_step(self):
        return not self.step or self.step(self) is not False

    def _on_rollout_end(self):
        if self.end:
            self.end(self)


def build(algo, env=None, seed=0, policy="MlpPolicy", **options):
    """A small model. llmguide's gets SB3's defaults, a random value head, and no rise."""
    stock = STOCK.get(algo, algo)
    declared = inspect.signature(stock).parameters
    defaults = {name: declared[name].default for name in RECIPES[stock.__name__.lower()]}
    defaults |= {"n_steps": 12, "ent_coef": 0.02, "device": "cpu"}
    if stock is sb3.PPO:
        defaults |= {"batch_size": 20, "n_epochs": 3}
    model = algo(policy, env or Noise(), seed=seed, **copy.deepcopy(defaults | options))
    head = model.policy.value_net.weight
    drawn = torch.randn(head.shape, generator=torch.Generator().manual_seed(seed))
    head.data.copy_(drawn / drawn.norm())
    if algo is not stock:
        model.discount_risen = 1.0
    model.set_logger(Logger(None, []))
    return model


def assert_same_state(model, other, tolerance=2e-5):
    """Equal parameters and optimiser state, to `tolerance` times each tensor's largest entry."""
    ours, theirs = model.get_parameters(), other.get_parameters()
    pairs = [(ours["policy"], theirs["policy"])]
    states = ours["policy.optimizer"]["state"], theirs["policy.optimizer"]["state"]
    assert states[0].keys() == states[1].keys()
    pairs += [(states[0][i], states[1][i]) for i in states[0]]
    for got, wanted in pairs:
        assert got.keys() == wanted.keys()
        for name in got:
            bound = tolerance * float(wanted[name].abs().max())
            torch.testing.assert_close(got[name].cpu(), wanted[name].cpu(), rtol=0, atol=bound)


def assert_same_log(model, other):
    ours, theirs = (
        {key: float(value) for key, value in m.logger.name_to_value.items()} for m in (model, other)
    )
    assert "train/value_loss" in theirs
    theirs.pop("train/discount", None)
    assert ours == pytest.approx(theirs, rel=1e-3, abs=1e-5)


def train_beside_stock(
    algo, monkeypatch, env=None, rounds=2, tolerance=5e-4, barrier=False, **options
):
    """Check that stock SB3, given the same rollouts and minibatches, makes the same updates."""
    env = env or Noise()
    fast = build(algo, env, **options)
    stock = build(STOCK[algo], env, **options | {"device": "cpu"})
    stock.policy.load_state_dict(fast.policy.state_dict())
    if barrier:
        fast._barrier, stock.policy.evaluate_actions = True, _with_barrier(stock.policy)
    _, callback = fast._setup_learn(1)
    for done in range(rounds):
        fast._current_progress_remaining = stock._current_progress_remaining = 1 - done / 4
        assert fast.collect_rollouts(env, callback, fast.rollout_buffer, fast.n_steps)
        source, target = copy.copy(fast.rollout_buffer), stock.rollout_buffer
        target.reset()
        for name in ("observations", "actions", "values", "log_probs", "advantages", "returns"):
            getattr(target, name)[:] = getattr(source, name)
        target.full = True

        rng = copy.deepcopy(fast._rng)

        def permutation(size, rng=rng):
            steps, envs = np.divmod(rng.permutation(size), env.num_envs)
            return envs * fast.n_steps + steps

        fast.train()
        assert fast.rollout_buffer.untouched, "the update fell back on stock SB3"
        with monkeypatch.context() as patch:
            patch.setattr(np.random, "permutation", permutation)
            stock.train()
        assert_same_state(fast, stock, tolerance)
        assert_same_log(fast, stock)
    return fast
