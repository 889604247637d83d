"""Other published uses of a language model in RL. `import llmguide` does not load them."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from llmguide.roles.ellm import ELLM
    from llmguide.roles.helm import HELM
    from llmguide.roles.judge import Judge
    from llmguide.roles.lid import LID
    from llmguide.roles.nlrl.learner import NLRL
    from llmguide.roles.saycan import SayCan
    from llmguide.roles.semantic import SemanticHELM

__all__ = ["ELLM", "HELM", "LID", "NLRL", "Judge", "SayCan", "SemanticHELM"]

_HOMES = {"NLRL": "nlrl.learner", "SemanticHELM": "semantic"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'llmguide.roles' has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES.get(name, name.lower())}"), name)


def __dir__() -> list[str]:
    return list(__all__)
