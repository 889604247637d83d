"""Turns a spec into a model: transcript over cache over caps over the backend."""

from __future__ import annotations

import math
import os
from numbers import Integral, Real

from llmguide.arguments import one_of
from llmguide.core import InputError, LanguageModel
from llmguide.models.cache import CachedModel, ReplyCache, cache_file
from llmguide.models.local import LocalModel
from llmguide.models.meter import Meter
from llmguide.models.server import ServerModel
from llmguide.models.transcript import Recorder, Replay

DEFAULT_MODEL = "hf:HuggingFaceTB/SmolLM2-135M-Instruct"

_FORMS = {"hf": "hf:<model or folder>", "openai": "openai:<model>", "replay": "replay:<file>"}


def load_model(
    spec: str | LanguageModel,
    *,
    cache: bool = True,
    transcript: str | os.PathLike[str] | None = None,
    timeout: float = 60.0,
    device: str = "auto",
    max_calls: int | None = None,
    max_tokens: int | None = None,
    max_seconds: float | None = None,
) -> LanguageModel:
    """The model that `spec` names. Nothing is downloaded or asked until its first call.

    Args:
        spec: `hf:<model or folder>`, `openai:<model>`, `replay:<file>`, or a model object. An
            object gets the caps and the transcript but no disk cache, as its weights are unknown.
        cache: Keep replies on disk, and reuse them.
        transcript: A file to append every request and reply to, for `replay:<file>`.
        timeout: The seconds that one call to a server may take, retries included.
        device: Where an `hf:` model runs: "auto", or a torch device such as "cpu" or "cuda:1".
        max_calls: With `max_tokens` and `max_seconds`, caps on the total of this object's live
            calls. Once one is spent, a request with no stored reply raises `BudgetError`.
    """
    if not (_is_amount(timeout, Real) and 0 < timeout < math.inf):
        raise InputError(f"timeout must be a number of seconds above 0, not {timeout!r}.")
    for name, cap, kind, wanted in (
        ("max_calls", max_calls, Integral, "a whole number"),
        ("max_tokens", max_tokens, Integral, "a whole number"),
        ("max_seconds", max_seconds, Real, "a number"),
    ):
        if cap is not None and not _is_amount(cap, kind):
            raise InputError(f"{name} must be {wanted}, 0 or more, not {cap!r}.")

    backend = _backend(spec, timeout, device)
    model = backend
    if not isinstance(backend, Replay):
        model = Meter(model, max_calls=max_calls, max_tokens=max_tokens, max_seconds=max_seconds)
    if cache and isinstance(backend, LocalModel | ServerModel):
        model = CachedModel(model, backend, ReplyCache(cache_file()))
    if transcript is not None:
        model = Recorder(model, transcript)
    return model


def _is_amount(value: object, kind: type) -> bool:
    if not isinstance(value, Real) or isinstance(value, bool):
        return False
    return isinstance(value, kind) and float(value) >= 0


def _backend(spec: str | LanguageModel, timeout: float, device: str) -> LanguageModel:
    if not isinstance(spec, str):
        if isinstance(spec, LanguageModel):
            return spec
        raise InputError(
            f"A model is a string such as {DEFAULT_MODEL!r}, or an object with name, can_score, "
            f"complete and score. This {type(spec).__name__} is neither."
        )
    prefix, colon, name = (part.strip() for part in spec.partition(":"))
    if not colon:
        raise InputError(
            f"The model {spec!r} has no prefix. Write one of: {', '.join(_FORMS.values())}."
        )
    prefix = one_of("model prefix", prefix, _FORMS)
    if not name:
        raise InputError(f"Nothing follows the colon in {spec!r}. Write {_FORMS[prefix]}.")
    if prefix == "hf":
        return LocalModel(name, device=device)
    if prefix == "openai":
        return ServerModel(name, timeout=timeout)
    return Replay(name)
