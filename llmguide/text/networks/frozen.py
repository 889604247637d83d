"""Frozen-feature mode: small heads choose one of the listed actions in each turn."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from llmguide.core import InputError, Record
from llmguide.text.episodes import LiveEpisode, Policy, Turn
from llmguide.text.networks.base import (
    KEY_SIZE,
    NEVER,
    Choices,
    Critic,
    Decisions,
    Network,
    SamplingLogits,
    sample_softmax,
)
from llmguide.text.networks.line_features import WIDTH, Pooler, Whitener, line_encoder, lines_of
from llmguide.text.settings import Settings

MAX_ACTIONS, _HIDDEN = 2000, 256


class FrozenNetwork(Network):
    """Where a turn lists no actions, its choices are all those of the data."""

    def __init__(
        self,
        turns: Sequence[Turn],
        s: Settings,
        seed: int,
        device: torch.device,
        repertoire: Record | None = None,
    ) -> None:
        super().__init__(turns, seed, repertoire)
        self._usual: tuple[str, ...] = tuple(repertoire["actions"]) if repertoire else ()
        actions = self._add_actions(turns)
        read = line_encoder(str(s.model), s.blocks, None if s.pretrained else seed)
        self.pooler = Pooler(read, lines_of(turn.observation for turn in turns))
        self.of_actions = Whitener(read, actions)
        self.trunk = nn.Sequential(nn.Linear(2 * WIDTH, _HIDDEN), nn.ReLU())
        self.keys = nn.Linear(WIDTH, KEY_SIZE)
        self.query = nn.Sequential(nn.Linear(_HIDDEN, 128), nn.ReLU(), nn.Linear(128, KEY_SIZE))
        self.critic, self.device = Critic(_HIDDEN), device
        self.to(device)

    def repertoire(self) -> Record:
        return {**super().repertoire(), "actions": list(map(str, self._usual))}

    def extend(self, turns: Sequence[Turn]) -> None:
        super().extend(turns)
        self.of_actions.extend(self._add_actions(turns))
        self.pooler.extend(lines_of(turn.observation for turn in turns))

    def _add_actions(self, turns: Sequence[Turn]) -> list[str]:
        """Gives those that were taken or listed."""
        taken = list(dict.fromkeys(turn.action for turn in turns))
        self._usual = tuple(dict.fromkeys((*self._usual, *taken)))
        if len(self._usual) > MAX_ACTIONS and not all(turn.actions for turn in turns):
            raise InputError(
                f"The data has over {MAX_ACTIONS:,} different actions, and frozen mode chooses "
                'among them. List each turn\'s in "actions", or use mode="tokens".'
            )
        return taken + [a for each in dict.fromkeys(t.actions for t in turns) for a in each]

    def shared(self) -> Sequence[object]:
        return self.pooler, self.of_actions

    def states(self, observations: Sequence[str]) -> Tensor:
        pooled = [self.pooler.observation(self.with_system(each)) for each in observations]
        return self.trunk(self.tensor(pooled))

    def choices(self, observations: Sequence[str], lists: Sequence[tuple[str, ...]]) -> Choices:
        rows: dict[str, int] = {}
        distinct = {each: place for place, each in enumerate(dict.fromkeys(lists))}
        table = np.full((len(distinct), max(map(len, distinct))), -1)
        for row, actions in zip(table, distinct, strict=True):
            row[: len(actions)] = [rows.setdefault(action, len(rows)) for action in actions]
        index = torch.as_tensor(table[[distinct[each] for each in lists]], device=self.device)
        keys = self.keys(self.tensor([self.of_actions.line(action) for action in rows]))
        states = self.states(observations)
        found = Choices(states, states, keys, index.clamp(min=0))
        return found._replace(
            logits=found.against(self.query(states)).masked_fill(index < 0, NEVER)
        )

    def decide(self, turns: Sequence[Turn]) -> Decisions:
        lists = [turn.actions or self._usual for turn in turns]
        pairs = list(zip(turns, lists, strict=True))
        lists = [each if turn.action in each else (*each, turn.action) for turn, each in pairs]
        chosen = [each.index(turn.action) for turn, each in zip(turns, lists, strict=True)]
        return Decisions(
            self.choices([turn.observation for turn in turns], lists),
            torch.tensor(chosen, device=self.device),
            torch.arange(len(turns), device=self.device),
            torch.tensor([len(each) == 1 for each in lists], device=self.device),
        )

    def policy(
        self, weigh: SamplingLogits, rng: np.random.Generator, peers: Sequence[Self] = ()
    ) -> Policy:
        @torch.no_grad()
        def act(running: Sequence[LiveEpisode]) -> list[str]:
            lists = [live.actions or self._usual for live in running]
            seen = [live.observation for live in running]
            logits = weigh([each.choices(seen, lists) for each in (self, *peers)])
            places = sample_softmax(logits.cpu().numpy(), rng)
            return [actions[place] for actions, place in zip(lists, places, strict=True)]

        return act
