"""`llmguide plan`."""

from __future__ import annotations

import json
from typing import Annotated

import typer

from llmguide.cli.options import Json, flags
from llmguide.cli.text import note, say, transcript_lines
from llmguide.core import InputError
from llmguide.env_options import ShapingOptions
from llmguide.planners.factory import as_planner
from llmguide.planners.options import PlannerOptions
from llmguide.training.spec import RunOptions

_FLAGS = ("planner", "abstraction", "goal", *PlannerOptions.model_fields)


@flags(RunOptions, ShapingOptions, PlannerOptions, only=_FLAGS)
def plan(
    env_id: Annotated[str, typer.Argument(metavar="ENV_ID | DOMAIN.pddl")],
    problem: Annotated[str | None, typer.Argument(metavar="[PROBLEM.pddl]")] = None,
    as_json: Json = False,
    verbose: Annotated[bool, typer.Option("--verbose", help="Show the exchange.")] = False,
    **options: object,
) -> None:
    """Plan one episode of an env, or a PDDL problem, and check the plan."""
    run, task = RunOptions.among(options), ShapingOptions.among(options)
    built = as_planner(run.planner, PlannerOptions.among(options))
    if built is None:
        raise InputError("The planner 'none' makes no plans. Use 'search', or name a model.")
    from llmguide.cli.planned import plan_level, plan_pddl

    if problem is not None and not task.given():
        planned = plan_pddl(env_id, problem, built)
    elif problem is not None or env_id.lower().endswith(".pddl"):
        raise InputError(
            "For PDDL, name the domain and then the problem, with no --abstraction or --goal."
        )
    else:
        planned = plan_level(env_id, run.seed, built, task.abstraction, task.goal)
    if verbose:
        note("\n".join(transcript_lines(planned.result)))
    say(json.dumps(planned.record()) if as_json else "\n".join(planned.lines()))
    if planned.failure:
        note(f"No valid plan: {planned.failure.rstrip('.')}.")
        raise typer.Exit(1)
