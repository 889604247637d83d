"""What a study is about to cost."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

from llmguide.abstractions.binding import free_abstraction
from llmguide.core import Record
from llmguide.envs.sources import create
from llmguide.planners import make_planner
from llmguide.planners.factory import MODEL_NODES
from llmguide.planners.library import PlanLibrary
from llmguide.studies.jobs import Task, calls_beside_planning, uses_model

_SAMPLE = 24
_EPISODE_STEPS = 30


def estimate(tasks: Sequence[Task], total: int) -> str:
    steps = sum(task.settings["steps"] for task in tasks)
    live = [task.settings for task in tasks if uses_model(task.settings) and not task.replies]
    planned = [settings for settings in live if calls_beside_planning(settings) is None]
    parts = [f"roughly {sum(map(_requests, planned)):,}, cached ones included"] if planned else []
    if caps := sum(calls_beside_planning(settings) or 0 for settings in live):
        parts.append(f"at most {caps:,} for roles")
    requests = ", and ".join(parts) or "none"
    unit = "Steps" if any(task.algorithm.axis for task in tasks) else "Env steps"
    return f"Runs to do: {len(tasks):,} of {total:,}. {unit}: {steps:,}. Model calls: {requests}."


def _requests(settings: Record) -> int:
    """One for each step of each plan that reuse does not cover, if episodes are short."""
    planner = settings["planner"]
    strategy = planner.get("strategy")
    reuse = planner.get("reuse", True) and strategy != "unchecked"
    route, goal = map(settings["options"].get, ("abstraction", "goal"))
    try:
        costs = _sample(settings["env"], route, goal, reuse and planner.get("level") != "actions")
    except SystemExit:  # The run will fail, and say why.
        return 0
    if strategy in ("repair", "unchecked"):
        costs = tuple(min(cost, 1) for cost in costs)
    levels = min(settings["steps"] // _EPISODE_STEPS, settings["options"].get("levels", 0))
    later = 2 * sum(costs[_SAMPLE // 2 :]) * max(levels - _SAMPLE, 0) // _SAMPLE
    return min(sum(costs) + later, planner.get("max_calls", 10**15))


@cache
def _sample(env_id: str, abstraction: str | None, goal: str | None, reuse: bool) -> tuple[int, ...]:
    """The nodes that `search` takes on each of a few levels. A graph yet to be made takes all."""
    env, costs = create(env_id, goal), []
    if (reader := free_abstraction(env, abstraction)) is None:
        return (MODEL_NODES,)
    search = make_planner("search", max_nodes=MODEL_NODES)
    planner = PlanLibrary(search) if reuse else search
    for seed in range(_SAMPLE):
        obs, _ = env.reset(seed=seed)
        costs.append(planner.plan(reader.ground(obs)).nodes)
    return tuple(costs)
