"""Offline data as JSON Lines: a header, and then an episode on each line."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from llmguide.arguments import flag, unknown
from llmguide.core import InputError
from llmguide.inputs import read_text
from llmguide.outputs import writable_folder, write_text
from llmguide.text.episodes import MAX_TURNS, Episode, Turn

FORMAT, VERSION = "llmguide-text-data", 1
MAX_MIB, MAX_CHARACTERS = 512, 100_000


def write_data(path: str | os.PathLike[str], episodes: Sequence[Episode]) -> None:
    """Write episodes, whole or not at all."""
    rows = ({**vars(each), "turns": [turn._asdict() for turn in each.turns]} for each in episodes)
    lines = (json.dumps(row) + "\n" for row in ({"format": FORMAT, "version": VERSION}, *rows))
    file = Path(path).expanduser()
    write_text(writable_folder(file.parent) / file.name, "".join(lines))


def read_data(path: str | os.PathLike[str]) -> list[Episode]:
    """A file's episodes. The header may be left out, and a bad line is named by its number."""
    file, episodes = Path(path).expanduser(), []
    lists: dict[tuple[str, ...], tuple[str, ...]] = {}
    for number, line in enumerate(read_text(file, MAX_MIB, "offline data").split("\n"), 1):
        try:
            if line := line.lstrip("\ufeff").strip():
                row = _object("A line", _parsed(line))
                if "format" in row or "version" in row:
                    _check_header(row)
                else:
                    episodes.append(_episode(row, lists))
        except InputError as error:
            raise InputError(f"{file}, line {number}: {error}") from None
    if not episodes:
        raise InputError(f'{file} holds no episode. Write one on each line, as {{"turns": [...]}}.')
    return episodes


def _parsed(line: str) -> Any:
    try:
        return json.loads(line)
    except json.JSONDecodeError as error:
        reason = f"{error.msg}, at column {error.colno}"
    except (RecursionError, ValueError):
        reason = "it is nested too deeply, or a number is too long"
    raise InputError(f"It is not JSON ({reason}). Write each episode on a line of its own.")


def _check_header(row: Mapping[str, Any]) -> None:
    if str(row.get("format", FORMAT)).lower() != FORMAT:
        raise InputError(f"The format is {row['format']!r:.80}, not {FORMAT!r}. Check the path.")
    if row.get("version") != VERSION:
        raise InputError(
            f"The format version is {row.get('version')!r:.20}, and this llmguide reads version "
            f"{VERSION}. Upgrade llmguide."
        )


def _object(name: str, value: Any, known: Sequence[str] = ()) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"{name} must be a JSON object, not {value!r:.80}.")
    found = {key.strip().lower(): each for key, each in value.items() if each is not None}
    for key in sorted(found.keys() - known) if known else ():
        raise unknown("key", key[:80], known)
    return found


def _episode(row: dict[str, Any], lists: dict[Any, Any]) -> Episode:
    row = _object("A line", row, list(vars(Episode())))
    if not (isinstance(turns := row.get("turns"), list) and 1 <= len(turns) <= MAX_TURNS):
        raise InputError(f"turns must be a list of 1 to {MAX_TURNS:,} turns.")
    terminated = flag("terminated", row.get("terminated", True))
    if not (terminated or "last" in row):
        raise InputError("An episode that was cut off needs last, the observation that it ends in.")
    return Episode(
        [_turn(_object("A turn", each, Turn._fields), lists) for each in turns],
        _text("last", row.get("last", "")),
        terminated,
        flag("success", row.get("success", False)),
    )


def _turn(row: Mapping[str, Any], lists: dict[Any, Any]) -> Turn:
    reward, actions = row.get("reward", 0), row.get("actions", [])
    if type(reward) not in (int, float) or not (abs(reward) <= 1e12 and math.isfinite(reward)):
        raise InputError(f"reward must be a number within ±1e12, not {reward!r:.80}.")
    if not isinstance(actions, list):
        raise InputError(f"actions must be a list of texts, not {actions!r:.80}.")
    listed = tuple(_text("Each of actions", action) for action in actions)
    observation, action = (_text(key, row.get(key)) for key in ("observation", "action"))
    return Turn(observation, action, float(reward), lists.setdefault(listed, listed))


def _text(name: str, value: Any) -> str:
    if not (isinstance(value, str) and len(value) <= MAX_CHARACTERS):
        raise InputError(
            f"{name} must be a text of up to {MAX_CHARACTERS:,} characters, not {value!r:.80}."
        )
    return value.encode(errors="replace").decode()
