import math

import pytest

from llmguide.core import BudgetError, InputError, ModelError
from llmguide.models import DEFAULT_MODEL, load_model
from tests.models.helpers import Echo, python, say, user
from tests.support.mock_server import HANG, http_error


def test_naming_models_imports_no_heavy_library():
    done = python(
        "import sys; from llmguide.models import *\n"
        "load_model(DEFAULT_MODEL), load_model('openai:m')\n"
        "print({'torch', 'transformers', 'openai'} & set(sys.modules))"
    )
    assert done.stdout == "set()\n", done.stderr


def test_the_prefix_takes_any_letter_case():
    assert load_model(" HF: Owner/Model ").name == "hf:Owner/Model"


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("opnai:m", "Did you mean 'openai'"),
        ("gpt2", "no prefix.*hf:<model or folder>"),
        ("", "no prefix"),
        ("hf:", "Nothing follows"),
        ("replay: ", "replay:<file>"),
        ("openai:http://127.0.0.1/v1", "OPENAI_BASE_URL"),
        (None, "NoneType is neither"),
    ],
)
def test_a_bad_spec(spec, message):
    with pytest.raises(InputError, match=message):
        load_model(spec)


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("timeout", 0),
        ("timeout", math.inf),
        ("timeout", None),
        ("max_calls", -1),
        ("max_calls", 1.5),
        ("max_calls", True),
        ("max_tokens", "9"),
        ("max_seconds", math.nan),
    ],
)
def test_a_bad_option(option, value):
    with pytest.raises(InputError, match=f"{option} must be"):
        load_model(DEFAULT_MODEL, **{option: value})


@pytest.mark.parametrize(
    "request_",
    [
        lambda model: model.complete([], max_tokens=1),
        lambda model: model.complete(user("Hi"), max_tokens=0),
        lambda model: model.score("", ["a"]),
        lambda model: model.score("a", []),
        lambda model: model.score("a", ["b", ""]),
        lambda model: model.score("a", "bc"),
    ],
)
def test_an_empty_request(request_):
    with pytest.raises(InputError, match="needs"):
        request_(load_model(Echo()))


def test_a_model_object_is_timed_but_not_cached(cache_file):
    echo = Echo()
    model = load_model(echo)
    assert say(model).cost.seconds > 0
    assert say(model).source == "model"
    assert echo.calls == 2
    assert not cache_file.exists()


@pytest.mark.parametrize(
    ("cap", "value", "calls"),
    [("calls", 0, 0), ("calls", 2, 2), ("tokens", 30, 2), ("tokens", 31, 3), ("seconds", 1e-12, 1)],
)
def test_no_call_starts_once_a_cap_is_spent(cap, value, calls):
    echo = Echo()
    model = load_model(echo, **{f"max_{cap}": value})
    for _ in range(calls):
        say(model)
    with pytest.raises(BudgetError, match=f"max_{cap}={value} .*--max-{cap}"):
        say(model)
    with pytest.raises(BudgetError):
        model.score("a", ["b"])
    assert echo.calls == calls


def test_stored_replies_are_served_past_a_cap(mock_server, tmp_path):
    mock_server.script("Hi")
    transcript = tmp_path / "run.jsonl"
    say(load_model("openai:m", transcript=transcript))
    capped = load_model("openai:m", max_calls=0)
    with pytest.raises(BudgetError):
        say(capped, "Something new")
    assert say(capped).source == "cache"
    assert say(load_model(f"replay:{transcript}", max_calls=0)).source == "replay"


def test_failed_calls_count(mock_server):
    mock_server.script(http_error(400))
    model = load_model("openai:m", max_calls=1)
    with pytest.raises(ModelError):
        say(model)
    with pytest.raises(BudgetError):
        say(model)


def test_the_seconds_cap_ends_the_wait_for_a_server(mock_server):
    mock_server.script(HANG)
    with pytest.raises(BudgetError, match=r"max_seconds=0\.2"):
        say(load_model("openai:m", timeout=600, max_seconds=0.2))
