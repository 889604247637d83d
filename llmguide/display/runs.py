"""A trained run's agent at play, in an env like the one that it learned in."""

from __future__ import annotations

from contextlib import closing
from typing import Any

from llmguide.core import InputError, Planner
from llmguide.display.animation import Recording, record
from llmguide.training.run import Run


def record_run(run: Run, planner: Planner | None = None, **how: Any) -> Recording:
    """Beside each frame stands the plan of `planner`, if one is given. `how` is as in `record`."""
    with closing(one_env(run, planner)) as env:
        bare = env.unwrapped
        if bare.render_mode is None and "rgb_array" in bare.metadata.get("render_modes", ()):
            bare.render_mode = "rgb_array"
        return record(env, run.model, **how)


def one_env(run: Run, planner: Planner | None) -> Any:
    if not hasattr(run, "acting_envs"):
        raise InputError("A text agent has no pictures. Let it speak with run.model.act.")
    lenient = {"max_unplanned": 1.0} if planner else {}
    venv = run.acting_envs(planner, n_envs=1, compiled=False, **lenient)
    role: Any = run.spec.role
    env = venv.unwrapped.envs[0]  # type: ignore[attr-defined]
    return env if venv is venv.unwrapped else role.wrap(env)
