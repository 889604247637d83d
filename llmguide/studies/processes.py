"""Starts worker processes, which share nothing with this one, and end when it does."""

from __future__ import annotations

import gc
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from multiprocessing import Pipe, reduction, util
from multiprocessing.connection import Connection
from typing import Any

from loky.backend import get_context
from tqdm import tqdm

from llmguide import registry
from llmguide.hardware import cpu_name
from llmguide.studies.workers import Ended

ON_CPU = {"CUDA_VISIBLE_DEVICES": ""}
_ONE_THREAD = {"OMP_NUM_THREADS": "1"}
_FORKS = sys.platform == "linux"
_ONE_AT_A_TIME = threading.Lock()


class Worker:
    """It takes a pickled function and job through `pipe`, and answers with messages."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self.pipe, theirs = Pipe()
        self._process = None
        with theirs:
            if _FORKS and environment == ON_CPU:
                self._pid = _forked(theirs)
            else:
                self._process = _spawned(_serve, theirs, environment)
                self._pid = self._process.pid

    def is_alive(self) -> bool:
        """Its pipe does not tell, if it has left a process of its own behind."""
        return self._process.is_alive() if self._process else os.path.exists(f"/proc/{self._pid}")

    def kill(self) -> None:
        with suppress(OSError):
            if self.is_alive():
                os.kill(self._pid, getattr(signal, "SIGKILL", signal.SIGTERM))
        self.pipe.close()
        if self._process:
            self._process.join()


def warm_up() -> None:
    """Begin the imports that workers need, while this process does its own."""
    if _FORKS:
        _template(os.getpid())


def _spawned(target: Callable[..., None], pipe: Connection, environment: Mapping[str, str]) -> Any:
    """loky's processes do not run the user's script again, as multiprocessing's do."""
    env = {**_ONE_THREAD, **environment}
    process = get_context("loky").Process(target=target, args=(pipe, os.getpid()), env=env)
    process.start()
    return process


@cache
def _template(owner: int) -> tuple[Any, Connection]:
    """A process that has imported torch and llmguide, which takes seconds, and has run nothing.

    A worker for the CPU is a copy of it. This process itself may have threads, a GPU or a user's
    modules, none of which a copy could do with.
    """
    ours, theirs = Pipe()
    with theirs:
        process = _spawned(_fork_on_request, theirs, ON_CPU)
    util.Finalize(None, process.terminate, exitpriority=10)
    return process, ours


def _forked(pipe: Connection) -> int:
    with _ONE_AT_A_TIME:
        if not _template(os.getpid())[0].is_alive():
            _template.cache_clear()
        process, requests = _template(os.getpid())
        try:
            reduction.send_handle(requests, pipe.fileno(), process.pid)
            requests.send(({**os.environ, **_ONE_THREAD, **ON_CPU}, os.getcwd(), sys.path))
            return requests.recv()
        except BaseException:  # Its answer would be taken for that to the next request.
            process.terminate()
            _template.cache_clear()
            raise


def _fork_on_request(requests: Connection, parent: int) -> None:
    """It keeps no thread, and ends when its parent closes `requests`."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.dup2(2, 1)
    gc.disable()
    with ThreadPoolExecutor(1) as beside:
        beside.submit(cpu_name)
        for module in registry.WORKER_MODULES:
            registry.load(module)
    gc.freeze()
    gc.enable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # No one waits for the workers.
    while True:
        try:
            handle, (environment, folder, path) = reduction.recv_handle(requests), requests.recv()
        except (EOFError, ConnectionError):
            return
        own = os.getpid()
        if pid := os.fork():
            os.close(handle)
            requests.send(pid)
            continue
        try:
            requests.close()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            os.environ.clear()
            os.environ.update(environment)
            os.chdir(folder)
            sys.path[:] = path
            sys.path_importer_cache.clear()
            _serve(Connection(handle), own)
        finally:
            os._exit(0)


def _serve(pipe: Connection, parent: int) -> None:
    _follow(parent)
    tqdm.set_lock(threading.RLock())  # Its own is a semaphore, which a killed worker would leak.
    with suppress(EOFError, ConnectionError):
        while True:
            execute, job = pickle.loads(pipe.recv_bytes())
            returned = execute(job, pipe.send)
            sys.stdout.flush()
            pipe.send(Ended(returned))


def _follow(parent: int) -> None:
    """Leave Ctrl-C to the parent, and do not outlive it."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.dup2(2, 1)  # The parent's stdout is for its results.
    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()
