"""Stands in for a run's planner: it asks the model for guesses once, and plans by experience."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import cast

from llmguide.abstractions.described.graph import LearnedGraph
from llmguide.abstractions.described.guessing import guessed, shuffled
from llmguide.abstractions.described.knowledge import Knowledge
from llmguide.abstractions.described.names import Layout
from llmguide.abstractions.described.problem import DescribedProblem
from llmguide.abstractions.described.reporting import beliefs_of
from llmguide.abstractions.described.rules import Beliefs
from llmguide.core import InputError, Plan, Planner, PlanResult, Problem
from llmguide.planners.dialogue import Dialogue
from llmguide.planners.factory import NamedPlanner


@dataclass(eq=False)
class Shared:
    """What the envs of a run have in common.

    Attributes:
        given: The graph that the user gave, if there is one.
        knowledge: It is None until the first plan.
        source: Of the plans after the first.
    """

    sentence: str
    seed: int
    given: LearnedGraph | None
    knowledge: Knowledge | None = None
    source: str = "experience"


class LearningPlanner:
    def __init__(self, shared: Shared, planner: Planner) -> None:
        usual = isinstance(planner, NamedPlanner) and planner.level == "subgoals"
        if not usual or cast(NamedPlanner, planner).strategy not in ("guided", "shuffled"):
            raise InputError(
                "FromDescription plans by itself, and takes only guesses from the planner. Name a "
                'model, or "search" for none, with no level, and no strategy but "shuffled".'
            )
        self._shared, self._planner = shared, cast(NamedPlanner, planner)

    def plan(self, problem: Problem) -> PlanResult:
        shared, problem = self._shared, cast(DescribedProblem, problem)
        result = PlanResult(None, shared.source)
        if shared.knowledge is None:
            beliefs, result = self._first_beliefs(problem.agenda.layout)
            shared.knowledge = Knowledge(problem.agenda.layout, beliefs, shared.seed, problem.start)
        if shared.knowledge.layout != problem.agenda.layout:
            raise InputError("Envs that share a FromDescription must have the same variables.")
        shared.knowledge.learn(problem.news, problem.start)
        agenda, exploring = shared.knowledge.agenda, shared.knowledge.left_to_chance
        revised = DescribedProblem(shared.sentence, agenda, problem.start, (), exploring)
        return replace(result, plan=Plan(tuple(revised.waits_for)), problem=revised)

    def _first_beliefs(self, layout: Layout) -> tuple[Beliefs, PlanResult]:
        shared, planner = self._shared, self._planner
        if shared.given is not None:
            return beliefs_of(shared.given, layout), PlanResult(None, "graph")
        if planner.model is None:
            shared.source = "search"
            return Beliefs(), PlanResult(None, shared.source)
        guesses = guessed(dialogue := Dialogue(planner.model), shared.sentence, layout.names)
        result = dialogue.result(None, "")
        if planner.strategy == "shuffled":
            guesses = shuffled(guesses, len(layout.names), shared.seed + planner.seed)
            result = replace(result, source=f"{result.source}, shuffled")
        return Beliefs(guesses), result
