"""Loads a checkpoint onto a device. A checkpoint's own code is never run."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import torch
import transformers
from transformers import PreTrainedModel, PreTrainedTokenizerBase
from transformers.utils import logging as transformers_logging

from llmguide.core import InputError, ModelError
from llmguide.models import checkpoints
from llmguide.models.scope import device_for


class LoadedModel(NamedTuple):
    tokenizer: PreTrainedTokenizerBase
    network: PreTrainedModel


def choose_device(name: str) -> torch.device:
    if (name := device_for(name)) == "cpu":  # Asking after a GPU would wake its driver.
        return torch.device(name)
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    if name == "auto":
        return accelerator or torch.device("cpu")
    available = ["cpu"]
    if accelerator is not None:
        numbered = [f"{accelerator.type}:{i}" for i in range(torch.accelerator.device_count())]
        available += [accelerator.type, *numbered]
    if name not in available:
        raise InputError(
            f"The device {name!r} is not available. Choose from: auto, {', '.join(available)}."
        )
    return torch.device(name)


def load(
    source: checkpoints.Source,
    revision: str,
    device: torch.device,
    dtype: str = "float32",
    causal: bool = True,
) -> LoadedModel:
    """The Hub is asked only if files are missing."""
    if isinstance(source, Path) and checkpoints.revision(source) != revision:
        raise ModelError(f"The files in {source} changed during this run. Start it again.")
    try:
        with _quiet():
            try:
                tokenizer, network = _read(source, revision, dtype, causal, offline=True)
            except (OSError, ValueError):
                if isinstance(source, Path):
                    raise
                with checkpoints.downloading(source):
                    checkpoints.check_reachable(checkpoints.repository(source), revision)
                    tokenizer, network = _read(source, revision, dtype, causal, offline=False)
        return LoadedModel(tokenizer, network.to(device).eval())
    except ModelError:
        raise
    except Exception as error:  # Damaged files surface as many unrelated types.
        kind = "a causal language model" if causal else "a text encoder"
        raise ModelError(
            f"The model {source} could not be loaded ({checkpoints.first_line(error)}). Check that "
            f"its files are whole, that it fits in memory as {dtype}, and that it is {kind} "
            "that transformers runs with no custom code."
        ) from error


def own_copy(
    source: checkpoints.Source, device: str, random_seed: int | None = None
) -> LoadedModel:
    """A causal model in single precision that nothing else uses. A seed draws its weights anew."""
    where = choose_device(device)
    tokenizer, network = load(source, checkpoints.revision(source), where)
    if random_seed is not None:
        with torch.random.fork_rng([]), _quiet():
            torch.default_generator.manual_seed(random_seed)
            network = transformers.AutoModelForCausalLM.from_config(network.config)
    return LoadedModel(tokenizer, network.to(where, torch.float32).eval())


def save(tokenizer: PreTrainedTokenizerBase, network: PreTrainedModel, folder: Path) -> None:
    with _quiet():
        tokenizer.save_pretrained(folder)
        network.save_pretrained(folder)


def _read(
    source: checkpoints.Source,
    revision: str,
    dtype: str,
    causal: bool,
    *,
    offline: bool,
) -> LoadedModel:
    options: dict[str, bool | str] = {"trust_remote_code": False, "local_files_only": offline}
    if not isinstance(source, Path):
        options["revision"] = revision
    name = checkpoints.repository(source)
    # transformers makes up a tokenizer or weights that it does not find, so both are checked.
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, **options)
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise OSError("its tokenizer files are missing")
    kind = transformers.AutoModelForCausalLM if causal else transformers.AutoModel
    loaded = kind.from_pretrained(
        name, dtype=getattr(torch, dtype), output_loading_info=True, **options
    )
    network, report = loaded
    if report["missing_keys"]:
        raise OSError(f"it has no weights for {min(report['missing_keys'])}")
    return LoadedModel(tokenizer, network)


@contextmanager
def _quiet() -> Iterator[None]:
    verbosity = transformers_logging.get_verbosity()
    hide_bars = transformers_logging.is_progress_bar_enabled() and not sys.stderr.isatty()
    transformers_logging.set_verbosity_error()
    if hide_bars:
        transformers_logging.disable_progress_bar()
    try:
        yield
    finally:
        transformers_logging.set_verbosity(verbosity)
        if hide_bars:
            transformers_logging.enable_progress_bar()
