"""Fills in the templates in prompts.toml."""

from __future__ import annotations

import tomllib
from pathlib import Path

TEXTS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))


def fill(template: str, **values: object) -> str:
    return TEXTS[template].format(**values)
