"""torch's hooks are called as stock SB3 calls them, whenever they are added."""

import pytest
import torch
from torch.nn.modules.module import register_module_forward_hook
from torch.optim.optimizer import register_optimizer_step_pre_hook

from llmguide import PPO, InputError
from llmguide.training.fast import learn_together
from tests.support.gpu import pretend_graphs
from tests.training.fast.support import PATHS, Hooks, build

MINIBATCHES = 9
KINDS = {
    "forward": lambda p, call: p.action_net.register_forward_hook(call),
    "before forward": lambda p, call: p.value_net.register_forward_pre_hook(call),
    "backward": lambda p, call: p.action_net.register_full_backward_hook(call),
    "gradient": lambda p, call: p.action_net.weight.register_hook(call),
    "accumulated": lambda p, call: p.action_net.bias.register_post_accumulate_grad_hook(call),
    "optimiser": lambda p, call: p.optimizer.register_step_post_hook(call),
    "every optimiser": lambda p, call: register_optimizer_step_pre_hook(call),
    "every layer": lambda p, call: register_module_forward_hook(
        lambda layer, *_: call() if layer is p.action_net else None
    ),
}


@PATHS
@pytest.mark.parametrize("kind", KINDS)
def test_a_hook_that_lasts_for_one_update_is_called(kind, policy):
    model, calls, handles = build(PPO, policy_kwargs=policy), [], []
    path = model.path

    def add(_):
        if model.num_timesteps == 120:
            handles.append(KINDS[kind](model.policy, lambda *_: calls.append(model.path)))

    model.learn(180, Hooks(start=lambda _: handles and handles[0].remove(), end=add))
    assert calls == ["stock"] * MINIBATCHES
    assert model.path == path


@pytest.mark.parametrize("graphs", [False, True])
def test_a_hook_changes_the_very_next_action(graphs, monkeypatch):
    if graphs:
        pretend_graphs(monkeypatch)
    model, actions = build(PPO), []

    def step(callback):
        actions.append(set(callback.locals["actions"].tolist()))
        if len(actions) == 17:
            model.policy.action_net.register_forward_hook(lambda *a: a[2] + 50 * torch.eye(7)[4])

    model.learn(180, Hooks(step=step))
    assert actions[16] != {4}
    assert actions[17:] == [{4}] * 19
    assert not model.cuda_graphs["used"]
    assert ("stock" in model.cuda_graphs["reason"]) == graphs


def test_a_hook_in_a_stack_reaches_its_own_model_alone():
    models = [build(PPO, seed=seed) for seed in range(2)]

    def add(callback):
        callback.model.policy.value_net.register_forward_hook(lambda *a: a[2] * 0 + 7)

    learn_together(models, 60, [None, Hooks(start=add)])
    assert [bool((m.rollout_buffer.values == 7).all()) for m in models] == [False, True]
    with pytest.raises(InputError, match=r"Model 1 .* hook"):
        learn_together(models, 60)


def test_a_layer_that_is_swapped_in_training_is_used():
    model, calls = build(PPO), []

    class Counted(torch.nn.Tanh):
        def forward(self, inputs):
            calls.append(len(inputs))
            return super().forward(inputs)

    def swap(_):
        model.policy.mlp_extractor.policy_net[1] = Counted()

    model.learn(60, Hooks(end=swap))
    assert calls == [20] * MINIBATCHES
