"""Reads a live minigrid env into a `World`, at reset and after each step."""

from __future__ import annotations

from functools import cached_property
from typing import cast

import gymnasium as gym
import numpy as np
from minigrid.core.constants import COLOR_TO_IDX, OBJECT_TO_IDX
from minigrid.core.world_object import WorldObj
from minigrid.minigrid_env import MiniGridEnv

from llmguide.abstractions.grid.mechanics import STOCK
from llmguide.abstractions.grid.missions import (
    HOW_TO_DECLARE,
    Mission,
    ObjectSet,
    check_supported,
    name_of,
    read_mission,
)
from llmguide.abstractions.grid.progress import Thing, rules_of
from llmguide.abstractions.grid.stand_ins import StandIns
from llmguide.abstractions.grid.subgoals import GridProblem
from llmguide.abstractions.grid.world import (
    CLOSED,
    COLOURS,
    GREY_WALL,
    LOCKED,
    MAX_OBJECTS,
    MAX_SIDE,
    NOTHING,
    OPENED,
    WORLD,
    World,
)
from llmguide.core import Abstraction, InputError
from llmguide.wrappers import bare_actions

_TERRAIN = {
    kind: {colour: -(8 * OBJECT_TO_IDX[kind] + code) for code, colour in enumerate(COLOURS)}
    for kind in ("wall", "floor", "lava")
}
"""No rule reads these colours, so a user's own counts as grey."""

_NUMBERED = ("door", "key", "ball", "box", "goal")
_ELSE = "pass an abstraction= of your own, or use planner=None"

_Snapshot = tuple[list[WorldObj | None], WorldObj | None, list[tuple[bool, bool]], int]
"""The cells, what is carried, whether each door is open and locked, and the clauses done."""


class GridAbstraction(Abstraction):
    """For MiniGrid and BabyAI levels. It never calls the verifier, which changes when called.

    Its plans are in minigrid's actions. `actions` has the one that each of the wrapped env's is.
    """

    family = "grid"

    def __init__(self, wrapped: gym.Env) -> None:
        check_supported(env := cast(MiniGridEnv, wrapped.unwrapped))
        self._wrapped, self._env, self._grid = wrapped, env, None
        self._world = np.zeros(1, WORLD)
        self._objects: list[WorldObj] = []
        self._doors: list[WorldObj] = []
        self._mission = Mission(0, ())
        self._own: StandIns | None = None
        self._seen: _Snapshot = [], None, [], 0

    @cached_property
    def actions(self) -> dict[int, int]:
        if (found := bare_actions(self._wrapped)) is None:
            raise InputError(
                "A wrapper changes this level's actions, and llmguide cannot tell into which of "
                "minigrid's. Write it as a gymnasium ActionWrapper, or put it outside wrap."
            )
        return found

    @property
    def outer_actions(self) -> dict[int, int]:
        """The inverse of `actions`, which may lack some of minigrid's."""
        return {own: action for action, own in self.actions.items()}

    def ground(self, obs: object = None) -> GridProblem:
        env = self._env
        if env.agent_pos is None:
            raise InputError(f"Reset {name_of(env)} before reading its problem.")
        width, height = env.grid.width, env.grid.height
        if max(width, height) > MAX_SIDE:
            raise InputError(
                f"{name_of(env)} is {width}×{height}, and llmguide reads grids of up to "
                f"{MAX_SIDE}×{MAX_SIDE}. Use a smaller one, {_ELSE}."
            )
        self._world = np.zeros(1, WORLD)
        world = self._world[0]
        world["width"], world["height"], world["max_steps"] = width, height, env.max_steps
        world["stride"], world["size"] = width + 1, (width + 1) * (height + 2)
        self._objects, self._grid = [], env.grid
        rules = rules_of(env)
        self._own = own = StandIns(rules) if rules else None
        self._read_grid(world)
        world["noted"] = world["at"]
        if own and own.rules.steps:
            self._mission = own.mission()
        else:
            self._mission = read_mission(env, own.objects() if own else self._objects)
        phrases, mechanics = self._write_mission(world, self._mission), STOCK
        if own:
            phrases |= own.phrases(self._number_of)
            mechanics = own.mechanics(self._number_of)
            if len(self._objects) > world["objects"]:
                raise InputError(
                    f"{name_of(env)} has removed or covered something that its rules name. Call "
                    "declare_rules once every object is in its place."
                )
        self._seen = self._snapshot()
        world["done"] = self._seen[-1]
        problem = GridProblem(self.observe()[0].copy(), phrases, mechanics)
        if not (own or type(env).__module__.startswith("minigrid.")):
            problem.caveat = f"Has {name_of(env)} a switch or a goal of its own? {HOW_TO_DECLARE}"
        return problem

    def observe(self, obs: object = None) -> np.ndarray:
        """The present state, as an array of one `World`, which the next call overwrites.

        numba takes an array ten times faster than it takes a bare record.
        """
        env, world = self._env, self._world[0]
        if env.grid is not self._grid and not env.step_count:
            raise InputError(
                f"{name_of(env)} began a new level inside a step, and the plan is for the old one. "
                "End the episode there, and let reset() or gymnasium's Autoreset begin the next."
            )
        seen = self._snapshot()
        if seen != self._seen:
            if seen[:-1] != self._seen[:-1]:
                self._read_grid(world)
                seen = self._snapshot() if self._own else seen
            self._seen = seen
            world["done"] = seen[-1]
            world["edits"] += 1
        x, y = env.agent_pos
        world["pose"] = 4 * ((int(y) + 1) * (env.grid.width + 1) + int(x)) + int(env.agent_dir)
        world["steps"] = env.step_count
        return self._world

    def _snapshot(self) -> _Snapshot:
        """Everything but the pose and the time, in a form that is quick to compare."""
        own, done = self._own, self._mission.progress()
        if own:
            doors, done = own.states(), done | own.rules.done
        else:
            doors = [(door.is_open, door.is_locked) for door in self._doors]
        return self._env.grid.grid.copy(), self._env.carrying, doors, done

    def _number_of(self, thing: Thing) -> int:
        """For what the level itself holds, and not its stand-in."""
        if thing is None:
            return NOTHING
        return self._number(self._own.of(thing) if self._own else thing)

    def _number(self, thing: WorldObj) -> int:
        if thing not in self._objects:
            if thing.type not in _NUMBERED or COLOR_TO_IDX.get(thing.color, 128) > 127:
                raise InputError(
                    f"llmguide has no rules for the {thing.color} {thing.type} of "
                    f"{name_of(self._env)}. {HOW_TO_DECLARE} It then blocks, is walked over or is "
                    "carried, as its own methods say. Add switches=Switch(it, opens=door) if it "
                    f"opens something. Or {_ELSE}."
                )
            if len(self._objects) == MAX_OBJECTS:
                raise InputError(
                    f"{name_of(self._env)} has over {MAX_OBJECTS} keys, balls, boxes, doors and "
                    f"goals, which is the most that llmguide reads. Use fewer, {_ELSE}."
                )
            self._objects.append(thing)
        return self._objects.index(thing)

    def _read_grid(self, world: World) -> None:
        grid = self._env.grid
        width, stride = grid.width, grid.width + 1
        codes = [0] * len(grid.grid)
        at = [NOTHING] * (MAX_OBJECTS + 1)
        for index, thing in enumerate(self._own.cells() if self._own else grid.grid):
            if thing is None:
                continue
            if thing.type in _TERRAIN:
                codes[index] = _TERRAIN[thing.type].get(thing.color) or _TERRAIN[thing.type]["grey"]
            else:
                number = self._number(thing)
                codes[index], at[number] = number + 1, index + index // width + stride
        cells = world["cells"][: world["size"]].reshape(-1, stride)
        cells[:] = GREY_WALL
        cells[1:-1, :width] = np.array(codes, np.int8).reshape(-1, width)
        world["at"], world["held"] = at, self._number_of(self._env.carrying)
        # Numbering what a box holds lengthens the list, so nested boxes are read too.
        rows = [(*_codes(each), self._number_of(each.contains)) for each in self._objects]
        world["objects"] = len(rows)
        for column, field in enumerate(("kind", "colour", "state", "content")):
            world[field][: len(rows)] = [row[column] for row in rows]
        self._doors = [each for each in self._objects if each.type == "door"]

    def _write_mission(self, world: World, mission: Mission) -> dict[int, str]:
        """Returns the mission's phrases for its sets of several objects."""
        phrases: dict[int, str] = {}

        def mask(match: ObjectSet) -> int:
            named = map(self._own.known, match.objects) if self._own else match.objects
            found = sum(1 << self._objects.index(o) for o in named if o in self._objects)
            if found.bit_count() > 1:
                phrases.setdefault(found, match.phrase)
            return found

        world["rules"], world["clauses"] = mission.rules, len(mission.clauses)
        world["first"], world["strict_order"] = mission.first, mission.strict_order
        if mission.spot is not None:
            world["spot"] = (mission.spot[1] + 1) * world["stride"] + mission.spot[0]
        for index, clause in enumerate(mission.clauses):
            world["verb"][index], world["strict"][index] = clause.verb, clause.strict
            world["targets"][index] = mask(clause.targets)
            world["others"][index] = mask(clause.others)
            world["held_before"][index] = self._number_of(clause.held_before)
        return phrases


def _codes(thing: WorldObj) -> tuple[int, int, int]:
    """As minigrid's `encode`, which a user's subclass may have changed to show more."""
    state = 0
    if thing.type == "door":
        state = OPENED if thing.is_open else LOCKED if thing.is_locked else CLOSED
    return OBJECT_TO_IDX[thing.type], COLOR_TO_IDX[thing.color], state
