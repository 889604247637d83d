import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from llmguide import InputError
from llmguide.text import generate, read_data, write_data
from llmguide.text.episodes import Episode, Turn
from llmguide.text.scores import Anchors

TURN = {"observation": "a", "action": "go"}
texts = st.text(max_size=20)
turns = st.builds(Turn, texts, texts, st.floats(-9, 9), st.lists(texts, max_size=3).map(tuple))
episodes = st.builds(
    Episode, st.lists(turns, min_size=1, max_size=3), texts, st.booleans(), st.booleans()
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(episodes, min_size=1, max_size=3))
def test_what_is_written_is_read(tmp_path, data):
    write_data(tmp_path / "data.jsonl", data)
    assert read_data(tmp_path / "data.jsonl") == data


def test_files_as_people_save_them(tmp_path):
    data, path = generate("llmguide/Wordle-v0", 3), tmp_path / "data.jsonl"
    write_data(path, data)
    header, *lines = path.read_text().replace('"action"', '"Action"').splitlines()
    assert json.loads(header) == {"format": "llmguide-text-data", "version": 1}
    path.write_bytes("\r\n \r\n".join(["", header, *lines]).encode("utf-8-sig"))
    assert read_data(path) == data


@pytest.mark.parametrize(("encoding", "line"), [("utf-16", 1), ("latin-1", 2)])
def test_another_encoding_is_refused_with_the_fix(tmp_path, encoding, line):
    path = tmp_path / "data.jsonl"
    path.write_text('\n{"turns": [{"observation": "café", "action": "go"}]}', encoding)
    with pytest.raises(InputError, match=rf"data\.jsonl is not UTF-8.*line {line} .*Save it as"):
        read_data(path)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"turns": [', "not JSON"),
        ("[" * 100_000, "nested too deeply"),
        ([1], "must be a JSON object"),
        ({"turns": []}, "turns must be a list"),
        ({"turn": [TURN]}, "turns"),
        ({"turns": [{"observation": "a"}]}, "action must be a text"),
        ({"turns": [{**TURN, "reward": "1"}]}, "reward must be a number"),
        ({"turns": [{**TURN, "reward": float("nan")}]}, "reward must be a number"),
        ({"turns": [{**TURN, "rewrd": 1}]}, "reward"),
        ({"turns": [{**TURN, "actions": "go"}]}, "list of texts"),
        ({"turns": [TURN], "terminated": False}, "needs last"),
        ({"format": "llmguide-text-data", "version": 2}, "Upgrade"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_line_is_named_by_its_number(tmp_path, line, message):
    path = tmp_path / "data.jsonl"
    bad = line if isinstance(line, str) else json.dumps(line)
    path.write_text(f"{json.dumps({'turns': [TURN]})}\n\n{bad}\n")
    with pytest.raises(InputError, match=f"line 3: .*{message}"):
        read_data(path)


def test_the_score_is_linear_on_each_side_of_the_datas_mean():
    anchors = Anchors("return", -101, -83, -7)
    assert list(map(anchors.score, (-101, -92, -83, -45, -7))) == [0, 25, 50, 75, 100]
    assert Anchors("return", 0, 1, 1).score(1) == Anchors("return", 0, 0, 1).score(1) == 100
