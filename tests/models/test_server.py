import asyncio
import base64
import copy
import logging
import pickle
import traceback

import pytest

from llmguide.core import InputError, ModelError
from llmguide.models import load_model, server
from tests.models.helpers import say, user
from tests.support.llama import free_port
from tests.support.mock_server import DROP, HANG, TRICKLE, Response, chat, http_error

KEY = "sk-made-up-0123456789abcdef"


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr("openai._base_client.INITIAL_RETRY_DELAY", 0)


def test_asks_greedily_and_needs_no_key(mock_server):
    mock_server.script("Hi")
    reply = say(load_model("OpenAI:llama3:8b"))
    assert (reply.text, reply.cost.prompt_tokens, reply.cost.completion_tokens) == ("Hi", 10, 5)
    (request,) = mock_server.requests
    assert request.path == "/v1/chat/completions"
    assert "authorization" not in request.headers
    expected = {"model": "llama3:8b", "messages": user("Hello"), "max_tokens": 16, "temperature": 0}
    assert request.body == expected


def test_the_hosted_default_needs_a_key(monkeypatch):
    monkeypatch.setattr("openai.AsyncOpenAI", None)
    with pytest.raises(ModelError, match=r"needs a key\. Set OPENAI_API_KEY"):
        say(load_model("openai:m"))


def test_refused_settings_are_replaced_and_remembered(mock_server, caplog):
    def strict(body):
        if "max_tokens" in body:
            return http_error(400, "No 'max_tokens' here: send 'max_completion_tokens'.")
        return http_error(400, "Must be 1.", param="temperature") if "temperature" in body else "Hi"

    mock_server.script(strict)
    model = load_model("openai:m", cache=False)
    assert [say(model).text, say(model).text] == ["Hi", "Hi"]
    assert len(mock_server.requests) == 4
    assert mock_server.requests[-1].body["max_completion_tokens"] == 16
    assert caplog.text.count("refuses temperature 0") == 1


def test_reads_content_in_parts(mock_server):
    parts = [{"type": "thinking", "thinking": "Hm"}, {"type": "text", "text": "Hi"}, " you"]
    mock_server.script(chat(parts))
    assert say(load_model("openai:m")).text == "Hi you"


@pytest.mark.parametrize("usage", [None, {}, {"prompt_tokens": "9", "completion_tokens": -1}])
def test_estimates_tokens_that_the_server_does_not_count(mock_server, usage):
    mock_server.script(Response(chat("12345678").body | {"usage": usage}))
    cost = say(load_model("openai:m"), "x" * 41).cost
    assert (cost.prompt_tokens, cost.completion_tokens) == (11, 2)


@pytest.mark.parametrize(
    ("response", "message", "requests"),
    [
        (chat(None), "empty reply. Check that it is a chat model", 1),
        (chat(" \n"), "empty reply. Check", 1),
        (chat([]), "empty reply. Check", 1),
        (chat("", "length"), "cut off at 16 tokens.*reply_tokens.*reasoning_effort", 1),
        (chat(None, reasoning_content="Hm"), "only reasoned", 1),
        (chat("", reasoning="Hm"), "only reasoned", 1),
        (chat(None, refusal="I will not"), "refused.*I will not", 1),
        (chat(7), "no chat reply", 1),
        (Response({"choices": []}), "no chat reply", 1),
        (Response({"choices": None}), "no chat reply", 1),
        (Response({"choices": [{"message": None}]}), "no chat reply", 1),
        (Response([1]), "no chat reply", 1),
        (Response({"error": {"message": "Overloaded"}}), "no chat reply .Overloaded", 1),
        (Response(b"<p>\nHi\x1b</p>", headers={"Content-Type": "text/html"}), "not JSON.*/v1", 1),
        (Response(b'{"choices": [{"mess'), "not JSON", 1),
        (Response(b"\xff\xfe\xfd"), "not JSON", 1),
        (Response(b""), "not JSON", 1),
        (Response(b" " * (server.MAX_BODY_BYTES + 1)), "sent over 8 MiB", 1),
        (Response(b"{", headers={"Content-Length": "99"}), "could not be reached", 1),
        (DROP, "could not be reached", 3),
        (http_error(400, "Too long"), "HTTP 400 .Too long.*context", 1),
        (http_error(400, "Bad temperature"), "HTTP 400", 2),
        (http_error(401), "HTTP 401.*OPENAI_API_KEY", 1),
        (http_error(404), "HTTP 404.*OPENAI_BASE_URL", 1),
        (http_error(429), "HTTP 429.*rate limit", 3),
        (http_error(429, code="insufficient_quota"), "HTTP 429.*quota", 3),
        (Response(b"", 429, {"Retry-After": "3600"}), "HTTP 429", 1),
        (Response(b"<h1>Bad gateway</h1>", 502), "HTTP 502.*Bad gateway", 3),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_fault_gives_one_line_and_is_not_cached(mock_server, response, message, requests):
    mock_server.script(response)
    model = load_model("openai:m")
    with pytest.raises(ModelError, match=message) as caught:
        say(model)
    assert str(caught.value).isprintable()
    assert mock_server.url in str(caught.value)
    assert len(mock_server.requests) == requests
    mock_server.script("Mended")
    assert say(model).text == "Mended"


def test_a_passing_fault_is_retried(mock_server):
    mock_server.script(http_error(503), DROP, "Hi")
    assert say(load_model("openai:m")).text == "Hi"


@pytest.mark.parametrize("response", [HANG, TRICKLE], ids=["hang", "trickle"])
def test_a_slow_server_times_out_with_no_retry(mock_server, response):
    mock_server.script(response)
    with pytest.raises(ModelError, match=r"timed out after 0\.3 s\. Raise timeout"):
        say(load_model("openai:m", timeout=0.3))
    assert len(mock_server.requests) <= 1


def test_the_timeout_covers_the_pauses_between_tries(mock_server):
    mock_server.script(Response(b"", 503, {"Retry-After": "50"}), "Too late")
    with pytest.raises(ModelError, match=r"timed out after 0\.3 s"):
        say(load_model("openai:m", timeout=0.3))
    assert len(mock_server.requests) <= 1


def test_a_server_can_be_asked_from_a_running_event_loop(mock_server):
    async def as_in_a_notebook():
        return say(load_model("openai:m")).text

    mock_server.script("Hi")
    assert asyncio.run(as_in_a_notebook()) == "Hi"


def test_a_dead_server(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{free_port()}/v1")
    with pytest.raises(ModelError, match=r"could not be reached.*server is running"):
        say(load_model("openai:m"))


def test_a_real_server_refuses_a_prompt_past_its_context(llama_server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", llama_server)
    with pytest.raises(ModelError, match=r"HTTP 400.*context"):
        say(load_model("openai:smollm2"), "key " * 9000)


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("OPENAI_BASE_URL", f"127.0.0.1:8080/v1?key={KEY}"),
        ("OPENAI_BASE_URL", f"http://127.0.0.1:{KEY}/v1"),
        ("OPENAI_BASE_URL", f"http://localhost:1/{KEY}@127.0.0.1/v1"),
        ("OPENAI_API_KEY", f"{KEY}\nmore"),
        ("OPENAI_API_KEY", f"“{KEY}”"),
    ],
)
def test_a_bad_variable_is_named_but_not_shown(variable, value, monkeypatch):
    monkeypatch.setenv(variable, value)
    with pytest.raises(InputError, match=variable) as caught:
        load_model("openai:m")
    assert KEY not in str(caught.value)


@pytest.mark.parametrize("place", ["variable", "password", "query", "path"])
def test_a_key_reaches_the_server_and_nothing_else(
    place, mock_server, monkeypatch, caplog, tmp_path, cache_file
):
    caplog.set_level(logging.DEBUG)
    for name in ("openai", "httpx", "httpx2"):
        caplog.set_level(logging.DEBUG, name)
    variable, value = {
        "variable": ("OPENAI_API_KEY", KEY),
        "password": ("OPENAI_BASE_URL", mock_server.url.replace("//", f"//me:{KEY}@")),
        "query": ("OPENAI_BASE_URL", f"{mock_server.url}?key={KEY}"),
        "path": ("OPENAI_BASE_URL", f"{mock_server.url}/{KEY}/"),
    }[place]
    monkeypatch.setenv(variable, value)
    sent = base64.b64encode(f"me:{KEY}".encode()).decode() if place == "password" else KEY
    transcript = tmp_path / "run.jsonl"
    model = load_model("openai:m", transcript=transcript)

    mock_server.script(f"You sent {KEY} {sent}")
    written = [say(model).text, say(pickle.loads(pickle.dumps(model)), "Again").text]
    assert written == ["You sent *** ***"] * 2
    assert all(sent in repr(request) for request in mock_server.requests)
    for fault in (
        http_error(401, f"Wrong key {KEY} {sent}"),
        Response(("." * 185 + KEY).encode(), headers={"X-Echo": KEY}),
        Response({"echo": KEY}),
        DROP,
    ):
        mock_server.script(fault)
        with pytest.raises(ModelError) as caught:
            say(model, "Fail")
        written += traceback.format_exception(caught.value)
    written += [caplog.text, repr(model), transcript.read_text()]
    written += [str(pickle.dumps(model)), str(cache_file.read_bytes())]
    assert not [text for text in written if KEY[:12] in text or sent in text]


def test_a_placeholder_key_leaves_replies_alone(mock_server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "key")
    mock_server.script("pick up the key")
    assert say(load_model("openai:m")).text == "pick up the key"


def test_copies_keep_their_server_and_take_no_other_servers_key(mock_server, monkeypatch):
    mock_server.script("Hi")
    keyless = pickle.dumps(load_model("openai:m", cache=False))
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    keyed = load_model("openai:m", cache=False)
    monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{free_port()}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "another-key")

    say(pickle.loads(keyless))
    say(copy.deepcopy(keyed))
    sent = [request.headers.get("authorization") for request in mock_server.requests]
    assert sent == [None, f"Bearer {KEY}"]
    with pytest.raises(ModelError, match="pickled without the credentials"):
        say(pickle.loads(pickle.dumps(keyed)))
