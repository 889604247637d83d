"""A chat model behind an OpenAI-compatible server."""

from __future__ import annotations

import copy
import json
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from llmguide.core import Completion, InputError, Message, ModelError, Scores
from llmguide.models import endpoint, responses
from llmguide.models.options import ModelOptions
from llmguide.models.records import UnusableReplyError, digest, without_system
from llmguide.models.scope import note_use

if TYPE_CHECKING:
    import openai
    from openai.resources.chat import AsyncCompletionsWithStreamingResponse

MAX_BODY_BYTES = 8 * 2**20
_LISTING_SECONDS = 5

_CHECK_URL = "Check that OPENAI_BASE_URL is the server's API root, which usually ends in /v1"
_CHECK_SERVER = "Check that the server is running, and check OPENAI_BASE_URL"
_FIXES = {
    400: "Check the model's name and options, and that its context holds the prompt",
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

    def __init__(self, model: str, options: ModelOptions) -> None:
        if "://" in model:
            raise InputError(
                "openai: takes a model's name, not a URL. Put the URL in OPENAI_BASE_URL."
            )
        self.name = f"openai:{model}"
        self.timeout = options.timeout
        self._model, self._fields = model, options.request_fields()
        self._endpoint = endpoint.from_environment()
        # A copy from `within` shares these two.
        self._refused: set[str] = set()
        self._heard: dict[str, str | None] = {}

    @property
    def identity(self) -> str:
        """The address and the name, whichever model stands behind them."""
        return f"{self.name}@{self._endpoint.identity}"

    @property
    def variant(self) -> str:
        """Tells requests with other options apart. It is empty if there are none."""
        return f" with {digest(self._fields)}" if self._fields else ""

    def take_author(self) -> str | None:
        """The model that the last reply named as its author, if one came since the last call."""
        return self._heard.pop("reply", None)

    def listed_as(self) -> str | None:
        """What the server's list of models says about this one now, or None if it gives no list.

        A server with one model can be restarted with another at any time, so it is asked each time.
        """
        if "list" in self._heard:
            return self._heard["list"]
        try:
            said, alone = responses.listed(self._call(self._list), self._model)
        except ModelError:
            said, alone = None, False
        said = said and self._endpoint.scrub_reply(said)
        if not alone:
            self._heard["list"] = said
        return said

    def within(self, seconds: float) -> ServerModel:
        """The same model with another timeout."""
        hurried = copy.copy(self)
        hurried.timeout = seconds
        return hurried

    def score(self, prompt: str, options: Sequence[str]) -> Scores:
        raise InputError(f"{self.name} only chats. Scoring options needs an hf: model.")

    def complete(self, messages: Sequence[Message], *, max_tokens: int) -> Completion:
        # Every chat template takes a user's message, and not every one takes the system's.
        chat, start = without_system(messages), time.perf_counter()
        body = self._call(partial(self._send, messages=chat, max_tokens=max_tokens))
        try:
            sent = json.loads(body)
        except (ValueError, RecursionError):
            said = body.decode(errors="backslashreplace")
            raise self._error("sent a body that is not JSON", _CHECK_URL, said) from None
        reply = responses.read(sent, "".join(each["content"] for each in chat), max_tokens)
        if reply.model:
            self._heard["reply"] = name = self._endpoint.scrub_reply(reply.model)
            note_use(self.name, served=name)
        if reply.text is None or not reply.text.strip():
            raise UnusableReplyError(str(self._unusable(reply, sent, max_tokens)), reply.cost)
        cost = replace(reply.cost, seconds=time.perf_counter() - start)
        return Completion(self._endpoint.scrub_reply(reply.text), reply.cut_off, cost)

    def _call(self, send: Callable[[openai.AsyncOpenAI], Awaitable[bytes]]) -> bytes:
        from anyio.from_thread import start_blocking_portal

        client = self._client()
        # The client's own timeout is for each read of each try. Only an async call can be cancelled
        # as a whole. Its loop gets a thread, as a notebook already runs a loop in this one.
        with self._endpoint.scrubbed_logs(), start_blocking_portal() as portal:
            return portal.call(send, client)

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
            timeout=None,
        )

    async def _list(self, client: openai.AsyncOpenAI) -> bytes:
        """Empty if there is no list, since many servers have none and a cache works offline."""
        import anyio

        async with client:
            with anyio.move_on_after(min(self.timeout, _LISTING_SECONDS)), suppress(Exception):
                models = client.with_options(max_retries=0).models.with_streaming_response
                async with models.list(extra_headers=self._headers()) as response:
                    return await self._body(response)
        return b""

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
                            status, said = error.status_code, responses.explanation(error.body)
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
        # Some servers ignore max_completion_tokens in silence, so it is never the first choice.
        limit = "max_completion_tokens" if "max_tokens" in self._refused else "max_tokens"
        settings: dict[str, Any] = {"messages": list(messages), limit: max_tokens}
        if "temperature" not in self._refused:
            settings["temperature"] = 0
        async with completions.create(
            model=self._model, extra_headers=self._headers(), extra_body=self._fields, **settings
        ) as response:
            return await self._body(response)

    def _headers(self) -> dict[str, str | openai.Omit]:
        import openai

        return {"Authorization": self._endpoint.authorization or openai.omit}

    async def _body(self, response: openai.AsyncAPIResponse[Any]) -> bytes:
        body = bytearray()
        async for chunk in response.iter_bytes():
            body += chunk
            if len(body) > MAX_BODY_BYTES:
                raise self._error(f"sent over {MAX_BODY_BYTES // 2**20} MiB", _CHECK_URL)
        return bytes(body)

    def _drop_refused_setting(self, error: openai.APIStatusError) -> bool:
        """Notes a setting that the server refuses. True if the request can go again without it."""
        if error.status_code not in (400, 422):
            return False
        said = f"{error.param} {responses.explanation(error.body)}"
        if "max_completion_tokens" in said and "max_tokens" not in self._refused:
            self._refused.add("max_tokens")
            return True
        if "temperature" in said and "temperature" not in self._refused:
            self._refused.add("temperature")
            logger.warning("%s refuses temperature 0, so its replies may vary.", self.name)
            return True
        return False

    def _unusable(self, reply: responses.ChatResponse, sent: object, max_tokens: int) -> ModelError:
        if reply.text is None:
            said = responses.explanation(sent)
            return self._error("sent JSON with no chat reply", _CHECK_URL, said)
        if reply.refusal:
            return self._error(
                "refused and gave an empty reply", "Try another model", reply.refusal
            )
        if reply.cut_off or reply.reasoned:
            cause = (
                f"it was cut off at {max_tokens} tokens" if reply.cut_off else "it only reasoned"
            )
            return self._error(
                f"gave an empty reply: {cause}, before it answered",
                "Raise reply_tokens (--reply-tokens), or lower reasoning_effort "
                "(--reasoning-effort)",
            )
        return self._error(
            "gave an empty reply", "Check that it is a chat model, with the right chat template"
        )

    def _error(self, cause: str, fix: str, said: str = "") -> ModelError:
        """`said` is the server's own text. It is masked before it is cut, lest half a key stay."""
        printable = "".join(c if c.isprintable() else " " for c in self._endpoint.scrub(said))
        detail = " ".join(printable.split())[:200]
        detail = f" ({detail})" if detail else ""
        return ModelError(f"{self.name} at {self._endpoint.shown} {cause}{detail}. {fix}.")
