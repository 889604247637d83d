"""An abstraction whose operators a language model writes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym

from llmguide.abstractions.episodes import random_episodes
from llmguide.abstractions.graph.operators import Facts, Operator, Record, plain, read_operators
from llmguide.abstractions.graph.problem import Graph, Move
from llmguide.abstractions.observed import ObservedAbstraction, Scale, call, check_functions
from llmguide.abstractions.wording import load_wording
from llmguide.core import (
    BudgetError,
    Cost,
    Event,
    InputError,
    LanguageModel,
    Message,
    NoPlanError,
    unknown,
    whole,
)
from llmguide.models import DEFAULT_MODEL, load_model

MAX_FACTS = 16
_OBJECTIONS_SHOWN = 3


@dataclass(frozen=True)
class Draft:
    """`objections` are those to the last reply, so a draft with none has passed."""

    operators: tuple[Operator, ...]
    objections: tuple[str, ...]
    rounds: int
    env_steps: int
    cost: Cost
    transcript: tuple[Event, ...] = field(repr=False)


@dataclass(frozen=True)
class FromModel(Scale):
    """It also takes `Scale`'s keywords.

    Args:
        description: The task's rules in words.
        facts: For each name, a function that tells from an observation whether the fact holds.
        goal: The facts that must all hold in the end.
        model: A model, or its name as `planner` takes it.
        rounds: The most replies to ask for. Each one after the first has seen counter-examples.
        steps: The random steps that drafts are held against.
        reply_tokens: The length limit of one reply.
    """

    description: str
    facts: Mapping[str, Callable[[Any], bool]]
    goal: str | Sequence[str]
    model: str | LanguageModel = field(default=DEFAULT_MODEL, kw_only=True)
    rounds: int = field(default=4, kw_only=True)
    steps: int = field(default=2000, kw_only=True)
    reply_tokens: int = field(default=256, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        names = list(self.facts) if isinstance(self.facts, Mapping) else []
        distinct = {plain(name) for name in names if isinstance(name, str)} - {""}
        if not 1 <= len(names) == len(distinct) <= MAX_FACTS:
            raise InputError(
                f"facts must be a dict of 1 to {MAX_FACTS} distinct names to functions."
            )
        check_functions(**self.facts)
        for name in self._wanted - self.facts.keys() if self._wanted else [""]:
            raise unknown("goal fact", name, names)
        for name in ("rounds", "steps", "reply_tokens"):
            whole(name, getattr(self, name), 1, 10**7)

    @property
    def _wanted(self) -> Facts:
        return frozenset([self.goal] if isinstance(self.goal, str) else self.goal)

    def bind(self, env: gym.Env, seed: int) -> ObservedAbstraction:
        draft = self.draft(env, seed)
        if draft.objections:
            raise NoPlanError(
                f"The model's operators did not pass in {draft.rounds} rounds. "
                f"{draft.objections[0]} Use a larger model or more rounds, or use FromPddl."
            )
        found = ObservedAbstraction(self, self._state, self._graph(draft.operators).problem)
        found.env_steps, found.cost = draft.env_steps, draft.cost
        return found

    def draft(self, env: gym.Env, seed: int = 0) -> Draft:
        """Record random play, and ask until the operators explain it and reach the goal."""
        record = Record(list(self.facts))
        for episode in random_episodes(env, self._state, seed):
            record.add(episode)
            if record.steps.total() >= self.steps:
                break
        model, messages = load_model(self.model), self._opening()
        kept: list[Operator] = []
        events: list[Event] = []
        cost, rounds = Cost(), 0
        while True:
            try:
                reply = model.complete(messages, max_tokens=self.reply_tokens)
            except BudgetError as error:
                operators, objections = kept, [f"{str(error).rstrip('.')}."]
                break
            cost, rounds = cost + reply.cost, rounds + 1
            text = reply.text.rpartition("\n")[0] if reply.cut_off else reply.text
            written, strange = read_operators(text, self.facts)
            refuted = {each: record.refutation(each) for each in (*kept, *written)}
            operators = [each for each, reason in refuted.items() if not reason]
            objections = list(self._faults(record, operators))
            events.append(Event("model", reply.text))
            if not objections:
                break
            objections[:0] = [*filter(None, refuted.values())][:1]
            objections += [f'"{name}" is not one of the facts.' for name in strange[:1]]
            request = " ".join(objections[:_OBJECTIONS_SHOWN]) + "\nWrite all the operators again."
            events.append(Event("critic", request))
            if rounds == self.rounds:
                break
            kept = [each for each in operators if any(record.uses(each).values())]
            said = "\n".join(map(str, dict.fromkeys(written))) or reply.text[:200]
            messages += [
                {"role": "assistant", "content": said},
                {"role": "user", "content": request},
            ]
        steps = record.steps.total()
        return Draft(tuple(operators), tuple(objections), rounds, steps, cost, tuple(events))

    def _opening(self) -> list[Message]:
        wording = load_wording("graph", "operators")
        messages: list[Message] = [{"role": "system", "content": wording.rules}]
        for task, lines in wording.examples:
            messages.append({"role": "user", "content": task})
            messages.append({"role": "assistant", "content": "\n".join(lines)})
        task = f"{self.description}\nFacts: {', '.join(self.facts)}"
        return [*messages, {"role": "user", "content": task}]

    def _faults(self, record: Record, operators: list[Operator]) -> Iterator[str]:
        yield from record.unexplained(operators)
        for start in record.starts:
            seen, queue = {start}, [start]
            for state in queue:
                for operator in operators:
                    if (after := operator.after(state)) is not None and after not in seen:
                        seen.add(after)
                        queue.append(after)
            if not any(self._wanted <= state for state in seen):
                wanted = ", ".join(sorted(self._wanted))
                yield f"No operators lead to {wanted} from: {record.said(start)}."
                return

    def _state(self, obs: Any) -> Facts:
        return frozenset(name for name, holds in self.facts.items() if call(name, holds, obs))

    def _graph(self, operators: Sequence[Operator]) -> Graph:
        named: dict[str, Operator] = {}
        for each in operators:
            named[f"{each.name} ({len(named) + 1})" if each.name in named else each.name] = each

        def moves(state: Facts) -> dict[str, Move]:
            results = ((name, each.after(state)) for name, each in named.items())
            return {name: Move(after) for name, after in results if after is not None}

        def describe(state: Facts) -> str:
            wanted = ", ".join(sorted(self._wanted - state))
            return f"True now: {', '.join(sorted(state)) or 'nothing'}. Still wanted: {wanted}."

        return Graph(self.description, moves, self._wanted.issubset, describe)
