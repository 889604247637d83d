"""Reads conditions and effects from a parse tree, and checks every name and type in them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from llmguide.abstractions.graph.pddl.model import (
    TRUE,
    Atom,
    Domain,
    Effect,
    Formula,
    Junction,
    Not,
    Quantified,
    Types,
    Variables,
    types_text,
)
from llmguide.abstractions.graph.pddl.syntax import PddlSource, Tree, parts
from llmguide.arguments import unknown
from llmguide.core import InputError

Scope = Mapping[str, tuple[str, Types]]
"""For each variable as written, a name that no outer one has, and its types."""

_ANY = frozenset({"object"})


def typed_list(tree: Tree) -> Iterator[tuple[Tree, list[Tree]]]:
    """Each name, with the names of the types after it."""
    waiting: list[Tree] = []
    for child in tree.children:
        if hasattr(child, "children"):
            types = [each for each in parts(child) if each.type == "NAME"]
            yield from ((name, types) for name in waiting)
            waiting = []
        elif child != "-":
            waiting.append(child)
    yield from ((name, []) for name in waiting)


@dataclass
class FormulaReader:
    """Reads the parts of one file, against the domain and the objects declared so far."""

    source: PddlSource
    domain: Domain
    objects: dict[str, set[str]]

    def undeclared(self, kind: str, name: Tree, known: Iterable[str]) -> InputError:
        return self.source.error(name, f"{unknown(kind, str(name), known)} Declare it first.")

    def types(self, names: list[Tree]) -> Types:
        for name in names:
            if name not in self.domain.above:
                raise self.undeclared("type", name, self.domain.above)
        return frozenset(map(str, names)) or _ANY

    def declare_objects(self, tree: Tree) -> None:
        """An object that is listed under several types has them all."""
        for name, types in typed_list(tree):
            above = (self.domain.above[each] for each in self.types(types))
            self.objects[str(name)] = self.objects.get(name, set()).union(*above)

    def variables(self, tree: Tree, outer: Scope) -> tuple[Variables, Scope]:
        own: dict[str, tuple[str, Types]] = {}
        for name, types in typed_list(tree):
            if name in own:
                raise self.source.error(name, f"{name} is listed twice. Rename one.")
            own[str(name)] = outer[name][0] + "'" if name in outer else str(name), self.types(types)
        return tuple(own.values()), {**outer, **own}

    def atom(self, tree: Tree, scope: Scope, kind: str = "predicate") -> Atom:
        name, *terms = (parts(each)[0] if hasattr(each, "data") else each for each in parts(tree))
        known = self.domain.predicates if kind == "predicate" else self.domain.functions
        if name != "=" and name not in known:
            raise self.undeclared(kind, name, known)
        signature = known.get(name, (_ANY, _ANY))
        if len(terms) != len(signature):
            count = f"{len(signature)} argument{'s' * (len(signature) != 1)}"
            raise self.source.error(name, f"{name} takes {count}, not {len(terms)}.")
        pairs = zip(terms, signature, strict=True)
        return Atom(str(name), tuple(self._term(term, name, types, scope) for term, types in pairs))

    def _term(self, term: Tree, user: str, wanted: Types, scope: Scope) -> str:
        if term in scope:
            name, types = scope[term]
            fits = any(above & types and above & wanted for above in self.domain.above.values())
        elif term.startswith("?"):
            raise self.source.error(
                term, f"{term} is unbound. Add it to the parameters, or to a quantifier."
            )
        elif term in self.objects:
            name, fits = str(term), bool(self.objects[term] & wanted)
        else:
            raise self.undeclared("object", term, self.objects)
        if not fits:
            raise self.source.error(
                term, f"{term} has the wrong type: {user} needs {types_text(wanted)} there."
            )
        return name

    def condition(self, tree: Tree, scope: Scope) -> Formula:
        if tree.data == "atomic_formula_term":
            return self.atom(tree, scope)
        if not parts(tree):
            return TRUE
        word, *rest = parts(tree)
        if hasattr(word, "data"):
            return self.condition(word, scope)
        if word in ("forall", "exists"):
            variables, inner = self.variables(rest[0], scope)
            return Quantified(word == "forall", variables, self.condition(rest[1], inner))
        found = tuple(self.condition(each, scope) for each in rest)
        if word == "imply":
            return Junction(False, (Not(found[0]), found[1]))
        return Not(found[0]) if word == "not" else Junction(word == "and", found)

    def effects(
        self, tree: Tree, scope: Scope, variables: Variables = (), condition: Formula = TRUE
    ) -> Iterator[Effect | float | Atom]:
        """Each effect by itself, and each term of the action's cost."""
        word, *rest = parts(tree) or ["and"]
        if tree.data == "num_effect":
            yield self._cost(rest, scope, plain=not variables and condition is TRUE)
        elif tree.data == "atomic_formula_term" or word == "not":
            atom = self.atom(rest[0] if word == "not" else tree, scope)
            if atom.name == "=":
                raise self.source.error(tree, "an effect cannot change equality. Remove it.")
            yield Effect(variables, condition, atom, word != "not")
        elif word == "forall":
            own, inner = self.variables(rest[0], scope)
            yield from self.effects(rest[1], inner, variables + own, condition)
        elif word == "when":
            own_condition = self.condition(rest[0], scope)
            both = Junction(True, (condition, own_condition))
            yield from self.effects(
                rest[1], scope, variables, own_condition if condition is TRUE else both
            )
        else:
            for each in rest if word == "and" else [word]:
                yield from self.effects(each, scope, variables, condition)

    def _cost(self, operands: list[Tree], scope: Scope, plain: bool) -> float | Atom:
        target, expression = operands
        if parts(target) != ["total-cost"]:
            raise self.source.refusal(target, "numeric effects")
        (amount, *others) = parts(expression)
        if others or not plain:
            raise self.source.refusal(target, "conditional and computed costs")
        if amount.data == "num_literal":
            return self.number(amount)
        return self.atom(amount, scope, "function")

    def number(self, tree: Tree) -> float:
        (digits,) = tree.children
        if digits.count(".") > 1 or len(digits) > 20:
            raise self.source.error(tree, f"{digits[:30]} is not a usable number.")
        return float(digits)
