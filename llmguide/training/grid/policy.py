"""The recurrent policy for grid levels. Saved models name its class, so that stays here."""

from __future__ import annotations

from typing import Any, NamedTuple, cast

import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from sb3_contrib.common.recurrent.type_aliases import RNNStates
from stable_baselines3.common.distributions import Distribution
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import MlpExtractor
from stable_baselines3.common.type_aliases import Schedule
from torch import Tensor, nn

from llmguide.arguments import flag, whole
from llmguide.core import InputError, Record
from llmguide.envs.grid.features import starts_with_a_view
from llmguide.training.fast.sparse import SparseRows
from llmguide.training.grid.cues import MOST_CUES, cue_count, write_inputs
from llmguide.training.grid.engine import MemoryEngine
from llmguide.training.grid.notes import NOTES, REACH

State = tuple[Tensor, ...]
"""The GRU's units, padded with zeros, and the notes. Each is of the shape (1, episodes, NOTES)."""


class _StateShape(NamedTuple):
    """What sb3-contrib asks of a policy's LSTM."""

    num_layers: int = 1
    hidden_size: int = NOTES


class GridMemoryPolicy(RecurrentActorCriticPolicy):
    """A policy with memory for the observations of `make` and `make_vec` on a grid level.

    It has two memories, and both are made from the episode's observations alone. One is a GRU,
    which is learned. The other is built in: *notes* of where the agent has been, what it saw there,
    and which clauses of the mission it has seen done. One layer reads the observation and the
    notes. Its output and the GRU's go to a small actor and a small value network.

    Args:
        observation_space: The space of the flat observations. SB3 passes it.
        action_space: The env's actions. SB3 passes it.
        lr_schedule: The learning rate by the share of training that is left. SB3 passes it.
        view_size: The side of the agent's view, which is the level's `agent_view_size`.
        width: The units of the first layer.
        memory_size: The units of the GRU.
        notes: With False it takes no notes, and so has the GRU alone to remember with.
        **kwargs: Those of SB3's `ActorCriticPolicy`, such as `net_arch`.
    """

    engine = MemoryEngine
    lstm_actor: Any

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        lr_schedule: Schedule,
        view_size: int = 7,
        width: int = 128,
        memory_size: int = 64,
        notes: bool = True,
        **kwargs: Any,
    ) -> None:
        self.view_size = whole("view_size", view_size, 3, REACH)
        self.width = whole("width", width, 1, 4096)
        self.memory_size = whole("memory_size", memory_size, 1, NOTES)
        self.notes = flag("notes", notes)
        if not (
            starts_with_a_view(observation_space, view_size)
            and isinstance(action_space, spaces.Discrete)
        ):
            raise InputError(
                f"GridMemoryPolicy needs a grid level from llmguide.make or make_vec, with a view "
                f"of {view_size}×{view_size} cells. This env has {observation_space} and "
                f'{action_space}. Set view_size in policy_kwargs, or use "MlpLstmPolicy".'
            )
        self.inputs = spaces.flatdim(observation_space) + self.notes * cue_count(view_size)
        if others := [name for name in kwargs if "lstm" in name or "extractor" in name]:
            raise InputError(
                f'GridMemoryPolicy takes no {others[0]}. Leave it out, or use "MlpLstmPolicy".'
            )
        kwargs = {"activation_fn": nn.ReLU, **kwargs}
        ActorCriticPolicy.__init__(self, observation_space, action_space, lr_schedule, **kwargs)
        self.lstm_actor, self.lstm_hidden_state_shape = _StateShape(), (1, 1, NOTES)

    def _build_mlp_extractor(self) -> None:
        self.table = nn.Parameter(0.05 * torch.randn(self.inputs, self.width))
        self.bias = nn.Parameter(torch.zeros(self.width))
        self.gru = nn.GRUCell(self.width, self.memory_size)
        size = self.width + self.memory_size
        self.mlp_extractor = MlpExtractor(size, self.net_arch, self.activation_fn, self.device)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in ("view_size", "width", "memory_size", "notes")}
        return super()._get_constructor_parameters() | own

    def write_inputs(
        self, obs: np.ndarray, notes: np.ndarray, rows: SparseRows, first: int
    ) -> None:
        """Bring `notes` up to date, and write what the first layer reads from row `first` on."""
        obs = np.ascontiguousarray(obs, np.float32)
        rows.reserve(first, len(obs) * (obs.shape[1] + MOST_CUES))
        write_inputs(obs, notes, self.view_size * self.notes, rows.arrays, first)

    def remember(self, obs: Tensor, state: State, starts: Tensor) -> tuple[Tensor, State]:
        """The features at each step of some sequences, which lie one after another in `obs`."""
        count = state[0].shape[1]
        steps = obs.reshape(count, -1, obs.shape[-1]).swapaxes(0, 1).numpy(force=True)
        starts = starts.reshape(count, -1).T != 0
        notes, rows = state[1][0].numpy(force=True).copy(), SparseRows(len(obs), self.inputs)
        for step, fresh in enumerate(starts.numpy(force=True)):
            notes[fresh] = 0
            self.write_inputs(steps[step], notes, rows, step * count)
        end = rows.starts[-1]
        columns, offsets, entries = (
            torch.as_tensor(each, device=self.device)
            for each in (rows.columns[:end].astype(np.int64), rows.starts[:-1], rows.entries[:end])
        )
        sums = nn.functional.embedding_bag(
            columns, self.table, offsets, mode="sum", per_sample_weights=entries
        )
        units, features = state[0][0, :, : self.memory_size], []
        for seen, fresh in zip((sums + self.bias).relu().split(count), starts, strict=True):
            units = self.gru(seen, units * ~fresh[:, None])
            features.append(torch.cat([seen, units], 1))
        padded = nn.functional.pad(units, (0, NOTES - self.memory_size))
        after = padded[None], torch.as_tensor(notes, device=self.device)[None]
        return torch.stack(features, 1).flatten(0, 1), after

    def input_step(self) -> Record:
        """For an export: the step of an encoding that gives what the first layer reads."""
        return {"kind": "cues", "view_size": self.view_size * self.notes, "size": self.inputs}

    def step_from_inputs(self, inputs: Tensor, units: Tensor) -> tuple[Distribution, State]:
        """For an export: one step, from those inputs and the GRU's units."""
        seen = (inputs @ self.table + self.bias).relu()
        units = self.gru(seen, units)
        actor = self.mlp_extractor.forward_actor(torch.cat([seen, units], 1))
        return self._get_action_dist_from_latent(actor), (units,)

    def _heads(self, features: Tensor) -> tuple[Distribution, Tensor]:
        actor, critic = self.mlp_extractor(features)
        return self._get_action_dist_from_latent(actor), self.value_net(critic)

    def forward(  # type: ignore[override]
        self,
        obs: Tensor,
        lstm_states: RNNStates,
        episode_starts: Tensor,
        deterministic: bool = False,
    ) -> tuple[Tensor, Tensor, Tensor, RNNStates]:
        features, state = self.remember(obs, lstm_states.pi, episode_starts)
        chances, values = self._heads(features)
        actions = chances.get_actions(deterministic)
        return actions, values, chances.log_prob(actions), RNNStates(state, state)

    def get_distribution(  # type: ignore[override]
        self, obs: Tensor, lstm_states: State, episode_starts: Tensor
    ) -> tuple[Distribution, State]:
        features, state = self.remember(obs, lstm_states, episode_starts)
        return self._get_action_dist_from_latent(self.mlp_extractor.forward_actor(features)), state

    def predict_values(  # type: ignore[override]
        self, obs: Tensor, lstm_states: State, episode_starts: Tensor
    ) -> Tensor:
        return self._heads(self.remember(obs, lstm_states, episode_starts)[0])[1]

    def evaluate_actions(  # type: ignore[override]
        self, obs: Tensor, actions: Tensor, lstm_states: RNNStates, episode_starts: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        chances, values = self._heads(self.remember(obs, lstm_states.pi, episode_starts)[0])
        return values, chances.log_prob(actions), cast(Tensor, chances.entropy())
