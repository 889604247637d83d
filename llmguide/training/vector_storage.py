"""How a run in a vector env is saved, loaded and exported."""

from __future__ import annotations

from abc import abstractmethod
from pathlib import Path

from llmguide import registry
from llmguide.core import Planner, Record
from llmguide.outputs import replacing
from llmguide.training.algorithm import Algorithm
from llmguide.training.run import MODEL_FILE, Model, Run
from llmguide.training.saved import read_summary


class VectorStorage(Algorithm):
    """That part of `VectorAlgorithm`."""

    @abstractmethod
    def model_class(self) -> type[Model]:
        """An SB3 algorithm, or a class with the part of that interface that is used here."""

    def save(self, run: Run, folder: Path) -> None:
        with replacing(folder / MODEL_FILE) as path:
            run.model.save(path)

    def load(self, run: Run, folder: Path) -> None:
        from llmguide.training.normalisers import set_statistics

        self.load_model(run, folder)
        if saved := read_summary(folder).get("learned", {}).get("normalisation"):
            set_statistics(run.model.get_env(), saved)

    def load_model(self, run: Run, folder: Path) -> None:
        blank = run.model  # SB3 would take any GPU, and make a folder for its logs.
        run.model = self.model_class().load(folder / MODEL_FILE, blank.env, device=blank.device)
        if blank._custom_logger:
            run.model.set_logger(blank.logger)

    def learned(self, run: Run) -> Record:
        from llmguide.training.normalisers import statistics

        venv = run.model.get_env()
        abstraction = getattr(getattr(venv, "abstraction", None), "learned", None)
        return {"abstraction": abstraction, "normalisation": statistics(venv)}

    def encoding(self, run: Run) -> Record:
        return registry.load(registry.ENCODING)(run)

    def export(self, run: Run, folder: Path) -> None:
        registry.load(registry.EXPORTER)(run, folder)

    def save_state(self, run: Run, folder: Path) -> None:
        from llmguide.training.saved_replay import save_replay
        from llmguide.training.snapshots import save_snapshot

        save_replay(run.model, folder)
        save_snapshot(run, folder)

    def load_state(self, run: Run, folder: Path, same_release: bool) -> str:
        from llmguide.training.saved_replay import load_replay
        from llmguide.training.snapshots import load_snapshot

        inexact = load_snapshot(run, folder, same_release)
        load_replay(run.model, folder, bool(inexact))
        if isinstance(run.spec.planner, Planner):
            return inexact or "its planner was passed as an object, and began anew"
        if run.spec.options["subgoal_obs"] and run.settings["levels"]:
            return inexact or "the levels of its evaluations were planned again"
        return inexact
