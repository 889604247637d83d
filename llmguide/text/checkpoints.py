"""A learner's checkpoint: one file, with all that its next step depends on."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import torch

from llmguide.core import InputError
from llmguide.outputs import replacing, writable_folder
from llmguide.text.methods.base import BC

FORMAT, VERSION = "llmguide-text-checkpoint", 1
NAME = "checkpoint.pt"


def save(folder: Path, method: BC, identity: Mapping[str, object], steps: int) -> None:
    weights = method.state_dict(keep_vars=True).items()
    fixed = {
        name
        for name, each in method.named_parameters(remove_duplicate=False)
        if not each.requires_grad
    }
    record = {
        "format": FORMAT,
        "version": VERSION,
        "identity": dict(identity),
        "steps": steps,
        "weights": {name: each.detach() for name, each in weights if name not in fixed},
        "optimiser": method.optimiser.state_dict(),
        "rng": method.rng.bit_generator.state,
    }
    with replacing(writable_folder(folder) / NAME) as partial, partial.open("wb") as file:
        torch.save(record, file)


def restore(folder: Path, method: BC, identity: Mapping[str, object]) -> int:
    """Returns the steps so far. Nothing in the file is executed."""
    path = folder / NAME
    try:
        record = torch.load(path, "cpu", weights_only=True)
    except Exception:  # Damaged files surface as many unrelated types.
        record = None
    if not (isinstance(record, dict) and record.get("format") == FORMAT):
        raise InputError(f"{path} is missing, or is no checkpoint. Name another folder.")
    if record.get("version") != VERSION:
        raise InputError(
            f"{path} has format version {record.get('version')}, and this llmguide reads version "
            f"{VERSION}. Upgrade llmguide."
        )
    for name, value in record["identity"].items():
        if identity.get(name) != value:
            raise InputError(
                f"{path} is from a learner whose {name} is {value!r}, not {identity.get(name)!r}. "
                "Use the same, or name another folder."
            )
    method.load_state_dict(record["weights"], strict=False)
    method.optimiser.load_state_dict(record["optimiser"])
    method.rng.bit_generator.state = record["rng"]
    return record["steps"]
