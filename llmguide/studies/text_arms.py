"""One arm of a study of text tasks: `Learner`'s arguments, checked, with defaults filled in."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from llmguide.abstractions import route_for
from llmguide.arguments import amount, whole
from llmguide.core import InputError
from llmguide.inputs import REFERENCE, attribute_of
from llmguide.models.records import digest
from llmguide.roles.asking import Questioner
from llmguide.studies.arms import MODEL_FREE, PLANNER_KEYS, Arm, read_planner
from llmguide.studies.roles import ASKING, located_model
from llmguide.text.data import read_data
from llmguide.text.episodes import text_env
from llmguide.text.settings import ALGOS, PREFERENCE, Settings, check_task

UNIT = "updates, or episodes online"
METRICS = ("success", "return", "score", "win_rate")
_SETTINGS = tuple(each.name for each in fields(Settings))
TEXT_KEYS = (*_SETTINGS, *PLANNER_KEYS, "planner", "data", "judge", *ALGOS)
_BACK_ENDS = ("hf", "openai", "replay")


def read_text_arm(
    table: Mapping[str, Any], algos: Sequence[str], envs: Sequence[str], folder: Path
) -> Arm:
    given = {"planner": "none", **{key: amount(value) for key, value in table.items()}}
    planner, replies = read_planner(given, folder)
    planned, shared = planner["spec"] != "none", _data(given.get("data"), folder)
    from_plans = shared.get("data") == "plans"
    options = {}
    for algo in algos:
        if not isinstance(own := given.get(algo, {}), Mapping):
            raise InputError(f"{algo} must be a table of settings, such as {{ gamma = 0.9 }}.")
        named = {str(k).strip().lower().replace("-", "_"): amount(v) for k, v in own.items()}
        values = {**{key: given[key] for key in _SETTINGS if key in given}, **named}
        chosen = {**asdict(Settings.of(algo, planned and not from_plans, **values)), **shared}
        asked = ["model"] * (algo == "prompted")
        if (judge := given.get("judge")) is not None:
            chosen["judge"] = judge
            asked += ["judge"] * (not is_function(judge))
        if len(asked) + (planner["spec"] not in MODEL_FREE) > 1:
            raise InputError(
                "A run keeps one model's transcript, so only one of its planner, its judge and a "
                "prompted agent can be a model."
            )
        for key in dict.fromkeys(["model", *asked]):
            found, transcript = located_model(chosen[key], folder)
            chosen[key], replies = found.pop("model"), transcript or replies
            chosen |= {f"{key}_{name}": value for name, value in found.items()}
        if asked:
            chosen["asks"] = asked[0]
            chosen["model_options"] = {key: _whole(given[key]) for key in ASKING if key in given}
            Questioner(None if replies else chosen[asked[0]], **chosen["model_options"])
        options[algo] = chosen
    for env in envs:
        with closing(text_env(env)) as task:
            for algo in algos:
                check_task(algo, task.unwrapped, planned, from_plans)
            if planned:
                route_for(task, None)
    return Arm(planner, options, {algo: {} for algo in algos}, replies)


def is_function(judge: Any) -> bool:
    """Whether `judge` names one as "module:name", and not a model."""
    if not (isinstance(judge, str) and ":" in judge):
        raise InputError(
            f'judge must be a model such as "hf:...", or "module:name", not {judge!r}.'
        )
    if judge.partition(":")[0].strip().lower() in _BACK_ENDS:
        return False
    if not (REFERENCE.fullmatch(judge.strip()) and callable(attribute_of(judge))):
        raise InputError(f"judge must name a model or a function, and {judge} is neither.")
    return True


def check_metric(metric: str, env: str, algo: str, options: Mapping[str, Any]) -> None:
    with closing(text_env(env)) as made:
        task = made.unwrapped
        compared = algo in PREFERENCE or "judge" in options or hasattr(task, "prefer")
        bounded = all(getattr(task, name, None) is not None for name in ("worst", "best"))
        listed = compared and "judge" not in options and getattr(task, "contexts", None)
    if metric == "win_rate" and not compared:
        raise InputError(f"{algo} on {env} has no win rate. Name a judge, or use another metric.")
    if metric == "score" and not (bounded or listed):
        raise InputError(f"{env} has no score. Give it `worst` and `best`, or use another metric.")


def _whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _data(value: Any, folder: Path) -> dict[str, Any]:
    """A file's contents count among the settings."""
    if value is None:
        return {}
    if not isinstance(value, str):
        return {"data": whole("data, as a count of episodes,", value, 1, 10**7)}
    if value.strip().lower() == "plans":
        return {"data": "plans"}
    path = (folder / Path(value).expanduser()).absolute()
    return {"data": str(path), "data_digest": digest(repr(read_data(path)))[:20]}
