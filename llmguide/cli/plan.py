"""`llmguide plan`."""

from __future__ import annotations

import json
from typing import Annotated

import typer

from llmguide.cli import options as o
from llmguide.cli.text import note, say, transcript_lines
from llmguide.core import InputError


def plan(
    env_id: o.EnvId,
    seed: o.Seed = 0,
    planner: o.PlannerName = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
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
    """Plan one level, check the plan, and replay it in the real env."""
    built = o.planner_from(locals())
    if built is None:
        raise InputError("The planner 'none' makes no plans. Use 'search', or name a model.")
    from llmguide.cli.planned import plan_level
    from llmguide.shaping.wrapper import check_goal

    check_goal(goal)
    planned = plan_level(env_id, seed, built)
    if verbose:
        note("\n".join(transcript_lines(planned.result)))
    say(json.dumps(planned.record()) if as_json else "\n".join(planned.lines()))
    if planned.failure:
        note(f"No valid plan: {planned.failure.rstrip('.')}.")
        raise typer.Exit(1)
