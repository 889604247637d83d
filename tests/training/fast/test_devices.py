import pytest
import torch

from llmguide.core import InputError
from llmguide.training.fast import pick_device


def pretend(monkeypatch, gpus):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: gpus > 0)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)


@pytest.mark.parametrize(
    ("gpus", "device", "policy", "wanted"),
    [
        (0, "auto", "cnn", "cpu"),
        (1, "auto", "mlp", "cpu"),
        (1, "auto", "CNN", "cuda"),
        (1, "CPU", "cnn", "cpu"),
        (2, torch.device("cuda:1"), "mlp", "cuda:1"),
    ],
)
def test_pick_device(gpus, device, policy, wanted, monkeypatch):
    pretend(monkeypatch, gpus)
    assert pick_device(device, policy) == torch.device(wanted)


@pytest.mark.parametrize(
    ("gpus", "device", "policy", "message"),
    [
        (0, "cuda", "cnn", "finds no CUDA GPU"),
        (2, "cuda:2", "cnn", "last GPU is 'cuda:1'"),
        (1, "cdua", "cnn", "Did you mean 'cuda'"),
        (1, "cuda:-1", "cnn", "Unknown device"),
        (1, "auto", "lstm", "Unknown policy"),
    ],
)
def test_pick_device_refuses(gpus, device, policy, message, monkeypatch):
    pretend(monkeypatch, gpus)
    with pytest.raises(InputError, match=message):
        pick_device(device, policy)


@pytest.mark.parametrize(("device", "policy"), [("cpu", "cnn"), ("auto", "mlp")])
def test_choosing_the_cpu_does_not_start_a_gpus_driver(device, policy, monkeypatch):
    monkeypatch.delattr(torch.cuda, "is_available")
    assert pick_device(device, policy).type == "cpu"
