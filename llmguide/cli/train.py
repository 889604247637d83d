"""`llmguide train`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Option

from llmguide.cli import options as o
from llmguide.cli.text import say, steps_text

_NOT_PASSED_ON = ("env_id", "algo", "steps", "planner", "evaluate", *o.PLANNER_ONLY)


def train(
    env_id: o.EnvId,
    algo: Annotated[str, Option(help="ppo, a2c or q.")] = "ppo",
    steps: o.Steps = 200_000,
    planner: o.PlannerName = None,
    abstraction: o.Abstraction = None,
    seed: o.Seed = 0,
    out: Annotated[Path, Option(help="The folder for the model and results.")] = Path("run"),
    overwrite: Annotated[bool, Option("--overwrite", help="Replace a run in --out.")] = False,
    policy: Annotated[str, Option(help="mlp, cnn, or auto, which is cnn for images.")] = "auto",
    device: o.Device = "auto",
    gamma: float = 0.99,
    slip: Annotated[float, Option(help="The chance that an action is drawn again.")] = 0.0,
    goal: o.Goal = None,
    shaping: o.Shaping = "dense",
    subgoal_obs: Annotated[bool, Option("--subgoal-obs", help="Observe the sub-goal.")] = False,
    view: Annotated[str, Option(help="agent or full.")] = "agent",
    frames: Annotated[int, Option(help="Observations to stack.")] = 1,
    n_envs: int = 16,
    levels: Annotated[int, Option(parser=o.count, metavar="N", help="The pool's size.")] = 10_000,
    max_unplanned: Annotated[float, Option(help="The share that may have no plan.")] = 0.25,
    evaluate: Annotated[
        int, Option(min=0, max=4096, help="Held-out episodes to play at the end.")
    ] = 20,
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
) -> None:
    """Train a learner with shaping from checked plans, or with none under --planner none."""
    given = dict(locals())
    built = o.planner_from(given)
    from llmguide.training.trainer import train as run_training

    passed = {name: value for name, value in given.items() if name not in _NOT_PASSED_ON}
    run = run_training(env_id, algo, steps, planner=built, progress=True, **passed)
    taken, log = run.model.num_timesteps, run.episodes
    say(f"Trained for {taken:,} steps and {len(log):,} episodes in {run.seconds:.0f} s.")
    if len(log):
        recent = f"task return {log.curve()[-1]:.3f}, success {log.curve('success')[-1]:.0%}"
        say(f"Last {min(len(log), 100)} episodes: {recent}.")
    if log.unlocked and goal is None:
        say(f"Score over all episodes: {log.score():.1f}.")
    elif 0 <= min(log.returns, default=0) <= max(log.returns, default=0) <= 1:
        say(f"Steps to a task return of 0.9: {steps_text(log.steps_to(0.9), taken)}.")
    else:
        say(f"Steps to 90% success: {steps_text(log.steps_to(0.9, 'success'), taken)}.")
    if evaluate:
        score = run.evaluate(evaluate)
        held_out = f"task return {score['return']:.3f}, success {score['success']:.0%}"
        say(f"{evaluate} held-out levels: {held_out}.")
    if stats := run.planning:
        sources = "; ".join(f"{source} {levels:,}" for source, levels in stats.sources.items())
        say(f"Plans by source: {sources or 'none'}. Episodes with no plan: {stats.unplanned:,}.")
        say(f"Model: {stats.cost}.")
        if stats.rollout_steps:
            say(f"Of those steps, {stats.rollout_steps:,} were rollouts for the abstraction.")
    if not run.settings["policy_invariant"]:
        say("MEDIC's bonus is not policy-invariant.")
    say(f"Saved in {out}.")
