"""Studies with no worker processes, for tests that patch what a run uses."""

import pickle
from unittest.mock import patch

import cloudpickle

from llmguide import user_code
from llmguide.studies.workers import Ended


def _run(pool, execute, waiting, packed):
    """A job and its messages are pickled, as on their way to a worker and back."""
    user_code.EXECUTED.clear()
    while waiting:
        job, told = waiting.popleft(), []
        ended = Ended(execute(_sent(packed(job)), told.append))
        yield from ((job, _sent(message)) for message in (*told, ended))


def _sent(value):
    return pickle.loads(cloudpickle.dumps(value))


def in_this_process():
    """A decorator or a context, for a test that is about a study's runs and not about its pool."""
    return patch("llmguide.studies.pool.Pool.run", _run)
