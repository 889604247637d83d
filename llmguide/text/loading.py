"""`load`, which gives a saved agent back."""

from __future__ import annotations

from typing import Unpack

from llmguide.core import EnvSource, SuccessSpec
from llmguide.models.options import AskingKeywords
from llmguide.options import takes
from llmguide.planners.factory import PlannerSpec
from llmguide.roles.asking import ModelSpec
from llmguide.text.data import DataSource
from llmguide.text.learner import Folder, Learner
from llmguide.text.saved import SavedAgent
from llmguide.text.settings import SettingKeywords, Settings


@takes(Settings)
def load(
    folder: Folder,
    *,
    data: DataSource | int | None = None,
    env: EnvSource | None = None,
    algo: str | None = None,
    planner: PlannerSpec = None,
    judge: ModelSpec = None,
    success: SuccessSpec = None,
    seed: int = 0,
    device: str = "auto",
    model_options: AskingKeywords | None = None,
    **settings: Unpack[SettingKeywords],
) -> Learner:
    """A saved agent. It replies with no data and no env, and learns on from those that you give it.

    With `data` or another `algo`, its `steps` count from 0 again. Settings that are left out
    stay as they were, but for those that follow the data.

    Args:
        folder: One that `Learner.save` or `learn` wrote to.
        data: New data to learn from, as in `Learner`.
        env: A task to evaluate it in, or for an online algorithm to learn in.
        algo: How it is to learn on. Left out, it is the one that it learned by.
        planner: As in `Learner`.
        judge: As in `Learner`.
        success: As in `Learner`.
        seed: Of its replies, and of the batches and episodes from here on.
        device: As in `Learner`.
        model_options: As in `Learner`.
        **settings: As in `Learner`.
    """
    saved = SavedAgent(folder)
    return Learner(
        env,
        algo or saved.algo,
        data=data,
        start=saved,
        planner=planner,
        judge=judge,
        success=success,
        seed=seed,
        device=device,
        model_options=model_options,
        **settings,
    )
