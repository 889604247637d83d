import errno
import json
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import llmguide
from llmguide import InputError
from llmguide.studies.jobs import execute
from llmguide.studies.keys import key_of
from llmguide.studies.spec import load
from llmguide.studies.store import Store
from llmguide.studies.tasks import Task
from tests.studies.support import TINY, as_toml, curves, stamps, wait_for
from tests.support.llama import free_port
from tests.support.workers import in_this_process


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """The folder of `TINY`, run in the local pool. Copy it before changing it."""
    folder = tmp_path_factory.mktemp("finished")
    assert not llmguide.study(TINY, folder, workers=2).problems
    return folder


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "study")


def test_a_run_records_what_a_paper_needs(finished):
    summary = llmguide.report(finished)
    unguided, guided = summary.groups.values()
    run = guided.runs[0]
    assert run["metrics"]["step"] == [0, 2048, 4096, 6000]
    assert guided.finals("return").min() > 0.8 > unguided.finals("return").mean()
    assert (run["version"], run["settings"]["learner"]["n_steps"]) == (1, "auto")
    assert (run["planning"]["unplanned"], run["planning"]["cost"]["calls"]) == (0, 0)
    assert all(run[key] for key in ("versions", "hardware", "seconds", "hidden_state"))
    assert unguided.runs[0]["hidden_state"] == []
    assert curves(finished).splitlines()[0] == "env,algo,arm,seed,step,success,return"
    assert len(curves(finished).splitlines()) == 1 + 6 * 4


def test_a_seed_gives_the_same_run_in_the_pool_in_a_batch_and_in_train(finished):
    tasks = [
        Task(key_of(c.settings, c.algorithm), c.algorithm, c.settings)
        for c in load(TINY).cells
        if c.arm == "guided"
    ]
    stored = [Store(finished).result(task.key) for task in tasks]
    assert [each["metrics"] for each in execute(tasks)] == [each["metrics"] for each in stored]
    alone = llmguide.train(TINY["envs"][0], "ppo", 6000, planner="search", seed=2, slip=0.1)
    in_time = sum(step <= 6000 + 16 for step in alone.episodes.steps)
    assert in_time == stored[2]["episodes"], "evaluating changed the training"


@in_this_process()
def test_more_seeds_and_renamed_arms_reuse_runs_and_other_settings_do_not(folder):
    before, arms = stamps(folder), {"plain": {"planner": "none"}, "ours": {"planner": "search"}}
    llmguide.study(TINY | {"arms": arms, "threshold": 0.5}, folder)
    assert stamps(folder) == before
    arms = {"ours": {"planner": "search"}, "other": {"planner": "search", "gamma": 0.9}}
    summary = llmguide.study(TINY | {"arms": arms, "seeds": [2, 3]}, folder, workers=1)
    assert before.items() <= stamps(folder).items()
    assert len(stamps(folder)) == 6 + 3
    assert [list(group.runs) for group in summary.groups.values()] == [[2, 3], [2, 3]]


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=str)
@in_this_process()
def test_an_interrupted_study_resumes_and_a_second_command_is_refused(finished, tmp_path, ending):
    (tmp_path / "s.toml").write_text(as_toml(TINY))
    command = [
        sys.executable,
        "-m",
        "llmguide",
        "study",
        "s.toml",
        "--out",
        "out",
        "--workers",
        "1",
    ]
    out = tmp_path / "out"
    # A shell's background job ignores Ctrl-C, and would hand that on.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as first:
        signal.signal(signal.SIGINT, before)
        wait_for(lambda: stamps(out))
        first.send_signal(signal.SIGSTOP)
        with pytest.raises(InputError, match="Another command"):
            llmguide.study(TINY, out)
        first.send_signal(ending)
        first.send_signal(signal.SIGCONT)
        err = first.communicate(timeout=60)[1]  # It ends only once the worker has gone too.
    kept = stamps(out)
    assert (first.returncode != 0, len(kept) < 6, "Traceback" in err) == (True, True, False)
    assert "Runs to do: 6 of 6" in err
    assert len(llmguide.report(out).problems) == 6 - len(kept)
    llmguide.study(TINY, out, workers=1)
    assert kept.items() <= stamps(out).items()
    assert curves(out) == curves(finished)


@in_this_process()
def test_a_full_disk_and_a_damaged_file_lose_no_other_run(finished, folder, monkeypatch):
    damaged = next(folder.glob("runs/*.json"))
    damaged.write_text('{"format": "llmg')
    before, synced = stamps(folder), []

    def fsync(descriptor):
        synced.append(descriptor)
        if len(synced) > 1:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        with pytest.raises(InputError, match="No space left"):
            llmguide.study(TINY, folder)
    assert stamps(folder) == before
    assert len(list((folder / "runs").iterdir())) == 6
    llmguide.study(TINY, folder)
    assert curves(folder) == curves(finished)


def test_failed_runs_do_not_stop_the_rest(tmp_path):
    faults = ("Raising", "Dying", "Unsightly")  # The last dies only as it is recorded.
    envs = [*(f"tests.studies.support:{fault}-v0" for fault in faults), *TINY["envs"]]
    study = TINY | {"envs": envs, "seeds": 1, "steps": 1, "arms": {"a": {"planner": "search"}}}
    summary = llmguide.study(study, tmp_path, workers=2)
    assert [len(group.runs) for group in summary.groups.values()] == [0, 0, 1, 1]
    assert len([*tmp_path.glob("recordings/*")]) == 1
    page = (tmp_path / "report.html").read_text()
    assert "RuntimeError: the floor gave way" in page
    assert "Its worker died" in page


def test_a_models_study_repeats_offline_from_its_transcripts(tmp_path, monkeypatch):
    study = TINY | {"seeds": 1, "arms": {"default": {}}}
    with in_this_process():
        (live,) = llmguide.study(study, tmp_path / "live").groups.values()
    monkeypatch.setenv("HF_HOME", str(tmp_path / "nothing"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    (again,) = llmguide.study(study, tmp_path / "again", replay=tmp_path / "live").groups.values()
    assert curves(tmp_path / "again") == curves(tmp_path / "live")
    assert (live.sources["model"], again.sources["replay"], again.cost.calls) == (1, 1, 0)
    assert "critic:" in (tmp_path / "live" / "report.html").read_text()
    with pytest.raises(InputError, match="no readable transcript"):
        llmguide.study(study | {"seeds": 2}, tmp_path / "again", replay=tmp_path / "live")


def test_other_peoples_files_are_left_alone(folder):
    index = json.loads((folder / "study.json").read_text())
    for record, message in (({**index, "version": 2}, "Upgrade"), ({"mine": 1}, "Move it away")):
        (folder / "study.json").write_text(json.dumps(record))
        with pytest.raises(InputError, match=message):
            llmguide.study(TINY, folder)
        assert json.loads((folder / "study.json").read_text()) == record


def test_a_dead_ray_address(tmp_path):
    with pytest.raises(InputError, match="cannot be reached"):
        llmguide.study(TINY, tmp_path, ray=f"127.0.0.1:{free_port()}")


def test_two_ray_nodes_of_which_one_is_killed(finished, tmp_path):
    import ray
    from ray.cluster_utils import Cluster

    study = TINY | {"checkpoint_every": 1500}
    node = {"num_cpus": 1, "num_gpus": 0, "object_store_memory": 2**27}
    cluster = Cluster(
        True, True, {**node, "include_dashboard": False, "node_ip_address": "127.0.0.1"}
    )
    try:
        doomed = cluster.add_node(**node, node_ip_address="127.0.0.1")
        cluster.wait_for_nodes()
        assert {each["NodeManagerAddress"] for each in ray.nodes()} == {"127.0.0.1"}
        with ThreadPoolExecutor(1) as thread:
            running = thread.submit(llmguide.study, study, tmp_path, ray=cluster.address)
            wait_for(
                lambda: (
                    running.done() or (stamps(tmp_path) and "CPU" not in ray.available_resources())
                )
            )
            cluster.remove_node(doomed, allow_graceful=False)
            assert len(stamps(tmp_path)) < 6
            assert not running.result(timeout=400).problems
        short = TINY | {"steps": 256, "tune_seeds": 1, "arms": {"a": {"planner": "none"}}}
        (tuned,) = llmguide.tune(short, tmp_path / "tuned", trials=2, ray=cluster.address).arms
        assert tuned["runs"] == 2
    finally:
        ray.shutdown()
        cluster.shutdown()
    assert curves(tmp_path) == curves(finished)
    assert len([*tmp_path.glob("models/*/model.zip")]) == 6
