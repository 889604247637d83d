"""An arm's `role` table: a reward or a memory from `llmguide.roles`, by name and arguments."""

from __future__ import annotations

import inspect
import json
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from llmguide import roles
from llmguide.arguments import amount, one_of, unknown
from llmguide.core import InputError
from llmguide.envs.registry import create
from llmguide.inputs import attribute_of
from llmguide.models import checkpoints, load_model
from llmguide.models.options import AskingOptions
from llmguide.models.records import digest
from llmguide.roles.captions import Narrator

_REWARDS = {"ellm": "ELLM", "judge": "Judge"}
_CLASSES = {**_REWARDS, "helm": "HELM", "semantic_helm": "SemanticHELM"}
_FUNCTIONS = ("caption", "event", "oracle")
ASKING = ("reply_tokens", "max_calls", "max_tokens", "max_seconds", "timeout", "cache")
_IDENTITY = ("name", "replies", "revision")


def read_role(table: Any, folder: Path) -> tuple[dict[str, Any], str]:
    """The table with its defaults filled in, and the text of its `replay:` transcript, if any."""
    table = {"name": table} if isinstance(table, str) else table
    if not isinstance(table, Mapping):
        raise InputError(f'role must be a table such as {{ name = "ellm" }}, not {table!r}.')
    given = {str(k).strip().lower().replace("-", "_"): v for k, v in table.items()}
    name = one_of("role", str(given.pop("name", "")).replace("-", "_").replace(" ", "_"), _CLASSES)
    parameters = inspect.signature(getattr(roles, _CLASSES[name])).parameters
    own = {
        k: p.default
        for k, p in parameters.items()
        if k not in ("seed", *AskingOptions.model_fields)
    }
    known = [*own, *(("oracle", *ASKING) if name in _REWARDS else ())]
    for key in given.keys() - known:
        raise unknown(f"key of the role {name}", key, known)
    if "oracle" in given and "model" in given:
        raise InputError("An oracle stands in the model's place. Remove model or oracle.")
    texts = ("objective", *_FUNCTIONS)
    role = {"name": name, **own, **{k: v if k in texts else amount(v) for k, v in given.items()}}
    for key in (key for key, value in role.items() if value is inspect.Parameter.empty):
        raise InputError(f"The role {name} needs the key {key}.")
    if "oracle" in role:
        role["model"] = "none"
    for key in ("max_calls", "max_tokens"):
        if isinstance(role.get(key), float) and role[key].is_integer():
            role[key] = int(role[key])
    if isinstance(role.get("examples"), Mapping):
        role["examples"] = list(role["examples"].items())  # Their order is part of the prompt.
    try:
        role = json.loads(json.dumps(role, allow_nan=False))
    except (TypeError, ValueError):
        raise InputError('role takes plain values. Name a function as "module:name".') from None
    found, replies = located_model(role["model"], folder)
    _build({**role, "model": "none" if replies else found["model"]})  # It loads no weights.
    return {**role, **found}, replies


def located_model(spec: Any, folder: Path) -> tuple[dict[str, str], str]:
    """The spec with what tells its contents apart, and the text of its transcript, if it is one.

    A path is relative to the study file.
    """
    if not isinstance(spec, str):
        raise InputError(f'A model must be a text such as "hf:...", not {spec!r}.')
    prefix, _, name = (part.strip() for part in spec.partition(":"))
    path, kind = (folder / Path(name).expanduser()).absolute(), prefix.lower()
    if kind == "replay":
        load_model(f"replay:{path}")
        replies = path.read_text("utf-8-sig")
        return {"model": "replay", "replies": digest(replies)}, replies
    if kind == "hf" and name and path.is_dir():
        return {"model": f"hf:{path}", "revision": checkpoints.revision(path)}, ""
    return {"model": spec.strip()}, ""


def references(role: Mapping[str, Any]) -> list[str]:
    """The functions that it names, as "module:name"."""
    return [str(role[key]) for key in _FUNCTIONS if role.get(key) is not None]


def asks_model(role: Mapping[str, Any]) -> bool:
    return role.get("name") in _REWARDS and role["model"].lower() != "none"


def check_role(role: Any, env_id: str) -> None:
    if "caption" in role:
        with closing(create(env_id)) as env:
            Narrator(env, *map(_functions(role).get, ("caption", "event")))


def build_role(settings: Mapping[str, Any], transcript: Path, replayed: bool) -> Any:
    role, more = settings["role"], {"seed": settings["seed"], "device": settings["device"]}
    if replayed:
        more["model"] = f"replay:{transcript}"
    elif asks_model(role):
        more["transcript"] = transcript
    return _build(role, **more)


def _functions(role: Mapping[str, Any]) -> dict[str, Any]:
    found = {key: attribute_of(str(role[key])) for key in _FUNCTIONS if role.get(key) is not None}
    for key in (key for key, value in found.items() if not callable(value)):
        raise InputError(f"role.{key} must name a function, and {role[key]} is not one.")
    return found


def _build(role: Mapping[str, Any], **more: Any) -> Any:
    arguments = {k: v for k, v in role.items() if k not in _IDENTITY} | _functions(role)
    if "oracle" in arguments:
        arguments["model"] = arguments.pop("oracle")
    return getattr(roles, _CLASSES[role["name"]])(**{**arguments, **more})
