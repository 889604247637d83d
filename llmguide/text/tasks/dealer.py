"""Car Dealer: sell to a buyer whose budget and wish are hidden."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

from llmguide.text.tasks.base import TurnResult, plain_command
from llmguide.text.tasks.dialogue import PUZZLED, DialogueTask

_PRICES = (10, 30, 50, 70, 90)
_PITCHES = {
    "discount": "With a discount, it is ${}k.",
    "features": "With all the features, it is ${}k.",
    "speed": "For speed, take it today at ${}k.",
    "warranty": "With a long warranty, it is ${}k.",
}
_ASK = "What matters most to you?"
_ACTIONS = (_ASK, *(pitch.format(price) for pitch in _PITCHES.values() for price in _PRICES))
_SOLD, _HIGH, _FAR, _LEAVES = (
    "I will buy it.",
    "That is a bit much.",
    "That is far too much.",
    "Goodbye.",
)
_TURNS, _MISMATCH = 4, 20


class Buyer(NamedTuple):
    budget: int
    wish: str


def _price(text: str) -> float | None:
    """In thousands of dollars, from such as $30k, $30,000 or $30000."""
    found = re.search(r"\$ ?(\d[\d,]{0,11}(?:\.\d+)?) ?(k?)", text.lower())
    return float(found[1].replace(",", "")) / (1 if found[2] else 1000) if found else None


@cache
def _scripted(buyer: Buyer, text: str, turn: int) -> str:
    """A buyer pays 20 less without the wish, leaves at 60 too much, and in a hurry has 3 turns."""
    price, said = _price(text), plain_command(text)
    if price is None:
        reply = f"I care about {buyer.wish}." if said == plain_command(_ASK) else PUZZLED
    else:
        pitched = [wish for wish in _PITCHES if wish in said]
        excess = price - buyer.budget + _MISMATCH * (pitched != [buyer.wish])
        reply = (
            _SOLD if excess <= 0 else _HIGH if excess <= 20 else _FAR if excess < 60 else _LEAVES
        )
    return _LEAVES if reply != _SOLD and (buyer.wish, turn) == ("speed", 3) else reply


@cache
def _solve(buyers: tuple[Buyer, ...], turn: int) -> tuple[float, str]:
    """The most total revenue from these buyers, and its message, by backward induction."""

    def revenue(text: str) -> float:
        parts: dict[str, tuple[Buyer, ...]] = {}
        for buyer in buyers:
            reply = _scripted(buyer, text, turn)
            parts[reply] = (*parts.get(reply, ()), buyer)
        total = len(parts.pop(_SOLD, ())) * (_price(text) or 0)
        parts.pop(_LEAVES, None)
        return total + sum(_solve(part, turn + 1)[0] for part in parts.values() if turn < _TURNS)

    return max((revenue(text), text) for text in _ACTIONS)


class CarDealer(DialogueTask[Buyer]):
    """The reward is the price of a sale, in thousands of dollars, within four messages.

    A message offers the first price that it names. One with no price uses a turn.
    """

    rules = "You sell a car, for as much as the buyer will pay. You have four messages."
    cases = tuple(Buyer(*each) for each in product(_PRICES, _PITCHES))
    worst, limit, noise, data_episodes = 0.0, _TURNS, 0.7, 4000

    def actions(self) -> Sequence[str]:
        return _ACTIONS

    def expert(self) -> str:
        return _solve(self._left, self.turns + 1)[1]

    def _start(self, case: Buyer) -> None:
        self._buyer, self._left = case, self.cases
        self.lines = ["Buyer: I am looking for a car."]

    def _act(self, text: str) -> TurnResult:
        buyer, price = self._buyer, _price(text)
        reply = _scripted(buyer, text, self.turns)
        self._left = tuple(b for b in self._left if _scripted(b, text, self.turns) == reply)
        if not self.scripted:
            part = f"You want a car for at most ${buyer.budget}k, and you care about {buyer.wish}."
            offers = (_SOLD, _HIGH, _FAR) if price is not None else (f"I care about {buyer.wish}.",)
            reply = self._reply(part, f"{self._observe()}\nDealer: {text}", (*offers, _LEAVES))
        self.lines.append(f"Dealer: {text} Buyer: {reply}")
        sold = reply == _SOLD
        return TurnResult((price or 0) * sold, sold or reply == _LEAVES, sold)
