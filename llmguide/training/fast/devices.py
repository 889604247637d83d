"""Chooses where a policy trains."""

from __future__ import annotations

import re

import torch

from llmguide.arguments import one_of, unknown
from llmguide.core import InputError


def pick_device(device: str | torch.device, policy: str) -> torch.device:
    """The device that `device` names.

    Where SB3 would quietly use the CPU in place of a missing GPU, this raises.

    >>> pick_device("auto", "mlp")
    device(type='cpu')

    Args:
        device: "cpu", "cuda", "cuda:N" or "auto". That is CUDA, if there is any, for the CNN, and
            the CPU for the MLP, which is too small to keep a GPU busy.
        policy: "mlp" or "cnn".
    """
    policy = one_of("policy", policy, ("mlp", "cnn"))
    name = str(device).strip().lower()
    if name == "cpu" or (name == "auto" and policy == "mlp"):
        return torch.device("cpu")  # Even to ask for a GPU starts its driver.
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if name == "auto":
        return torch.device("cuda" if gpus else "cpu")
    match = re.fullmatch(r"cuda(?::(0|[1-9][0-9]*))?", name)
    if match is None:
        raise unknown("device", str(device), ("auto", "cpu", "cuda", "cuda:N"))
    if not gpus:
        raise InputError(
            f"Device {name!r} is not available: torch {torch.__version__} finds no CUDA GPU. "
            "Use 'cpu' or 'auto', or install a CUDA build of torch on a machine with a GPU."
        )
    if int(match[1] or 0) >= gpus:
        raise InputError(f"Device {name!r} is not available: the last GPU is 'cuda:{gpus - 1}'.")
    return torch.device(name)
