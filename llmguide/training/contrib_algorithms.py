"""Recurrent and maskable PPO as algorithms."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, cast

import gymnasium as gym
from gymnasium import spaces
from pydantic import Field

from llmguide import registry
from llmguide.arguments import Whole
from llmguide.core import EnvSource
from llmguide.env_options import N_ENVS, VectorOptions
from llmguide.masks import KEY, MaskReader
from llmguide.models.stored import Stored
from llmguide.training.learner_options import TrainingEnvOptions
from llmguide.training.on_policy import OnPolicyOptions, PPOAlgorithm
from llmguide.training.recipes import GRID_MEMORY_ENVS
from llmguide.training.run import Model, Run
from llmguide.training.spec import RunSpec

if TYPE_CHECKING:
    import torch
    from stable_baselines3.common.vec_env import VecEnv


class _ContribAlgorithm(PPOAlgorithm):
    trains_together = False
    packages = (*PPOAlgorithm.packages, "sb3-contrib")


class RecurrentEnvOptions(TrainingEnvOptions):
    n_envs: Whole | None = Field(  # type: ignore[assignment]
        None,
        ge=1,
        le=2**16,
        description=f"How many envs run side by side. Left out, it is {GRID_MEMORY_ENVS} for the "
        f"policy that reads a grid's mission, and else {N_ENVS}.",
    )


class RecurrentAlgorithm(_ContribAlgorithm):
    """`policy="auto"` is `GridMemoryPolicy` wherever that can read the observations."""

    env_options = RecurrentEnvOptions

    def model_class(self) -> type[Model]:
        from llmguide.training.recurrent import RecurrentPPO

        return RecurrentPPO

    def model(self, spec: RunSpec, venv: VecEnv, policy: str, device: torch.device) -> Model:
        own, layout = cast(OnPolicyOptions, spec.own), getattr(venv, "layout", None)
        if _leaves_the_network(own) and layout and layout.is_one_view(venv.observation_space):
            given = cast(Mapping[str, object], own.settings.get("policy_kwargs") or {})
            settings = own.settings | {
                "policy_kwargs": {"view_size": layout.grid_shape[0], **given}
            }
            changes = {"policy": registry.load(registry.GRID_MEMORY), "settings": settings}
            spec = spec.model_copy(update={"own": own.model_copy(update=changes)})
        return super().model(spec, venv, policy, device)

    def build(self, spec: RunSpec) -> Run:
        envs, own = cast(RecurrentEnvOptions, spec.env_options), cast(OnPolicyOptions, spec.own)
        if envs.n_envs is None:
            usual = _leaves_the_network(own) and (envs.view, envs.frames) == ("agent", 1)
            count = GRID_MEMORY_ENVS if usual and _has_mission(spec.env) else N_ENVS
            spec = spec.model_copy(
                update={"env_options": envs.model_copy(update={"n_envs": count})}
            )
        run = super().build(spec)
        if own.policy == "auto" and hasattr(run.model.policy, "engine"):
            run.settings["policy"] = "memory"
        return run

    def stored(self, spec: RunSpec, env: gym.Env, folder: Path) -> Stored:
        """Only the training env, with all its wrappers, can tell what "auto" is."""
        stored = super().stored(spec, env, folder)
        if cast(OnPolicyOptions, spec.own).policy != "auto":
            return stored
        options = stored.values["options"]
        values = {"options": options | {"policy": "auto"}, "network": options["policy"]}
        return stored._replace(values={**stored.values, **values})


def _leaves_the_network(own: OnPolicyOptions) -> bool:
    """Whoever sets an LSTM's arguments, or an extractor's, has chosen sb3-contrib's policy."""
    given = cast(Mapping[str, object], own.settings.get("policy_kwargs") or {})
    return own.policy == "auto" and not any("lstm" in name or "extractor" in name for name in given)


def _has_mission(source: EnvSource) -> bool:
    from llmguide.envs.sources import create

    with closing(create(source)) as env:
        return (
            isinstance(env.observation_space, spaces.Dict)
            and "mission" in env.observation_space.spaces
        )


class MaskableAlgorithm(_ContribAlgorithm):
    reads_masks = True
    action_spaces = (spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)

    def model_class(self) -> type[Model]:
        from llmguide.training.contrib import MaskablePPO

        return MaskablePPO

    def build(self, spec: RunSpec) -> Run:
        from llmguide.training.acting import mask_source

        run = super().build(spec)
        # The user's own function may have built the env with them.
        run.settings["masks"] = source = mask_source(run.model.get_env())
        run.settings["policy_invariant"] &= source == "env"
        return run

    def stored(self, spec: RunSpec, env: gym.Env, folder: Path) -> Stored:
        """A study learns of an env with no masks here, before any of its runs starts."""
        from llmguide.shaping.wrapper import ShapedEnv

        stored, options = super().stored(spec, env, folder), cast(VectorOptions, spec.env_options)
        masked = ShapedEnv(env, None, masks=options.masks, abstraction=options.abstraction)
        reader = MaskReader(env.action_space, masked)
        info = masked.reset(seed=0)[1]
        reader.now(info, at_reset=True)
        if reader.giver is None and KEY not in info:
            _, _, terminated, truncated, info = masked.step(env.action_space.sample())
            reader.now(info, at_reset=terminated or truncated)
        return stored
