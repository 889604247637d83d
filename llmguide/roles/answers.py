"""Finds which of a closed list of answers a chat reply gives."""

from __future__ import annotations

import re
from collections.abc import Sequence

from llmguide.core import Completion
from llmguide.planners.replies import without_thoughts

_LABEL = re.compile(r"\b(?:answer|verdict|choice)(?: is\b:?|:)")
_START, _END = r"(?:^|[\n:;,!?]|\.\s)\s*", r"(?=[ \t]*(?:$|[\n:;!?(]|[.,](?!\d)|[-–—] ))"


def option_in(reply: Completion, options: Sequence[str]) -> str | None:
    """The one option that the reply gives, after its last "Answer:" or "Verdict:" if it has one.

    A single word counts only as a whole clause, so "I have no idea" is not a "no".
    """
    text = re.sub(r"[*`\"\[\]]", "", without_thoughts(reply.text)[0]).replace("−", "-")
    if reply.cut_off:
        text = re.sub(r"[^\n.,;!?]*$", "", text)
    text, found = _LABEL.split(text)[-1], []
    for option in sorted(options, key=len, reverse=True):
        words = re.escape(option.lower())
        anywhere = rf"(?<!not )(?<!n't )(?<!never )\b{words}(?!\w)"
        text, count = re.subn(anywhere if " " in option else _START + words + _END, "\n", text)
        found += [option] * bool(count)
    return found[0] if len(found) == 1 else None
