"""Turns a spec into a model: transcript over cache over caps over the backend."""

from __future__ import annotations

from typing import Unpack

from llmguide.arguments import one_of
from llmguide.core import InputError, LanguageModel
from llmguide.models.cache import CachedModel, ReplyCache, cache_file
from llmguide.models.local import LocalModel
from llmguide.models.meter import Meter
from llmguide.models.options import DEFAULT_MODEL, ModelKeywords, ModelOptions
from llmguide.models.server import ServerModel
from llmguide.models.transcript import Recorder, Replay
from llmguide.options import takes

_FORMS = {"hf": "hf:<model or folder>", "openai": "openai:<model>", "replay": "replay:<file>"}


@takes(ModelOptions)
def load_model(spec: str | LanguageModel, **options: Unpack[ModelKeywords]) -> LanguageModel:
    """The model that `spec` names. Nothing is downloaded or asked until its first call.

    The caps hold for the object that this returns. Once one is spent, a request with no stored
    reply raises `BudgetError`.

    Args:
        spec: `hf:<model or folder>`, `openai:<model>`, `replay:<file>`, or a model object. An
            object gets the caps and the transcript but no disk cache, as its weights are unknown.
        **options: The model options in the manual, which `help()` lists too.
    """
    return model_with(spec, ModelOptions.of(options))


def model_with(spec: str | LanguageModel, options: ModelOptions) -> LanguageModel:
    model = backend = _backend(spec, options)
    if not isinstance(backend, Replay):
        model = Meter(
            model,
            max_calls=options.max_calls,
            max_tokens=options.max_tokens,
            max_seconds=options.max_seconds,
        )
    if options.cache and isinstance(backend, LocalModel | ServerModel):
        model = CachedModel(model, backend, ReplyCache(cache_file()))
    if options.transcript is not None:
        model = Recorder(model, options.transcript)
    return model


def _backend(spec: str | LanguageModel, options: ModelOptions) -> LanguageModel:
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
        return LocalModel(name, options)
    if prefix == "openai":
        return ServerModel(name, options)
    return Replay(name)
