"""The table of results for a paper. It needs only booktabs, and its text is ASCII."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Callable, Iterator
from itertools import groupby, zip_longest
from typing import NamedTuple

from llmguide.studies import tables
from llmguide.studies.groups import GUESSED, NOT_INVARIANT, UNKNOWN, UNPROVEN, Group, algo_label
from llmguide.studies.selection import Selection, wrapped
from llmguide.studies.stats import Estimate
from llmguide.studies.summary import WIDTH

_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau"
_GREEK += " upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
_SIGNS = {"≥": "geq", "≤": "leq", "×": "times", "±": "pm", "→": "to", "†": "dagger", "‡": "ddagger"}
_SIGNS |= dict(zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ", _GREEK.split(), strict=True))
_WORDS = {"\\": "textbackslash", "~": "textasciitilde", "^": "textasciicircum", "|": "textbar"}
_WORDS |= {"<": "textless", ">": "textgreater", "ß": "ss", "æ": "ae", "Æ": "AE", "œ": "oe"}
_WORDS |= {"ø": "o", "Ø": "O", "ł": "l", "Ł": "L"}
_CHARACTERS = {
    **{character: "\\" + character for character in "&%#_{}"},
    "$": r"$\$$",  # The dollar sign of the text font can be a Type 3 bitmap.
    **{character: "{" + character + "}" for character in "[]*`"},
    **{character: f"\\{name}{{}}" for character, name in _WORDS.items()},
    **{character: f"$\\{name}$" for character, name in _SIGNS.items()},
    **{"–": "--", "—": "---", "−": "$-$", "“": "``", "”": "''", "\u2019": "'"},
}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307", "`'^~=u.", strict=True))
_ACCENTS |= dict(zip("\u0308\u030a\u030b\u030c\u0327", '"rHvc', strict=True))
_MARKS = {NOT_INVARIANT: "†", UNPROVEN: "‡", "": ""}
_COLUMNS = ("Solved", "Steps", "Speed-up", "Time", "Run time", "Area", "Final return")
_SPARE = ("Run time", "Time", "Final return", "Speed-up")
"""The columns that a narrow table can do without, in the order in which they go."""

# Lengths are in points, and the table's text has 8.
_ARTICLE, _PAGE, _LINE, _GAP = 345.0, 500.0, 10.0, 8.0
_WIDTHS = {
    **dict.fromkeys(".,:;'!|il[]", 2.4),
    **dict.fromkeys(" -jf", 2.9),
    **dict.fromkeys("()rstI", 3.4),
    **dict.fromkeys("0123456789/acegoz", 4.3),
    **dict.fromkeys("bdhknpquvxy_SJ", 4.8),
    **dict.fromkeys("ABCDEFLPRTUZ", 6.5),
    **dict.fromkeys("MW@—ÆæœΩ", 8.8),
}


class _Cell(NamedTuple):
    value: str = ""
    interval: str = ""

    def lines(self, stacked: bool) -> list[str]:
        parts = [part for part in self if part]
        return parts if stacked else [" ".join(parts)]


def escaped(text: str) -> str:
    """A character that pdflatex lacks is shown by its code, as in U+4E2D."""
    return "".join(map(_character, unicodedata.normalize("NFC", text)))


def _character(character: str) -> str:
    if character in _CHARACTERS:
        return _CHARACTERS[character]
    if character.isascii():
        return character if character.isprintable() else " "
    letter, *accents = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and len(accents) == 1 and accents[0] in _ACCENTS:
        return f"\\{_ACCENTS[accents[0]]}{{{letter}}}"
    return f"(U+{ord(character):04X})"


def _width(text: str) -> float:
    """In Computer Modern, or a little more. Times is narrower."""
    return sum(45 if "U+" in _character(c) else _WIDTHS.get(c, 7.2) for c in text)


def latex(chosen: Selection) -> str:
    """Intervals go under their values, and then columns go, until the names of the arms fit."""
    room = min(chosen.width * 72, _ARTICLE if chosen.width == WIDTH else math.inf)
    timed = all(group.seconds_to_threshold is not None for group in chosen.groups if group.runs)
    cells = [_cells(chosen, group, timed) for group in chosen.groups]
    names = [_name(chosen, group) for group in chosen.groups]
    header = [name for name in _COLUMNS if any(name in row for row in cells)]
    if "Steps" in header and chosen.summary.view["metric"] == "success":
        header.remove("Final return")
    longest = max(map(_width, names))
    for stacked, dropped in [(False, 0), *((True, count) for count in range(len(_SPARE) + 1))]:
        kept = [name for name in header if name not in _SPARE[:dropped]]
        texts = (
            [name, *(line for row in cells for line in row.get(name, _Cell()).lines(stacked))]
            for name in kept
        )
        left = room - sum(max(map(_width, column)) + _GAP for column in texts)
        if left >= min(longest, 45 if stacked else 64):
            break
    rows = [
        [wrapped(name, max(left, 24), _width), *(row.get(n, _Cell()).lines(stacked) for n in kept)]
        for name, row in zip(names, cells, strict=True)
    ]
    caption = _caption(chosen, kept)
    pages = _pages(chosen, rows, room, 12 * math.ceil(1.2 * _width(caption) / room))
    return "".join(
        [
            "% Written by llmguide. It needs \\usepackage{booktabs}.\n",
            *(_float(body, kept, caption, number) for number, body in enumerate(pages)),
        ]
    )


def _name(chosen: Selection, group: Group) -> str:
    learner = f" ({algo_label(group.learner)})" * (group.learner != group.algo)
    return chosen.arms[group.arm] + learner + _MARKS[group.caveat]


def _cells(chosen: Selection, group: Group, timed: bool) -> dict[str, _Cell]:
    if not group.runs:
        return {"Area": _Cell("no runs")}
    found, bound, seconds = group.estimates, tables.at_least(group), group.seconds_to_threshold
    cells = {"Final return": _estimate(found["final_return"], _decimal)}
    cells["Area"] = _estimate(found["area"], _decimal) if "area" in found else _Cell(UNKNOWN)
    if steps := found.get("restricted_mean"):
        cells["Solved"] = _Cell(f"{group.solved}/{len(group.runs)}")
        cells["Steps"] = _estimate(steps, tables.compact, bound)
    if ratio := tables.speed_up(chosen.summary, group):
        cells["Speed-up"] = _Cell("?" if ratio == UNKNOWN else ratio)
    if timed and seconds is not None:
        return cells | {"Time": _Cell(bound + tables.duration(seconds))}
    return cells | {"Run time": _Cell(tables.duration(group.seconds))}


def _decimal(value: float) -> str:
    form = "z.2f" if abs(value) < 10 else ".1f" if abs(value) < 100 else ".0f"
    return (f"{value:{form}}" if abs(value) < 1e4 else tables.compact(value)).replace("-", "−")


def _estimate(found: Estimate, form: Callable[[float], str], bound: str = "") -> _Cell:
    interval = "" if math.isnan(found.low) else f"[{form(found.low)}, {form(found.high)}]"
    return _Cell(bound + form(found.value), interval)


def _pages(
    chosen: Selection, rows: list[list[list[str]]], room: float, caption: float
) -> list[list[str]]:
    """The lines of each float. One that begins among an env's arms repeats their heading."""
    pages, used = [list[str]()], caption
    placed = zip(chosen.groups, rows, strict=True)
    for (env, algo), block in groupby(placed, lambda each: (each[0].env, each[0].algo)):
        titles = wrapped(f"{chosen.envs[env]}, {chosen.algos[algo]}", room / 1.1, _width)
        heading = [
            rf"\multicolumn{{{len(rows[0])}}}{{@{{}}l@{{}}}}{{\itshape {escaped(line)}}} \\"
            for line in titles
        ]
        heights = [(_LINE * max(map(len, row)), row) for _, row in block]
        top = _LINE * len(heading) + 5
        whole = top + sum(height for height, _ in heights)
        for place, (height, row) in enumerate(heights):
            needed = height if place else whole if whole < _PAGE / 2 else top + height
            if pages[-1] and used + needed > _PAGE:
                pages, used = [*pages, []], 12
            if not (place and pages[-1]):
                pages[-1] += [r"\midrule", *heading]
                used += top
            lines = zip_longest(*row, fillvalue="")
            pages[-1] += [" & ".join(map(escaped, line)) + r" \\" for line in lines]
            used += height
    return pages


def _float(body: list[str], header: list[str], caption: str, number: int) -> str:
    """LaTeX holds back only so many floats, so every tenth clears the page."""
    breakable = re.sub(r"(\S{12})(?=\S{6})", "\\1\0", caption).split("\0")
    first = [r"\caption{" + r"\allowbreak{}".join(map(escaped, breakable)) + "}"]
    later = [r"\addtocounter{table}{-1}", r"\caption[]{Continued.}"]
    lines = [
        *[r"\clearpage"] * (number % 10 == 9),
        r"\begin{table}[tp]",
        r"\centering",
        *(later if number else [*first, r"\label{tab:results}"]),
        r"\medskip",
        rf"\fontsize{{8}}{{{_LINE:g}}}\selectfont\setlength{{\tabcolsep}}{{{_GAP / 2:g}pt}}",
        r"\begin{tabular}{@{}l" + "r" * len(header) + "@{}}",
        r"\toprule",
        " & ".join(["Arm", *header]) + r" \\",
        *body,
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _caption(chosen: Selection, header: list[str]) -> str:
    return " ".join([*_on_runs(chosen), *_on_columns(chosen, header)])


def _on_runs(chosen: Selection) -> Iterator[str]:
    view, groups = chosen.summary.view, chosen.groups
    seeds, unit = max(group.planned for group in groups), view.get("unit", "env steps")
    finished = [group for group in groups if group.runs]
    held_out = "held-out " * ({group.held_out for group in finished} == {True})
    yield f"Results of {tables.counted(seeds, 'seed')} for each arm, over {view['steps']:,} {unit}."
    yield f"An evaluation plays {tables.counted(view['eval_episodes'], held_out + 'episode')}."
    if missing := sum(group.planned - len(group.runs) for group in groups):
        yield f"Left out: {tables.counted(missing, 'run')} with no result."
    if view["metric"] == "success" and any(group.success_from == GUESSED for group in finished):
        yield f"Success may be {GUESSED}."


def _on_columns(chosen: Selection, header: list[str]) -> Iterator[str]:
    view, groups = chosen.summary.view, chosen.groups
    metric, baseline = view["metric"].replace("_", " "), view["baseline"]
    if view["threshold"] is None:
        yield "There is no threshold."
    else:
        threshold = f"{view['threshold']:g}".replace("-", "−")
        yield f"A run is solved once its {metric} reaches the threshold of {threshold}."
    if "Steps" in header:
        means = "Steps and Time (wall time) are means" if "Time" in header else "Steps is the mean"
        yield f"{means} to that point, with unsolved runs counted in full (≥ marks a bound)."
    if "Speed-up" in header:
        name = chosen.labels.get(baseline, baseline)
        unknown = any(tables.speed_up(chosen.summary, group) == UNKNOWN for group in groups)
        yield f"Speed-up is in steps, over “{name}”{' (? if it is unknown)' * unknown}."
    if "Run time" in header:
        yield "Run time is the mean wall time of a whole run."
    yield f"Area, the mean height of the {metric} curve, is an interquartile mean over seeds."
    if "Final return" in header:
        yield "So is the final return."
    if any(len(group.runs) > 1 for group in groups):
        yield "Brackets are 95% bootstrap confidence intervals over seeds."
    else:
        yield "One seed gives no intervals, so there are no brackets."
    if any(group.learner != group.algo for group in groups):
        yield "A learner in parentheses replaces the one in the heading."
    for caveat in dict.fromkeys(group.caveat for group in groups if group.caveat):
        yield f"{_MARKS[caveat]}{caveat.capitalize()}."
