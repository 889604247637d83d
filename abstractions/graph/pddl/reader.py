"""Reads a domain and a problem. Requirements need not be declared."""

from __future__ import annotations

import os
from collections import defaultdict

from llmguide.abstractions.graph.pddl.formulas import FormulaReader, typed_list
from llmguide.abstractions.graph.pddl.model import (
    TRUE,
    Action,
    Atom,
    Domain,
    Effect,
    Formula,
    Instance,
)
from llmguide.abstractions.graph.pddl.syntax import PddlSource, Tree, parts

MAX_TYPES = 1000

PathOrText = str | os.PathLike[str]
"""A path, or PDDL itself."""


def _sections(tree: Tree) -> dict[str, list[Tree]]:
    found = defaultdict(list)
    for child in tree.children:
        if hasattr(child, "data"):
            found[str(child.data)].append(child)
    return found


def read_domain(given: PathOrText) -> Domain:
    source = PddlSource.of(given, "domain")
    sections = _sections(source.parse("domain"))
    domain = Domain(str(parts(sections["domain_def"][0])[1]))
    reader = FormulaReader(source, domain, domain.constants)
    _read_types(reader, sections["types"])
    for section in sections["constants"]:
        reader.declare_objects(parts(section)[1])
    for kind, table in (("predicates", domain.predicates), ("functions", domain.functions)):
        for skeleton in (e for each in sections[kind] for e in parts(each) if hasattr(e, "data")):
            name, listed = parts(skeleton)
            signature = tuple(reader.types(types) for _, types in typed_list(listed))
            if table.setdefault(str(name), signature) != signature:
                raise source.error(name, f"{name} is declared twice. Rename one.")
    for section in sections["action_def"]:
        action = _read_action(reader, section)
        if domain.actions.setdefault(action.name, action) is not action:
            raise source.error(section, f"the action {action.name} is defined twice. Rename one.")
    return domain


def _read_types(reader: FormulaReader, sections: list[Tree]) -> None:
    """A type may have several supertypes, and naming one declares it."""
    parents: dict[str, set[str]] = {}
    for name, above in (pair for each in sections for pair in typed_list(parts(each)[1])):
        for each in (name, *above):
            parents.setdefault(str(each), {"object"})
        parents[name].update(map(str, above))
        if len(parents) > MAX_TYPES:
            raise reader.source.error(name, f"there are over {MAX_TYPES:,} types, the limit.")
    for name in parents:
        found, fresh = set(), {name}
        while fresh:
            found |= fresh
            fresh = set().union(*(parents.get(each, ()) for each in fresh)) - found
        reader.domain.above[name] = found


def _read_action(reader: FormulaReader, tree: Tree) -> Action:
    _, name, *sections = parts(tree)
    given = {str(section.children[0]): section.children[1] for section in sections}
    if len(given) < len(sections):
        raise reader.source.error(name, f"{name} has one of its parts twice. Merge them.")
    parameters, scope = (
        reader.variables(parts(given[":parameters"])[0], {}) if ":parameters" in given else ((), {})
    )
    needs = reader.condition(given[":precondition"], scope) if ":precondition" in given else TRUE
    found = list(reader.effects(given[":effect"], scope)) if ":effect" in given else []
    effects = tuple(each for each in found if isinstance(each, Effect))
    costs = tuple(each for each in found if not isinstance(each, Effect))
    return Action(str(name), parameters, needs, effects, costs)


def read_instance(domain: Domain, given: PathOrText) -> Instance:
    source = PddlSource.of(given, "problem")
    tree = source.parse("problem")
    sections = _sections(tree)
    if (named := parts(sections["problem_domain"][0])[1]) != domain.name:
        raise source.error(named, f"it is for the domain {named}, not {domain.name}.")
    if len(sections["goal"]) != 1:
        raise source.error(tree, "a problem needs exactly one (:goal ...).")
    reader = FormulaReader(source, domain, dict(domain.constants))
    for section in sections["objects"]:
        reader.declare_objects(parts(section)[1])
    facts: dict[Atom, bool] = {}
    values: dict[Atom, float] = {}
    for element in (each for section in sections["init"] for each in parts(section)[1:]):
        first, *rest = parts(element)
        if not rest:
            atom, value = reader.atom(parts(first)[-1], {}), len(parts(first)) == 1
            if facts.setdefault(atom, value) != value:
                raise source.error(first, f"{atom} is given as both true and false. Remove one.")
        elif parts(rest[0]) != ["total-cost"]:
            values[reader.atom(rest[0], {}, "function")] = reader.number(rest[1])
    goal = reader.condition(parts(sections["goal"][0])[1], {})
    return Instance(domain, reader.objects, frozenset(filter(facts.get, facts)), values, goal)


def read_goal(domain: Domain, objects: dict[str, set[str]], text: str) -> Formula:
    source = PddlSource.of(text if text.lstrip().startswith("(") else f"({text})", "goal")
    return FormulaReader(source, domain, objects).condition(source.parse("gd"), {})
