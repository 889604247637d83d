"""A researcher's own code, for arms to name."""

import threading

import gymnasium as gym
import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.vec_env import VecNormalize

import llmguide
from llmguide.training.on_policy import PPOAlgorithm

NAME = __name__
SEEN = []
not_callable = 3


class Untouched(gym.Wrapper):
    def step(self, action):
        *step, info = self.env.step(action)
        SEEN.append((step[1], info["llmguide"]))
        return *step, info


class Generous(gym.RewardWrapper):
    def reward(self, reward):
        return reward + 100


class Forgetful(gym.Wrapper):
    """It pays nothing, and drops the info."""

    def step(self, action):
        obs, _, terminated, truncated, _ = self.env.step(action)
        return obs, 0.0, terminated, truncated, {}


class Teacher(gym.ActionWrapper):
    """In `Corridor` it always wins, whatever the policy says."""

    def action(self, action):
        return 1


class Twice(gym.Wrapper):
    def step(self, action):
        step = self.env.step(action)
        return step if step[2] or step[3] else self.env.step(action)


def stacked(env):
    return gym.wrappers.FlattenObservation(gym.wrappers.FrameStackObservation(env, 2))


def normalised(env):
    return gym.wrappers.NormalizeObservation(env)


def detached(env):
    return gym.make("FrozenLake-v1")


class Counting(BaseCallback):
    made = 0

    def __init__(self):
        super().__init__()
        Counting.made += 1

    def _on_step(self):
        self.model.calls_counted = self.n_calls
        return True


class Locking(BaseCallback):
    def _on_step(self):
        self.model.lock = threading.Lock()
        return True


class Narrow(ActorCriticPolicy):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs, net_arch=[7])


class Model(llmguide.PPO):
    def __init__(self, *args, twist=0, **kwargs):
        super().__init__(*args, **kwargs)
        self.twist = twist


class Normalising(PPOAlgorithm):
    def model(self, spec, venv, policy, device):
        return super().model(spec, VecNormalize(venv, norm_reward=False), policy, device)


def weights(run):
    if hasattr(run.model, "table"):
        return np.ravel([*run.model.table.values()])
    return np.concatenate([w.detach().cpu().numpy().ravel() for w in run.model.policy.parameters()])
