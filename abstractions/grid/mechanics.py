"""What an action or a sub-goal does to a `World`: by minigrid's rules, or with a level's own.

The kernels know minigrid's objects alone. To them a *fixture*, which is any other thing that stays
in its cell, is a door that is open if the agent can enter it and locked if not. `OwnMechanics` asks
them for ways and for plain actions, and adds the switches and the goal itself.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from minigrid.core.world_object import WorldObj

from llmguide.abstractions.grid import dynamics
from llmguide.abstractions.grid.progress import Cell, GoalStep, advanced
from llmguide.abstractions.grid.walks import NO_WAY, OUT_OF_TIME, walk
from llmguide.abstractions.grid.world import (
    BOX,
    CLOSED,
    DONE,
    DROP,
    FAILURE,
    FORWARD,
    GO_TO,
    GOAL,
    GOAL_RULES,
    GOING,
    GREY_WALL,
    LOCKED,
    NOTHING,
    OPEN,
    OPENED,
    PICK_UP,
    PUT,
    SUCCESS,
    TOGGLE,
    World,
    members,
)

STEP_VERBS = {
    "go to": GO_TO,
    "pick up": PICK_UP,
    "hold": PICK_UP,
    "open": OPEN,
    "toggle": OPEN,
    "put": PUT,
}


class NumberedSwitch(NamedTuple):
    """The sub-goal that works it, which is `verb` done to `mask`, and the gates that it acts on."""

    verb: int
    mask: int
    opens: int
    unlocks: int

    @property
    def gates(self) -> int:
        return self.opens | self.unlocks


@dataclass(frozen=True)
class Mechanics:
    """minigrid's own, where every field is empty. Objects are numbered, and sets are bit masks.

    Attributes:
        steps: The declared goal, if there is one.
        nouns: What to call the objects whose kind in the `World` only stands in for theirs.
        fixtures: The doors of the `World` that are no doors in the level.
        gates: What the switches act on.
        keyless: The gates that no key opens.
        deadly: The gates that are lava, or as bad, while they are locked.
        toggled: What "open" only toggles.
        trodden: What "go to" steps on.
        kept: What a "hold" step wants in hand at the end.
        untold: By action, the things for which the rules do not say what it does.
        sprites: For pictures, the level's own objects by their number or their cell.
    """

    steps: tuple[GoalStep, ...] = ()
    switches: tuple[NumberedSwitch, ...] = ()
    nouns: Mapping[int, str] = field(default_factory=dict)
    fixtures: int = 0
    gates: int = 0
    keyless: int = 0
    deadly: int = 0
    toggled: int = 0
    trodden: int = 0
    kept: int = 0
    untold: Mapping[int, int] = field(default_factory=dict)
    sprites: Mapping[int | Cell, WorldObj] = field(default_factory=dict, repr=False)

    def step(self, world: World, action: int) -> int:
        """As `dynamics.step`."""
        return dynamics.step(world, action)

    def walk(
        self, world: World, verb: int, targets: int, others: int
    ) -> tuple[int, np.ndarray, bool]:
        """As `walks.walk`."""
        return walk(world, verb, targets, others)


STOCK = Mechanics()


def thing_at(world: World, side: int | None = 0, origin: int | None = None) -> int:
    """The object that the agent faces, or with no `side` stands on. Negative if there is none.

    `side` counts right turns from the way that it faces. `origin` is a cell to look from.
    """
    return int(world["cells"][_cell(world, side, origin)]) - 1


def _cell(world: World, side: int | None = 0, origin: int | None = None) -> int:
    pose, stride = int(world["pose"]), int(world["stride"])
    offset = 0 if side is None else (1, stride, -1, -stride)[pose + side & 3]
    return (pose >> 2 if origin is None else origin) + offset


def bit(thing: int) -> int:
    return 1 << thing if thing >= 0 else 0


class OwnMechanics(Mechanics):
    def step(self, world: World, action: int) -> int:
        front, faced, states = _cell(world), thing_at(world), world["state"].copy()
        held, done = int(world["held"]), int(world["done"])
        locked = bit(faced) if faced >= 0 and states[faced] == LOCKED else 0
        if action == FORWARD and locked & self.deadly:
            return FAILURE
        if action == TOGGLE and (bit(faced) & self.fixtures or locked & self.keyless):
            world["cells"][front] = GREY_WALL
            outcome = dynamics.step(world, action)
            world["cells"][front] = faced + 1
        else:
            outcome = dynamics.step(world, action)
        for switch in self._worked(faced, action):
            for gate in members(switch.gates):
                if bit(gate) & switch.opens or world["state"][gate] == LOCKED:
                    world["state"][gate] = OPENED if bit(gate) & switch.opens else CLOSED
                    world["edits"] += 1
        if not self.steps:
            return outcome

        hand, ahead = int(world["held"]), thing_at(world)
        entered = bit(ahead) & self.trodden or (ahead >= 0 and world["kind"][ahead] == GOAL)
        opened = set(np.flatnonzero((states != OPENED) & (world["state"] == OPENED)).tolist())
        if action == TOGGLE and faced >= 0 and world["kind"][faced] == BOX:
            opened.add(faced)
        deeds = {
            "go to": {thing_at(world, None), NOTHING if entered else ahead},
            "pick up": {hand} - {held},
            "hold": {hand} - {held},
            "open": opened,
            "toggle": {faced} if action == TOGGLE else set(),
            "put": {held} - {hand} if action == DROP else set(),
        }

        def happened(step: GoalStep) -> bool:
            if step.targets.isdisjoint(deeds[step.verb]):
                return False
            around = (thing_at(world, side, front) for side in range(4))
            return not step.others or not step.others.isdisjoint(around)

        world["done"] = now = advanced(self.steps, done, happened, hand)
        world["edits"] += now != done
        if now == (1 << len(self.steps)) - 1 and outcome != FAILURE:
            return SUCCESS
        return GOING if outcome == GOING else FAILURE  # A goal square, too soon, ends it too.

    def _worked(self, faced: int, action: int) -> list[NumberedSwitch]:
        verb = {TOGGLE: OPEN, FORWARD: GO_TO}.get(action)
        return [each for each in self.switches if (each.verb, each.mask) == (verb, bit(faced))]

    def is_untold(self, world: World, action: int) -> bool:
        """Whether the level may do as it likes, as when a switch is worked a second time."""
        faced = thing_at(world)
        gates = (gate for each in self._worked(faced, action) for gate in members(each.gates))
        again = any(world["state"][gate] != LOCKED for gate in gates)
        if action == TOGGLE and bit(faced) & self.gates:  # The switch may hold it open.
            again |= bool(world["state"][faced] == OPENED)
        return again or bool(bit(faced) & self.untold.get(action, 0))

    def walk(
        self, world: World, verb: int, targets: int, others: int
    ) -> tuple[int, np.ndarray, bool]:
        scratch = world.copy()
        onto = verb == GO_TO and not targets & ~self.trodden
        if onto:
            scratch["rules"] = GOAL_RULES
        elif verb == GO_TO:
            targets &= ~self.trodden
        outcome, way, whole = walk(scratch, verb, targets, others)
        if outcome == NO_WAY:
            return outcome, way, whole
        if targets & self.toggled and way[-2:].tolist() == [TOGGLE, TOGGLE]:
            way = way[:-1]  # The kernel would close and open again what it takes for a door.
        actions = np.array([*way, FORWARD] if onto else way if len(way) else [DONE], np.int8)
        for count, action in enumerate(actions.tolist(), 1):
            if (outcome := self.step(world, action)) != GOING:
                return outcome, actions[:count], whole and count == len(actions)
            if world["steps"] >= world["max_steps"]:
                return OUT_OF_TIME, actions[:count], False
        return GOING, actions, True
