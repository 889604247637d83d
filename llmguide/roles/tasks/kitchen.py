"""A kitchen whose actions are skills, which can fail."""

from __future__ import annotations

from typing import NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from llmguide.abstractions import FromFunctions
from llmguide.arguments import number, whole
from llmguide.core import Wording

PLACES = ("counter", "table", "shelf", "stove")
THINGS = ("apple", "sponge", "cup", "knife", "bowl")
HAND = len(PLACES)
SKILLS = (
    *(f"find the {thing}" for thing in THINGS),
    *(f"go to the {place}" for place in PLACES),
    *(f"pick up the {thing}" for thing in THINGS),
    *(f"put the {thing} on the {place}" for thing in THINGS for place in PLACES),
)
MAX_STEPS = 10


class State(NamedTuple):
    """Where the agent is, the goal's thing and place, and where each thing is."""

    at: int
    thing: int
    place: int
    things: tuple[int, ...]


def _state(obs: np.ndarray) -> State:
    at, thing, place, *things = map(int, obs)
    return State(at, thing, place, tuple(things))


def _moves(state: State) -> dict[str, State]:
    def moved(thing: int, to: int) -> State:
        return state._replace(things=(*state.things[:thing], to, *state.things[thing + 1 :]))

    # Of the skills that lead to one place, a planner takes the first, so the goal's come first.
    ways = [*zip(SKILLS, (*state.things, *range(HAND)), strict=False)]
    ways = [ways[state.thing], ways[len(THINGS) + state.place], *ways]
    moves = {skill: state._replace(at=at) for skill, at in ways if at not in (state.at, HAND)}
    for thing, where in enumerate(state.things):
        if where == HAND:
            moves[f"put the {THINGS[thing]} on the {PLACES[state.at]}"] = moved(thing, state.at)
        elif where == state.at and HAND not in state.things:
            moves[f"pick up the {THINGS[thing]}"] = moved(thing, HAND)
    return moves


def _done(state: State) -> bool:
    return state.things[state.thing] == state.place


def _describe(state: State) -> str:
    def on(place: int) -> str:
        found = (name for name, at in zip(THINGS, state.things, strict=True) if at == place)
        return ", ".join(found) or "nothing"

    goal = f"{THINGS[state.thing]} on the {PLACES[state.place]}"
    return _SITUATION.format(PLACES[state.at], on(state.at), on(HAND), goal)


_SITUATION = "You are at the {}. You see {}. You hold {}. You must put the {}."
_EXAMPLES = (
    (("desk", "pen", "nothing", "hat on the chair"), "find the hat"),
    (("desk", "key, book", "nothing", "book on the bed"), "pick up the book"),
    (("bed", "pen", "key", "key on the desk"), "go to the desk"),
    (("chair", "pen", "sock", "sock on the chair"), "put the sock on the chair"),
    (("bed", "hat", "nothing", "pen on the desk"), "find the pen"),
    (("chair", "nothing", "book", "book on the bed"), "go to the bed"),
)


class Kitchen(gym.Env):
    """Put a thing on a place, within ten tries at skills such as "pick up the cup".

    Args:
        slip: The chance that a skill fails although it is possible.
    """

    abstraction = FromFunctions(
        _state,
        _moves,
        _done,
        describe=_describe,
        description="Fetch a thing, and carry it to a place.",
        actions={name: action for action, name in enumerate(SKILLS)},
    )
    wording = Wording(
        "A robot fetches a thing, and carries it to a place. It holds one thing at most.",
        tuple((_SITUATION.format(*parts), (answer,)) for parts, answer in _EXAMPLES),
    )

    def __init__(self, slip: float = 0.1) -> None:
        self._slip = number("slip", slip, 0, 1)
        self.action_space = spaces.Discrete(len(SKILLS))
        sizes = [HAND, len(THINGS), HAND, *[HAND + 1] * len(THINGS)]
        self.observation_space = spaces.MultiDiscrete(sizes)

    def reset(
        self, *, seed: int | None = None, options: object = None
    ) -> tuple[np.ndarray, dict[str, object]]:
        super().reset(seed=seed)
        at, *things = self.np_random.integers(HAND, size=1 + len(THINGS)).tolist()
        thing = int(self.np_random.integers(len(THINGS)))
        place = (things[thing] + int(self.np_random.integers(1, HAND))) % HAND
        self._now, self._steps = State(at, thing, place, tuple(things)), 0
        return self._observe(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, object]]:
        skill = SKILLS[whole("An action", int(action), 0, len(SKILLS) - 1)]
        if self.np_random.random() >= self._slip:
            self._now = _moves(self._now).get(skill, self._now)
        self._steps += 1
        done = _done(self._now)
        late = not done and self._steps >= MAX_STEPS
        return self._observe(), float(done), done, late, {"is_success": done}

    def caption(self, obs: np.ndarray, info: object) -> str:
        """The situation and the goal in words, for a role.

        Args:
            obs: An observation of this env.
            info: Unused.
        """
        return _describe(_state(obs))

    def _observe(self) -> np.ndarray:
        return np.array([*self._now[:3], *self._now.things])
