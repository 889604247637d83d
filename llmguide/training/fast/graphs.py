"""CUDA graphs: a fixed sequence of GPU kernels, launched with one call."""

from __future__ import annotations

import gc
import warnings
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from llmguide.core import Record
from llmguide.training.generators import own_draws
from llmguide.training.run import graph_record

Work = Callable[[], None]

_CAPTURABLE = ("torch.nn.", "stable_baselines3.", "llmguide.")
_WARM_UP_RUNS = 3
# The second has new inputs, which a graph that has frozen its first ones gets wrong.
_COMPARED_USES = 2
# A share of the change that the work makes. A GPU's sums round by the order of their terms.
_TOLERANCE = 1e-3


def supported(device: torch.device) -> bool:
    return device.type == "cuda"


def capture(work: Work, device: torch.device) -> Work:
    """A function that replays `work`, which must use the same tensors on every call.

    Libraries set themselves up on first use, which cannot be captured, so `work` first runs for
    real. The caller undoes that.
    """
    with torch.cuda.device(device):
        main, side, graph = torch.cuda.current_stream(), torch.cuda.Stream(), torch.cuda.CUDAGraph()
        generator = torch.cuda.default_generators[torch.cuda.current_device()]
        unharmed, collecting = generator.clone_state(), gc.isenabled()
        side.wait_stream(main)
        gc.disable()  # Freeing an old graph would break the capture.
        try:
            # If a capture fails, `torch.cuda.graph` does not put the stream back, and this does.
            with torch.cuda.stream(side):
                for _ in range(_WARM_UP_RUNS):
                    work()
                with torch.cuda.graph(graph, stream=side, capture_error_mode="thread_local"):
                    work()
        except BaseException:
            # Some versions of torch leave it marked as capturing, and it then refuses every draw.
            generator.graphsafe_set_state(unharmed)
            raise
        finally:
            if collecting:
                gc.enable()
            main.wait_stream(side)
    return graph.replay


@dataclass
class GraphUse:
    """One model's account of its graphs, which outlasts them.

    Attributes:
        compared: Whether a graph has passed a comparison.
        replays: How often a graph has stood in for the work.
        missed: Why some of its training first went without graphs.
        failed: Whether a graph has failed, so that it tries no more.
    """

    compared: bool = False
    replays: int = 0
    missed: str | None = None
    failed: bool = False

    def miss(self, reason: str) -> None:
        self.missed = self.missed or reason

    def record(self, device: torch.device) -> Record:
        if not supported(device):
            return graph_record(f"The device is {device.type}.")
        untried = None if self.compared else "The model has not trained yet."
        return graph_record(self.missed or untried, self.replays)


class Graphs:
    """Runs a network's work, as graphs where it can. Results are the same either way.

    Args:
        network: What the work runs.
        uses: The account of each model that the work is for.
    """

    def __init__(self, network: nn.Module, uses: Sequence[GraphUse]) -> None:
        self._network, self._uses = network, uses
        self._device = next(network.parameters()).device
        self._replays: dict[Hashable, Work] = {}
        self._passed = Counter[Hashable]()
        self._settings = ""
        self._on = supported(self._device)
        kinds = map(type, network.modules())
        foreign = [kind.__name__ for kind in kinds if not kind.__module__.startswith(_CAPTURABLE)]
        if foreign:
            self._stop(f"{foreign[0]} may branch on its data, which a graph would freeze.")
        for use in uses:
            if use.failed:
                self._stop(str(use.missed))

    def refresh(self) -> None:
        """Forget the graphs if a layer's setting has changed, such as the rate of a dropout."""
        if self._on and (settings := repr(self._network)) != self._settings:
            self._settings = settings
            self._forget()

    def run(self, key: Hashable, work: Work, written: Sequence[Tensor]) -> None:
        """Do `work` once.

        Args:
            key: Equal for work that launches the same kernels on the same tensors.
            work: Its first uses run both as a graph and directly, and the direct result is kept.
            written: Every tensor that `work` changes.
        """
        if not self._on:
            work()
        elif self._passed[key] >= _COMPARED_USES:
            self._replays[key]()
            for use in self._uses:
                use.replays += 1
        elif fault := self._compare(key, work, written):
            self._forget()
            self._stop(fault)
            for use in self._uses:
                use.missed, use.failed = fault, True
            warnings.warn(f"{fault} Training goes on without CUDA graphs.", stacklevel=2)
        else:
            self._passed[key] += 1
            for use in self._uses:
                use.compared = True

    def _compare(self, key: Hashable, work: Work, written: Sequence[Tensor]) -> str | None:
        """Do `work` directly, and say what is wrong with its graph."""
        before = [tensor.clone() for tensor in written]

        def undone(trial: Work) -> list[Tensor]:
            try:
                with own_draws(self._device):
                    trial()
                return [tensor.clone() for tensor in written]
            finally:
                for tensor, saved in zip(written, before, strict=True):
                    tensor.copy_(saved)

        def record() -> None:
            self._replays[key] = capture(work, self._device)

        replayed, fault = [], None
        try:
            if key not in self._replays:
                undone(record)
            replayed = undone(self._replays[key])
        except Exception as error:  # If the fault is the work's own, it is raised again below.
            line = str(error).strip().partition("\n")[0].rstrip(".")
            fault = f"A CUDA graph could not be captured and run ({type(error).__name__}: {line})."
        work()
        if not (fault or all(map(_agree, replayed, written, before))):
            fault = "A CUDA graph gave another result than the same work without it."
        return fault

    def _forget(self) -> None:
        self._replays.clear()
        self._passed.clear()

    def _stop(self, reason: str) -> None:
        self._on = False
        for use in self._uses:
            use.miss(reason)


def _agree(replayed: Tensor, direct: Tensor, before: Tensor) -> bool:
    """Row by row, so that neither large weights nor another model's row can hide an error."""
    if not torch.equal(replayed.isfinite(), direct.isfinite()):
        return False
    error, change, size = (
        torch.linalg.vector_norm(each.nan_to_num(0, 0, 0), dim=-1)
        for each in (replayed - direct, direct - before, direct)
    )
    return bool((error <= _TOLERANCE * change + torch.finfo(direct.dtype).eps * size).all())
