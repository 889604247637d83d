"""Scores a model on levels that no run trains on, by the task's own reward."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from llmguide.training.episodes import Episodes

MAX_EPISODES = 4096


def play_held_out(model: Any, venv: Any, deterministic: bool = False) -> dict[str, float]:
    """The mean "return" and "success" of one whole episode in each env of `venv`.

    The draws are the same each time, and leave the generators that training uses as they were.
    """
    venv.hold_out()
    obs, log = venv.reset(), Episodes()
    step = getattr(venv, "step_arrays", venv.step)
    actions = np.zeros((venv.num_envs, *venv.action_space.shape), venv.action_space.dtype)
    playing, rng = np.ones(venv.num_envs, bool), np.random.default_rng(0)
    with torch.random.fork_rng(range(torch.cuda.device_count())):
        torch.manual_seed(0)
        while playing.any():
            if deterministic:
                actions[playing] = model.predict(obs[playing], deterministic=True)[0]
            else:
                actions[playing] = model.sample(obs[playing], rng)
            obs, _, dones, infos = step(actions)
            for env in np.flatnonzero(dones & playing).tolist():
                log.add(0, infos[env], infos[env]["TimeLimit.truncated"])
            playing &= ~dones
    return {"return": float(np.mean(log.returns)), "success": float(np.mean(log.successes))}
