"""Small tasks whose true needs are known, and play in them with no learner."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

import llmguide
from llmguide.abstractions import FromDescription, LearnedGraph
from llmguide.envs.bakery import NAMES

BAKERY = "llmguide/Bakery-v0"
CAKE = FromDescription("Bake a cake.", NAMES)
RECIPE = [
    *("wheat", "wheat", "flour", "milk", "milk", "butter", "egg", "egg", "batter", "firewood"),
    *("firewood", "hot oven", "sponge", "milk", "milk", "butter", "sugar", "icing", "cake"),
]


def bakery(route=CAKE, planner="search", **options):
    return llmguide.wrap(gym.make(BAKERY), planner, abstraction=route, **options)


def graph(**contents):
    return LearnedGraph.from_record({"format": "llmguide-graph", "version": 1, **contents})


def episodes(env, policy, count, seed=0):
    """The `info["llmguide"]` of each one's reset and steps. `policy` takes the observation."""
    for number in range(count):
        obs, info = env.reset(seed=seed + number)
        infos, over = [info["llmguide"]], False
        while not over:
            obs, _, terminated, truncated, info = env.step(policy(obs))
            infos.append(info["llmguide"])
            over = terminated or truncated
        yield infos


def play(env, policy, count):
    list(episodes(env, policy, count))
    env.reset()
    return env.abstraction.graph


def sloppy_baker(seed=0, noise=0.3):
    """It makes a cake in a random order, and strays into other recipes."""
    rng, at = np.random.default_rng(seed), NAMES.index
    inputs = {"cake": {"sponge": 1, "icing": 1}, "sponge": {"batter": 1, "hot oven": 1}}
    inputs |= {"icing": {"sugar": 1, "butter": 1}, "batter": {"flour": 1, "egg": 2, "butter": 1}}
    inputs |= {"hot oven": {"firewood": 2}, "flour": {"wheat": 2}, "butter": {"milk": 2}}

    order = list(NAMES)

    def policy(obs):
        if not obs.any():
            rng.shuffle(order)
        if rng.random() < noise:
            return rng.integers(len(NAMES))
        aim = "cake"
        while lacking := [n for n, count in inputs.get(aim, {}).items() if obs[at(n)] < count]:
            aim = min(lacking, key=order.index)
        return at(aim)

    return policy


def needs_of(learned, target):
    return {
        e.need: e.note
        for e in learned.telling_edges()
        if (e.target, e.status) == (target, "confirmed")
    }


class Field(gym.Env):
    """A robot must touch a key, and then a chest. A lamp does nothing. Actions are continuous."""

    names = (
        "robot x",
        "robot y",
        "key x",
        "key y",
        "chest x",
        "chest y",
        "lamp x",
        "lamp y",
        "hasKey",
    )

    def __init__(self):
        self.observation_space, self.action_space = spaces.Box(-1, 1, (9,)), spaces.Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.steps = np.append(self.np_random.uniform(-0.9, 0.9, 8), 0), 0
        return self.state.astype(np.float32), {}

    def step(self, action):
        state, self.steps = self.state, self.steps + 1
        state[:2] = np.clip(state[:2] + 0.08 * np.clip(action, -1, 1), -1, 1)
        state[8] = state[8] or np.hypot(*(state[:2] - state[2:4])) < 0.12
        won = bool(state[8] and np.hypot(*(state[:2] - state[4:6])) < 0.12)
        return state.astype(np.float32), float(won), won, self.steps == 100, {"is_success": won}


CHEST = FromDescription("Open the chest.", Field.names)


class Given(gym.Env):
    """Shows the observations that it is given, one after another."""

    def __init__(self, *observations):
        self.observation_space, self.action_space = spaces.Space(), spaces.Discrete(1)
        self._observations = observations

    def reset(self, *, seed=None, options=None):
        self._rest = iter(self._observations)
        return next(self._rest), {"heat": 0.5}

    def step(self, action):
        return next(self._rest), 0.0, False, False, {"heat": 0.7}
