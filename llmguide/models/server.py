"""A chat model behind an OpenAI-compatible server."""

from __future__ import annotations

import copy
import json
import logging
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from llmguide.core import Completion, Cost, InputError, Message, ModelError, Scores
from llmguide.models import endpoint

if TYPE_CHECKING:
    import openai
    from openai.resources.chat import AsyncCompletionsWithStreamingResponse

RETRIES = 2
MAX_BODY_BYTES = 8 * 2**20

_CHECK_URL = "Check that OPENAI_BASE_URL is the server's API root, which usually ends in /v1"
_CHECK_SERVER = "Check that the server is running, and check OPENAI_BASE_URL"
_FIXES = {
    400: "Check the model's name, and that its context holds the prompt",
    401: "Check OPENAI_API_KEY",
    403: "Check that OPENAI_API_KEY may use this model",
    404: f"{_CHECK_URL}, and that it serves this model",
    429: "Check your rate limit and quota",
}

logger = logging.getLogger(__name__)


class ServerTimeoutError(ModelError):
    """The server used up the time that it was given."""


class ServerModel:
    """Opens a client for each call, so it survives pickling and forks."""

    can_score = False

    def __init__(self, model: str, *, timeout: float) -> None:
        if "://" in model:
            raise InputError(
                "openai: takes a model's name, not a URL. Put the URL in OPENAI_BASE_URL."
            )
        self.name = f"openai:{model}"
        self.timeout = float(timeout)
        self._model = model
        self._endpoint = endpoint.from_environment()
        self._refused: set[str] = set()

    @property
    def identity(self) -> str:
        return f"{self.name}@{self._endpoint.identity}"

    def within(self, seconds: float) -> ServerModel:
        """The same model with another timeout."""
        hurried = copy.copy(self)
        hurried.timeout = seconds
        return hurried

    def score(self, prompt: str, options: Sequence[str]) -> Scores:
        raise InputError(f"{self.name} only chats. Scoring options needs an hf: model.")

    def complete(self, messages: Sequence[Message], *, max_tokens: int) -> Completion:
        from anyio.from_thread import start_blocking_portal

        client = self._client()
        # The client's own timeout is for each read of each try. Only an async call can be cancelled
        # as a whole. Its loop gets a thread, as a notebook already runs a loop in this one.
        with self._endpoint.scrubbed_logs(), start_blocking_portal() as portal:
            start = time.perf_counter()
            body = portal.call(self._send, client, messages, max_tokens)
        text, cut_off, usage = self._read(body, max_tokens)
        asked = "".join(message["content"] for message in messages)
        cost = Cost(
            calls=1,
            prompt_tokens=_count(usage, "prompt_tokens", asked),
            completion_tokens=_count(usage, "completion_tokens", text),
            seconds=time.perf_counter() - start,
        )
        return Completion(self._endpoint.scrub_reply(text), cut_off, cost)

    def _client(self) -> openai.AsyncOpenAI:
        server = self._endpoint
        if not server.url:
            raise ModelError(
                f"{self.name} was pickled without the credentials for {server.shown}. "
                "Set OPENAI_BASE_URL and OPENAI_API_KEY in this process as in the first."
            )
        if server.url == endpoint.HOSTED and not server.authorization:
            raise ModelError(
                f"{self.name} needs a key. Set OPENAI_API_KEY, or set OPENAI_BASE_URL to a "
                "server of your own."
            )
        import openai

        # The client insists on a key, but each request sets or omits the header itself.
        return openai.AsyncOpenAI(
            base_url=server.url,
            api_key="unused",
            default_query=dict(server.query),
            max_retries=RETRIES,
            timeout=None,
        )

    async def _send(
        self, client: openai.AsyncOpenAI, messages: Sequence[Message], max_tokens: int
    ) -> bytes:
        """The reply's body. The client retries, and all of its tries share the one timeout."""
        import anyio
        import openai

        async with client:
            completions = client.chat.completions.with_streaming_response
            with anyio.move_on_after(self.timeout):
                while True:
                    try:
                        return await self._post(completions, messages, max_tokens)
                    except ModelError:
                        raise
                    except openai.APIStatusError as error:
                        if not self._drop_refused_setting(error):
                            status, said = error.status_code, _explanation(error.body)
                            fix = _FIXES.get(status, "Look at the server's log, or try again later")
                            raise self._error(f"answered HTTP {status}", fix, said) from None
                    except Exception as error:  # Reading a body raises the HTTP library's types.
                        said = str(error.__cause__ or error)
                        raise self._error("could not be reached", _CHECK_SERVER, said) from None
        raise ServerTimeoutError(
            f"{self.name} at {self._endpoint.shown} timed out after {self.timeout:g} s. "
            "Raise timeout (--timeout), or use a faster model."
        )

    async def _post(
        self,
        completions: AsyncCompletionsWithStreamingResponse,
        messages: Sequence[Message],
        max_tokens: int,
    ) -> bytes:
        import openai

        # Some servers ignore max_completion_tokens in silence, so it is never the first choice.
        limit = "max_completion_tokens" if "max_tokens" in self._refused else "max_tokens"
        settings: dict[str, Any] = {"messages": list(messages), limit: max_tokens}
        if "temperature" not in self._refused:
            settings["temperature"] = 0
        body = bytearray()
        async with completions.create(
            model=self._model,
            extra_headers={"Authorization": self._endpoint.authorization or openai.omit},
            **settings,
        ) as response:
            async for chunk in response.iter_bytes():
                body += chunk
                if len(body) > MAX_BODY_BYTES:
                    raise self._error(f"sent over {MAX_BODY_BYTES // 2**20} MiB", _CHECK_URL)
        return bytes(body)

    def _drop_refused_setting(self, error: openai.APIStatusError) -> bool:
        """Notes a setting that the server refuses. True if the request can go again without it."""
        if error.status_code not in (400, 422):
            return False
        said = f"{error.param} {_explanation(error.body)}"
        if "max_completion_tokens" in said and "max_tokens" not in self._refused:
            self._refused.add("max_tokens")
            return True
        if "temperature" in said and "temperature" not in self._refused:
            self._refused.add("temperature")
            logger.warning("%s refuses temperature 0, so its replies may vary.", self.name)
            return True
        return False

    def _read(self, body: bytes, max_tokens: int) -> tuple[str, bool, object]:
        """The reply's text, whether it was cut off, and the server's token counts."""
        try:
            reply = json.loads(body)
        except (ValueError, RecursionError):
            said = body.decode(errors="backslashreplace")
            raise self._error("sent a body that is not JSON", _CHECK_URL, said) from None
        match reply:
            case {"choices": [{"message": dict(message)} as choice, *_]}:
                text = _text(message.get("content"))
            case _:
                text = None
        if text is None:
            raise self._error("sent JSON with no chat reply", _CHECK_URL, _explanation(reply))

        cut_off = choice.get("finish_reason") == "length"
        if text.strip():
            return text, cut_off, reply.get("usage")
        if message.get("refusal") or choice.get("finish_reason") == "content_filter":
            refusal = str(message.get("refusal") or "content filter")
            raise self._error("refused and gave an empty reply", "Try another model", refusal)
        if cut_off or message.get("reasoning") or message.get("reasoning_content"):
            raise self._error(
                f"gave an empty reply: reasoning or other hidden text took its {max_tokens} tokens",
                "Turn reasoning off on the server, or use a model that answers directly",
            )
        raise self._error(
            "gave an empty reply", "Check that it is a chat model, with the right chat template"
        )

    def _error(self, cause: str, fix: str, said: str = "") -> ModelError:
        """`said` is the server's own text. It is masked before it is cut, lest half a key stay."""
        printable = "".join(c if c.isprintable() else " " for c in self._endpoint.scrub(said))
        detail = " ".join(printable.split())[:200]
        detail = f" ({detail})" if detail else ""
        return ModelError(f"{self.name} at {self._endpoint.shown} {cause}{detail}. {fix}.")


def _text(content: object) -> str | None:
    """A message's text, which may come in parts. None if it has some other shape."""
    if content is None or isinstance(content, str):
        return content or ""
    if not isinstance(content, list):
        return None
    text = ""
    for part in content:
        match part:
            case str(words) | {"type": "text", "text": str(words)}:
                text += words
    return text


def _explanation(body: object) -> str:
    match body:
        case {"error": {"message": str(said)}} | {"error": str(said)} | {"message": str(said)}:
            return said
    return str(body or "")


def _count(usage: object, name: str, text: str) -> int:
    """The server's count or, without one, a token for four characters, so that caps still hold."""
    count = usage.get(name) if isinstance(usage, dict) else None
    return count if isinstance(count, int) and count > 0 else -(-len(text) // 4)
