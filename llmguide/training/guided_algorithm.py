"""What the algorithms share whose model is a `GuidedLearner`: the discount's schedule."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, cast

from pydantic import Field

from llmguide.arguments import Number, Whole
from llmguide.training.curve import Curve
from llmguide.training.learner_options import LearnerKeywords, LearnerOptions
from llmguide.training.run import Run
from llmguide.training.vector_algorithm import VectorAlgorithm

if TYPE_CHECKING:
    from stable_baselines3.common.callbacks import BaseCallback


class GuidedOptions(LearnerOptions):
    start_discount: Number | None = Field(
        None,
        ge=0,
        le=1,
        description="The learner's first discount, which rises to `gamma`. Left out, the recipe "
        "chooses it.",
    )
    rise_steps: Whole | None = Field(
        None,
        ge=1,
        le=10**15,
        description="The most steps that the rise takes. It never takes more than 80% of the run.",
    )


class GuidedKeywords(LearnerKeywords, total=False):
    start_discount: float
    rise_steps: int


class GuidedAlgorithm(VectorAlgorithm):
    options: ClassVar[type[GuidedOptions]] = GuidedOptions

    def setting_names(self) -> list[str]:
        """Those of SB3's class, to which ours passes them on."""
        kinds = self.model_class().__mro__  # A user's class may come first.
        ours = next(kind for kind in kinds if kind.__module__.startswith("llmguide."))
        named = (inspect.signature(k).parameters for k in (ours.__bases__[-1], kinds[0]))
        plain = (name for each in named for name in each if name not in ("args", "kwargs"))
        return list(dict.fromkeys(plain))

    def callbacks(self, run: Run) -> list[BaseCallback]:
        from llmguide.training.discount import RisingDiscount

        own = cast(GuidedOptions, run.spec.own)
        # After any bonus, since it reads the rewards as the learner will store them.
        return [*super().callbacks(run), RisingDiscount(own.start_discount, own.rise_steps)]

    def load_model(self, run: Run, folder: Path) -> None:
        from llmguide.training.discount import RisingDiscount

        super().load_model(run, folder)
        for callback in run.callbacks:
            if isinstance(callback, RisingDiscount):
                callback._go_on_with(run.model)

    def learn(
        self, runs: Sequence[Run], curves: Sequence[Curve] = (), progress: bool = False
    ) -> None:
        from llmguide.training.discount import RisingDiscount, rollout_size

        # A run with a curve ends at its budget, so its last whole rollout must have γ already.
        for run in runs if curves else ():
            model, steps = run.model, run.spec.steps
            last = steps - (steps - model.num_timesteps) % rollout_size(model)
            for callback in run.callbacks:
                if isinstance(callback, RisingDiscount):
                    callback._end_by(last)
        super().learn(runs, curves, progress)
