"""Builds the network of a mode."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from llmguide.core import Record
from llmguide.text.episodes import Turn
from llmguide.text.networks.base import Network
from llmguide.text.networks.frozen import FrozenNetwork
from llmguide.text.networks.tokens import TokenNetwork
from llmguide.text.settings import Settings


def network_for(
    turns: Sequence[Turn],
    settings: Settings,
    seed: int,
    device: torch.device,
    repertoire: Record | None = None,
) -> Network:
    """For these turns, or else with a saved one's `repertoire` and room for its weights."""
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        kind = TokenNetwork if settings.mode == "tokens" else FrozenNetwork
        return kind(turns, settings, seed, device, repertoire)
