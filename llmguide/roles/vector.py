"""`make_vec`, with a role around the envs."""

from __future__ import annotations

from functools import partial
from typing import Any

from stable_baselines3.common.vec_env import VecEnv

from llmguide.envs.factory import make_vec
from llmguide.envs.options import chosen_seed
from llmguide.envs.plain import PlainVecEnv
from llmguide.envs.registry import EnvSource


def with_role(role: Any, env_id: EnvSource, n_envs: int = 16, **options: Any) -> VecEnv:
    """A role that reads captions wraps each env, so those cannot be compiled."""
    if role is None:
        return make_vec(env_id, n_envs, **options)
    if not hasattr(role, "caption"):
        return role.wrap(make_vec(env_id, n_envs, **options))
    plain: Any = make_vec(env_id, n_envs, **{**options, "compiled": False})
    venv = PlainVecEnv([partial(role.wrap, env) for env in plain.envs])
    venv.abstraction = plain.abstraction  # type: ignore[attr-defined]
    venv.seed(chosen_seed(options.get("seed")))
    return venv
