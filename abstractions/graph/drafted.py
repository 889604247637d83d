"""An abstraction whose operators a language model writes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

import gymnasium as gym

from llmguide.abstractions.episodes import random_episodes
from llmguide.abstractions.graph.goals import ObservedGoal
from llmguide.abstractions.graph.observed import ObservedAbstraction, Scale, with_scale_arguments
from llmguide.abstractions.graph.operators import (
    Facts,
    Operator,
    RecordedPlay,
    plain_name,
    read_operators,
)
from llmguide.abstractions.graph.problem import Graph, Move
from llmguide.abstractions.user_functions import call
from llmguide.abstractions.wording import load_wording
from llmguide.arguments import check_functions, unknown, whole
from llmguide.core import (
    Cost,
    Event,
    GoalTest,
    InputError,
    LanguageModel,
    Message,
    NoPlanError,
    Record,
)
from llmguide.models import DEFAULT_MODEL, load_model
from llmguide.models.answers import answer_in

MAX_FACTS = 16


@dataclass(frozen=True)
class Draft:
    """The operators that a model wrote, and how they fared. A draft with no objections has passed.

    Attributes:
        operators: Those that random play did not refute.
        objections: What they still fail to explain, after the last reply.
        rounds: The replies that were asked for.
        env_steps: The steps of random play.
        cost: What was spent on the model.
        transcript: The replies and the objections, in order.
    """

    operators: tuple[Operator, ...]
    objections: tuple[str, ...]
    rounds: int
    env_steps: int
    cost: Cost
    transcript: tuple[Event, ...] = field(repr=False)


@with_scale_arguments
@dataclass(frozen=True)
class FromModel(Scale):
    """An abstraction whose rules a language model drafts, and random play then tests.

    The rules are operators: each names the facts that it needs, and those that it makes true or
    false. The keywords of `Scale` say how an operator relates to the env's steps and rewards.

    Args:
        description: The task's rules in words.
        facts: For each name, a function that tells from an observation whether the fact holds.
        goal: The name of the fact that must hold in the end, or a list of those that all must.
        model: A model, or its name as `load_model` takes it.
        rounds: The most replies to ask for. Each after the first meets one counter-example.
        steps: The steps of random play that drafts are tested against.
        reply_tokens: The length limit of one reply.
    """

    description: str
    facts: Mapping[str, Callable[[Any], bool]]
    goal: str | Sequence[str]
    model: str | LanguageModel = field(default=DEFAULT_MODEL, kw_only=True)
    rounds: int = field(default=16, kw_only=True)
    steps: int = field(default=2000, kw_only=True)
    reply_tokens: int = field(default=256, kw_only=True)
    costly = True

    def __post_init__(self) -> None:
        super().__post_init__()
        names = list(self.facts) if isinstance(self.facts, Mapping) else []
        distinct = {plain_name(name) for name in names if isinstance(name, str)} - {""}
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
        """Draft the operators, and return the abstraction that they give.

        Args:
            env: The env to read. The drafts are tested by random play in it.
            seed: The seed of that play.
        """
        draft = self.draft(env, seed)
        if draft.objections:
            objection = draft.objections[0].replace("\n", ". ")
            raise NoPlanError(
                f"The model's operators did not pass in {draft.rounds} rounds. "
                f"{objection}. Use a larger model or more rounds, or use FromPddl."
            )
        operators = [
            [each.name, sorted(each.needs), sorted(each.makes)] for each in draft.operators
        ]
        spent = {"env_steps": draft.env_steps, "cost": asdict(draft.cost)}
        return self.restore(env, {"operators": operators, **spent})

    def restore(self, env: gym.Env, learned: Record) -> ObservedAbstraction:
        """The abstraction that `bind` gave, with no play and no model.

        Args:
            env: The env to read.
            learned: That abstraction's attribute of this name, which a saved run keeps.
        """
        operators = [
            Operator(name, frozenset(map(tuple, needs)), frozenset(map(tuple, makes)))
            for name, needs, makes in learned["operators"]
        ]
        found = ObservedAbstraction(self, self._state, self._graph(operators).problem)
        found.env_steps, found.cost = learned["env_steps"], Cost(**learned["cost"])
        found.learned = learned
        return found

    def record(self, env: gym.Env, seed: int) -> RecordedPlay:
        """Play at random, and count the changes of the facts.

        Args:
            env: The env to play in. It is reset and stepped.
            seed: The seed of that play.
        """
        record = RecordedPlay()
        for episode in random_episodes(env, self._state, seed):
            record.add(episode)
            if record.steps.total() >= self.steps:
                break
        return record

    def draft(self, env: gym.Env, seed: int = 0) -> Draft:
        """Ask for all the operators, and then for one to meet each objection from random play.

        A first operator is kept only if play bears it out. One that is asked for, to reach a fact
        that play never did, is taken on trust.

        Args:
            env: The env to play at random in. It is reset and stepped.
            seed: The seed of that play.
        """
        record, model = self.record(env, seed), load_model(self.model)
        written: list[Operator] = []
        events: list[Event] = []
        asked, cost, request, cut_off = set(), Cost(), "", 0
        while True:
            reply = model.complete(self._chat(request), max_tokens=self.reply_tokens)
            asked.add(request)
            cost += reply.cost
            events.append(Event("model", reply.text))
            cut_off += (answer := answer_in(reply)) is None
            found = read_operators(answer or "", self.facts)
            trusted = found[:1] if request.startswith("No operator") else []
            written += [
                each for each in found if each in trusted or any(record.uses(each).values())
            ]
            objections = list(record.objections(written, self._wanted))
            request = next((each for each in objections if each not in asked), "")
            if not request or len(asked) == self.rounds:
                break
            events.append(Event("critic", request))
        if objections and cut_off:
            cut = f"{cut_off} replies were cut off at {self.reply_tokens} tokens, and not read"
            objections[0] += f"\n{cut}. Raise reply_tokens"
        sound = tuple(each for each in dict.fromkeys(written) if record.refuted_in(each) is None)
        return Draft(
            sound, tuple(objections), len(asked), record.steps.total(), cost, tuple(events)
        )

    def _chat(self, objection: str) -> list[Message]:
        """Each repair is a chat of its own. Given the whole exchange, small models parrot it."""
        wording = load_wording("graph", "repairs" if objection else "operators")
        messages: list[Message] = [{"role": "system", "content": wording.rules}]
        for task, lines in wording.examples:
            messages.append({"role": "user", "content": task})
            messages.append({"role": "assistant", "content": "\n".join(lines)})
        task = f"{self.description}\nFacts: {', '.join(self.facts)}\n{objection}"
        return [*messages, {"role": "user", "content": task.strip()}]

    def goal_test(self) -> GoalTest:
        return ObservedGoal(self._at_goal)

    def _at_goal(self, obs: object) -> bool:
        return self._wanted <= self._state(obs)

    def _state(self, obs: object) -> Facts:
        return frozenset(name for name, holds in self.facts.items() if call(name, holds, obs))

    def _graph(self, operators: Sequence[Operator]) -> Graph:
        named: dict[str, Operator] = {}
        for each in operators:
            named[f"{each.name} ({len(named) + 1})" if each.name in named else each.name] = each
        return Graph(self.description, partial(_moves, named), self._wanted.issubset, self._words)

    def _words(self, state: Facts) -> str:
        wanted = ", ".join(sorted(self._wanted - state))
        return f"True now: {', '.join(sorted(state)) or 'nothing'}. Still wanted: {wanted}."


def _moves(operators: Mapping[str, Operator], state: Facts) -> dict[str, Move]:
    results = ((name, each.after(state)) for name, each in operators.items())
    return {name: Move(after) for name, after in results if after is not None}
