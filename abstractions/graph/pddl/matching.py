"""Finds the arguments for which an action's plain preconditions are among some facts."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import product

from llmguide.abstractions.graph.pddl.model import Action, Atom, Types, conjuncts
from llmguide.core import InputError

MAX_ACTIONS = 200_000
MAX_PARTIAL = 1_000_000

Row = tuple[str, ...]


def too_large(what: str, limit: int) -> InputError:
    return InputError(
        f"Grounding needs over {limit:,} {what}, which is the limit. Use fewer objects or "
        "parameters, or narrow them with types."
    )


def by_predicate(facts: Iterable[Atom]) -> dict[str, list[Row]]:
    tables = defaultdict(list)
    for name, terms in facts:
        tables[name].append(terms)
    return tables


def matches(
    action: Action, tables: dict[str, list[Row]], members: Callable[[Types], Sequence[str]]
) -> Iterator[Row]:
    """A hash join, which takes next the atom that adds the fewest rows for each one so far."""
    atoms = [c for c in conjuncts(action.precondition) if isinstance(c, Atom) and c.name != "="]
    allowed = {name: set(members(types)) for name, types in action.parameters}
    pending = [_relation(atom, tables[atom.name], allowed) for atom in atoms]
    if not all(rows for _, rows in pending):
        return
    columns: list[str] = []
    rows: list[Row] = [()]
    while pending and rows:
        indexed = [_index(names, table, columns) for names, table in pending]
        best = min(range(len(pending)), key=lambda n: len(pending[n][1]) / len(indexed[n][1]))
        (names, _), (shared, index) = pending.pop(best), indexed[best]
        groups = [index.get(tuple([row[n] for n in shared]), ()) for row in rows]
        if sum(map(len, groups)) > MAX_PARTIAL:
            raise too_large(f"partial matches for {action.name}", MAX_PARTIAL)
        rows = [row + new for row, group in zip(rows, groups, strict=True) for new in group]
        columns += [name for name in names if name not in columns]
    if not rows:
        return
    free = {name: members(types) for name, types in action.parameters if name not in columns}
    if len(rows) * math.prod(map(len, free.values())) > MAX_ACTIONS:
        raise too_large("actions", MAX_ACTIONS)
    order = [[*columns, *free].index(name) for name, _ in action.parameters]
    for row, rest in product(rows, product(*free.values())):
        values = row + rest
        yield tuple([values[n] for n in order])


def _relation(
    atom: Atom, table: list[Row], allowed: dict[str, set[str]]
) -> tuple[list[str], list[Row]]:
    """The atom's variables, and their values in the rows that fit its constants and types."""
    names = [term for term in dict.fromkeys(atom.terms) if term in allowed]
    for place, term in enumerate(atom.terms):
        first, fitting = atom.terms.index(term), allowed.get(term, (term,))
        table = [row for row in table if row[place] in fitting and row[place] == row[first]]
    if len(names) < len(atom.terms):
        places = [atom.terms.index(name) for name in names]
        table = [tuple([row[n] for n in places]) for row in table]
    return names, table


def _index(
    names: list[str], table: list[Row], columns: list[str]
) -> tuple[list[int], dict[Row, list[Row]]]:
    old = [n for n, name in enumerate(names) if name in columns]
    new = [n for n, name in enumerate(names) if name not in columns]
    index = defaultdict(list)
    for row in table:
        index[tuple([row[n] for n in old])].append(tuple([row[n] for n in new]))
    return [columns.index(names[n]) for n in old], index
