"""MEDIC's loop: one step a call, each checked only for being legal (Bhambri et al., 2024)."""

from __future__ import annotations

from dataclasses import dataclass

from llmguide.core import CheckedPlan, Message, PlanResult, Problem, Rejection, State
from llmguide.critics import PlanCritic
from llmguide.planners import prompts
from llmguide.planners.dialogue import Dialogue, PlanningModel
from llmguide.planners.shortening import without_loops

BUDGETS = {"actions": (30, 10), "subgoals": (20, 5)}
"""MEDIC's limits on the steps of a plan, and on the tries at each."""


def ask_for_step(
    dialogue: Dialogue, problem: Problem, state: State, question: str, tries: int, number: int = 1
) -> str | None:
    """A legal step, or None after `tries` replies. Each retry brings the critic's objection."""
    opening = prompts.chat_opening(problem.wording, whole_plan=False)
    messages: list[Message] = [*opening, {"role": "user", "content": question}]
    refused: list[str] = []
    for _ in range(tries):
        text, steps = dialogue.ask(messages, problem, state)
        if not steps:
            objection = retry = prompts.fill("step_unreadable", legal=problem.actions(state))
        else:
            verdict = PlanCritic().step(problem, state, number, steps[0])
            if not isinstance(verdict, Rejection):
                return steps[0]
            refused.append(steps[0])
            objection = str(verdict)
            retry = prompts.fill("step_retry", objection=objection, refused=refused)
        dialogue.add_objection(objection)
        said = steps[0] if steps else text[:200]
        messages = [*opening, *prompts.exchange(question, said), {"role": "user", "content": retry}]
    return None


@dataclass(frozen=True)
class Stepwise:
    """There is no backtracking. Loops count against the budget, and are cut from the plan."""

    planning_model: PlanningModel
    max_steps: int | None = None
    max_tries: int | None = None

    def plan(self, problem: Problem) -> PlanResult:
        return Dialogue(self.planning_model).attempt(self._converse, problem)

    def _converse(self, problem: Problem, dialogue: Dialogue) -> CheckedPlan | str:
        max_steps, tries = BUDGETS[problem.level]
        max_steps, tries = self.max_steps or max_steps, self.max_tries or tries
        state = problem.initial
        steps: list[str] = []
        while not problem.is_goal(state):
            if len(steps) == max_steps:
                return f"{max_steps} steps did not reach the goal"
            question = prompts.fill("step_question", situation=problem.describe(state))
            if steps:
                question = prompts.fill("step_last", step=steps[-1], question=question)
            dialogue.nodes += 1
            step = ask_for_step(dialogue, problem, state, question, tries, len(steps) + 1)
            if step is None:
                return f"{tries} tries gave no legal step {len(steps) + 1}"
            steps.append(step)
            state = problem.apply(state, step)
        verdict = PlanCritic().check(problem, without_loops(problem, steps))
        return verdict if isinstance(verdict, CheckedPlan) else str(verdict)
