"""SayCan (Ahn et al., 2022, arXiv:2204.01691): what a model would do, times what can be done."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, Unpack

import gymnasium as gym
import numpy as np
from scipy.special import softmax

from llmguide.abstractions.episodes import fresh_seeds
from llmguide.arguments import MAX_SEED, one_of, whole
from llmguide.core import InputError, RouteSpec
from llmguide.models import DEFAULT_MODEL
from llmguide.models.options import AskingKeywords
from llmguide.options import takes
from llmguide.roles.answers import option_in
from llmguide.roles.asking import ModelSpec, Question, Questioner, RoleOptions, best_of
from llmguide.roles.captions import Caption, call
from llmguide.roles.episodes import Episode, Score, Try, play
from llmguide.roles.prompts import fill
from llmguide.roles.repeats import ruled_out
from llmguide.roles.skills import AbstractSkills, SkillTable, skills_of
from llmguide.roles.success_predictor import SuccessPredictor

_CHAT_SHARE = 0.95


@takes(RoleOptions)
class SayCan:
    """Takes the skill with the highest p(name | situation) · p(it works), and then chooses again.

    A skill that changed nothing, or led in a circle, is ruled out in that situation until the
    others have been tried. A chat model gives 95% to the skill that it names. After an unreadable
    reply, the episode is given up.

    Args:
        env: The env to act in. It needs `skills`, or an abstraction whose steps are tied to its
            actions.
        model: A model, a function from `(situation, skill)` to a weight, or None for equal weights.
        can: Where p(it works) comes from. "critic" is 1 for a legal skill and 0 for another.
            "learned" comes from `learn`. None leaves this factor out.
        skills: A dict from each skill's name to an action, a list of actions, or a function from
            `(obs, info)` to the next action, or to None once it is done. Such a skill has worked
            if the caption changed in more than a clock or a step counter.
        caption: A function from `(obs, info)` to the situation and the instruction, in words.
        abstraction: In place of `skills`, a route such as `FromFunctions(...)`, whose steps are
            the skills. Left out, it is the env's own.
        max_skills: The most tries in an episode.
        retries: For skills that fail by chance: how often one may be tried again at once, unless
            `can` gives it a half or less.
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
        retries: int = 0,
        seed: int = 0,
        **model_options: Unpack[AskingKeywords],
    ) -> None:
        self._can = one_of("can", can, ("critic", "learned", "none"))
        self._skills = skills_of(env, skills, caption, abstraction)
        if self._can == "critic" and not isinstance(self._skills, AbstractSkills):
            raise InputError('The critic needs an abstraction. With skills=, pass can="learned".')
        self._max_skills = whole("max_skills", max_skills, 1, 10_000)
        self._retries = whole("retries", retries, 0, 10_000)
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
        """Play an episode. It has `success` and `tries`. Print it to see each try's scores.

        Args:
            seed: The seed that the env is reset with.
        """
        if self._can == "learned" and self._predictor is None:
            raise InputError('With can="learned", call learn() before play().')
        rng = np.random.default_rng([self._seed, whole("seed", seed, 0, MAX_SEED)])

        tables: list[dict[str, Score]] = []

        def choose(situation: str, names: Sequence[str], tries: Sequence[Try]) -> str | None:
            can = self._chance(situation, names)
            chances = {n: c for n, c in zip(names, can.tolist(), strict=True) if c > 0}
            if not chances:
                return None
            out = ruled_out(
                tries,
                self._skills.states(),
                chances,
                known=self._can != "none",
                retries=self._retries,
            )
            if (said := self._say(situation, names, out)) is None:
                return None
            say, log_say = said
            rows = zip(names, say.tolist(), can.tolist(), strict=True)
            tables.append(
                {n: Score(s, c, s * c * (n not in out), out.get(n, "")) for n, s, c in rows}
            )
            left = np.flatnonzero([name in chances and name not in out for name in names])
            # As logarithms, which keep their order where a sure model's weights underflow to 0.
            scores = log_say[left] + np.log(can[left])
            scores = scores if scores.max() > -np.inf else can[left]
            return best_of([names[index] for index in left.tolist()], scores, rng)

        episode = play(self._skills, seed, choose, self._max_skills)
        scored = zip(episode.tries, tables, strict=True)
        return episode._replace(tries=[each._replace(scores=table) for each, table in scored])

    def _say(
        self, situation: str, names: Sequence[str], out: Collection[str]
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """Each skill's weight, and its logarithm."""
        questioner, wording = self._questioner, self._skills.wording
        examples = tuple((seen, plan[0]) for seen, plan in wording.examples) if wording else ()
        rules = wording.rules if wording else fill("skill_rules")
        question = Question(rules, examples, situation, fill("skill_lead"), (*names,))
        if questioner.scores:
            logprobs = questioner.logprobs(question)
            return None if logprobs is None else (softmax(logprobs), logprobs)
        if oracle := questioner.oracle:
            weights = np.array([_weight(call("oracle", oracle, situation, n)) for n in names])
        elif questioner.model:
            # It has only a first choice to give, so it is not offered what is ruled out.
            offered = question._replace(options=tuple(n for n in names if n not in out))
            named = questioner.chat(offered, fill("choose"), lambda reply: option_in(reply, names))
            if named is None:
                return None
            weights = _CHAT_SHARE * (np.array(names) == named) + (1 - _CHAT_SHARE) / len(names)
        else:
            weights = np.ones(len(names))
        with np.errstate(divide="ignore"):
            return weights, np.log(weights)

    def _chance(self, situation: str, names: Sequence[str]) -> np.ndarray:
        if self._can == "learned" and self._predictor:
            return self._predictor(situation, names)
        if self._can == "critic" and isinstance(self._skills, AbstractSkills):
            return np.array(list(map(self._skills.legal, names)), float)
        return np.ones(len(names))


def _weight(value: Any) -> float:
    with suppress(TypeError, ValueError):
        if 0 <= (weight := float(value)) < np.inf:
            return weight
    raise InputError(f"The oracle must give each skill a weight of 0 or more, not {value!r:.100}.")
