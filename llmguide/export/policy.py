"""The class that users of an export call. Its source goes into each, with whatever it refers to."""

from __future__ import annotations

import json
import os
from bisect import bisect
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from llmguide.core import InputError, Record
from llmguide.masks import mask_flags, never_empty

FORMAT, VERSION = "llmguide-export", 1
DESCRIPTION, NETWORK, TABLE = "policy.json", "policy.onnx", "table.npz"
STEPS: dict[str, Any] = {}
_LEFT_OUT: Any = object()


class Policy:
    """Acts in one env. Call `reset` at the start of each episode, and `act` once at each step.

    Args:
        seed: Of the actions that it draws.
        folder: Where its files are. Left out, they are beside this one.

    Attributes:
        probabilities: With discrete actions, their chances at the last `act`. Those of the parts of
            a MultiDiscrete or MultiBinary action follow one another, value by value.
        mean: With continuous actions, the mean of the last `act`'s normal distribution. A draw from
            it is then clipped or squashed into the bounds.
        std: The standard deviation of that distribution.
    """

    def __init__(
        self, seed: int | None = None, folder: str | os.PathLike[str] | None = None
    ) -> None:
        place = Path(__file__).parent if folder is None else Path(folder)
        self._about = about = json.loads((place / DESCRIPTION).read_text("utf-8"))
        if (about["format"], about["version"]) != (FORMAT, VERSION):
            raise InputError(f"{place / DESCRIPTION} is of another format. Use its own policy.py.")
        self._steps = [STEPS[step["kind"]](step) for step in about["steps"]]
        self._model = (_Network if about["model"] == NETWORK else _Table)(place, about)
        self._actions, self._rng = about["actions"], np.random.default_rng(seed)
        self.probabilities = self.mean = self.std = np.empty(0)
        self._model.reset()

    def reset(self, env: Any = None) -> None:
        """Forget the last episode.

        Args:
            env: The env, for a policy that reads the whole of a grid. No other needs it.
        """
        for step in self._steps:
            step.reset(env)
        self._model.reset()

    def act(self, obs: Any, mask: Any = _LEFT_OUT, *, deterministic: bool = False) -> Any:
        """The action to give to the env's `step`.

        Args:
            obs: One observation, as the env gives it.
            mask: For a policy that learned with action masks: 1 for each legal action, and 0 for
                the rest. None allows them all.
            deterministic: Take the likeliest action. By default it is drawn, as in an evaluation.
        """
        if (mask is _LEFT_OUT) == self._about["masked"] and mask is not None:
            raise InputError(
                'This policy learned with action masks. Call act(obs, info["action_mask"]), or '
                "act(obs, env.unwrapped.action_masks())."
                if self._about["masked"]
                else "This policy learned with no action masks. Leave out mask."
            )
        legal = None if mask is None or mask is _LEFT_OUT else self._legal(mask)
        seen = obs
        try:
            for step in self._steps:
                seen = step(seen)
            inputs = self._model.inputs(seen)
        except InputError:
            raise
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise InputError(
                f"This policy takes one observation of {self._about['takes']}. It cannot read "
                f"{obs!r:.100} ({type(error).__name__}: {error!s:.100})."
            ) from None
        outputs = self._model(inputs)
        if "sizes" in self._actions:
            return self._chosen(outputs[0], legal, deterministic)
        return self._drawn(outputs[0], outputs[1], deterministic)

    def _legal(self, mask: Any) -> np.ndarray:
        flags, sizes, order = mask_flags(mask), self._actions["sizes"], self._about["mask_order"]
        if order and len(flags) == order["size"]:
            flags = flags[order["picks"]]
        if len(flags) != sum(sizes):
            raise InputError(f"The action mask has {len(flags)} entries, and needs {sum(sizes)}.")
        return never_empty(flags, sizes)

    def _chosen(self, logits: np.ndarray, legal: np.ndarray | None, deterministic: bool) -> Any:
        scores = (logits if legal is None else np.where(legal, logits, -np.inf)).astype(float)
        picks, first = [], 0
        for size in self._actions["sizes"]:
            part = scores[first : first + size]
            best, first = int(part.argmax()), first + size
            np.exp(part - part[best], out=part)
            sums = list(accumulate(part.tolist()))
            if not sums[-1] > 0:
                raise InputError("The policy's output is NaN. Check the observation for NaN.")
            part /= sums[-1]
            picks.append(best if deterministic else bisect(sums, self._rng.random() * sums[-1]))
        self.probabilities, shape = scores, self._actions["shape"]
        if not shape:
            return picks[0] + self._actions["start"]
        return np.array(picks, self._actions["dtype"]).reshape(shape)

    def _drawn(self, mean: np.ndarray, std: np.ndarray, deterministic: bool) -> np.ndarray:
        self.mean, self.std, about = mean, std, self._actions
        low, high = np.array(about["low"], float), np.array(about["high"], float)
        value = mean if deterministic else mean + std * self._rng.standard_normal(len(mean))
        if np.isnan(value).any():
            raise InputError("The policy's output is NaN. Check the observation for NaN.")
        if about["squashed"]:
            value = np.tanh(value)
        if about["scaled"]:
            value = low + (value + 1) / 2 * (high - low)
        return value.clip(low, high).astype(about["dtype"]).reshape(about["shape"])


class _Network:
    """Its inputs are the observation's parts and then its state, which its outputs end with."""

    def __init__(self, place: Path, about: Record) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # One observation is too little work to share.
        self._session = onnxruntime.InferenceSession(
            str(place / NETWORK), options, ["CPUExecutionProvider"]
        )
        self._keys, given = about["keys"], self._session.get_inputs()
        self._names, count = [each.name for each in given], len(self._keys or [None])
        self._outputs = [each.name for each in self._session.get_outputs()]
        self._shapes = [tuple(each.shape[1:]) for each in given[:count]]
        self._blank = [np.zeros(each.shape, np.float32) for each in given[count:]]

    def reset(self) -> None:
        self._state = self._blank

    def inputs(self, seen: Any) -> list[np.ndarray]:
        parts = [seen[key] for key in self._keys] if self._keys else [seen]
        return list(map(_batched, parts, self._shapes))

    def __call__(self, inputs: list[np.ndarray]) -> list[np.ndarray]:
        fed = dict(zip(self._names, inputs + self._state, strict=True))
        outputs = self._session.run(self._outputs, fed)
        self._state = outputs[len(outputs) - len(self._blank) :]
        return outputs


def _batched(part: Any, shape: tuple[int, ...]) -> np.ndarray:
    """An image gets its channels first, as in SB3."""
    values = np.asarray(part, np.float32)
    if values.shape != shape:
        if values.ndim != 3 or values.transpose(2, 0, 1).shape != shape:
            raise ValueError(f"its shape is {values.shape}")
        values = values.transpose(2, 0, 1)
    return values[None]


class _Table:
    """The best actions share the chance. All do, for an observation that training never met."""

    def __init__(self, place: Path, about: Record) -> None:
        with np.load(place / TABLE) as saved:
            seen, values = saved["observations"], saved["values"]
        logits = np.where(values == values.max(1, keepdims=True), 0, -np.inf)
        self._rows = {obs.tobytes(): row for obs, row in zip(seen, logits, strict=True)}
        self._shape, self._blank = seen.shape[1:], np.zeros(values.shape[1])

    def reset(self) -> None:
        pass

    def inputs(self, seen: Any) -> list[np.ndarray]:
        return [_batched(seen, self._shape)]

    def __call__(self, inputs: list[np.ndarray]) -> list[np.ndarray]:
        return [self._rows.get(inputs[0].tobytes(), self._blank)]
