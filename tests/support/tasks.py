"""Small envs and PDDL texts, for tests of the routes to an abstraction."""

from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from llmguide.abstractions import FromFunctions, FromPddl

STUDIES = Path(__file__).parents[2] / "benchmarks" / "studies"
END = 6
SPACES = {
    "discrete": (spaces.Discrete(2 * END + 2), lambda x, k: 2 * x + k, lambda o: divmod(o, 2)),
    "box": (spaces.Box(0, END, (2,)), lambda x, k: np.float32([x, k]), lambda o: o.astype(int)),
    "tuple": (
        spaces.Tuple([spaces.Discrete(END + 1), spaces.Discrete(2)]),
        lambda x, k: (x, k),
        lambda o: o,
    ),
    "dict": (
        spaces.Dict({"x": spaces.Box(0, END, (1,)), "key": spaces.Discrete(2)}),
        lambda x, k: {"x": np.float32([x]), "key": k},
        lambda o: (int(o["x"][0]), o["key"]),
    ),
}


class Hall(gym.Env):
    """From cell 2, take the key at 0 to the door at 6. Action 2 waits, or is fatal."""

    def __init__(self, kind="tuple", pay=1.0, toll=0.0, fatal=False):
        self.observation_space, self._write, self.read = SPACES[kind]
        self.action_space = spaces.Discrete(3)
        self._pay, self._toll, self._fatal = pay, toll, fatal

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = (2, 0)
        return self._write(*self.state), {}

    def step(self, action):
        self.state = walk(self.state, (-1, 1, 0)[action])
        won, lost = self.state == (END, 1), self._fatal and action == 2
        reward = self._pay if won else 2 * self._toll if lost else self._toll
        return self._write(*self.state), reward, bool(won or lost), False, {}


def hall(**options):
    return gym.wrappers.TimeLimit(Hall(**options), 60)


def walk(state, step):
    x = min(max(state[0] + step, 0), END)
    return x, int(state[1] or x == 0)


def by_functions(kind="tuple", **changes):
    parts = {
        "state": SPACES[kind][2],
        "moves": lambda state: {"go left": walk(state, -1), "go right": walk(state, 1)},
        "goal": lambda state: state == (END, 1),
        "actions": {"go left": 0, "go right": 1},
    }
    return FromFunctions(**parts | changes)


RIGHT = by_functions()

DOMAIN = """; A key and a door.
(define (domain hall)
  (:requirements :typing)
  (:types key door)
  (:predicates (lying ?k - key) (holding ?k - key) (fits ?k - key ?d - door) (open ?d - door))
  (:action take
    :parameters (?k - key)
    :precondition (lying ?k)
    :effect (and (holding ?k) (not (lying ?k))))
  (:action unlock
    :parameters (?d - door ?k - key)
    :precondition (and (holding ?k) (fits ?k ?d))
    :effect (open ?d)))
"""
PROBLEM = """(define (problem one)
  (:domain hall)
  (:objects brass iron - key gate - door)
  (:init (lying brass) (lying iron) (fits brass gate))
  (:goal (open gate)))
"""


def by_pddl(kind="tuple", **changes):
    def facts(obs):
        x, key = SPACES[kind][2](obs)
        found = ["(FITS brass gate)", ("holding" if key else "lying", "brass")]
        return found + ["open gate"] * int(x == END and key)

    return FromPddl(**{"domain": DOMAIN, "goal": "(open gate)", "facts": facts} | changes)


def play(env, actions, seed=0):
    return [env.reset(seed=seed)[1]["llmguide"], *(env.step(a)[4]["llmguide"] for a in actions)]
