"""An abstraction from a PDDL domain, a goal, and the facts of an observation."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import gymnasium as gym

from llmguide.abstractions.graph.goals import ObservedGoal
from llmguide.abstractions.graph.observed import (
    MAX_PROBLEMS,
    ObservedAbstraction,
    ObservedState,
    Scale,
    with_scale_arguments,
)
from llmguide.abstractions.graph.pddl.grounding import GroundTask
from llmguide.abstractions.graph.pddl.model import Atom, Domain, Instance, types_text
from llmguide.abstractions.graph.pddl.problem import PddlProblem
from llmguide.abstractions.graph.pddl.reader import PathOrText, read_domain, read_goal
from llmguide.abstractions.user_functions import call
from llmguide.arguments import check_functions, unknown
from llmguide.core import GoalTest, InputError

Fact = str | Sequence[object]


@with_scale_arguments
@dataclass(frozen=True)
class FromPddl(Scale):
    """An abstraction from a PDDL domain, a goal, and the facts that hold in an observation.

    The keywords of `Scale` say how a PDDL action relates to the env's steps and rewards.

    Args:
        domain: The path of the domain's file, or its text.
        goal: A PDDL condition, such as "(and (open door) (not (holding key)))".
        facts: A function from an observation to all that is true in it, each as "(holding key)" or
            ("holding", "key"). Facts that no action changes are read only as an episode starts.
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

    def bind(self, env: gym.Env, seed: int) -> ObservedAbstraction:
        """Read the domain, and return the abstraction that it gives.

        Args:
            env: Unused, since `facts` reads only observations.
            seed: Unused, since nothing is drawn.
        """
        return _PddlAbstraction(self, self._domain)

    def goal_test(self) -> GoalTest:
        reader = _PddlAbstraction(self, self._domain)
        return ObservedGoal(reader.at_goal, reader.ground)


class _PddlAbstraction(ObservedAbstraction):
    _current: PddlProblem

    def __init__(self, route: FromPddl, domain: Domain) -> None:
        self.scale, self._route, self._domain = route, route, domain
        self.paths, self.notes = {}, {}
        self._objects = dict(domain.constants)
        for name, kind in route.objects.items():
            if str(kind).lower() not in domain.above:
                raise unknown("type", kind, domain.above)
            self._objects[str(name).lower()] = domain.above[kind.lower()]
        self._atoms: dict[Fact, Atom] = {}
        self._known: dict[frozenset[Atom], tuple[PddlProblem, dict[Atom, int]]] = {}

    def ground(self, obs: object = None) -> PddlProblem:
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

    def observe(self, obs: object = None) -> ObservedState:
        state, task = 0, self._current.task
        for fact in self._facts(obs):
            if fact not in self._bits:
                _check_types(fact, self._domain, task.instance.objects)
                self._bits[fact] = task.state([fact])
            state |= self._bits[fact]
        return ObservedState(state, obs)

    def at_goal(self, obs: object) -> bool:
        return self._current.is_goal(self.observe(obs).state)

    def _facts(self, obs: object) -> list[Atom]:
        def listed(obs: object) -> list[Fact]:
            found = self._route.facts(obs)
            if isinstance(found, str):
                raise TypeError("it gave one text, and not a list of facts")
            return [fact if isinstance(fact, str) else tuple(fact) for fact in found]

        return [self._atoms.get(fact) or self._read(fact) for fact in call("facts", listed, obs)]

    def _read(self, fact: Fact) -> Atom:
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
                f"In the fact {fact}, {term} is not a known {types_text(types)}. "
                f'Fix the fact, or pass objects={{"{term}": "{min(types)}"}}.'
            )
