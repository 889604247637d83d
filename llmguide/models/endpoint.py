"""A server's address and credentials, read from the environment and kept out of everything else."""

from __future__ import annotations

import base64
import logging
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from llmguide.core import InputError
from llmguide.models.records import digest

HOSTED = "https://api.openai.com/v1"
MASK = "***"

_KEY_IN_PATH = re.compile(r"(?<=/)(?=[^/]*\d)[^/]{20,}")


@dataclass(frozen=True)
class Endpoint:
    """`shown` is safe to print. `identity` tells servers apart, and is a digest."""

    shown: str
    identity: str
    url: str = field(repr=False)
    query: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    authorization: str = field(default="", repr=False)
    secrets: tuple[str, ...] = field(default=(), repr=False)

    def __reduce__(self) -> tuple[Callable[..., Endpoint], tuple[str, str, bool]]:
        return _restore, (self.shown, self.identity, bool(self.secrets))

    def __deepcopy__(self, memo: object) -> Endpoint:
        return self

    def scrub(self, text: str) -> str:
        for secret in self.secrets:
            # A short one is masked only as a whole word, so that a key of "x" spoils nothing.
            pattern = re.escape(secret) if len(secret) >= 8 else rf"\b{re.escape(secret)}\b"
            text = re.sub(pattern, MASK, text)
        return text

    def scrub_reply(self, text: str) -> str:
        """As `scrub`, but a placeholder such as "none", "key" or "1" may be a word of the plan."""
        for secret in self.secrets:
            if len(secret) >= 8 or (len(secret) >= 4 and not secret.isalpha()):
                text = text.replace(secret, MASK)
        return text

    @contextmanager
    def scrubbed_logs(self) -> Iterator[None]:
        """Masks secrets in the client libraries' logs, which print URLs and headers."""

        def mask(record: logging.LogRecord) -> bool:
            record.msg, record.args = self.scrub(record.getMessage()), None
            record.exc_info = None
            return True

        names = list(logging.root.manager.loggerDict)
        clients = ("openai", "httpx", "httpcore")
        loggers = [logging.getLogger(name) for name in names if name.startswith(clients)]
        for logger in loggers:
            logger.addFilter(mask)
        try:
            yield
        finally:
            for logger in loggers:
                logger.removeFilter(mask)


def from_environment() -> Endpoint:
    key = os.environ.get("OPENAI_API_KEY", "").strip()
    if not (key.isascii() and key.isprintable()):
        raise InputError("OPENAI_API_KEY holds characters that no key has. Set it again.")
    try:
        parts = urlsplit(os.environ.get("OPENAI_BASE_URL", "").strip() or HOSTED)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        valid = valid and "@" not in parts.path + parts.fragment
    except ValueError:
        valid = False
    if not valid:
        raise InputError(
            "OPENAI_BASE_URL is not an http or https URL. "
            "Set it to one such as http://127.0.0.1:8080/v1."
        )

    origin = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
    path = parts.path.rstrip("/")
    query = tuple(parse_qsl(parts.query))
    secrets = [key, *(value for _, value in query), *_KEY_IN_PATH.findall(path)]
    authorization = f"Bearer {key}" if key else ""
    if parts.username or parts.password:
        user, password = unquote(parts.username or ""), unquote(parts.password or "")
        basic = base64.b64encode(f"{user}:{password}".encode()).decode()
        secrets += [user, password, basic]
        authorization = f"Basic {basic}"
    forms = {form for secret in secrets if secret for form in (secret, quote(secret, safe=""))}
    return Endpoint(
        shown=origin + _KEY_IN_PATH.sub(MASK, path),
        identity=digest([origin, path, query]),
        url=origin + path,
        query=query,
        authorization=authorization,
        secrets=tuple(sorted(forms, key=lambda form: (-len(form), form))),
    )


def _restore(shown: str, identity: str, had_secrets: bool) -> Endpoint:
    """A pickle holds no secrets. They are read again, if the environment names the same server."""
    current = from_environment()
    if current.identity == identity:
        return current
    return Endpoint(shown, identity, url="" if had_secrets else shown)
