"""ELLM (Du et al., 2023, arXiv:2302.06692): a model suggests goals, and reaching one pays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Unpack

import gymnasium as gym
import numpy as np

from llmguide.arguments import number, whole
from llmguide.core import Completion, InputError
from llmguide.models import DEFAULT_MODEL
from llmguide.models.answers import answer_in
from llmguide.models.embedding import DEFAULT_EMBEDDER, Embedder, EmbedderSpec
from llmguide.models.options import AskingKeywords
from llmguide.models.records import digest
from llmguide.options import takes
from llmguide.planners.replies import phrases
from llmguide.roles.asking import ModelSpec, Question, Questioner, RoleOptions
from llmguide.roles.captions import Caption, Event, call
from llmguide.roles.prompts import TEXTS, fill
from llmguide.roles.rewards import RewardedEnv, RewardRole

Goals = Sequence[str] | Callable[[str], Sequence[str]]
_LONGEST_GOAL = 8


@takes(RoleOptions)
class ELLM(RewardRole):
    """A model suggests goals for the situation, and the agent is paid for reaching one.

    An event pays Δ = max cos(e(event), e(goal)) if Δ > `threshold`, once an episode for each goal.
    Here e is a sentence's embedding.

    **This reward can change the optimal policy.** The goals are those suggested for the caption
    before the step. The agent does not see them, so the model is asked only once an event occurs.

    Args:
        model: A model, a function from a caption to its goals, or None for random goals.
        caption: A function from `(obs, info)` to the situation in words. Grids and Crafter have
            their own.
        event: A function from `(before, action, after)` to what happened, in words. `before` and
            `after` each have `obs` and `info`. Left out beside a `caption`, each new caption is an
            event.
        goals: The goals to choose among, or a function from a caption to them. With none, the
            model writes its own.
        count: How many goals are suggested.
        threshold: The cosine that an event must exceed to count as reaching a goal.
        embedder: `hf:<encoder>`, or a function from a list of texts to their vectors.
        scale: The weight of this reward.
        task_weight: The weight of the env's reward. 0 leaves it out.
        seed: The seed of the random goals.
        **model_options: `load_model`'s options, and `reply_tokens`. `max_calls` is 10,000 here.
    """

    def __init__(
        self,
        model: ModelSpec = DEFAULT_MODEL,
        *,
        caption: Caption | None = None,
        event: Event | None = None,
        goals: Goals | None = None,
        count: int = 5,
        threshold: float = 0.95,
        embedder: EmbedderSpec = DEFAULT_EMBEDDER,
        scale: float = 1.0,
        task_weight: float = 1.0,
        seed: int = 0,
        **model_options: Unpack[AskingKeywords],
    ) -> None:
        self._keep(locals())
        super().__init__(Questioner(model, **model_options), caption, event, scale, task_weight)
        self._goals = goals if goals is None or callable(goals) else _checked_goals("goals", goals)
        self._count, self._seed = whole("count", count, 1, 1000), whole("seed", seed, 0, 2**32)
        self._threshold = number("threshold", threshold, 0, 1)
        self._embed = Embedder(embedder)

    def wrap(self, env: gym.Env) -> RewardedEnv:
        """`env` with this reward. Envs that one role wraps share its replies and its cap.

        Args:
            env: One gymnasium env. For a vector env, wrap each of its envs.
        """
        return _GoalRewardEnv(env, self)

    def suggest(self, caption: str, goals: Goals | None = None) -> list[str] | None:
        """The goals for a caption, or None after an unreadable reply.

        Args:
            caption: The situation in words.
            goals: The goals to choose among, if this role was built with none.
        """
        questioner, goals = self._questioner, self._goals or goals or ()
        if questioner.oracle:
            return _checked_goals("The oracle's goals", call("oracle", questioner.oracle, caption))
        options = _checked_goals(
            "goals", call("goals", goals, caption) if callable(goals) else goals
        )
        examples = tuple(map(tuple, TEXTS["goal_examples"]))
        question = Question(fill("goal_rules"), examples, caption, fill("goal_lead"), (*options,))
        if questioner.model and not (questioner.scores and options):
            return questioner.chat(question, fill("goal_manner", count=self._count), self._read)
        if not options:
            raise InputError("With no model, ELLM draws from a list of goals. Pass goals=.")
        rng = np.random.default_rng([self._seed, int(digest(caption), 16)])
        scores = questioner.logprobs(question) if questioner.model else rng.random(len(options))
        if scores is None:
            return None
        return [options[index] for index in np.argsort(-scores, kind="stable")[: self._count]]

    def match(self, event: str, goals: Sequence[str]) -> tuple[str, float] | None:
        """The goal that is nearest to an event and their cosine, if that is over the threshold.

        Args:
            event: What happened, in words.
            goals: The goals that were suggested.
        """
        if event in goals:
            return event, 1.0
        if not goals:
            return None
        cosines = self._embed(goals) @ self._embed([event])[0]
        best = int(cosines.argmax())
        return (
            (goals[best], min(float(cosines[best]), 1)) if cosines[best] > self._threshold else None
        )

    def _read(self, reply: Completion) -> list[str] | None:
        found = phrases(answer_in(reply) or "")
        short = (each for each in found if len(each.split()) <= _LONGEST_GOAL)
        return list(dict.fromkeys(short))[: self._count] or None


class _GoalRewardEnv(RewardedEnv):
    role: ELLM

    def _begin(self, events: list[str]) -> None:
        if not self.narrator.situation:
            raise InputError("ELLM suggests goals from a caption. Pass caption= beside event=.")
        self._paid: set[str] = set()

    def _pay(self, before: str, events: list[str], over: bool) -> tuple[float, dict[str, object]]:
        total, reached = 0.0, []
        own = None if self.role.caption else getattr(self.narrator.words, "goals", None)
        for event in events:
            if event not in self._paid:
                found = self.role.match(event, self.role.suggest(before, own) or ())
                if found and found[0] not in self._paid:
                    self._paid |= {event, found[0]}
                    reached.append(found[0])
                    total += found[1]
        return total, {"goals_reached": reached}


def _checked_goals(name: str, goals: object) -> list[str]:
    if not (
        isinstance(goals, list | tuple | set | frozenset)
        and all(isinstance(goal, str) and goal.strip() for goal in goals)
    ):
        raise InputError(f'{name} must be a list of texts, such as ["eat cow"], not {goals!r}.')
    return sorted(goals) if isinstance(goals, set | frozenset) else list(dict.fromkeys(goals))
