"""Education Dialogue (Shani et al., 2024, arXiv:2405.14655), with preferences and no reward."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise, product

from llmguide.text.tasks.base import TurnResult, plain_command
from llmguide.text.tasks.dialogue import PUZZLED, DialogueTask

_MOVES = {
    "lectures": "Let me explain it step by step.",
    "stories": "Here is a story about it.",
    "discussion": "Tell me what you think.",
    "exercises": "Try it with your own hands.",
}
_ACTIONS = tuple(_MOVES.values())
_TOPICS = ("tides", "fractions", "volcanoes", "sonnets", "magnets")
_GLAD, _LOST, _BORED = "I enjoy this.", "I am lost.", "I am bored."


@lru_cache(4096)
def _merits(transcript: str) -> tuple[int, int, bool]:
    turns = [line.rpartition(" Student: ") for line in transcript.splitlines()[1:]]
    moves = [said.removeprefix("Teacher: ") for said, _, _ in turns]
    active = bool(moves) and moves[-1] in _ACTIONS[2:]
    kept = sum(one == other and one in _ACTIONS for one, other in pairwise(moves))
    return sum(reply == _GLAD for _, _, reply in turns), kept, active


class EducationDialogue(DialogueTask[tuple[str, str]]):
    """Three turns with a student who likes one of four ways of teaching. Other text uses a turn."""

    rules = (
        "You teach a student, in three turns. A good lesson is enjoyed, steady, and ends actively."
    )
    cases = tuple(product(_TOPICS, _MOVES))
    limit, noise, data_episodes = 3, 1.0, 1000
    rewarded = sets_is_success = False

    @property
    def best(self) -> None:
        return None

    @property
    def contexts(self) -> int | None:
        """The seeds that cover every case, if all its conversations can be listed."""
        return len(self.cases) if self.scripted else None

    def actions(self) -> Sequence[str]:
        return _ACTIONS

    def prefer(self, first: str, second: str) -> float:
        """A vote of three merits: turns enjoyed, ways kept to, and an active end. It cycles.

        Args:
            first: The last observation of the lesson whose chance of being preferred is returned.
            second: That of the other lesson.
        """
        pairs = zip(_merits(first), _merits(second), strict=True)
        votes = sum((one > other) - (one < other) for one, other in pairs)
        return 0.9 if votes > 0 else 0.1 if votes < 0 else 0.5

    def _start(self, case: tuple[str, str]) -> None:
        topic, self._likes = case
        self.lines = [f"The topic is {topic}."]

    def _act(self, text: str) -> TurnResult:
        text = next((move for move in _ACTIONS if plain_command(move) == plain_command(text)), text)
        if not self.scripted:
            part = f"You are a student who learns best from {self._likes}."
            reply = self._reply(part, f"{self._observe()}\nTeacher: {text}", (_GLAD, _LOST, _BORED))
        elif text not in _ACTIONS:
            reply = PUZZLED
        elif text == _MOVES[self._likes]:
            reply = _GLAD
        else:
            reply = _LOST if self._likes in ("lectures", "discussion") else _BORED
        self.lines.append(f"Teacher: {text} Student: {reply}")
        return TurnResult(0)
