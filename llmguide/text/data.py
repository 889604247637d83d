"""Offline data as JSON Lines: a header, and then an episode on each line."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from llmguide.arguments import flag, unknown
from llmguide.core import InputError
from llmguide.inputs import read_lines
from llmguide.outputs import own_file, write_text
from llmguide.text.episodes import MAX_REWARD, MAX_TURNS, Episode, Turn

FORMAT, VERSION = "llmguide-text-data", 1
MAX_MIB, MAX_CHARACTERS = 512, 100_000

_HEADER = {"format": FORMAT, "version": VERSION}
_SharedLists = dict[tuple[str, ...], tuple[str, ...]]
"""Each distinct list of actions, so that the turns that have it share one copy."""


def write_data(path: str | os.PathLike[str], episodes: Sequence[Episode]) -> None:
    """Write episodes to a file, as JSON Lines. The file is written whole or not at all.

    Args:
        path: The file to write. Its folder is made if it is missing. A file that is there is
            replaced only if `write_data` wrote it.
        episodes: The episodes, as `generate` and `read_data` give them.
    """
    rows = (_HEADER, *map(_row, checked_episodes(episodes)))
    text = "".join(json.dumps(row) + "\n" for row in rows)
    write_text(own_file(path, FORMAT.encode()), text)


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
            _check_header(row)
            if not (row and row.keys() <= _HEADER.keys()):
                episodes.append(_episode({k: row[k] for k in row if k not in _HEADER}, lists))
        except InputError as error:
            raise InputError(f"{file}, line {number}: {error}") from None
    if not episodes:
        raise InputError(f'{file} holds no episode. Write one on each line, as {{"turns": [...]}}.')
    return episodes


def checked_episodes(episodes: object) -> list[Episode]:
    """A copy of episodes that a program made, held to the rules of a file."""
    given, found = list(episodes) if isinstance(episodes, Iterable) else [], []
    if not (given and all(isinstance(each, Episode) for each in given)):
        raise InputError("data must be one or more episodes, as generate and read_data give them.")
    lists: _SharedLists = {}
    for place, episode in enumerate(given):
        try:
            found.append(_episode(_row(episode), lists))
        except InputError as error:
            raise InputError(f"Episode {place} of the data: {error}") from None
    return found


def _row(episode: Episode) -> dict[str, object]:
    turns = [turn._asdict() if isinstance(turn, Turn) else None for turn in episode.turns]
    row = {"turns": turns, "last": episode.last, "terminated": episode.terminated}
    return row if episode.success is None else {**row, "success": episode.success}


def _parsed(line: str) -> object:
    try:
        return json.loads(line, object_pairs_hook=_keyed, parse_int=float)
    except json.JSONDecodeError as error:
        reason = f"{error.msg}, at column {error.colno}"
    except RecursionError:
        reason = "it is nested too deeply"
    raise InputError(f"It is not JSON ({reason}). Write each episode on a line of its own.")


def _keyed(pairs: Sequence[tuple[str, object]]) -> dict[str, object]:
    found: dict[str, object] = {}
    for key, value in pairs:
        if (key := key.strip().lower()) in found:
            raise InputError(f"The key {key!r:.80} is there twice. Keep one.")
        found[key] = value
    return found


def _check_header(row: Mapping[str, object]) -> None:
    """Its two keys may also stand in an episode's line."""
    if str(row.get("format", FORMAT)).lower() != FORMAT:
        raise InputError(f"The format is {row['format']!r:.80}, not {FORMAT!r}. Check the path.")
    if (version := row.get("version", VERSION)) != VERSION:
        if not isinstance(version, float):
            raise InputError(f"version must be a number, with no quotes, not {version!r:.20}.")
        raise InputError(
            f"The format version is {version:g}, and this llmguide reads version {VERSION}. "
            "Upgrade llmguide, or mend the header."
        )


def _object(name: str, value: object, known: Sequence[str] = ()) -> dict[str, object]:
    if not isinstance(value, dict):
        raise InputError(f"{name} must be a JSON object, not {value!r:.80}.")
    for key in sorted(value.keys() - known) if known else ():
        raise unknown("key", key[:80], known)
    for key in ("reward", "terminated"):
        if value.get(key, 0) is None:
            raise InputError(f"{key} is null, and llmguide does not guess it. Write its value.")
    return {key: each for key, each in value.items() if each is not None or not known}


def _episode(row: dict[str, object], lists: _SharedLists) -> Episode:
    row = _object("A line", row, list(vars(Episode())))
    if not (isinstance(turns := row.get("turns"), list) and 1 <= len(turns) <= MAX_TURNS):
        raise InputError(f"turns must be a list of 1 to {MAX_TURNS:,} turns.")
    terminated = _flag("terminated", row.get("terminated", True))
    if not (terminated or "last" in row):
        raise InputError("An episode that was cut off needs last, the observation that it ends in.")
    return Episode(
        [_turn(_object("A turn", each, Turn._fields), lists) for each in turns],
        _text("last", row.get("last", "")),
        terminated,
        _flag("success", row["success"]) if "success" in row else None,
    )


def _turn(row: Mapping[str, object], lists: _SharedLists) -> Turn:
    reward, actions = row.get("reward", 0.0), row.get("actions", ())
    reward = reward.item() if isinstance(reward, np.generic) else reward
    if isinstance(reward, bool) or not (
        isinstance(reward, int | float) and abs(reward) <= MAX_REWARD
    ):
        raise InputError(f"reward must be a number within ±1e12, not {reward!r:.80}.")
    if not isinstance(actions, list | tuple):
        raise InputError(f"actions must be a list of texts, not {actions!r:.80}.")
    listed = tuple(_text("Each of actions", action) for action in actions)
    observation, action = (_text(key, row.get(key)) for key in ("observation", "action"))
    # A program's whole number stays one, since a checkpoint's digest of the data tells 1 from 1.0.
    return Turn(observation, action, reward, lists.setdefault(listed, listed))


def _flag(name: str, value: object) -> bool:
    return flag(name, bool(value) if isinstance(value, np.bool_) else value)


def _text(name: str, value: object) -> str:
    if not (isinstance(value, str) and len(value) <= MAX_CHARACTERS):
        raise InputError(
            f"{name} must be a text of up to {MAX_CHARACTERS:,} characters, not {value!r:.80}."
        )
    return value
