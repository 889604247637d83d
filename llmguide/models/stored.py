"""A model as a study stores it: by what tells its replies apart from any other's."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from llmguide.core import InputError, Record
from llmguide.models import checkpoints
from llmguide.models.loading import load_model
from llmguide.models.records import digest
from llmguide.models.transcript import transcript_text


class Stored(NamedTuple):
    """A part of a run's settings.

    Attributes:
        values: Plain ones, which go into the run's key.
        replies: The text of the transcript that it names as `replay:<file>`.
        references: The user's code that it names, as "module:attribute".
    """

    values: Record
    replies: str = ""
    references: tuple[str, ...] = ()


def stored_model(spec: object, folder: Path) -> Stored:
    """Its "model", and a transcript's "replies" or a folder's "revision", as a digest.

    A path is relative to `folder`.
    """
    if not isinstance(spec, str):
        raise InputError(f'A model must be a text such as "hf:...", not {spec!r}.')
    prefix, _, name = (part.strip() for part in spec.partition(":"))
    path, kind = (folder / Path(name).expanduser()).absolute(), prefix.lower()
    if kind == "replay":
        load_model(f"replay:{path}")
        replies = transcript_text(path)
        return Stored({"model": "replay", "replies": digest(replies)}, replies)
    if kind == "hf" and name and path.is_dir():
        return Stored({"model": f"hf:{path}", "revision": checkpoints.revision(path)})
    return Stored({"model": spec.strip()})
