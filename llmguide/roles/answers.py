"""Finds which of a closed list of answers a chat reply gives."""

from __future__ import annotations

import re
from collections.abc import Sequence

from llmguide.core import Completion
from llmguide.models.answers import answer_in

_LABEL = re.compile(r"\b(?:answer|verdict|choice)(?: is\b:?|:)")
_START, _END = r"(?:^|[\n:;,!?]|\.\s)\s*", r"(?=[ \t]*(?:$|[\n:;!?(]|[.,](?!\d)|[-–—] ))"


def option_in(reply: Completion, options: Sequence[str]) -> str | None:
    """The option that a reply opens with, or gives after "Answer:" or "Verdict:", or alone names.

    A single word counts only as a whole clause, so "I have no idea" is not a "no".
    """
    text = re.sub(r"[*`\"\[\]{}]", "", answer_in(reply) or "").replace("−", "-").lower()
    before, *labelled = _LABEL.split(text)
    line, _, rest = before.strip().partition("\n")
    if opening := _only_option(line, options):
        alone = line.strip(" .!") == opening.lower()
        # With no question between them, a label gives the answer that the first line led up to.
        leads = line[0].isalpha() and line.startswith(opening.lower())
        if alone or (leads and (not labelled or "?" in rest)):
            return opening
    lines = (each.strip().partition("\n")[0] for each in labelled)
    given = (_only_option(each, options) for each in (*lines, labelled[0] if labelled else text))
    return next(filter(None, given), None)


def _only_option(text: str, options: Sequence[str]) -> str | None:
    found = []
    for option in sorted(options, key=len, reverse=True):
        words = re.escape(option.lower())
        anywhere = rf"(?<!not )(?<!n't )(?<!never )\b{words}(?!\w)"
        text, count = re.subn(anywhere if " " in option else _START + words + _END, "\n", text)
        found += [option] * bool(count)
    return found[0] if len(found) == 1 else None
