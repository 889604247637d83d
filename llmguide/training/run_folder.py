"""The folder of one `train` call: its checkpoint while it trains, and then its run."""

from __future__ import annotations

import tempfile
import time
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

from llmguide import user_code
from llmguide.core import InputError, Record
from llmguide.models.records import digest
from llmguide.outputs import remove_partials, write_bytes
from llmguide.training.algorithm import Algorithm
from llmguide.training.checkpoints import Checkpoints, read_header, resumed
from llmguide.training.run import Run, holds_run, plain
from llmguide.training.saved import read_summary
from llmguide.training.spec import RunSpec
from llmguide.wrappers import wrappers_of

CHECKPOINT = "checkpoint.zip"
_MAY_DIFFER = ("device", "callback")
_CODE = ("abstraction", "success", "wrapper", "policy")


class RunFolder:
    def __init__(self, folder: Path, algorithm: Algorithm, spec: RunSpec, overwrite: bool) -> None:
        self._folder, self._checkpoint = folder, folder / CHECKPOINT
        self._algorithm, self._spec, self._overwrite = algorithm, spec, overwrite
        # Now, since it builds an env, and a function's variables may change as it trains.
        self._identity, self._began = _identity(spec), time.time()

    @contextmanager
    def training(self, every: int | None) -> Iterator[Run]:
        """The run, from its checkpoint if there is one. It is saved however its training ends."""
        run = self._started()
        owner = {**self._identity, "code": user_code.imported((), str(Path.cwd()), self._began)}
        write = partial(write_bytes, self._checkpoint)
        run.pauses.append(Checkpoints(run, self._algorithm, write, lambda: owner, every))
        try:
            yield run
        finally:
            run.pauses.clear()
            run.sink = None
            if self._algorithm.steps_taken(run):
                self._save(run)
        if self._checkpoint.exists() and not self._difference():
            self._checkpoint.unlink()

    def _started(self) -> Run:
        if self._checkpoint.exists():
            if not (difference := self._difference()):
                return self._resumed()
            if not self._overwrite:
                raise InputError(
                    f"{self._folder} holds a checkpoint of another run: {difference}. Use the same "
                    "to go on with it, choose another folder, or pass overwrite (--overwrite)."
                )
        self._check_free()
        run = self._algorithm.build(self._spec)
        self._checkpoint.unlink(missing_ok=True)
        return run

    def _resumed(self) -> Run:
        if holds_run(self._folder) and read_summary(self._folder)["complete"]:
            self._check_free()  # One that was cut short is this very run.
        remove_partials(self._checkpoint)
        try:
            run = resumed(self._algorithm, self._spec, self._checkpoint.read_bytes())
        except InputError as error:
            raise InputError(f"{error} To start afresh, delete {self._checkpoint}.") from None
        self._overwrite, last = True, run.resumed[-1]
        if last["inexact"]:
            warnings.warn(
                f"The run goes on from step {last['step']:,}. It will differ from an undisturbed "
                f"one, since {last['inexact']}.",
                stacklevel=6,
            )
        return run

    def _difference(self) -> str:
        """Between this run and the one that made the checkpoint, in words."""
        try:
            header = read_header(self._checkpoint)
        except InputError as error:
            raise InputError(f"{error} To start afresh, move it away.") from None
        theirs, ours = header["owner"], self._identity
        for name, value in ours["settings"].items():
            if (other := theirs["settings"].get(name, None if name == "role" else value)) != value:
                return f"its {name} is {other!r:.100}, not {value!r:.100}"
        for name, code in ours["source"].items():
            if theirs["source"].get(name, code) != code:
                return f"the code of its {name} has changed"
        file = user_code.CodeNow(Path.cwd()).changed(theirs)
        return f"{file} has changed since" if file else ""

    def _check_free(self) -> None:
        if holds_run(self._folder) and not self._overwrite:
            raise InputError(
                f"{self._folder} holds a run already. Choose another folder, or pass overwrite "
                "(--overwrite)."
            )

    def _save(self, run: Run) -> None:
        """Another command may have written there while this one trained. Neither's work is lost."""
        try:
            self._check_free()
        except InputError as error:
            run.save(other := tempfile.mkdtemp(prefix="run-", dir=self._folder))
            raise InputError(f"{error} This run is saved in {other} instead.") from None
        run.save(self._folder)


def _identity(spec: RunSpec) -> Record:
    from llmguide.envs.sources import create

    named = spec.planner if isinstance(spec.planner, str | None) else type(spec.planner).__name__
    settings = {k: v for k, v in spec.record(named or "none").items() if k not in _MAY_DIFFER}
    given = {k: v for k, v in spec.options.items() if k in _CODE}
    if spec.role:
        role = spec.role.record()
        settings |= {"role": role.pop("name"), **{f"role's {k}": v for k, v in role.items()}}
        given |= {f"role's {k}": v for k, v in spec.role.arguments.items() if callable(v)}
    with closing(create(spec.env)) as env:
        given["env"] = [spec.env, *map(type, (*wrappers_of(env), env.unwrapped))]
    # A function's variables may hold a key, so only a digest is kept.
    source = {name: digest(user_code.source_of(each))[:20] for name, each in given.items()}
    return plain({"settings": settings, "source": source})
