"""`llmguide check` and `llmguide audit`."""

from __future__ import annotations

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from llmguide.cli.options import EnvId, Json, flags, step_count
from llmguide.cli.text import note, say
from llmguide.core import Rejection
from llmguide.env_options import ShapingOptions
from llmguide.training.on_policy import OnPolicyOptions
from llmguide.training.spec import RunOptions

_SHOWN = 10


def check(
    domain: Annotated[Path, Argument(metavar="DOMAIN.pddl")],
    problem: Annotated[Path, Argument(metavar="PROBLEM.pddl")],
    plan: Annotated[Path, Argument(metavar="PLAN.txt")],
    as_json: Json = False,
) -> None:
    """Check a plan for a PDDL problem."""
    from llmguide.abstractions import read_pddl
    from llmguide.abstractions.graph.pddl.plans import read_plan_file
    from llmguide.critics import PlanCritic

    task = read_pddl(domain, problem)
    lines, unread = read_plan_file(plan, task.task.domain.actions, task.task.instance.objects)
    if unread:
        shown = ", ".join(f"line {number}" for number in unread[:_SHOWN])
        note(f"Not read as steps: {shown}{_more(len(unread))}.")
    steps = [step for _, step in lines]
    verdict = PlanCritic().check(task, steps)
    if not isinstance(verdict, Rejection):
        cost = task.plan_cost(steps)
        record = {"valid": True, "steps": len(steps), "cost": cost, "passed_over": unread}
        say(json.dumps(record) if as_json else f"Valid: {len(steps)} steps, cost {cost:g}.")
        return
    line = lines[verdict.step - 1][0] if verdict.action else None
    if as_json:
        say(json.dumps({"valid": False, "line": line, **asdict(verdict), "passed_over": unread}))
    else:
        place = f"{verdict.action}, on line {line}, fails" if line else "is missing"
        legal = " ".join(verdict.legal[:_SHOWN]) + _more(len(verdict.legal))
        say(f"Invalid: step {verdict.step} {place}: {verdict.reason}.")
        say(f"Legal there: {legal or 'nothing'}.")
    raise Exit(1)


def _more(count: int) -> str:
    return f" and {count - _SHOWN:,} more" * (count > _SHOWN)


@flags(
    RunOptions,
    ShapingOptions,
    OnPolicyOptions,
    only=("abstraction", "gamma", "shaping", "success", "start_discount", "seed"),
)
def audit(
    env_id: EnvId,
    planner: Annotated[str, Option(metavar="SPEC", help="As in `plan`.")] = "search",
    steps: Annotated[int, Option(parser=step_count, metavar="N", help="Of random play.")] = 10_000,
    plans: Annotated[int, Option(help="Plans to try in the real env.")] = 3,
    as_json: Json = False,
    **options: object,
) -> None:
    """Look for faults in an env's abstraction and shaping. It exits with 1 if it finds any."""
    from llmguide.envs.sources import create
    from llmguide.shaping.audit import audit as run_audit

    result = run_audit(create(env_id), planner, steps=steps, plans=plans, **options)  # type: ignore[arg-type]
    say(json.dumps({"ok": result.ok, **asdict(result)}) if as_json else str(result))
    if not result.ok:
        raise Exit(1)
