"""Where a run's scalars are shown: TensorBoard, and Weights & Biases."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from llmguide.core import InputError, Record
from llmguide.inputs import extra
from llmguide.outputs import writable_folder


def check_boards(tensorboard: object, wandb: object) -> None:
    """Before any work depends on them."""
    if tensorboard:
        extra("tensorboard", "tensorboard")
    if wandb is not None:
        if not (isinstance(wandb, str) and re.fullmatch(r"[^/\\#?%:]{1,128}", wandb)):
            raise InputError(f'wandb must name a project, such as "my-paper", not {wandb!r}.')
        extra("wandb", "wandb")


class Board:
    """One run's logs. It is a `Sink`.

    Args:
        first_step: TensorBoard hides what an earlier try at this run logged after this step.
    """

    def __init__(self, first_step: int) -> None:
        self._first_step, self._open = first_step, ExitStack()
        self._writer: Any = None
        self._wandb: Any = None

    def with_tensorboard(self, folder: Path) -> None:
        from torch.utils.tensorboard import SummaryWriter

        purge = self._first_step and self._first_step + 1
        writer = SummaryWriter(str(writable_folder(folder)), purge_step=purge, flush_secs=2)
        self._writer = self._open.enter_context(writer)

    def with_wandb(self, project: str, folder: Path, group: str, config: Record) -> None:
        """A run that goes on from a checkpoint is a new run there, with the same name."""
        wandb = extra("wandb", "wandb")
        try:
            self._wandb = wandb.init(
                project=project,
                dir=writable_folder(folder),
                group=group[:128],
                name=f"{group}, seed {config['seed']}",
                config=config,
                reinit="create_new",
                settings=wandb.Settings(console="off", silent=True),
            )
        except wandb.errors.Error as error:
            raise InputError(
                f"Weights & Biases cannot start: {str(error).splitlines()[0].rstrip('.')}. Run "
                "`wandb login`, or set WANDB_MODE=offline."
            ) from None
        self._open.callback(self._wandb.finish)
        self._wandb.define_metric("*", step_metric="global_step")

    def __call__(self, step: int, scalars: Mapping[str, float]) -> None:
        for name, value in scalars.items() if self._writer else ():
            self._writer.add_scalar(name, value, step)
        if self._wandb:
            self._wandb.log({**scalars, "global_step": step})

    def close(self) -> None:
        self._open.close()
