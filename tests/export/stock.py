"""Envs as users have them, and a program that plays an export in one. It never imports llmguide.

python stock.py EXPORT JOB plays the job's episodes, and writes the policy's outputs over it.
"""

import pickle
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces, wrappers


class Depot(gym.Env):
    """Its observations have a part of each kind, and bounds that training scales by."""

    observation_space = spaces.Dict(
        stock=spaces.Box(0, 500, (2, 2)),
        shelf=spaces.Discrete(4, start=1),
        more=spaces.Tuple([spaces.MultiBinary(3), spaces.MultiDiscrete([2, 3]), spaces.Text(3)]),
    )

    def __init__(self, actions=None):
        self.action_space = actions or spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.step(None)[0], {}

    def step(self, action):
        assert action is None or self.action_space.contains(action), action
        draw, self.steps = self.np_random.integers, self.steps + 1
        more = draw(2, size=3).astype(np.int8), draw([2, 3]), "ab7"[: draw(1, 4)]
        obs = {"stock": draw(500, size=(2, 2)).astype("f"), "shelf": draw(1, 5), "more": more}
        return obs, float(obs["shelf"] == 1), False, self.steps > 12, {}


class Switches(Depot):
    def __init__(self):
        super().__init__(spaces.MultiDiscrete([3, 2]))

    def action_masks(self):
        return [True, self.steps % 2, False, self.steps % 3 > 0, True]


class Counter(gym.Env):
    """A count of wood, which pays at 3."""

    observation_space, action_space = spaces.Box(0, 9, (2,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.obs = np.zeros(2, "f")
        return self.obs.copy(), {}

    def step(self, action):
        self.obs[action] += 1
        done = bool(self.obs[0] == 3)
        return self.obs.copy(), float(done), done, self.obs[1] == 9, {"is_success": done}


class Reach(gym.Env):
    """A goal env."""

    point = spaces.Box(-4, 4, (2,))
    observation_space = spaces.Dict(observation=point, achieved_goal=point, desired_goal=point)
    action_space = spaces.Box(np.array([-1, 0], "f"), np.array([1, 3], "f"))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.at, self.goal = self.np_random.uniform(-4, 4, (2, 2)).astype("f")
        self.steps = 0
        return self.step(0)[0], {}

    def step(self, action):
        self.at, self.steps = (self.at + 0.2 * action).clip(-4, 4).astype("f"), self.steps + 1
        obs = {"observation": self.at, "achieved_goal": self.at, "desired_goal": self.goal}
        return obs, float(self.compute_reward(self.at, self.goal, {})), False, self.steps > 9, {}

    def compute_reward(self, achieved, desired, info):
        return (np.linalg.norm(achieved - desired, axis=-1) < 1).astype("f")


class StockCrafter:
    def reset(self, seed):
        import crafter

        self.game = crafter.Env(seed=seed)
        return self.game.reset(), {}

    def step(self, action):
        return self.game.step(action)[0], 0, False, False, {}


class Recorded:
    """For an env that only llmguide has."""

    def __init__(self, episodes):
        self.episodes = episodes

    def reset(self, seed):
        self.rest = iter(self.episodes[seed])
        return next(self.rest), {}

    def step(self, action):
        return next(self.rest), 0, False, False, {}


def garden():
    """A grid with a thing of an unknown type, a mission that names it, and one more observation."""
    from minigrid.core.mission import MissionSpace
    from minigrid.envs import EmptyEnv

    level = EmptyEnv(size=5, agent_start_pos=None, max_steps=20)
    parts = {**level.observation_space, "thirst": spaces.Box(0, 20, (1,))}
    parts["mission"] = MissionSpace(lambda fruit: f"eat the {fruit}", [["fig", "plum"]])

    def changed(obs):
        image = np.where(obs["image"][..., :1] == 8, np.uint8([20, 9, 1]), obs["image"])
        thirst = np.float32([level.step_count // 10])
        return {**obs, "image": image, "mission": "eat the fig", "thirst": thirst}

    return wrappers.TransformObservation(level, changed, spaces.Dict(parts))


def flags():
    return Depot(spaces.MultiBinary(3))


def reversed_taxi():
    return wrappers.TransformAction(gym.make("Taxi-v4"), lambda a: 5 - a, spaces.Discrete(6))


def normalised_pendulum():
    """As CleanRL wraps it."""
    env = wrappers.NormalizeObservation(gym.make("Pendulum-v1"))
    env = wrappers.TransformObservation(env, lambda obs: obs.clip(-1.5, 1.5), env.observation_space)
    return wrappers.RecordEpisodeStatistics(env)


def normalise_and_stack(env):
    env = wrappers.FrameStackObservation(wrappers.NormalizeObservation(env), 3)
    return wrappers.FlattenObservation(env)


def build(name):
    if name.startswith(("MiniGrid", "BabyAI")):
        import minigrid  # noqa: F401
    return globals()[name]() if name in globals() else gym.make(name)


def play(folder, job):
    sys.path.insert(0, folder)
    from policy import Policy

    policy, found = Policy(), []
    env = Recorded(job["recorded"]) if job["recorded"] else build(job["env"])
    for seed, actions in enumerate(job["actions"]):
        obs, info = env.reset(seed=seed)
        policy.reset(*[env] * job["reads_env"])
        for place, action in enumerate(actions):
            own = getattr(env, "action_masks", lambda: info["action_mask"])  # noqa: B023
            best = policy.act(obs, *[own()] if job["masked"] else [], deterministic=True)
            chances = np.concatenate([policy.probabilities, policy.mean, policy.std])
            found.append((chances, best))
            if place + 1 < len(actions):
                obs, *_, info = env.step(action)
    return found


if __name__ == "__main__":
    sys.modules.update(dict.fromkeys(["llmguide", "torch", "stable_baselines3", "sb3_contrib"]))
    file = Path(sys.argv[2])
    file.write_bytes(pickle.dumps(play(sys.argv[1], pickle.loads(file.read_bytes()))))
