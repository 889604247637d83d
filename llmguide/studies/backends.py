"""Where jobs run: in local processes, or on Ray. Both yield each job with its results."""

from __future__ import annotations

import gc
import os
import re
import signal
import socket
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any, Protocol, TypeVar

import loky
from tqdm import tqdm

from llmguide.core import InputError, Record
from llmguide.inputs import extra


class Work(Protocol):
    @property
    def modules(self) -> frozenset[str]:
        """Those of the user's that it names."""


W = TypeVar("W", bound=Work)
Execute = Callable[[list[W]], list[Record]]
Finished = Generator[tuple[list[W], list[Record]], None, None]

RETRIES = 2
_LOST = (
    "Its worker died each time that it was tried. The env may have exited or crashed, or memory "
    "may have run out."
)


def on_pool(
    execute: Execute[W], jobs: Sequence[list[W]], environments: Sequence[dict[str, str]]
) -> Finished[W]:
    """One process for each environment. Each has a pool to itself, so a death costs one job.

    A result counts all the user's code that its worker has loaded. So a worker that has loaded
    modules which a job does not name is replaced, lest an edit to them should repeat that job.
    """

    def start(slot: int) -> Any:
        env = {"OMP_NUM_THREADS": "1", **environments[slot]}
        return loky.ProcessPoolExecutor(1, initializer=_follow, initargs=(os.getpid(),), env=env)

    def restart(slot: int) -> None:
        pools[slot].shutdown(kill_workers=True)
        pools[slot], loaded[slot] = start(slot), frozenset()

    # loky replaces a worker that has grown, as one does that loads a model.
    warnings.filterwarnings("ignore", "A worker was restarted", module="loky")
    waiting = deque((job, RETRIES) for job in jobs)
    pools = [start(slot) for slot in range(min(len(environments), len(jobs)))]
    idle, loaded = list(range(len(pools))), [frozenset[str]()] * len(pools)
    running: dict[Future[Any], tuple[int, list[W], int]] = {}
    finished: list[tuple[list[W], list[Record]]] = []
    try:
        while waiting or running or finished:
            while waiting and idle:
                slot, (job, retries) = idle.pop(), waiting.popleft()
                if (modules := job[0].modules) and not loaded[slot] <= modules:
                    restart(slot)
                loaded[slot] |= modules
                try:
                    future = pools[slot].submit(execute, job)
                except loky.BrokenProcessPool as error:  # It died while it was idle.
                    future = Future()
                    future.set_exception(error)
                running[future] = slot, job, retries
            while finished:  # Only now, so that no worker waits for the disk.
                yield finished.pop()
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                slot, job, retries = running.pop(future)
                idle.append(slot)
                if not isinstance(future.exception(), loky.BrokenProcessPool):
                    finished.append((job, future.result()))
                    continue
                restart(slot)
                if len(job) > 1:  # One of its runs may be to blame.
                    waiting.extend(([each], retries) for each in job)
                elif retries:
                    waiting.append((job, retries - 1))
                else:
                    finished.append((job, [{"error": _LOST}]))
    finally:
        for pool in pools:
            pool.shutdown(kill_workers=True)


def _follow(parent: int) -> None:
    """Leave Ctrl-C to the parent, and do not outlive it."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.freeze()  # loky collects garbage between jobs, and need not walk the imports each time.
    tqdm.set_lock(threading.RLock())  # Its own is a semaphore, which a killed worker would leak.
    os.dup2(2, 1)  # The parent's stdout is for its results.
    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()


def on_ray(execute: Execute[W], jobs: Sequence[list[W]], address: str, gpu: bool) -> Finished[W]:
    """Each node needs llmguide installed, and its own keys in its environment."""
    ray = extra("ray", "ray")
    connected = ray.is_initialized()
    if not connected:
        try:
            if found := re.fullmatch(r"(?:ray://)?([\w.-]+):(\d{1,5})", address):
                # Ray itself would try a dead address for many minutes.
                socket.create_connection((found[1], int(found[2])), timeout=10).close()
            ray.init(address, log_to_driver=False, logging_level="ERROR")
        except (OSError, OverflowError, ValueError, RuntimeError) as error:
            reason = str(error).partition("\n")[0].rstrip(".")
            raise InputError(
                f"Ray at {address!r} cannot be reached: {reason}. Check `ray status`."
            ) from None
    running = {}
    try:
        if gpu and not ray.cluster_resources().get("GPU"):
            raise InputError('This Ray cluster has no GPU. Set device = "cpu".')
        # A worker that outlived its job would keep the user's modules as they were.
        fresh = {"max_calls": 1} if any(job[0].modules for job in jobs) else {}
        remote = ray.remote(num_cpus=1, num_gpus=int(gpu), max_retries=RETRIES, **fresh)(execute)
        running = {remote.remote(job): job for job in jobs}
        while running:
            (done,), _ = ray.wait(list(running))
            job = running.pop(done)
            try:
                results = ray.get(done)
            except ray.exceptions.RayError as error:
                if len(job) > 1:
                    running |= {remote.remote([each]): [each] for each in job}
                    continue
                results = [{"error": f"Ray: {str(error).strip().splitlines()[-1]}"}]
            yield job, results
    finally:
        for unfinished in running:
            ray.cancel(unfinished, force=True)
        if not connected:
            ray.shutdown()
