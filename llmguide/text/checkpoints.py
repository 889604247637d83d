"""A learner's checkpoint: one file, with all that its next step depends on but its data."""

from __future__ import annotations

import math
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from llmguide.core import InputError, LLMGuideError, Record
from llmguide.outputs import replacing, writable_folder
from llmguide.text.fingerprints import Fingerprint, difference
from llmguide.text.methods.base import BC

FORMAT, VERSION = "llmguide-text-checkpoint", 3
NAME = "checkpoint.pt"
DATA_DETAILS = "digest of the data's endings and listed actions"
"""The one value of an identity that version 1 lacks."""
_BEFORE_VERSION_3 = {"validation": 0.0, "weight_decay": 0.0, "start_kl": 0.0, "start": None}
_ENTRIES = {
    "identity": 1,
    "weights": 1,
    "optimiser": 1,
    "rng": 1,
    "parts": 2,
    "measures": 3,
    "agent": 3,
}
"""Each table in a checkpoint, with the version that added it."""


class Identity(NamedTuple):
    """What a learner learns from: plain `values`, and the `parts` of its env, judge and planner."""

    values: Mapping[str, object]
    parts: Fingerprint


def save(folder: Path, method: BC, identity: Identity, steps: int, more: Record) -> None:
    path, optimiser = writable_folder(folder) / NAME, method.optimiser.state_dict()
    if path.exists():
        read(folder)  # Only a checkpoint is ever replaced.
    record = {
        "format": FORMAT,
        "version": VERSION,
        "identity": dict(identity.values),
        "parts": identity.parts,
        "steps": steps,
        "weights": _learned(method),
        "optimiser": optimiser,
        "optimised": sorted(optimiser["state"]),
        "rng": method.rng.bit_generator.state,
        "measures": method.measures,
        **more,
    }
    with replacing(path) as partial, partial.open("wb") as file:
        torch.save(record, file)


def read(folder: Path) -> Record:
    """Nothing in the file is executed."""
    path, record = folder / NAME, None
    if not path.is_file():
        raise InputError(f"There is no file {path}, so no checkpoint. Name another folder.")
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.testzip() is None:  # torch does not check the sums that it writes.
                record = torch.load(path, "cpu", weights_only=True)
    except Exception:  # Damaged files surface as many unrelated types.
        record = None
    if not (isinstance(record, dict) and record.get("format") == FORMAT):
        raise InputError(
            f"{path} is damaged, or is no checkpoint. Name another folder, or move that file."
        )
    if record.get("version") not in range(1, VERSION + 1):
        raise InputError(
            f"{path} has format version {record.get('version')}, and this llmguide reads up to "
            f"version {VERSION}. Upgrade llmguide."
        )
    for key, since in _ENTRIES.items():
        if record["version"] >= since and not isinstance(record.get(key), dict):
            raise _damaged(folder, f"its entry {key!r} is missing")
    if record["version"] < 3:
        record["identity"] = _BEFORE_VERSION_3 | record["identity"]
    return record


def settings_of(record: Record) -> Record:
    """Before version 3, `beta` was not stored, and was 8 unless the learner was given another."""
    beta = record.get("agent", {}).get("settings", {}).get("beta", 8.0)
    return {"beta": beta} | record["identity"]


@contextmanager
def whole(folder: Path) -> Iterator[None]:
    try:
        yield
    except LLMGuideError:
        raise
    except (AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise _damaged(folder, f"{type(error).__name__}: {error!s:.80}") from error


def put_weights(folder: Path, weights: Mapping[str, object], module: torch.nn.Module) -> None:
    _check_tensors(folder, "weights", weights, _learned(module))
    module.load_state_dict({**module.state_dict(), **weights})


def check_owner(folder: Path, record: Record, identity: Identity) -> None:
    """That the checkpoint is of such a learner. Version 1 did not record its env or its judge."""
    path, stored = folder / NAME, record["identity"]
    if stored.get("start") != identity.values["start"]:
        raise InputError(
            f"{path} is not a checkpoint of this training, which began from "
            f"{'a saved agent' if identity.values['start'] else 'no saved agent'}. Name another "
            "folder. To replace what is there, learn with no checkpoint, and then call save."
        )
    for name, value in identity.values.items():
        if name not in stored:
            if record["version"] > 1 or name != DATA_DETAILS:
                raise _damaged(folder, f"it does not record its {name}")
        elif stored[name] != value:
            raise InputError(
                f"{path} is from a learner whose {name} is {stored[name]!r}, not {value!r}. "
                "Use the same, or name another folder."
            )
    if part := difference(record.get("parts", {}), identity.parts):
        raise InputError(
            f"{path} is from a learner with another {part.split()[0]} (this differs: {part}). Use "
            "the same, or name another folder. If the change alters nothing that is learned, "
            "first call load(folder, same_code=True)."
        )


def restore(folder: Path, record: Record, method: BC) -> int:
    """Returns the steps so far. `method` changes only if the whole checkpoint fits it."""
    steps, groups = record.get("steps"), method.optimiser.state_dict()["param_groups"]
    if type(steps) is not int or steps < 0:
        raise _damaged(folder, "its count of steps is missing")
    try:
        state, rate = record["optimiser"]["state"], record["optimiser"]["param_groups"][0]["lr"]
        # Some weights get no gradient, and so no state. Version 1 did not list the others.
        listed = record["optimised"] if record["version"] > 1 else state
        # One that went on from a saved agent has that one's steps, and a new optimiser.
        may_be_new = not steps or method.compares or record["identity"]["start"]
        if not (math.isfinite(rate) and (listed or may_be_new)):
            raise ValueError
        learning = method.optimiser.param_groups[0]["params"]
        shapes = {n: {"step": torch.zeros(()), **_moments(learning[n])} for n in listed}
        found, wanted = _flat(state), _flat(shapes)
        np.random.default_rng().bit_generator.state = record["rng"]
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
        raise _damaged(folder, "the state of its optimiser or its random draws is lost") from None
    _check_tensors(folder, "optimiser's tensors", found, wanted)
    put_weights(folder, record["weights"], method)
    method.measures = record.get("measures", {"scale": method.scale})
    method.optimiser.load_state_dict({"state": state, "param_groups": [{**groups[0], "lr": rate}]})
    method.rng.bit_generator.state = record["rng"]
    return steps


def _learned(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    """All but the weights that never learn."""
    named = module.named_parameters(remove_duplicate=False)
    fixed = {name for name, each in named if not each.requires_grad}
    return {name: each for name, each in module.state_dict().items() if name not in fixed}


def _moments(weights: torch.Tensor) -> dict[str, torch.Tensor]:
    return {"exp_avg": weights, "exp_avg_sq": weights}


def _flat(state: Mapping[int, Mapping[str, Any]]) -> dict[str, Any]:
    return {f"{n}.{name}": each for n, own in state.items() for name, each in own.items()}


def _check_tensors(
    folder: Path, kind: str, found: Mapping[str, object], wanted: Mapping[str, torch.Tensor]
) -> None:
    for name in {**wanted, **found}:
        each = found.get(name)
        if name not in wanted:
            fault = "has no place in this learner"
        elif not isinstance(each, torch.Tensor):
            fault = "is missing"
        elif each.shape != wanted[name].shape:
            fault = f"has the shape {tuple(each.shape)}, not {tuple(wanted[name].shape)}"
        elif each.is_floating_point() != wanted[name].is_floating_point():
            fault = f"has the type {each.dtype}, not {wanted[name].dtype}"
        elif not each.isfinite().all():
            fault = "holds NaN or infinity"
        else:
            continue
        raise _damaged(folder, f"among its {kind}, {name!s:.80} {fault}")


def _damaged(folder: Path, reason: str) -> InputError:
    return InputError(
        f"{folder / NAME} cannot be loaded whole: {reason}. Use another copy, or train again in "
        "another folder."
    )
