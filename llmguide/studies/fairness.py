"""Whether a study's baseline had as much tuning as the arms that beat it."""

from __future__ import annotations

from llmguide import registry
from llmguide.core import Record
from llmguide.studies.groups import Group, algo_label, settings_of
from llmguide.training.spec import METHOD

UNTUNED = "The study records no tuning by llmguide tune. Settings may have been tuned by hand."
_DISCOUNTS = ("gamma", "start_discount", "rise_steps")


def tuning_of(group: Group) -> Record | None:
    """The `Tuned` of its arm and learner."""
    entries = group.view.get("tuning", ())
    return next((e for e in entries if (e["arm"], e["algo"]) == (group.arm, group.algo)), None)


def tuning_warnings(pairs: list[tuple[Group, Group]], view: Record) -> list[str]:
    """Each of the `pairs` is a group and its baseline. More area on any one env counts as a win."""
    lines: dict[tuple[str, str], list[tuple[Group, Group]]] = {}
    for ours, theirs in pairs:
        if len(ours.areas) and len(theirs.areas):
            lines.setdefault((ours.algo, ours.arm), []).append((ours, theirs))
    warnings = []
    for (algo, arm), own in lines.items():
        wins = [(a, b) for a, b in own if a.estimates["area"].value > b.estimates["area"].value]
        if wins and (reason := _advantage(*wins[0])):
            where = f" on {len(wins)} of {len(own)} envs" * (len(own) > 1)
            warnings.append(
                f'Warning: "{arm}" beats the baseline "{view["baseline"]}" with {algo_label(algo)}'
                f"{where}, but {reason}. The gap may come from tuning."
            )
    return warnings


def _advantage(winner: Group, baseline: Group) -> str:
    ours, theirs = tuning_of(winner), tuning_of(baseline)
    trials, others = (each["trials"] if each else 0 for each in (ours, theirs))
    if others < trials:
        counted = f"{trials:,} tuning trial{'s' * (trials > 1)}"
        return f"it had {counted} and the baseline had {f'{others:,}' if others else 'none'}"
    if theirs and theirs.get("edited"):
        return "the baseline or the envs were edited after tuning"
    if theirs:
        return "it was edited after tuning" * bool(ours and ours.get("edited"))
    own, plain = _set_by_hand(winner), _set_by_hand(baseline)
    if own is None or plain is None or any(own.get(name) != plain[name] for name in plain):
        return ""
    names = ", ".join(name for name in own if name not in plain)
    return names and f"only it has learner settings of its own ({names})"


def _set_by_hand(group: Group) -> Record | None:
    """The learner's settings that are not the defaults, or None if those are not known."""
    if group.view["method"] != METHOD or "unit" in group.view:
        return None
    learner, options = (settings_of(group.first, part) for part in ("learner", "options"))
    if group.learner not in registry.ALGORITHMS:
        return None if ":" not in group.learner else _set_for_own_class(learner)
    algorithm = registry.load(registry.ALGORITHMS[group.learner])(group.learner)
    usual = algorithm.stored_defaults(group.first["settings"])
    defaults = {**usual.get("options", {}), **usual.get("learner", {})}
    given = {name: options[name] for name in _DISCOUNTS if name in options} | learner
    return {name: value for name, value in given.items() if value != defaults.get(name)}


def _set_for_own_class(learner: Record) -> Record:
    """A report imports no code of the user's. So a value in any recipe counts as a default."""
    recipes = [getattr(registry.load(each), "recipe", {}) for each in registry.ALGORITHMS.values()]
    return {k: v for k, v in learner.items() if all(recipe.get(k) != v for recipe in recipes)}
