"""A grid level as a problem in sub-goals."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping
from functools import cached_property

from llmguide.abstractions.grid.actions import ActionProblem, action_codes
from llmguide.abstractions.grid.colours import colour_name
from llmguide.abstractions.grid.mechanics import STOCK, Mechanics
from llmguide.abstractions.grid.names import ObjectNames, Subgoal
from llmguide.abstractions.grid.reading import readings
from llmguide.abstractions.grid.roles import roles
from llmguide.abstractions.grid.situation import Situation
from llmguide.abstractions.grid.survey import ObstacleSurvey
from llmguide.abstractions.grid.walks import NO_WAY, OUT_OF_TIME
from llmguide.abstractions.grid.world import (
    BALL,
    BOX,
    DOOR,
    FAILURE,
    GO_TO,
    GOAL,
    GOAL_RULES,
    KEY,
    LET_GO,
    MAX_CLAUSES,
    OPEN,
    OPENED,
    PICK_UP,
    PUT,
    World,
    members,
    used_bytes,
)
from llmguide.abstractions.wording import load_wording
from llmguide.core import Level, Plan, Violation, Wording


class GridProblem:
    """Each sub-goal is walked by a shortest way and simulated exactly, verifier included.

    Walking is part of every sub-goal. So a "go to", a "put", or the opening of an unlocked door is
    offered only while the mission asks for one of its kind, although `apply` always accepts it.
    """

    level: Level = "subgoals"
    family = "grid"
    most_subgoals = 62 - MAX_CLAUSES  # A potential has a bit for each, and for each clause.
    caveat = ""

    def __init__(self, world: World, phrases: Mapping[int, str], mechanics: Mechanics) -> None:
        self.initial, self.mechanics = Situation(world, mechanics), mechanics
        self.names = ObjectNames(world, phrases, mechanics)

    @cached_property
    def fingerprint(self) -> str:
        own = b"" if self.mechanics is STOCK else repr(self.mechanics).encode()
        return hashlib.sha256(used_bytes(self.initial.world) + own).hexdigest()[:16]

    @property
    def wording(self) -> Wording:
        plain = load_wording("grid", self.level)
        if not any(self.names.own.values()):
            return plain
        more = load_wording("grid", "switches")
        return Wording(f"{plain.rules} {more.rules}", plain.examples + more.examples)

    def is_goal(self, state: Situation) -> bool:
        return state.done == (1 << len(self.initial.clauses)) - 1

    def stage(self, state: Situation) -> int:
        return state.done.bit_count()

    def actions(self, state: Situation) -> list[str]:
        return [a for a in self.candidates(state) if isinstance(self.apply(state, a), Situation)]

    def candidates(self, state: Situation) -> list[str]:
        return list(dict.fromkeys(map(self.names.phrase, self._candidates(state))))

    def _candidates(self, state: Situation) -> Iterator[Subgoal]:
        clauses = [clause for group in state.to_do for clause in group]
        if not clauses:
            return
        wanted = {clause.verb for clause in clauses}
        if state.world["rules"] == GOAL_RULES:
            wanted.clear()
        for thing in members(state.lying):
            kind, mask = self.names.kinds[thing], 1 << thing
            if kind in (KEY, BALL, BOX):
                yield Subgoal(PICK_UP, mask)
            door = kind == DOOR and not mask & self.mechanics.fixtures
            if kind == BOX or (door and (mask & state.locked or OPEN in wanted)):
                yield Subgoal(OPEN, mask)
            if GO_TO in wanted:
                yield Subgoal(GO_TO, mask)
            if PUT in wanted and state.hand:
                yield Subgoal(PUT, state.hand, mask)
        yield from (Subgoal(switch.verb, switch.mask) for switch in self.mechanics.switches)
        if state.hand:
            yield Subgoal(LET_GO, state.hand)
        for clause in clauses:
            if clause.verb == PUT and not clause.targets & state.hand:
                yield Subgoal(PICK_UP, clause.targets)
            yield clause

    def advice(self, state: Situation) -> list[str]:
        return [self.names.phrase(goal) for goal in ObstacleSurvey(state, self.names).advice()]

    def apply(self, state: Situation, action: str) -> Situation | Violation:
        if action not in state.successors:
            goal = self.names.subgoal(action)
            state.successors[action] = (
                goal if isinstance(goal, Violation) else self._do(state, goal)
            )
        return state.successors[action]

    def _do(self, state: Situation, goal: Subgoal) -> Situation | Violation:
        if self.is_goal(state):
            return Violation("the mission is already done")
        targets = self._feasible(state, goal)
        if isinstance(targets, str):
            return Violation(targets)
        world = state.world.copy()
        outcome, actions, whole = self.mechanics.walk(world, goal.verb, targets, goal.others)
        if outcome == NO_WAY:
            blocked = (
                "" if goal.verb == LET_GO else ObstacleSurvey(state, self.names).obstruction(goal)
            )
            return Violation(blocked or "there is no free cell to put it on")
        if outcome == OUT_OF_TIME:
            return Violation(f"the limit of {world['max_steps']} steps runs out")
        if outcome == FAILURE:
            return Violation("this level fails the mission for that")
        if not whole and not any(goal.serves(c) for group in state.to_do for c in group):
            return Violation("the mission would end on the way there, so name its last step")
        unlocked_door = goal.verb == OPEN and not targets & state.locked
        only_walked = (goal.verb == GO_TO or unlocked_door) and world["done"] == state.done
        after = Situation(
            world, self.mechanics, targets * bool(only_walked), tuple(actions.tolist())
        )
        if goal.verb == OPEN and self._lacks_objects(after):
            return Violation("opening a box destroys it, and the mission needs this one")
        return after

    @staticmethod
    def _lacks_objects(state: Situation) -> bool:
        present = state.lying | state.hand | sum(1 << thing for thing in state.boxes)
        needs = (mask for group in state.to_do for clause in group for mask in clause[1:])
        return any(mask and not mask & present for mask in needs)

    def _feasible(self, state: Situation, goal: Subgoal) -> int | str:
        """The targets that meet the sub-goal's conditions, or else the condition that is unmet."""
        names, (verb, targets, others) = self.names, goal
        name = names.of[targets]
        if verb in (PUT, LET_GO):
            if not targets & state.hand:
                return f"you hold {names.of[state.hand]}, not {name}"
            if verb == PUT and not others & state.lying:
                return f"{names.of[others]} is not on the floor"
            return state.hand
        if not targets & state.lying:
            if targets & state.hand:
                return f"you already hold {name}"
            box = next((state.boxes[t] for t in members(targets) if t in state.boxes), None)
            return f"{name} is gone" if box is None else f"{name} is in {names.of[1 << box]}"
        targets &= state.lying
        kinds = {names.kinds[thing] for thing in members(targets)}
        if verb == PICK_UP:
            if not kinds & {KEY, BALL, BOX}:
                return f"{name} cannot be picked up"
            if state.hand:
                return f"you hold {names.of[state.hand]}, and must drop it first"
            return sum(1 << t for t in members(targets) if names.kinds[t] not in (DOOR, GOAL))
        if targets & names.own.get(verb, 0):
            return self._workable(state, goal._replace(targets=targets))
        if verb == OPEN and targets & self.mechanics.fixtures & ~state.locked:
            return f"{name} cannot be opened"
        if verb == OPEN and kinds != {BOX}:
            return self._openable(state, goal) if kinds == {DOOR} else f"{name} cannot be opened"
        return targets

    def _workable(self, state: Situation, goal: Subgoal) -> int | str:
        """The rules do not say what a switch does a second time, so a plan may not count on it."""
        own = (s for s in self.mechanics.switches if s.verb == goal.verb and s.mask & goal.targets)
        wanted = any(goal.serves(clause) for clause in state.to_do[0])
        if wanted or any(switch.gates & state.locked for switch in own):
            return goal.targets
        return f"it would do nothing now to {self.names.phrase(goal)}"

    def _openable(self, state: Situation, goal: Subgoal) -> int | str:
        names, doors = self.names, goal.targets
        held_key = state.hand and names.kinds[state.held] == KEY
        for door in members(doors & state.locked):
            fits = held_key and names.colours[state.held] == names.colours[door]
            if not fits or self.mechanics.keyless >> door & 1:
                doors ^= 1 << door
                last, colour = door, colour_name(names.colours[door])
        if not doors and self.mechanics.gates >> last & 1:
            survey = ObstacleSurvey(state, names)
            if switch := survey.switch(last):
                return survey.wiring(last, switch)
        if not doors:
            return f"{names.of[goal.targets]} is locked, and you do not hold the {colour} key"
        if not any(goal.serves(clause) for clause in state.to_do[0]):
            doors = sum(1 << door for door in members(doors) if state.states[door] != OPENED)
        return doors or f"{names.of[goal.targets]} is already open"

    def task(self, state: Situation) -> str:
        """What is left of the mission, with its references resolved."""
        groups = (" and ".join(map(self.names.phrase, group)) for group in state.to_do)
        kept = [
            c.targets
            for c in state.clauses
            if c.verb == PICK_UP and c.targets & self.mechanics.kept
        ]
        keep = f", and keep {self.names.of[kept[0]]} in hand" if kept and state.to_do else ""
        return ", then ".join(groups) + keep or "do nothing more"

    def describe(self, state: Situation) -> str:
        names = self.names
        seen = state.lying & ~(self.mechanics.fixtures & self.mechanics.gates & ~state.locked)
        objects = (names.of[1 << thing].removeprefix("the ") for thing in members(seen))
        facts = [f"{fact[0].upper()}{fact[1:]}." for fact in ObstacleSurvey(state, names).facts()]
        facts.append(f"You have {names.of[state.hand]}." if state.hand else "Your hands are empty.")
        facts.append(f"You must {self.task(state)}.")
        return f"You see: {', '.join(objects) or 'nothing'}.\n{' '.join(facts)}"

    def read(self, state: Situation, text: str) -> str | None:
        phrases = readings(text, self.names, state.hand)
        legal = (each for each in phrases if isinstance(self.apply(state, each), Situation))
        return next(legal, phrases[0]) if phrases else None

    @cached_property
    def _roles(self) -> dict[int, list[str]]:
        return roles(self.initial, self.names)

    @cached_property
    def _players(self) -> dict[str, list[int]]:
        players: dict[str, list[int]] = {}
        for mask, its_roles in self._roles.items():
            for role in its_roles:
                players.setdefault(role, []).append(mask)
        return players

    def lift(self, action: str) -> tuple[int, str, str]:
        goal = self.names.subgoal(action)
        if isinstance(goal, Violation):
            raise ValueError(goal.reason)
        if goal.verb == LET_GO:
            return LET_GO, "anything", "nothing"
        return goal.verb, self._role(goal.verb, goal.targets), self._role(goal.verb, goal.others)

    def _role(self, verb: int, mask: int) -> str:
        for index, clause in enumerate(self.initial.clauses):
            if verb == clause.verb or (verb, clause.verb) == (PICK_UP, PUT):
                for part, wanted in (("target", clause.targets), ("place", clause.others)):
                    if mask & wanted:
                        return f"{part} of clause {index}"
        return self._roles[mask][-1]

    def bind(self, lifted: tuple[int, str, str]) -> list[str]:
        verb, target, other = lifted
        single = [1 << thing for thing in range(len(self.names.kinds))]
        return [
            self.names.phrase(Subgoal(verb, targets, others))
            for targets in (single if target == "anything" else self._players.get(target, ()))
            for others in self._players.get(other, ())
        ]

    def in_actions(self) -> ActionProblem:
        return ActionProblem(self.initial, self.fingerprint, self.names, self.task)

    def refine(self, plan: Plan) -> list[int]:
        if plan.level == "actions":
            return action_codes(plan)
        state = self.initial
        actions: list[int] = []
        for step in plan.steps:
            following = self.apply(state, step)
            if isinstance(following, Situation):
                state = following
                actions.extend(state.actions)
        return actions
