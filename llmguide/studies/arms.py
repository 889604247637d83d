"""One arm of a study: `train`'s arguments, checked, and with every default filled in."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from llmguide.arguments import amount, flag, number, whole
from llmguide.core import InputError
from llmguide.envs.factory import LEVELS
from llmguide.envs.options import Options
from llmguide.models import DEFAULT_MODEL, checkpoints
from llmguide.models.records import digest
from llmguide.planners.factory import as_planner
from llmguide.planners.options import PlannerOptions
from llmguide.studies.roles import read_role
from llmguide.training.building import settings_for
from llmguide.training.options import TRAIN_KEYS, TrainOptions
from llmguide.training.recipes import RECIPES
from llmguide.training.trainer import MAX_UNPLANNED

MODEL_FREE = ("none", "search", "uniform")
_ENV_KEYS = tuple(asdict(Options()))
PLANNER_KEYS = (
    "strategy",
    "level",
    "reuse",
    "max_nodes",
    "max_steps",
    "max_tries",
    "reply_tokens",
    "max_calls",
    "max_tokens",
    "max_seconds",
    "timeout",
    "cache",
)
_OTHER_KEYS = ("planner", "n_envs", "levels", "abstraction", "settings", "role")
ARM_KEYS = (*_OTHER_KEYS, *_ENV_KEYS, *PLANNER_KEYS, *TRAIN_KEYS, *RECIPES)


@dataclass(frozen=True)
class Arm:
    """`replies` is the text of the transcript that a `replay:` planner names."""

    planner: dict[str, Any]
    options: dict[str, dict[str, Any]]
    learners: dict[str, dict[str, Any]]
    replies: str
    role: dict[str, Any] | None = None

    def settings(self, algo: str) -> dict[str, Any]:
        return {
            "planner": self.planner,
            "options": self.options[algo],
            "learner": self.learners[algo],
            **({"role": self.role} if self.role else {}),
        }


def read_arm(
    table: Mapping[str, Any], algos: Sequence[str], folder: Path, partial: bool = False
) -> Arm:
    """A `partial` table holds the defaults of other arms, so its planner need not fit them."""
    given = {key: amount(value) for key, value in table.items()}
    env = {"max_unplanned": MAX_UNPLANNED, **{k: given[k] for k in _ENV_KEYS if k in given}}
    shared = {
        **asdict(Options.of(**env)),
        "n_envs": whole("n_envs", given.get("n_envs", 16), 1, 2**16),
        "levels": whole("levels", given.get("levels", LEVELS), 1, 10**6),
    }
    if shared["goal"] is None:
        del shared["goal"]
    if (abstraction := given.get("abstraction")) is not None:
        if not isinstance(abstraction, str):
            raise InputError(
                f'abstraction must be a text such as "my_task:model", not {abstraction!r}.'
            )
        shared["abstraction"] = abstraction.strip()
    options, learners = {}, {}
    for algo in algos:
        own = {**_learner(given, "settings"), **_learner(given, algo)}
        options[algo] = {**shared, **asdict(TrainOptions.of(**{**given, **own}))}
        options[algo]["gamma"] = Options.of(gamma=own.pop("gamma", shared["gamma"])).gamma
        learners[algo] = settings_for(algo, {k: v for k, v in own.items() if k not in TRAIN_KEYS})
    role = None if partial or given.get("role") is None else given["role"]
    if role is not None:
        given.setdefault("planner", "none")
    planner, replies = ({}, "") if partial else read_planner(given, folder)
    if role is not None:
        if planner["spec"] not in MODEL_FREE:
            raise InputError(
                "A run keeps one model's transcript, so an arm with a role takes no model as its "
                'planner. Set planner to "none" or "search".'
            )
        role, replies = read_role(role, folder)
    for each in options.values() if planner.get("spec") == "none" else ():
        each.pop("abstraction", None)
    for key in ("subgoal_obs", "imitation"):
        if planner.get("spec") == "none" and any(each[key] for each in options.values()):
            raise InputError(f"{key} needs a planner. Name one, such as 'search'.")
    return Arm(planner, options, learners, replies, role)


def _learner(given: Mapping[str, Any], key: str) -> dict[str, Any]:
    table = given.get(key, {})
    try:
        settings = {name.lower(): amount(value) for name, value in table.items()}
        json.dumps(settings, allow_nan=False)
    except (AttributeError, TypeError, ValueError):
        example = "{ learning_rate = 3e-4 }"
        raise InputError(f"{key} must be a table of plain values, such as {example}.") from None
    for name, value in settings.items():
        if name in ("n_steps", "batch_size", "n_epochs"):
            settings[name] = whole(f"{key}.{name}", value, 1, 10**9)
        elif isinstance(RECIPES["ppo"].get(name), float):
            settings[name] = number(f"{key}.{name}", value, 0, 1e6)
    return settings


def read_planner(given: Mapping[str, Any], folder: Path) -> tuple[dict[str, Any], str]:
    spec = given.get("planner", DEFAULT_MODEL)
    spec = "none" if spec is None else spec
    if not isinstance(spec, str):
        raise InputError(f'planner must be a text such as "search", not {spec!r}.')
    prefix, colon, name = (part.strip() for part in spec.partition(":"))
    prefix = prefix.lower()
    options = {key: given[key] for key in PLANNER_KEYS if key in given}
    for key, value in options.items():
        if key in ("reuse", "cache"):
            flag(key, value)
        if isinstance(value, str):
            options[key] = value.strip().lower()
        elif isinstance(value, float) and value.is_integer():
            options[key] = int(value)
    path = folder / Path(name).expanduser()
    if prefix == "replay" or (prefix == "hf" and name and path.is_dir()):
        name = str(path.absolute())
    if as_planner(prefix + colon + name, PlannerOptions.of(options)) is None:
        return {"spec": "none"}, ""
    if prefix == "replay":
        replies = path.read_text("utf-8-sig")
        return {"spec": "replay", "replies": digest(replies), **options}, replies
    if prefix == "hf" and path.is_dir():
        options["revision"] = checkpoints.revision(path)
    return {"spec": prefix + colon + name, **options}, ""
