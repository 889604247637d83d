"""A discount that starts low, where shaping is felt, and ends at γ, where it is harmless."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator

from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.vec_env import VecEnv, VecMonitor, VecNormalize

from llmguide.arguments import number, whole
from llmguide.core import InputError
from llmguide.training.recipes import LATEST_SHARE, RISE_STEPS, START_DISCOUNT

_REWARD_CHANGERS = ("ClipReward", "ClipRewardEnv", "NormalizeReward", "TransformReward")


class RisingDiscount(BaseCallback):
    """Raises PPO's or A2C's discount from `start` to the model's own γ, in a straight line.

    Until it gets there, the shaping adds a real reward of (γ − discount)·Φ(s′). From then on the
    objective is the task's again. This follows Heuristic-Guided RL (Cheng, Kolobov and
    Swaminathan, 2021).

    Args:
        start: The discount at the first step, from 0 to 1.
        steps: The steps that the rise takes. In a short run it takes 80% of the run instead.
    """

    def __init__(self, start: float = START_DISCOUNT, steps: int = RISE_STEPS) -> None:
        super().__init__()
        self._start = number("start", start, 0, 1)
        self._steps = whole("steps", steps, 1, 10**15)
        self._learner: OnPolicyAlgorithm | None = None
        self._final = self._risen = 0.0

    def _on_training_start(self) -> None:
        if not isinstance(self.model, OnPolicyAlgorithm):
            raise InputError(f"RisingDiscount is for PPO and A2C, not {type(self.model).__name__}.")
        if self._learner is not self.model:
            self._learner, self._final, self._risen = self.model, self.model.gamma, 0.0
        for hazard in _hazards(self.training_env, self._final):
            warnings.warn(hazard, stacklevel=2)

    def _on_rollout_start(self) -> None:
        model = self._learner
        assert model is not None
        rise = min(self._steps, LATEST_SHARE * model._total_timesteps)
        reached = model.num_timesteps + model.n_steps * model.n_envs
        self._risen = min(max(self._risen, reached / rise), 1)
        self._set(self._final - (1 - self._risen) * max(self._final - self._start, 0))
        self.logger.record("train/discount", model.gamma)

    def _on_step(self) -> bool:
        return True

    def _on_training_end(self) -> None:
        self._set(self._final)

    def _set(self, discount: float) -> None:
        model = self._learner
        assert model is not None
        model.gamma = model.rollout_buffer.gamma = discount
        if hasattr(model, "discount_rise"):  # llmguide's learners save it in their checkpoints.
            model.discount_rise = (self._final, self._risen, discount)


class ResumedDiscount(RisingDiscount):
    """The default rise, from where the model's `discount_rise` says that it stood."""

    def _on_training_start(self) -> None:
        final, risen, last = vars(self.model).get("discount_rise") or (0.0, 0.0, None)
        if isinstance(self.model, OnPolicyAlgorithm) and self.model.gamma == last:
            self.model.gamma = final
        super()._on_training_start()
        self._risen = risen


def _hazards(venv: VecEnv, gamma: float) -> Iterator[str]:
    """What lies between the shaping and the learner, and spoils the one or the other's logs."""
    if not venv.has_attr("shaping_gamma"):
        return
    shaped_with = venv.get_attr("shaping_gamma", 0)[0]
    if not math.isclose(shaped_with, gamma):
        yield (
            f"The model's gamma is {gamma}, but the env is shaped with gamma={shaped_with}, so the "
            "shaping can change the optimal policy. Give both the same gamma. For a checkpoint "
            f"that was saved while the discount rose, use load(..., gamma={shaped_with})."
        )
    for layer in _outer_layers(venv):
        name = type(layer).__name__
        if name in _REWARD_CHANGERS or (isinstance(layer, VecNormalize) and layer.norm_reward):
            fix = "Pass norm_reward=False" if isinstance(layer, VecNormalize) else "Remove it"
            yield (
                f"{name} clips or normalises the shaped rewards, which then no longer cancel, and "
                f"can change the optimal policy. {fix}."
            )
        elif isinstance(layer, Monitor | VecMonitor) and layer.results_writer is not None:
            yield (
                f"This {name} sits outside the shaping, so its CSV file will hold shaped returns. "
                "Put it inside: llmguide.wrap(Monitor(env, filename))."
            )


def _outer_layers(layer: object) -> Iterator[object]:
    """The wrappers around the first env's shaping, as far as they are in this process."""
    while layer is not None:
        own = vars(layer)
        if "shaping_gamma" in own and "envs" not in own:
            return
        yield layer
        layer = own["envs"][0] if "envs" in own else own.get("venv", own.get("env"))
