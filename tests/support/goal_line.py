"""A goal env whose potential is known: a walk along a line, with a pit at 0."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from llmguide.abstractions import FromFunctions

LAST, LIMIT = 6, 9


class Line(gym.Env):
    def __init__(self, continuous=False, ends=True):
        place = spaces.Box(0, LAST, (1,), np.float32)
        keys = ("observation", "achieved_goal", "desired_goal")
        self.observation_space = spaces.Dict(dict.fromkeys(keys, place))
        self.action_space = spaces.Box(-1, 1, (1,)) if continuous else spaces.Discrete(2)
        self.ends = ends

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.goal = self.np_random.choice(LAST, 2, replace=False) + 1
        self.steps = 0
        return self._obs(), {}

    def step(self, action):
        self.place = min(self.place + (1 if np.sum(action) > 0 else -1), LAST)
        self.steps += 1
        won = bool(self.place == self.goal)
        over = bool(self.place == 0 or (won and self.ends))
        return self._obs(), float(won), over, self.steps == LIMIT, {"is_success": won}

    def compute_reward(self, achieved, desired, info):
        return np.isclose(achieved, desired, atol=0.01).all(-1).astype(float)

    def _obs(self):
        values = self.place, self.place, self.goal
        keys = ("observation", "achieved_goal", "desired_goal")
        return {key: np.array([v], np.float32) for key, v in zip(keys, values, strict=True)}


class TellingLine(Line):
    def compute_terminated(self, achieved, desired, info):
        return self.ends and bool(achieved[0] == desired[0])


def state_of(obs):
    return round(obs["achieved_goal"][0]), round(obs["desired_goal"][0])


def moves(state):
    place, goal = state
    return {"left": (max(place - 1, 0), goal), "right": (min(place + 1, LAST), goal)}


def route(state=state_of, **scale):
    return FromFunctions(state, moves, lambda state: state[0] == state[1], **scale)


places = route()


def potential(place, goal):
    return 0.9 ** np.maximum(np.abs(place - goal), 1)


def columns(batch, scaler=None):
    """The place, the next place and the goal of each row."""
    seen = [
        {key: part.numpy() for key, part in each.items()}
        for each in (batch.observations, batch.next_observations)
    ]
    before, after = map(scaler.unnormalize_obs, seen) if scaler else seen
    found = before["achieved_goal"], after["achieved_goal"], before["desired_goal"]
    return [each.ravel().round() for each in found]


def check_batch(batch, gamma=0.99, ends=True, weight=1, scaler=None):
    """Each row has the reward, the shaping and the ending of the goal that it shows."""
    place, after, goal = columns(batch, scaler)
    won = after == goal
    over = (after == 0) | (won & ends)
    assert won.any()
    assert over.any()
    assert not over.all()
    shaping = gamma * potential(after, goal) * ~over - potential(place, goal)
    np.testing.assert_array_equal(batch.dones.ravel(), over)
    np.testing.assert_allclose(batch.rewards.ravel(), won + weight * shaping, atol=1e-5)
