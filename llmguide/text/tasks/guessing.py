"""Wordle, 20 Questions and Guess My City. Each turn costs 1, but for the right guess."""

from __future__ import annotations

import re
import tomllib
from abc import abstractmethod
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from llmguide.arguments import flag
from llmguide.text.tasks.base import TurnResult, plain_command
from llmguide.text.tasks.deduction import WIN, Deduction
from llmguide.text.tasks.dialogue import PUZZLED, DialogueTask

_LISTS = tomllib.loads(Path(__file__).with_name("lists.toml").read_text("utf-8"))


class _GuessingGame(DialogueTask[str]):
    opening: str
    limit, worst = 20, -20.0

    @classmethod
    @abstractmethod
    def _table(cls) -> dict[str, Sequence[str]]:
        """The scripted answer to each listed question, for each secret."""

    @classmethod
    @cache
    def game(cls) -> Deduction:
        return Deduction(cls._table())

    @classmethod
    @cache
    def _listed(cls) -> dict[str, str]:
        return {_question_key(question): question for question in cls.game().answers}

    @classmethod
    @cache
    def actions(cls) -> Sequence[str]:
        return tuple(cls.game().answers)

    def expert(self) -> str:
        return self.game().solve(self._left)[1]

    def _start(self, case: str) -> None:
        self.secret, self._left, self.lines = case, tuple(range(len(self.cases))), [self.opening]

    def _act(self, text: str) -> TurnResult:
        answer = PUZZLED
        if question := self._listed().get(_question_key(text)):
            text, answer = question, self.game().answers[question][self.cases.index(self.secret)]
            self._left = self.game().narrowed(self._left, question, answer)
        if not self.scripted and answer != WIN:
            answer = self._played(text)
        self.lines.append(f"{text} {answer}")
        return TurnResult(0, True, True) if answer == WIN else TurnResult(-1)

    def _played(self, question: str) -> str:
        part = f"You think of this: {self.secret}. Answer each question about it truthfully."
        return self._reply(part, question, ("Yes.", "No."))


def _question_key(question: str) -> str:
    return re.sub(r"\b(?:the|an?) (?=\w\w)| ", "", plain_command(question))


def marks(guess: str, secret: str) -> str:
    """g for a letter in its place, y for one that has another place left, and b for the rest."""
    spare = [letter for letter, own in zip(secret, guess, strict=True) if letter != own]
    found = []
    for letter, right in zip(guess, secret, strict=True):
        found.append("g" if letter == right else "y" if letter in spare else "b")
        if found[-1] == "y":
            spare.remove(letter)
    return " ".join(found)


class Wordle(_GuessingGame):
    """Six tries at one of 50 words, as spaced letters. A word that is not listed uses a try.

    Args:
        held_out: Keep every fifth word for evaluation. Training can guess those ten, but they are
            never its secret.
    """

    rules = "Guess a word. A letter is marked g in its place, y elsewhere in the word, or else b."
    opening, cases, limit, worst = "Guess the word.", tuple(_LISTS["words"].split()), 6, -6.0
    noise, data_episodes = 0.6, 4000

    def __init__(self, held_out: bool = False) -> None:
        """The marks follow from the rules, so no model can play the partner."""
        super().__init__()
        self.holds_out = flag("held_out", held_out)
        self.test_cases = self.cases[4::5] if held_out else ()

    @classmethod
    def _table(cls) -> dict[str, Sequence[str]]:
        return {
            " ".join(guess): [WIN if guess == s else f"= {marks(guess, s)}" for s in cls.cases]
            for guess in cls.cases
        }


class TwentyQuestions(_GuessingGame):
    """Find one of 20 things. The script knows 12 questions, and "Is it the …?"."""

    rules = "Find the secret thing with as few yes-or-no questions as you can, and name it."
    opening, cases = "I am thinking of a thing.", tuple(_LISTS["things"]["all"].split())
    noise = 0.7

    @classmethod
    def _table(cls) -> dict[str, Sequence[str]]:
        return {
            question: ["Yes." if thing in true.split() else "No." for thing in cls.cases]
            for question, true in _LISTS["things"]["questions"].items()
        } | _guesses("Is it the {}?", cls.cases)


class GuessMyCity(_GuessingGame):
    """Find one of 20 cities, by open questions. No answer names the city or its country."""

    rules = "Find the secret city with as few questions as you can, and name it."
    opening, cases = "Guess my city.", tuple(_LISTS["cities"]["facts"])
    noise = 0.75

    @classmethod
    def _table(cls) -> dict[str, Sequence[str]]:
        questions, facts = map(_LISTS["cities"].get, ("questions", "facts"))
        return {
            question: [f"{facts[city][column]}." for city in cls.cases]
            for column, question in enumerate(questions, 1)
        } | _guesses("Is it {}?", cls.cases)

    def _played(self, question: str) -> str:
        part = f"You live in {self.secret}. Answer questions about your city, and never name it."
        names = rf"\b(?:{self.secret}|{_LISTS['cities']['facts'][self.secret][0]})\b"
        answer = re.sub(names, "...", self._reply(part, question), flags=re.I)
        return "That is so." if answer == WIN else answer


def _guesses(form: str, secrets: Sequence[str]) -> dict[str, Sequence[str]]:
    return {form.format(one): [WIN if s == one else "No." for s in secrets] for one in secrets}
