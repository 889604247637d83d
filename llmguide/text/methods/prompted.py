"""The baseline that learns nothing: a model reads the rules and a few turns of the best data."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from llmguide.core import Completion
from llmguide.planners.replies import spoken
from llmguide.roles.asking import Adviser, Question
from llmguide.text.episodes import Policy, Seat
from llmguide.text.methods.base import Kit, best_share, turns_of
from llmguide.text.networks.base import drawn

EXAMPLES, _LONGEST_EXAMPLE = 4, 400


class Prompted:
    """After an unreadable reply, it sends an empty text, which the task cannot parse."""

    def __init__(self, rules: str, kit: Kit, **model_options: Any) -> None:
        self._adviser = Adviser(kit.settings.model, **{"reply_tokens": 64, **model_options})
        self._rules, self.account = rules, self._adviser.account
        best = turns_of(best_share(kit.data, kit.settings.keep))
        short = [turn for turn in best if len(turn.observation) <= _LONGEST_EXAMPLE]
        shown = (short[row] for row in kit.rng.permutation(len(short))[:EXAMPLES])
        self._examples = tuple((turn.observation, turn.action) for turn in shown)

    def policy(self, rng: np.random.Generator, temperature: float) -> Policy:
        def choose(seat: Seat) -> str:
            question = Question(self._rules, self._examples, seat.observation, ">", seat.actions)
            if not seat.actions:
                return self._adviser.chat(question, "Reply with your action only.", _action) or ""
            if (weights := self._adviser.weigh(question)) is None:
                return ""
            return seat.actions[drawn(np.log(weights + 1e-300) / max(temperature, 1e-9), rng)]

        def act(seats: Sequence[Seat]) -> list[str]:
            return [choose(seat) for seat in seats]

        return act


def _action(reply: Completion) -> str | None:
    return spoken(reply.text, keep_case=True)[0].strip().partition("\n")[0].lstrip("> ") or None
