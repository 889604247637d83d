"""Other published uses of a language model in RL. `import llmguide` does not load them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from llmguide import registry

if TYPE_CHECKING:
    from llmguide.roles.ellm import ELLM
    from llmguide.roles.helm import HELM
    from llmguide.roles.judge import Judge
    from llmguide.roles.lid import LID
    from llmguide.roles.nlrl.learner import NLRL
    from llmguide.roles.saycan import SayCan
    from llmguide.roles.semantic import SemanticHELM

__all__ = ["ELLM", "HELM", "LID", "NLRL", "Judge", "SayCan", "SemanticHELM"]

_HOMES = {
    **{name: name.lower() for name in __all__},
    "NLRL": "nlrl.learner",
    "SemanticHELM": "semantic",
}


def __getattr__(name: str) -> object:
    return registry.public_name(__name__, _HOMES, name)


def __dir__() -> list[str]:
    return list(__all__)
