"""The demo's pictures."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter
from PIL import Image, ImageDraw, ImageFont

from llmguide.core import Planner
from llmguide.envs.factory import make
from llmguide.outputs import replacing
from llmguide.training.run import Run

_SYMBOLS = {"wall": "#", "key": "K", "door": "D", "goal": "G"}
_COLOURS = ("#0072b2", "#d55e00")
_EPISODES, _MOST_FRAMES, _TILE, _CAPTION = 3, 60, 40, 52


def level_text(level: Any) -> str:
    rows = [
        [_SYMBOLS.get(getattr(level.grid.get(x, y), "type", ""), ".") for x in range(level.width)]
        for y in range(level.height)
    ]
    rows[level.agent_pos[1]][level.agent_pos[0]] = ">v<^"[level.agent_dir]
    legend = "  K key, D locked door, G goal, and the agent as an arrow"
    return "\n".join([*("  " + " ".join(row) for row in rows), legend])


def draw_curves(arms: Mapping[str, Sequence[Run]], title: str, path: Path) -> None:
    figure = Figure((6.4, 3.7), dpi=120, layout="constrained")
    axes = figure.subplots()
    for (arm, runs), colour in zip(arms.items(), _COLOURS, strict=True):
        steps = np.linspace(0, runs[0].model.num_timesteps, 300)
        curves = np.full((len(runs), len(steps)), np.nan)
        for curve, run in zip(curves, runs, strict=True):
            # Lucky episodes end first, so a curve starts once there is one for each env.
            log, first = run.episodes, run.model.n_envs - 1
            if len(log) > first:
                curve[:] = np.interp(steps, log.steps[first:], log.curve()[first:], left=np.nan)
        axes.plot(steps, curves.T, color=colour, alpha=0.3, linewidth=0.8)
        label = f"{arm} (mean of {len(runs)})"
        axes.plot(steps, curves.mean(0), color=colour, linewidth=2.2, label=label)
    axes.axhline(0.9, color="grey", linestyle=":", linewidth=1)
    axes.set(title=title, xlabel="env steps", ylabel="task return, last 100 episodes")
    axes.set(xlim=(0, steps[-1]), ylim=(-0.02, 1))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="center right")
    with replacing(path) as partial:
        figure.savefig(partial)


def draw_agent(model: Any, env_id: str, planner: Planner, path: Path) -> None:
    """The agent on the first levels that it has not seen. The plan only supplies the captions."""
    env = make(env_id, planner=planner, max_unplanned=1.0)
    torch.manual_seed(0)
    frames, delays = [], []
    for seed in range(_EPISODES):
        obs, info = env.reset(seed=seed)
        for _ in range(_MOST_FRAMES):
            frames.append(_frame(env.unwrapped, "sub-goal", info["llmguide"]["subgoal"] or "none"))
            delays.append(220)
            obs, _, terminated, truncated, info = env.step(model.predict(obs)[0])
            if terminated or truncated:
                break
        reward = info["llmguide"]["task_reward"]
        ending = ("done", f"task reward {reward:.2f}") if reward else ("stopped", "no reward")
        frames.append(_frame(env.unwrapped, *ending))
        delays.append(1000)
    with replacing(path) as partial:
        frames[0].save(partial, save_all=True, append_images=frames[1:], duration=delays, loop=0)


def _frame(level: Any, heading: str, caption: str) -> Image.Image:
    grid = Image.fromarray(level.get_frame(tile_size=_TILE))
    frame = Image.new("RGB", (grid.width, grid.height + _CAPTION), "white")
    frame.paste(grid)
    pen = ImageDraw.Draw(frame)
    pen.text((10, grid.height + 5), heading, fill="#666666", font=ImageFont.load_default(13))
    pen.text((10, grid.height + 22), caption, fill="black", font=ImageFont.load_default(20))
    return frame
