"""What a reader must know of a study's figures."""

from __future__ import annotations

from collections.abc import Iterator

from llmguide.studies.groups import GUESSED, UNKNOWN, UNPROVEN, Group, algo_label, settings_of

_FROM_PREFERENCES = ("mtpo", "mtpo_tau", "rlhf", "single_turn_rlhf")


def notes_on(groups: list[Group]) -> list[str]:
    """Each is said once, for the envs that it holds for. The `groups` all have runs."""
    by_env: dict[str, list[Group]] = {}
    for group in groups:
        by_env.setdefault(group.env, []).append(group)
    said: dict[str, list[str]] = {}
    for env, own in by_env.items():
        for note in dict.fromkeys([*_on_arms(own), *_on_env(own)]):
            said.setdefault(note, []).append(env)
    return [
        note if len(envs) == len(by_env) else f"{', '.join(envs)}: {note}"
        for note, envs in said.items()
    ]


def _on_arms(groups: list[Group]) -> Iterator[str]:
    for group in groups:
        arm, runs = f'"{group.arm}"', group.runs.values()
        if group.learner != group.algo:
            yield (
                f"{arm} learns with {algo_label(group.learner)}, and is compared with the runs of "
                f"{algo_label(group.algo)}."
            )
        if settings_of(group.first, "options").get("imitation"):
            yield f"{arm} is trained to imitate the plan, so it is not pure shaping."
        if group.own_method:
            parts = ", ".join(f"{part} {name}" for part, name in group.own_method.items())
            yield f"{arm} has a method of your own ({parts}), so it is {UNPROVEN}."
        if any(run.get("wrapper_evaluated") for run in runs):
            yield f"{arm} was evaluated inside its wrapper, which may change the task."
        inside = max((run.get("steps_inside") or 0) / group.view["steps"] for run in runs)
        if inside > 1.1:  # A rollout's last step may pass the budget.
            yield (
                f"The wrapper of {arm} took up to {inside:.1f} steps of the task for each step "
                "that the figures count."
            )
        for reason in (each["inexact"] for run in runs for each in run.get("resumed", ())):
            if reason:
                yield (
                    f"Runs of {arm} went on from a checkpoint, and may differ from undisturbed "
                    f"ones: {reason.rstrip('.')}."
                )


def _on_env(groups: list[Group]) -> Iterator[str]:
    things = "cases" if "unit" in groups[0].view else "levels"
    for source in dict.fromkeys(group.success_from for group in groups):
        if source == UNKNOWN:
            yield "Success is unknown, so only the return is shown. The study can set success."
        elif source == GUESSED:
            yield (
                "An earlier release made these runs. Unless the env has is_success, their success "
                "rate was guessed from the reward, and may count deaths."
            )
        else:
            yield f"Success is from {source}."
    if any(g.algo in _FROM_PREFERENCES and not g.caveat for g in groups):
        yield (
            "An earlier release recorded these runs as policy-invariant. Those of MTPO and RLHF "
            "are not, since they learn from preferences."
        )
    runs = (run for group in groups for run in group.runs.values())
    if any(settings_of(run, "options").get("masks") == "abstraction" for run in runs):
        yield (
            'With masks = "abstraction", an agent takes only the actions that the abstraction '
            "allows, in evaluation too. That can cut the optimal policy off."
        )
    if all(group.held_out for group in groups):
        yield f"Evaluation is on {groups[0].view['eval_episodes']} held-out {things}."
    else:
        yield f"Training may have met the same {things} that evaluation plays."
    if (last := max(group.last_step for group in groups)) > groups[0].view["steps"]:
        yield f"Curves and final figures end past the budget, at step {last:,.0f} at the latest."
