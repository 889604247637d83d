"""A study's logs for TensorBoard."""

from __future__ import annotations

import re
from pathlib import Path

from llmguide.models.records import digest
from llmguide.outputs import writable_folder
from llmguide.studies.summary import Summary


def write_curves(summary: Summary, folder: Path) -> None:
    from torch.utils.tensorboard import SummaryWriter

    for group in summary.groups.values():
        section = "held_out" if group.held_out else "evaluation"
        for seed, run in group.runs.items():
            place = log_folder(folder, group.env, group.algo, group.arm, seed)
            with SummaryWriter(str(writable_folder(place))) as writer:
                for metric in run["metrics"].keys() - {"step"}:
                    for step, value in zip(*map(run["metrics"].get, ("step", metric)), strict=True):
                        writer.add_scalar(f"{section}/{metric}", value, step)


def log_folder(root: Path, env: str, algo: str, arm: str, seed: int) -> Path:
    return root.joinpath(*map(_slug, (env, algo, arm)), f"seed-{seed}")


def _slug(name: str) -> str:
    """A safe folder name, which no other name shares."""
    safe = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    return safe if safe == name else f"{safe}-{digest(name)[:6]}"
