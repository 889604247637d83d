"""Measures a policy by the task's own reward, and against the data's policy."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property

import gymnasium as gym
import numpy as np
import torch
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from llmguide.core import EnvSource, SuccessSpec
from llmguide.envs.sources import is_bare
from llmguide.text.episodes import Episode, History, LiveEpisode, Policy, finish, success_test
from llmguide.text.game import PreferenceGame
from llmguide.text.generation import Generated, behaviour
from llmguide.text.judges import PreferenceJudge
from llmguide.text.scores import Anchors, anchors_of
from llmguide.text.tasks.base import TextTask

RIVALS = 4


def holds_out(env: gym.Env, data: Sequence[Episode]) -> bool:
    """Whether it is certain that training meets no case of the evaluation.

    It is not with the user's own data, task or wrapper, any of which could bring one in.
    """
    while type(env) in (History, OrderEnforcing, PassiveEnvChecker, TimeLimit):
        env = env.env  # type: ignore[attr-defined]
    built_in = type(env).__module__.startswith("llmguide.") and is_bare(env)
    return built_in and isinstance(env, TextTask) and env.holds_out and isinstance(data, Generated)


class Evaluator:
    """An episode meets four by the data's policy in its context, or one if a model judges."""

    def __init__(
        self,
        source: EnvSource,
        envs: Sequence[gym.Env],
        data: Sequence[Episode],
        prefer: PreferenceJudge | None,
        own_judge: bool,
        success: SuccessSpec,
    ) -> None:
        self._tests = [success_test(env, success) for env in envs]
        self.success_from: str | None = None
        self._source, self._envs, self._data, self._prefer = source, envs, data, prefer
        self._listable = own_judge and getattr(envs[0].unwrapped, "contexts", None)

    @cached_property
    def game(self) -> PreferenceGame | None:
        return PreferenceGame(self._source) if self._listable and self._prefer else None

    @cached_property
    def anchors(self) -> Anchors | None:
        return anchors_of(self._envs[0].unwrapped, self._data, self.game)

    def measure(self, policy: Policy, seeds: range) -> dict[str, float]:
        episodes, found = self.play(seeds, policy), {}
        if self.success_from:  # An env may set its flag only in the episodes that succeed.
            found["success"] = float(np.mean([bool(episode.success) for episode in episodes]))
        found["return"] = float(np.mean([episode.total for episode in episodes]))
        if prefer := self._prefer:
            repeats = 1 if prefer.account else RIVALS
            rivals = self.play([*seeds] * repeats, behaviour(np.random.default_rng(0)))
            chances = [c for c in map(prefer, episodes * repeats, rivals) if c is not None]
            found["win_rate"] = float(np.mean(chances)) if chances else float("nan")
        if self.anchors:
            found["score"] = self.anchors.score(found[self.anchors.metric])
        return found

    def play(self, seeds: Sequence[int], policy: Policy) -> list[Episode]:
        episodes = []
        for first in range(0, len(seeds), len(self._envs)):
            seats = zip(self._envs, seeds[first:], self._tests, strict=False)
            running = [LiveEpisode(*seat, own_rewards=True) for seat in seats]
            episodes += finish(running, policy)
            for live in running:
                self.success_from = self.success_from or live.success_from
        return episodes

    @torch.no_grad()
    def exactly(
        self, logits: Callable[[list[str], list[tuple[str, ...]]], torch.Tensor]
    ) -> dict[str, float]:
        """Where all conversations can be listed: from the logits for observations and actions."""
        if not (self.game and self.anchors):
            return {}
        lists = [tuple(actions) for actions in self.game.reference.values()]
        chances = logits(list(self.game.reference), lists).softmax(-1).tolist()
        rows = zip(self.game.reference, lists, chances, strict=True)
        table = {seen: dict(zip(actions, row, strict=False)) for seen, actions, row in rows}
        found = {
            "win_rate": self.game.win_rate(table),
            "exploitability": self.game.exploitability(table),
        }
        if self.anchors.metric == "win_rate":
            found["score"] = self.anchors.score(found["win_rate"])
        return found
