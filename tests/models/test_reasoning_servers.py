"""What is sent to a server, what it is charged, and which model its stored replies came from."""

import json
from unittest.mock import patch

import pytest

from llmguide import InputError, ModelError, study
from llmguide.core import BudgetError
from llmguide.models import load_model
from llmguide.models.options import ModelOptions
from llmguide.models.server import ServerModel
from tests.models.helpers import say, user
from tests.support.mock_server import HANG, Response, chat, http_error
from tests.support.workers import in_this_process


def sent(text="Hi", finish_reason="stop", **fields):
    return Response(chat(text, finish_reason).body | fields)


def listing(*models):
    return Response({"data": list(models)})


def test_no_system_message_is_sent_and_a_transcript_keeps_the_request(mock_server, tmp_path):
    mock_server.script("Hi")
    later = [{"role": "assistant", "content": "A"}, *user("Two")]
    messages = [{"role": "system", "content": "Rules"}, *user("One"), *later]
    load_model("openai:m", transcript=tmp_path / "t").complete(messages, max_tokens=9)
    (request,) = mock_server.requests
    assert request.body["messages"] == [*user("Rules\n\nOne"), *later]
    assert load_model(f"replay:{tmp_path / 't'}").complete(messages, max_tokens=9).text == "Hi"


def test_options_reach_the_server_and_have_replies_of_their_own(mock_server):
    mock_server.script("Hi")
    extra = {"chat_template_kwargs": {"enable_thinking": False}, "temperature": 0.6}
    choices = [{}, {"reasoning_effort": "Low"}, {"reasoning_effort": "high"}, {"extra_body": extra}]
    sources = [say(load_model("openai:m", **options)).source for options in choices * 2]
    assert sources == ["model"] * 4 + ["cache"] * 4
    bodies = [request.body for request in mock_server.requests]
    assert [body.get("reasoning_effort") for body in bodies] == [None, "low", "high", None]
    assert extra.items() <= bodies[3].items()


@pytest.mark.parametrize("extra", [{"api_key": "sk-1"}, {"max_tokens": 9}, {"a": {1}}, "a=1"])
def test_a_bad_extra_body_is_refused(extra):
    with pytest.raises(InputError, match="extra_body"):
        load_model("openai:m", extra_body=extra)


@pytest.mark.parametrize(
    ("usage", "tokens"),
    [
        ({"completion_tokens": 90, "completion_tokens_details": {"reasoning_tokens": 88}}, 90),
        ({"completion_tokens": 2, "completion_tokens_details": {"reasoning_tokens": 88}}, 90),
        ({"completion_tokens": 2, "reasoning_tokens": 88}, 90),
        ({"completion_tokens": 2, "total_tokens": 100}, 90),
        ({}, 101),
    ],
)
def test_hidden_tokens_count(mock_server, usage, tokens):
    body = chat("Hi", reasoning_content="x" * 400).body
    mock_server.script(Response(body | {"usage": {"prompt_tokens": 10, **usage}}))
    assert say(load_model("openai:m", cache=False)).cost.completion_tokens == tokens


@pytest.mark.parametrize(
    "response",
    [sent("", "length"), sent("", "length", usage=None), chat(None, refusal="No"), chat(7)],
)
def test_an_unusable_reply_counts_against_the_cap(mock_server, response):
    mock_server.script(response)
    model = load_model("openai:m", cache=False, max_tokens=15)
    for error in (ModelError, BudgetError):
        with pytest.raises(error):
            say(model)


@pytest.mark.parametrize("reason", ["MAX_TOKENS", "model_length", "content_filter", "abort", None])
def test_each_way_to_say_that_a_reply_is_unfinished(mock_server, reason):
    mock_server.script(sent("Half", reason, usage={"completion_tokens": 16}))
    assert say(load_model("openai:m", cache=False)).cut_off


@pytest.mark.parametrize("reason", ["stop", "eos_token", "end_turn", None])
def test_each_way_to_say_that_it_is_finished(mock_server, reason):
    mock_server.script(sent("Whole", reason))
    assert not say(load_model("openai:m", cache=False)).cut_off


@pytest.mark.parametrize(
    "entry",
    [
        lambda name: {"id": name},
        lambda name: {"id": "m", "root": f"/weights/{name}"},
        lambda name: {"id": "m", "meta": {"n_params": ord(name)}},
    ],
)
def test_a_listed_model_has_replies_of_its_own(mock_server, entry):
    model, heard = load_model("openai:m"), []
    for time, name in enumerate("aabba"):
        mock_server.listing = listing(entry(name) | {"created": time})
        mock_server.script(name)
        heard.append(say(model).text)
    assert (heard, len(mock_server.requests)) == (list("aabba"), 2)


def test_a_model_that_a_reply_names_has_replies_of_its_own(mock_server):
    mock_server.script(sent("Old", model="a"))
    say(load_model("openai:m"))
    say(load_model("openai:m", reasoning_effort="low"))
    mock_server.script(sent("New", model="b"))
    say(load_model("openai:m"), "Something else")
    assert say(load_model("openai:m")).text == "New"
    assert say(load_model("openai:m", reasoning_effort="low")).text == "New"
    assert say(load_model("openai:m"), "Something else").source == "cache"


def test_other_models_in_the_list_and_a_server_that_is_down_cost_no_replies(mock_server):
    mock_server.script(sent(model="m-1"))
    mock_server.listing = listing({"id": "m"})
    say(load_model("openai:m"))
    for mock_server.listing in (listing({"id": "z"}, {"id": "m"}), http_error(503), HANG):
        assert say(load_model("openai:m", timeout=0.2)).source == "cache"


def test_replies_from_before_a_first_list_are_not_the_listed_models(mock_server):
    mock_server.script("Old", "New")
    say(load_model("openai:m"))
    mock_server.listing = listing({"id": "b"})
    assert say(load_model("openai:m")).text == "New"


def test_a_real_server_lists_its_weights(llama_server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", llama_server)
    first, second = (ServerModel("any", ModelOptions()).listed_as() for _ in range(2))
    assert (first == second, ".gguf 134515008 " in first) == (True, True)


@in_this_process()
def test_a_study_sends_the_options_and_names_the_served_model(mock_server, tmp_path):
    mock_server.script(sent("down\ndown\nright\nright\ndown\nright", model="m-2"))
    options = {"reasoning_effort": "low", "extra_body": {"top_k": 1}}
    arms = {"one": {"planner": "openai:m", "strategy": "repair", **options}}
    spec = {"envs": ["FrozenLake-v1"], "algos": ["q"], "seeds": 2, "steps": 20, "arms": arms}
    with patch("llmguide.studies.runner.report"):
        study(spec, tmp_path / "out", workers=1)
    (request,) = mock_server.requests
    assert (request.body["reasoning_effort"], request.body["top_k"]) == ("low", 1)
    runs = [json.loads(file.read_text()) for file in tmp_path.glob("out/runs/*.json")]
    assert [run["models"] for run in runs] == [{"openai:m": {"served": "m-2"}}] * 2
