"""A study's tables, as rows of text, and as CSV in which names stay text."""

from __future__ import annotations

import csv
import io
import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import Any

from llmguide.studies import stats
from llmguide.studies.fairness import tuning_of
from llmguide.studies.groups import UNKNOWN, Group, algo_label
from llmguide.studies.stats import Estimate, estimate
from llmguide.studies.summary import Summary

Table = list[list[str]]
"""A header, and then the rows."""

_FINALS = ("success", "return")
_RELATIONS = {"=": "exact", "≥": "lower bound", "≤": "upper bound", "?": "unknown"}


def shown(value: Estimate | None, form: str = "z.2f") -> str:
    if value is None:
        return UNKNOWN
    bounds = "" if math.isnan(value.low) else f" [{value.low:{form}}, {value.high:{form}}]"
    return f"{value.value:{form}}{bounds}"


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def compact(value: float, digits: int = 3) -> str:
    """Such as 12.3k, with at most `digits` that are significant."""
    value = float(f"{value:.{digits}g}")
    for power, suffix in ((12, "T"), (9, "G"), (6, "M"), (3, "k")):
        if abs(value) >= 10**power:
            return f"{value / 10**power:g}{suffix}"
    return f"{value:zg}"


def duration(seconds: float) -> str:
    if seconds < 99.5:
        return f"{seconds:.1f} s" if seconds < 9.95 else f"{seconds:.0f} s"
    if seconds < 5970:
        return f"{seconds / 60:.1f} min" if seconds < 597 else f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:,.1f} h"


def _against_baseline(summary: Summary, group: Group) -> tuple[str, float] | None:
    baseline = summary.baseline(group)
    if baseline is None or not (len(baseline.reached) and len(group.reached)):
        return None
    relation, ratio = stats.speed_up(baseline.reached, group.reached, summary.view["steps"])
    return relation, math.nan if relation == "?" else ratio


def speed_up(summary: Summary, group: Group) -> str:
    """A bound is rounded outwards, so that it stays true."""
    if (found := _against_baseline(summary, group)) is None:
        return ""
    relation, ratio = found
    if relation == "?":
        return UNKNOWN
    outward = {"≥": math.floor, "≤": math.ceil}.get(relation, round)
    digits = 1 if ratio >= 1 else 2
    rounded = outward(round(ratio * 10**digits, 6)) / 10**digits
    return f"{relation} {rounded:.{digits}f}×".removeprefix("= ")


def at_least(group: Group) -> str:
    """What stands before its steps or its time to the threshold."""
    return "≥ " * (group.solved < len(group.runs))


def _learner(group: Group) -> str:
    own, row = algo_label(group.learner), algo_label(group.algo)
    return row if group.learner == group.algo else f"{own} (vs {row})"


def _place(group: Group) -> list[str]:
    return [group.env, _learner(group), group.label]


def _steps(group: Group) -> str:
    found = group.estimates.get("restricted_mean")
    return at_least(group) + shown(found, ",.0f") if found else ""


def _results(summary: Summary, group: Group) -> dict[str, str]:
    missing = group.planned - len(group.runs)
    if not group.runs:
        return {"Solved": f"{missing} missing"}
    solved = f"{group.solved} of {len(group.runs)}" if len(group.reached) else UNKNOWN
    seconds = group.seconds_to_threshold
    return {
        "Solved": solved + f" ({missing} missing)" * bool(missing),
        "Steps": _steps(group),
        "Speed-up": speed_up(summary, group),
        "Time to solve": "" if seconds is None else at_least(group) + duration(seconds),
        "Run time": duration(group.seconds),
        "Area": shown(group.estimates.get("area")),
        "Final return": shown(group.estimates["final_return"]),
    }


def results_table(summary: Summary) -> Table:
    """It has the time to the threshold only if some runs recorded it."""
    timed = any(group.seconds_to_threshold is not None for group in summary.finished)
    header = ["Solved", "Steps", "Speed-up", *["Time to solve"] * timed, "Run time", "Area"]
    rows = [["Env", "Learner", "Arm", *header, "Final return"]]
    for group in summary.groups.values():
        cells = _results(summary, group)
        rows.append([*_place(group), *(cells.get(name, "") for name in rows[0][3:])])
    return rows


def overall_table(summary: Summary) -> Table:
    rows = [["Learner", "Arm", "Area", "Final success", "Final return", "P(improvement)"]]
    for groups in summary.across_envs():
        areas, found = [group.areas for group in groups], groups[0].estimates
        strata = {"area": areas}
        strata |= {f"final_{m}": [group.finals(m) for group in groups] for m in _FINALS}
        if len(groups) > 1:
            whole = {name: each for name, each in strata.items() if all(map(len, each))}
            found = {name: estimate(stats.interquartile_mean, whole[name]) for name in whole}
        theirs = [other.areas for other in map(summary.baseline, groups) if other]
        compared = len(theirs) == len(groups) and all(map(len, [*areas, *theirs]))
        chance = shown(estimate(stats.improvement, [*areas, *theirs])) if compared else ""
        rows.append([*_place(groups[0])[1:], *map(shown, map(found.get, strata)), chance])
    return rows


def tuning_table(summary: Summary) -> Table:
    """A row for every arm and learner, if any was tuned."""
    rows = [["Learner", "Arm", "Trials", "Runs", "Steps", "Time", "Edited since"]]
    lines = {(group.algo, group.arm): group for group in summary.groups.values()}
    for group in lines.values() if summary.view.get("tuning") else ():
        cells = ["not tuned", "", "", "", ""]
        if tuned := tuning_of(group):
            ended = ", ".join(f"{tuned[how]:,} {how}" for how in ("pruned", "failed") if tuned[how])
            cells = [f"{tuned['trials']:,}" + f" ({ended})" * bool(ended), f"{tuned['runs']:,}"]
            cells += [f"{tuned['steps']:,}", duration(tuned["seconds"])]
            cells.append("yes" if tuned.get("edited") else "no")
        rows.append([_learner(group), group.arm, *cells])
    return rows


def scores_table(summary: Summary) -> Table:
    """Crafter's convention: the mean and the standard deviation of the seeds' scores."""
    rows = [["Env", "Learner", "Arm", "Score", "By seed", "Guidance reads"]]
    for group in summary.scored:
        scores, reads = group.scores, group.first["hidden_state"]
        spread = f" ± {scores.std(ddof=1):.1f}" if len(scores) > 1 else ""
        row = [*_place(group), f"{scores.mean():.1f}{spread}"]
        rows.append([*row, ", ".join(f"{score:.1f}" for score in scores), ", ".join(reads)])
    return rows


def learners_table(summary: Summary, metric: str) -> Table:
    """For text tasks: the last evaluation's mean and standard deviation over seeds."""
    groups = summary.groups.values() if summary.has_own_unit else ()
    lines = list(dict.fromkeys((group.algo, group.arm) for group in groups))
    form, rows = "z.0f" if metric == "score" else "z.2f", []
    for env in dict.fromkeys(group.env for group in groups):
        finals = [summary.groups[env, algo, arm].finals(metric) for algo, arm in lines]
        means = (f"{each.mean():{form}}" if len(each) else "" for each in finals)
        spreads = (f" ± {each.std(ddof=1):{form}}" if len(each) > 1 else "" for each in finals)
        rows.append([env, *map(str.__add__, means, spreads)])
    return [
        [metric.replace("_", " ").capitalize(), *(summary.line(*each) for each in lines)],
        *rows,
    ]


def anchors_table(summary: Summary) -> Table:
    found = {
        (group.env, anchors["metric"], *(f"{anchors[k]:.4g}" for k in ("worst", "data", "best")))
        for group in summary.groups.values()
        for run in group.runs.values()
        if (anchors := run.get("anchors"))
    }
    return [["Env", "Of", "Scores 0", "Scores 50", "Scores 100"], *map(list, sorted(found))]


def achievement_rows(summary: Summary) -> Iterator[Sequence[Any]]:
    names = list(dict.fromkeys(n for g in summary.scored for r in g.rates.values() for n in r))
    yield "env", "algo", "arm", "seed", "score", *names
    for group in summary.scored:
        for (seed, rates), score in zip(group.rates.items(), group.scores.tolist(), strict=True):
            yield group.env, group.algo, group.arm, seed, score, *map(rates.get, names)


def costs_table(summary: Summary) -> Table:
    rows = [["Env", "Learner", "Arm", "Wall time", "Model", "Plans by source", "No plan"]]
    for group in summary.groups.values():
        seconds = f"{sum(run['seconds'] for run in group.runs.values()):,.0f} s"
        row = [*_place(group), seconds, "", "", ""]
        if accounts := group.accounts:
            unplanned, episodes = (
                sum(a[key] for a in accounts) for key in ("unplanned", "episodes")
            )
            sources = "; ".join(f"{source} {count:,}" for source, count in group.sources.items())
            row[5:] = sources, f"{unplanned:,} of {episodes:,} episodes"
        if accounts or group.roles:
            row[4] = str(group.cost)
        rows.append(row)
    return rows


def roles_table(summary: Summary) -> Table:
    """Steps beside what was asked of a model, as means over runs, if any arm has a role."""
    rows = [["Env", "Learner", "Arm", "Steps", "Source", "Requests", "Tokens", "Unreadable"]]
    groups = summary.groups.values()
    for group in groups:
        if count := len(group.runs):
            cost = group.cost
            source = next((role["source"] for role in group.roles), ", ".join(group.sources))
            cached = f" ({cost.reused / count:,.0f} stored)" if cost.reused else ""
            unreadable, asked = (
                sum(r[k] for r in group.roles) for k in ("unreadable", "questions")
            )
            row = [
                *_place(group),
                _steps(group),
                source,
                f"{(cost.calls + cost.reused) / count:,.0f}{cached}",
            ]
            rows.append(
                [*row, f"{cost.tokens / count:,.0f}", f"{unreadable} of {asked}" * bool(asked)]
            )
    return rows if any(group.roles for group in groups) else rows[:1]


def curve_rows(summary: Summary) -> Iterator[Sequence[Any]]:
    yield "env", "algo", "arm", "seed", *(names := ("step", *summary.metrics))
    for group in summary.groups.values():
        for seed, run in group.runs.items():
            for point in zip_longest(*(run["metrics"].get(name, ()) for name in names)):
                yield group.env, group.algo, group.arm, seed, *point


def figure_rows(summary: Summary) -> Iterator[Sequence[Any]]:
    plain = ("solved", "runs", "speed_up", "speed_up_is")
    bounded = ("restricted_mean", "area", "final_success", "final_return")
    said = ("success_from", "held_out", "learner", "seconds", "seconds_to_threshold")
    columns = (name + part for name in bounded for part in ("", "_low", "_high"))
    yield "env", "algo", "arm", "policy_invariant", "missing", *plain, *columns, *said
    for group in summary.groups.values():
        relation, ratio = _against_baseline(summary, group) or ("", None)
        yield (
            *(group.env, group.algo, group.arm, not group.caveat, group.planned - len(group.runs)),
            *(group.solved if len(group.reached) else None, len(group.runs)),
            *(ratio, _RELATIONS.get(relation)),
            *(number for name in bounded for number in group.estimates.get(name, [None] * 3)),
            *(group.success_from, group.held_out, group.learner),
            *(group.seconds if group.runs else None, group.seconds_to_threshold),
        )


def as_csv(rows: Iterable[Sequence[Any]]) -> str:
    """A name that a spreadsheet would run as a formula gets a leading apostrophe."""

    def cell(value: Any) -> Any:
        if isinstance(value, str):
            return "'" + value if value.lstrip().startswith(("=", "+", "-", "@")) else value
        return None if isinstance(value, float) and math.isnan(value) else value

    text = io.StringIO()
    csv.writer(text).writerows(map(cell, row) for row in rows)
    return text.getvalue()


def aligned(table: Table) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in table)
