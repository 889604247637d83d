"""An abstraction of MountainCarContinuous in which the plan is to gain energy, level by level."""

import math

from llmguide.abstractions import FromFunctions

TOP, STEPS_PER_LEVEL = 21, 5


def level(obs):
    """The car's energy. It is 0 at rest in the valley, and 20 at rest on the hill."""
    place, speed = obs
    return TOP if place >= 0.45 else min(6000 * speed**2 + 10 * (math.sin(3 * place) + 1), TOP - 1)


by_energy = FromFunctions(
    state=lambda obs: int(level(obs)),
    moves=lambda state: {"gain energy": state + 1},
    goal=lambda state: state == TOP,
    goal_reward=100,
    span=STEPS_PER_LEVEL,
    distance=lambda obs, move: STEPS_PER_LEVEL * (1 - level(obs) % 1),
)
