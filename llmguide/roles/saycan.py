"""SayCan (Ahn et al., 2022, arXiv:2204.01691): what a model would do, times what can be done."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice
from typing import Unpack

import gymnasium as gym
import numpy as np

from llmguide.abstractions.episodes import fresh_seeds
from llmguide.arguments import MAX_SEED, one_of, whole
from llmguide.core import InputError, RouteSpec
from llmguide.models import DEFAULT_MODEL
from llmguide.models.options import AskingKeywords
from llmguide.options import takes
from llmguide.roles.asking import ModelSpec, Question, Questioner, RoleOptions, best_of
from llmguide.roles.captions import Caption, call
from llmguide.roles.episodes import Episode, Try, play
from llmguide.roles.prompts import fill
from llmguide.roles.skills import AbstractSkills, SkillTable, skills_of
from llmguide.roles.success_predictor import SuccessPredictor

REPEAT = 0.5
_CHAT_SHARE = 0.95


@takes(RoleOptions)
class SayCan:
    """Takes the skill with the highest p(name | situation) · p(it works), and then chooses again.

    A skill's score is halved for each time that it was tried in the same situation. A chat model
    gives 95% to the skill that it names. After an unreadable reply, the episode is given up.

    Args:
        env: The env to act in. It needs `skills`, or an abstraction whose steps are tied to its
            actions.
        model: A model, a function from `(situation, skill)` to a weight, or None for equal weights.
        can: Where p(it works) comes from. "critic" is 1 for a legal skill and 0 for another.
            "learned" comes from `learn`. None leaves this factor out.
        skills: A dict from each skill's name to an action, a list of actions, or a function from
            `(obs, info)` to the next action, or to None once it is done. Such a skill has worked
            if the caption changed.
        caption: A function from `(obs, info)` to the situation and the instruction, in words.
        abstraction: In place of `skills`, a route such as `FromFunctions(...)`, whose steps are
            the skills. Left out, it is the env's own.
        max_skills: The most tries in an episode.
        seed: The seed for breaking ties, and for `learn`.
        **model_options: `load_model`'s options, and `reply_tokens`. `max_calls` is 10,000 here.
    """

    def __init__(
        self,
        env: gym.Env,
        model: ModelSpec = DEFAULT_MODEL,
        *,
        can: str | None = "critic",
        skills: SkillTable | None = None,
        caption: Caption | None = None,
        abstraction: RouteSpec = None,
        max_skills: int = 10,
        seed: int = 0,
        **model_options: Unpack[AskingKeywords],
    ) -> None:
        self._can = one_of("can", can, ("critic", "learned", "none"))
        self._skills = skills_of(env, skills, caption, abstraction)
        if self._can == "critic" and not isinstance(self._skills, AbstractSkills):
            raise InputError('The critic needs an abstraction. With skills=, pass can="learned".')
        self._max_skills = whole("max_skills", max_skills, 1, 10_000)
        self._seed = whole("seed", seed, 0, 2**32)
        self._questioner = Questioner(model, **model_options)
        self.account = self._questioner.account
        self._predictor: SuccessPredictor | None = None

    def learn(self, episodes: int = 300) -> None:
        """Fit each skill's chance of working, by trying random skills.

        Args:
            episodes: How many to play, 4 or more. `play` never meets their seeds.
        """
        rng, tries = np.random.default_rng(self._seed), []

        def choose(situation: str, names: Sequence[str], _: object) -> str:
            odds = (
                self._predictor(situation, names) + 0.05 if self._predictor else np.ones(len(names))
            )
            return names[rng.choice(len(names), p=odds / odds.sum())]

        # Later rounds favour what seems to work, and so reach the states where other skills do.
        for seeds in np.array_split(
            [*islice(fresh_seeds(rng), whole("episodes", episodes, 4, 10**6))], 4
        ):
            for seed in seeds.tolist():
                tries += play(self._skills, seed, choose, self._max_skills).tries
            self._predictor = SuccessPredictor(tries)

    def play(self, seed: int = 0) -> Episode:
        """Play an episode. It has `success`, and `tries` with `situation`, `skill` and `worked`.

        Args:
            seed: The seed that the env is reset with.
        """
        if self._can == "learned" and self._predictor is None:
            raise InputError('With can="learned", call learn() before play().')
        rng = np.random.default_rng([self._seed, whole("seed", seed, 0, MAX_SEED)])

        def choose(situation: str, names: Sequence[str], tries: Sequence[Try]) -> str | None:
            if (say := self._say(situation, names)) is None:
                return None
            tried = [each.skill for each in tries if each.situation == situation]
            scores = (
                say * self._chance(situation, names) * [REPEAT ** tried.count(n) for n in names]
            )
            return best_of(names, scores, rng) if scores.any() else None

        return play(self._skills, seed, choose, self._max_skills)

    def _say(self, situation: str, names: Sequence[str]) -> np.ndarray | None:
        questioner, wording = self._questioner, self._skills.wording
        if questioner.oracle:
            return np.array([call("oracle", questioner.oracle, situation, n) for n in names], float)
        if questioner.model is None:
            return np.ones(len(names))
        examples = tuple((seen, plan[0]) for seen, plan in wording.examples) if wording else ()
        rules = wording.rules if wording else fill("skill_rules")
        weights = questioner.weigh(
            Question(rules, examples, situation, fill("skill_lead"), (*names,))
        )
        if weights is None or questioner.scores:
            return weights
        return _CHAT_SHARE * weights + (1 - _CHAT_SHARE) / len(names)

    def _chance(self, situation: str, names: Sequence[str]) -> np.ndarray:
        if self._can == "learned" and self._predictor:
            return self._predictor(situation, names)
        if self._can == "critic" and isinstance(self._skills, AbstractSkills):
            return np.array(list(map(self._skills.legal, names)), float)
        return np.ones(len(names))
