"""A paragraph for a paper's methods. Each statement in it comes from the stored runs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator

from llmguide.core import Cost, Record
from llmguide.studies import stats
from llmguide.studies.fairness import UNTUNED, tuning_of
from llmguide.studies.groups import GUESSED, UNKNOWN, Group, algo_label, settings_of
from llmguide.studies.summary import Summary
from llmguide.studies.tables import counted, duration

_SOURCES = {
    "search": "a model-free search",
    "uniform": "a model-free uniform search",
    "model": "live replies of {model}",
    "cache": "cached replies of {model}",
    "replay": "a replayed transcript",
    "library": "earlier plans that were checked again",
    "graph": "a graph that we gave",
    "experience": "a graph that experience corrected during training",
}
_CONTROLS = {"shuffled": ", shuffled as a control", "unchecked": ", left unchecked as a control"}
_SHAPINGS = {
    "none": "made plans but added no reward for them",
    "medic": "had a bonus for following plans (MEDIC)",
    "": "used plans",
}
_PARTS = ("options", "learner", "planner")


def methods(summary: Summary) -> str:
    if not (groups := summary.finished):
        return "No run of this study has finished, so there are no methods to describe."
    arms: dict[str, list[Group]] = {}
    for group in groups:
        arms.setdefault(group.arm, []).append(group)
    said = [
        *_design(summary),
        *(sentence for own in arms.values() for sentence in _arm(summary, own)),
        *_tuning(summary),
        *_evaluation(summary),
        *_statistics(summary),
        *_setup([run for group in groups for run in group.runs.values()]),
    ]
    return " ".join(said)


def listed(things: Iterable[object]) -> str:
    *others, last = [*dict.fromkeys(map(str, things))] or [""]
    return f"{', '.join(others)} and {last}" if others else last


def seeds_in_words(seeds: Iterable[int]) -> str:
    ordered = sorted(set(seeds))
    if len(ordered) > 2 and ordered[-1] - ordered[0] == len(ordered) - 1:
        return f"seeds {ordered[0]} to {ordered[-1]}"
    return f"seed{'s' * (len(ordered) > 1)} {listed(ordered)}" if ordered else "no seeds"


def _seeds(summary: Summary) -> set[int]:
    finished = {seed for group in summary.finished for seed in group.runs}
    return finished | {run["seed"] for run in summary.problems}


def _design(summary: Summary) -> Iterator[str]:
    view, groups, seeds = summary.view, summary.finished, _seeds(summary)
    learners = listed(algo_label(group.learner) for group in groups)
    yield f"We trained {learners} on {listed(group.env for group in groups)}."
    yield (
        f"The study had {counted(len(seeds), 'run')} ({seeds_in_words(seeds)}) for each env, "
        f"learner and arm, each with a budget of {view['steps']:,} {view.get('unit', 'env steps')}."
    )
    if summary.problems:
        planned = sum(group.planned for group in summary.groups.values())
        yield (
            f"Of the {planned:,} runs, {len(summary.problems):,} failed or had no result for "
            "another reason, and we left those out."
        )
    runs = (run for group in groups for run in group.runs.values())
    if inexact := sum(any(each["inexact"] for each in run.get("resumed", ())) for run in runs):
        yield f"We resumed {counted(inexact, 'run')} from a checkpoint that was not exact."


def _arm(summary: Summary, groups: list[Group]) -> Iterator[str]:
    arm, compared = groups[0].arm, len({place[2] for place in summary.groups}) > 1
    name = f'The {"baseline" if compared and arm == summary.view["baseline"] else "arm"} "{arm}"'
    yield f"{name} {listed([*_guidance(groups), *_roles(groups)])}."
    yield from _plans(groups)
    if own := [group for group in groups if group.learner != group.algo]:
        learners = (f"{algo_label(g.learner)} in place of {algo_label(g.algo)}" for g in own)
        yield f"It learned with {listed(learners)}."
    if parts := [f"{part} ({name})" for g in groups for part, name in g.own_method.items()]:
        wrapped = any(group.first.get("wrapper_evaluated") for group in groups)
        yield f"It used our own {listed(parts)}{', and was evaluated in that wrapper' * wrapped}."
    if read := [each for group in groups for each in group.first["hidden_state"]]:
        yield f"Its guidance read state that the agent does not observe ({listed(read)})."
    if differences := _differences(summary, groups):
        yield f"Unlike the baseline, it had {differences}."
    if marked := [group for group in groups if group.caveat]:
        yield f"It is {listed(group.caveat for group in marked)}{_only(marked, groups)}."


def _only(some: list[Group], groups: list[Group]) -> str:
    """The words for a statement that holds for just `some` of an arm's groups."""
    if len(some) == len(groups):
        return ""
    algos = {group.algo for group in some}
    if len(some) == sum(group.algo in algos for group in groups):
        return f" with {listed(algo_label(group.learner) for group in some)}"
    return " in some of its runs"


def _guidance(groups: list[Group]) -> list[str]:
    kinds: dict[str, list[Group]] = {}
    for group in (group for group in groups if group.accounts):
        shaping = str(settings_of(group.first, "options").get("shaping", ""))
        words = _SHAPINGS.get(shaping, f"had potential-based shaping ({shaping}) along plans")
        kinds.setdefault(words, []).append(group)
        if settings_of(group.first, "options").get("imitation"):
            kinds.setdefault(
                "imitated the plans' actions with a weight that faded to zero", []
            ).append(group)
    return [words + _only(own, groups) for words, own in kinds.items()] or ["used no plans"]


def _plans(groups: list[Group]) -> Iterator[str]:
    origins = Counter[str]()
    for group in groups:
        model = settings_of(group.first, "planner").get("spec", "a model")
        for origin, count in group.sources.items():
            source, _, control = origin.partition(", ")
            words = _SOURCES.get(source, "").format(model=model) or source
            origins[words + _CONTROLS.get(control, "")] += count
    if origins:
        parts = (f"{words} ({counted(count, 'plan')})" for words, count in origins.items())
        yield f"Its plans came from {listed(parts)}."
    accounts = [account for group in groups for account in group.accounts]
    if unplanned := sum(account["unplanned"] for account in accounts):
        yield f"It had none in {unplanned:,} of {sum(a['episodes'] for a in accounts):,} episodes."


def _roles(groups: list[Group]) -> Iterator[str]:
    for role in filter(None, (settings_of(group.first, "role") for group in groups)):
        model = f" ({role['model']})" if role.get("model", "none") != "none" else ""
        yield f'had the role "{role.get("name")}"{model}'
    if asked := [role for group in groups for role in group.roles]:
        cost = sum((Cost(**role["cost"]) for role in asked), Cost())
        spent = f"{counted(cost.calls, 'live call')} to a model, {cost.reused:,} stored replies"
        where = _only([group for group in groups if group.roles], groups)
        yield f"took answers from {listed(role['source'] for role in asked)}{where} ({spent})"


def _differences(summary: Summary, groups: list[Group]) -> str:
    compared, found = [], dict[str, list[Group]]()
    for group in groups:
        if baseline := summary.baseline(group):
            compared.append(group)
            ours, theirs = _settings(group), _settings(baseline)
            for name in {**ours, **(theirs if group.learner == baseline.learner else {})}:
                if (value := ours.get(name)) != theirs.get(name):
                    text = f"the default {name}" if value is None else f"{name} = {_value(value)}"
                    found.setdefault(text, []).append(group)
    by_place: dict[str, list[str]] = {}
    for text, own in found.items():
        by_place.setdefault(_only(own, compared), []).append(text)
    return "; ".join(listed(texts) + where for where, texts in sorted(by_place.items()))


def _settings(group: Group) -> Record:
    """Less those that other sentences give."""
    options, learner, planner = (settings_of(group.first, part) for part in _PARTS)
    every = {**options, **learner, "strategy": planner.get("strategy")}
    return {name: value for name, value in every.items() if name not in ("shaping", "success")}


def _value(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else f"{value!s:.200}"


def _tuning(summary: Summary) -> Iterator[str]:
    if not summary.view.get("tuning"):
        yield UNTUNED
        return
    untuned = []
    for group in {(group.algo, group.arm): group for group in summary.finished}.values():
        name = f'"{group.arm}" with {algo_label(group.learner)}'
        if (tuned := tuning_of(group)) is None:
            untuned.append(name)
            continue
        space = listed(f"{setting} ({words})" for setting, words in tuned["space"].items())
        shared = bool(_seeds(summary) & {*tuned["seeds"]})
        yield (
            f"We tuned {name} over {space or 'no settings'}, in {counted(tuned['trials'], 'trial')}"
            f" ({tuned['steps']:,} steps and {duration(tuned['seconds'])} in all) on "
            f"{seeds_in_words(tuned['seeds'])}{', and the study reused some of those' * shared}"
            f"{'; its settings or the envs were changed afterwards' * tuned.get('edited', False)}."
        )
        best = listed(f"{setting} = {_value(value)}" for setting, value in tuned["best"].items())
        yield f"That search chose {best}." if best else "No trial beat the arm as it was written."
    if untuned:
        yield f"No such tuning is recorded for {listed(untuned)}."


def _evaluation(summary: Summary) -> Iterator[str]:
    view, groups = summary.view, summary.finished
    counts = [len(run["metrics"]["step"]) for group in groups for run in group.runs.values()]
    times = f"{min(counts)} to " * (min(counts) < max(counts)) + counted(max(counts), "time")
    yield (
        f"We evaluated each run {times}, on {counted(view['eval_episodes'], 'episode')} each time, "
        "by the task's own reward."
    )
    things, met = (
        "cases" if summary.has_own_unit else "levels",
        [g for g in groups if not g.held_out],
    )
    if not met:
        yield f"Those {things} were held out from training."
    else:
        where = f" of {listed(group.env for group in met)}" * (met != groups)
        yield f"Training may have met the evaluation's {things}{where}."
    slips = {_value(settings_of(group.first, "options").get("slip") or 0) for group in groups}
    if len(slips) == 1 and slips != {"0"}:
        yield f"Each action was replaced by a random one with probability {listed(slips)}."
    sources: dict[str, list[str]] = {}
    for group in groups:
        sources.setdefault(group.success_from, []).append(group.env)
    for source, envs in sources.items():
        how = {UNKNOWN: "was unknown", GUESSED: f"may have been {GUESSED}"}
        where = f" in {listed(envs)}" * (len(sources) > 1)
        yield f"Success{where} {how.get(source, f'was taken from {source}')}."


def _statistics(summary: Summary) -> Iterator[str]:
    view, metric = summary.view, summary.view["metric"].replace("_", " ")
    if view["threshold"] is not None:
        yield (
            f"A run counts as solved at its first evaluation with a {metric} of "
            f"{view['threshold']:g} or more, and we report the mean steps to that point, with "
            "unsolved runs counted at the budget."
        )
    yield f"The area under the {metric} curve is given as an interquartile mean over runs."
    if any(len(group.runs) > 1 for group in summary.finished):
        yield (
            f"Intervals are {stats.CONFIDENCE:.0%} bootstrap intervals from {stats.RESAMPLES:,} "
            "resamples of the seeds within each env (Agarwal et al., 2021), widened for few runs "
            "(Hesterberg, 2014)."
        )


def _setup(runs: list[Record]) -> Iterator[str]:
    versions: dict[str, dict[str, None]] = {}
    for package, version in (each for run in runs for each in run["versions"].items()):
        versions.setdefault(package, {})[str(version)] = None
    if versions:
        yield f"We used {listed(f'{name} ' + ' or '.join(own) for name, own in versions.items())}."
    machines = listed(_machine(run["hardware"]) for run in runs)
    seconds = sum(run["seconds"] for run in runs)
    yield f"The runs' wall times add up to {duration(seconds)}, on {machines}."


def _machine(hardware: Record) -> str:
    cores = f"{hardware['cores']}-core " if hardware.get("cores") else ""
    gpu = f" with a GPU ({hardware['gpu']})" if hardware.get("gpu") else ""
    return f"a {cores}machine ({hardware.get('cpu') or 'unknown CPU'}){gpu}"
