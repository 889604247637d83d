"""A frozen model's features for lines of text. Each line is read once, and by itself."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache

import numpy as np
import torch

from llmguide.models import checkpoints, tuning, weights
from llmguide.text.networks.base import check_encodable, warn_of_cut

WIDTH = 128
MAX_REMEMBERED, MOST_FITTED, MOST_TOKENS = 100_000, 2000, 256
MOST_LINES, GAIN, LOW_BLOCKS = 200, 4.0, 2
LineEncoder = Callable[[str], np.ndarray]


def position_signs(count: int, width: int) -> np.ndarray:
    """A fixed row of ±1 for each place. Sums of vectors that are so marked keep their order."""
    return np.random.default_rng(0).choice(np.array([-1, 1], np.float32), (count, width))


def line_encoder(spec: str, blocks: int, random_seed: int | None) -> LineEncoder:
    """It runs on the CPU, one line at a time, so that no feature depends on a batch."""
    revision = checkpoints.revision(checkpoints.weights_of(spec, "Features"))
    return _cached_line_encoder(spec, revision, blocks, random_seed)


@lru_cache(2)
def _cached_line_encoder(
    spec: str, revision: str, blocks: int, random_seed: int | None
) -> LineEncoder:
    tokenizer, network = weights.own_copy(
        checkpoints.weights_of(spec, "Features"), "cpu", random_seed
    )
    del tuning.blocks_of(network)[blocks:]
    body, longest = network.base_model, min(MOST_TOKENS, network.config.max_position_embeddings)
    marks = 1 + position_signs(longest, network.get_input_embeddings().weight.shape[1])

    @lru_cache(MAX_REMEMBERED)
    def read(line: str) -> np.ndarray:
        # The state at a text's first token is alike for all texts, so a line end stands there.
        text = "\n" + (check_encodable(line) or " ")
        tokens = tokenizer.encode(text, add_special_tokens=False, verbose=False)
        if len(tokens) > longest:
            warn_of_cut(f"a line has over {longest:,} tokens. Its end is left out")
        with torch.no_grad():
            states = body(torch.tensor([tokens[:longest]]), use_cache=False).last_hidden_state
        marked = (states[0].numpy() * marks[: states.shape[1]])[len(tokens) > 1 :]
        return marked.sum(0) / len(marked) ** 0.5

    return read


class Whitener(torch.nn.Module):
    """Keeps the `WIDTH` directions in which some lines differ most, and all but evens them out."""

    mean: torch.Tensor
    axes: torch.Tensor

    def __init__(self, read: LineEncoder, lines: Iterable[str]) -> None:
        super().__init__()
        self._read = read
        sample = self._sample(lines)
        mean = sample.mean(0) * (len(sample) > 1)
        kept = _even_axes(sample - mean, WIDTH)
        axes = np.pad(kept, ((0, 0), (0, WIDTH - kept.shape[1])))
        self.register_buffer("mean", torch.tensor(mean, dtype=torch.float32))
        self.register_buffer("axes", torch.tensor(axes, dtype=torch.float32))
        self.line = lru_cache(MAX_REMEMBERED)(lambda line: GAIN * self(read(line)))

    def extend(self, lines: Iterable[str]) -> None:
        """Give its unused places to what only these lines show. Old lines keep their features."""
        axes = self.axes.cpu().numpy()
        free, centred = np.flatnonzero(~axes.any(0)), self._sample(lines) - self.mean.cpu().numpy()
        basis = np.linalg.qr(axes[:, axes.any(0)])[0]
        unseen = centred - centred @ basis @ basis.T
        unseen = unseen[np.linalg.norm(unseen, axis=1) > 0.01 * np.linalg.norm(centred, axis=1)]
        if len(free) and len(unseen):
            added = _even_axes(unseen, len(free))
            self.axes[:, free[: added.shape[1]]] = torch.tensor(added).to(self.axes)
        self.line.cache_clear()

    def _sample(self, lines: Iterable[str]) -> np.ndarray:
        distinct = list(dict.fromkeys(lines)) or [""]
        return np.stack(list(map(self._read, distinct[:: len(distinct) // MOST_FITTED + 1])))

    def forward(self, features: np.ndarray) -> np.ndarray:
        return (features - self.mean.cpu().numpy()) @ self.axes.cpu().numpy()


class Pooler(Whitener):
    """2 × `WIDTH` numbers for an observation: its lines, and the order in which the latest came."""

    def __init__(self, read: LineEncoder, lines: Iterable[str]) -> None:
        super().__init__(read, lines)
        decay = 0.8 ** np.arange(MOST_LINES, dtype=np.float32)[:, None]
        self._recency = position_signs(MOST_LINES, WIDTH) * decay
        self.observation = lru_cache(MAX_REMEMBERED)(self._pooled)

    def extend(self, lines: Iterable[str]) -> None:
        super().extend(lines)
        self.observation.cache_clear()

    def _pooled(self, observation: str) -> np.ndarray:
        lines = _lines(observation)
        rows = np.array([self.line(line) for line in lines])
        distinct = list({line: place for place, line in enumerate(lines)}.values())
        return np.concatenate([rows[distinct].sum(0), (rows * self._recency[: len(rows)]).sum(0)])


def lines_of(observations: Iterable[str]) -> Iterator[str]:
    return (line for each in dict.fromkeys(observations) for line in _lines(each))


def _even_axes(centred: np.ndarray, most: int) -> np.ndarray:
    _, sizes, directions = np.linalg.svd(centred, full_matrices=False)
    axes = directions[:most].T / (sizes[:most] + 0.01 * sizes[0] + 1e-9)
    return axes / (np.sqrt(np.square(centred @ axes).sum(1).mean()) + 1e-9)


def _lines(observation: str) -> list[str]:
    """The latest first."""
    if len(lines := observation.strip().split("\n")) > MOST_LINES:
        warn_of_cut(f"an observation has over {MOST_LINES} lines. Its start is left out")
    return lines[: -MOST_LINES - 1 : -1]
