"""Finds a model's files and their revision, without torch or transformers."""

from __future__ import annotations

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from llmguide.caches import find_a_hub_cache
from llmguide.core import InputError, ModelError
from llmguide.models.records import digest
from llmguide.models.scope import note_use

Source = Path | str
"""A folder, or a model's name on the Hugging Face Hub, which can end in @revision."""

_MODEL_FILES = {".bin", ".jinja", ".json", ".model", ".safetensors", ".txt"}
_HUB_SECONDS = 10

find_a_hub_cache()


def locate(name: str) -> Source:
    path = Path(os.path.expanduser(name))
    nested = repository(name).count("/") > 1
    if os.path.isdir(path) or path.is_absolute() or name.startswith(".") or nested:
        if not os.path.isfile(path / "config.json"):
            raise ModelError(
                f"{name} is not a folder with a config.json. Give a folder written by "
                "save_pretrained, or a name on the Hugging Face Hub such as owner/model."
            )
        return path.resolve()
    if name.endswith("@"):
        raise InputError(f"Nothing follows the @ in {name}. Write a commit, a tag or a branch.")
    return name


def repository(source: Source) -> str:
    """Its name with no revision."""
    return str(source) if isinstance(source, Path) else source.partition("@")[0]


def weights_of(spec: object, user: str) -> Source:
    """Where the weights of an `hf:` spec lie, for a `user` that no other back end can serve."""
    prefix, _, name = (part.strip() for part in str(spec).partition(":"))
    if not (isinstance(spec, str) and prefix.lower() == "hf" and name):
        raise InputError(
            f"{user} needs a model's weights, which {spec!r} does not give. "
            "Write hf:<model or folder>."
        )
    return locate(name)


def revision(source: Source) -> str:
    """A Hub model's commit (the downloaded one, if any), or a digest of a folder's file stamps."""
    if isinstance(source, Path):
        files = [file for file in source.glob("*") if file.suffix in _MODEL_FILES]
        stats = {file.name: file.stat() for file in files if file.is_file()}
        found = digest({name: (stat.st_size, stat.st_mtime_ns) for name, stat in stats.items()})
    else:
        found = _commit(source)
    note_use(f"hf:{source}", revision=found)
    return found


def _commit(source: str) -> str:
    import huggingface_hub as hub

    name, pinned = repository(source), source.partition("@")[2] or None
    with downloading(source):
        config = hub.try_to_load_from_cache(name, "config.json", revision=pinned)
        if not isinstance(config, str):
            check_reachable(name, pinned)
            config = hub.hf_hub_download(name, "config.json", revision=pinned)
    return Path(config).parent.name


def check_reachable(name: str, revision: str | None) -> None:
    """Fails at once where a download would retry for minutes."""
    import huggingface_hub as hub

    url = hub.hf_hub_url(name, "config.json", revision=revision)
    hub.get_hf_file_metadata(url, timeout=_HUB_SECONDS)


@contextmanager
def downloading(name: str) -> Iterator[None]:
    """Keeps the Hub client quiet unless a terminal is watching, and explains its failures."""
    from huggingface_hub import utils

    hide_bars = not (sys.stderr.isatty() or utils.are_progress_bars_disabled())
    logger = logging.getLogger("huggingface_hub")
    level = logger.level
    logger.setLevel(logging.ERROR)
    if hide_bars:
        utils.disable_progress_bars()
    try:
        yield
    except Exception as error:  # The client raises its own, its HTTP library's and built-in types.
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status in (401, 403, 404):
            cause = f"the Hub answered {status}"
            fix = "Check the name and any @revision, and set HF_TOKEN for a gated or private model"
        else:
            cause = first_line(error)
            fix = "Check the name and the network, or give a folder that holds the model"
        raise ModelError(f"The model {name} could not be downloaded ({cause}). {fix}.") from error
    finally:
        logger.setLevel(level)
        if hide_bars:
            utils.enable_progress_bars()


def first_line(error: BaseException) -> str:
    """The first line of a library's error."""
    return str(error).strip().partition("\n")[0][:300].rstrip(".") or type(error).__name__
