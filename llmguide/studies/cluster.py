"""Runs jobs on a Ray cluster. Its nodes need llmguide, and their own keys in their environment."""

from __future__ import annotations

import re
import socket
from collections import deque
from collections.abc import Callable
from typing import Any

from llmguide.core import InputError
from llmguide.inputs import extra
from llmguide.studies.workers import Ended, Execute, Messages, W


class _Mailbox:
    """An actor, through which messages come back, since the nodes share no folder."""

    def __init__(self) -> None:
        self._messages: list[tuple[int, object]] = []

    def put(self, number: int, message: object) -> None:
        self._messages.append((number, message))

    def take(self) -> list[tuple[int, object]]:
        taken, self._messages = self._messages, []
        return taken


class Cluster:
    """It connects when it is first given a job."""

    def __init__(self, address: str, gpu: bool) -> None:
        self._ray, self._address, self._gpu = extra("ray", "ray"), address, gpu
        self._connected = False

    def _connect(self) -> None:
        ray, address = self._ray, self._address
        if not ray.is_initialized():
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
            self._connected = True
        if self._gpu and not ray.cluster_resources().get("GPU"):
            raise InputError('This Ray cluster has no GPU. Set device = "cpu".')

    def run(
        self, execute: Execute[W], waiting: deque[list[W]], packed: Callable[[list[W]], list[W]]
    ) -> Messages[W]:
        if not waiting:
            return
        self._connect()
        ray, jobs, running = self._ray, list[list[W]](), dict[Any, list[W]]()
        # The head is the one node whose loss the cluster does not outlive anyway.
        mailbox = ray.remote(resources={"node:__internal_head__": 0.001}, num_cpus=0)(_Mailbox)
        mailbox = mailbox.remote()
        # A worker that outlived its job would keep the user's modules as they were.
        fresh = {"max_calls": 1} if any(job[0].imports for job in waiting) else {}
        remote = ray.remote(num_cpus=1, num_gpus=int(self._gpu), max_retries=0, **fresh)(_carry_out)
        try:
            while waiting or running:
                while waiting:
                    jobs.append(job := waiting.popleft())
                    running[remote.remote(execute, packed(job), mailbox, len(jobs) - 1)] = job
                done, _ = ray.wait(list(running), timeout=0.5)
                for number, message in ray.get(mailbox.take.remote()):
                    yield jobs[number], message
                for each in done:
                    try:
                        ended = Ended(ray.get(each))
                    except ray.exceptions.RayError as error:
                        ended = Ended(lost=f"Ray: {str(error).strip().splitlines()[-1]}")
                    yield running.pop(each), ended
        finally:
            for unfinished in running:
                ray.cancel(unfinished, force=True)
            ray.kill(mailbox)

    def close(self) -> None:
        if self._connected:
            self._ray.shutdown()


def _carry_out(execute: Execute[W], job: list[W], mailbox: Any, number: int) -> Any:
    def tell(message: object) -> None:
        extra("ray", "ray").get(mailbox.put.remote(number, message))

    return execute(job, tell)
