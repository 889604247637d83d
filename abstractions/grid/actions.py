"""A grid level as a problem in the env's own actions, as MEDIC puts it to a model."""

from __future__ import annotations

import re
from collections.abc import Callable

from llmguide.abstractions.grid import dynamics
from llmguide.abstractions.grid.mechanics import Mechanics
from llmguide.abstractions.grid.names import ObjectNames, Subgoal
from llmguide.abstractions.grid.reading import negated
from llmguide.abstractions.grid.situation import Situation
from llmguide.abstractions.grid.world import (
    DONE,
    DOOR,
    DROP,
    FAILURE,
    FORWARD,
    GOING,
    LAVA,
    PICKUP,
    WALL,
    World,
    members,
)
from llmguide.abstractions.wording import load_wording
from llmguide.core import Level, Plan, Violation, Wording

ACTIONS = ("turn left", "turn right", "move forward", "pick up", "drop", "toggle", "done")
_WORDS = re.compile(
    r"\b(?:(left)|(right)|(forwards?|ahead|straight)|(pick ?up|pick|grab|take)"
    r"|(drop|put)|(toggle|open|unlock)|(^done))\b"
)
_HEADINGS = ("east", "south", "west", "north")


def action_codes(plan: Plan) -> list[int]:
    return [ACTIONS.index(step) for step in plan.steps if step in ACTIONS]


class PosedSituation(Situation):
    """A situation in which the pose and every door count too."""

    def __init__(self, world: World, mechanics: Mechanics) -> None:
        super().__init__(world, mechanics)
        self._key = (*self._key, int(world["pose"]), *self.states)


class ActionProblem:
    """An action is legal if it changes something and does not fail the mission."""

    level: Level = "actions"
    family = "grid"

    def __init__(
        self,
        start: Situation,
        fingerprint: str,
        names: ObjectNames,
        task: Callable[[Situation], str],
    ) -> None:
        self.initial, self.mechanics = PosedSituation(start.world, start.mechanics), start.mechanics
        self.fingerprint = f"{fingerprint}:actions"
        self._names, self._task = names, task

    @property
    def wording(self) -> Wording:
        return load_wording("grid", self.level)

    def is_goal(self, state: PosedSituation) -> bool:
        return not state.to_do

    def actions(self, state: PosedSituation) -> list[str]:
        return [
            action for action in ACTIONS if isinstance(self.apply(state, action), PosedSituation)
        ]

    def apply(self, state: PosedSituation, action: str) -> PosedSituation | Violation:
        if action not in ACTIONS:
            return Violation(f"an action is one of: {', '.join(ACTIONS)}")
        if self.is_goal(state):
            return Violation("the mission is already done")
        world, code = state.world.copy(), ACTIONS.index(action)
        front = self._look(state, dynamics.ahead(world, int(world["pose"])))
        outcome = self.mechanics.step(world, code)
        if outcome == FAILURE:
            deadly = code == FORWARD and front == "lava"
            return Violation("there is lava ahead" if deadly else "that fails the mission")
        if outcome == GOING and world["steps"] >= world["max_steps"]:
            return Violation(f"the limit of {world['max_steps']} steps runs out")
        following = PosedSituation(world, self.mechanics)
        return following if following != state else Violation(self._futile(state, code, front))

    def _futile(self, state: PosedSituation, code: int, front: str) -> str:
        if code == DONE:
            return "the mission is not done"
        if code == DROP and not state.hand:
            return "you hold nothing"
        if code == PICKUP and state.hand:
            return f"you already hold {self._names.of[state.hand]}"
        if code in (FORWARD, DROP):
            return f"the cell ahead is blocked ({front})"
        if code == PICKUP:
            return f"the cell ahead ({front}) has nothing to pick up"
        if front.startswith("locked"):
            return "the door is locked, and you do not hold its key"
        return f"the cell ahead ({front}) has nothing to open"

    def _look(self, state: PosedSituation, cell: int) -> str:
        code = int(state.world["cells"][cell])
        if code <= 0:
            return {WALL: "wall", LAVA: "lava"}.get(-code >> 3, "empty")
        name = self._names.of[1 << code - 1].removeprefix("the ")
        if self.mechanics.fixtures >> code - 1 & 1:
            return "empty" if (self.mechanics.gates & ~state.locked) >> code - 1 & 1 else name
        if self._names.kinds[code - 1] == DOOR:
            return f"{('open', 'closed', 'locked')[state.states[code - 1]]} {name}"
        return name

    def describe(self, state: PosedSituation) -> str:
        world = state.world
        pose, stride = int(world["pose"]), int(world["stride"])
        rows = (
            ", ".join(
                "you" if cell == pose >> 2 else self._look(state, cell)
                for cell in range(y * stride, (y + 1) * stride - 1)
            )
            for y in range(1, world["height"] + 1)
        )
        wiring = "".join(
            f" {self._names.of[1 << gate].capitalize()} opens after you "
            f"{self._names.phrase(Subgoal(switch.verb, switch.mask))}."
            for switch in self.mechanics.switches
            for gate in members(switch.gates & state.locked)
        )
        return (
            f"Mission: {self._task(state)}.{wiring}\n" + "\n".join(rows) + "\n"
            f"Facing: {_HEADINGS[pose & 3]}. "
            f"Ahead: {self._look(state, dynamics.ahead(world, pose))}. "
            f"Holding: {self._names.of[state.hand]}."
        )

    def read(self, state: PosedSituation, text: str) -> str | None:
        text = re.sub(r"[_\-]", " ", text)
        found = _WORDS.search(text)
        if found is None or found.lastindex is None or negated(text[: found.start()]):
            return None
        return ACTIONS[found.lastindex - 1]
