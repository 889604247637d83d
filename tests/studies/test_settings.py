"""Which value a run gets: by where it is written, and by how."""

import itertools
import math
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer import BadParameter

import llmguide
from llmguide import InputError
from llmguide.cli.options import step_count
from llmguide.numerals import amount
from llmguide.studies.files import read_toml
from llmguide.studies.spec import load

LAKE = {"envs": "FrozenLake-v1", "seeds": 1, "planner": "none"}
MAZE = {"envs": "llmguide/Maze-v0", "seeds": 1, "algos": "ppo"}


@pytest.fixture
def read(tmp_path):
    def read(top="", arm=""):
        text = f'envs = "FrozenLake-v1"\nplanner = "none"\nseeds = 1\n{top}\n[arms.a]\n{arm}'
        (tmp_path / "s.toml").write_text(text, "utf-8")
        return load(tmp_path / "s.toml").cells[0].settings

    return read


def spellings(name, value):
    """From the weakest to the strongest."""
    inner = {name: value}
    return [inner, {"settings": inner}, {"ppo": inner}, {"ppo": {"settings": inner}}]


@pytest.mark.parametrize(
    ("study", "name", "part"),
    [(LAKE, "gamma", "options"), (LAKE, "ent_coef", "learner"), (MAZE, "gamma", "options")],
)
def test_an_arm_beats_the_top_however_each_spells_a_setting(study, name, part):
    first = part == "learner"  # An argument of the model has no key of its own.
    usable = slice(first, None, 2 if study is MAZE else 1)  # A text learner has no `settings`.
    for top, own in itertools.product(spellings(name, 0.5)[usable], spellings(name, 0.7)[usable]):
        cells = load({**study, **top, "arms": {"own": own, "other": {}}}).cells
        assert [cell.settings[part][name] for cell in cells] == [0.7, 0.5], (top, own)


def test_an_arms_table_keeps_the_tops_other_values(read):
    top = "ppo = { n_steps = 8, ent_coef = 0.2 }\nsettings = { gae_lambda = 0.1, n_steps = 4 }"
    learner = read(top, "ppo = { ent_coef = 0.3 }\nsettings = { n_epochs = 2 }")["learner"]
    expected = {"n_steps": 8, "ent_coef": 0.3, "gae_lambda": 0.1, "n_epochs": 2}
    assert expected.items() <= learner.items()


@pytest.mark.parametrize(("study", "other"), [(LAKE, "q"), (MAZE, "bc")])
def test_a_learners_table_can_name_its_planner(study, other):
    arm = {"ppo": {"planner": "search", "max_nodes": 99}}
    cells = load({**study, "algos": ["ppo", other], "arms": {"a": arm}}).cells
    planners = [cell.settings["planner"] for cell in cells]
    assert planners == [{"spec": "search", "max_nodes": 99}, {"spec": "none"}]


@pytest.mark.parametrize(
    ("arm", "message"),
    [
        ({"ppo": {"steps": 5}}, "The study sets steps"),
        ({"ppo": {"seed": 5}}, "The study sets seed"),
        ({"ppo": {"gamma": 0.5, "settings": {"gamma": 0.6}}}, "gamma is given twice"),
        ({"ppo": {"Gamma": 0.5, "gamma": 0.6}}, "gamma is given twice"),
    ],
)
@pytest.mark.parametrize("study", [LAKE, MAZE])
def test_a_setting_that_would_be_lost_is_refused(study, arm, message):
    with pytest.raises(InputError, match=message):
        load({**study, "arms": {"a": arm}})


@pytest.mark.parametrize(
    "written", ["2,000,000", "2.000.000", "2 000 000", "2\u202f000\u202f000", "2'000'000", "2 M"]
)
def test_thousands_in_a_file_a_table_and_a_flag(read, written):
    found = read(f"steps = {written} # many", f"ppo = {{ rise_steps = {written}, gamma = 1.000 }}")
    options = found["options"]
    assert found["steps"] == options["rise_steps"] == step_count(written) == 2_000_000
    assert (options["gamma"], type(options["gamma"])) == (1, float)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.integers(1, 10**12), st.sampled_from(",. '_"))
def test_a_count_with_separators_is_itself_or_refused(count, mark):
    written = f"{count:,}".replace(",", mark)
    if mark == "." and written.count(".") == 1:
        with pytest.raises(BadParameter, match="thousands"):
            step_count(written)
    else:
        assert step_count(written) == count


@pytest.mark.parametrize(
    ("text", "number"), [("3e-4", 3e-4), ("-1.5k", -1500), ("1.250M", 1_250_000), (".5", 0.5)]
)
def test_other_numbers_in_quotes(text, number):
    assert amount(text) == number


@pytest.mark.parametrize(
    "line",
    [
        "rise_steps = 200.000",
        'rise_steps = "200.000"',
        "rise_steps = 1.500k",
        "rise_steps = 1,500k",
        "rise_steps = 20,00",
        "ppo = { n_steps = 2.000 }",
        "gamma = 0,99",
        "count_bonus = 1,500",
        'count_bonus = "0,010"',
        "ppo = { learning_rate = 0,001 }",
        'ppo = { vf_coef = "0,5" }',
        "timeout = 5m",
        'role = { name = "helm", window = 2.000 }',
        'role = { name = "helm", beta = 1,500 }',
    ],
)
def test_a_number_with_two_readings_is_refused_by_name(read, line):
    name = line.rpartition(" = ")[0].split()[-1]
    with pytest.raises(InputError, match=f"{name}.*thousands as 200_000"):
        read(arm=line)


@pytest.mark.parametrize(
    "value",
    ["1e400", "nan", "-inf", "true", "9" * 90, "9" * 400, "9" * 5000, "0x" + "f" * 5000],
    ids=lambda text: f"{text[:5]}-{len(text)}",
)
@pytest.mark.parametrize("line", ["gamma = {}", "max_calls = {}", "ppo = {{ n_steps = {} }}"])
def test_what_is_no_usable_number_is_refused_by_name(read, line, value):
    name = line.rpartition(" = ")[0].split()[-1]
    with pytest.raises(InputError, match=name) as caught:
        read(arm=line.format(value))
    assert len(str(caught.value)) < 400


@pytest.mark.parametrize("value", [10**400, 10**5000, math.nan, True], ids=range(4))
@pytest.mark.parametrize("name", ["gamma", "steps", "max_calls", "max_seconds", "shaping"])
def test_and_as_a_keyword(name, value):
    with pytest.raises(InputError, match=name):
        llmguide.train("FrozenLake-v1", planner="search", **{name: value})


def test_a_flag_of_the_model_is_not_read_from_a_text(read):
    with pytest.raises(InputError, match="normalize_advantage must be true or false"):
        read(arm='ppo = { normalize_advantage = "false" }')


def test_texts_comments_and_lists_are_left_as_they_are(tmp_path):
    text = (
        'a = """\nsteps = 2k\n' + "x." * 20 + '\\"""""  # b = 1,000 "\n'
        f"c = 'd = 1,000 }}{'9' * 200}'\ne = [1,100]\nf = {{ g = 1,h = 0.{'3' * 200} }}\n"
    )
    (tmp_path / "s.toml").write_text(text)
    assert read_toml(tmp_path / "s.toml") == tomllib.loads(text)


@pytest.mark.parametrize("form", ["{} = 1", "[{}]", "[[{}]]", "x = {{ {} = 1 }}"])
@pytest.mark.parametrize("part", ["a", ' "a" ', "'#'"])
def test_a_deep_key_is_refused_before_it_is_parsed(tmp_path, monkeypatch, form, part):
    (tmp_path / "s.toml").write_text(form.format(".".join([part] * 20_000)))
    monkeypatch.delattr(tomllib, "loads")
    with pytest.raises(InputError, match="nests more than 8 deep"):
        read_toml(tmp_path / "s.toml")


def test_a_dict_has_the_limits_of_a_file():
    (endless := {}).update(policy_kwargs=endless)
    with pytest.raises(InputError, match="nests more than 8 deep"):
        load({**LAKE, "arms": {"a": {"settings": endless}}})
    with pytest.raises(InputError, match="seeds: Give from 1 to 100,000"):
        load({**LAKE, "seeds": range(10**30), "arms": {"a": {}}})


def test_an_empty_table_gives_an_arm_the_defaults(read):
    assert read("ppo = { n_steps = 8, gamma = 0.5 }", "ppo = {}") == read()


def test_two_seeds_with_no_brackets_are_not_one_count():
    with pytest.raises(InputError, match=r"seeds: 42,123 can be a count or a list"):
        load({**LAKE, "seeds": "42,123", "arms": {"a": {}}})


def test_text_from_a_word_processor(read):
    assert read('title = "A\u00a0lake \U0001f469\u200d\U0001f527"') == read()
    with pytest.raises(InputError, match="straight quotes"):
        read("title = \u201cA lake\u201d")
