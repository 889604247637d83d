"""Records episodes, each frame beside the plan and the current sub-goal."""

from __future__ import annotations

import io
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont

from llmguide.arguments import MAX_SEED, whole
from llmguide.core import Action, InputError, NotebookDisplay, Observation
from llmguide.display.pictures import FRAME_SIDE, pictures_of
from llmguide.family import family_of
from llmguide.masks import MaskReader
from llmguide.outputs import own_file, write_bytes
from llmguide.training.acting import Actor, mask_source, takes_masks
from llmguide.training.generators import own_draws

_PANEL, _LIST, _MOST_LINES = 210, 264, 22
_STEP_MS, _LONG_STEP_MS, _END_MS = 220, 120, 1200

Rows = Sequence[tuple[str, int]]
"""A plan's steps, each with how often it comes in a row."""
Acting = Callable[[Observation, dict[str, Any], bool], Action]
"""From an observation, its `info`, and whether they are a reset's."""
_MARK = b"Recorded by llmguide"


@dataclass(frozen=True)
class Recording(NotebookDisplay):
    """Episodes as an animation.

    Attributes:
        returns: The task's own return in each episode.
        gif: The animation.
    """

    returns: tuple[float, ...]
    gif: bytes = field(repr=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the animation as a GIF file.

        Args:
            path: The file, which may replace only another recording. Its folder is made if need be.
        """
        write_bytes(own_file(path, _MARK), self.gif)


def record(
    env: gym.Env, policy: object, *, episodes: int = 1, seed: int = 0, max_steps: int = 300
) -> Recording:
    """Play `policy` in `env`, and draw it. The same seed gives the same animation.

    Args:
        env: From `make` or `wrap`. Unless it is a grid or Crafter, it needs
            `render_mode="rgb_array"`.
        policy: A model with `predict`, or a function from an observation to an action. If the
            model's env has a `VecNormalize`, that is applied. A recurrent model keeps its state,
            and a maskable one gets the env's masks.
        episodes: How many to play, up to 20.
        seed: Of the first episode. The others count up from it.
        max_steps: After this many steps, up to 2,000, an episode is cut short.
    """
    if not isinstance(env, gym.Env):
        raise InputError(
            f"record takes one env, as from llmguide.make, not {env!r}. A model that was trained "
            "or loaded with a VecNormalize gets its observations normalised here too."
        )
    if not (hasattr(policy, "predict") or callable(policy)):
        raise InputError(
            f"policy must be a model, such as run.model, or a function, not {policy!r}."
        )
    seed, most = whole("seed", seed, 0, MAX_SEED), whole("max_steps", max_steps, 1, 2000)
    camera = pictures_of(family_of(env.unwrapped).name).camera(env)
    frames, delays, returns = list[Image.Image](), list[int](), []
    with own_draws(_device_of(policy), seed):
        for episode in range(whole("episodes", episodes, 1, 20)):
            act = acting(policy, env)
            shots, totals = zip(*_play(env, act, camera, seed + episode, most), strict=True)
            pace = _STEP_MS if len(shots) < 100 else _LONG_STEP_MS
            frames, delays = [*frames, *shots], [*delays, *[pace] * (len(shots) - 1), _END_MS]
            returns.append(totals[-1])
    # One palette lets the file hold only what changes from frame to frame.
    sample = np.concatenate([np.asarray(each) for each in frames[:: len(frames) // 12 + 1]])
    palette = Image.fromarray(sample).quantize(96, Image.Quantize.FASTOCTREE)
    first, *rest = (each.quantize(palette=palette, dither=Image.Dither.NONE) for each in frames)
    first.save(
        gif := io.BytesIO(),
        "GIF",
        save_all=True,
        append_images=rest,
        duration=delays,
        loop=0,
        comment=_MARK,
    )
    return Recording(tuple(returns), gif.getvalue())


def _device_of(policy: object) -> torch.device:
    """A function does not say where it draws. That is no GPU, unless one is in use already."""
    guess = "cuda" if torch.cuda.is_initialized() else "cpu"
    return torch.device(getattr(policy, "device", guess))


def acting(model: Any, env: gym.Env) -> Acting:
    """For one episode, since a model may have a memory."""
    if not hasattr(model, "predict"):
        return lambda obs, info, at_reset: model(obs)
    scaler = model.get_vec_normalize_env() if hasattr(model, "get_vec_normalize_env") else None
    actor, masks = Actor(model), MaskReader(env.action_space, env) if takes_masks(model) else None
    if getattr(model, "mask_source", "") == "abstraction" and mask_source(env) == "env":
        raise InputError(
            'This model learned with masks="abstraction". Pass that to make or wrap here too. It '
            "needs no planner."
        )
    return lambda obs, info, at_reset: actor(
        scaler.normalize_obs(obs) if scaler else obs, masks.now(info, at_reset) if masks else None
    )


def _play(
    env: gym.Env,
    act: Acting,
    camera: Callable[[], np.ndarray],
    seed: int,
    most: int,
) -> Iterator[tuple[Image.Image, float]]:
    obs, info = env.reset(seed=seed)
    own = info.get("llmguide", {})
    rows = [(step, len(list(same))) for step, same in groupby(own.get("plan") or ())]
    now, total, ended = 0, 0.0, False
    for step in range(most + 1):
        heading = "ended" if ended else "cut short" if step == most else own.get("subgoal") or ""
        now = _row_of(heading, rows, now)
        yield _frame(camera(), rows, now, heading, f"step {step}, task return {total:.2f}"), total
        if ended or step == most:
            return
        action: Action = np.asarray(act(obs, info, step == 0))
        action = action if action.ndim else action.item()
        obs, reward, terminated, truncated, info = env.step(action)
        own, ended = info.get("llmguide", {}), terminated or truncated
        total += own.get("task_reward", float(reward))


def _row_of(subgoal: str, rows: Rows, before: int) -> int:
    """Where a step's name repeats, the row nearest to the one `before`, and rather a later one."""
    matching = [number for number, (step, _) in enumerate(rows) if step == subgoal]
    return min(matching, key=lambda row: (abs(row - before), row < before), default=before)


def _frame(picture: np.ndarray, steps: Rows, now: int, subgoal: str, status: str) -> Image.Image:
    scale, image = FRAME_SIDE / picture.shape[0], Image.fromarray(picture)
    resampling = Image.Resampling.NEAREST if scale % 1 == 0 else Image.Resampling.LANCZOS
    image = image.resize((round(image.width * scale), FRAME_SIDE), resampling)
    frame = Image.new("RGB", (image.width + _PANEL, FRAME_SIDE), "white")
    frame.paste(image)
    pen, left = ImageDraw.Draw(frame), image.width + 10

    def write(top: int, text: str, size: int, colour: str) -> None:
        pen.text((left, top), " ".join(text.split()), colour, ImageFont.load_default(size))

    write(4, status, 12, "#666666")
    write(20, subgoal, 17, "black")
    first = min(max(now - _MOST_LINES // 2, 0), max(len(steps) - _MOST_LINES, 0))
    height = min(_LIST // min(len(steps) or 1, _MOST_LINES), 17)
    for line, (step, count) in enumerate(steps[first : first + _MOST_LINES]):
        top = 52 + line * height
        if step == subgoal and first + line == now:
            pen.rectangle((left - 4, top + 1, frame.width - 6, top + height), "#ffe08a")
        write(top, step + f" (x{count})" * (count > 1), 12, "black")
    return frame
