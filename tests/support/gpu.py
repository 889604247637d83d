"""The `gpu` fixture, and what stands in for a GPU where there is none."""

import pytest


def pytest_addoption(parser):
    parser.addoption("--rehearse-gpu", action="store_true", help="run the GPU tests on the CPU")


def pytest_itemcollected(item):
    if "gpu" in getattr(item, "fixturenames", ()):
        item.add_marker("gpu")


@pytest.fixture
def gpu(request, monkeypatch):
    """The device of a test that needs a GPU. `python -m benchmarks.gpu` runs all such tests."""
    import torch

    if request.config.getoption("--rehearse-gpu"):
        pretend_graphs(monkeypatch)
        return "cpu"
    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")
    return "cuda"


def rerun(work, device):
    """A capture that is right: it warms up, and its replay does the work."""
    work()
    return work


def pretend_graphs(monkeypatch, capture=rerun):
    """Send every MLP and CNN on the CPU down the GPU's path, with `capture` in place of CUDA's."""
    from llmguide.training.fast import graphs, learner

    monkeypatch.setattr(learner, "is_plain_mlp", lambda policy: False)
    monkeypatch.setattr(graphs, "supported", lambda device: True)
    monkeypatch.setattr(graphs, "capture", capture)
