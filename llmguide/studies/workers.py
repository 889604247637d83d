"""What a study asks of the place where its jobs run."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator
from typing import Any, NamedTuple, Protocol, TypeVar


class Work(Protocol):
    @property
    def imports(self) -> frozenset[str]:
        """The user's modules that it names."""


W = TypeVar("W", bound=Work)
Tell = Callable[[object], None]
"""It sends a message from a worker, while its job goes on."""
Execute = Callable[[list[W], Tell], Any]
Messages = Generator[tuple[list[W], object], None, None]


class Ended(NamedTuple):
    """A job's last message: what it returned, or else how its worker was `lost`."""

    returned: Any = None
    lost: str = ""


class Workers(Protocol):
    def run(
        self, execute: Execute[W], waiting: deque[list[W]], packed: Callable[[list[W]], list[W]]
    ) -> Messages[W]:
        """Each job with each of its messages, until none is `waiting`, where more may be put.

        `packed` gives what is sent for a job, at the moment when it is sent.
        """

    def close(self) -> None: ...
