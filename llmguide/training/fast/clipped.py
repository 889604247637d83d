"""What an update is for PPO, with or without a memory."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from llmguide.training.fast.engine import Hyperparameters, Losses, UpdateForm
from llmguide.training.fast.learner import FastLearner


class ClippedLearner(FastLearner):
    """It comes before SB3's or sb3-contrib's PPO among the bases, which sets these attributes."""

    batch_size: Any
    n_epochs: int
    normalize_advantage: bool
    clip_range: Any
    clip_range_vf: Any
    target_kl: float | None

    def _update_form(self) -> UpdateForm:
        size = self.rollout_buffer.values.size
        batch_size = min(int(self.batch_size or size), size)
        normalize, epochs = bool(self.normalize_advantage), int(self.n_epochs)
        return UpdateForm(True, normalize, batch_size, epochs, self._barrier)

    def _limits(self) -> tuple[float, float, float]:
        clip_range, clip_range_vf = (
            float(schedule(self._current_progress_remaining)) if callable(schedule) else math.inf
            for schedule in (self.clip_range, self.clip_range_vf)
        )
        max_kl = math.inf if self.target_kl is None else 1.5 * float(self.target_kl)
        return clip_range, clip_range_vf, max_kl

    def _record(self, history: np.ndarray, settings: Hyperparameters[float]) -> None:
        per_epoch = math.ceil(self.rollout_buffer.values.size / self._update_form().batch_size)
        epochs = math.ceil(len(history) / per_epoch)
        self._n_updates += epochs
        mean, last = Losses(*history.mean(0).tolist()), Losses(*history[-1].tolist())
        last_epoch = Losses(*history[(epochs - 1) * per_epoch :].mean(0).tolist())
        if self.verbose >= 1 and last.approx_kl > settings.max_kl:
            print(f"Update ended in epoch {epochs}: KL {last.approx_kl:.3g} is past target_kl")

        record = self.logger.record
        record("train/entropy_loss", mean.entropy)
        record("train/policy_gradient_loss", mean.policy)
        record("train/value_loss", mean.value)
        record("train/approx_kl", last_epoch.approx_kl)
        record("train/clip_fraction", mean.clip_fraction)
        record("train/loss", last.total)
        record("train/explained_variance", self.rollout_buffer.explained_variance())
        record("train/n_updates", self._n_updates, exclude="tensorboard")
        record("train/clip_range", settings.clip_range)
        if self.clip_range_vf is not None:
            record("train/clip_range_vf", settings.clip_range_vf)
