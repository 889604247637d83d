"""Reads steps out of a model's answer, as models really write them."""

from __future__ import annotations

import re
from difflib import get_close_matches

from llmguide.core import Notated, Problem, Proposing, State, Violation
from llmguide.planners.passages import LINKS, Entry, Passage, passages

MAX_STEPS = 500

_LONGEST_STEP = 80
_BREAK = re.compile(r"[;,.!?:]|->|→|=>|\b(?:and|then|so|but|instead|before)\b")
_PURPOSE = re.compile(r"^(?:in order )?to\b|^(?:because|since|once|after|if)\b")
_OPENING = re.compile(rf"[\s*`\"\[]*{LINKS}*")
_THEN = r"(?!first|now)" + LINKS
_WORD = re.compile(r"[^\W_]+")


def phrases(answer: str) -> list[str]:
    """The lower-case phrases of an answer's first list or code block, or else of its prose."""
    for part in sorted(passages(answer), key=lambda each: each.kind == "prose" and not each.fenced):
        lines = (entry.text for entry in part.entries if not entry.text.rstrip(" *").endswith(":"))
        if found := [phrase for line in lines for phrase in _split(line)]:
            return found
    return []


def read_plan(problem: Problem, state: State, answer: str) -> list[str]:
    """The steps of an answer's first plan from `state` on, legal or not.

    A line of that plan which names no step is kept as it stands, for the critic to refuse.
    """
    second_best: list[str] = []
    for passage in sorted(passages(answer), key=lambda each: not each.final)[:MAX_STEPS]:
        reading = _Reading(problem, state)
        (reading.prose if passage.kind == "prose" else reading.items)(passage)
        if reading.named and reading.is_plan:
            return reading.steps[:MAX_STEPS]
        if reading.named and not second_best:
            second_best = reading.steps[:MAX_STEPS]
    return second_best


class _Reading:
    """Follows one passage through the problem's states, since a step's meaning depends on them.

    Attributes:
        named: Whether any of the `steps` is one that the problem knows.
        is_plan: False if the passage only mentions steps, as the lead-in to a plan does.
    """

    def __init__(self, problem: Problem, state: State) -> None:
        self._problem, self._state = problem, state
        self.steps: list[str] = []
        self.named = self.is_plan = False

    def items(self, passage: Passage) -> None:
        entries, read, plain = passage.entries[:MAX_STEPS], 0, False
        for entry in entries:
            if passage.kind == "bullets" and self._is_done() and self._starts_anew(entry):
                break
            plain = plain or any(self._starts_with_step(e.text) for e in (entry, *entry.under[:1]))
            found = self._take(entry.text)
            for line in entry.under:
                if line.after_gap and entry is entries[-1] and (found or self._is_done()):
                    break
                if not found or (not self._is_done() and self._is_further_step(line)):
                    found = self._take(line.text) or found
            read += found
            if not found:
                lines = (_as_step(each.text) for each in (entry, *entry.under))
                self._keep(next(filter(None, lines), ""))
        self.is_plan = read == len(entries) or (plain and 2 * read >= len(entries))

    def prose(self, passage: Passage) -> None:
        start, unread = self._state, list[str]()
        for entry in passage.entries:
            if len(self.steps) >= MAX_STEPS:
                break
            text = entry.text.strip()
            if text.rstrip("*").endswith(":") or text.startswith((";", "#")):
                continue
            plain = entry.labelled or self._starts_with_step(text)
            if self._is_done() and (
                self._starts_anew(entry) if plain else not self._looks_like_step(text)
            ):
                break
            if plain and self.named and not self.is_plan and not self._goes_on(start, text):
                self.steps, self._state = [], start  # The steps so far were only spoken of.
            place = len(self.steps)
            if self._take(text):
                self.steps[place:place] = map(_as_step, unread)
                self.is_plan |= plain or passage.fenced
                unread = []
            elif self._looks_like_step(text):
                self._keep(text)
            elif self.is_plan and _WORD.search(text) and not entry.after_gap:
                unread.append(text)  # It is part of the plan if a step follows it.

    def _take(self, text: str) -> bool:
        """Add the steps that a line names. False if it names none."""
        problem, before = self._problem, len(self.steps)
        if isinstance(problem, Notated):
            for step in problem.read_steps(text):
                self._add(step)
            return len(self.steps) > before
        named = False
        for phrase in _split(text)[:MAX_STEPS]:
            if (action := problem.read(self._state, phrase)) is not None:
                self._add(action)
                named = True
            elif self._is_misspelt(phrase):
                self._keep(phrase)
        if not named:
            del self.steps[before:]
        return named

    def _add(self, step: str) -> None:
        self.steps.append(step)
        self.named = True
        following = self._problem.apply(self._state, step)
        if not isinstance(following, Violation):
            self._state = following

    def _keep(self, text: str) -> None:
        if step := _as_step(text):
            self.steps.append(step)

    def _is_done(self) -> bool:
        return self.named and self._problem.is_goal(self._state)

    def _goes_on(self, start: State, text: str) -> bool:
        """Whether a line builds on the steps so far, by its first word or by what it needs."""
        if re.match(_THEN, text, re.I):
            return True
        step = self._first_step(text) or ""
        then, now = (self._problem.apply(state, step) for state in (start, self._state))
        return isinstance(then, Violation) and not isinstance(now, Violation)

    def _starts_anew(self, entry: Entry) -> bool:
        return entry.after_gap or self._first_step(entry.text) == self.steps[0]

    def _is_further_step(self, line: Entry) -> bool:
        """Under an item, and not an explanation of it."""
        step = self._first_step(line.text)
        return step not in self.steps[-1:] and self._starts_with_step(line.text)

    def _first_step(self, text: str) -> str | None:
        problem = self._problem
        parts = [text] if isinstance(problem, Notated) else _split(text)[:1]
        return problem.read(self._state, parts[0].lower()) if parts else None

    def _starts_with_step(self, text: str) -> bool:
        """True of "Then grab the key", and not of "We must grab the key"."""
        text = _OPENING.sub("", text.lower(), count=1)
        step, word = self._first_step(text), _WORD.search(text)
        if step is None or word is None:
            return False
        return [word[0]] == _WORD.findall(step)[:1] or self._first_step(text[word.end() :]) != step

    def _looks_like_step(self, text: str) -> bool:
        """For a line that names none. A sentence would start with a capital."""
        terse = text[0].islower() and 1 < len(text.split()) < 8 and text[-1] not in "!?"
        return terse or text[0] == "(" or self._is_misspelt(text.lower())

    def _is_misspelt(self, phrase: str) -> bool:
        """Whether it would name a step, with another first word that is nearly the same."""
        problem, state = self._problem, self._state
        steps = problem.candidates(state) if isinstance(problem, Proposing) else ()
        verbs = {step.strip("()").partition(" ")[0] for step in (*steps, *problem.actions(state))}
        first, _, rest = phrase.partition(" ")
        return any(
            not first.startswith(verb) and self._first_step(f"{verb} {rest}")
            for verb in get_close_matches(first, sorted(verbs), cutoff=0.75)
        )


def _as_step(text: str) -> str:
    return " ".join(re.sub(r"[*`\"]", "", text.lower()).split()).strip(" .,!")[:_LONGEST_STEP]


def _split(text: str) -> list[str]:
    pieces = (
        " ".join(re.sub(r"[*`\"\[\]{}]", " ", piece).split())
        for piece in _BREAK.split(text.lower())
    )
    return [piece for piece in pieces if piece and not _PURPOSE.match(piece)]
