"""Where caches go if their usual folders are read-only, as in a locked-down container."""

from __future__ import annotations

import os
import shutil
import tempfile
import warnings
from contextlib import suppress
from functools import cache
from pathlib import Path

import platformdirs

from llmguide.core import InputError
from llmguide.outputs import replacing


def can_write(folder: Path) -> bool:
    """Whether it takes files, or could be made. Nothing is written."""
    nearest = next(each for each in (folder, *folder.absolute().parents) if os.path.exists(each))
    return nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)


@cache
def spare_folder() -> Path:
    """In the temporary folder, and the user's alone, since compiled code is loaded from it."""
    user = os.getuid() if os.name == "posix" else 0  # Elsewhere, each has a temporary folder.
    try:
        folder = Path(tempfile.gettempdir(), f"llmguide-{user}")
        with suppress(FileExistsError):
            folder.mkdir(0o700)
        found = folder.lstat()
        if os.name == "posix" and (found.st_uid, found.st_mode) != (user, 0o40700):
            folder = Path(tempfile.mkdtemp(prefix="llmguide-"))
    except OSError:
        raise InputError(
            "Neither the home folder nor a temporary one can be written. Set TMPDIR to a folder "
            "that can."
        ) from None
    warnings.warn(
        f"The usual cache folder is read-only, so caches go to {folder}. To keep them for good, "
        "set XDG_CACHE_HOME to a folder that can be written.",
        stacklevel=2,
    )
    return folder


def user_cache(name: str) -> Path:
    """The file in llmguide's cache folder. If that is read-only, a copy that can be written."""
    usual = Path(platformdirs.user_cache_dir("llmguide"), name)
    if can_write(usual.parent):
        return usual
    spare = spare_folder() / name
    if os.path.isfile(usual) and os.access(usual, os.R_OK) and not spare.exists():
        with replacing(spare) as partial:
            shutil.copyfile(usual, partial)
    return spare


def find_a_hub_cache() -> None:
    """For downloaded models, if there are none yet. The Hub's client reads this on import."""
    usual = Path(os.path.expanduser(os.environ.get("XDG_CACHE_HOME") or "~/.cache"), "huggingface")
    chosen = os.environ.keys() & {"HF_HOME", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}
    if not (chosen or os.path.isdir(usual) or can_write(usual)):
        os.environ["HF_HOME"] = str(spare_folder() / "huggingface")
