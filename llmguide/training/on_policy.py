"""PPO and A2C as algorithms. Their models are `llmguide.PPO` and `llmguide.A2C`."""

from __future__ import annotations

import math
import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, cast

from pydantic import Field

from llmguide.arguments import Number, flag, number, whole
from llmguide.core import InputError
from llmguide.env_options import POTENTIALS
from llmguide.planners.factory import is_none
from llmguide.training import search_spaces
from llmguide.training.guided_algorithm import GuidedAlgorithm, GuidedKeywords, GuidedOptions
from llmguide.training.recipes import AUTO, LATEST_SHARE, RECIPES, RESTING, RISE_STEPS
from llmguide.training.run import Model, Run
from llmguide.training.spec import RunSpec

if TYPE_CHECKING:
    from stable_baselines3.common.callbacks import BaseCallback

_OTHER_NUMBERS = {
    "clip_range_vf",
    "max_grad_norm",
    "rms_prop_eps",
    "target_kl",
    "vf_coef",
}
_FLAGS = {"adapt", "normalize_advantage", "use_rms_prop", "use_sde"}


class OnPolicyOptions(GuidedOptions):
    imitation: Number = Field(
        0.0,
        ge=0,
        le=1e6,
        description="With 1, the plan teaches as well: the loss also favours the plan's action, "
        "with this weight at first, and with none from 80% of the run on.",
    )


class OnPolicyKeywords(GuidedKeywords, total=False):
    imitation: float


class OnPolicyAlgorithm(GuidedAlgorithm):
    options = OnPolicyOptions
    trains_together = True

    def checked_settings(self, given: Mapping[str, object]) -> dict[str, object]:
        settings = super().checked_settings(given)
        for name, value in given.items():
            usual = self.recipe.get(name)
            unchecked = callable(value) or (usual == AUTO and value == AUTO)  # Or a schedule.
            kind = None if unchecked else type(RESTING.get(name, 1) if usual == AUTO else usual)
            if kind is int:
                settings[name] = whole(f"{self.name}.{name}", value, 1, 10**9)
            elif kind is float:
                least = -1e6 if name == "ent_coef" else 0
                settings[name] = number(f"{self.name}.{name}", value, least, 1e6)
            elif name in _OTHER_NUMBERS and not (value is None or callable(value)):
                settings[name] = number(f"{self.name}.{name}", value, 0, math.inf)
            elif name in _FLAGS and isinstance(value, str):  # "false" would count as true.
                flag(f"{self.name}.{name}", value)
        return settings

    def check(self, spec: RunSpec) -> None:
        super().check(spec)
        if is_none(spec.planner) and cast(OnPolicyOptions, spec.own).imitation:
            raise InputError("imitation needs a planner. Name one, such as 'search'.")

    def callbacks(self, run: Run) -> list[BaseCallback]:
        from llmguide.training.imitation import Imitation

        own = cast(OnPolicyOptions, run.spec.own)
        callbacks = super().callbacks(run)
        if own.imitation:
            fading = min(own.rise_steps or math.inf, LATEST_SHARE * run.spec.steps)
            callbacks.append(Imitation(own.imitation, fading, run.model.get_env()))
        return callbacks

    def why_not_continued(self, spec: RunSpec) -> str:
        own, has_potential = cast(OnPolicyOptions, spec.own), spec.options["shaping"] in POTENTIALS
        if has_potential and not is_none(spec.planner) and own.settings.get("adapt", True):
            return "the recipe lets its learning rate fall to zero at the end of the run"
        rise, gamma = own.rise_steps or RISE_STEPS, cast(float, spec.options["gamma"])
        if own.imitation and (own.rise_steps or math.inf) > LATEST_SHARE * spec.steps:
            return "its imitation faded over 80% of the shorter run. Set rise_steps below that"
        if (own.start_discount or 0) < gamma and rise > LATEST_SHARE * spec.steps:
            return "its discount rose over 80% of the shorter run. Set rise_steps below that"
        return ""

    def learn_under(self, runs: Sequence[Run], callbacks: list[list[BaseCallback]]) -> None:
        from llmguide.training.fast import learn_together

        models = [run.model for run in runs]
        if (
            len(runs) < 2
            or not self.trains_together
            or not all(
                m.device.type == "cuda" and m.path == "torch" and not m.num_timesteps
                for m in models
            )
        ):
            super().learn_under(runs, callbacks)
            return
        start = time.perf_counter()
        learn_together(models, runs[0].spec.steps, list(callbacks))
        for run in runs:
            run.seconds += time.perf_counter() - start


class PPOAlgorithm(OnPolicyAlgorithm):
    recipe, space = RECIPES["ppo"], search_spaces.PPO

    def model_class(self) -> type[Model]:
        from llmguide.training.drop_in import PPO

        return PPO


class A2CAlgorithm(OnPolicyAlgorithm):
    recipe, space = RECIPES["a2c"], search_spaces.A2C

    def model_class(self) -> type[Model]:
        from llmguide.training.drop_in import A2C

        return A2C
