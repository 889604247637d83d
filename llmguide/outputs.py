"""Output folders and files, which are either written whole or left as they were."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from llmguide.core import InputError

STAGING = ".llmguide-partial-"
"""How the name of a folder starts in which files wait to be put in place."""


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """A failure to write, as an `InputError`."""
    try:
        yield
    except OSError as error:
        reason = "it is a file" if isinstance(error, FileExistsError) else error.strerror or error
        raise InputError(
            f"Cannot write to {path}: {reason}. Choose another output folder."
        ) from None


def writable_folder(path: str | os.PathLike[str]) -> Path:
    """Create the folder, and try it before any work depends on it."""
    with explained(folder := Path(path).expanduser()):
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder):
            return folder


def has_mark(path: Path, mark: bytes) -> bool:
    """Whether it is a file that has, near its start, the `mark` of one of our formats."""
    if not path.is_file():
        return False
    with explained(path), path.open("rb") as file:
        return mark in file.read(4096)


def own_file(path: str | os.PathLike[str], mark: bytes) -> Path:
    """A place to write a file that has `mark`. Only such a file, or an empty one, may be there."""
    file = Path(path).expanduser()
    writable_folder(file.parent)
    if file.exists() and not (has_mark(file, mark) or (file.is_file() and not file.stat().st_size)):
        raise not_ours(file)
    return file


def not_ours(path: Path) -> InputError:
    return InputError(
        f"{path} would be replaced, and llmguide did not write it, or it was edited since. Move it "
        "away, or choose another place to write to."
    )


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary name to write to, which becomes `path` if all goes well."""
    partial = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        with explained(path):
            yield partial
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
            partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, "utf-8", "backslashreplace", newline="")


def write_bytes(path: Path, contents: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(contents)


def remove_partials(path: Path) -> None:
    """Those that `replacing` left when its process was killed. The name can be a glob pattern."""
    for partial in path.parent.glob(f".[0-9]*.{path.name}"):
        partial.unlink(missing_ok=True)


@contextmanager
def replacing_together(folder: Path, last: str) -> Iterator[Path]:
    """An empty folder to write in, whose files then replace those of `folder`, all or none.

    `last` is the file that tells that the rest are there.
    """
    with explained(folder):
        stage = Path(tempfile.mkdtemp(prefix=STAGING, dir=folder))
        names: list[str] = []
        try:
            for side in ("old", "new"):
                (stage / side).mkdir()
            yield stage / "new"
            names = sorted(os.listdir(stage / "new"), key=last.__eq__)
            (_switch if _link_old(folder, stage, names) else _move)(folder, stage, names)
        finally:
            _settle(folder, stage, names)


def _link_old(folder: Path, stage: Path, names: Sequence[str]) -> bool:
    """Whether this file system has the links that `_switch` needs."""
    try:
        for name in (name for name in names if (folder / name).exists()):
            os.link((folder / name).resolve(), stage / "old" / name)
        (stage / "now").symlink_to("old", target_is_directory=True)
    except OSError:
        shutil.rmtree(stage / "old")
        (stage / "old").mkdir()
        return False
    return True


def _switch(folder: Path, stage: Path, names: Sequence[str]) -> None:
    """Each file becomes a link through `now`, so that one rename of `now` changes them all."""
    for name in names:
        (stage / "link").symlink_to(Path(stage.name, "now", name))
        (stage / "link").replace(folder / name)
    (stage / "link").symlink_to("new", target_is_directory=True)
    (stage / "link").replace(stage / "now")


def _move(folder: Path, stage: Path, names: Sequence[str]) -> None:
    """With no links, a kill can leave files missing, but never old ones beside new ones."""
    moves = [(folder / n, stage / "old" / n) for n in reversed(names) if (folder / n).exists()]
    moves += [(stage / "new" / name, folder / name) for name in names]
    done = []
    try:
        for source, target in moves:
            source.replace(target)
            done.append((source, target))
    except BaseException:
        for source, target in reversed(done):
            target.replace(source)
        raise


def _settle(folder: Path, stage: Path, names: Sequence[str]) -> None:
    """Put in each link's place the file that it shows, whether that is old or new."""
    for name in names:
        link, shown = folder / name, stage / "now" / name
        if link.is_symlink() and link.readlink() == Path(stage.name, "now", name):
            if shown.exists():
                shown.replace(link)
            else:
                link.unlink()
    shutil.rmtree(stage)
