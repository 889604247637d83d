"""Observations and actions as the tokens that token mode reads and writes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import lru_cache, reduce
from itertools import takewhile

from transformers import PreTrainedTokenizerBase

from llmguide.core import InputError, Record
from llmguide.text.networks.base import check_encodable, warn_of_cut
from llmguide.text.networks.line_features import MAX_REMEMBERED
from llmguide.text.networks.trunk import Tokens

_Tree = dict[int, "_Tree"]


class SampledAction(str):
    """An action with the tokens that were sampled for it, as a text can be spelled in many ways."""

    tokens: Tokens


class ActionTokenizer:
    """An action may use the tokens that the data's actions do, and ends with the end token."""

    def __init__(
        self, tokenizer: PreTrainedTokenizerBase, positions: int, saved: Record | None = None
    ) -> None:
        if tokenizer.eos_token_id is None:
            raise InputError("This model's tokenizer has no end token. Use another model.")
        self._tokenizer, self.end, self._positions = tokenizer, tokenizer.eos_token_id, positions
        self._encode = lru_cache(MAX_REMEMBERED)(self._encoded)
        self.vocabulary: list[int] = list(saved["vocabulary"]) if saved else []
        self.opening: Tokens = tuple(saved["opening"]) if saved else ()
        """What every action starts with. The first real choice comes after it."""
        self.longest: int = saved["longest"] if saved else 0
        self._tree: _Tree = {}
        self._settle()

    def saved(self) -> Record:
        return {"vocabulary": self.vocabulary, "opening": [*self.opening], "longest": self.longest}

    def add(self, actions: Iterable[str]) -> None:
        """Allow their tokens too. The earlier ones keep their places."""
        spelled = [self.action(action) for action in actions]
        for tokens in spelled:
            reduce(lambda branch, token: branch.setdefault(token, {}), tokens, self._tree)
        first = spelled[0]
        real = (n for n, forced in enumerate(self.forced(first)) if not forced)
        opening = first[: next(real, 0)]
        if self.vocabulary:
            pairs = zip(opening, self.opening, strict=False)
            opening = tuple(new for new, _ in takewhile(lambda p: p[0] == p[1], pairs))
        self.vocabulary += sorted({t for tokens in spelled for t in tokens} - self.places.keys())
        self.opening, self.longest = opening, max(self.longest, *map(len, spelled))
        self._settle()

    def forced(self, tokens: Tokens) -> Iterator[bool]:
        """For each token, whether the data has just one way to go on there."""
        branch = self._tree
        for token in tokens:
            yield len(branch) == 1
            branch = branch.get(token, {})

    def _settle(self) -> None:
        positions = self._positions
        self.places = {token: place for place, token in enumerate(self.vocabulary)}
        self._room = positions - self.longest
        if self._room < positions // 4:
            raise InputError(
                f"An action has {self.longest:,} tokens, and this model reads {positions:,} in "
                "all. Shorten it, or use another model."
            )

    def prompt(self, observation: str) -> Tokens:
        """Past the model's context, the start is dropped."""
        if len(tokens := self._encode(f"{observation}\n>")) > self._room:
            warn_of_cut(f"an observation has over {self._room:,} tokens. Its start is left out")
        return tokens[-self._room :]

    def action(self, text: str) -> Tokens:
        return (
            text.tokens
            if isinstance(text, SampledAction)
            else (*self._encode(f" {text}"), self.end)
        )

    def written(self, tokens: Tokens) -> SampledAction:
        text = SampledAction(self._tokenizer.decode([t for t in tokens if t != self.end]).strip())
        text.tokens = tokens
        return text

    def _encoded(self, text: str) -> Tokens:
        options = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
        return tuple(self._tokenizer.encode(check_encodable(text), **options))
