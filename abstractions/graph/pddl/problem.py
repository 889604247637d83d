"""A PDDL instance as a `Problem`. Its steps read like "(pick-up a)"."""

from __future__ import annotations

import math
from collections.abc import Collection, Hashable, Iterable, Sequence
from functools import cached_property

from llmguide.abstractions.graph.pddl.grounding import GroundTask, Operator
from llmguide.abstractions.graph.pddl.kinds import Kinds
from llmguide.abstractions.graph.pddl.model import (
    TRUE,
    Action,
    Atom,
    Binding,
    Formula,
    Not,
    conjuncts,
    formula_text,
    types_text,
)
from llmguide.abstractions.graph.pddl.plans import steps_named
from llmguide.abstractions.graph.pddl.reader import PathOrText, read_domain, read_instance
from llmguide.abstractions.graph.pddl.relaxed import Relaxation
from llmguide.abstractions.wording import load_wording
from llmguide.arguments import unknown
from llmguide.core import Level, Problem, Violation, Wording
from llmguide.models.records import digest


def read_pddl(domain: PathOrText, problem: PathOrText) -> PddlProblem:
    """Read a PDDL domain and problem as a `Problem`, which planners and critics take.

    Args:
        domain: The path of the domain's file, or its text.
        problem: The path of the problem's file, or its text.
    """
    instance = read_instance(read_domain(domain), problem)
    return PddlProblem(GroundTask(instance), instance.facts)


class PddlProblem(Problem):
    """As in PDDL, a plan may loop, or pass through the goal and come back to it."""

    allows_detours = True

    def __init__(self, task: GroundTask, facts: Iterable[Atom]) -> None:
        self.task = task
        self._initial = task.state(facts)
        self._known: dict[str, Operator] = {}

    @property
    def initial(self) -> int:
        return self._initial

    @property
    def level(self) -> Level:
        return "subgoals"

    @cached_property
    def fingerprint(self) -> str:
        instance = self.task.instance
        objects = {name: sorted(types) for name, types in instance.objects.items()}
        about = [self.wording.rules, objects, sorted(instance.values.items())]
        return digest([*about, self.task.atoms(self.initial), formula_text(instance.goal, {})])

    @cached_property
    def wording(self) -> Wording:
        shared = load_wording("graph/pddl", "pddl")
        actions = "\n".join(map(_summary, self.task.domain.actions.values()))
        static = " ".join(map(str, sorted(self.task.static))) or "nothing"
        return Wording(shared.rules.format(actions=actions, static=static), shared.examples)

    @cached_property
    def reachable(self) -> tuple[int, list[Operator]]:
        return self.task.reachable(self.initial)

    def legal(self, state: int) -> list[Operator]:
        grounded = "reachable" in vars(self) and not state & ~self.reachable[0]
        operators = self.reachable[1] if grounded else self.task.matching(state)
        return [
            each
            for each in operators
            if state & each.precondition.true == each.precondition.true
            and each.precondition.holds(state)
        ]

    def actions(self, state: int) -> Sequence[str]:
        found = {operator.name: operator for operator in self.legal(state)}
        self._known |= found
        return list(found)

    def apply(self, state: int, action: str) -> int | Violation:
        operator = self._known.get(action)
        if operator is None or not operator.precondition.holds(state):
            looked_up = self._look_up(state, action)
            if isinstance(looked_up, Violation):
                return looked_up
            operator = self._known[action] = looked_up
        return operator.after(state)

    def _look_up(self, state: int, text: str) -> Operator | Violation:
        name, *arguments = text.lower().strip("() \t\n").split() or [""]
        task = self.task
        action = task.domain.actions.get(name)
        if action is None:
            return _unknown("action", name, task.domain.actions)
        if len(arguments) != len(action.parameters):
            count = f"{len(action.parameters)} argument{'s' * (len(action.parameters) != 1)}"
            return Violation(f"{name} takes {count}, not {len(arguments)}")
        binding = {}
        for argument, (variable, types) in zip(arguments, action.parameters, strict=True):
            if argument not in task.instance.objects:
                return _unknown("object", argument, task.instance.objects)
            if not task.instance.objects[argument] & types:
                return Violation(f"{argument} is not of the type {types_text(types)}")
            binding[variable] = argument
        if unmet := self._unmet(action.precondition, binding, state):
            return Violation(f"it needs {' and '.join(unmet)}")
        operator = task.operator(action, tuple(arguments))
        assert operator is not None
        return operator

    def _unmet(self, formula: Formula, binding: Binding, state: int) -> list[str]:
        found = ((each, self.task.condition(each, binding)) for each in conjuncts(formula))
        return [formula_text(each, binding) for each, c in found if c is None or not c.holds(state)]

    def cost(self, state: int, action: str) -> float:
        if action not in self._known:
            self.apply(state, action)
        return self._known[action].cost

    def plan_cost(self, steps: Iterable[str]) -> float:
        """Of steps that the critic has passed."""
        return sum(self._known[step].cost for step in steps)

    def is_goal(self, state: int) -> bool:
        return self.task.goal is not None and self.task.goal.holds(state)

    def unmet_goals(self, state: int) -> list[str]:
        return self._unmet(self.task.instance.goal, {}, state)

    @cached_property
    def _relaxation(self) -> Relaxation | None:
        goal = self.task.goal
        return None if goal is None else Relaxation(self.reachable[1], goal)

    def estimate(self, state: int) -> tuple[float, Collection[str]]:
        return self._relaxation.estimate(state) if self._relaxation else (math.inf, ())

    @cached_property
    def _kinds(self) -> Kinds:
        return Kinds(self.task.facts, self.reachable[1], self.initial)

    @property
    def has_counts(self) -> bool:
        return bool(self._kinds.of)

    def kind(self, action: str) -> str:
        """The same for actions that differ only in the levels of counts."""
        return self._kinds.of.get(action, action)

    def of_kind(self, state: int, kind: str) -> str:
        """The action of that kind which is legal in `state`, or "" if none is."""
        operator = self._kinds.member(state, kind)
        if operator is None or not operator.precondition.holds(state):
            return ""
        self._known[operator.name] = operator
        return operator.name

    def quantities(self, state: int) -> dict[Hashable, float]:
        return self._kinds.quantities(state)

    def describe(self, state: int) -> str:
        facts = " ".join(map(str, self.task.atoms(state))) or "nothing"
        return f"True now: {facts}.\nStill wanted: {' '.join(self.unmet_goals(state))}."

    def read(self, state: int, text: str) -> str | None:
        return next(iter(self.read_steps(text)), None)

    def read_steps(self, text: str) -> list[str]:
        return steps_named(text, self.task.domain.actions)


def _unknown(kind: str, name: str, known: Iterable[str]) -> Violation:
    message = str(unknown(kind, name, known)).rstrip(".")
    return Violation(message[0].lower() + message[1:])


def _summary(action: Action) -> str:
    needs = " ".join(formula_text(each, {}) for each in conjuncts(action.precondition)) or "nothing"
    gives = (
        formula_text(effect.atom if effect.value else Not(effect.atom), {})
        + (f" if {formula_text(effect.condition, {})}" if effect.condition is not TRUE else "")
        for effect in action.effects
    )
    head = Atom(action.name, tuple(name for name, _ in action.parameters))
    return f"{head} needs {needs}, and gives {' '.join(gives) or 'nothing'}."
