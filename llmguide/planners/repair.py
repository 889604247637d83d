"""Asks for a whole plan, and for it again with each objection of the critic."""

from __future__ import annotations

from dataclasses import dataclass

from llmguide.core import CheckedPlan, Message, PlanResult, Problem
from llmguide.critics import PlanCritic
from llmguide.planners import prompts
from llmguide.planners.dialogue import Dialogue, PlanningModel

ROUNDS = 5


def first_request(problem: Problem) -> list[Message]:
    question = prompts.fill("plan_question", situation=problem.describe(problem.initial))
    opening = prompts.chat_opening(problem.wording, whole_plan=True)
    return [*opening, {"role": "user", "content": question}]


@dataclass(frozen=True)
class Repair:
    """Plans in one chat, which grows by a plan and an objection with each try."""

    planning_model: PlanningModel
    max_tries: int = ROUNDS

    def plan(self, problem: Problem) -> PlanResult:
        return Dialogue(self.planning_model).attempt(self._converse, problem)

    def _converse(self, problem: Problem, dialogue: Dialogue) -> CheckedPlan | str:
        messages = first_request(problem)
        for _ in range(self.max_tries):
            text, steps = dialogue.ask(messages, problem, problem.initial)
            if steps:
                verdict = PlanCritic().check(problem, steps)
                if isinstance(verdict, CheckedPlan):
                    return verdict
                objection = str(verdict)
                retry = prompts.fill("plan_retry", objection=objection)
            else:
                legal = problem.actions(problem.initial)
                objection = retry = prompts.fill("plan_unreadable", legal=legal)
            dialogue.add_objection(objection)
            said = prompts.numbered(steps) or text[:200]
            messages.append({"role": "assistant", "content": said})
            messages.append({"role": "user", "content": retry})
        return f"the critic refused all {self.max_tries} of the model's plans"
