"""The options that several commands share."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from llmguide.arguments import amount
from llmguide.core import Planner


def count(text: str | int) -> int:
    value = amount(text)
    if isinstance(value, str) or value < 1 or value % 1:
        raise BadParameter(f"{text!r} is not a whole number above 0, such as 200000, 200k or 1e6.")
    return int(value)


EnvId = Annotated[
    str, Argument(metavar="ENV_ID", help="Such as MiniGrid-DoorKey-8x8-v0, or module:function.")
]
Abstraction = Annotated[
    str | None,
    Option(metavar="MODULE:NAME", help="For an env that llmguide cannot read by itself."),
]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Shaping = Annotated[
    str, Option(help="dense, subgoals, map (Crafter), none, or medic (not policy-invariant).")
]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, metavar="N")]
Steps = Annotated[int, Option(parser=count, metavar="N", help="Env steps, such as 200k.")]
Goal = Annotated[str | None, Option(help="For Crafter: one achievement as a sparse goal.")]
Device = Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")]
PlannerName = Annotated[
    str | None,
    Option(
        metavar="SPEC",
        help="hf:<model or folder>, openai:<model>, replay:<file>, search or uniform. Left out, a "
        "small local model.",
    ),
]
Strategy = Annotated[str, Option(help="guided, stepwise, repair, unchecked or shuffled.")]
Level = Annotated[str, Option(help="Plan in subgoals or actions.")]
MaxNodes = Annotated[int | None, Option(help="The search's budget for one level.")]
ReplyTokens = Annotated[int, Option(help="The length limit of one chat reply.")]
Cache = Annotated[bool, Option(help="Keep the model's replies on disk, and reuse them.")]
Transcript = Annotated[Path | None, Option(help="Record the replies here, for replay:<file>.")]
Timeout = Annotated[float, Option(help="Seconds for one call to a server.")]
MaxCalls = Annotated[int | None, Option(help="A cap on live model calls.")]
MaxTokens = Annotated[int | None, Option(help="A cap on live model tokens.")]
MaxSeconds = Annotated[float | None, Option(help="A cap on the live model's time.")]

PLANNER_ONLY = (
    "strategy",
    "level",
    "max_nodes",
    "reply_tokens",
    "cache",
    "transcript",
    "timeout",
    "max_calls",
    "max_tokens",
    "max_seconds",
)


def planner_from(given: dict[str, Any]) -> Planner | None:
    """The planner that a command's arguments ask for."""
    from llmguide.models import DEFAULT_MODEL
    from llmguide.planners.factory import as_planner
    from llmguide.planners.options import PlannerOptions

    spec = DEFAULT_MODEL if given["planner"] is None else given["planner"]
    names = (*PLANNER_ONLY, "device", "seed")
    return as_planner(spec, PlannerOptions.among({n: given[n] for n in names if n in given}))
