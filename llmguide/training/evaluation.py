"""Scores a model on the evaluation seeds, by the task's own reward."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import unwrap_vec_normalize

from llmguide.abstractions.episodes import LONGEST_EPISODE
from llmguide.core import Record
from llmguide.training.acting import Actor, VectorMasks, takes_masks
from llmguide.training.episodes import Episodes
from llmguide.training.generators import own_draws
from llmguide.training.run import Evaluation, Run


def play_evaluation(
    run: Run,
    venv: Any,
    deterministic: bool = False,
    first_level: int = 0,
    on_ending: Callable[[int, Record], None] | None = None,
) -> Evaluation:
    """The mean "return" and "success" of one whole episode in each env of `venv`.

    The draws are the same each time, and leave the generators that training uses as they were.
    `on_ending` is given the number and the last `info` of each env that ends its episode.
    """
    venv.use_evaluation_seeds(first_level)
    model, log = run.model, Episodes(success_from=run.episodes.success_from)
    obs, space = venv.reset(), venv.action_space
    actions = np.zeros((venv.num_envs, *space.shape), space.dtype)
    playing, rng = np.arange(venv.num_envs), np.random.default_rng(0)
    actor = Actor(model, deterministic=deterministic)
    masks = VectorMasks(venv) if takes_masks(model) else None
    scaler = unwrap_vec_normalize(model.get_env())
    with own_draws(model.device, seed=0):
        for step in range(1, LONGEST_EPISODE + 1):
            seen = (
                {k: v[playing] for k, v in obs.items()} if isinstance(obs, dict) else obs[playing]
            )
            seen = scaler.normalize_obs(seen) if scaler else seen
            if deterministic or not getattr(model, "sample", None):
                actions[playing] = actor(seen, masks.now(playing.tolist()) if masks else None)
            else:
                actions[playing] = model.sample(seen, rng)  # It is quicker than `predict`.
            obs, _, dones, infos = venv.step_arrays(actions, playing.tolist())
            over = dones[playing] | (step == LONGEST_EPISODE)
            for env in playing[over].tolist():
                log.add(0, infos[env])
                if on_ending and dones[env]:
                    on_ending(env, infos[env])
            if not len(playing := playing[~over]):
                break
            actor.keep(~over)
            if masks:
                masks.note(dones, infos, playing.tolist())
    run.episodes._note_source(log.success_from)
    success = float(np.mean(np.array(log.successes, float))) if log.success_from else None
    return {"return": float(np.mean(log.returns)), "success": success}
