"""An abstraction from a PDDL domain, a goal, and the facts of an observation."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from llmguide.abstractions.observed import (
    MAX_PROBLEMS,
    ObservedAbstraction,
    ObservedState,
    Scale,
    call,
    check_functions,
)
from llmguide.abstractions.pddl.grounding import GroundTask
from llmguide.abstractions.pddl.model import Atom, Domain, Instance, written_types
from llmguide.abstractions.pddl.problem import PddlProblem
from llmguide.abstractions.pddl.reader import PathOrText, read_domain, read_goal
from llmguide.arguments import unknown
from llmguide.core import InputError

Fact = str | Sequence[object]


@dataclass(frozen=True)
class FromPddl(Scale):
    """It also takes `Scale`'s keywords.

    Args:
        domain: A path, or the text itself.
        goal: A condition, such as "(and (open door) (not (holding key)))".
        facts: From an observation, all that is true, each as "(holding key)" or ("holding", "key").
            Facts that no action changes are read at the start of each episode only.
        objects: The type of each object that the first facts of an episode may not mention.
    """

    domain: PathOrText
    goal: str
    facts: Callable[[Any], Iterable[Fact]]
    objects: Mapping[str, str] = field(default_factory=dict, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_functions(facts=self.facts)
        if not (isinstance(self.goal, str) and isinstance(self.objects, Mapping)):
            raise InputError('goal must be a text, and objects a dict such as {"key0": "key"}.')

    @cached_property
    def _domain(self) -> Domain:
        return read_domain(self.domain)

    def bind(self, env: Any, seed: int) -> ObservedAbstraction:
        return _PddlAbstraction(self, self._domain)


class _PddlAbstraction(ObservedAbstraction):
    _current: PddlProblem

    def __init__(self, route: FromPddl, domain: Domain) -> None:
        self.scale, self._route, self._domain = route, route, domain
        self._objects = dict(domain.constants)
        for name, kind in route.objects.items():
            if str(kind).lower() not in domain.above:
                raise unknown("type", kind, domain.above)
            self._objects[str(name).lower()] = domain.above[kind.lower()]
        self._atoms: dict[Any, Atom] = {}
        self._known: dict[frozenset[Atom], tuple[PddlProblem, dict[Atom, int]]] = {}

    def ground(self, obs: Any = None) -> PddlProblem:
        facts = frozenset(self._facts(obs))
        if facts not in self._known:
            if len(self._known) == MAX_PROBLEMS:
                self._known.clear()
            objects = self._objects_of(facts)
            goal = read_goal(self._domain, objects, self._route.goal)
            task = GroundTask(Instance(self._domain, objects, facts, {}, goal))
            self._known[facts] = PddlProblem(task, facts), {}
        self._current, self._bits = self._known[facts]
        return self._current

    def observe(self, obs: Any = None) -> ObservedState:
        state, task = 0, self._current.task
        for fact in self._facts(obs):
            if fact not in self._bits:
                _check_types(fact, self._domain, task.instance.objects)
                self._bits[fact] = task.state([fact])
            state |= self._bits[fact]
        return ObservedState(state, obs)

    def _facts(self, obs: Any) -> list[Atom]:
        def listed(obs: Any) -> list[Any]:
            found = self._route.facts(obs)
            if isinstance(found, str):
                raise TypeError("it gave one text, and not a list of facts")
            return [fact if isinstance(fact, str) else tuple(fact) for fact in found]

        return [self._atoms.get(fact) or self._read(fact) for fact in call("facts", listed, obs)]

    def _read(self, fact: Any) -> Atom:
        text = fact if isinstance(fact, str) else " ".join(map(str, fact))
        name, *terms = text.lower().strip("() ").split() or [""]
        if name not in self._domain.predicates:
            raise InputError(
                f"In the fact {fact!r}: {unknown('predicate', name, self._domain.predicates)}"
            )
        if len(terms) != (count := len(self._domain.predicates[name])):
            raise InputError(
                f"The fact {fact!r} has {len(terms)} arguments, and {name} takes {count}."
            )
        return self._atoms.setdefault(fact, Atom(name, tuple(terms)))

    def _objects_of(self, facts: frozenset[Atom]) -> dict[str, set[str]]:
        """An object that is not declared has the types that its facts ask for."""
        found: dict[str, set[str]] = {}
        for fact in facts:
            for term, types in zip(fact.terms, self._domain.predicates[fact.name], strict=True):
                above = (self._domain.above[each] for each in types)
                found[term] = found.get(term, set()) | set.intersection(*above)
        objects = found | self._objects
        for fact in sorted(facts):
            _check_types(fact, self._domain, objects)
        return objects


def _check_types(fact: Atom, domain: Domain, objects: Mapping[str, set[str]]) -> None:
    for term, types in zip(fact.terms, domain.predicates[fact.name], strict=True):
        if not objects.get(term, set()) & types:
            raise InputError(
                f"In the fact {fact}, {term} is not a known {written_types(types)}. "
                f'Fix the fact, or pass objects={{"{term}": "{min(types)}"}}.'
            )
