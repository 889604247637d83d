"""Requests and replies as plain JSON values, and the base of the models that wrap another."""

from __future__ import annotations

import hashlib
import json
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TypedDict, cast, final

from llmguide.core import (
    Completion,
    Cost,
    InputError,
    LanguageModel,
    Message,
    ModelError,
    ReplySource,
    Scores,
)


@final
class ChatRequest(TypedDict):
    messages: Sequence[Message]
    max_tokens: int


@final
class ScoreRequest(TypedDict):
    prompt: str
    options: Sequence[str]


Request = ChatRequest | ScoreRequest
Reply = Completion | Scores


class UnusableReplyError(ModelError):
    """A reply came and has a `cost`, but holds nothing to read."""

    def __init__(self, message: str, cost: Cost = Cost(calls=1)) -> None:  # noqa: B008
        super().__init__(message)
        self.cost = cost


class ModelLayer(ABC):
    """A model that treats both kinds of request alike, in `answer`."""

    name: str
    can_score: bool

    @abstractmethod
    def answer(self, request: Request) -> Reply: ...

    def complete(self, messages: Sequence[Message], *, max_tokens: int) -> Completion:
        if not messages or max_tokens < 1:
            raise InputError("A chat needs at least one message, and max_tokens of at least 1.")
        chat = [Message(role=message["role"], content=message["content"]) for message in messages]
        return cast(Completion, self.answer({"messages": chat, "max_tokens": int(max_tokens)}))

    def score(self, prompt: str, options: Sequence[str]) -> Scores:
        if not self.can_score:
            raise InputError(f"{self.name} only chats. Scoring options needs an hf: model.")
        if isinstance(options, str) or not (prompt and options and all(options)):
            raise InputError("Scoring needs a prompt and a list of options, none of them empty.")
        reply = cast(Scores, self.answer({"prompt": prompt, "options": list(options)}))
        if len(reply.logprobs) != len(options):
            raise ModelError(
                f"{self.name} gave {len(reply.logprobs)} scores for {len(options)} options. "
                "Its `score` must give one for each."
            )
        return reply

    def __repr__(self) -> str:
        return f"<model {self.name}>"


def ask(model: LanguageModel, request: Request) -> Reply:
    if "messages" in request:
        return model.complete(request["messages"], max_tokens=request["max_tokens"])
    return model.score(request["prompt"], request["options"])


def without_system(messages: Sequence[Message]) -> list[Message]:
    """The same chat with each system message at the head of the next user message."""
    chat: list[Message] = []
    rules: list[str] = []
    for message in messages:
        if message["role"] == "assistant":
            chat.append(message)
            continue
        rules.append(message["content"])
        if message["role"] != "system":
            chat.append({"role": message["role"], "content": "\n\n".join(rules)})
            rules = []
    return [*chat, {"role": "user", "content": "\n\n".join(rules)}] if rules else chat


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def encode(reply: Reply) -> dict[str, object]:
    if isinstance(reply, Completion):
        return {"text": reply.text, "cut_off": bool(reply.cut_off)}
    return {"logprobs": [float(value) for value in reply.logprobs]}


def decode(request: object, reply: object, source: ReplySource) -> Reply:
    """The stored `reply` to `request`. Raises ValueError if either is malformed."""
    match request, reply:
        case {"messages": list(), "max_tokens": int()}, {"text": str(text), "cut_off": bool(cut)}:
            return Completion(text, cut, Cost(reused=1), source)
        case {"prompt": str(), "options": list(options)}, {"logprobs": list(values)}:
            if len(values) != len(options) or not all(map(_is_logprob, values)):
                raise ValueError("it needs one log-probability for each option")
            return Scores(tuple(map(float, values)), Cost(reused=1), source)
    raise ValueError("it is not a request with its reply")


def _is_logprob(value: float) -> bool:
    return type(value) in (int, float) and (value == -math.inf or abs(value) < 1e300)
