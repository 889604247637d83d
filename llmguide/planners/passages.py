"""Cuts an answer into its lists, code blocks and runs of prose, each of which may be a plan."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

LINKS = r"(?:(?:first|second|third|then|next|now|finally|lastly|and|after that)\b[\s,:]*)"
"""Words that join a step to the one before."""

_ITEM = re.compile(
    r"(?P<indent>[ \t]{0,12})[>*# ]{0,12}?(?:[-•*+] "
    r"|(?:step {0,8}|(?:action|move|turn|sub-?goal) (?=\d+:))?(?P<number>\d{1,4}) ?[.):])",
    re.I,
)
_LABEL = re.compile(
    r"\b(?:(?P<new>(?P<final>final )?(?:answer|plan))|(?:next )?(?:step|action))(?: is)?[*\"]*:\**",
    re.I,
)
_MID_LINE = re.compile(
    r"\b(?:answer|plan)[*\"]*:\** (?=\d{1,4}[.)] |- )|[.!] (?=alternativ|another |or,? )", re.I
)
"""What a new passage can follow, on the same line."""

_FENCE = re.compile(r"\s*```[\w-]*\s*")
_ASIDE = re.compile(
    r"[\s*#>]*(?:alternativ|another\b|or\b|actually\b|wait,|note that\b)"
    r"|\s*(?:-{3,}|={3,}|\*{3,})\s*$|.*\?\W*$",
    re.I,
)
_HEADING = re.compile(rf"(?!\W*{LINKS})(?:\W*\w+(?: \w+)?\**: |.*:[\s*]*$|\s*#)", re.I)


@dataclass
class Entry:
    """A line of prose, or an item of a list with the lines `under` it."""

    text: str
    after_gap: bool
    labelled: bool = False
    under: list[Entry] = field(default_factory=list)


@dataclass
class Passage:
    """`kind` is "numbers", "bullets" or "prose". It is `final` after a "Final answer:"."""

    kind: str
    final: bool
    fenced: bool = False
    entries: list[Entry] = field(default_factory=list)


def passages(answer: str) -> list[Passage]:
    found = [now := Passage("prose", False)]
    gap = fenced = False
    number = indent = 0

    def begin(kind: str, final: bool = False) -> Passage:
        found.append(Passage(kind, final or now.final, fenced))
        return found[-1]

    for line in _MID_LINE.sub("\\g<0>\n", answer).splitlines():
        if not line.strip():
            gap = True
            continue
        item, last = _ITEM.match(line), now.entries[-1] if now.entries else None
        in_list = last is not None and now.kind != "prose"
        if _FENCE.fullmatch(line):
            fenced = not fenced
            in_item = last and in_list and (line[0] == " " or last.text.rstrip(" *")[-1:] in ":")
            if now.fenced or not in_item:
                now = begin("prose")
        elif item:
            kind = "numbers" if item["number"] else "bullets"
            entry, depth = Entry(line[item.end() :], gap), len(item["indent"])
            nested = depth > indent + 1 or (now.kind, kind, gap) == ("numbers", "bullets", False)
            count = int(item["number"] or 0)
            aligned = now.kind == kind and count == number + 1 and not (last and last.under)
            if last and in_list and nested and not aligned:
                last.under.append(entry)
            else:
                # Markdown lets every item be "1.".
                restarts = kind == "numbers" and count < number + (gap or bool(last and last.under))
                if now.kind != kind or restarts:
                    now, indent = begin(kind), depth
                now.entries.append(entry)
                number = count
        elif last and in_list and (line[0] in " \t" or (now.kind == "numbers" and _goes_on(line))):
            last.under.append(Entry(line, gap))
        else:
            label = _LABEL.search(line)
            if in_list or _ASIDE.match(line) or (not label and _HEADING.match(line)):
                now = begin("prose")
            if label:
                if before := line[: label.start()].strip(' *#{"'):
                    now.entries.append(Entry(before if before[-1] in ".!," else f"{before}:", gap))
                now = begin("prose", bool(label["final"])) if label["new"] else now
                line = line[label.end() :]
            if line.strip():
                now.entries.append(Entry(line, gap, labelled=bool(label)))
        gap = False
    return [each for each in found if each.entries]


def _goes_on(line: str) -> bool:
    """Whether a numbered list may take up again after this line."""
    label = _LABEL.search(line)
    return not (label and label["new"])
