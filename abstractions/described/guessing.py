"""Asks a model, once, what the goal needs, and what those things need in turn."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.special import softmax

from llmguide.abstractions.described.names import GOAL, words_of
from llmguide.abstractions.described.rules import Guesses
from llmguide.core import Message, ModelError
from llmguide.planners.dialogue import Dialogue
from llmguide.planners.prompts import exchange, numbered

MOST_ASKED, MOST_CHATS = 80, 24
"""The variables that a model is asked about: one that scores, and one that only chats."""
KEPT, LEAST_CHANCE = 8, 0.02
COMMONNESS = 0.5
"""The share of a name's score under a sentence that says nothing, which its goal score loses."""
_PICKS = (0.6, 0.3, 0.1)
_TEXTS = tomllib.loads(Path(__file__).with_name("prompts.toml").read_text("utf-8"))


def guessed(dialogue: Dialogue, sentence: str, names: Sequence[str]) -> Guesses:
    spoken = {number: " ".join(words_of(name)) or name for number, name in enumerate(names, 1)}
    # The order in which the user gave them must tell the model nothing.
    spoken = dict(sorted(spoken.items(), key=lambda item: item[1]))
    ask = _scored if dialogue.model.can_score else _chatted
    guesses = ask(dialogue, " ".join(sentence.split()), spoken)
    for subject, chances in guesses.items():
        picks = "; ".join(f"{spoken[each]} ({chances[each]:.0%})" for each in list(chances)[:3])
        dialogue.add_proposal(f"{spoken.get(subject, 'The goal')} needs: {picks or 'nothing'}")
    return guesses


def _scored(dialogue: Dialogue, sentence: str, spoken: dict[int, str]) -> Guesses:
    """A name's score is taken less its mean over all questions, which cancels how common it is."""

    def scores(template: str, options: Sequence[int], **values: str) -> np.ndarray:
        prompt = _TEXTS[template].format(**{"sentence": sentence, **values})
        texts = [_TEXTS["option"].format(name=spoken[each]) for each in options]
        if not np.isfinite(found := np.array(dialogue.score(prompt, texts))).any():
            raise ModelError(f"{dialogue.model.name} gave no name a finite score. Try another.")
        return np.nan_to_num(found, nan=-100, neginf=-100)

    every = list(spoken)
    goal = scores("goal", every) - COMMONNESS * scores("goal", every, sentence=_TEXTS["no_goal"])
    chosen = np.sort(np.argsort(-goal, kind="stable")[:MOST_ASKED])
    asked = [every[each] for each in chosen]
    guesses = {GOAL: _likeliest(asked, softmax(goal[chosen]))}
    if len(asked) > 1:
        listed = ", ".join(spoken[each] for each in asked)
        table = np.array([scores("needs", asked, names=listed, name=spoken[n]) for n in asked])
        np.fill_diagonal(table, np.nan)
        table -= np.nanmean(table, 1, keepdims=True)
        table = np.nan_to_num(table - np.nanmean(table, 0), nan=-np.inf)
        guesses |= {
            each: _likeliest(asked, softmax(row)) for each, row in zip(asked, table, strict=True)
        }
    return guesses


def _likeliest(options: Sequence[int], chances: np.ndarray) -> dict[int, float]:
    best = np.argsort(-chances, kind="stable")[:KEPT].tolist()
    return {options[n]: round(float(chances[n]), 3) for n in best if chances[n] >= LEAST_CHANCE}


def _chatted(dialogue: Dialogue, sentence: str, spoken: dict[int, str]) -> Guesses:
    """Back from the goal, breadth first. A reply counts only by the listed numbers that it has."""
    guesses: Guesses = {}
    options, queue = list(spoken), [GOAL]
    example = _question(*(_TEXTS[f"example_{each}"] for each in ("sentence", "options", "subject")))
    opening: list[Message] = [{"role": "system", "content": _TEXTS["chat_system"]}]
    opening += exchange(example, _TEXTS["example_answer"])
    for subject in queue:
        question = _question(sentence, [*spoken.values()], spoken.get(subject, _TEXTS["chat_goal"]))
        answer = dialogue.answer([*opening, {"role": "user", "content": question}])[1] or ""
        said = [int(each) for each in re.findall(r"(?<![\w.-])[0-9]{1,4}(?!\w|\.[0-9])", answer)]
        picks = dict.fromkeys(options[each - 1] for each in said if 1 <= each <= len(options))
        picks.pop(subject, None)
        guesses[subject] = dict(zip(picks, _PICKS, strict=False))
        queue += [each for each in guesses[subject] if each not in queue]
        del queue[MOST_CHATS + 1 :]
        if subject == GOAL and not picks:
            raise ModelError(
                f"{dialogue.model.name} picked none of the listed names for the goal. It said "
                f"{answer!r:.200}. If that was cut off, raise reply_tokens. Or use another model, "
                'or planner="search" for none.'
            )
    return guesses


def _question(sentence: str, options: Sequence[str], subject: str) -> str:
    return _TEXTS["chat_question"].format(
        sentence=sentence, options=numbered(options), subject=subject
    )


def shuffled(guesses: Guesses, count: int, seed: int) -> Guesses:
    """What the model would guess if each of `count` variables had another's name."""
    ring = (np.random.default_rng(seed).permutation(count) + 1).tolist()
    other = {GOAL: GOAL, **dict(zip(ring, ring[1:] + ring[:1], strict=True))}
    return {
        other[subject]: {other[n]: p for n, p in chances.items()}
        for subject, chances in guesses.items()
    }
