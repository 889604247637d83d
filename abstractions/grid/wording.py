"""Loads the rules and examples that a model is shown."""

from __future__ import annotations

import tomllib
from functools import cache
from pathlib import Path

from llmguide.core import Level, Wording


@cache
def load_wording(level: Level) -> Wording:
    table = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))[level]
    examples = ((each["situation"].strip(), tuple(each["plan"])) for each in table["examples"])
    return Wording(table["rules"].strip(), tuple(examples))
