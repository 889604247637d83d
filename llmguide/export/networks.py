"""A saved SB3 policy as one ONNX graph, from an observation and a state to a choice."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from stable_baselines3.common.policies import BaseModel
from stable_baselines3.common.save_util import load_from_zip_file
from torch import Tensor, nn
from torch.distributions import Bernoulli, Distribution

from llmguide.core import InputError, Record
from llmguide.masks import part_sizes

_TALKERS = ("torch", "torch.onnx", "onnx_ir", "onnxscript")


class SavedPolicy(nn.Module):
    """Its outputs are the logits, or else a mean and a standard deviation, and then its state.

    A policy that works part of its input out in NumPy has `input_step` and `step_from_inputs`.

    Attributes:
        keys: Those of a Dict observation, in the order of the inputs.
        steps: What it adds to the run's encoding.
    """

    def __init__(self, path: Path) -> None:
        super().__init__()
        data: Any
        data, weights, _ = load_from_zip_file(path, device="cpu")
        given = dict(data["policy_kwargs"]) | ({"use_sde": True} if data.get("use_sde") else {})
        seen, self._space = data["observation_space"], data["action_space"]
        with torch.random.fork_rng([]):
            self.policy: Any = data["policy_class"](seen, self._space, lambda _: 0.0, **given)
        self.policy.load_state_dict(weights["policy"])
        self.policy.set_training_mode(False)
        self.requires_grad_(False).eval()
        self._epsilon = data.get("exploration_final_eps", 0.0)
        self.keys = list(seen.spaces) if isinstance(seen, spaces.Dict) else []
        self.steps = [self.policy.input_step()] if hasattr(self.policy, "input_step") else []
        self._shapes = [(1, *each.shape) for each in (seen.values() if self.keys else [seen])]
        if self.steps:
            self._shapes = [(1, self.steps[0]["size"]), (1, self.policy.memory_size)]
        elif isinstance(self.policy, RecurrentActorCriticPolicy):
            self._shapes += [self.policy.lstm_hidden_state_shape] * 2

    def actions(self) -> Record:
        space, scaled = self._space, bool(self.policy.squash_output)
        found = {"shape": list(space.shape), "dtype": str(space.dtype)}
        if not isinstance(space, spaces.Box):
            return {**found, "sizes": part_sizes(space)}
        bounds = {"low": space.low.ravel().tolist(), "high": space.high.ravel().tolist()}
        return {**found, **bounds, "scaled": scaled, "squashed": scaled and self._is_random}

    @property
    def _is_random(self) -> bool:
        actor = getattr(self.policy, "actor", None)
        return hasattr(self.policy, "get_distribution") or hasattr(actor, "get_action_dist_params")

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        count = len(self.keys) or 1
        obs = dict(zip(self.keys, inputs, strict=False)) if self.keys else inputs[0]
        if not self._is_random:
            return self._around(self.policy._predict(obs, deterministic=True).flatten())
        chances, state = self._distribution(obs, inputs[count:])
        parts = getattr(chances, "distributions", None) or chances.distribution
        if isinstance(self._space, spaces.Box):
            return parts.loc[0], parts.scale[0], *state
        if isinstance(parts, Bernoulli):
            return torch.stack([0 * parts.logits[0], parts.logits[0]], 1).flatten(), *state
        return torch.cat(
            [e.logits[0] for e in (parts if isinstance(parts, list) else [parts])]
        ), *state

    def _distribution(self, obs: Any, state: tuple[Tensor, ...]) -> tuple[Any, tuple[Tensor, ...]]:
        policy = self.policy
        if self.steps:
            return policy.step_from_inputs(obs, *state)
        if state:  # sb3-contrib's own way branches on the episodes' starts, which a graph cannot.
            features = BaseModel.extract_features(policy, obs, policy.pi_features_extractor)
            outputs, state = policy.lstm_actor(features[None], state)
            latent = policy.mlp_extractor.forward_actor(outputs[0])
            return policy._get_action_dist_from_latent(latent), state
        if hasattr(policy, "get_distribution"):
            return policy.get_distribution(obs), ()
        mean, log_std, more = policy.actor.get_action_dist_params(obs)
        return policy.actor.action_dist.proba_distribution(mean, log_std, **more), ()

    def _around(self, action: Tensor) -> tuple[Tensor, ...]:
        """For a policy with one best action. DQN keeps its last rate of exploration."""
        if isinstance(self._space, spaces.Box):
            return action, 0 * action
        best = (torch.arange(count := int(self._space.n)) == action).float()
        return (((1 - self._epsilon) * best + self._epsilon / count).log(),)

    def write(self, path: Path) -> None:
        inputs = tuple(torch.zeros(shape) for shape in self._shapes)
        try:
            with _tracing():
                self(*inputs)  # So that what a policy caches is no traced value.
                program: Any = torch.onnx.export(self, inputs, dynamo=True, verbose=False)
        except Exception as error:  # The exporter has many types, and so may a user's policy.
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            raise InputError(
                f"torch cannot write this {type(self.policy).__name__} as an ONNX graph "
                f"({cause:.200}). Its forward pass must use torch alone, with no branch on a value."
            ) from error
        for node in program.model.graph:  # They hold paths of this machine's.
            node.metadata_props.clear()
        program.save(path, external_data=False)

    def check(self, exported: Any) -> None:
        """That `exported`, with no steps but this one's own, does as SB3's `predict` does."""
        space, state = self.policy.observation_space, None
        space.seed(0)
        for _ in range(3):
            obs = space.sample()
            obs = (obs > 0.9).astype(obs.dtype) if self.steps else obs
            wanted, state = self.policy.predict(obs, state, deterministic=True)
            action = exported.act(obs, None, deterministic=True)
            if isinstance(self._space, spaces.Box):
                same = np.allclose(action, wanted, rtol=1e-3, atol=1e-3)
            else:  # Rounding can part two actions that tie.
                sizes, chances = np.array(part_sizes(self._space)), exported.probabilities
                firsts = np.cumsum(sizes) - sizes
                ours, theirs = (chances[firsts + np.ravel(e).astype(int)] for e in (action, wanted))
                same = np.allclose(ours, theirs, atol=1e-4)
            if not same:
                raise InputError(
                    f"This {type(self.policy).__name__} does not act as its exported graph does, "
                    "so nothing was written. Its predict must follow its get_distribution."
                )


@contextmanager
def _tracing() -> Iterator[None]:
    """A distribution's checks branch on values, and the exporter talks of its affairs."""
    validates = Distribution._validate_args
    loggers = {each: each.level for each in map(logging.getLogger, _TALKERS)}
    Distribution.set_default_validate_args(False)
    try:
        for each in loggers:
            each.setLevel(logging.CRITICAL)
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            yield
    finally:
        Distribution.set_default_validate_args(validates)
        for each, level in loggers.items():
            each.setLevel(level)
