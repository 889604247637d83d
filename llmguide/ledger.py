"""A folder's list of the files that llmguide wrote there. No other is ever replaced or deleted."""

from __future__ import annotations

import hashlib
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from llmguide.core import InputError
from llmguide.outputs import STAGING, explained, not_ours, writable_folder

NAME, FORMAT, VERSION = ".llmguide-files", "llmguide-files", 1
_TEXTS = (".csv", ".html", ".json", ".tex", ".txt")


class Ledger:
    """Each line has a digest and a name. Lines are only added, before their files are placed.

    So neither a kill nor a second command can leave a file of ours that the list lacks.
    """

    def __init__(self, folder: Path) -> None:
        self.folder, self.path = folder, folder / NAME

    def check(self, names: Iterable[str]) -> None:
        """Raise `InputError` if one of these files is there, and is not as we wrote it."""
        entries = self._entries()
        for name in names:
            if os.path.lexists(self.folder / name) and not self._ours(name, entries):
                raise not_ours(self.folder / name)

    def adopt(self, marks: Mapping[str, bytes]) -> None:
        """In a folder with no list, count as ours each file that has its glob pattern's mark."""
        if not self.path.exists():
            with explained(self.folder):
                found = [
                    file
                    for pattern, mark in marks.items()
                    for file in self.folder.glob(pattern)
                    if file.is_file() and mark in file.read_bytes()
                ]
                self._add({file.relative_to(self.folder).as_posix(): file for file in found})

    @contextmanager
    def writing(self, keep: tuple[str, ...] = ()) -> Iterator[Path]:
        """An empty folder to write in. Its files then take the place of those that we wrote before.

        Old ones stay if their names start with one of `keep`.
        """
        folder = writable_folder(self.folder)
        with explained(folder), tempfile.TemporaryDirectory(prefix=STAGING, dir=folder) as name:
            yield (stage := Path(name))
            files = (file for file in stage.rglob("*") if file.is_file())
            new = {file.relative_to(stage).as_posix(): file for file in files}
            self.check(new)
            entries = self._entries()
            self._add(new)
            for name, file in new.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                file.replace(folder / name)
            for name in {name for _, name in entries} - new.keys():
                if not name.startswith(keep) and self._ours(name, entries):
                    (folder / name).unlink()
                    with suppress(OSError):  # A folder that has other files stays.
                        for parent in Path(name).parents[:-1]:
                            (folder / parent).rmdir()

    def _ours(self, name: str, entries: set[tuple[str, str]]) -> bool:
        file, inside = self.folder / name, not (Path(name).anchor or ".." in Path(name).parts)
        with explained(file):
            return inside and file.is_file() and (_digest(file), name) in entries

    def _entries(self) -> set[tuple[str, str]]:
        with explained(self.path):
            text = self.path.read_text("utf-8", "replace") if self.path.exists() else ""
        if (found := re.match(rf"{FORMAT} (\d+)\n", text)) and found[1] != str(VERSION):
            raise InputError(
                f"{self.path} has format version {found[1]}, and this llmguide reads version "
                f"{VERSION}. Upgrade llmguide."
            )
        return set(re.findall(r"^([0-9a-f]{64})  (.+)$", text, re.M))

    def _add(self, files: Mapping[str, Path]) -> None:
        entries = {(_digest(file), name) for name, file in files.items()} - self._entries()
        with self.path.open("a", encoding="utf-8") as ledger:
            # Each line begins anew, as a full disk may have cut off the last.
            start = "" if ledger.tell() else f"{FORMAT} {VERSION}"
            ledger.write(start + "".join(f"\n{digest}  {name}" for digest, name in sorted(entries)))
            ledger.flush()
            os.fsync(ledger.fileno())


def _digest(file: Path) -> str:
    if file.suffix in _TEXTS:  # git may change their line ends.
        return hashlib.sha256(file.read_bytes().replace(b"\r\n", b"\n")).hexdigest()
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
