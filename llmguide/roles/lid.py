"""LID (Li et al., 2022, arXiv:2202.01771): a pretrained model, fine-tuned into a policy."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Unpack

import gymnasium as gym
import numpy as np

from llmguide.abstractions.episodes import fresh_seeds
from llmguide.arguments import MAX_SEED, whole
from llmguide.core import InputError, RouteSpec
from llmguide.models.tuning import SMALL_MODEL, TunableModel
from llmguide.models.tuning_options import TuningKeywords, TuningOptions
from llmguide.options import takes
from llmguide.planners.factory import PlannerSpec, as_planner
from llmguide.planners.guide import Guide, PlanningStats
from llmguide.planners.options import PlannerOptions
from llmguide.roles.asking import Question, Questioner, best_of
from llmguide.roles.captions import Caption, call
from llmguide.roles.episodes import Episode, Try, play
from llmguide.roles.prompts import fill
from llmguide.roles.skills import AbstractSkills, SkillTable, skills_of

_GOAL = re.compile(r"(?<=You must )[^.]+")
_EXPLORATION = 0.2
_MOST_SKIPPED = 1000


@takes(TuningOptions)
class LID:
    """Picks the skill whose name is likeliest after the goal, the situation and the history.

    `imitate` and `relabel` add to its `examples`, and `fit` lowers −log π(skill | those) on them.
    A situation states its goal as "You must ….", as the built-in ones do.

    Args:
        env: The env to act in. It needs `skills`, or an abstraction whose steps are tied to its
            actions.
        model: `hf:<model or folder>`. A server has no weights to tune.
        goals: A function that tells from a goal's text whether it may be trained on. The others
            are held out.
        skills: A dict from each skill's name to an action, a list of actions, or a function from
            `(obs, info)` to the next action, or to None once it is done.
        caption: A function from `(obs, info)` to the situation and the goal, in words.
        abstraction: In place of `skills`, a route such as `FromFunctions(...)`, whose steps are
            the skills. Left out, it is the env's own.
        max_skills: The most tries in an episode.
        seed: The seed of the training episodes, the order of the batches and any random weights.
        **tuning: `pretrained=False` for the control with random weights; `blocks`, the top ones
            that learn (2); `learning_rate` (2e-4); and `device`.

    Attributes:
        examples: The (prompt, skill) pairs so far.
        planning: The account of `imitate`'s plans, as in `ShapedEnv`.
    """

    def __init__(
        self,
        env: gym.Env,
        model: str = SMALL_MODEL,
        *,
        goals: Callable[[str], bool] | None = None,
        skills: SkillTable | None = None,
        caption: Caption | None = None,
        abstraction: RouteSpec = None,
        max_skills: int = 10,
        seed: int = 0,
        **tuning: Unpack[TuningKeywords],
    ) -> None:
        self._skills, self._goals = skills_of(env, skills, caption, abstraction), goals
        self._max_skills = whole("max_skills", max_skills, 1, 10_000)
        self._model = TunableModel(model, seed=seed, **tuning)
        self._questioner = Questioner(self._model, max_calls=None)
        self.account = self._questioner.account
        self.planning: PlanningStats | None = None
        self.examples: list[tuple[str, str]] = []
        self._rng = np.random.default_rng(seed)

    def imitate(self, episodes: int, planner: PlannerSpec = "search") -> None:
        """Follow checked plans, and add their steps to the examples.

        Args:
            episodes: How many new training episodes to plan for.
            planner: What makes the plans: "search", a model, or what `make_planner` gives.
        """
        options = PlannerOptions.of({"device": self._model.network.device})
        skills, built = self._skills, as_planner(planner, options)
        if not (built and isinstance(skills, AbstractSkills)):
            raise InputError("Plans need a planner and an abstraction. Without, use relabel().")
        guide = Guide(built, max_unplanned=0.25)
        self.planning = guide.stats
        for seed in self._episodes(episodes):
            plan = guide.plan(skills.problem).plan
            guide.count(1, plan is None)
            self._add(self._follow(seed, plan.steps if plan else ()))

    def relabel(self, episodes: int) -> list[Episode]:
        """Play, with a fifth of the skills drawn at random, and learn from what happened.

        A success is added with its own goal. A failure is added as a success at each skill that
        worked, with that skill as its goal. Each is first replayed in the env, with needless steps
        left out. Returns those that the replay confirmed.

        Args:
            episodes: How many new training episodes to play.
        """
        confirmed = []
        for seed in self._episodes(episodes):
            played = play(self._skills, seed, self._explore, self._max_skills)
            steps = [each.skill for each in played.tries if each.worked]
            ends = (
                [len(steps)]
                if played.success
                else [steps.index(s) + 1 for s in dict.fromkeys(steps)]
            )
            for end in ends:
                goal = None if played.success else steps[end - 1]
                if goal is not None and not self._allowed(goal):
                    continue
                if tries := self._shortened(seed, steps[:end], goal is None):
                    tries = [t._replace(situation=_with_goal(t.situation, goal)) for t in tries]
                    confirmed.append(Episode(seed, tries, True))
                    self._add(tries)
        return confirmed

    def fit(self, epochs: int = 3) -> float:
        """Fine-tune on all the examples, and return the last epoch's mean loss.

        Args:
            epochs: The passes over the examples.
        """
        if not self.examples:
            raise InputError("There are no examples yet. Call imitate() or relabel() first.")
        self._questioner.forget()
        pairs = [(prompt, fill("option", answer=skill)) for prompt, skill in self.examples]
        return self._model.fit(pairs, epochs)

    def play(self, seed: int = 0) -> Episode:
        """One episode, with the likeliest skill each time. No critic helps.

        Args:
            seed: The seed that the env is reset with.
        """
        return play(self._skills, whole("seed", seed, 0, MAX_SEED), self._choose, self._max_skills)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Save the tuned model. `LID(env, "hf:<folder>")` then has this policy.

        Args:
            folder: Where to write it. It is made if it is missing.
        """
        self._model.save(folder)

    def _choose(self, situation: str, names: Sequence[str], tries: Sequence[Try]) -> str | None:
        scores = self._questioner.logprobs(_question(situation, tries, names))
        return None if scores is None else best_of(names, scores, self._rng)

    def _explore(self, situation: str, names: Sequence[str], tries: Sequence[Try]) -> str | None:
        """It does not insist on a skill that has just failed."""
        failed = {each.skill for each in tries if each.situation == situation and not each.worked}
        scores = self._questioner.logprobs(_question(situation, tries, names))
        if scores is None or self._rng.random() < _EXPLORATION:
            scores = np.zeros(len(names))
        return best_of(names, np.where([n in failed for n in names], -np.inf, scores), self._rng)

    def _episodes(self, count: int) -> Iterator[int]:
        """Training seeds whose goals are not held out. The env is left at the start of each."""
        seeds = fresh_seeds(self._rng)
        for _ in range(whole("episodes", count, 1, 10**6)):
            for seed in islice(seeds, _MOST_SKIPPED):
                self._skills.reset(seed)
                if not self._goals or self._allowed(_goal_of(self._skills.situation())):
                    yield seed
                    break
            else:
                raise InputError(f"goals held out {_MOST_SKIPPED:,} episodes in a row. Allow more.")

    def _allowed(self, goal: str) -> bool:
        return not self._goals or bool(call("goals", self._goals, goal))

    def _follow(self, seed: int, steps: Sequence[str]) -> list[Try]:
        """The tries that worked. One that fails is tried again, while the episode lasts."""

        def choose(_: str, __: object, tries: Sequence[Try]) -> str | None:
            done = sum(each.worked for each in tries)
            return steps[done] if done < len(steps) else None

        return [t for t in play(self._skills, seed, choose, 2 * len(steps) + 2).tries if t.worked]

    def _shortened(self, seed: int, steps: list[str], succeeds: bool) -> list[Try]:
        def replay(names: list[str]) -> list[Try]:
            tries = self._follow(seed, names)
            good = len(tries) == len(names) and (self._skills.success or not succeeds)
            return tries if good else []

        best = replay(steps)
        for length in (2, 1):
            for start in reversed(range(len(best) - length)):
                names = [each.skill for each in best]
                if start + length < len(names):
                    best = replay(names[:start] + names[start + length :]) or best
        return best

    def _add(self, tries: Sequence[Try]) -> None:
        for count, each in enumerate(tries):
            self.examples.append((_question(each.situation, tries[:count]).prompt(), each.skill))


def _question(situation: str, tries: Sequence[Try], names: Sequence[str] = ()) -> Question:
    history = ", ".join(each.skill for each in tries if each.worked) or "nothing"
    text = fill("skill_history", situation=situation, history=history)
    return Question("", (), text, fill("move_lead"), (*names,))


def _goal_of(situation: str) -> str:
    if not (found := _GOAL.search(situation)):
        raise InputError(f'A caption must state its goal as "You must ….", unlike {situation!r}.')
    return found[0]


def _with_goal(situation: str, goal: str | None) -> str:
    if goal is None:
        return situation
    return situation.replace(f"You must {_goal_of(situation)}", f"You must {goal}")
