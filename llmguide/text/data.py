"""Offline data as JSON Lines: a header, and then an episode on each line."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from llmguide.arguments import flag, unknown
from llmguide.core import InputError
from llmguide.inputs import read_lines
from llmguide.outputs import own_file, write_text
from llmguide.text.episodes import MAX_TURNS, Episode, Turn

FORMAT, VERSION = "llmguide-text-data", 1
MAX_MIB, MAX_CHARACTERS = 512, 100_000

_SharedLists = dict[tuple[str, ...], tuple[str, ...]]
"""Each distinct list of actions, so that the turns that have it share one copy."""


def write_data(path: str | os.PathLike[str], episodes: Sequence[Episode]) -> None:
    """Write episodes to a file, as JSON Lines. The file is written whole or not at all.

    Args:
        path: The file to write. Its folder is made if it is missing.
        episodes: The episodes, as `generate` and `read_data` give them.
    """
    rows = ({**vars(each), "turns": [turn._asdict() for turn in each.turns]} for each in episodes)
    lines = (json.dumps(row) + "\n" for row in ({"format": FORMAT, "version": VERSION}, *rows))
    write_text(own_file(path, FORMAT.encode()), "".join(lines))


def read_data(path: str | os.PathLike[str]) -> list[Episode]:
    """The episodes in a file of offline data. An error names a bad line by its number.

    Args:
        path: A UTF-8 file with an episode on each line, as `write_data` writes it. The header line
            may be left out.
    """
    file, episodes = Path(path).expanduser(), []
    lists: _SharedLists = {}
    for number, line in read_lines(file, MAX_MIB, "offline data"):
        try:
            row = _object("A line", _parsed(line.strip()))
            if "format" in row or "version" in row:
                _check_header(row)
            else:
                episodes.append(_episode(row, lists))
        except InputError as error:
            raise InputError(f"{file}, line {number}: {error}") from None
    if not episodes:
        raise InputError(f'{file} holds no episode. Write one on each line, as {{"turns": [...]}}.')
    return episodes


def _parsed(line: str) -> object:
    try:
        return json.loads(line)
    except json.JSONDecodeError as error:
        reason = f"{error.msg}, at column {error.colno}"
    except (RecursionError, ValueError):
        reason = "it is nested too deeply, or a number is too long"
    raise InputError(f"It is not JSON ({reason}). Write each episode on a line of its own.")


def _check_header(row: Mapping[str, object]) -> None:
    if str(row.get("format", FORMAT)).lower() != FORMAT:
        raise InputError(f"The format is {row['format']!r:.80}, not {FORMAT!r}. Check the path.")
    if row.get("version") != VERSION:
        raise InputError(
            f"The format version is {row.get('version')!r:.20}, and this llmguide reads version "
            f"{VERSION}. Upgrade llmguide, or mend the header."
        )


def _object(name: str, value: object, known: Sequence[str] = ()) -> dict[str, object]:
    if not isinstance(value, dict):
        raise InputError(f"{name} must be a JSON object, not {value!r:.80}.")
    found = {key.strip().lower(): each for key, each in value.items() if each is not None}
    for key in sorted(found.keys() - known) if known else ():
        raise unknown("key", key[:80], known)
    return found


def _episode(row: dict[str, object], lists: _SharedLists) -> Episode:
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


def _turn(row: Mapping[str, object], lists: _SharedLists) -> Turn:
    reward, actions = row.get("reward", 0), row.get("actions", [])
    if isinstance(reward, bool) or not (isinstance(reward, int | float) and abs(reward) <= 1e12):
        raise InputError(f"reward must be a number within ±1e12, not {reward!r:.80}.")
    if not isinstance(actions, list):
        raise InputError(f"actions must be a list of texts, not {actions!r:.80}.")
    listed = tuple(_text("Each of actions", action) for action in actions)
    observation, action = (_text(key, row.get(key)) for key in ("observation", "action"))
    return Turn(observation, action, float(reward), lists.setdefault(listed, listed))


def _text(name: str, value: object) -> str:
    if not (isinstance(value, str) and len(value) <= MAX_CHARACTERS):
        raise InputError(
            f"{name} must be a text of up to {MAX_CHARACTERS:,} characters, not {value!r:.80}."
        )
    return value
