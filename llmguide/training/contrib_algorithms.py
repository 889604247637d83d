"""Recurrent and maskable PPO as algorithms."""

from __future__ import annotations

from pathlib import Path
from typing import cast

import gymnasium as gym
from gymnasium import spaces

from llmguide.core import InputError
from llmguide.env_options import VectorOptions
from llmguide.masks import KEY, MaskReader
from llmguide.models.stored import Stored
from llmguide.training.on_policy import OnPolicyOptions, PPOAlgorithm
from llmguide.training.recipes import MEMORY
from llmguide.training.run import Model, Run
from llmguide.training.spec import RunSpec


class _ContribAlgorithm(PPOAlgorithm):
    trains_together = False
    packages = (*PPOAlgorithm.packages, "sb3-contrib")

    def check(self, spec: RunSpec) -> None:
        if cast(OnPolicyOptions, spec.own).imitation:
            raise InputError(f"imitation is for ppo and a2c, not {self.name}. Leave it out.")
        super().check(spec)


class RecurrentAlgorithm(_ContribAlgorithm):
    """A grid's flat observation holds the mission, so the stock policy reads it."""

    recipe = {**PPOAlgorithm.recipe, **MEMORY}  # noqa: RUF012

    def model_class(self) -> type[Model]:
        from llmguide.training.contrib import RecurrentPPO

        return RecurrentPPO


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
