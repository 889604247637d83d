"""A user's algorithm, named as `module:attribute`."""

from __future__ import annotations

import copy
from typing import Any

from llmguide import registry
from llmguide.core import InputError
from llmguide.inputs import attribute_of
from llmguide.training.algorithm import Algorithm, algorithm_named
from llmguide.training.vector_algorithm import VectorAlgorithm


def own_algorithm(reference: str) -> Algorithm:
    """From an `Algorithm`, or from one of SB3's classes of models."""
    from stable_baselines3.common.base_class import BaseAlgorithm

    found = attribute_of(reference)
    if isinstance(found, Algorithm):
        (twin := copy.copy(found)).name = reference
        return twin
    if isinstance(found, type) and issubclass(found, BaseAlgorithm):
        found = _around(found)
    if not (isinstance(found, type) and issubclass(found, Algorithm)):
        raise InputError(
            f"algo must name a subclass of llmguide's Algorithm, or of one of SB3's classes such "
            f"as PPO, and {reference} is neither."
        )
    try:
        return found(reference)
    except TypeError as error:
        raise InputError(f"{reference} cannot be built from its name alone: {error}.") from None


def _around(model: type) -> type[Any]:
    """A subclass of `llmguide.PPO`, say, gets that class's recipe, and any other gets SB3's."""
    ours = (each for each in map(algorithm_named, registry.ALGORITHMS))
    kinds = (
        type(each)
        for each in ours
        if isinstance(each, VectorAlgorithm) and issubclass(model, each.model_class())
        if each.model_class().__module__.startswith("llmguide.")
    )
    own = {"model_class": lambda self: model, "trains_together": False}
    return type(model.__name__, (next(kinds, VectorAlgorithm),), own)
