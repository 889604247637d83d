import contextlib
import gc
import io
import json
import threading
import warnings
from unittest import mock

import pytest
import torch
from torch import nn

import llmguide
from llmguide import PPO
from llmguide.training.fast import graphs, learn_together
from tests.support.gpu import pretend_graphs, rerun
from tests.training.fast.support import (
    ALGOS,
    CNN,
    ON_TORCH,
    STOCK,
    Hooks,
    Noise,
    assert_same_state,
    build,
    train_beside_stock,
)

pytestmark = pytest.mark.filterwarnings("ignore:You (are trying to run|have specified a mini)")
NETWORKS = pytest.mark.parametrize("policy", [{}, CNN], ids=["mlp", "cnn"])
DROPOUT = {"activation_fn": nn.Dropout}


def is_update(work):
    return hasattr(work, "args")


def breaks_half_way(work, device):
    work()
    raise RuntimeError("CUDA error: operation not permitted\nA page of advice.")


def breaks_on_replay(work, device):
    return lambda: breaks_half_way(work, device)


def does_nothing(work, device):
    work()
    return lambda: None


def steps_twice(work, device):
    return lambda: (work(), work())


def freezes_its_inputs(work, device):
    picks, form = work.args
    frozen = picks.clone()
    return lambda: work.func(frozen, form)


def one_percent_off(work, device):
    weights = work.func.__self__._memory[0, -1]  # Of the last model alone.

    def replay():
        before = weights.clone()
        work()
        weights.lerp_(before, 0.01)

    return replay


def for_updates(capture):
    return lambda work, device: (capture if is_update(work) else rerun)(work, device)


def trained(steps=120, **options):
    model = build(PPO, **{"policy_kwargs": DROPOUT, **options})
    return model.learn(steps), torch.get_rng_state()


def test_graphs_change_neither_the_weights_nor_the_random_state(monkeypatch):
    wanted, state = trained()
    assert wanted.cuda_graphs == {"used": False, "reason": "The device is cpu.", "replays": 0}
    pretend_graphs(monkeypatch)
    assert build(PPO).cuda_graphs["reason"] == "The model has not trained yet."
    model, after = trained()
    assert_same_state(model, wanted, tolerance=0)
    assert torch.equal(after, state)
    # Two rollouts of 12 choices and 9 minibatches. Each graph's first two uses are comparisons.
    assert model.cuda_graphs == {"used": True, "reason": None, "replays": 2 * (12 + 9) - 4}


def test_each_size_of_minibatch_has_a_graph_that_follows_the_schedules(monkeypatch):
    pretend_graphs(monkeypatch, capture := mock.Mock(side_effect=rerun))
    options = {"batch_size": 25, "learning_rate": lambda p: p / 999, "clip_range": lambda p: p / 9}
    assert train_beside_stock(PPO, monkeypatch, policy_kwargs=CNN, **options).cuda_graphs["used"]
    assert capture.call_count == 3


@pytest.mark.parametrize(
    ("capture", "reason"),
    [
        (breaks_half_way, r"not be captured and run \(RuntimeError: CUDA error: .* permitted\)"),
        (for_updates(breaks_half_way), "not be captured"),
        (for_updates(breaks_on_replay), "not be captured"),
        (does_nothing, "another result"),
        (for_updates(does_nothing), "another result"),
        (for_updates(steps_twice), "another result"),
        (for_updates(freezes_its_inputs), "another result"),
        (for_updates(one_percent_off), "another result"),
    ],
)
def test_a_bad_graph_warns_once_and_leaves_no_trace(capture, reason, monkeypatch):
    wanted, state = trained()
    pretend_graphs(monkeypatch, capture)
    with pytest.warns(UserWarning, match=f"{reason}.* without CUDA graphs") as caught:
        model, after = trained()
    assert_same_state(model, wanted, tolerance=0)
    assert torch.equal(after, state)
    record = model.cuda_graphs
    (warning,) = (str(each.message) for each in caught if "graphs" in str(each.message))
    assert not record["used"]
    assert warning.startswith(record["reason"])
    with warnings.catch_warnings(action="error"):
        assert model.learn(60).cuda_graphs == record


def test_one_bad_row_of_a_stack_is_recorded_by_all_its_models(monkeypatch):
    def stack():
        learn_together(models := [build(PPO, seed=seed) for seed in range(2)], 60)
        return models

    wanted = stack()
    pretend_graphs(monkeypatch, for_updates(one_percent_off))
    with pytest.warns(UserWarning, match="another result"):
        models = stack()
    for model, other in zip(models, wanted, strict=True):
        assert_same_state(model, other, tolerance=0)
        assert "another result" in model.cuda_graphs["reason"]


def test_rounding_is_no_fault(monkeypatch):
    def rounds(work, device):
        weights = work.func.__self__._memory[0]
        return lambda: (work(), weights[:, ::2].nextafter_(torch.tensor(9.0)))

    pretend_graphs(monkeypatch, for_updates(rounds))
    assert trained(60, learning_rate=1e-7)[0].cuda_graphs["used"]


def test_an_error_in_the_work_itself_is_raised_and_not_blamed_on_graphs(monkeypatch):
    pretend_graphs(monkeypatch)
    model = build(PPO)
    model.policy.mlp_extractor.policy_net[1] = nn.Unflatten(1, (3, 3))
    with warnings.catch_warnings(action="error"), pytest.raises(RuntimeError, match="unflatten"):
        model.learn(60)


def test_a_users_own_layer_runs_without_graphs(monkeypatch):
    class Gate(nn.ReLU):
        pass

    pretend_graphs(monkeypatch, capture := mock.Mock())
    record = trained(60, policy_kwargs={"activation_fn": Gate})[0].cuda_graphs
    assert (record["used"], capture.called) == (False, False)
    assert record["reason"].startswith("Gate may branch")


def test_a_changed_layer_is_captured_again(monkeypatch):
    pretend_graphs(monkeypatch, capture := mock.Mock(side_effect=rerun))
    model = build(PPO, policy_kwargs=DROPOUT)
    layer = model.policy.mlp_extractor.policy_net[1]
    model.learn(180, Hooks(start=lambda _: setattr(layer, "p", 0.1 * (model.num_timesteps > 0))))
    assert capture.call_count == 4


def test_the_run_records_a_failure(monkeypatch, tmp_path):
    pretend_graphs(monkeypatch, breaks_half_way)
    with pytest.warns(UserWarning, match="without CUDA graphs"):
        run = llmguide.train("FrozenLake-v1", "a2c", 8, planner="search", n_envs=1, out=tmp_path)
    record = json.loads((tmp_path / "run.json").read_text())["cuda_graphs"]
    assert record == run.model.cuda_graphs
    assert not record["used"]
    assert "operation not permitted" in record["reason"]


@pytest.mark.parametrize("fails", [False, True])
def test_capture_is_local_to_its_thread_and_tidies_up(fails, monkeypatch):
    monkeypatch.setattr(torch, "cuda", cuda := mock.MagicMock())
    generator, collecting = cuda.default_generators[0], []
    cuda.graph.return_value.__exit__.side_effect = RuntimeError if fails else None
    with pytest.raises(RuntimeError) if fails else contextlib.nullcontext():
        graphs.capture(lambda: collecting.append(gc.isenabled()), torch.device("cuda"))
    assert cuda.graph.call_args.kwargs["capture_error_mode"] == "thread_local"
    assert (any(collecting), gc.isenabled()) == (False, True)
    assert generator.graphsafe_set_state.called == fails
    cuda.current_stream().wait_stream.assert_called_once_with(cuda.Stream())


@pytest.fixture
def full_precision(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


@ALGOS
@NETWORKS
@pytest.mark.usefixtures("full_precision")
def test_gpu_updates_match_stock_and_load_on_the_cpu(gpu, algo, policy, monkeypatch):
    options = {"device": gpu, "learning_rate": lambda p: p / 999, "policy_kwargs": policy}
    model = train_beside_stock(algo, monkeypatch, rounds=3, tolerance=5e-3, **options)
    assert model.cuda_graphs["reason"] is None
    model.save(file := io.BytesIO())
    loaded = STOCK[algo].load(file, Noise(), device="cpu")
    assert_same_state(loaded, model, tolerance=0)
    assert loaded.learn(60)._n_updates > model._n_updates


@ALGOS
@NETWORKS
@pytest.mark.usefixtures("full_precision")
def test_gpu_stack_equals_separate_cpu_runs(gpu, algo, policy):
    together = [build(algo, seed=seed, device=gpu, policy_kwargs=policy) for seed in range(3)]
    alone = [build(algo, seed=seed, policy_kwargs=policy) for seed in range(3)]
    for model, other in zip(together, alone, strict=True):
        other.policy.load_state_dict(model.policy.state_dict())
    learn_together(together, 180)
    for model, other in zip(together, alone, strict=True):
        assert model.cuda_graphs["reason"] is None
        assert_same_state(model, other.learn(180), tolerance=5e-3)


def test_gpu_graphs_make_the_same_random_draws(gpu, monkeypatch):
    model, next_draw = trained(device=gpu)[0], torch.rand(4, device=gpu)
    assert model.cuda_graphs["reason"] is None
    monkeypatch.setattr(graphs, "supported", lambda device: False)
    assert_same_state(model, trained(device=gpu)[0], tolerance=1e-4)
    assert torch.equal(torch.rand(4, device=gpu), next_draw)


def test_gpu_capture_survives_another_thread(gpu, monkeypatch):
    real, side = graphs.capture, torch.get_device_module(gpu).Stream()

    def read_back():  # It allocates and waits, which breaks a capture in the global mode.
        with torch.get_device_module(gpu).stream(side):
            sums.append(torch.ones(2**22 * (len(sums) + 1), device=gpu)[:3].sum().item())

    def disturbed(work):
        (thread := threading.Thread(target=read_back)).start()
        thread.join()
        work()

    sums = []
    monkeypatch.setattr(graphs, "capture", lambda work, on: real(lambda: disturbed(work), on))
    model = build(llmguide.A2C, device=gpu, n_steps=2, policy_kwargs=ON_TORCH).learn(10)
    assert model.cuda_graphs["reason"] is None
    assert set(sums) == {3}


def test_gpu_training_goes_on_after_a_capture_really_fails(gpu, monkeypatch):
    wanted, real = trained(device=gpu)[0], graphs.capture

    def waits(work):
        work()
        if gpu == "cpu":
            raise RuntimeError("Only CUDA refuses the next line.")
        torch.ones(1, device=gpu).item()

    with monkeypatch.context() as patch:
        patch.setattr(graphs, "capture", lambda work, on: real(lambda: waits(work), on))
        with pytest.warns(UserWarning, match="not be captured"):
            model = trained(device=gpu)[0]
    assert_same_state(model, wanted, tolerance=1e-4)
    assert trained(device=gpu)[0].cuda_graphs["reason"] is None
