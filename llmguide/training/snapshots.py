"""What a run in a vector env has under way at a pause: its episodes, callbacks and generators.

With it, a resumed run is the same as an undisturbed one. It is a pickle of llmguide's own objects,
so only the release that wrote it reads it, and any other goes on from the rest of the checkpoint.
"""

from __future__ import annotations

import gzip
import inspect
import io
import pickle
import random
import sys
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from types import FunctionType
from typing import Any

import cloudpickle
import numpy as np
import torch
from gymnasium import Env, Wrapper
from gymnasium.utils import EzPickle
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnvWrapper, unwrap_vec_normalize

from llmguide.abstractions.binding import route_for
from llmguide.core import Record
from llmguide.training.adaptation import Adaptation
from llmguide.training.run import Run

NAME = "snapshot.pkl.gz"
_OF_EPISODES = (
    *("_last_obs", "_last_original_obs", "_last_episode_starts"),
    *("_last_lstm_states", "_last_masks", "_rows"),
)
_OF_LEARNING = ("_rng", "action_space", "action_noise", "adapted", "table", "_memory")
"""The attributes that any of the models has, and that SB3's `load` loses or sets anew."""
_PURE = ("llmguide.", "minigrid.", "gymnasium.envs.toy_text.", "gymnasium.envs.classic_control.")
_IN_PLACE = "role with its state"
"""The caller may hold this object, so its state is put back into it."""

# What a snapshot leaves out, from the least to the most, and what follows from that.
_NOTHING, _TASKS, _ENVS = _LEFT_OUT = (
    "",
    "its env cannot be stored, so new episodes began",
    "its envs and its planner cannot be stored, so both began anew",
)
_NONE = "its callbacks cannot be stored, so they began anew, with its envs and its planner"
_OTHER_RELEASE = "llmguide or a package has changed since, so its envs and its planner began anew"


def save_snapshot(run: Run, folder: Path) -> None:
    """With as much as can be pickled."""
    model, role = run.model, run.spec.role
    state = {
        "model": {k: v for k, v in vars(model).items() if k in (*_OF_EPISODES, *_OF_LEARNING)},
        "adaptation": getattr(model, "_adaptation", None),
        "discount": getattr(getattr(model, "rollout_buffer", None), "gamma", None),
        "envs": (model.get_env(), run.acting_envs),
        "callbacks": [each for each in run.callbacks if each not in _given_callbacks(run)],
        "refuted": run.planning and run.planning.refuted,
        "draws": _draws(model.device),
    }
    # A memory's env holds a language model's weights.
    least = 2 if role and role.policy_invariant else 0 if all(map(_is_pure, _tasks(run))) else 1
    for left_out in _LEFT_OUT[least:]:
        try:
            _Pickler(file := io.BytesIO(), _outside(run, left_out)).dump(state)
        except Exception:  # An object that cannot be pickled raises whatever it likes.
            continue
        with gzip.open(folder / NAME, "wb", compresslevel=1) as packed:
            packed.write(bytes([_LEFT_OUT.index(left_out)]) + file.getvalue())
        return


def load_snapshot(run: Run, folder: Path, same_release: bool) -> str:
    """For a run that has its saved model. Gives why it will not go on exactly, if it will not."""
    model: Any = run.model
    state: Record = {}
    inexact = _NONE if same_release else _OTHER_RELEASE
    if same_release and (folder / NAME).exists():
        try:
            with gzip.open(folder / NAME) as packed:
                inexact = _LEFT_OUT[packed.read(1)[0]]
                state = _Unpickler(packed, _outside(run, inexact)).load()
        except Exception as error:
            inexact = f"its envs could not be restored ({error!s:.100}), so they began anew"
    if state:
        if run.planning:  # The envs' repairs add to this very list.
            run.planning.refuted = state["refuted"]
        own = _OF_LEARNING if inexact else state["model"]
        vars(model).update({k: v for k, v in state["model"].items() if k in own})
        model.env, run.acting_envs = state["envs"]
        model._vec_normalize_env = unwrap_vec_normalize(model.env)
        run.callbacks = state["callbacks"] + _given_callbacks(run)
        if state["discount"] is not None:
            model.rollout_buffer.gamma = state["discount"]
    adaptation = state.get("adaptation")
    if inexact and getattr(model, "adapted", None):
        first_step = run.planning.rollout_steps if run.planning else 0
        adaptation = Adaptation(model, first_step, adaptation)
    if adaptation:
        model.paused_adaptation = adaptation
    run.reseed = partial(_new_draws, run) if inexact else partial(_set_draws, state["draws"], model)
    return inexact


def _given_callbacks(run: Run) -> list[Any]:
    """Those that the caller built. Their state is the caller's to keep."""
    given = run.spec.options["callback"]
    return [] if isinstance(given, str | None) else given if isinstance(given, list) else [given]


def _tasks(run: Run) -> list[Env]:
    return [env.unwrapped for env in getattr(run.model.get_env().unwrapped, "envs", ())]


def _is_pure(task: Env) -> bool:
    """Whether its pickle holds its whole state. One that needs closing has more outside Python."""
    closer = getattr(type(task).close, "__module__", "")
    needs_closing = type(task).close is not Env.close and not closer.startswith(_PURE)
    return not (needs_closing or isinstance(task, EzPickle))


def _outside(run: Run, left_out: str) -> dict[str, object]:
    """By name, the objects that the new process has its own of. The user's may hold keys."""
    model, spec = run.model, run.spec
    given = {name: value for name, value in spec.options.items() if name != "callback"}
    given |= {"env": spec.env, "planner": spec.planner, "replies": spec.replies}
    if isinstance(spec.options["abstraction"], str) and (tasks := _tasks(run)):
        given["abstraction"] = route_for(tasks[0], spec.options["abstraction"])
    given |= {
        "model": model,
        "source": run.acting_envs.source,
        "policy": getattr(model, "policy", None),
        "logger": model.logger,
        "episodes": run.episodes,
        "planning": run.planning,
    }
    if spec.role:
        arguments = spec.role.arguments.items()
        given |= {f"role's {k}": v for k, v in arguments if callable(v) or k == "model"}
        given["role" if left_out == _ENVS else _IN_PLACE] = spec.role
    if left_out == _TASKS:
        given |= {f"task {n}": task for n, task in enumerate(_tasks(run))}
    if left_out == _ENVS:
        given |= {"venv": model.get_env(), "acting": run.acting_envs}
    return {k: v for k, v in given.items() if not isinstance(v, str | int | float | None)}


class _Pickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO, outside: Mapping[str, object]) -> None:
        super().__init__(file)
        self._replies, self._has_tasks = outside.get("replies"), "task 0" in outside
        self._names = {id(value): name for name, value in outside.items()}

    def reducer_override(self, value: Any) -> Any:
        """It is asked of no plain value, and so costs far less than `persistent_id` would."""
        if (name := self._names.get(id(value))) is not None:
            return _outside_object, (name,), vars(value) if name == _IN_PLACE else None
        if self._has_tasks and isinstance(value, Env) and not isinstance(value, Wrapper):
            return _outside_object, ("task 0",)  # The one that an abstraction was read from.
        if isinstance(value, Path) and value == self._replies:
            return _outside_object, ("replies",)
        if isinstance(value, BaseCallback):  # These two are SB3's, as of its last step.
            state = {**vars(value), "locals": {}, "globals": {}}
            return object.__new__, (type(value),), state
        if isinstance(value, VecEnvWrapper):  # SB3's cannot be pickled, or drop their envs.
            state = {**vars(value), "class_attributes": None}
            return object.__new__, (type(value),), state, None, None, _set_wrapper
        if isinstance(value, type | FunctionType) and _is_named(value):
            return NotImplemented  # cloudpickle would copy a script's, with its global variables.
        return super().reducer_override(value)


def _set_wrapper(wrapper: Any, state: Record) -> None:
    vars(wrapper).update(state, class_attributes=dict(inspect.getmembers(type(wrapper))))


def _outside_object(name: str) -> object:
    raise pickle.UnpicklingError(f"Only `_Unpickler` has the object {name}.")


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: Any, outside: Mapping[str, object]) -> None:
        super().__init__(file)
        self._outside = outside

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == (__name__, _outside_object.__name__):
            return self._outside.__getitem__
        return super().find_class(module, name)


def _is_named(value: type | FunctionType) -> bool:
    return getattr(sys.modules.get(value.__module__), value.__qualname__, None) is value


def _draws(device: torch.device) -> Record:
    on_gpu = torch.cuda.get_rng_state(device) if device.type == "cuda" else None
    states = random.getstate(), np.random.get_state(), torch.get_rng_state(), on_gpu
    return dict(zip(("python", "numpy", "cpu", "gpu"), states, strict=True))


def _set_draws(draws: Record, model: Any) -> None:
    random.setstate(draws["python"])
    np.random.set_state(draws["numpy"])
    torch.set_rng_state(draws["cpu"])
    if draws["gpu"] is not None and model.device.type == "cuda":
        torch.cuda.set_rng_state(draws["gpu"], model.device)


def _new_draws(run: Run) -> None:
    """Other than those that it began with. A fixed set of training levels stays the same."""
    model, venv = run.model, run.model.get_env()
    seed = int(np.random.SeedSequence([run.spec.seed, model.num_timesteps]).generate_state(1)[0])
    model.set_random_seed(seed)
    venv.seed(run.spec.seed if getattr(venv, "levels", None) else seed)
