import os
import sqlite3
from contextlib import closing

import pytest

from llmguide.core import InputError
from llmguide.models import DEFAULT_MODEL, cache, checkpoints, load_model
from tests.models.helpers import python, run_together, save_tiny_model, say, user
from tests.support.mock_server import chat


def sql(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        return db.execute(statement).fetchall()


def test_the_key_is_the_server_the_model_and_the_whole_request(mock_server, monkeypatch):
    mock_server.script("Hi")
    model = load_model("openai:m")
    fresh = [
        say(model),
        say(model, "Other"),
        model.complete(user("Hello"), max_tokens=17),
        model.complete([{"role": "system", "content": "Hello"}], max_tokens=16),
        say(load_model("openai:other")),
        say(load_model("openai:m", cache=False)),
    ]
    monkeypatch.setenv("OPENAI_API_KEY", "a-new-key")
    assert say(load_model("openai:m")).source == "cache"
    monkeypatch.setenv("OPENAI_BASE_URL", f"{mock_server.url}/other")
    fresh.append(say(load_model("openai:m")))
    assert {reply.source for reply in fresh} == {"model"}


def test_new_weights_in_a_folder_miss(tiny_folder):
    before = load_model(f"hf:{tiny_folder}").score("a", ["b"])
    (tiny_folder / "notes.md").write_text("Not part of the model.")
    assert load_model(f"hf:{tiny_folder}").score("a", ["b"]).source == "cache"
    save_tiny_model(tiny_folder, seed=1)
    after = load_model(f"hf:{tiny_folder}").score("a", ["b"])
    assert after.source == "model"
    assert after.logprobs != before.logprobs


def test_a_hub_models_revision_is_its_downloaded_commit(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    repository = tmp_path / "models--owner--model"
    (repository / "refs").mkdir(parents=True)
    for commit in ("a" * 40, "b" * 40):
        (repository / "snapshots" / commit).mkdir(parents=True)
        (repository / "snapshots" / commit / "config.json").write_text("{}")
        (repository / "refs" / "main").write_text(commit)
        assert checkpoints.revision("owner/model") == commit


def test_a_hit_is_exact_and_needs_no_torch():
    live = load_model(DEFAULT_MODEL).score("One, two,", [" three"])
    done = python(
        "import sys; from llmguide.models import *\n"
        "print(load_model(DEFAULT_MODEL).score('One, two,', [' three']).logprobs)\n"
        "print('torch' in sys.modules)"
    )
    assert done.stdout == f"{live.logprobs}\nFalse\n", done.stderr


def test_a_servers_cut_off_reply_is_not_kept(mock_server):
    mock_server.script(chat("Half", "length"), "Whole")
    assert say(load_model("openai:m")).cut_off
    assert say(load_model("openai:m")).text == "Whole"


def test_processes_create_and_fill_one_cache_together(cache_file):
    run_together(
        6,
        "from llmguide.core import Completion\nfrom llmguide.models.cache import *",
        "store = ReplyCache(cache_file())\n"
        "for i in range(15):\n"
        "    for name in ('shared', str(me)):\n"
        "        request = {'messages': [], 'max_tokens': i}\n"
        "        store.put(name, request, Completion(f'{name} {i}'))\n"
        "        assert store.get(name, request).text == f'{name} {i}'",
    )
    assert sql(cache_file, "SELECT count(*) FROM replies") == [(7 * 15,)]
    assert sql(cache_file, "PRAGMA integrity_check") == [("ok",)]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.write_text("Not a database. " * 99), "corrupt"),
        (lambda path: path.write_text("x"), "corrupt"),
        (lambda path: os.truncate(path, 5000), "corrupt"),
        (lambda path: sql(path, "DROP TABLE replies"), "corrupt"),
        (lambda path: sql(path, "UPDATE replies SET reply = '{'"), "corrupt"),
        (lambda path: sql(path, "UPDATE replies SET reply = '{}'"), "corrupt"),
        (lambda path: sql(path, "PRAGMA application_id = 0"), "another program's"),
        (lambda path: sql(path, "PRAGMA user_version = 2"), "version 2.*Upgrade"),
    ],
)
def test_an_unusable_cache_is_reported_and_left_alone(damage, message, cache_file, mock_server):
    mock_server.script("Hi")
    say(load_model("openai:m"))
    damage(cache_file)
    before = cache_file.read_bytes()
    with pytest.raises(InputError, match=message) as caught:
        say(load_model("openai:m"))
    assert str(cache_file) in str(caught.value)
    assert "--no-cache" in str(caught.value)
    assert cache_file.read_bytes() == before
    assert say(load_model("openai:m", cache=False)).text == "Hi"


@pytest.mark.parametrize(
    "block", [lambda path: path.parent.touch(), lambda path: path.mkdir(parents=True)]
)
def test_an_unwritable_cache_is_refused_before_any_call(block, cache_file):
    block(cache_file)
    with pytest.raises(InputError, match=r"cannot be written.*LLMGUIDE_CACHE"):
        load_model(DEFAULT_MODEL)


def test_the_default_folder_is_the_platforms(monkeypatch, tmp_path):
    monkeypatch.delenv("LLMGUIDE_CACHE")
    monkeypatch.setattr("platformdirs.user_cache_dir", lambda name: str(tmp_path / name))
    assert cache.cache_file() == tmp_path / "llmguide" / "replies.sqlite"
