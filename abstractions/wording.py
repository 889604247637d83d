"""Loads the rules and examples that a model is shown."""

from __future__ import annotations

import tomllib
from functools import cache
from pathlib import Path

from llmguide.core import Wording


@cache
def load_wording(folder: str, section: str) -> Wording:
    table = tomllib.loads((Path(__file__).parent / folder / "wording.toml").read_text("utf-8"))
    examples = table[section]["examples"]
    pairs = ((each["situation"].strip(), tuple(each["plan"])) for each in examples)
    return Wording(table[section]["rules"].strip(), tuple(pairs))
