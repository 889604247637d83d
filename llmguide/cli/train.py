"""`llmguide train`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Option

from llmguide.cli.options import EnvId, TensorBoard, Wandb, flags, steps_or_none
from llmguide.cli.text import say, steps_text
from llmguide.env_options import HELD_OUT
from llmguide.training import trainer
from llmguide.training.run import MAX_EPISODES, Evaluation


@flags(*trainer.option_models())
def train(
    env_id: EnvId,
    out: Annotated[Path, Option(help="The folder for the model and results.")] = Path("run"),
    overwrite: Annotated[bool, Option("--overwrite", help="Replace a run in --out.")] = False,
    evaluate: Annotated[
        int, Option(min=0, max=MAX_EPISODES, help="Evaluation episodes to play at the end.")
    ] = 20,
    checkpoint_every: Annotated[
        int | None,
        Option(
            parser=steps_or_none,
            metavar="N",
            help="Steps between checkpoints, or 0 for none. Left out, they go by the clock.",
        ),
    ] = None,
    role: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="ellm, helm or semantic_helm, with its defaults. The planner is then none.",
        ),
    ] = None,
    tensorboard: TensorBoard = False,
    wandb: Wandb = None,
    **options: object,
) -> None:
    """Train a learner with shaping from checked plans, or with none under --planner none."""
    options.setdefault("held_out", max(evaluate, HELD_OUT))
    options |= {"checkpoint_every": checkpoint_every, "tensorboard": tensorboard, "wandb": wandb}
    run = trainer.train(env_id, role=role, progress=True, out=out, overwrite=overwrite, **options)  # type: ignore[arg-type]
    for each in run.resumed[-1:]:
        say(f"Went on from the checkpoint at step {each['step']:,}.")
    taken, log = run.model.num_timesteps, run.episodes
    say(f"Trained for {taken:,} steps and {len(log):,} episodes in {run.seconds:.0f} s.")
    if len(log):
        say(f"Last {min(len(log), 100)} episodes: {_shown(run.summary()['last_100_episodes'])}.")
    if log.unlocked and "goal" not in options:
        say(f"Score over all episodes: {log.score():.1f}.")
    elif 0 <= min(log.returns, default=0) <= max(log.returns, default=0) <= 1:
        say(f"Steps to a task return of 0.9: {steps_text(log.steps_to(0.9), taken)}.")
    elif log.success_from:
        say(f"Steps to 90% success: {steps_text(log.steps_to(0.9, 'success'), taken)}.")
    if evaluate:
        kind = "held-out levels" if evaluate <= run.settings["held_out"] else "evaluation episodes"
        say(f"{evaluate} {kind}: {_shown(run.evaluate(evaluate))}.")
    if log.success_from:
        say(f"Success is from {log.success_from}.")
    elif len(log) or evaluate:
        say("Nothing tells a success in this env. --success names an info key or a function.")
    if stats := run.planning:
        sources = "; ".join(f"{source} {levels:,}" for source, levels in stats.sources.items())
        say(f"Plans by source: {sources or 'none'}. Episodes with no plan: {stats.unplanned:,}.")
        say(f"Model: {stats.cost}.")
        if graph := run.graph:
            say(f"What it learned, which run.json keeps:\n{graph}")
        for step in stats.refuted:
            say(f"This step never worked in the real env, so plans now avoid it: {step}.")
        if stats.rollout_steps:
            say(f"Of those steps, {stats.rollout_steps:,} were rollouts for the abstraction.")
    if account := getattr(run.spec.role, "account", None):
        say(f"The role's model, {account.source}: {account.cost}.")
    if own := run.settings["own_method"]:
        say(f"With your own {' and '.join(own)}, it is not known to be policy-invariant.")
    elif not run.settings["policy_invariant"]:
        masked = run.settings["masks"] == "abstraction"
        cause = "The abstraction masked actions" if masked else "A bonus was added to the reward"
        say(f"{cause}, and it is not policy-invariant.")
    say(f"Saved in {out}.")


def _shown(means: Evaluation) -> str:
    success = "unknown" if means["success"] is None else f"{means['success']:.0%}"
    return f"task return {means['return']:.3f}, success {success}"
