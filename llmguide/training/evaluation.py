"""Scores a model on the evaluation seeds, by the task's own reward."""

from __future__ import annotations

from typing import Any

import numpy as np

from llmguide.abstractions.episodes import LONGEST_EPISODE
from llmguide.training.acting import Actor, VectorMasks, takes_masks
from llmguide.training.episodes import Episodes
from llmguide.training.generators import own_draws
from llmguide.training.run import Evaluation, Run


def play_evaluation(run: Run, venv: Any, deterministic: bool = False) -> Evaluation:
    """The mean "return" and "success" of one whole episode in each env of `venv`.

    The draws are the same each time, and leave the generators that training uses as they were.
    """
    venv.use_evaluation_seeds()
    model, log = run.model, Episodes(success_from=run.episodes.success_from)
    obs, space = venv.reset(), venv.action_space
    actions = np.zeros((venv.num_envs, *space.shape), space.dtype)
    playing, rng = np.arange(venv.num_envs), np.random.default_rng(0)
    actor = Actor(model, deterministic=deterministic)
    masks = VectorMasks(venv) if takes_masks(model) else None
    with own_draws(model.device, seed=0):
        for step in range(1, LONGEST_EPISODE + 1):
            seen = (
                {k: v[playing] for k, v in obs.items()} if isinstance(obs, dict) else obs[playing]
            )
            if deterministic or not hasattr(model, "sample"):  # Ours is quicker than `predict`.
                actions[playing] = actor(seen, masks.now(playing.tolist()) if masks else None)
            else:
                actions[playing] = model.sample(seen, rng)
            obs, _, dones, infos = venv.step_arrays(actions, playing.tolist())
            over = dones[playing] | (step == LONGEST_EPISODE)
            for env in playing[over].tolist():
                log.add(0, infos[env])
            if not len(playing := playing[~over]):
                break
            actor.keep(~over)
            if masks:
                masks.note(dones, infos, playing.tolist())
    run.episodes._note_source(log.success_from)
    success = float(np.mean(np.array(log.successes, float))) if log.success_from else None
    return {"return": float(np.mean(log.returns)), "success": success}
