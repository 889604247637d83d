"""An agent in token mode, as a model and a tokenizer in transformers' own format."""

from __future__ import annotations

import json
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from transformers import GenerationConfig

from llmguide.core import InputError
from llmguide.ledger import Ledger
from llmguide.models import checkpoints, weights
from llmguide.text.chat import TEMPLATE
from llmguide.text.episodes import Turn
from llmguide.text.methods.base import BC, adam, descend
from llmguide.text.networks.tokens import TokenNetwork

DISTILLING_UPDATES, _SAMPLED_TURNS = 300, 512


def export(method: BC, folder: Path) -> None:
    """The tokens that it may write, and their biases, go into the generation config."""
    if not isinstance(network := method.network, TokenNetwork):
        raise InputError(
            'Only an agent with mode="tokens" is a language model. In frozen mode, save it, and '
            "load it with llmguide.text.load."
        )
    if method.steers and not method.data.turns:
        raise InputError(
            "This agent's values steer its model, so an export teaches a copy to write as both do "
            "together. That needs conversations to practise on: use text.load(folder, data=...)."
        )
    s, spelling = method.settings, network.action_tokenizer
    with Ledger(folder).writing(keep=("",)) as stage:
        writer = _distilled(method, network) if method.steers else network
        source = checkpoints.weights_of(s.model, "An export")
        tokenizer, model = weights.own_copy(source, "cpu", None if s.pretrained else network.seed)
        model.base_model.load_state_dict(writer.trunk.body.state_dict())
        sampling = {"do_sample": True, "temperature": s.temperature, "top_k": 0}
        every = range(model.get_output_embeddings().weight.shape[0])
        biases = zip(spelling.vocabulary, writer.bias.tolist(), strict=True)
        model.generation_config = GenerationConfig(
            eos_token_id=spelling.end,
            pad_token_id=spelling.end,
            max_new_tokens=spelling.longest,
            suppress_tokens=[token for token in every if token not in spelling.places] or None,
            sequence_bias=[[[token], bias] for token, bias in biases],
            **(sampling if s.temperature else {}),
        )
        usual = json.dumps(network.system, ensure_ascii=False)  # A literal, and so never code.
        tokenizer.chat_template = f"{{%- set usual = {usual} -%}}{TEMPLATE}"
        tokenizer.pad_token, tokenizer.padding_side = tokenizer.eos_token, "left"
        tokenizer.split_special_tokens = True
        tokenizer.init_kwargs |= {"split_special_tokens": True, "padding_side": "left"}
        weights.save(tokenizer, model, stage)


def _distilled(method: BC, network: TokenNetwork) -> TokenNetwork:
    """A copy whose own logits are fitted to the steered ones, on what the agent would write."""
    rng, student, size = np.random.default_rng(0), network.twin(), method.settings.batch_size
    seen = list(dict.fromkeys(turn.observation for turn in method.data.turns))
    seats: list[Any] = [
        SimpleNamespace(observation=seen[row])
        for row in np.resize(rng.permutation(len(seen)), _SAMPLED_TURNS)
    ]
    policy, optimiser = method.policy(rng), adam(student, method.settings.learning_rate)
    turns = [
        Turn(seat.observation, action)
        for part in (seats[first : first + size] for first in range(0, len(seats), size))
        for seat, action in zip(part, policy(part), strict=True)
    ]
    for done in range(DISTILLING_UPDATES):
        batch = [turns[row] for row in rng.integers(len(turns), size=size)]
        with torch.no_grad():
            wanted = method.logits(network.decide(batch).choices).softmax(-1)
        share = 1 - done / DISTILLING_UPDATES
        optimiser.param_groups[0]["lr"] = share * method.settings.learning_rate
        descend(optimiser, torch.nn.functional.cross_entropy(student.decide(batch).logits, wanted))
    return student
