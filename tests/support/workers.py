"""Studies with no worker processes, each of which takes seconds to import torch."""

import pickle
from concurrent.futures import Future
from unittest.mock import patch

import cloudpickle

from llmguide import user_code as code


class _Here:
    """A job and its results are pickled, as on their way to a worker and back."""

    def __init__(self, *args, **kwargs):
        code.EXECUTED.clear()

    def submit(self, function, job):
        done = Future()
        done.set_result(_sent(function(_sent(job))))
        return done

    def shutdown(self, kill_workers):
        pass


def _sent(value):
    return pickle.loads(cloudpickle.dumps(value))


def in_this_process():
    """A decorator or a context, for a test that is about a study's runs and not about its pool."""
    return patch("loky.ProcessPoolExecutor", _Here)
