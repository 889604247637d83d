"""A run's checkpoint: one zip file, with the saved run, its curve, and its algorithm's state."""

from __future__ import annotations

import hashlib
import io
import json
import os
import shutil
import tempfile
import time
import warnings
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from pathlib import Path

from llmguide.core import Record
from llmguide.outputs import explained
from llmguide.training.algorithm import Algorithm
from llmguide.training.curve import Curve
from llmguide.training.run import UNSAVABLE, Run, write_run
from llmguide.training.saved import LaterFormatError, restored, whole_or_error
from llmguide.training.spec import METHOD, RunSpec

FORMAT, VERSION = "llmguide-checkpoint", 1
HEADER = "checkpoint.json"
LEAST_SECONDS, TIME_SHARE = 10.0, 0.015
"""They are so far apart at least, and further where they would take more than this share."""
MOST_GROWTH = 3
_REPLIES = "transcript.jsonl"


@dataclass
class Checkpoints:
    """One of a run's `pauses`, which hands a checkpoint to `write` whenever one is due.

    Attributes:
        owner: It gives what tells this run from any other, for the header.
        every: The steps between two. With None they go by the clock, and with 0 there are none.
        last_too: Write one before the last round in any case, from which a longer run can go on.
        seconds: What they have taken so far.
    """

    run: Run
    algorithm: Algorithm
    write: Callable[[bytes], None]
    owner: Callable[[], Record]
    every: int | None = None
    curve: Curve | None = None
    last_too: bool = False
    seconds: float = field(default=0.0, init=False)

    def __post_init__(self) -> None:
        self._saved = self._paused = self.algorithm.steps_taken(self.run)
        self._began = self._saved_at = time.perf_counter()
        self._started = self.curve.started if self.curve else self._began - self.run.seconds
        self._cost = 0.0

    def __call__(self) -> None:
        steps, now = self.algorithm.steps_taken(self.run), time.perf_counter()
        left, last_round = self.run.spec.steps - steps, steps - self._paused
        self._paused = steps
        if self.every is None:
            # A replay buffer grows with the steps, until it is full.
            cost = self._cost * min(steps / max(self._saved, 1), MOST_GROWTH)
            affordable = self.seconds + cost <= TIME_SHARE * (now - self._began)
            due = affordable and now - self._saved_at >= LEAST_SECONDS
        else:
            due = 0 < self.every <= steps - self._saved
        if steps > self._saved and (due or (self.last_too and 0 < left <= last_round)):
            try:
                self.write(self._packed(steps, now - self._started))
            except UNSAVABLE as error:
                warnings.warn(f"This run writes no checkpoints: {error}", stacklevel=2)
                self.every, self.last_too = 0, False
            self._saved, self._saved_at = steps, time.perf_counter()
            self._cost = self._saved_at - now
            self.seconds += self._cost

    def _packed(self, steps: int, seconds: float) -> bytes:
        run, curve = self.run, self.curve
        header = {
            **{"format": FORMAT, "version": VERSION, "method": METHOD},
            **{"release": _release(self.algorithm.packages), "owner": self.owner()},
            **{"step": steps, "steps": run.spec.steps, "seconds": seconds},
            "curve": curve and {"metrics": curve.metrics, "times": curve.times},
        }
        with tempfile.TemporaryDirectory() as name, explained(folder := Path(name)):
            write_run(run, folder, encoded=False)
            self.algorithm.save_state(run, folder)
            with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
                archive.writestr(HEADER, json.dumps(header))
                if run.spec.replies and run.spec.replies.exists():
                    archive.write(run.spec.replies, _REPLIES)
                for file in sorted(folder.iterdir()):
                    archive.write(file, file.name)
        return packed.getvalue()


def read_header(path: Path) -> Record:
    """Nothing in the file is executed."""
    with whole_or_error(path), zipfile.ZipFile(path) as archive:
        header = json.loads(archive.read(HEADER))
        if header["version"] != VERSION:
            raise LaterFormatError(path, header["version"])
        return {key: header[key] for key in ("owner", "step")}


def resumed(algorithm: Algorithm, spec: RunSpec, packed: bytes, curve: Curve | None = None) -> Run:
    """The run as it stood at a checkpoint. The last entry of its `resumed` says how exactly."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with whole_or_error(Path("The checkpoint")), zipfile.ZipFile(io.BytesIO(packed)) as archive:
            archive.extractall(folder)
            header = json.loads(archive.read(HEADER))
        if spec.replies and (folder / _REPLIES).exists():
            shutil.copy(folder / _REPLIES, spec.replies)
        run = restored(algorithm, spec, folder)
        with whole_or_error(Path("The checkpoint")):
            same = header["release"] == _release(algorithm.packages)
            inexact = algorithm.load_state(run, folder, same)
    if header["method"] != METHOD:
        inexact = f"it began under method {header['method']}, whose recipe was another"
    run.seconds = header["seconds"]
    run.resumed.append({"step": header["step"], "steps": header["steps"], "inexact": inexact})
    if curve and header["curve"]:
        curve.take_up(**header["curve"])
        curve.started -= run.seconds
    return run


@cache
def _release(packages: tuple[str, ...]) -> str:
    """A digest of llmguide's source and its packages' versions. Pickled objects need the same."""
    found = hashlib.sha256(repr([version(name) for name in packages]).encode())
    for folder, folders, files in os.walk(Path(__file__).parents[1], followlinks=True):
        folders.sort()
        for file in sorted(name for name in files if name.endswith(".py")):
            found.update(Path(folder, file).read_bytes())
    return found.hexdigest()[:20]
