"""Reads what OpenAI-compatible servers send, each in its own way."""

from __future__ import annotations

import json
from typing import NamedTuple

from llmguide.core import Cost

_UNFINISHED = ("length", "max_", "limit", "filter", "error", "abort", "insufficient", "safety")
"""Parts of the `finish_reason` of a reply that the model did not end itself."""

_REASONING = ("reasoning", "reasoning_content", "thinking")
_WEIGHTS = ("n_params", "size")


class ChatResponse(NamedTuple):
    """`text` is None if this is no chat reply. `model` is the author that it names, if any."""

    text: str | None
    cut_off: bool
    reasoned: bool
    refusal: str
    model: str
    cost: Cost


def read(sent: object, asked: str, max_tokens: int) -> ChatResponse:
    """Where the server counts no tokens, four characters make one, so that caps still hold."""
    match sent:
        case {"choices": [{"message": dict(message)} as choice, *_]}:
            text, reason = _text(message.get("content")), choice.get("finish_reason")
        case _:
            text, reason, message = None, None, {}
    reason, usage = str(reason or "").lower(), _field(sent, "usage")
    thought = "".join(str(message.get(name) or "") for name in _REASONING)

    prompt = _count(usage, "prompt_tokens") or _estimate(asked) * bool(message)
    written = _count(usage, "completion_tokens")
    hidden = _count(_field(usage, "completion_tokens_details"), "reasoning_tokens")
    hidden = hidden or _count(usage, "reasoning_tokens")
    cut_off = any(word in reason for word in _UNFINISHED) if reason else written >= max_tokens
    # Some servers count reasoning within the completion, and others beside it.
    written = max(written + hidden * (hidden > written), _count(usage, "total_tokens") - prompt)
    written = written or (max_tokens if reason == "length" else _estimate(thought + (text or "")))

    refusal = message.get("refusal") or ("content filter" if "filter" in reason else "")
    model = str(_field(sent, "model") or "")[:200]
    return ChatResponse(text, cut_off, bool(thought), str(refusal), model, Cost(1, prompt, written))


def listed(body: bytes, name: str) -> tuple[str | None, bool]:
    """What a list of models says of the one that `name` reaches, and whether it is the only one.

    A server with one model answers to any name. vLLM and llama.cpp also tell the weights behind it.
    """
    try:
        models = _field(json.loads(body), "data")
    except (ValueError, RecursionError):
        return None, False
    if not (isinstance(models, list) and models):
        return None, False
    alone = len(models) == 1
    model = next((each for each in models if alone or _field(each, "id") == name), {"id": name})
    weights = (_field(_field(model, "meta"), key) for key in _WEIGHTS)
    parts = (_field(model, "id"), _field(model, "root"), *weights)
    return " ".join(dict.fromkeys(str(part)[:200] for part in parts if part)), alone


def explanation(body: object) -> str:
    match body:
        case {"error": {"message": str(said)}} | {"error": str(said)} | {"message": str(said)}:
            return said
    return str(body or "")


def _text(content: object) -> str | None:
    """A message's text, which may come in parts. None if it has some other shape."""
    if content is None or isinstance(content, str):
        return content or ""
    if not isinstance(content, list):
        return None
    text = ""
    for part in content:
        match part:
            case {"thought": True}:
                pass
            case str(words) | {"type": "text", "text": str(words)}:
                text += words
    return text


def _field(record: object, name: str) -> object:
    return record.get(name) if isinstance(record, dict) else None


def _count(usage: object, name: str) -> int:
    count = _field(usage, name)
    return int(count) if isinstance(count, int | float) and 0 < count < 1e12 else 0


def _estimate(text: str) -> int:
    return -(-len(text) // 4)
