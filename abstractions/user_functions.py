"""Calls a function that the user gave an abstraction."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from llmguide.core import InputError, LLMGuideError

Result = TypeVar("Result")


def call(name: str, function: Callable[..., Result], *arguments: object) -> Result:
    """A user's function. If it raises, the error says which one, and on what."""
    try:
        return function(*arguments)
    except LLMGuideError:
        raise
    except Exception as error:
        shown = " ".join(", ".join(map(repr, arguments)).split())[:200]
        raise InputError(
            f"The abstraction's {name}({shown}) raised {type(error).__name__}: {error}. Fix that "
            "function."
        ) from error
