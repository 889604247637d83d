"""Text in, replies out, for loaded weights. A process holds one engine per checkpoint."""

from __future__ import annotations

import math
import os
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial

import torch
from jinja2 import TemplateError
from transformers import GenerationConfig, PreTrainedModel, PreTrainedTokenizerBase

from llmguide.core import Completion, Cost, InputError, Message, ModelError, Record, Scores
from llmguide.models import checkpoints, weights
from llmguide.models.answers import opened_thought
from llmguide.models.records import UnusableReplyError, without_system
from llmguide.models.scoring import PlainScorer, TreeScorer, takes_tree_mask

_SEAM_CHARACTERS = 32

_engines: dict[tuple[checkpoints.Source, str, torch.device, str], Engine] = {}
_lock = threading.Lock()


def shared_engine(source: checkpoints.Source, revision: str, device: str, dtype: str) -> Engine:
    key = (source, revision, weights.choose_device(device), dtype)
    with _lock:
        if key not in _engines:
            _engines[key] = Engine(str(source), *weights.load(*key))
        return _engines[key]


def _after_fork() -> None:
    global _lock
    _lock = threading.Lock()
    if _engines:
        torch.set_num_threads(1)  # The parent's OpenMP pool is gone, and using it would hang.


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


class Engine:
    """Runs a loaded model: greedy chat replies, and the log-probabilities of options."""

    def __init__(
        self, name: str, tokenizer: PreTrainedTokenizerBase, network: PreTrainedModel
    ) -> None:
        self._name, self._tokenizer, self._network = name, tokenizer, network
        config = network.config.get_text_config()
        self._context = getattr(config, "max_position_embeddings", None) or math.inf
        self._scorer = (TreeScorer if takes_tree_mask(network.config) else PlainScorer)(network)
        ends = network.generation_config.eos_token_id
        ends = [*(ends if isinstance(ends, list) else [ends]), tokenizer.eos_token_id]
        self._ends = [token for token in ends if token is not None]
        # The checkpoint's own settings may sample, or penalise repeats.
        network.generation_config = GenerationConfig(
            do_sample=False,
            eos_token_id=self._ends or None,
            pad_token_id=next(iter(self._ends), None),
        )

    def complete(
        self, messages: Sequence[Message], max_tokens: int, variables: Record | None = None
    ) -> Completion:
        with self._running():
            start = time.perf_counter()
            chat = self._chat_text(messages, variables or {})
            prompt = self._tokens(chat, special=not self._tokenizer.chat_template)
            self._check_fits(len(prompt) + 1)
            inputs = torch.tensor([prompt], device=self._network.device)
            reply = self._network.generate(
                inputs,
                attention_mask=torch.ones_like(inputs),
                max_new_tokens=min(max_tokens, self._context - len(prompt)),
            )[0, len(prompt) :].tolist()
            cut_off = reply[-1] not in self._ends
            # Special tokens stay, as many models mark their thoughts with them.
            text = self._tokenizer.decode(reply if cut_off else reply[:-1])
        cost = Cost(1, len(prompt), len(reply), time.perf_counter() - start)
        if not text.strip():
            raise UnusableReplyError(
                f"{self._name} gave an empty reply. Try an instruction-tuned model.", cost
            )
        return Completion(opened_thought(chat) + text, cut_off, cost)

    def score(self, prompt: str, options: Sequence[str]) -> Scores:
        with self._running():
            start = time.perf_counter()
            tokens, endings = self.encode(prompt, options)
            logprobs = self._scorer.score(tokens, endings)
        if any(map(math.isnan, logprobs)):
            raise ModelError(f"{self._name} gave NaN scores. Check its weights and dtype.")
        cost = Cost(1, len(tokens), sum(map(len, endings)), time.perf_counter() - start)
        return Scores(tuple(logprobs), cost)

    def encode(self, prompt: str, options: Sequence[str]) -> tuple[list[int], list[list[int]]]:
        tokens, endings = self._tokens(prompt, special=True), self._continuations(prompt, options)
        if not (tokens and all(endings)):
            raise InputError(f"The prompt or an option makes no tokens for {self._name}.")
        self._check_fits(len(tokens) + max(map(len, endings)))
        return tokens, endings

    def _tokens(self, text: str, *, special: bool = False) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=special, verbose=False)

    def _continuations(self, prompt: str, options: Sequence[str]) -> list[list[int]]:
        """Each option's tokens as they follow the prompt's, with no start-of-text space added.

        An option that would merge with the prompt's last token is tokenised by itself.
        """
        seam = prompt[-_SEAM_CHARACTERS:]
        before = self._tokens(seam)
        joined = [self._tokens(seam + option) for option in options]
        return [
            both[len(before) :] if both[: len(before)] == before else self._tokens(option)
            for option, both in zip(options, joined, strict=True)
        ]

    def _chat_text(self, messages: Sequence[Message], variables: Record) -> str:
        if not self._tokenizer.chat_template:
            turns = "".join(f"{turn['role'].title()}: {turn['content']}\n\n" for turn in messages)
            return turns + "Assistant:"
        render = partial(
            self._tokenizer.apply_chat_template,
            **{**variables, "add_generation_prompt": True, "tokenize": False},
        )
        # A template with no system role refuses such a message, or leaves it out.
        with suppress(TemplateError):
            text = render(list(messages))
            if all(
                each["content"].strip() in text for each in messages if each["role"] == "system"
            ):
                return text
        return render(without_system(messages))

    def _check_fits(self, length: int) -> None:
        if length > self._context:
            raise ModelError(
                f"The request takes {length:,} tokens, and the context of {self._name} holds "
                f"{self._context:,}. Shorten the prompt, or use a model with a longer context."
            )

    @contextmanager
    def _running(self) -> Iterator[None]:
        try:
            with _lock, torch.inference_mode():
                yield
        except torch.OutOfMemoryError:
            raise ModelError(
                f"{self._name} ran out of memory on {self._network.device}. "
                "Use a smaller model, dtype='bfloat16' (--dtype), or device='cpu'."
            ) from None
        except TemplateError as error:
            raise ModelError(
                f"The chat template of {self._name} refused the messages "
                f"({checkpoints.first_line(error)}). Use another model."
            ) from None
