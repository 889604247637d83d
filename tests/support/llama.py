"""A real llama.cpp server on loopback, which serves the default model's weights."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path

import platformdirs
import pytest
from filelock import FileLock

from llmguide.models import DEFAULT_MODEL, checkpoints
from llmguide.models.records import digest

START_SECONDS = 180


@pytest.fixture(scope="session")
def llama_server(tmp_path_factory):
    """The base URL, for OPENAI_BASE_URL. The server takes any model name and needs no key."""
    folder = platformdirs.user_cache_path("llmguide-tests", ensure_exists=True)
    with FileLock(folder / "setup.lock"):
        binary = _binary(folder)
        model = _gguf(folder)
    port = free_port()
    log = tmp_path_factory.mktemp("llama") / "server.log"
    command = [binary, "--model", model, "--host", "127.0.0.1", "--port", str(port)]
    command += ["--ctx-size", "8192", "--parallel", "1", "--threads", "1", "--device", "none"]
    # conda-forge's build emulates half precision, and its flash attention does without BLAS.
    command += ["--cache-type-k", "f32", "--cache-type-v", "f32", "--flash-attn", "off"]
    command += ["--ubatch-size", "128"]  # Less of a long prompt's attention is masked out.
    with log.open("wb") as output:
        server = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + START_SECONDS
        while not _healthy(port):
            if server.poll() is not None or time.monotonic() > deadline:
                pytest.fail(f"llama-server did not start:\n{log.read_text(errors='replace')}")
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        server.kill()
        server.wait()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _healthy(port):
    connection = HTTPConnection("127.0.0.1", port, timeout=5)
    with suppress(OSError, HTTPException), closing(connection):
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    return False


def _binary(folder):
    if named := os.environ.get("LLAMA_SERVER"):
        return shutil.which(named) or pytest.fail(f"LLAMA_SERVER={named} is not a program.")
    prefix = folder / "llama.cpp"
    installed = prefix / "bin" / "llama-server"
    if found := shutil.which("llama-server") or shutil.which(installed):
        return found

    problem = "Install llama.cpp or micromamba, or set LLAMA_SERVER."
    if conda := next(filter(shutil.which, ("micromamba", "mamba", "conda")), None):
        command = [conda, "create", "-y", "-p", prefix, "--override-channels", "-c", "conda-forge"]
        done = subprocess.run([*command, "llama.cpp"], capture_output=True, text=True)
        if done.returncode == 0 and installed.exists():
            return installed
        shutil.rmtree(prefix, ignore_errors=True)
        problem = f"{conda} could not install it: {done.stderr[-500:]}"
    stop = pytest.fail if os.environ.get("CI") else pytest.skip
    return stop(f"llama-server was not found. {problem}")


def _gguf(folder):
    converter = Path(__file__).with_name("gguf_convert.py").read_text()
    name = DEFAULT_MODEL.removeprefix("hf:")
    target = folder / f"{digest([checkpoints.revision(name), converter])[:16]}.gguf"
    if not target.exists():
        from tests.support.gguf_convert import convert

        partial = target.with_suffix(".partial")
        convert(name, partial)
        partial.replace(target)
    return target
