"""What the drop-in classes that learn from rollouts share: their defaults, and how they adapt."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar

import torch
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv

from llmguide.arguments import flag
from llmguide.training.adaptation import Adaptation
from llmguide.training.adapted_update import applied
from llmguide.training.guided import GuidedLearner, as_callbacks
from llmguide.training.imitation import imitating
from llmguide.training.networks import checksum, spread_first_layers
from llmguide.training.paying import adds_potential
from llmguide.training.recipes import (
    AUTO,
    CONTINUOUS_ROLLOUTS,
    MINIBATCH,
    RECIPES,
    RESTING,
    ROLLOUTS,
)

_MINIBATCHES, _LEAST_STEPS = 2, 4


class OnPolicyRecipe(GuidedLearner, OnPolicyAlgorithm):
    """It comes before one of SB3's or sb3-contrib's classes among the bases."""

    _algo: ClassVar[str]
    adapt = False
    auto_settings: tuple[str, ...] = ()
    adapted: Mapping[str, float] = {}
    """These three are plain values, so SB3 saves them. A model that lacks them adapts nothing."""
    _adaptation: Adaptation | None = None
    _new_checksum: float | None = None
    _imitation = 0.0
    """The weight that `Imitation` has set for this rollout."""

    def __init__(
        self,
        policy: str | type[BasePolicy],
        env: GymEnv | str,
        *args: Any,
        adapt: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(policy, env, *args, **kwargs)
        if hasattr(self, "policy"):
            self.adapt = flag("adapt", adapt)

    def _recipe(self, env: GymEnv | str, given: Mapping[str, Any]) -> dict[str, Any]:
        return dict(RECIPES[self._algo])

    def _resolved(self, arguments: dict[str, Any]) -> dict[str, Any]:
        fixed = self._fixed(arguments)
        arguments |= {name: value for name, value in fixed.items() if arguments.get(name) == AUTO}
        auto = tuple(name for name in RESTING if arguments.get(name) == AUTO)
        if arguments.get("_init_setup_model", True):
            self.auto_settings = auto
        return arguments | {name: RESTING[name] for name in auto}

    def _fixed(self, arguments: Mapping[str, Any]) -> dict[str, float]:
        """What "auto" means where it does not move.

        A rollout has about the recipe's size with any number of envs, and whole minibatches.
        """
        env, n_steps = arguments["env"], arguments["n_steps"]
        envs = getattr(env, "num_envs", 1)
        each = _LEAST_STEPS * max(ROLLOUTS[self._algo] // envs // _LEAST_STEPS, 1)
        longer = self._algo == "ppo" and isinstance(getattr(env, "action_space", None), spaces.Box)
        return {
            "n_steps": each * (CONTINUOUS_ROLLOUTS if longer else 1),
            "batch_size": each * envs // _MINIBATCHES if n_steps == AUTO else MINIBATCH,
        }

    def _prepare_new_policy(self) -> None:
        torch.nn.init.zeros_(self.policy.value_net.weight)  # Random values would drown the shaping.
        self._new_checksum = checksum(self.policy)

    def _setup_model(self) -> None:
        # A checkpoint of method 1 holds the discount of its moment as `gamma`, and γ beside it.
        if rise := vars(self).pop("discount_rise", None):
            final, self.discount_risen, last = rise
            self.gamma = final if self.gamma == last else self.gamma
        super()._setup_model()

    def _init_callback(self, callback: Any, progress_bar: bool = False) -> BaseCallback:
        self._adaptation, paused = None, vars(self).pop("paused_adaptation", None)
        if self.adapt and self.env is not None and adds_potential(self.env, self.gamma):
            if self._new_checksum == checksum(self.policy):  # No one has trained or set it.
                spread_first_layers(self.policy, self._last_obs)
            self._adaptation = paused or Adaptation(self)
            callback = [self._adaptation, *as_callbacks(callback)]
        return super()._init_callback(callback, progress_bar)

    def train(self) -> None:
        with self._updating():
            super().train()

    @contextmanager
    def _updating(self) -> Iterator[None]:
        with imitating(self):
            if self._adaptation is None or (update := self._adaptation.update()) is None:
                yield
                return
            with applied(update, self, self.left_to_recipe()):
                yield
            self._adaptation.after_update()

    @property
    def follows_success(self) -> bool:
        """Whether success raises the discount, and a fall in it brings the best weights back."""
        return True

    def left_to_recipe(self) -> set[str]:
        """The settings that may adapt."""
        return {*filter(self._is_resting, self.auto_settings)}

    def _is_resting(self, name: str) -> bool:
        """A setting that was changed later, as by `load` or a callback, is the user's."""
        value = getattr(self, name)
        return (
            value(0) == value(1) == RESTING[name]
            if name == "clip_range"
            else value == RESTING[name]
        )

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_adaptation", "_imitation"]
