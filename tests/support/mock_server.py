"""A scripted chat server on loopback, for the replies and faults that a real one will not give."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


@dataclass(frozen=True)
class Response:
    """`body` is bytes, or a value to send as JSON. A `fault` is "hang", "trickle" or "drop"."""

    body: object = b""
    status: int = 200
    headers: dict = field(default_factory=dict)
    fault: str = ""


@dataclass(frozen=True)
class Received:
    path: str
    headers: dict
    body: dict


def chat(content, finish_reason="stop", **message):
    """A well-formed reply, which counts 10 prompt tokens and 5 of its own."""
    message = {"role": "assistant", "content": content, **message}
    return Response(
        {
            "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
            "usage": {"prompt_tokens": 10, "completion_tokens": 5},
        }
    )


def http_error(status, message="Something went wrong", **fields):
    return Response({"error": {"message": message, **fields}}, status)


HANG = Response(fault="hang")
TRICKLE = Response(fault="trickle")
DROP = Response(fault="drop")


class MockServer(ThreadingHTTPServer):
    """`requests` are the chat requests. `listing` is the `Response` with its list of models."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests = []
        self.listing = http_error(404)
        self.closing = threading.Event()
        self._lock = threading.Lock()
        self._script = [http_error(400, "The mock server has no script")]

    def script(self, *replies):
        """Sets the next replies; the last one repeats.

        Each is a text, a `Response`, or a function from the request's JSON body to either.
        """
        self._script = list(replies)

    def respond(self, request):
        with self._lock:
            self.requests.append(request)
            reply = self._script.pop(0) if len(self._script) > 1 else self._script[0]
        reply = reply(request.body) if callable(reply) else reply
        return chat(reply) if isinstance(reply, str) else reply


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._answer(self.server.listing)

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        self._answer(self.server.respond(Received(self.path, headers, asked)))

    def _answer(self, response):
        if response.fault == "hang":
            self.server.closing.wait()
        elif response.fault != "drop":
            with suppress(ConnectionError):
                self._send(response)

    def _send(self, response):
        self.send_response(response.status)
        for name, value in {"Content-Type": "application/json", **response.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        while response.fault == "trickle" and not self.server.closing.wait(0.02):
            self.wfile.write(b" ")
        body = response.body
        self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    def log_message(self, *args):
        """Keeps stderr clean."""


@pytest.fixture
def mock_server(monkeypatch):
    """A running `MockServer`, with OPENAI_BASE_URL set to it and no OPENAI_API_KEY."""
    with MockServer() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.delenv("OPENAI_API_KEY", raising=False)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()
