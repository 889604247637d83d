"""The way to one achievement, and an order for all of them, as problems."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from llmguide.abstractions.crafter.phrases import listed, spoken, step_named
from llmguide.abstractions.crafter.tech import Step, TechTree
from llmguide.abstractions.wording import load_wording
from llmguide.core import Level, Violation

GO = "go to "
_COUNTED = re.compile(r"collect ([1-9]\d?) (\w+)")


def unrolled(action: str) -> list[str]:
    """ "collect 2 wood" is "collect wood" twice."""
    found = _COUNTED.fullmatch(action)
    return [f"collect {found[2]}"] * int(found[1]) if found else [action]


class CrafterProblem:
    """It knows the recipes and not the map, so every episode of a task has the same one."""

    level: Level = "subgoals"
    family = "crafter"
    no_dead_ends = True

    def __init__(self, goal: str | None) -> None:
        self.goal, self.tree = goal, TechTree()
        self.fingerprint = f"crafter:{goal or 'open game'}"
        self.wording = load_wording("crafter", "goal" if goal else "order")
        self.steps = {step.phrase: step for step in self.tree.steps.values()}


class Holdings(NamedTuple):
    """`sites` are the groups of stations that stand together, and `here` is the agent's."""

    items: tuple[int, ...]
    here: tuple[str, ...] = ()
    sites: tuple[tuple[str, ...], ...] = ()
    planted: bool = False
    done: bool = False


class GoalProblem(CrafterProblem):
    """Whatever has to be walked to takes the agent away from its table and furnace."""

    goal: str

    def __init__(self, goal: str) -> None:
        super().__init__(goal)
        self._slots = {item: slot for slot, item in enumerate(self.tree.caps)}
        self._phrases = [*self.steps, *(GO + station for station in self.tree.stations)]
        self.initial = Holdings((0,) * len(self._slots))
        self._milestones = {
            made
            for step in self._ancestry(self.tree.steps[goal])
            for made in (*step.tools, *step.needs)
        }

    def _ancestry(self, step: Step) -> Iterator[Step]:
        yield step
        for earlier in self.tree.before(step):
            yield from self._ancestry(earlier)

    def count(self, state: Holdings, thing: str) -> int:
        """Of an item in the inventory, or of a thing that stands."""
        if thing in self._slots:
            return state.items[self._slots[thing]]
        return int(state.planted if thing == "plant" else any(thing in s for s in state.sites))

    def is_goal(self, state: Holdings) -> bool:
        return state.done

    def stage(self, state: Holdings) -> int:
        return sum(self.count(state, thing) > 0 for thing in self._milestones)

    def candidates(self, state: Holdings) -> list[str]:
        return self._phrases

    def actions(self, state: Holdings) -> list[str]:
        outcomes = ((phrase, self.apply(state, phrase)) for phrase in self._phrases)
        return [p for p, after in outcomes if isinstance(after, Holdings) and after != state]

    def apply(self, state: Holdings, action: str) -> Holdings | Violation:
        if action not in self._phrases:
            units = unrolled(action)
            if units[0] not in self.steps:
                return Violation("Crafter has no such step")
            for unit in units:
                if isinstance(after := self.apply(state, unit), Violation):
                    return after
                state = after
            return state
        if action.startswith(GO):
            sites = [site for site in state.sites if action[len(GO) :] in site]
            if not sites:
                return Violation(f"no {action[len(GO) :]} has been placed")
            return state._replace(here=max(sites, key=len))
        step = self.steps[action]
        if faults := [*self.faults(state, step), *self._overflows(state, step)]:
            return Violation("; ".join(faults))
        return self.after(state, step)

    def faults(self, state: Holdings, step: Step) -> Iterator[str]:
        for tool in step.tools:
            if not self.count(state, tool):
                yield f"needs {spoken(tool)}"
        for item, count in step.uses.items():
            if self.count(state, item) < count:
                yield f"needs {count} {item}, has {self.count(state, item)}"
        for thing in step.needs:
            if not self.count(state, thing):
                yield f"needs {spoken(thing)}, and none has been placed"
            elif thing in self.tree.stations and thing not in state.here:
                yield f"needs {spoken(thing)} nearby, and is away from it"

    def _overflows(self, state: Holdings, step: Step) -> Iterator[str]:
        """The game would allow the step, and throw away what it gives."""
        for item in step.gives:
            if self.count(state, item) == self.tree.caps[item]:
                yield f"has {self.tree.caps[item]} {item.replace('_', ' ')}, and can hold no more"

    def after(self, state: Holdings, step: Step) -> Holdings:
        items = tuple(
            min(held - step.uses.get(item, 0) + step.gives.get(item, 0), cap)
            for held, (item, cap) in zip(state.items, self.tree.caps.items(), strict=True)
        )
        here, sites = () if step.target else state.here, state.sites
        if step.builds in self.tree.stations:
            here = tuple(sorted({*here, step.builds}))
            if not any({*here} <= {*site} for site in sites):
                sites = tuple(sorted([here, *(site for site in sites if {*site} - {*here})]))
        planted = state.planted or step.builds == "plant"
        return Holdings(items, here, sites, planted, state.done or step.name == self.goal)

    def _lacking(self, state: Holdings, step: Step) -> list[str]:
        """What must be got before `step`. A second station counts only beside the first."""
        things = {**dict.fromkeys(step.tools, 1), **step.uses, **dict.fromkeys(step.needs, 1)}
        lacking = [thing for thing, count in things.items() if self.count(state, thing) < count]
        apart = not any({*step.needs} <= {*site} for site in state.sites)
        if len(step.needs) > 1 and apart and not {*step.needs} & {*lacking}:
            lacking.append(step.needs[0])
        return lacking

    def _wanted(self, state: Holdings) -> dict[str, list[str]]:
        """The goal's step and those that must come before it, each with what it lacks."""
        wanted: dict[str, list[str]] = {self.goal: []}
        for step in reversed(self.tree.by_depth()):
            if step.name in wanted:
                wanted[step.name] = self._lacking(state, step)
                for thing in wanted[step.name]:
                    wanted.setdefault(self.tree.source[thing].name, [])
        return wanted

    def _station_for(self, state: Holdings, step: Step, wanted: dict[str, list[str]]) -> str:
        """The station to go to before `step`, if any. One is best placed beside the other."""
        beside = [
            other
            for needs in (self.tree.steps[name].needs for name in wanted)
            for other in needs
            if step.builds in needs and other != step.builds and self.count(state, other)
        ]
        stations = (each for each in (*step.needs, *beside) if each in self.tree.stations)
        return next((station for station in stations if station not in state.here), "")

    def advice(self, state: Holdings) -> list[str]:
        """Gather all that can be gathered for the wanted steps, and only then build."""
        wanted = self._wanted(state)
        steps = [step for step in self.tree.by_depth() if step.name in wanted]
        for item in self._slots:
            source = self.tree.source[item]
            total = sum(step.uses.get(item, 0) for step in steps)
            if self.count(state, item) < total and not any(self.faults(state, source)):
                return [source.phrase]
        step = next(step for step in steps if not wanted[step.name])
        station = self._station_for(state, step, wanted)
        return [GO + station if station else step.phrase]

    def describe(self, state: Holdings) -> str:
        """It says what each wanted step lacks, as the critic would if it were tried.

        It leaves out the inventory, since a small model collects more of whatever that names.
        """
        wanted = self._wanted(state)
        lines = [f"You must {self.tree.steps[self.goal].phrase}."]
        for step in reversed(self.tree.by_depth()):
            if lacking := wanted.get(step.name):
                short = {item: n - self.count(state, item) for item, n in step.uses.items()}
                things = (f"{short[t]} more {t}" if t in short else spoken(t) for t in lacking)
                verb = "must first gather" if lacking[0] in short else "still need"
                lines.append(f"To {step.phrase} you {verb} {listed(things)}.")
            elif step.name in wanted and (station := self._station_for(state, step, wanted)):
                lines.append(f"To {step.phrase} you must first go to the {station}.")
        return " ".join(lines)

    def read(self, state: Holdings, text: str) -> str | None:
        return step_named(text, self._phrases)


class OrderProblem(CrafterProblem):
    """Each achievement once, after those that it depends on. Gathering in between is implied."""

    initial: frozenset[str] = frozenset()

    def __init__(self) -> None:
        super().__init__(None)

    def is_goal(self, state: frozenset[str]) -> bool:
        return len(state) == len(self.steps)

    def stage(self, state: frozenset[str]) -> int:
        return len(state)

    def candidates(self, state: frozenset[str]) -> list[str]:
        return [phrase for phrase in self.steps if phrase not in state]

    def unmet_goals(self, state: frozenset[str]) -> list[str]:
        return [f'"{phrase}"' for phrase in self.candidates(state)]

    def actions(self, state: frozenset[str]) -> list[str]:
        return [p for p in self.steps if not isinstance(self.apply(state, p), Violation)]

    def apply(self, state: frozenset[str], action: str) -> frozenset[str] | Violation:
        if action not in self.steps:
            return Violation("Crafter has no such achievement")
        if action in state:
            return Violation("it is done already")
        earlier = (step.phrase for step in self.tree.before(self.steps[action]))
        if missing := [f'"{phrase}"' for phrase in earlier if phrase not in state]:
            return Violation(f"needs {listed(missing)} first")
        return state | {action}

    def advice(self, state: frozenset[str]) -> list[str]:
        """First the step that the most others depend on."""
        wanted = [step for each in self.steps.values() for step in self.tree.before(each)]
        return [max(self.actions(state), key=lambda phrase: wanted.count(self.steps[phrase]))]

    def describe(self, state: frozenset[str]) -> str:
        done = ", ".join(phrase for phrase in self.steps if phrase in state) or "nothing"
        return f"Done: {done}. Still to do: {', '.join(self.candidates(state))}."

    def read(self, state: frozenset[str], text: str) -> str | None:
        named = step_named(text, list(self.steps))
        return named and unrolled(named)[0]
