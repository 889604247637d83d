"""A causal model that can be fine-tuned, and is a `LanguageModel` in all else."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import PreTrainedModel

from llmguide.arguments import whole
from llmguide.core import InputError
from llmguide.ledger import Ledger
from llmguide.models import checkpoints, weights
from llmguide.models.engine import Engine
from llmguide.models.records import ModelLayer, Reply, Request
from llmguide.models.tuning_options import TuningKeywords, TuningOptions

SMALL_MODEL = "hf:distilbert/distilgpt2"


class TunableModel(ModelLayer):
    """Its top `blocks` and last norm learn, with dropout off. It has no disk cache, as it changes.

    Without `pretrained`, the weights are drawn from `seed`, which also orders the batches.
    """

    can_score = True

    def __init__(
        self, spec: str = SMALL_MODEL, *, seed: int = 0, **tuning: Unpack[TuningKeywords]
    ) -> None:
        source, seed = checkpoints.weights_of(spec, "Fine-tuning"), whole("seed", seed, 0, 2**32)
        chosen = TuningOptions.of(tuning)
        self.name = f"{spec}, {'fine-tuned' if chosen.pretrained else 'from random weights'}"
        self.tokenizer, self.network = weights.own_copy(
            source, chosen.device, None if chosen.pretrained else seed
        )
        self.trained = train_top_blocks(self.network, chosen.blocks)
        self.optimiser = torch.optim.Adam(self.trained, chosen.learning_rate, fused=True)
        self._rng = np.random.default_rng(seed)
        self._engine = Engine(self.name, self.tokenizer, self.network)

    def answer(self, request: Request) -> Reply:
        if "messages" in request:
            return self._engine.complete(request["messages"], request["max_tokens"])
        return self._engine.score(request["prompt"], request["options"])

    def fit(self, pairs: Sequence[tuple[str, str]], epochs: int = 1, batch_size: int = 8) -> float:
        """Lower −log p(reply | prompt), and return its mean over the last epoch."""
        if not pairs:
            raise InputError("There is nothing to fine-tune on.")
        encoded = [self._engine.encode(prompt, [reply]) for prompt, reply in pairs]
        for _ in range(whole("epochs", epochs, 1, 10**6)):
            order, total = self._rng.permutation(len(encoded)), 0.0
            for start in range(0, len(order), batch_size):
                batch = [encoded[index] for index in order[start : start + batch_size]]
                loss = self._loss([(prompt, reply) for prompt, (reply,) in batch])
                self.optimiser.zero_grad()
                (loss / len(batch)).backward()
                torch.nn.utils.clip_grad_norm_(self.trained, 1.0)
                self.optimiser.step()
                total += loss.item()
        # The old engine holds keys and values from the old weights.
        self._engine = Engine(self.name, self.tokenizer, self.network)
        return total / len(encoded)

    def _loss(self, batch: list[tuple[list[int], list[int]]]) -> torch.Tensor:
        """Padding follows the text, so a causal model needs no mask for it."""
        texts = [torch.tensor(prompt + reply) for prompt, reply in batch]
        tokens = pad_sequence(texts, batch_first=True).to(self.network.device)
        counted = torch.zeros_like(tokens, dtype=torch.bool)
        for row, (prompt, reply) in enumerate(batch):
            counted[row, len(prompt) : len(prompt) + len(reply)] = True
        inputs, counted = tokens[:, :-1], counted[:, 1:]
        states = self.network.base_model(
            inputs, attention_mask=torch.ones_like(inputs), use_cache=False
        ).last_hidden_state
        logits = self.network.get_output_embeddings()(states[counted])
        return torch.nn.functional.cross_entropy(logits, tokens[:, 1:][counted], reduction="sum")

    def save(self, folder: str | os.PathLike[str]) -> None:
        """In transformers' own format, so that `hf:<folder>` loads it."""
        with Ledger(Path(folder).expanduser()).writing() as stage:
            weights.save(self.tokenizer, self.network, stage)


def blocks_of(network: PreTrainedModel) -> torch.nn.ModuleList:
    stacks = [p for p in network.base_model.children() if isinstance(p, torch.nn.ModuleList)]
    if not stacks:
        raise InputError(
            f"llmguide cannot find the blocks of a {network.config.model_type} model. Use one "
            "that is laid out like GPT-2 or Llama."
        )
    return stacks[0]


def train_top_blocks(network: PreTrainedModel, blocks: int) -> list[torch.nn.Parameter]:
    network.requires_grad_(False)
    norms = [part for part in network.base_model.children() if "Norm" in type(part).__name__]
    for part in (*blocks_of(network)[-blocks:], *norms[-1:]):
        part.requires_grad_(True)
    return [parameter for parameter in network.parameters() if parameter.requires_grad]
