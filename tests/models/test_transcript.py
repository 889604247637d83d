import json

import pytest

from llmguide.core import InputError, ModelError
from llmguide.models import load_model, transcript
from tests.models.helpers import Echo, run_together, say

TEXT = 'Clé 🔑\u2028"two"\r\nlines'


@pytest.fixture
def path(tmp_path):
    """A header, a chat and a scoring."""
    path = tmp_path / "new folder" / "run.jsonl"
    model = load_model(Echo(), transcript=path)
    say(model, TEXT)
    model.score("a", ["b", "cd"])
    return path


def test_the_format(path):
    assert [json.loads(line) for line in path.read_text().splitlines()] == [
        {"format": "llmguide-transcript", "version": 1, "model": "echo", "can_score": True},
        {
            "request": {"messages": [{"role": "user", "content": TEXT}], "max_tokens": 16},
            "reply": {"text": TEXT, "cut_off": False},
        },
        {
            "request": {"prompt": "a", "options": ["b", "cd"]},
            "reply": {"logprobs": [-1 / 3, -2 / 3]},
        },
    ]


@pytest.mark.parametrize(
    "resave",
    [
        lambda data: data,
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: b"\n" + data.replace(b"\n", b"\n \n"),
        lambda data: data.rstrip(),
        lambda data: data + data,
        lambda data: data.replace(rb"\u00e9", "é".encode()).replace(rb"\u2028", "\u2028".encode()),
    ],
    ids=["clean", "bom", "crlf", "blank lines", "no last newline", "joined", "unescaped"],
)
def test_a_resaved_file_takes_more_and_replays_it_all(path, resave):
    before = resave(path.read_bytes())
    path.write_bytes(before)
    say(load_model(Echo(), transcript=path), "Later")
    assert path.read_bytes().startswith(before)
    replay = load_model(f"replay:{path}")
    assert [say(replay, TEXT).text, say(replay, "Later").text] == [TEXT, "Later"]
    assert replay.score("a", ["b", "cd"]).logprobs == (-1 / 3, -2 / 3)


def test_cache_hits_are_recorded_and_the_later_reply_counts(mock_server, tmp_path):
    path = tmp_path / "run.jsonl"
    mock_server.script("Cached", "Live")
    say(load_model("openai:m"))
    assert say(load_model("openai:m", transcript=path)).source == "cache"
    assert say(load_model(f"replay:{path}")).text == "Cached"
    say(load_model("openai:m", transcript=path, cache=False))
    assert say(load_model(f"replay:{path}")).text == "Live"


def test_processes_start_and_fill_one_file_together(tmp_path, pytestconfig):
    path = tmp_path / "run.jsonl"
    run_together(
        6,
        f"sys.path.append({str(pytestconfig.rootpath)!r})\n"
        "from llmguide.models import load_model\nfrom tests.models.helpers import Echo, say",
        f"model = load_model(Echo(), transcript={str(path)!r})\n"
        "for i in range(30): say(model, f'{me} {i} ' * 2000)",
    )
    replay = load_model(f"replay:{path}")
    for text in (f"{me} {i} " * 2000 for me in range(6) for i in range(30)):
        assert say(replay, text).text == text


def test_a_request_that_was_not_recorded(path):
    with pytest.raises(ModelError, match=r"run\.jsonl has no reply .*'New'.*record it again"):
        say(load_model(f"replay:{path}"), "New")


@pytest.mark.parametrize(
    "line",
    [
        b'{"request": {"prom',
        b"[]",
        b"{}",
        b"[" * 100_000,
        b'{"request": {"messages": [], "max_tokens": 1}, "reply": {"text": 1, "cut_off": false}}',
        b'{"request": {"prompt": "a", "options": ["b"]}, "reply": {"logprobs": []}}',
        b'{"request": {"prompt": "a", "options": ["b"]}, "reply": {"logprobs": [NaN]}}',
        b'{"request": {"prompt": "a", "options": ["b"]}, "reply": {"logprobs": ["-1"]}}',
        b'{"format": "llmguide-transcript", "version": 1, "model": "other", "can_score": true}',
        b'{"format": "llmguide-transcript"}',
    ],
    ids=lambda line: repr(line[-24:]),
)
def test_a_bad_line_is_named(path, line):
    path.write_bytes(path.read_bytes() + b"\n" + line)
    with pytest.raises(InputError, match="damaged at line 5"):
        load_model(f"replay:{path}")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"My notes\n", "not an llmguide transcript"),
        (b'{"some": "other JSON"}\n', "not an llmguide transcript"),
        (b"\x89PNG\r\n", "not UTF-8 text .line 1 has the byte 0x89.*Save it as UTF-8"),
        (b'{"format": "llmguide-transcript", "version": 2}\n', "version 2.*Upgrade"),
    ],
)
def test_a_foreign_file_is_neither_read_nor_written(path, content, message):
    path.write_bytes(content)
    with pytest.raises(InputError, match=message):
        load_model(f"replay:{path}")
    with pytest.raises(InputError, match=message):
        load_model(Echo(), transcript=path)
    assert path.read_bytes() == content


def test_a_file_that_is_removed_during_a_run_starts_again(path):
    model = load_model(Echo(), transcript=path)
    path.unlink()
    say(model, "Later")
    assert say(load_model(f"replay:{path}"), "Later").text == "Later"


def test_a_file_holds_one_model(path):
    with pytest.raises(InputError, match="transcript of echo, not of openai:m"):
        load_model("openai:m", transcript=path)


def test_unusable_paths(path):
    for unreadable in (path.parent, path.with_name("absent")):
        with pytest.raises(InputError, match="cannot be read"):
            load_model(f"replay:{unreadable}")
    with pytest.raises(InputError, match="cannot be written"):
        load_model(Echo(), transcript=path / "below a file")
    path.write_text("")
    with pytest.raises(InputError, match="is empty"):
        load_model(f"replay:{path}")


@pytest.mark.parametrize(
    ("limit", "value", "message"),
    [("MAX_MIB", 1000 / 2**20, "over .* MiB, the limit"), ("MAX_LINE_CHARACTERS", 1000, "over")],
)
def test_size_limits_hold_for_writing_and_reading(path, limit, value, message, monkeypatch):
    before = path.read_bytes()
    monkeypatch.setattr(transcript, limit, value)
    with pytest.raises(InputError, match=message):
        say(load_model(Echo(), transcript=path), "x" * 1000)
    assert path.read_bytes() == before
    path.write_bytes(before + b"x" * 1001)
    with pytest.raises(InputError, match=message):
        load_model(f"replay:{path}")
