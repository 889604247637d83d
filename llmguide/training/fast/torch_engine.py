"""Runs one or several actor-critic policies in torch, on the CPU or a CUDA device."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.policies import ActorCriticPolicy
from torch import Tensor, nn

from llmguide.training.fast import torch_ops
from llmguide.training.fast.engine import Hyperparameters, Losses, UpdateForm
from llmguide.training.fast.graphs import Graphs, GraphUse
from llmguide.training.fast.shared_tensors import SharedTensors

_BYPASSED = ("forward", "evaluate_actions", "predict_values", "_get_action_dist_from_latent")


def is_plain_actor_critic(policy: ActorCriticPolicy) -> bool:
    """Whether `policy` joins its modules as SB3 does, and keeps no state but its parameters."""
    return (
        all(getattr(type(policy), name) is getattr(ActorCriticPolicy, name) for name in _BYPASSED)
        and policy.device.type in ("cpu", "cuda")
        and not list(policy.buffers())
    )


class _LogitsAndValues(nn.Module):
    """A policy's logits and values, with no distribution object."""

    def __init__(self, policy: ActorCriticPolicy) -> None:
        super().__init__()
        self.policy = policy

    def forward(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        policy = self.policy
        features = policy.extract_features(obs)
        if policy.share_features_extractor:
            actor, critic = policy.mlp_extractor(features)
        else:
            actor = policy.mlp_extractor.forward_actor(features[0])
            critic = policy.mlp_extractor.forward_critic(features[1])
        return policy.action_net(actor), policy.value_net(critic)[:, 0]


class PolicyStack:
    """Policies of one shape, run as one batch. The first axis of every array is the policy.

    Inputs are copied into tensors that never move, so that CUDA graphs can replay the work.

    Args:
        policies: Each must pass `is_plain_actor_critic`.
        n_steps: Each env's steps in a rollout.
        n_envs: The number of envs of each policy.
        uses: Each policy's account of its CUDA graphs.
    """

    def __init__(
        self,
        policies: Sequence[ActorCriticPolicy],
        n_steps: int,
        n_envs: int,
        uses: Sequence[GraphUse],
    ) -> None:
        first, count = policies[0], len(policies)
        zeros = partial(torch.zeros, device=first.device, dtype=torch.float32)
        self._network = _LogitsAndValues(first)
        named = dict(self._network.named_parameters())
        # Each parameter starts on a 256-byte boundary, as some GPU kernels require.
        sizes = [64 * math.ceil(p.numel() / 64) for p in named.values()]
        self._memory = zeros(3, count, sum(sizes))
        self._gradient = zeros(count, sum(sizes))

        def views(flat: Tensor) -> list[Tensor]:
            return [
                part[..., : p.numel()].view(*flat.shape[:-1], *p.shape)
                for part, p in zip(flat.split(sizes, -1), named.values(), strict=True)
            ]

        homes = views(self._memory)
        self.shared = [
            SharedTensors(
                policy,
                {
                    p: home[:, i].unbind()
                    for p, home in zip(policy.parameters(), homes, strict=True)
                },
            )
            for i, policy in enumerate(policies)
        ]
        self._gradients = views(self._gradient)
        self._parameters: dict[str, Tensor] = dict(named)
        if count > 1:
            leaves = [home[0].detach().requires_grad_() for home in homes]
            self._parameters = dict(zip(named, leaves, strict=True))

        space = first.observation_space
        assert isinstance(space, spaces.Box)
        dtype = torch.uint8 if space.dtype == np.uint8 else torch.float32
        self._rollout = zeros(count, n_steps * n_envs, *space.shape, dtype=dtype)
        self._obs = zeros(count, n_envs, *space.shape, dtype=dtype)
        self._draws, self._choices = zeros(count, n_envs), zeros(3, count, n_envs)
        self._targets = zeros(6, count * n_steps * n_envs)
        self._picks: dict[int, Tensor] = {}
        self._settings = zeros(len(Hyperparameters._fields), count, 1, dtype=torch.float64)
        self._progress = zeros(2, count, 1, dtype=torch.float64)
        self._losses = zeros(count, len(Losses._fields))
        self._graphs = Graphs(first, uses)

    def act(
        self, step: int, obs: Sequence[np.ndarray], draws: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`Engine.act` for each policy."""
        if step == 0:
            self._graphs.refresh()
        self._draws.copy_(torch.from_numpy(draws))
        actions, values, log_probs = self._choose(obs)
        n_envs = draws.shape[1]
        self._rollout[:, step * n_envs : (step + 1) * n_envs] = self._obs
        return actions.astype(np.int64), values, log_probs

    def last_values(self, obs: Sequence[np.ndarray]) -> np.ndarray:
        """Each policy's values of one observation for each of its envs."""
        return self._choose(obs)[1]

    def values(self, index: int, obs: np.ndarray, envs: object = None) -> np.ndarray:
        """One policy's values of any number of observations."""
        self._set_training(False)
        return self.shared[index].hooks.values(obs)

    def observations(self, index: int, steps: int) -> np.ndarray:
        return self._rollout[index, : steps * self._obs.shape[1]].numpy(force=True).copy()

    def update(
        self,
        buffers: Sequence[RolloutBuffer],
        orders: np.ndarray,
        form: UpdateForm,
        settings: Sequence[Hyperparameters[float]],
    ) -> list[np.ndarray]:
        """`Engine.update` for each policy."""
        count, epochs, size = orders.shape
        targets = [
            np.concatenate([getattr(buffer, name).ravel() for buffer in buffers])
            for name in ("actions", "log_probs", "values", "advantages", "returns", "advice")
        ]
        self._targets.copy_(torch.from_numpy(np.array(targets, np.float32)))
        self._settings.copy_(torch.from_numpy(np.array(settings).T[..., None]))
        progress = [[tensors.steps[0] for tensors in self.shared], [1.0] * count]
        self._progress.copy_(torch.from_numpy(np.array(progress)[..., None]))
        rows = torch.from_numpy(orders + size * np.arange(count)[:, None, None])
        rows = rows.to(self._obs.device)
        may_stop = all(math.isfinite(each.max_kl) for each in settings)

        self._set_training(True)
        self._graphs.refresh()
        history, written = [], [self._memory, self._gradient, self._progress, self._losses]
        for epoch in range(epochs):
            for batch in rows[:, epoch].split(form.batch_size, 1):
                width = batch.shape[1]
                if width not in self._picks:
                    self._picks[width] = batch.new_zeros(batch.shape)
                picks = self._picks[width].copy_(batch)
                self._graphs.run((form, width), partial(self._train_on, picks, form), written)
                history.append(self._losses.clone())
            if may_stop and not self._progress[1].any():
                break

        histories = []
        steps = self._progress[0, :, 0].tolist()
        for tensors, after, losses in zip(
            self.shared, steps, torch.stack(history, 1).numpy(force=True), strict=True
        ):
            # The minibatch that passes `max_kl` is reported, but takes no step.
            histories.append(losses[: int(after - tensors.steps[0]) + 1])
            tensors.steps[:] = after
        return histories

    def _set_training(self, training: bool) -> None:
        for tensors in self.shared:
            if tensors.policy.training != training:
                tensors.policy.set_training_mode(training)

    def _forward(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        if len(obs) == 1:
            logits, values = self._network(obs[0])
            return logits[None], values[None]
        # A shared extractor is one module under three names. Tying would swap it three times over.
        network = partial(torch.func.functional_call, self._network, tie_weights=False)
        return torch.vmap(network, randomness="different")(self._parameters, obs)

    def _choose(self, obs: Sequence[np.ndarray]) -> np.ndarray:
        self._obs.copy_(torch.from_numpy(np.stack(obs)))
        self._set_training(False)
        if any(each.hooks.on_forward() for each in self.shared):  # Added within this rollout.
            chosen = [each.hooks.choices(its) for each, its in zip(self.shared, obs, strict=True)]
            return np.stack(chosen, 1, dtype=np.float32)
        self._graphs.run("choose", self._sample, [self._choices])
        return self._choices.numpy(force=True).copy()

    @torch.no_grad()
    def _sample(self) -> None:
        logits, values = self._forward(self._obs)
        actions, log_probs = torch_ops.sample(logits, self._draws)
        torch.stack([actions.float(), values, log_probs], out=self._choices)

    def _train_on(self, picks: Tensor, form: UpdateForm) -> None:
        settings = Hyperparameters(*self._settings)
        obs = self._rollout.flatten(0, 1).index_select(0, picks.flatten())
        logits, values = self._forward(obs.unflatten(0, picks.shape))
        losses = torch_ops.losses(logits, values, self._targets[:, picks], form, settings)
        gradients = torch.autograd.grad(
            losses.total.sum(), list(self._parameters.values()), materialize_grads=True
        )
        with torch.no_grad():
            for home, gradient in zip(self._gradients, gradients, strict=True):
                home.copy_(gradient)
            torch.cat(losses, 1, out=self._losses)
            steps, active = self._progress
            active.masked_fill_(losses.approx_kl > settings.max_kl, 0)
            adam = self.shared[0].adam
            torch_ops.descend(self._memory, self._gradient, steps, active, adam, settings)


class TorchEngine:
    """An `Engine` that is a `PolicyStack` of one `policy`, with the same other arguments."""

    def __init__(
        self, policy: ActorCriticPolicy, n_steps: int, n_envs: int, use: GraphUse | None = None
    ) -> None:
        self._stack = PolicyStack([policy], n_steps, n_envs, [use or GraphUse()])
        self.shared = self._stack.shared[0]

    def act(
        self, step: int, obs: np.ndarray, draws: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        actions, values, log_probs = self._stack.act(step, [obs], draws[None])
        return actions[0], values[0], log_probs[0]

    def values(self, obs: np.ndarray, envs: Sequence[int] | None = None) -> np.ndarray:
        return self._stack.values(0, obs)

    def observations(self, steps: int) -> np.ndarray:
        return self._stack.observations(0, steps)

    def update(
        self,
        buffer: RolloutBuffer,
        orders: np.ndarray,
        form: UpdateForm,
        settings: Hyperparameters[float],
    ) -> np.ndarray:
        return self._stack.update([buffer], orders[None], form, [settings])[0]
