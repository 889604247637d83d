"""Commands and caches where things are not as usual: envs that exit, and read-only folders."""

import os
import sys
import tempfile

import numba
import pytest

from llmguide import caches
from llmguide.abstractions import jit
from llmguide.models import load_model
from tests.promises.support import QUESTION
from tests.studies.test_code import env


@pytest.mark.parametrize("place", ["build", "reset", "step"])
@pytest.mark.parametrize("call", ["sys.exit(0)", "os._exit(0)"])
def test_an_env_that_exits_is_an_error(run, tmp_path, monkeypatch, place, call):
    class Ended(BaseException):
        pass

    def end(status):
        raise Ended(status)

    monkeypatch.setattr(os, "_exit", end)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setitem(sys.modules, "quits", type(sys)("quits"))
    exec(env(**{place: call}), vars(sys.modules["quits"]))
    command = ("train", "quits:Env", "--algo", "q", "--planner", "none")
    if call.startswith("os"):
        with pytest.raises(Ended, match="2"):
            run(*command)
    else:
        code, _, err = run(*command)
        assert (code, f"called {call}" in err) == (2, True)
    assert os._exit is end


def test_the_demo_keeps_a_users_picture(run, tmp_path):
    (tmp_path / "curves.png").write_text("Matplotlib")
    code, _, err = run("demo", "--out", ".", "--planner", "search")
    assert (code, "curves.png would be replaced" in err) == (2, True)


@pytest.fixture
def spare(tmp_path, monkeypatch):
    """The home folder is a plain file, in which not even root can write."""
    (tmp_path / "home").touch()
    monkeypatch.setattr(os, "environ", {"HOME": str(tmp_path / "home"), **server_settings()})
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    caches.spare_folder.cache_clear()
    with pytest.warns(UserWarning, match="read-only, so caches go to"):
        yield tmp_path / f"llmguide-{os.getuid()}"
    caches.spare_folder.cache_clear()


def server_settings():
    return {name: value for name, value in os.environ.items() if name.startswith("OPENAI")}


def test_replies_are_cached_with_no_home(mock_server, spare):
    mock_server.script("Here.")
    sources = [load_model("openai:any").complete(QUESTION, max_tokens=9).source for _ in range(2)]
    assert (sources, (spare / "replies.sqlite").exists()) == (["model", "cache"], True)


def test_kernels_and_models_are_too(spare, monkeypatch):
    monkeypatch.setattr(jit, "__file__", str(spare.with_name("home") / "jit.py"))
    monkeypatch.setattr(numba.config, "reload_config", lambda: None)
    jit._find_a_cache()
    caches.find_a_hub_cache()
    assert os.environ["NUMBA_CACHE_DIR"] == str(spare / "numba")
    assert os.environ["HF_HOME"] == str(spare / "huggingface")


def test_a_folder_that_others_can_write_is_not_trusted(spare):
    spare.mkdir()
    spare.chmod(0o777)
    assert caches.spare_folder() != spare
