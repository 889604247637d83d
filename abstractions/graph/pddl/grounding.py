"""Ground actions over states that are bit masks. Facts that no action changes are compiled away."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from itertools import product
from typing import NamedTuple

from llmguide.abstractions.graph.pddl.matching import (
    MAX_ACTIONS,
    Row,
    by_predicate,
    matches,
    too_large,
)
from llmguide.abstractions.graph.pddl.model import (
    Action,
    Atom,
    Binding,
    Formula,
    Instance,
    Junction,
    Not,
    Types,
    Variables,
)
from llmguide.core import InputError

MAX_FACTS = 50_000
MAX_ATOMS_EACH = 200_000
MAX_ATOMS = 5_000_000


class Condition(NamedTuple):
    """All of `true`, none of `false`, and one from each of `choices`. None stands for never."""

    true: int = 0
    false: int = 0
    choices: tuple[tuple[Condition, ...], ...] = ()

    def holds(self, state: int) -> bool:
        return (
            state & self.true == self.true
            and not state & self.false
            and all(any(each.holds(state) for each in choice) for choice in self.choices)
        )


ALWAYS = Condition()


class Operator(NamedTuple):
    """`effects` are (condition, adds, deletes). A fact that is both added and deleted stays."""

    name: str
    precondition: Condition
    effects: tuple[tuple[Condition, int, int], ...]
    cost: float

    def after(self, state: int) -> int:
        added = deleted = 0
        for condition, adds, deletes in self.effects:
            if condition is ALWAYS or condition.holds(state):
                added, deleted = added | adds, deleted | deletes
        return state & ~deleted | added


def bits(mask: int) -> Iterator[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


class GroundTask:
    """Grounds an instance's actions as they are asked for. Bit n of a state is `facts[n]`."""

    def __init__(self, instance: Instance) -> None:
        self.instance, self.domain = instance, instance.domain
        self.fluents = self.domain.fluents
        self.static = frozenset(f for f in instance.facts if f.name not in self.fluents)
        self.facts: list[Atom] = []
        self._numbers: dict[Atom, int] = {}
        self._members: dict[Types, list[str]] = {}
        self._operators: dict[tuple[str, Row], Operator | None] = {}
        self._costed = any(action.costs for action in self.domain.actions.values())
        self._sizes = {name: self._action_size(a) for name, a in self.domain.actions.items()}
        if max([self._size(instance.goal), *self._sizes.values()]) > MAX_ATOMS_EACH:
            raise too_large("atoms in one action or in the goal", MAX_ATOMS_EACH)
        self.goal = self.condition(instance.goal, {})

    def members(self, types: Types) -> list[str]:
        if types not in self._members:
            objects = self.instance.objects
            self._members[types] = sorted(name for name in objects if objects[name] & types)
        return self._members[types]

    def bit(self, fact: Atom) -> int:
        if fact not in self._numbers:
            if len(self.facts) == MAX_FACTS:
                raise too_large("facts that can change", MAX_FACTS)
            self._numbers[fact] = len(self.facts)
            self.facts.append(fact)
        return 1 << self._numbers[fact]

    def state(self, facts: Iterable[Atom]) -> int:
        return sum(self.bit(fact) for fact in sorted(set(facts)) if fact.name in self.fluents)

    def atoms(self, state: int) -> list[Atom]:
        return sorted(self.facts[number] for number in bits(state))

    def condition(
        self, formula: Formula, binding: Binding, wanted: bool = True
    ) -> Condition | None:
        if isinstance(formula, Atom):
            atom = formula.bound(binding)
            if atom.name in self.fluents:
                return Condition(self.bit(atom)) if wanted else Condition(0, self.bit(atom))
            value = atom.terms[0] == atom.terms[1] if atom.name == "=" else atom in self.static
            return ALWAYS if value == wanted else None
        if isinstance(formula, Not):
            return self.condition(formula.body, binding, not wanted)
        if isinstance(formula, Junction):
            found = (self.condition(part, binding, wanted) for part in formula.parts)
            return _all(found) if formula.conjunction == wanted else _any(found)
        bindings = self._extended(binding, formula.variables)
        found = (self.condition(formula.body, each, wanted) for each in bindings)
        return _all(found) if formula.universal == wanted else _any(found)

    def operator(self, action: Action, arguments: Row) -> Operator | None:
        """None if the precondition can never hold."""
        key = action.name, arguments
        if key not in self._operators:
            self._operators[key] = self._ground(action, arguments)
        return self._operators[key]

    def matching(self, state: int) -> list[Operator]:
        """By name, every operator whose positive preconditions may hold in `state`."""
        tables = by_predicate([*self.static, *(self.facts[number] for number in bits(state))])
        found: list[tuple[Action, Row]] = []
        size = 0
        for action in self.domain.actions.values():
            rows = list(matches(action, tables, self.members))
            found += [(action, row) for row in rows]
            size += len(rows) * self._sizes[action.name]
            if len(found) > MAX_ACTIONS:
                raise too_large("actions", MAX_ACTIONS)
            if size > MAX_ATOMS:
                raise too_large("atoms in all its actions", MAX_ATOMS)
        return sorted(filter(None, (self.operator(*each) for each in found)), key=lambda o: o.name)

    def reachable(self, state: int) -> tuple[int, list[Operator]]:
        """The facts and operators that can be reached if nothing is ever deleted."""
        while True:
            operators, reached = self.matching(state), state
            for operator in operators:
                for _, adds, _ in operator.effects:
                    reached |= adds
            if reached == state:
                return state, operators
            state = reached

    def _ground(self, action: Action, arguments: Row) -> Operator | None:
        binding = dict(zip((name for name, _ in action.parameters), arguments, strict=True))
        precondition = self.condition(action.precondition, binding)
        if precondition is None:
            return None
        changes: dict[Condition, list[int]] = {}
        for effect in action.effects:
            for each in self._extended(binding, effect.variables):
                if (condition := self.condition(effect.condition, each)) is not None:
                    masks = changes.setdefault(condition, [0, 0])
                    masks[not effect.value] |= self.bit(effect.atom.bound(each))
        effects = tuple(
            (condition, adds, deletes) for condition, (adds, deletes) in changes.items()
        )
        name = str(Atom(action.name, arguments))
        cost = sum(self._value(term, binding, name) for term in action.costs)
        return Operator(name, precondition, effects, cost if self._costed else 1.0)

    def _value(self, term: float | Atom, binding: Binding, user: str) -> float:
        if not isinstance(term, Atom):
            return term
        if (bound := term.bound(binding)) not in self.instance.values:
            raise InputError(f"The cost of {user} is {bound}, which has no value. Set it in :init.")
        return self.instance.values[bound]

    def _extended(self, binding: Binding, variables: Variables) -> Iterator[Binding]:
        if not variables:
            yield binding
            return
        names = [name for name, _ in variables]
        for values in product(*(self.members(types) for _, types in variables)):
            yield {**binding, **dict(zip(names, values, strict=True))}

    def _count(self, variables: Variables) -> int:
        return math.prod(len(self.members(types)) for _, types in variables)

    def _size(self, formula: Formula) -> int:
        if isinstance(formula, Atom):
            return 1
        if isinstance(formula, Junction):
            return max(sum(map(self._size, formula.parts)), 1)
        count = 1 if isinstance(formula, Not) else self._count(formula.variables)
        return max(count * self._size(formula.body), 1)

    def _action_size(self, action: Action) -> int:
        effects = (self._count(e.variables) * self._size(e.condition) for e in action.effects)
        return self._size(action.precondition) + sum(effects)


def _all(conditions: Iterable[Condition | None]) -> Condition | None:
    true = false = 0
    choices: list[tuple[Condition, ...]] = []
    for each in conditions:
        if each is None:
            return None
        true, false = true | each.true, false | each.false
        choices += each.choices
    if true & false:
        return None
    return Condition(true, false, tuple(choices)) if true or false or choices else ALWAYS


def _any(conditions: Iterable[Condition | None]) -> Condition | None:
    possible = tuple(dict.fromkeys(each for each in conditions if each is not None))
    if ALWAYS in possible:
        return ALWAYS
    return Condition(0, 0, (possible,)) if len(possible) > 1 else next(iter(possible), None)
