"""What every model promises, checked on real weights, a real server, the cache and replay."""

import copy
import pickle

import pytest

from llmguide.core import Cost, InputError, LanguageModel
from llmguide.models import DEFAULT_MODEL, load_model
from llmguide.models.records import without_system
from tests.models.helpers import user

QUESTION = user("What is the capital of France?")
PROMPT, OPTIONS = "The capital of France is", [" Berlin.\n", " Paris.\n", " Paris or Rome.\n"]


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    return tmp_path_factory.mktemp("recordings")


@pytest.fixture(params=["hf", "openai"])
def backend(request, monkeypatch):
    if request.param == "openai":
        monkeypatch.setenv("OPENAI_BASE_URL", request.getfixturevalue("llama_server"))
    return request.param


@pytest.fixture(params=["model", "cache", "replay"])
def source(request):
    return request.param


@pytest.fixture
def model(backend, source, recordings, monkeypatch):
    spec = DEFAULT_MODEL if backend == "hf" else "openai:smollm2"
    if source == "model":
        return load_model(spec, cache=False)
    monkeypatch.setenv("LLMGUIDE_CACHE", str(recordings))
    transcript = recordings / f"{backend}.jsonl"
    if not transcript.exists():
        first = load_model(spec, transcript=transcript)
        first.complete(QUESTION, max_tokens=20)
        first.complete(QUESTION, max_tokens=3)
        if first.can_score:
            first.score(PROMPT, OPTIONS)
    return load_model(spec if source == "cache" else f"replay:{transcript}")


def check_cost(reply, source):
    assert reply.source == source
    if source == "model":
        assert (reply.cost.calls, reply.cost.reused) == (1, 0)
        assert min(reply.cost.prompt_tokens, reply.cost.completion_tokens, reply.cost.seconds) > 0
    else:
        assert reply.cost == Cost(reused=1)


def test_chats(model, source):
    assert isinstance(model, LanguageModel)
    reply = model.complete(QUESTION, max_tokens=20)
    assert (reply.text, reply.cut_off) == ("The capital of France is Paris.", False)
    check_cost(reply, source)


def test_flags_a_reply_that_meets_the_limit(model):
    reply = model.complete(QUESTION, max_tokens=3)
    assert (reply.text, reply.cut_off) == ("The capital of", True)


def test_scores_or_says_that_it_cannot(model, backend, source):
    assert model.can_score == (backend == "hf")
    if not model.can_score:
        with pytest.raises(InputError, match="only chats"):
            model.score(PROMPT, OPTIONS)
        return
    scores = model.score(PROMPT, OPTIONS)
    berlin, paris, both = scores.logprobs
    assert max(berlin, both) < paris < 0
    check_cost(scores, source)


def test_copies_are_small_and_answer_alike(model):
    text = model.complete(QUESTION, max_tokens=3).text
    pickled = pickle.dumps(model)
    assert len(pickled) < 5_000
    for twin in (pickle.loads(pickled), copy.deepcopy(model)):
        assert twin.name == model.name
        assert twin.complete(QUESTION, max_tokens=3).text == text


def test_llama_cpp_agrees_with_transformers(llama_server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", llama_server)
    chat = [
        {"role": "system", "content": "You guide a robot through 2 rooms."},
        *user("The red door is locked. What do I need to open it?"),
    ]
    local = load_model(DEFAULT_MODEL).complete(without_system(chat), max_tokens=16)
    served = load_model("openai:smollm2").complete(chat, max_tokens=16)
    assert served.text == local.text
    assert served.cost.tokens == local.cost.tokens
