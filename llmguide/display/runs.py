"""A trained run's agent at play, in an env like the one that it learned in."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import Any

import numpy as np

from llmguide.core import InputError
from llmguide.display.animation import Recording, acting, record
from llmguide.training.generators import own_draws
from llmguide.training.run import Run

Changes = Mapping[str, Any]
"""For a run's `acting_envs`."""


def record_run(run: Run, changes: Changes, **how: Any) -> Recording:
    """`how` is as in `record`."""
    with closing(_one_env(run, changes)) as env:
        bare = env.unwrapped
        if bare.render_mode is None and "rgb_array" in bare.metadata.get("render_modes", ()):
            bare.render_mode = "rgb_array"
        return record(env, run.model, **how)


def transcribe_run(run: Run, changes: Changes, max_steps: int) -> str:
    """The episode of seed 0 in words, for an env that draws nothing."""
    if not hasattr(run, "acting_envs"):
        return "\n".join(_conversation(run.model.play(), max_steps))
    with closing(_one_env(run, changes)) as env, own_draws(run.model.device, 0):
        return "\n".join(_lines(env, run, max_steps))


def _conversation(episode: Any, max_steps: int) -> Iterator[str]:
    """An observation often repeats all that went before, and only what is new is shown."""
    seen = ""
    for text, action, *_ in [*episode.turns[:max_steps], (episode.last, None)]:
        yield f"Task: {text.removeprefix(seen).strip()[-500:]}"
        yield f"Task return {episode.total:.2f}." if action is None else f"Agent: {action}"
        seen = text


def _lines(env: Any, run: Run, max_steps: int) -> Iterator[str]:
    act, (obs, info) = acting(run.model, env), env.reset(seed=0)
    for step in range(max_steps):
        subgoal, action = info["llmguide"]["subgoal"], np.asarray(act(obs, info, step == 0))
        obs, _, terminated, truncated, info = env.step(action if action.ndim else action.item())
        own, aim = info["llmguide"], f", with the sub-goal {subgoal}" if subgoal else ""
        yield f"{step + 1}. Action {action.round(2)}{aim}. Task return {own['task_return']:.2f}."
        if terminated or truncated:
            yield "The episode ended" + " in success" * bool(own["success"]) + "."
            return
    yield "The recording was cut short."


def _one_env(run: Run, changes: Changes) -> Any:
    if not hasattr(run, "acting_envs"):
        raise InputError("A text agent has no pictures. Let it speak with run.model.act.")
    venv: Any = run.acting_envs(n_envs=1, compiled=False, **changes)
    env, memory = venv.unwrapped.envs[0], run.spec.role
    return memory.wrap(env) if memory and venv is not venv.unwrapped else env
