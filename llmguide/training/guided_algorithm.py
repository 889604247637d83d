"""What the algorithms share whose model is a `GuidedLearner`: the discount's schedule."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar, cast

from pydantic import Field

from llmguide.arguments import Number, Whole
from llmguide.training.curve import Curve
from llmguide.training.run import Run
from llmguide.training.vector_algorithm import LearnerKeywords, LearnerOptions, VectorAlgorithm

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
        return list(inspect.signature(self.model_class().__bases__[-1]).parameters)

    def callbacks(self, run: Run) -> list[BaseCallback]:
        from llmguide.training.discount import RisingDiscount

        own = cast(GuidedOptions, run.spec.own)
        # After any bonus, since it reads the rewards as the learner will store them.
        return [*super().callbacks(run), RisingDiscount(own.start_discount, own.rise_steps)]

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
