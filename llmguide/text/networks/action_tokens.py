"""Observations and actions as the tokens that token mode reads and writes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from transformers import PreTrainedTokenizerBase

from llmguide.core import InputError
from llmguide.text.networks.base import check_encodable, warn_of_cut
from llmguide.text.networks.line_features import MAX_REMEMBERED
from llmguide.text.networks.trunk import Tokens


class SampledAction(str):
    """An action with the tokens that were sampled for it, as a text can be spelled in many ways."""

    tokens: Tokens


class ActionTokenizer:
    """An action may use the tokens that the data's actions do, and ends with the end token."""

    def __init__(
        self, tokenizer: PreTrainedTokenizerBase, positions: int, actions: Sequence[str]
    ) -> None:
        if tokenizer.eos_token_id is None:
            raise InputError("This model's tokenizer has no end token. Use another model.")
        self._tokenizer, self.end = tokenizer, tokenizer.eos_token_id
        self._encode = lru_cache(MAX_REMEMBERED)(self._encoded)
        spelled = [self.action(action) for action in actions]
        self.vocabulary = sorted({token for tokens in spelled for token in tokens})
        self.places = {token: place for place, token in enumerate(self.vocabulary)}
        starts = {tokens[: place + 1] for tokens in spelled for place in range(len(tokens))}
        self.ways_on = Counter(start[:-1] for start in starts)
        first = spelled[0]
        real = (n for n in range(len(first)) if self.ways_on[first[:n]] > 1)
        self.opening = first[: next(real, 0)]
        """What every action starts with. The first real choice comes after it."""
        self.longest = max(map(len, spelled))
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
