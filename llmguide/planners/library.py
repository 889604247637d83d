"""Reuses checked plans on later levels."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence

from llmguide.core import CheckedPlan, Liftable, Planner, PlanResult, Problem, State, Violation
from llmguide.planners.shortening import checked_plan

MAX_TEMPLATES = 256
MAX_REPEATS = 10_000
_TRIES_PER_STEP = 8

Template = tuple[Hashable, ...]


class PlanLibrary:
    """Tries earlier plans, with objects swapped by role, before it asks `inner`.

    The critic checks each again. The shortest is tried first, and among equals the oldest, so a
    run repeats exactly. Once the library is full, it learns no more.
    """

    def __init__(self, inner: Planner) -> None:
        self.inner = inner
        self._templates: list[Template] = []

    def plan(self, problem: Problem) -> PlanResult:
        if not isinstance(problem, Liftable):
            return self.inner.plan(problem)
        parts = {part for template in self._templates for part in template}
        bindings = {part: problem.bind(part) for part in parts}
        for template in self._templates:
            if plan := _fit_template(problem, template, bindings):
                return PlanResult(plan, "library")
        result = self.inner.plan(problem)
        if isinstance(result.plan, CheckedPlan) and len(self._templates) < MAX_TEMPLATES:
            template = tuple(map(problem.lift, result.plan.steps))
            if template not in self._templates:
                self._templates = sorted([*self._templates, template], key=len)
        return result


class PlanCache:
    """For problems with no roles: gives the same plan, as from `source`, to the same problem."""

    def __init__(self, inner: Planner, source: str) -> None:
        self.inner, self._source = inner, source
        self._plans: dict[str, tuple[str, ...]] = {}

    def plan(self, problem: Problem) -> PlanResult:
        if hasattr(problem, "lift"):
            return self.inner.plan(problem)
        steps = self._plans.get(problem.fingerprint)
        if steps is not None and (plan := checked_plan(problem, steps)):
            return PlanResult(plan, self._source)
        result = self.inner.plan(problem)
        if result.plan and len(self._plans) < MAX_REPEATS:
            self._plans[problem.fingerprint] = result.plan.steps
        return result


def _fit_template(
    problem: Problem, template: Template, bindings: Mapping[Hashable, Sequence[str]]
) -> CheckedPlan | None:
    if not all(bindings[part] for part in template):
        return None
    tries = _TRIES_PER_STEP * len(template)

    def paths(state: State, steps: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
        nonlocal tries
        if len(steps) == len(template):
            yield steps
            return
        for action in bindings[template[len(steps)]]:
            following = problem.apply(state, action)
            if tries > 0 and not isinstance(following, Violation):
                tries -= 1
                yield from paths(following, (*steps, action))

    return next(
        filter(None, (checked_plan(problem, steps) for steps in paths(problem.initial, ()))), None
    )
