"""A learner's task: the envs that it plays in, and what guides, judges and measures it there."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from functools import partial

import gymnasium as gym

from llmguide.core import EnvSource, Planner, SuccessSpec
from llmguide.models.options import AskingKeywords
from llmguide.planners.factory import NamedPlanner
from llmguide.planners.guide import Guide
from llmguide.roles.asking import ModelSpec
from llmguide.shaping.wrap import wrap
from llmguide.text.checks import check_task, is_shaped
from llmguide.text.episodes import Episode, play, text_env
from llmguide.text.evaluation import Evaluator
from llmguide.text.fingerprints import Fingerprint, fingerprint, steady
from llmguide.text.generation import Generated, generated
from llmguide.text.judges import PreferenceJudge
from llmguide.text.methods.base import method_named
from llmguide.text.settings import Settings

SIDE_BY_SIDE, _PLANS = 32, 200


class Arena:
    """With `from_plans` the planner makes the data, and otherwise it shapes the reward.

    Attributes:
        parts: The fingerprint of the env, and of the judge and the planner if they teach.
    """

    def __init__(
        self,
        env: EnvSource,
        algo: str,
        settings: Settings,
        planner: Planner | None,
        from_plans: bool,
        judge: ModelSpec,
        success: SuccessSpec,
        model_options: AskingKeywords,
    ) -> None:
        self._source, self._judge, self._success = env, judge, success
        self.envs = envs = [text_env(env) for _ in range(SIDE_BY_SIDE)]
        self.task, self._method = envs[0].unwrapped, method_named(algo)[1]
        check_task(algo, settings, envs[0], planner is not None, from_plans)
        self.guide, self._from_plans = None if planner is None else Guide(planner), from_plans
        self.shaped = planner is not None and not from_plans
        shape = partial(wrap, planner=self.guide, gamma=settings.gamma, success=success)
        self.play = partial(play, list(map(shape, envs)) if self.shaped else envs)
        self.prefer = PreferenceJudge(self.task, judge, **({} if judge is None else model_options))
        self._teachers: dict[str, object] = {}
        if self._method.compares:
            self._teachers["judge"] = self.prefer.source
        if self.shaped:
            named = isinstance(planner, NamedPlanner)
            self._teachers["planner"] = planner.name if named else planner  # type: ignore[union-attr]
        self.parts = self._fingerprint(envs) if self._method.learns else {}  # Before any is played.

    @property
    def policy_invariant(self) -> bool:
        unproven = is_shaped(self.envs[0]) and not self._method.shapeable
        return not (self._method.compares or _has_bonus(self.envs[0]) or unproven)

    def generated(self, count: int | None, own_rewards: bool = False) -> Generated:
        guide = self.guide if self._from_plans else None
        count = _PLANS if self._from_plans else count
        return generated(self._source, count, 0, guide, self._success, own_rewards)

    def score_against(self, data: Sequence[Episode]) -> None:
        """Make its `evaluator`, on whose scale the data scores 50."""
        if isinstance(data, Generated) and (is_shaped(self.envs[0]) or _has_bonus(self.envs[0])):
            data = self.generated(len(data), own_rewards=True)
        own_judge = self._judge is None
        compares = self._method.compares or not own_judge or hasattr(self.task, "prefer")
        prefer = self.prefer if compares else None
        self.evaluator = Evaluator(self._source, self.envs, data, prefer, own_judge, self._success)

    def drop_running_state(self) -> None:
        """From `parts`, what has changed as the learner worked."""
        with closing(text_env(self._source)) as fresh:
            self.parts = steady(self.parts, self._fingerprint([fresh]))

    def _fingerprint(self, unplayed: Sequence[gym.Env]) -> Fingerprint:
        found = steady(*(fingerprint("env", env) for env in unplayed))
        for name, teacher in self._teachers.items():
            found |= fingerprint(name, teacher)
        return found


def _has_bonus(env: gym.Env) -> bool:
    """Whether a role, or MEDIC's shaping, adds to its reward."""
    return env.has_wrapper_attr("policy_invariant") and not env.get_wrapper_attr("policy_invariant")
