"""A study's tables, as rows of text, and as CSV and LaTeX in which names stay text."""

from __future__ import annotations

import csv
import io
import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np

from llmguide.studies import stats
from llmguide.studies.stats import Estimate, estimate
from llmguide.studies.summary import UNKNOWN, Group, Summary, algo_label

Table = list[list[str]]
"""A header, and then the rows."""

_LATEX = str.maketrans(
    {
        **{character: "\\" + character for character in "&%$#_{}"},
        **{"[": "{[}", "]": "{]}", "*": "{*}", "–": "--"},
        **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
        **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"},
        **{"≥": r"$\geq$", "≤": r"$\leq$", "×": r"$\times$"},
    }
)


def figures(summary: Summary, group: Group) -> dict[str, Any]:
    """The numbers of one row of the results, less those that need a success or a threshold."""
    budget, baseline = summary.view["steps"], summary.baseline(group)
    found: dict[str, Any] = {"runs": len(group.runs)}
    finals = {f"final_{metric}": group.finals(metric) for metric in ("success", "return")}
    for name, values in {"area": group.areas, **finals}.items():
        if len(values):
            found[name] = estimate(stats.interquartile_mean, [values])
    if not len(reached := group.reached):
        return found
    found["solved"] = int(np.isfinite(reached).sum())
    found["restricted_mean"] = estimate(lambda s: stats.restricted_mean(s[0], budget), [reached])
    if baseline is not None and len(baseline.reached):
        bound, ratio = stats.speed_up(baseline.reached, reached, budget)
        found |= {"speed_up_is": _WORDS[bound], "speed_up": math.nan if bound == "?" else ratio}
    return found


_WORDS = {"=": "exact", "≥": "lower bound", "≤": "upper bound", "?": "unknown"}


def _shown(value: Estimate | None, form: str = ".2f") -> str:
    if value is None:
        return UNKNOWN
    bounds = "" if math.isnan(value.low) else f" [{value.low:{form}}, {value.high:{form}}]"
    return f"{value.value:{form}}{bounds}"


def _speed_up(found: dict[str, Any]) -> str:
    kind = found.get("speed_up_is")
    if kind in (None, "unknown"):
        return kind or ""
    sign, ratio = {"lower bound": "≥ ", "upper bound": "≤ "}.get(kind, ""), found["speed_up"]
    outward = {"≥ ": math.floor, "≤ ": math.ceil}.get(sign, round)
    digits = 1 if ratio >= 1 else 2
    return f"{sign}{outward(round(ratio * 10**digits, 6)) / 10**digits:.{digits}f}×"


def results_table(summary: Summary) -> Table:
    header = ["Env", "Learner", "Arm", "Solved", "Steps", "Speed-up", "Area", "Final return"]
    rows = []
    for group in summary.groups.values():
        row = [group.env, algo_label(group.algo), group.label]
        missing = group.planned - len(group.runs)
        if group.runs:
            found = figures(summary, group)
            lacking = f" ({missing} missing)" * bool(missing)
            if "solved" in found:
                censored = "≥ " * (found["solved"] < found["runs"])
                row.append(f"{found['solved']} of {found['runs']}{lacking}")
                row += [censored + _shown(found["restricted_mean"], ",.0f"), _speed_up(found)]
            else:
                row += [UNKNOWN + lacking, "", ""]
            row += [_shown(found.get("area")), _shown(found["final_return"])]
        else:
            row += [f"{missing} missing", "", "", "", ""]
        rows.append(row)
    return [header, *rows]


def overall_table(summary: Summary) -> Table:
    rows = [["Learner", "Arm", "Area", "Final success", "Final return", "P(improvement)"]]
    for groups in summary.across_envs():
        areas = [group.areas for group in groups]
        finals = ([group.finals(metric) for group in groups] for metric in ("success", "return"))
        means = [
            _shown(estimate(stats.interquartile_mean, each) if all(map(len, each)) else None)
            for each in (areas, *finals)
        ]
        theirs = [other.areas for other in map(summary.baseline, groups) if other]
        compared = len(theirs) == len(groups) and all(map(len, [*areas, *theirs]))
        chance = _shown(estimate(stats.improvement, [*areas, *theirs])) if compared else ""
        rows.append([algo_label(groups[0].algo), groups[0].label, *means, chance])
    return rows


def scores_table(summary: Summary) -> Table:
    """Crafter's convention: the mean and the standard deviation of the seeds' scores."""
    rows = [["Env", "Learner", "Arm", "Score", "By seed", "Guidance reads"]]
    for group in summary.scored:
        scores, reads = group.scores, next(iter(group.runs.values()))["hidden_state"]
        spread = f" ± {scores.std(ddof=1):.1f}" if len(scores) > 1 else ""
        row = [group.env, algo_label(group.algo), group.label, f"{scores.mean():.1f}{spread}"]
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
        row = [group.env, algo_label(group.algo), group.label, seconds, "", "", ""]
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
    for group, result in zip(groups, results_table(summary)[1:], strict=True):
        if count := len(group.runs):
            cost = group.cost
            source = next((role["source"] for role in group.roles), ", ".join(group.sources))
            cached = f" ({cost.reused / count:,.0f} stored)" if cost.reused else ""
            unreadable, asked = (
                sum(r[k] for r in group.roles) for k in ("unreadable", "questions")
            )
            row = [
                *result[:3],
                result[4],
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
    said = ("success_from", "held_out")
    columns = (name + part for name in bounded for part in ("", "_low", "_high"))
    yield "env", "algo", "arm", "policy_invariant", "missing", *plain, *columns, *said
    for group in summary.groups.values():
        found: dict[str, Any] = figures(summary, group) if group.runs else {"runs": 0}
        numbers = (number for name in bounded for number in found.get(name, [None] * 3))
        about = (group.label == group.arm, group.planned - len(group.runs))
        place, labels = (group.env, group.algo, group.arm), (group.success_from, group.held_out)
        yield *place, *about, *map(found.get, plain), *numbers, *labels


def as_csv(rows: Iterable[Sequence[Any]]) -> str:
    """A name that a spreadsheet would run as a formula gets a leading apostrophe."""

    def cell(value: Any) -> Any:
        if isinstance(value, str):
            return "'" + value if value.lstrip().startswith(("=", "+", "-", "@")) else value
        return None if isinstance(value, float) and math.isnan(value) else value

    text = io.StringIO()
    csv.writer(text).writerows(map(cell, row) for row in rows)
    return text.getvalue()


def as_latex(table: Table) -> str:
    header, *rows = (" & ".join(cell.translate(_LATEX) for cell in row) + r" \\" for row in table)
    start = r"\begin{tabular}{lll" + "r" * (len(table[0]) - 3) + "}"
    return "\n".join([start, r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}", ""])


def aligned(table: Table) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in table)
