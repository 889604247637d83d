import json
import subprocess
import sys

import gymnasium as gym
import pytest
from PIL import Image

from llmguide.cli.options import step_count
from tests.studies.support import TINY, as_toml
from tests.support.levels import DOORKEY, KEY_PLAN
from tests.support.llama import free_port
from tests.support.mock_server import HANG, chat
from tests.support.workers import in_this_process

ESTIMATE = "Runs to do: 2 of 2. Env steps: 2,000. Model calls: none."
SERVER = ["plan", DOORKEY, "--planner", "openai:any"]


def refused(result, message):
    code, out, err = result
    unindented = [line for line in err.splitlines() if not line.startswith("  From")]
    assert (code, out, len(unindented)) == (2, "", 1), err
    assert message in err


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "llmguide", "train", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--planner" in done.stdout
    assert not any(f" {name}\n" in done.stderr for name in ("torch", "numba", "minigrid"))


def test_json_is_all_that_stdout_holds_and_its_actions_win():
    name = "BabyAI-BossLevel-v0"
    command = [sys.executable, "-m", "llmguide", "plan", name, "--seed", "8", "--json"]
    done = subprocess.run([*command, "--planner", "search"], capture_output=True, check=True)
    plan, env = json.loads(done.stdout), gym.make(name)
    assert (plan["valid"], plan["source"], plan["model_calls"]) == (True, "search", 0)
    env.reset(seed=8)
    assert [env.step(action)[1] for action in plan["actions"]][-1] == plan["reward"] > 0


def test_plan_with_the_default_model_and_then_its_cache(run):
    live, cached = (json.loads(run("plan", DOORKEY.lower(), "--json")[1]) for _ in range(2))
    assert tuple(live["subgoals"]) == tuple(cached["subgoals"]) == KEY_PLAN
    assert (live["source"], cached["source"], cached["model_calls"]) == ("model", "cache", 0)
    assert live["model_calls"] >= 3


@pytest.mark.parametrize("extra", [["--max-nodes", 1], ["--strategy", "shuffled"]])
def test_no_plan_or_an_invalid_one_exits_with_1(run, extra):
    code, out, err = run("plan", DOORKEY, "--planner", "search", "--json", *extra)
    assert (code, json.loads(out)["valid"]) == (1, False)
    assert err.startswith("No valid plan")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["plan", "MiniGrid-Doorkey-8x9-v0"], "Did you mean 'MiniGrid-DoorKey-8x8-v0'"),
        (["plan", DOORKEY, "--planner", "serch"], "Did you mean 'search'"),
        (["plan", DOORKEY, "--planner", "none"], "makes no plans"),
        (["plan", "CartPole-v1"], "no abstraction"),
        (["plan", "a:b:c"], "Unknown env id"),
        (["plan", "no_such_module:Env-v0"], "cannot be imported"),
        (["plan", DOORKEY, "--planner", "replay:missing.jsonl"], "missing.jsonl"),
        (["plan", DOORKEY, "--planner", "hf:./nowhere"], "nowhere"),
        (["train", "CartPole-v1"], "no abstraction"),
        (["train", DOORKEY, "--algo", "pp0"], "Did you mean 'ppo'"),
        (["train", DOORKEY, "--out", "file/run"], "Cannot write to file/run"),
        (["study", "missing.toml"], "missing.toml cannot be read"),
        (["study", "file"], "file is not valid TOML"),
        (["report", "file"], "is not a study's index"),
        (["demo", "--out", "file"], "Cannot write to file"),
    ],
)
def test_bad_input(run, tmp_path, arguments, message):
    (tmp_path / "file").write_text("kept")
    refused(run(*arguments), message)
    assert (tmp_path / "file").read_text() == "kept"


@pytest.mark.parametrize(
    ("reply", "message"),
    [(HANG, "--timeout"), (chat(""), "empty"), (chat("pick up th", "length"), "cut off")],
)
def test_server_faults(run, mock_server, reply, message):
    mock_server.script(reply)
    refused(run(*SERVER, "--timeout", 1 if reply is HANG else 60), message)


def test_a_dead_server(run, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{free_port()}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret-123456")
    result = run(*SERVER)
    refused(result, "could not be reached")
    assert "sk-secret" not in result[2]


def test_a_model_that_cannot_be_downloaded(monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    command = [sys.executable, "-m", "llmguide", "plan", DOORKEY, "--planner", "hf:no/such-model"]
    done = subprocess.run(command, capture_output=True, text=True)
    refused((done.returncode, done.stdout, done.stderr), "no/such-model")


def test_a_corrupt_cache_is_reported_and_kept(run, mock_server, cache_file):
    cache_file.parent.mkdir()
    cache_file.write_text("not a database" * 100)
    refused(run(*SERVER), str(cache_file))
    assert cache_file.read_text() == "not a database" * 100


def test_a_models_text_cannot_steer_the_terminal(run, mock_server):
    mock_server.script("\x1b[2J[red]" + "\n".join(KEY_PLAN).replace("pick", " pick"))
    code, _, err = run(*SERVER, "--strategy", "repair", "--verbose")
    assert (code, "\x1b" in err, r"\x1b[2J[red]" in err) == (0, False, True)


def test_no_key_reaches_a_runs_files(run, mock_server, monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret-123456")
    mock_server.script(*KEY_PLAN)
    extra = ["--steps", "1k", "--evaluate", 1, "--transcript", "run/replies.jsonl"]
    code, out, _ = run("train", *SERVER[1:], *extra)
    assert (code, "model 1; library 15" in out) == (0, True)
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert {"model.zip", "run.json", "replies.jsonl", "replies.sqlite"} <= {p.name for p in files}
    assert not any(b"sk-secret" in path.read_bytes() for path in files)


@in_this_process()
def test_study_and_report(run, tmp_path):
    (tmp_path / "s.toml").write_text(as_toml(TINY | {"seeds": 1, "steps": "1k"}))
    code, out, _ = run("study", "s.toml", "--dry-run")
    assert (code, out.startswith(f"{ESTIMATE}\nDisk: about ")) == (0, True)
    code, out, err = run("study", "s.toml", "--out", "s", "--workers", 1)
    assert (code, ESTIMATE in err, len(out.splitlines())) == (0, True, 7)
    assert "Success is from the level's mission.\nTraining may have met" in out
    assert run("report", "s")[:2] == (0, out)
    next(tmp_path.glob("s/runs/*")).unlink()
    code, out, err = run("report", "s")
    assert (code, "1 missing" in out, "has not been run" in err) == (1, True, True)


def test_demo(run, tmp_path):
    code, out, _ = run("demo", "--seeds", 2, "--steps", "25k", "--out", "shown")
    assert code == 0
    for part in ("# G #", "model: ", "critic: ", "3. go to the goal", "not within", "Model cost"):
        assert part in out
    with Image.open(tmp_path / "shown/curves.png") as curves:
        assert len(curves.convert("RGB").getcolors(10**6)) > 50
    with Image.open(tmp_path / "shown/agent.gif") as gif:
        assert gif.n_frames > 10


@pytest.mark.parametrize("text", ["200000", "200_000", "200,000", "200K", "0.2m", "2e5", " 2E+5 "])
def test_counts_as_people_write_them(text):
    assert step_count(text) == 200_000


@pytest.mark.parametrize("text", ["0", "-5", "1.5", "nan", "many", "1,5"])
def test_other_counts_are_refused(run, text):
    code, _, err = run("train", DOORKEY, "--steps", text)
    assert (code, "not a whole number" in err) == (2, True)


def test_crafter_plans_are_sub_goals_only(run):
    goal = ("--goal", "Make_Stone_Pickaxe", "--planner", "search")
    code, out, _ = run("plan", "llmguide/Crafter-v0", *goal, "--json")
    record = json.loads(out)
    assert (code, record["valid"], record["actions"]) == (0, True, [])
    assert record["subgoals"][-1] == record["mission"] == "make stone pickaxe"
    code, _, err = run("plan", "MiniGrid-Empty-5x5-v0", *goal)
    assert (code, "sets its own goal" in err) == (2, True)


def test_training_in_crafter_tells_the_score(run):
    code, out, _ = run("train", "llmguide/CrafterSymbolic-v0", "--planner=search", "--steps=5k")
    assert code == 0
    assert 0 < float(out.partition("Score over all episodes: ")[2].split(".\n")[0]) < 20
