"""Tabular Q-learning as an algorithm. Its model is a `TabularQ`."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, cast

import gymnasium as gym

from llmguide.core import InputError, Record
from llmguide.training import search_spaces
from llmguide.training.on_policy import OnPolicyOptions
from llmguide.training.q_settings import QSettings
from llmguide.training.run import MODEL_FILE, Model, Run
from llmguide.training.saved import read_summary
from llmguide.training.spec import RunSpec
from llmguide.training.vector_algorithm import VectorAlgorithm

if TYPE_CHECKING:
    import torch
    from stable_baselines3.common.vec_env import VecEnv


class QAlgorithm(VectorAlgorithm):
    """It takes PPO's options, so that one arm serves both, and its discount does not rise."""

    options = OnPolicyOptions
    recipe = QSettings.defaults()
    space = search_spaces.Q

    def model_class(self) -> type[Model]:
        from llmguide.training.tabular import TabularQ

        return TabularQ

    def checked_settings(self, given: Mapping[str, object]) -> dict[str, object]:
        return dict(QSettings.of(super().checked_settings(given)))

    def check_spaces(self, venv: VecEnv) -> None:
        """`TabularQ` does."""

    def policy_for(self, policy: str, observations: gym.Space) -> str:
        return "mlp" if policy == "auto" else policy

    def load_model(self, run: Run, folder: Path) -> None:
        run.model.table = self.model_class().load(folder / MODEL_FILE, run.model.get_env()).table
        run.model.num_timesteps = read_summary(folder)["steps"]

    def why_not_continued(self, spec: RunSpec) -> str:
        return ""

    def saved_size(self, spec: RunSpec) -> None:
        """It depends on the states that the agent finds."""

    def model(self, spec: RunSpec, venv: VecEnv, policy: str, device: torch.device) -> Model:
        own = cast(OnPolicyOptions, spec.own)
        if own.imitation or own.policy not in ("auto", "mlp"):
            raise InputError("Tabular Q has no network, so leave out policy and imitation.")
        return self.model_class()(venv, spec.options["gamma"], spec.seed, **own.settings)

    def network(self, settings: Record) -> None:
        return None
