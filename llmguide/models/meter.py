"""Counts live calls, tokens and seconds, and enforces the user's caps on them."""

from __future__ import annotations

import math
import time
from dataclasses import replace

from llmguide.core import BudgetError, Cost, LanguageModel, ModelError
from llmguide.models.records import ModelLayer, Reply, Request, UnusableReplyError, ask
from llmguide.models.server import ServerModel, ServerTimeoutError


class Meter(ModelLayer):
    """Starts no call once a cap is spent. Failed calls count too."""

    def __init__(
        self,
        model: LanguageModel,
        *,
        max_calls: int | None = None,
        max_tokens: int | None = None,
        max_seconds: float | None = None,
    ) -> None:
        self.name, self.can_score = model.name, model.can_score
        self.cost = Cost()
        self._model = model
        caps = {"calls": max_calls, "tokens": max_tokens, "seconds": max_seconds}
        self._caps = {unit: math.inf if cap is None else cap for unit, cap in caps.items()}

    def answer(self, request: Request) -> Reply:
        for unit, cap in self._caps.items():
            if getattr(self.cost, unit) >= cap:
                raise self._spent(unit)

        model = self._model
        seconds_left = self._caps["seconds"] - self.cost.seconds
        if isinstance(model, ServerModel) and seconds_left < model.timeout:
            model = model.within(seconds_left)
        start = time.perf_counter()
        try:
            reply = ask(model, request)
        except ModelError as error:
            spent = error.cost if isinstance(error, UnusableReplyError) else Cost(calls=1)
            self.cost += replace(spent, seconds=time.perf_counter() - start)
            if isinstance(error, ServerTimeoutError) and model is not self._model:
                raise self._spent("seconds") from None
            raise
        if reply.source == "model" and not reply.cost.seconds:
            reply = replace(reply, cost=replace(reply.cost, seconds=time.perf_counter() - start))
        self.cost += reply.cost
        return reply

    def _spent(self, unit: str) -> BudgetError:
        return BudgetError(
            f"The cap max_{unit}={self._caps[unit]} on {self.name} is spent ({self.cost}). "
            f"Raise max_{unit} (--max-{unit}), or leave it out."
        )
