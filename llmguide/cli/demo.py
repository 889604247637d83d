"""`llmguide demo`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from llmguide.cli.options import flags, step_count
from llmguide.cli.text import note, say, steps_text, transcript_lines
from llmguide.core import InputError, NoPlanError
from llmguide.ledger import Ledger
from llmguide.outputs import writable_folder
from llmguide.planners.factory import as_planner, name_of
from llmguide.training.spec import RunOptions
from llmguide.training.trainer import train_seeds

LEVEL = "MiniGrid-DoorKey-8x8-v0"
SLIP = 0.1
_FOLDER, _MARKS = Path("llmguide-demo"), {"curves.png": b"Matplotlib", "agent.gif": b"GIF89a"}
_SYMBOLS = {"wall": "#", "key": "K", "door": "D", "goal": "G"}


@flags(RunOptions, only=["planner"])
def demo(
    out: Annotated[Path, Option(help="The folder for the pictures.")] = _FOLDER,
    seeds: Annotated[int, Option(min=1, max=100, help="Runs in each arm.")] = 5,
    steps: Annotated[int, Option(parser=step_count, metavar="N", help="Of each run.")] = 100_000,
    **options: object,
) -> None:
    """Plan a level with a key and a locked door, then train with and without the plan."""
    planner = RunOptions.of(options).planner
    folder, built = writable_folder(out), as_planner(planner)
    if built is None:
        raise InputError("The demo needs a planner. Leave out --planner, or use 'search'.")
    (ledger := Ledger(folder)).adopt(_MARKS if out == _FOLDER else {})
    ledger.check(_MARKS)
    note("A first run compiles kernels, and downloads the model if it needs one.")
    from llmguide.cli.planned import plan_level
    from llmguide.display.animation import record
    from llmguide.display.curves import curves_figure
    from llmguide.envs.factory import make

    planned = plan_level(LEVEL, 0, built)
    say(f"{LEVEL}, seed 0\n\n{_level_text(planned.env)}\n\nPlanner: {name_of(built)}")
    say("\n".join([*transcript_lines(planned.result), "", *planned.lines(), ""]))
    if planned.failure:
        raise NoPlanError(f"No valid plan: {planned.failure.rstrip('.')}. Try another --planner.")

    arms = {}
    for arm, spec in (("guided", planner), ("unguided", None)):
        note(f"Training {arm} PPO")
        arms[arm] = train_seeds(
            LEVEL, "ppo", steps, seeds=seeds, planner=spec, slip=SLIP, progress=True
        )
    say(f"Steps to a task return of 0.9 over 100 episodes, with {SLIP:.0%} slip:")
    say(f"  {'seed':<6}{'guided':<22}unguided, not tuned")
    for seed, runs in enumerate(zip(*arms.values(), strict=True)):
        guided, unguided = (steps_text(run.episodes.steps_to(0.9), steps) for run in runs)
        say(f"  {seed:<6}{guided:<22}{unguided}")
    accounts = [run.planning for run in arms["guided"] if run.planning]
    cost = sum((each.cost for each in accounts), planned.result.cost)
    say(f"Model cost, for {sum(each.episodes for each in accounts):,} guided episodes: {cost}.")

    env = make(LEVEL, planner=built, max_unplanned=1.0)  # The plan only supplies the captions.
    with ledger.writing() as stage:
        curves_figure(arms, f"PPO on {LEVEL}, {SLIP:.0%} slip").savefig(stage / "curves.png")
        record(env, arms["guided"][0].model, episodes=3, max_steps=60).save(stage / "agent.gif")
    say(f"Wrote {folder / 'curves.png'} and {folder / 'agent.gif'}.")


def _level_text(level: Any) -> str:
    rows = [
        [_SYMBOLS.get(getattr(level.grid.get(x, y), "type", ""), ".") for x in range(level.width)]
        for y in range(level.height)
    ]
    rows[level.agent_pos[1]][level.agent_pos[0]] = ">v<^"[level.agent_dir]
    legend = "  K key, D locked door, G goal, and the agent as an arrow"
    return "\n".join([*("  " + " ".join(row) for row in rows), legend])
