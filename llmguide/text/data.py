"""Offline data as JSON Lines: an episode or a chat on each line, after any header."""

from __future__ import annotations

import difflib
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from llmguide.arguments import flag, unknown
from llmguide.core import InputError
from llmguide.inputs import read_lines
from llmguide.outputs import own_file, write_text
from llmguide.text.chat import SAID, Message, read_messages, transcript
from llmguide.text.episodes import MAX_REWARD, MAX_TURNS, Episode, Turn

FORMAT, VERSION = "llmguide-text-data", 1
MAX_MIB, MAX_CHARACTERS = 512, 100_000
MAX_READ = 2**30
"""The characters of all observations. Each turn of a chat repeats the messages before it."""

DataSource = str | os.PathLike[str] | Iterable[Episode | Mapping[str, object]]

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
    rows = (_HEADER, *map(_row, _listed(episodes)))
    text = "".join(json.dumps(row) + "\n" for row in rows)
    write_text(own_file(path, FORMAT.encode()), text)


def read_data(path: DataSource) -> list[Episode]:
    """The episodes in some offline data. An error names a bad line by its number.

    Args:
        path: A UTF-8 file of JSON Lines, or a list of what its lines would hold. Each is a chat, as
            {"messages": [...]}, or an episode as `write_data` writes it.
    """
    if not isinstance(path, str | os.PathLike):
        return _listed(path)
    file = Path(path).expanduser()
    lines = read_lines(file, MAX_MIB, "offline data")
    if episodes := _read((f"{file}, line {number}", line) for number, line in lines):
        return episodes
    raise InputError(f'{file} holds no episode. Write one on each line, as {{"messages": [...]}}.')


def _listed(episodes: object) -> list[Episode]:
    """A copy of what a program made, held to the rules of a file."""
    given = list(episodes) if isinstance(episodes, Iterable) else []
    if all(isinstance(each, Episode | Mapping) for each in given) and (
        found := _read((f"Episode {n} of the data", each) for n, each in enumerate(given))
    ):
        return found
    raise InputError(
        'data must be one or more chats, each as {"messages": [...]}, or episodes as generate and '
        "read_data give them."
    )


def _read(entries: Iterable[tuple[str, str | Episode | Mapping[str, object]]]) -> list[Episode]:
    """Each entry comes with its place, for errors."""
    episodes, size = [], 0
    lists: _SharedLists = {}
    for place, entry in entries:
        try:
            if isinstance(entry, str):
                row = _object("A line", _parsed(entry.strip()))
            else:
                row = _row(entry) if isinstance(entry, Episode) else _keyed([*entry.items()])
            if "messages" in row:
                row = _from_chat(row)
            _check_header(row)
            if row and row.keys() <= _HEADER.keys():
                continue
            episodes.append(_episode({k: row[k] for k in row if k not in _HEADER}, lists))
            if (size := size + sum(len(t.observation) for t in episodes[-1].turns)) > MAX_READ:
                raise InputError(f"The turns so far read over {MAX_READ:,} characters. Use fewer.")
        except InputError as error:
            raise InputError(f"{place}: {error}") from None
    return episodes


def _from_chat(row: Mapping[str, object]) -> dict[str, object]:
    """As an episode's line. Other keys are a log's own, unless one looks like a slip."""
    _check_spelling(row)
    messages = read_messages(row["messages"])
    last = _text("A conversation", transcript(messages))
    if not (turns := list(_chat_turns(messages, last))):
        raise InputError("No message is the assistant's, so there is nothing to learn. Remove it.")
    if row.get("reward", 0) is None:
        raise InputError("reward is null, and llmguide does not guess it. Write it, or remove it.")
    turns[-1]["reward"] = _reward(turns[-1]) + _reward(row)
    ending = {key: row[key] for key in ("terminated", "success") if key in row}
    return {"turns": turns, "last": last, **ending}


def _chat_turns(messages: Sequence[Message], whole: str) -> Iterator[dict[str, object]]:
    start = 0
    for number, message in enumerate(messages, 1):
        _check_spelling(fields := message.fields)
        if message.prefix == SAID and fields.get("weight", 1) != 0:
            own = {key: fields[key] for key in ("reward", "actions") if key in fields}
            yield {"observation": whole[: max(start - 1, 0)], "action": message.text, **own}
        elif _reward(fields):
            raise InputError(
                f"Message {number} has a reward, and is not learned from. Move the reward to the "
                'assistant\'s message that earned it, or beside "messages".'
            )
        start += len(message.shown) + 1


def _check_spelling(row: Mapping[str, object]) -> None:
    for key in difflib.get_close_matches("reward", row.keys() - {"reward"}, 1, cutoff=0.8):
        raise InputError(f"Unknown key {key!r}. Did you mean 'reward'? It takes one number.")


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


def _keyed(pairs: Sequence[tuple[object, object]]) -> dict[str, object]:
    found: dict[str, object] = {}
    for written, value in pairs:
        if (key := str(written).strip().lower()) in found:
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
    row = _object("A line", row, [*vars(Episode()), "messages"])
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


def _reward(row: Mapping[str, object]) -> float:
    reward = row.get("reward", 0.0)
    reward = reward.item() if isinstance(reward, np.generic) else reward
    if isinstance(reward, bool) or not (
        isinstance(reward, int | float) and abs(reward) <= MAX_REWARD
    ):
        raise InputError(f"reward must be a number within ±1e12, not {reward!r:.80}.")
    return reward


def _turn(row: Mapping[str, object], lists: _SharedLists) -> Turn:
    reward, actions = _reward(row), row.get("actions", ())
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
