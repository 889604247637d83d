"""Writes an export, from a run or from the folder that it was saved in."""

from __future__ import annotations

import json
import runpy
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from llmguide import registry
from llmguide.core import EnvSource, InputError, Record
from llmguide.export import policy
from llmguide.export.bundle import Bundle
from llmguide.export.encoding import NEEDS_THE_SIGNAL, encoding_of
from llmguide.export.networks import SavedPolicy
from llmguide.inputs import look_in
from llmguide.ledger import Ledger
from llmguide.outputs import has_mark
from llmguide.training.algorithm import algorithm_named
from llmguide.training.normalisers import set_statistics
from llmguide.training.run import MODEL_FILE, Run, plain
from llmguide.training.saved import read_summary, whole_or_error
from llmguide.training.tabular import MARK, read_table

PROGRAM = "policy.py"
_HEAD = '''"""A policy that llmguide trained. It needs only NumPy and ONNX Runtime.

    from policy import Policy

    policy = Policy()
    obs, info = env.reset()
    policy.reset()
    obs, reward, terminated, truncated, info = env.step(policy.act(obs))

policy.json says which observations it takes.
"""

'''
_DECIDE_THE_ENCODING = ("view", "frames", "goal", "her", "masks", "wrapper", "n_envs", "gamma")


def export_run(run: Run, folder: Path) -> None:
    encoding = plain(encoding_of(run))
    with tempfile.TemporaryDirectory() as saved:
        if "refused" not in encoding:
            run.algorithm.save(run, Path(saved))
        _write(Path(saved), encoding, run.settings["env"], folder)


def export_saved(source: Path, folder: Path, env: EnvSource | None = None) -> str:
    """Gives what it takes. `env` is for a run from a release that recorded no encoding."""
    summary = read_summary(source)
    look_in(Path.cwd())  # For a policy class of the user's.
    with whole_or_error(source):
        encoding = summary.get("encoding") or _encoding_again(summary, env)
        _write(source, encoding, summary["settings"]["env"], folder)
    return encoding["takes"]


def _encoding_again(summary: Record, env: EnvSource | None) -> Record:
    settings = summary["settings"]
    if settings["subgoal_obs"]:
        return {"refused": NEEDS_THE_SIGNAL}
    given = {key: settings[key] for key in _DECIDE_THE_ENCODING if settings.get(key)}
    algorithm = algorithm_named(settings["algo"])
    given |= {"planner": None, "device": "cpu", "held_out": 0, "compiled": False}
    try:
        run = algorithm.build(algorithm.spec(env or settings["env"], given))
    except InputError as error:
        raise InputError(
            "This run is from a release that recorded no encoding, so its env must be built anew. "
            f"{error} Name the function that builds it, as in --env my_task:make_env."
        ) from None
    try:
        set_statistics(run.model.get_env(), summary.get("learned", {}).get("normalisation", []))
        return plain(encoding_of(run))
    finally:
        algorithm.close(run)


def _write(source: Path, encoding: Record, env: str, folder: Path) -> None:
    if "refused" in encoding:
        raise InputError(f"This policy cannot be exported: {encoding['refused']}.")
    if not (model := source / MODEL_FILE).is_file():
        raise InputError(f"There is no {model}. Only an SB3 model or a Q table can be exported.")
    about = {"format": policy.FORMAT, "version": policy.VERSION, "env": env, **encoding}
    first = {"start": about.pop("first_action")}
    with Ledger(folder).writing(keep=("",)) as stage:
        if has_mark(model, MARK):
            seen, values = read_table(model)
            np.savez_compressed(stage / policy.TABLE, observations=seen, values=values)
            actions = {"shape": [], "sizes": [values.shape[1]], **first}
            about |= {"model": policy.TABLE, "actions": actions}
        else:
            (saved := SavedPolicy(model)).write(stage / policy.NETWORK)
            actions = saved.actions() | first
            about |= {"model": policy.NETWORK, "keys": saved.keys, "actions": actions}
            _write_program(stage, about, saved.steps)
            saved.check(_loaded(stage))
            about["steps"] = about["steps"] + saved.steps
        _write_program(stage, about, about["steps"])


def _write_program(stage: Path, about: Record, steps: Sequence[Record]) -> None:
    bundle = Bundle()
    bundle.add(f"{policy.__name__}:Policy")
    kinds = {step["kind"]: bundle.add(registry.ENCODING_STEPS[step["kind"]]) for step in steps}
    known = ", ".join(f"{kind!r}: {name}" for kind, name in kinds.items())
    text = f"{_HEAD}{bundle.text()}\n\n\nSTEPS.update({{{known}}})\n"
    (stage / PROGRAM).write_text(text, "utf-8")
    (stage / policy.DESCRIPTION).write_text(json.dumps({**about, "steps": steps}) + "\n", "utf-8")


def _loaded(stage: Path) -> Any:
    return runpy.run_path(str(stage / PROGRAM))["Policy"]()
