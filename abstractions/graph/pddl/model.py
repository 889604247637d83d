"""A checked domain and problem, before grounding. Variables start with "?"."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

Types = frozenset[str]
"""One of these will do, as in `either`."""

Variables = tuple[tuple[str, Types], ...]
Binding = Mapping[str, str]


class Atom(NamedTuple):
    name: str
    terms: tuple[str, ...]

    def bound(self, binding: Binding) -> Atom:
        return Atom(self.name, tuple([binding.get(term, term) for term in self.terms]))

    def __str__(self) -> str:
        return f"({' '.join((self.name, *self.terms))})"


class Not(NamedTuple):
    body: Formula


class Junction(NamedTuple):
    conjunction: bool
    parts: tuple[Formula, ...]


class Quantified(NamedTuple):
    universal: bool
    variables: Variables
    body: Formula


Formula = Atom | Not | Junction | Quantified
TRUE = Junction(True, ())


class Effect(NamedTuple):
    """For all `variables`, when `condition` holds, `atom` becomes `value`."""

    variables: Variables
    condition: Formula
    atom: Atom
    value: bool


@dataclass(frozen=True)
class Action:
    """Its cost is the sum of `costs`, in which an atom stands for a function's value."""

    name: str
    parameters: Variables
    precondition: Formula
    effects: tuple[Effect, ...]
    costs: tuple[float | Atom, ...]


@dataclass
class Domain:
    """`above` gives each type with all its supertypes, and `constants` each one's types."""

    name: str
    above: dict[str, set[str]] = field(default_factory=lambda: {"object": {"object"}})
    constants: dict[str, set[str]] = field(default_factory=dict)
    predicates: dict[str, tuple[Types, ...]] = field(default_factory=dict)
    functions: dict[str, tuple[Types, ...]] = field(default_factory=dict)
    actions: dict[str, Action] = field(default_factory=dict)

    @property
    def fluents(self) -> set[str]:
        return {effect.atom.name for action in self.actions.values() for effect in action.effects}


@dataclass(frozen=True)
class Instance:
    """`objects` gives each one's types with their supertypes, and includes the constants."""

    domain: Domain
    objects: dict[str, set[str]]
    facts: frozenset[Atom]
    values: dict[Atom, float]
    goal: Formula


def conjuncts(formula: Formula) -> list[Formula]:
    if isinstance(formula, Junction) and formula.conjunction:
        return [each for part in formula.parts for each in conjuncts(part)]
    return [formula]


def formula_text(formula: Formula, binding: Binding) -> str:
    if isinstance(formula, Atom):
        return str(formula.bound(binding))
    if isinstance(formula, Not):
        return f"(not {formula_text(formula.body, binding)})"
    if isinstance(formula, Junction):
        inner = (formula_text(part, binding) for part in formula.parts)
        return f"({' '.join(('and' if formula.conjunction else 'or', *inner))})"
    word = "forall" if formula.universal else "exists"
    return f"({word} ({variables_text(formula.variables)}) {formula_text(formula.body, binding)})"


def variables_text(variables: Variables) -> str:
    return " ".join(f"{name} - {types_text(types)}" for name, types in variables)


def types_text(types: Types) -> str:
    return min(types) if len(types) == 1 else f"(either {' '.join(sorted(types))})"
