"""`llmguide.RecurrentPPO`, on sb3-contrib's class."""

from __future__ import annotations

from collections.abc import Mapping
from copy import deepcopy
from typing import Any, ClassVar

import numpy as np
import sb3_contrib
import torch
from gymnasium import spaces
from sb3_contrib.common.recurrent.buffers import RecurrentRolloutBuffer
from sb3_contrib.common.recurrent.type_aliases import RNNStates
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv

from llmguide.core import InputError
from llmguide.training.fast.buffer import LeanBuffer
from llmguide.training.fast.clipped import ClippedLearner
from llmguide.training.fast.engine import Engine, UpdateForm
from llmguide.training.fast.hooks import Hooks
from llmguide.training.fast.shared_tensors import has_plain_optimiser
from llmguide.training.recipes import GRID_MEMORY, GRID_MEMORY_ROLLOUT, MEMORY
from llmguide.training.rollout_learner import OnPolicyRecipe

LONGEST_SEQUENCE = 16
"""An engine's gradient goes back through at most so many steps."""


class _LeanRecurrentBuffer(LeanBuffer, RecurrentRolloutBuffer):  # type: ignore[misc]
    pass


class RecurrentPPO(OnPolicyRecipe, ClippedLearner, sb3_contrib.RecurrentPPO):
    """sb3-contrib's PPO with an LSTM, with the recipe of `llmguide.PPO`.

    It takes the arguments of sb3-contrib's class, and saves files that that class loads. It adds
    the shaping itself, and `ep_rew_mean` is the task's own return.

    Args:
        policy: A recurrent policy class, such as `GridMemoryPolicy`, or the name of one, such as
            "MlpLstmPolicy". The names of PPO's policies stand for their recurrent forms.
        env: An env from `wrap` or `make`, or a vector env of them.
        *args: sb3-contrib's other arguments, in its order.
        adapt: As in `llmguide.PPO`.
        **kwargs: sb3-contrib's other arguments, by name. One that you pass replaces the recipe's.
            The defaults are those of `llmguide.PPO`, and `policy_kwargs` gives LSTMs of 64 units.
            `GridMemoryPolicy` has longer rollouts, and trains with compiled code.
    """

    _algo = "ppo"
    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        spelled: policy
        for name, policy in sb3_contrib.RecurrentPPO.policy_aliases.items()
        for spelled in (name, name.replace("Lstm", ""))
    }

    _last_lstm_states: Any
    sample: Any = None
    """It would need the state of each episode."""

    @property
    def path(self) -> str:
        """The code that would train this model as it stands: "compiled" or "stock"."""
        policy: Any = self.policy
        lean = type(self.rollout_buffer) is _LeanRecurrentBuffer
        plain = lean and has_plain_optimiser(policy) and not Hooks(policy).anywhere()
        return "compiled" if plain and policy.engine.can_run(policy) else "stock"

    @property
    def follows_success(self) -> bool:
        """Not for the policy for grids. In a maze a failure takes far longer than a success, so
        most episodes succeed while most steps still need the short discount."""
        return not hasattr(self.policy, "engine")

    def _recipe(self, env: GymEnv | str, given: Mapping[str, Any]) -> dict[str, Any]:
        own = {} if hasattr(given["policy"], "engine") else deepcopy(MEMORY)
        return super()._recipe(env, given) | own

    def _fixed(self, arguments: Mapping[str, Any]) -> dict[str, float]:
        if not hasattr(arguments["policy"], "engine"):
            return super()._fixed(arguments)
        each = GRID_MEMORY_ROLLOUT // getattr(arguments["env"], "num_envs", 1)
        return {"n_steps": LONGEST_SEQUENCE * max(each // LONGEST_SEQUENCE, 1), **GRID_MEMORY}

    def _setup_model(self) -> None:
        super()._setup_model()
        if hasattr(self.policy, "engine"):
            self.rollout_buffer.__class__ = _LeanRecurrentBuffer

    def train(self) -> None:
        if isinstance(self.action_space, spaces.MultiBinary):  # sb3-contrib leaves them as bytes.
            self.rollout_buffer.actions = self.rollout_buffer.actions.astype(np.float32)
        super().train()

    def _make_engine(self) -> Engine | None:
        return self.policy.engine(self) if self.path == "compiled" else None  # type: ignore[operator]

    def collect_rollouts(self, *args: Any, **kwargs: Any) -> bool:
        if hasattr(self.policy, "engine"):  # It changes them in place, and has one memory.
            if getattr(self.get_vec_normalize_env(), "norm_obs", False):
                raise InputError(
                    f"{type(self.policy).__name__} must see the observations as they are. Give "
                    "VecNormalize norm_obs=False."
                )
            self._first_states = states = self._last_lstm_states
            own = tuple(part.clone() for part in states.pi)
            self._last_lstm_states = RNNStates(own, own)
        return super().collect_rollouts(*args, **kwargs)

    @torch.no_grad()
    def _hand_over_rollout(self) -> None:
        """sb3-contrib's update needs the state at each step, which an engine does not keep."""
        buffer: Any = self.rollout_buffer
        states, found = self._first_states, []
        for obs, starts in zip(buffer.observations, buffer.episode_starts, strict=True):
            found.append(torch.stack(states.pi))
            states = self.policy(torch.as_tensor(obs), states, torch.as_tensor(starts))[3]
        units, notes = torch.stack(found, 1).numpy()
        buffer.hidden_states_pi = buffer.hidden_states_vf = units
        buffer.cell_states_pi = buffer.cell_states_vf = notes

    def _sequence_length(self) -> int:
        longest = min(LONGEST_SEQUENCE, self.batch_size or LONGEST_SEQUENCE)
        return max(length for length in range(1, longest + 1) if not self.n_steps % length)

    def _update_form(self) -> UpdateForm:
        form, length = super()._update_form(), self._sequence_length()
        return form._replace(batch_size=form.batch_size // length * length)

    def _orders(self, form: UpdateForm) -> np.ndarray:
        """The first row of each sequence, in each epoch. Stalled steps count like any others."""
        length = self._sequence_length()
        firsts = (
            np.arange(self.n_steps * self.n_envs).reshape(-1, length, self.n_envs)[:, 0].ravel()
        )
        return np.stack([self._rng.permutation(firsts) for _ in range(form.epochs)])

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_first_states"]
