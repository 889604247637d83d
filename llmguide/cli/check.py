"""`llmguide check` and `llmguide audit`."""

from __future__ import annotations

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from llmguide.cli import options as o
from llmguide.cli.text import say
from llmguide.core import Rejection

_LEGAL_SHOWN = 10


def check(
    domain: Annotated[Path, Argument(metavar="DOMAIN.pddl")],
    problem: Annotated[Path, Argument(metavar="PROBLEM.pddl")],
    plan: Annotated[Path, Argument(metavar="PLAN.txt")],
    as_json: o.Json = False,
) -> None:
    """Check a plan for a PDDL problem."""
    from llmguide.abstractions import read_pddl
    from llmguide.abstractions.pddl.plans import read_plan_file
    from llmguide.critics import PlanCritic

    task = read_pddl(domain, problem)
    lines = read_plan_file(plan, task.task.domain.actions)
    steps = [step for _, step in lines]
    verdict = PlanCritic().check(task, steps)
    if not isinstance(verdict, Rejection):
        cost = task.plan_cost(steps)
        record = {"valid": True, "steps": len(steps), "cost": cost}
        say(json.dumps(record) if as_json else f"Valid: {len(steps)} steps, cost {cost:g}.")
        return
    line = lines[verdict.step - 1][0] if verdict.action else None
    if as_json:
        say(json.dumps({"valid": False, "line": line, **asdict(verdict)}))
    else:
        place = f"{verdict.action}, on line {line}, fails" if line else "is missing"
        more = len(verdict.legal) - _LEGAL_SHOWN
        legal = " ".join(verdict.legal[:_LEGAL_SHOWN]) + f" and {more:,} more" * (more > 0)
        say(f"Invalid: step {verdict.step} {place}: {verdict.reason}.")
        say(f"Legal there: {legal or 'nothing'}.")
    raise Exit(1)


def audit(
    env_id: o.EnvId,
    abstraction: o.Abstraction = None,
    planner: Annotated[str, Option(metavar="SPEC", help="As in `plan`.")] = "search",
    gamma: float = 0.99,
    shaping: o.Shaping = "dense",
    start_discount: float = 0.5,
    steps: Annotated[int, Option(parser=o.count, metavar="N", help="Of random play.")] = 10_000,
    plans: Annotated[int, Option(help="Plans to try in the real env.")] = 3,
    seed: o.Seed = 0,
    as_json: o.Json = False,
) -> None:
    """Look for faults in an env's abstraction and shaping. It exits with 1 if it finds any."""
    given = {name: value for name, value in locals().items() if name not in ("env_id", "as_json")}
    from llmguide.envs.registry import create
    from llmguide.shaping.audit import audit as run_audit

    result = run_audit(create(env_id), **given)
    say(json.dumps({"ok": result.ok, **asdict(result)}) if as_json else str(result))
    if not result.ok:
        raise Exit(1)
