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
from llmguide.studies.resuming import Starts
from llmguide.studies.tasks import Task, calls_beside_planning, spec_of, uses_model

_SAMPLE = 24
_EPISODE_STEPS = 30
_RESULT_BYTES, _RECORDING_BYTES = 8000, 100_000


def estimate(tasks: Sequence[Task], total: int, starts: Starts) -> str:
    steps = sum(task.settings["steps"] for task in tasks) - starts.steps_done
    live = [task.settings for task in tasks if uses_model(task.settings) and not task.replies]
    planned = [settings for settings in live if calls_beside_planning(settings) is None]
    parts = [f"roughly {sum(map(_requests, planned)):,}, cached ones included"] if planned else []
    if caps := sum(calls_beside_planning(settings) or 0 for settings in live):
        parts.append(f"at most {caps:,} for roles")
    requests = ", and ".join(parts) or "none"
    unit = "Steps" if any(task.algorithm.axis for task in tasks) else "Env steps"
    line = f"Runs to do: {len(tasks):,} of {total:,}. {unit}: {steps:,}. Model calls: {requests}."
    return "\n".join([line, *starts.going_on])


def disk_estimate(tasks: Sequence[Task]) -> str:
    """From the size of an untrained model of each kind."""
    sizes: dict[object, int | None] = {}
    total, unknown = _RESULT_BYTES * len(tasks), 0
    for task in (task for task in tasks if task.keeps_model):
        if (kind := task.place[:3]) not in sizes:
            sizes[kind] = _saved_size(task)
        total, unknown = total + (sizes[kind] or 0), unknown + (sizes[kind] is None)
    total += _RECORDING_BYTES * sum(task.records for task in tasks)
    line = f"Disk: about {total / 1e6:,.1f} MB"
    line += f", and {unknown:,} models whose size is not known beforehand" * bool(unknown)
    return line + "." + " With keep_models = false, no model is kept." * bool(sizes)


def _saved_size(task: Task) -> int | None:
    settings = {key: value for key, value in task.settings.items() if key != "role"}
    algorithm = task.algorithm
    try:
        size = algorithm.saved_size(spec := spec_of(algorithm, settings, "cpu", None, False))
        # A run that a longer one can go on from keeps its last checkpoint too.
        return size and size * (1 if algorithm.why_not_continued(spec) else 2)
    except (Exception, SystemExit):  # The run will fail, and say why.
        return None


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
