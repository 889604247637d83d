"""Semantic HELM (Paischer et al., 2023, arXiv:2306.09312): a memory of words."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import SupportsFloat

import gymnasium as gym
import numpy as np
from gymnasium.utils import RecordConstructorArgs

from llmguide.arguments import flag, whole
from llmguide.core import InputError
from llmguide.models.embedding import DEFAULT_EMBEDDER, Embedder, EmbedderSpec
from llmguide.models.tuning import SMALL_MODEL
from llmguide.roles.captions import Caption, Narrator
from llmguide.roles.memories import MemoryRole, ObservationJoiner
from llmguide.roles.prompts import fill

MAX_REMEMBERED = 20_000


class SemanticHELM(MemoryRole):
    """HELM, where each observation enters as the words nearest to its caption.

    `info["memory"]` is the text that the frozen model has read. A sentence encoder over a caption
    takes the place of the paper's CLIP over an image.

    Args:
        model: `hf:<model or folder>`. A server has no states to give.
        caption: A function from `(obs, info)` to the situation in words. Grids and Crafter have
            their own.
        words: The words or phrases to choose among. Left out, they are the caption's own.
        count: How many of them stand for one caption.
        repeats: Note words whenever they change. False, which is quicker, notes each once.
        window: The most entries in the memory. The oldest go first.
        embedder: `hf:<encoder>`, or a function from a list of texts to their vectors.
        pretrained: False draws the weights at random, as a control.
        seed: The seed of random weights, and of the texts by which states are standardised. A
            saved policy needs the same one.
        device: Where the model runs: "auto", or a torch device such as "cpu" or "cuda:1".
    """

    def __init__(
        self,
        model: str = SMALL_MODEL,
        *,
        caption: Caption | None = None,
        words: Sequence[str] | None = None,
        count: int = 3,
        repeats: bool = True,
        window: int = 64,
        embedder: EmbedderSpec = DEFAULT_EMBEDDER,
        pretrained: bool = True,
        seed: int = 0,
        device: str = "auto",
    ) -> None:
        self._keep(locals())
        listed = isinstance(words, list | tuple) and all(isinstance(w, str) and w for w in words)
        if not (words is None or (listed and words)):
            raise InputError(f'words must be a list such as ["key", "ball"], not {words!r}.')
        self.caption, self.repeats, self._words = caption, flag("repeats", repeats), words
        self._count, self._embed = whole("count", count, 1, 100), Embedder(embedder)
        super().__init__(model, pretrained, window, seed, device)
        self.recall = lru_cache(MAX_REMEMBERED)(self._recall)
        self.state_of = lru_cache(MAX_REMEMBERED)(self._state_of)

    def wrap(self, env: gym.Env) -> gym.Env:
        """`env`, with flat observations that end in the model's state.

        Args:
            env: One gymnasium env. For a vector env, wrap each of its envs.
        """
        return _WordMemoryEnv(env, self)

    def _recall(self, caption: str) -> str:
        words = self._words or list(dict.fromkeys(re.findall(r"\w+", caption.lower()))) or [caption]
        cosines = self._embed(words) @ self._embed([caption])[0]
        return " ".join(words[i] for i in np.argsort(-cosines, kind="stable")[: self._count])

    def _state_of(self, memory: str) -> np.ndarray:
        frozen = self.frozen
        tokens = frozen.tokenizer.encode(fill("memory", memory=memory), verbose=False)[
            -frozen.positions :
        ]
        return frozen.last(frozen.embeddings[tokens][None], use_cache=False)[0]


class _WordMemoryEnv(gym.Wrapper, RecordConstructorArgs):
    def __init__(self, env: gym.Env, role: SemanticHELM) -> None:
        RecordConstructorArgs.__init__(self, role=role, _disable_deepcopy=True)
        self.role, self._narrator = role, Narrator(env, role.caption)
        gym.Wrapper.__init__(self, env)
        self._joiner = ObservationJoiner(env.observation_space, role.frozen.width)
        self.observation_space = self._joiner.space

    def reset(
        self, *, seed: int | None = None, options: dict[str, object] | None = None
    ) -> tuple[np.ndarray, dict[str, object]]:
        self._entries: list[str] = []
        return self._note(*self.env.reset(seed=seed, options=options))

    def step(
        self, action: object
    ) -> tuple[np.ndarray, SupportsFloat, bool, bool, dict[str, object]]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        obs, info = self._note(obs, info)
        return obs, reward, terminated, truncated, info

    def _note(self, obs: object, info: dict[str, object]) -> tuple[np.ndarray, dict[str, object]]:
        role, entries = self.role, self._entries
        self._narrator.start(obs, info)
        if not self._narrator.situation:
            raise InputError("A semantic memory needs words for each observation. Pass caption=.")
        entry = role.recall(self._narrator.situation)
        if entry not in (entries[-1:] if role.repeats else entries):
            entries[:] = [*entries, entry][-role.frozen.window :]
        info = info.copy()  # Of the same class, which may be a `InfoLoggingTaskReturn`.
        info["memory"] = memory = ", ".join(entries)
        return self._joiner.joined(self._joiner.flat(obs), role.state_of(memory)), info
