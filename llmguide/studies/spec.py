"""A study's settings, checked, and the runs that they stand for."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

from llmguide.abstractions import FromModel, FromRollouts, route_for
from llmguide.arguments import amount, number, one_of, set_goal, unknown, whole
from llmguide.core import InputError, LLMGuideError
from llmguide.envs.options import MAX_SEED
from llmguide.envs.registry import create
from llmguide.inputs import look_in, module_of
from llmguide.models.records import digest
from llmguide.studies.arms import ARM_KEYS, Arm, read_arm
from llmguide.studies.files import read_toml
from llmguide.studies.roles import check_role, references
from llmguide.studies.text_arms import METRICS, TEXT_KEYS, UNIT, check_metric, read_text_arm
from llmguide.text.episodes import is_text
from llmguide.text.settings import ALGOS, algo_named
from llmguide.training.building import policy_for
from llmguide.training.evaluation import MAX_EPISODES
from llmguide.training.recipes import RECIPES

VERSION = 1
MAX_RUNS, MAX_ENVS, MAX_ARMS = 100_000, 200, 20
TEXT_STEPS = 1500
_DEFAULTS: dict[str, Any] = {
    "version": VERSION,
    "title": "Sample efficiency",
    "algos": ["ppo"],
    "seeds": 10,
    "steps": 200_000,
    "evaluations": 20,
    "first_evaluation": None,
    "eval_episodes": 50,
    "threshold": 0.9,
    "metric": "success",
    "baseline": None,
    "device": "auto",
    "runs_per_gpu": 16,
}
_KEYS = ("envs", "arms", *_DEFAULTS)

Source = str | os.PathLike[str] | Mapping[str, Any]


@dataclass(frozen=True)
class Cell:
    """One run's place in the study, and the settings that decide its result."""

    arm: str
    settings: dict[str, Any]


@dataclass(frozen=True)
class Study:
    """`view` holds what only the report reads, so changing it repeats no run."""

    view: dict[str, Any]
    cells: list[Cell]
    replies: dict[str, str]
    runs_per_gpu: int
    folder: str


def load(source: Source) -> Study:
    if isinstance(source, Mapping):
        return _build(source, Path.cwd())
    path = Path(source).expanduser()
    table = read_toml(path)
    with located(str(path)):
        return _build(table, path.parent)


@contextmanager
def located(place: str) -> Iterator[None]:
    try:
        yield
    except LLMGuideError as error:
        raise InputError(f"{place}: {error}") from None


def _build(table: Mapping[str, Any], folder: Path) -> Study:
    look_in(folder.absolute())
    given = {**_DEFAULTS, **_keyed(table, (*_KEYS, *ARM_KEYS, *TEXT_KEYS))}

    def get(key: str, check: Callable[[Any], Any]) -> Any:
        with located(key):
            if key not in given:
                raise InputError("This key is missing. Every study names its envs and its arms.")
            return check(given[key])

    def counted(key: str, most: int) -> int:
        return get(key, lambda value: whole("It", amount(value), 1, most))

    if given["version"] != VERSION:
        raise InputError(f"version: This llmguide reads version {VERSION}. Upgrade llmguide.")
    envs = get("envs", lambda value: _each(value, _env_id, MAX_ENVS))
    text = get("envs", lambda _: _are_text(envs))
    arm_keys = TEXT_KEYS if text else ARM_KEYS
    _keyed(table, (*_KEYS, *arm_keys))
    named = algo_named if text else lambda name: one_of("algorithm", name, RECIPES)
    algos = get("algos", lambda value: _each(value, named, len(ALGOS)))
    seeds = get("seeds", _seeds)
    shared = {key: value for key, value in given.items() if key in arm_keys}
    if not text:
        with located("At the top"):
            read_arm(shared, algos, folder, partial=True)
    arms: dict[str, Arm] = {}
    for name, own in get("arms", _arm_tables).items():
        with located(f"arms.{name}"):
            keys = {**shared, **_keyed(own, arm_keys)}
            arms[name] = (
                read_text_arm(keys, algos, envs, folder) if text else read_arm(keys, algos, folder)
            )
    if text and "steps" not in {str(key).strip().lower() for key in table}:
        given["steps"] = TEXT_STEPS
    if not text:
        _check_arms(arms, envs, algos[0])
    if len(envs) * len(algos) * len(arms) * len(seeds) > MAX_RUNS:
        raise InputError(f"The study has over {MAX_RUNS:,} runs, which is the limit. Split it.")

    common = {
        "steps": counted("steps", 10**12),
        "evaluations": counted("evaluations", 1000),
        "eval_episodes": counted("eval_episodes", MAX_EPISODES),
        "device": get("device", lambda value: one_of("device", value, ("auto", "cpu", "cuda"))),
    }
    if given["first_evaluation"] is not None:
        common["first_evaluation"] = counted("first_evaluation", common["steps"])
    metrics = METRICS if text else ("success", "return")
    view = {
        "title": get("title", _text),
        "steps": common["steps"],
        "eval_episodes": common["eval_episodes"],
        "first_evaluation": common.get("first_evaluation"),
        "threshold": get("threshold", lambda value: number("It", amount(value), -1e12, 1e12)),
        "metric": get("metric", lambda value: one_of("metric", value, metrics)),
        **({"unit": UNIT} if text else {}),
        "baseline": get("baseline", lambda name: _baseline(name, list(arms))),
    }
    if view["metric"] == "success":
        get("threshold", lambda _: number("A share of successes", view["threshold"], 0, 1))
    if view["metric"] == "score" and view["threshold"] == _DEFAULTS["threshold"]:
        view["threshold"] *= 100
    for env, algo, arm in product(envs, algos, arms.values()) if text else ():
        with located("metric"):
            check_metric(view["metric"], env, algo, arm.options[algo])
    cells = [
        Cell(name, {"env": env, "algo": algo, "seed": seed, **common, **arms[name].settings(algo)})
        for env, algo, name, seed in product(envs, algos, arms, seeds)
    ]
    observations = {env: create(env).observation_space for env in envs}
    for cell in cells:
        env, algo, options = map(cell.settings.__getitem__, ("env", "algo", "options"))
        if not text:
            policy = policy_for(options["policy"], algo, observations[env])
            cell.settings["options"] = {**options, "policy": policy}
        code = [env, options.get("abstraction", ""), *references(cell.settings.get("role", {}))]
        code += [options["judge"]] if "judge" in options and options.get("asks") != "judge" else []
        if sources := [_source_digest(each) for each in code if ":" in each]:
            cell.settings["sources"] = sources
    replies = {name: arm.replies for name, arm in arms.items() if arm.replies}
    return Study(view, cells, replies, counted("runs_per_gpu", 1024), str(folder.absolute()))


def _are_text(envs: list[str]) -> bool:
    kinds = {is_text(create(env)) for env in envs}
    if len(kinds) > 1:
        raise InputError("Text tasks have learners of their own. Put them in a separate study.")
    return kinds.pop()


def _check_arms(arms: Mapping[str, Arm], envs: list[str], algo: str) -> None:
    """That each fits each env."""
    planned = (arm.options[algo] for arm in arms.values() if arm.planner["spec"] != "none")
    for route in dict.fromkeys(options.get("abstraction") for options in planned):
        with located("envs" if route is None else "abstraction"):
            for env in envs:
                _check_route(env, route)
    for goal in dict.fromkeys(arm.options[algo].get("goal") for arm in arms.values()):
        with located("goal"):
            for env in envs if goal is not None else ():
                set_goal(create(env), goal)
    for name, arm in arms.items():
        with located(f"arms.{name}"):
            for env in envs if arm.role else ():
                check_role(arm.role, env)


def _check_route(env_id: str, abstraction: str | None) -> None:
    """Those that play or ask a model as they are bound wait for their runs."""
    with closing(create(env_id)) as env:
        route = route_for(env, abstraction)
        if not isinstance(route, FromModel | FromRollouts):
            route.bind(env, 0)


def _source_digest(reference: str) -> str:
    """Of the module's own file, so that runs from before and after an edit never mix."""
    file = getattr(module_of(reference)[0], "__file__", None)
    return _file_digest(file, os.stat(file).st_mtime_ns) if file else ""


@cache
def _file_digest(file: str, changed: int) -> str:
    return digest(Path(file).read_text("utf-8", "replace"))[:20]


def _keyed(table: Mapping[str, Any], known: tuple[str, ...]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for written, value in table.items():
        key = str(written).strip().lower().replace("-", "_")
        if key not in known:
            if key in _KEYS:
                raise InputError(f"{written} is for the whole study. Move it above the first arm.")
            raise unknown("key", written, known)
        if key in found:
            raise InputError(f"{key} is given twice. Remove one.")
        found[key] = value
    return found


def _each(value: Any, read: Callable[[Any], Any], most: int) -> list[Any]:
    """One value, or a list of them. A repeat would count a run twice."""
    values = list(value) if isinstance(value, list | tuple | range) else [value]
    if not 1 <= len(values) <= most:
        raise InputError(f"Give from 1 to {most:,} values, not {len(values):,}.")
    found = list(map(read, values))
    if len(set(found)) < len(found):
        raise InputError("A value is listed twice. Remove one.")
    return found


def _text(value: Any) -> str:
    if not (isinstance(value, str) and value.strip() and value.isprintable() and len(value) <= 100):
        raise InputError(f"Expected one line of text, of up to 100 characters, not {value!r}.")
    return value


def _env_id(value: Any) -> str:
    spec = create(_text(value)).spec
    return value.strip() if ":" in value or spec is None else spec.id


def _seeds(value: Any) -> list[int]:
    if not isinstance(value, list | tuple | range):
        return list(range(whole("A count of seeds", amount(value), 1, MAX_RUNS)))
    return _each(value, lambda seed: whole("A seed", amount(seed), 0, MAX_SEED), MAX_RUNS)


def _arm_tables(value: Any) -> Mapping[str, Mapping[str, Any]]:
    tables = isinstance(value, Mapping) and all(isinstance(v, Mapping) for v in value.values())
    if not (tables and 1 <= len(value) <= MAX_ARMS):
        raise InputError(
            f'Give from 1 to {MAX_ARMS} tables, such as [arms.guided] with planner = "search".'
        )
    return {_text(name): table for name, table in value.items()}


def _baseline(name: Any, arms: list[str]) -> str:
    if name is not None and name not in arms:
        raise unknown("arm", name, arms)
    return arms[0] if name is None else name
