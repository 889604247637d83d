"""A model as the reward (Kwon et al., 2023, arXiv:2303.00001)."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Unpack

import gymnasium as gym
import numpy as np

from llmguide.arguments import one_of, whole
from llmguide.core import InputError
from llmguide.models import DEFAULT_MODEL
from llmguide.models.options import AskingKeywords
from llmguide.models.records import digest
from llmguide.options import takes
from llmguide.roles.asking import ModelSpec, Question, Questioner, RoleOptions
from llmguide.roles.captions import Caption, Event, call
from llmguide.roles.prompts import fill
from llmguide.roles.rewards import RewardedEnv, RewardRole

MAX_EXAMPLES, MAX_EVENTS = 100, 200
Examples = Mapping[str, bool] | Sequence[tuple[str, bool]]


@takes(RoleOptions)
class Judge(RewardRole):
    """Pays 1 at the end of an episode if a model finds that it met an objective.

    **This reward can change the optimal policy.** The model reads each of the episode's events
    once, in order. With both a `caption` and an `event`, the first caption stands on a line above.
    An unreadable reply is no "no": it is counted, and pays the mean of the verdicts so far.

    Args:
        objective: What a good episode does, in words.
        examples: Episodes in words, each with whether it meets the objective.
        model: A model, a function from an episode's text to a bool, or None for a coin.
        method: "ask" puts a yes-or-no question. "compare" is a yes if the events are likelier after
            the good examples than after the bad, which suits small models. It needs scores, and two
            examples of each kind. "auto" compares where it can.
        caption: A function from `(obs, info)` to the situation in words. Grids and Crafter have
            their own.
        event: A function from `(before, action, after)` to what happened, in words. `before` and
            `after` each have `obs` and `info`. Left out beside a `caption`, each new caption is an
            event.
        scale: The weight of this reward.
        task_weight: The weight of the env's reward. 0 leaves it out.
        seed: The seed of the coin, which gives each text one lasting verdict.
        **model_options: `load_model`'s options, and `reply_tokens`. `max_calls` is 10,000 here.
    """

    def __init__(
        self,
        objective: str,
        examples: Examples = (),
        model: ModelSpec = DEFAULT_MODEL,
        *,
        method: str = "auto",
        caption: Caption | None = None,
        event: Event | None = None,
        scale: float = 1.0,
        task_weight: float = 0.0,
        seed: int = 0,
        **model_options: Unpack[AskingKeywords],
    ) -> None:
        self._keep(locals())
        if not (isinstance(objective, str) and objective.strip()):
            raise InputError(f"objective must be some words, not {objective!r}.")
        self._objective, self._examples = objective.strip(), _checked_examples(examples)
        super().__init__(Questioner(model, **model_options), caption, event, scale, task_weight)
        self._seed = whole("seed", seed, 0, 2**32)
        good = sum(met for _, met in self._examples)
        comparable = self._questioner.scores and min(good, len(self._examples) - good) >= 2
        self.method = one_of("method", method, ("auto", "ask", "compare"))
        if self.method == "auto":
            self.method = "compare" if comparable else "ask"
        elif self.method == "compare" and self._questioner.model and not comparable:
            raise InputError(
                'method="compare" needs an hf: model, two good examples and two bad ones. '
                'Use method="ask".'
            )
        self._verdict_counts: list[int] = [0, 0]

    def wrap(self, env: gym.Env) -> RewardedEnv:
        """`env` with this reward. At the end, `info["llmguide"]` has "story" and "verdict".

        Args:
            env: One gymnasium env. For a vector env, wrap each of its envs.
        """
        return _JudgedEnv(env, self)

    def verdicts(self, stories: Sequence[str]) -> list[bool | None]:
        """Whether each episode meets the objective, or None after an unreadable reply.

        Args:
            stories: Each episode in words, as the examples are written.
        """
        if isinstance(stories, str):
            raise InputError(f"verdicts takes a list of texts: try [{stories!r}].")
        questioner = self._questioner
        if questioner.oracle:
            return [bool(call("oracle", questioner.oracle, story)) for story in stories]
        if questioner.model is None:
            return [int(digest([self._seed, story]), 16) % 2 == 0 for story in stories]
        if self.method == "compare":
            margins = self._margins(stories) - self._threshold
            return [None if np.isnan(margin) else bool(margin > 0) for margin in margins]
        shown = tuple((text, "yes" if met else "no") for text, met in self._examples)
        rules, lead = fill("judge_rules", objective=self._objective), fill("judge_lead")
        found = (questioner.weigh(Question(rules, shown, s, lead, ("yes", "no"))) for s in stories)
        return [None if weights is None else bool(weights[0] > weights[1]) for weights in found]

    def payment(self, verdict: bool | None) -> float:
        """Count a verdict, and return what it pays before `scale`.

        Args:
            verdict: One of those that `verdicts` gives. None pays the mean of those so far.
        """
        if verdict is None:
            return (
                self._verdict_counts[True] / sum(self._verdict_counts)
                if any(self._verdict_counts)
                else 0.5
            )
        self._verdict_counts[verdict] += 1
        return float(verdict)

    @cached_property
    def _threshold(self) -> float:
        """Halfway between the examples' own margins, where each is left out of its prompt."""
        margins = self._margins([text for text, _ in self._examples], leave_out=True)
        met = np.array([met for _, met in self._examples])
        return float(margins[met].mean() + margins[~met].mean()) / 2

    def _margins(self, stories: Sequence[str], leave_out: bool = False) -> np.ndarray:
        """log p(events | opening, good examples) − log p(events | opening, bad examples)."""

        def logprob(story: str, side: bool) -> float:
            rules = fill("judge_good" if side else "judge_bad", objective=self._objective)
            alike = (text for text, met in self._examples if met == side)
            shown = tuple(
                _opening_and_events(text) for text in alike if not (leave_out and text == story)
            )
            opening, events = _opening_and_events(story)
            question = Question(rules, shown, opening, fill("judge_events"), (events,))
            return np.nan if (found := self._questioner.logprobs(question)) is None else found[0]

        # Side by side, so that a local model keeps each prompt's prefix.
        good, bad = ([logprob(story, side) for story in stories] for side in (True, False))
        return np.subtract(good, bad)


class _JudgedEnv(RewardedEnv):
    role: Judge

    def _begin(self, events: list[str]) -> None:
        narrator = self.narrator
        self._opening = f"{narrator.situation}\n" if narrator.sets_scene and not events else ""
        self._events = dict.fromkeys(events)

    def _pay(self, before: str, events: list[str], over: bool) -> tuple[float, dict[str, object]]:
        self._events.update(dict.fromkeys(events))
        if len(self._events) > MAX_EVENTS:
            raise InputError(
                f"An episode has over {MAX_EVENTS} different events, the most that a judge reads. "
                "Pass event=, a function that names only what matters."
            )
        if not over:
            return 0.0, {}
        sentences = (e if e.endswith((".", "!", "?")) else f"You {e}." for e in self._events)
        story = self._opening + (" ".join(" ".join(sentences).split()) or fill("judge_nothing"))
        (verdict,) = self.role.verdicts([story])
        return self.role.payment(verdict), {"story": story, "verdict": verdict}


def _opening_and_events(story: str) -> tuple[str, str]:
    opening, _, events = story.strip().rpartition("\n")
    return opening, events


def _checked_examples(examples: Examples) -> list[tuple[str, bool]]:
    try:
        pairs = [
            (t, m) for t, m in (examples.items() if isinstance(examples, Mapping) else examples)
        ]
        valid = all(
            isinstance(t, str) and t.strip() and isinstance(m, bool | np.bool_) for t, m in pairs
        )
    except (TypeError, ValueError):
        valid = False
    if not valid or len(pairs) > MAX_EXAMPLES:
        raise InputError(
            f"examples must be up to {MAX_EXAMPLES} texts, each with True or False, such as "
            f'{{"You step into lava.": False}}, not {examples!r:.200}.'
        )
    return [(text, bool(met)) for text, met in pairs]
