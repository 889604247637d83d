import io

import pytest
import torch

from llmguide import PPO
from llmguide.core import InputError
from llmguide.training.fast import graphs, learn_together, pick_device, torch_engine
from tests.training.fast.support import (
    ALGOS,
    CNN,
    STOCK,
    Noise,
    assert_same_state,
    build,
    train_beside_stock,
)

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
pytestmark = pytest.mark.filterwarnings("ignore:You (are trying to run|have specified a mini)")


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


def test_work_given_to_a_graph_can_be_repeated_and_undone(monkeypatch):
    """What a graph needs that a CPU can check: fixed inputs, and all changed state declared."""
    captured = []

    def capture(work, state):
        saved = [tensor.clone() for tensor in state]
        work()
        for tensor, before in zip(state, saved, strict=True):
            tensor.copy_(before)
        captured.append(work)
        return work

    monkeypatch.setattr(graphs, "capture", capture)
    monkeypatch.setattr(torch_engine, "_can_capture", lambda policy: True)
    options = {"batch_size": 25, "learning_rate": lambda p: p / 999, "clip_range": lambda p: p / 9}
    train_beside_stock(PPO, monkeypatch, policy_kwargs=CNN, **options)
    assert len(captured) == 3


@pytest.fixture
def full_precision(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


@needs_gpu
@ALGOS
@pytest.mark.parametrize("policy", [{}, CNN], ids=["mlp", "cnn"])
@pytest.mark.usefixtures("full_precision")
def test_gpu_updates_match_stock_and_load_on_the_cpu(algo, policy, monkeypatch):
    options = {"device": "cuda", "learning_rate": lambda p: p / 999, "policy_kwargs": policy}
    model = train_beside_stock(algo, monkeypatch, tolerance=5e-3, **options)
    assert len(model._engine._stack._captured) == 2
    model.save(file := io.BytesIO())
    loaded = STOCK[algo].load(file, Noise(), device="cpu")
    assert_same_state(loaded, model, tolerance=0)
    assert loaded.learn(60)._n_updates > model._n_updates


@needs_gpu
@ALGOS
@pytest.mark.parametrize("policy", [{}, CNN], ids=["mlp", "cnn"])
@pytest.mark.usefixtures("full_precision")
def test_gpu_stack_equals_separate_cpu_runs(algo, policy):
    together = [build(algo, seed=seed, device="cuda", policy_kwargs=policy) for seed in range(3)]
    alone = [build(algo, seed=seed, policy_kwargs=policy) for seed in range(3)]
    for model, other in zip(together, alone, strict=True):
        other.policy.load_state_dict(model.policy.state_dict())
    learn_together(together, 120)
    for model, other in zip(together, alone, strict=True):
        assert_same_state(model, other.learn(120), tolerance=5e-3)
