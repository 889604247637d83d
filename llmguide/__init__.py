"""A language model's checked plan as reward shaping for SB3's learners."""

from __future__ import annotations

from typing import TYPE_CHECKING

import gymnasium

from llmguide import registry
from llmguide.core import InputError, LLMGuideError, ModelError, NoPlanError

if TYPE_CHECKING:
    from llmguide.display.animation import record
    from llmguide.envs.factory import make, make_vec
    from llmguide.envs.slip import Slip
    from llmguide.planners import make_planner
    from llmguide.shaping.audit import audit
    from llmguide.shaping.wrap import wrap
    from llmguide.studies.loading import load
    from llmguide.studies.report import report
    from llmguide.studies.runner import study
    from llmguide.studies.tuning import tune
    from llmguide.training.contrib import MaskablePPO
    from llmguide.training.discount import RisingDiscount
    from llmguide.training.drop_in import A2C, PPO
    from llmguide.training.recurrent import RecurrentPPO
    from llmguide.training.replay_drop_in import DQN, SAC
    from llmguide.training.trainer import train, train_seeds

__all__ = [
    "A2C",
    "DQN",
    "PPO",
    "SAC",
    "InputError",
    "LLMGuideError",
    "MaskablePPO",
    "ModelError",
    "NoPlanError",
    "RecurrentPPO",
    "RisingDiscount",
    "Slip",
    "audit",
    "load",
    "make",
    "make_planner",
    "make_vec",
    "record",
    "report",
    "study",
    "train",
    "train_seeds",
    "tune",
    "wrap",
]

# Loaded on first use, as torch and numba take seconds to import.
_HOMES = {
    "A2C": "training.drop_in",
    "MaskablePPO": "training.contrib",
    "PPO": "training.drop_in",
    "DQN": "training.replay_drop_in",
    "SAC": "training.replay_drop_in",
    "RecurrentPPO": "training.recurrent",
    "RisingDiscount": "training.discount",
    "Slip": "envs.slip",
    "audit": "shaping.audit",
    "load": "studies.loading",
    "make": "envs.factory",
    "make_planner": "planners",
    "make_vec": "envs.factory",
    "record": "display.animation",
    "report": "studies.report",
    "study": "studies.runner",
    "train": "training.trainer",
    "train_seeds": "training.trainer",
    "tune": "studies.tuning",
    "wrap": "shaping.wrap",
}

for _name, (_entry, _limit, _arguments) in registry.ENVS.items():
    gymnasium.register(f"llmguide/{_name}-v0", _entry, max_episode_steps=_limit, kwargs=_arguments)


def __getattr__(name: str) -> object:
    if name == "__version__":
        from importlib.metadata import version

        return version("llmguide")
    return registry.public_name(__name__, _HOMES, name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
