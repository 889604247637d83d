"""A language model's checked plan as reward shaping for PPO and A2C."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from llmguide.core import InputError, LLMGuideError, ModelError, NoPlanError

if TYPE_CHECKING:
    from llmguide.envs.factory import make, make_vec
    from llmguide.envs.slip import Slip
    from llmguide.planners import make_planner
    from llmguide.shaping import wrap
    from llmguide.studies.report import report
    from llmguide.studies.runner import study
    from llmguide.training.discount import RisingDiscount
    from llmguide.training.trainer import train, train_seeds

__all__ = [
    "InputError",
    "LLMGuideError",
    "ModelError",
    "NoPlanError",
    "RisingDiscount",
    "Slip",
    "make",
    "make_planner",
    "make_vec",
    "report",
    "study",
    "train",
    "train_seeds",
    "wrap",
]

# Loaded on first use, as torch and numba take seconds to import.
_HOMES = {
    "RisingDiscount": "training.discount",
    "Slip": "envs.slip",
    "make": "envs.factory",
    "make_planner": "planners",
    "make_vec": "envs.factory",
    "report": "studies.report",
    "study": "studies.runner",
    "train": "training.trainer",
    "train_seeds": "training.trainer",
    "wrap": "shaping",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("llmguide")
    if name not in _HOMES:
        raise AttributeError(f"module 'llmguide' has no attribute {name!r}")
    return getattr(import_module(f"llmguide.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
