"""DQN and SAC as algorithms. Their models are `llmguide.DQN` and `llmguide.SAC`."""

from __future__ import annotations

import copy
import math
import re
from collections.abc import Mapping
from contextlib import closing
from typing import TYPE_CHECKING, cast

from gymnasium import spaces
from pydantic import Field

from llmguide.arguments import Flag, flag, number, whole
from llmguide.core import InputError
from llmguide.shaping.goal_envs import check_goal_env
from llmguide.training import search_spaces
from llmguide.training.guided_algorithm import GuidedAlgorithm, GuidedKeywords, GuidedOptions
from llmguide.training.learner_options import TrainingEnvOptions
from llmguide.training.replay_recipes import RECIPES
from llmguide.training.run import Model, Run
from llmguide.training.spec import RunSpec

if TYPE_CHECKING:
    import torch
    from stable_baselines3.common.vec_env import VecEnv

_LEAST_WHOLE = {
    "batch_size": 1,
    "buffer_size": 1,
    "gradient_steps": -1,
    "learning_starts": 0,
    "n_steps": 1,
    "target_update_interval": 1,
    "train_freq": 1,
}
_MOST = {
    "ent_coef": 1e6,
    "exploration_final_eps": 1,
    "exploration_fraction": 1e6,
    "exploration_initial_eps": 1,
    "learning_rate": 1e6,
    "max_grad_norm": math.inf,
    "tau": 1,
}
_FLAGS = {"optimize_memory_usage", "use_sde", "use_sde_at_warmup"}


class ReplayEnvOptions(TrainingEnvOptions):
    her: Flag = Field(
        False,
        description="For `dqn` and `sac` on a goal env: add hindsight replay. The policy then "
        "reads the env's own Dict observations.",
    )

    @property
    def flat(self) -> bool:
        return not self.her


class ReplayKeywords(GuidedKeywords, total=False):
    her: bool


class ReplayAlgorithm(GuidedAlgorithm):
    env_options = ReplayEnvOptions

    def checked_settings(self, given: Mapping[str, object]) -> dict[str, object]:
        settings = super().checked_settings(given)
        for name, value in given.items():
            label = f"{self.name}.{name}"
            if name == "train_freq" and isinstance(value, list | tuple):
                continue  # With its unit, which SB3 checks.
            if name == "ent_coef" and re.fullmatch(r"auto(_[\d.e-]+)?", str(value)):
                continue
            if name in _LEAST_WHOLE:
                settings[name] = whole(label, value, _LEAST_WHOLE[name], 10**9)
            elif name in _MOST and not callable(value):  # A schedule.
                settings[name] = number(label, value, 0, _MOST[name])
            elif name in _FLAGS:
                flag(label, value)
        return settings

    def check(self, spec: RunSpec) -> None:
        super().check(spec)
        envs, settings = _envs(spec), cast(GuidedOptions, spec.own).settings
        if envs.her and settings.get("n_steps", 1) != 1:
            raise InputError("Hindsight replay draws single steps. Leave out n_steps or her.")
        if not envs.her and hasattr(settings.get("replay_buffer_class"), "_sample_goals"):
            raise InputError("For hindsight replay, pass her=True too.")
        from llmguide.envs.sources import create

        with closing(create(spec.env, envs.goal)) as env:
            self.check_spaces(cast("VecEnv", env))
            if envs.her:
                check_goal_env(env.observation_space, env.has_wrapper_attr("compute_reward"))

    def model(self, spec: RunSpec, venv: VecEnv, policy: str, device: torch.device) -> Model:
        from stable_baselines3 import HerReplayBuffer

        own = cast(GuidedOptions, spec.own)
        # SB3 writes into the dicts that it is given.
        settings = {k: copy.copy(v) if isinstance(v, dict) else v for k, v in own.settings.items()}
        if isinstance(often := settings.get("train_freq"), list):
            settings["train_freq"] = tuple(often)
        if _envs(spec).her:
            settings.setdefault("replay_buffer_class", HerReplayBuffer)
        own = own.model_copy(update={"settings": settings})
        return super().model(spec.model_copy(update={"own": own}), venv, policy, device)

    def why_not_continued(self, spec: RunSpec) -> str:
        return "its schedules are spread over the whole run, and its replay buffer is not kept"

    def build(self, spec: RunSpec) -> Run:
        run = super().build(spec)
        run.model.learning_starts += run.model.num_timesteps  # The abstraction's are not stored.
        return run


class DQNAlgorithm(ReplayAlgorithm):
    recipe, space = RECIPES["dqn"], search_spaces.DQN
    action_spaces = (spaces.Discrete,)

    def model_class(self) -> type[Model]:
        from llmguide.training.replay_drop_in import DQN

        return DQN


class SACAlgorithm(ReplayAlgorithm):
    recipe, space = RECIPES["sac"], search_spaces.SAC
    action_spaces = (spaces.Box,)

    def model_class(self) -> type[Model]:
        from llmguide.training.replay_drop_in import SAC

        return SAC


def _envs(spec: RunSpec) -> ReplayEnvOptions:
    return cast(ReplayEnvOptions, spec.env_options)
