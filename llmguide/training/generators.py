"""Random draws that leave torch's global generators as they were."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def own_draws(device: torch.device, seed: int | None = None) -> Iterator[None]:
    """Put the generators of the CPU and of `device` back afterwards, and touch no other device's.

    Args:
        device: Where the draws are made.
        seed: What both generators start from. Left out, they go on from where they are.
    """
    others = [] if device.type == "cpu" else [device]
    with torch.random.fork_rng(others, device_type=device.type):
        if seed is not None:  # `torch.manual_seed` would seed every GPU.
            torch.default_generator.manual_seed(seed)
            for other in others:
                state = torch.Generator(other).manual_seed(seed).get_state()
                torch.get_device_module(other).set_rng_state(state, other)
        yield
