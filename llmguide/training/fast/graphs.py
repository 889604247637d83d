"""CUDA graphs: a fixed sequence of GPU kernels, launched with one call."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import torch

_WARM_UP_RUNS = 3


def capture(work: Callable[[], None], state: Sequence[torch.Tensor]) -> Callable[[], None]:
    """A function that replays `work`.

    Libraries set themselves up on first use, which cannot be captured, so `work` first runs for
    real.

    Args:
        work: It must use the same CUDA tensors on every call.
        state: The tensors that `work` changes. They are put back afterwards.
    """
    with torch.cuda.device(state[0].device):
        saved = [tensor.clone() for tensor in state]
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            for _ in range(_WARM_UP_RUNS):
                work()
        torch.cuda.current_stream().wait_stream(side)

        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=side):
            work()
        for tensor, before in zip(state, saved, strict=True):
            tensor.copy_(before)
    return graph.replay
