"""`llmguide plan`."""

from __future__ import annotations

import json
from typing import Annotated

import typer

from llmguide.cli import options as o
from llmguide.cli.text import note, say, transcript_lines
from llmguide.core import InputError


def plan(
    env_id: Annotated[str, typer.Argument(metavar="ENV_ID | DOMAIN.pddl")],
    problem: Annotated[str | None, typer.Argument(metavar="[PROBLEM.pddl]")] = None,
    abstraction: o.Abstraction = None,
    seed: o.Seed = 0,
    planner: o.PlannerName = None,
    as_json: o.Json = False,
    verbose: Annotated[bool, typer.Option("--verbose", help="Show the exchange.")] = False,
    goal: o.Goal = None,
    strategy: o.Strategy = "guided",
    level: o.Level = "subgoals",
    max_nodes: o.MaxNodes = None,
    reply_tokens: o.ReplyTokens = 256,
    cache: o.Cache = True,
    transcript: o.Transcript = None,
    timeout: o.Timeout = 60.0,
    max_calls: o.MaxCalls = None,
    max_tokens: o.MaxTokens = None,
    max_seconds: o.MaxSeconds = None,
    device: o.Device = "auto",
) -> None:
    """Plan one episode of an env, or a PDDL problem, and check the plan."""
    built = o.planner_from(locals())
    if built is None:
        raise InputError("The planner 'none' makes no plans. Use 'search', or name a model.")
    from llmguide.cli.planned import plan_level, plan_pddl

    if problem is not None and abstraction is None and goal is None:
        planned = plan_pddl(env_id, problem, built)
    elif problem is not None or env_id.lower().endswith(".pddl"):
        raise InputError(
            "For PDDL, name the domain and then the problem, with no --abstraction or --goal."
        )
    else:
        planned = plan_level(env_id, seed, built, abstraction, goal)
    if verbose:
        note("\n".join(transcript_lines(planned.result)))
    say(json.dumps(planned.record()) if as_json else "\n".join(planned.lines()))
    if planned.failure:
        note(f"No valid plan: {planned.failure.rstrip('.')}.")
        raise typer.Exit(1)
