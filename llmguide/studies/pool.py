"""Runs jobs in processes on this machine."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from multiprocessing.connection import wait
from typing import Any

import cloudpickle

from llmguide.studies.processes import ON_CPU, Worker
from llmguide.studies.workers import Ended, Execute, Messages, W

RETRIES = 2
LOST = (
    "Its worker died each time that it was tried. The env may have exited or crashed, or memory "
    "may have run out."
)


class Pool:
    """One process for each environment, which starts when it is first needed.

    A result counts all the user's code that its worker has loaded. So a worker that has loaded
    modules which a job does not name is replaced, lest an edit to them should repeat that job.
    """

    def __init__(self, environments: Sequence[Mapping[str, str]]) -> None:
        self._environments = environments
        self._workers: dict[int, Worker] = {}
        self._loaded: dict[int, frozenset[str]] = {}

    def run(
        self, execute: Execute[W], waiting: deque[list[W]], packed: Callable[[list[W]], list[W]]
    ) -> Messages[W]:
        running: dict[int, list[W]] = {}
        heard: list[tuple[list[W], object]] = []
        while waiting or running or heard:
            for slot in range(len(self._environments)):
                if waiting and slot not in running:
                    running[slot] = job = waiting.popleft()
                    self._send(slot, job[0].imports, cloudpickle.dumps((execute, packed(job))))
            yield from heard  # Only now, so that no worker waits for the disk.
            heard = []
            if running and not (waiting and len(running) < len(self._environments)):
                wait([self._workers[slot].pipe for slot in running], timeout=1)
            for slot in list(running):
                if (message := self._received(slot)) is not None:
                    ended = isinstance(message, Ended)
                    heard.append((running.pop(slot) if ended else running[slot], message))

    def _send(self, slot: int, modules: frozenset[str], request: bytes) -> None:
        if slot in self._workers and modules and not self._loaded[slot] <= modules:
            self._workers.pop(slot).kill()
        if slot not in self._workers:
            self._workers[slot], self._loaded[slot] = Worker(self._environments[slot]), frozenset()
        self._loaded[slot] |= modules
        with suppress(ConnectionError):  # It died while it was idle, which its silence will show.
            self._workers[slot].pipe.send_bytes(request)

    def _received(self, slot: int) -> object:
        worker = self._workers[slot]
        with suppress(EOFError, OSError):
            alive = worker.is_alive()
            if worker.pipe.poll():
                return worker.pipe.recv()
            if alive:
                return None
        self._workers.pop(slot).kill()
        return Ended(lost=LOST)

    def close(self) -> None:
        while self._workers:
            self._workers.popitem()[1].kill()


def apart(execute: Execute[W], work: W) -> dict[str, Any]:
    """What `execute` returns in a process of its own, or an "error" if that keeps dying."""
    with closing(Pool([ON_CPU])) as pool:
        for _ in range(1 + RETRIES):
            *_, (_, last) = pool.run(execute, deque([[work]]), list)
            if isinstance(last, Ended) and not last.lost:
                return last.returned
    return {"error": LOST}
