import pytest

from llmguide import InputError
from llmguide.studies.keys import key_of
from llmguide.studies.options import Schedule
from llmguide.studies.runner import forecast
from llmguide.studies.spec import load
from tests.studies.support import TINY

CLEAN = """envs = ["MiniGrid-DoorKey-8x8-v0"]
algos = ["ppo", "a2c"]
seeds = 10
steps = 200_000

[arms.unguided]
planner = "none"

[arms.guided]
planner = "search"
"""


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "study.toml").write_bytes(text.encode(encoding))
        return load(tmp_path / "study.toml")

    return read


@pytest.mark.parametrize(
    ("old", "new"),
    [
        *(("200_000", steps) for steps in ("200k", '"200K"', "2e5", "0.2M # short", '"200,000"')),
        ('"ppo"', '"PPO"'),
        ('"search"', '" Search"'),
        ("seeds = 10", f"Seeds = {list(range(10))}\nslip = 0\ngamma = 0.99"),
        ('["MiniGrid-DoorKey-8x8-v0"]', '"minigrid-doorkey-8x8-v0"'),
        ("\n", "\r\n\r\n"),
        ("envs", "\ufeffenvs"),
    ],
)
def test_other_spellings_are_the_same_runs(read, old, new):
    keys = [
        [key_of(c.settings, c.algorithm) for c in read(t).cells]
        for t in (CLEAN, CLEAN.replace(old, new))
    ]
    assert keys[0] == keys[1]
    assert len(set(keys[0])) == 40


def test_utf_16_is_refused_with_the_fix(read):
    with pytest.raises(InputError, match=r"is not UTF-8 text.*Save it as UTF-8"):
        read(CLEAN, "utf-16")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("envs", "env", "Unknown key 'env'. Did you mean 'envs'"),
        ("200_000", "0", "steps must be a whole number from 1 to .*, not 0"),
        ("steps", "stepz", "Unknown key 'stepz'. Did you mean 'steps'"),
        ('"a2c"', '"ac2"', "algos: Unknown algorithm 'ac2'. Did you mean 'a2c'"),
        ('"a2c"', '"PPO"', "algos: A value is listed twice"),
        ("8x8", "8x9", "envs: Unknown env id .* Did you mean 'MiniGrid-DoorKey-8x8-v0'"),
        ("MiniGrid-DoorKey-8x8-v0", "CartPole-v1", "envs: .*no abstraction"),
        ('"search"', '"serch"', "arms.guided: Unknown planner 'serch'. Did you mean 'search'"),
        ('"search"', "search", "not valid TOML.*line 10"),
        ('"search"', '"search"\nshaping = "dence"', "arms.guided: Unknown shaping.*'dense'"),
        ('"search"', '"search"\nsteps = 5', "arms.guided: steps is for the whole study"),
        ('"search"', '"search"\nreuse = "no"', "reuse must be true or false"),
        ('"search"', '"search"\nsettings = {batch_size = 8}', "Unknown A2C setting 'batch_size'"),
        ('"search"', '"search"\nppo = {learning_rate = "fast"}', "ppo.learning_rate must be"),
        ('"search"', '"replay:lost.jsonl"', "arms.guided: .*lost.jsonl"),
        ("seeds = 10", "seeds = true", "seeds: A count of seeds must be"),
        ("seeds = 10", "seeds = 50_000", "over 100,000 runs"),
        ("seeds = 10", "slip = 10", "At the top: slip must be"),
        ("seeds = 10", "threshold = 90", "threshold: A share of successes"),
        ("seeds = 10", 'baseline = "unguide"', "baseline: .*Did you mean 'unguided'"),
        ("seeds = 10", "version = 2", "reads version 1"),
        ("seeds = 10", "seeds = " + "[" * 5000 + "]" * 5000, "nests more than 8"),
        ("seeds = 10", "#" * 2**20, "over 1 MiB"),
        (CLEAN, "", "envs: This key is missing"),
    ],
    ids=lambda text: text[:20],
)
def test_mistakes_name_their_key(read, old, new, message):
    with pytest.raises(InputError, match=f"study.toml.*{message}"):
        read(CLEAN.replace(old, new))


@pytest.mark.parametrize(
    "change",
    [{"steps": 7000}, {"slip": 0}, {"eval_episodes": 9}, {"ppo": {"n_epochs": 2}}, {"levels": 9}],
)
def test_changed_settings_are_other_runs(change):
    before, after = (
        {key_of(c.settings, c.algorithm) for c in load(s).cells} for s in (TINY, TINY | change)
    )
    assert not before & after


def test_the_estimate_counts_runs_and_model_calls(tmp_path):
    said = forecast(TINY, tmp_path)
    assert said.startswith("Runs to do: 6 of 6. Env steps: 36,000. Model calls: none.\nDisk: ")
    arms = {"reusing": {"reuse": True}, "capped": {"reuse": False, "max_calls": 100}}
    assert f"roughly {3 * 3 + 3 * 100}," in forecast(TINY | {"arms": arms}, tmp_path)
    assert not (tmp_path / "runs").exists()


def test_a_learner_can_have_a_discount_of_its_own(read):
    cells = read(CLEAN + "a2c = {start_discount = 0.9, n_steps = 5}").cells
    guided = {c.settings["algo"]: c.settings for c in cells if c.arm == "guided"}
    assert [guided[algo]["options"]["start_discount"] for algo in ("ppo", "a2c")] == [None, 0.9]
    assert "start_discount" not in guided["a2c"]["learner"]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("evaluations = 4", [50_000, 100_000, 150_000, 200_000]),
        ("evaluations = 3\nfirst_evaluation = 2k", [2000, 20_000, 200_000]),
        ("evaluations = 1\nfirst_evaluation = 2k", [200_000]),
    ],
)
def test_when_evaluations_fall(read, lines, expected):
    assert Schedule.among(read(f"{lines}\n{CLEAN}").cells[0].settings).marks() == expected


def test_a_learner_can_have_its_own_gamma():
    cells = load({**TINY, "algos": ["ppo", "a2c"], "gamma": 0.9, "a2c": {"gamma": 0.95}}).cells
    found = {(cell.settings["algo"], cell.settings["options"]["gamma"]) for cell in cells}
    assert found == {("ppo", 0.9), ("a2c", 0.95)}
