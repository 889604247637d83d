"""Reads a study's settings, and checks them."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from difflib import get_close_matches
from itertools import product
from pathlib import Path
from typing import TypeVar

import gymnasium as gym

from llmguide.abstractions.binding import free_abstraction
from llmguide.arguments import MAX_SEED, keyed, number, one_of, spelled_as_key, unknown, whole
from llmguide.core import InputError, Record
from llmguide.envs.sources import create
from llmguide.family import family_of
from llmguide.inputs import look_in
from llmguide.numerals import OnlyCount, amount, shown
from llmguide.options import fields_of
from llmguide.studies.arms import Arm, arm_keys, options_for
from llmguide.studies.cells import Grid, Study, located
from llmguide.studies.files import check_depth, read_toml
from llmguide.studies.options import MAX_ARMS, MAX_ENVS, MAX_RUNS, VERSION, Schedule, StudyOptions
from llmguide.studies.success import SharedSuccess, shared_success
from llmguide.studies.tuned import tuning_of
from llmguide.success import HOW_TO_GIVE
from llmguide.training.algorithm import Algorithm, algorithm_named

Source = str | os.PathLike[str] | Mapping[str, object]
Exiting = Callable[[list[str], str], dict[str, str]]
"""Given env ids and their folder, it tells which of them end their process, and how."""
Entries = Mapping[str, object]
T = TypeVar("T")
_ONE_LINE = re.compile(r"[^\x00-\x1f\x7f-\x9f\u2028-\u202e\ud800-\udfff]{1,100}")


def load(source: Source, exiting: Exiting = lambda ids, folder: {}) -> Study:
    with opened(source, exiting) as study:
        return study


@contextmanager
def opened(source: Source, exiting: Exiting) -> Iterator[Study]:
    """With its envs open, as its `grid` needs them."""
    with ExitStack() as stack:
        if isinstance(source, Mapping):
            check_depth(source, "The study")
            study = _build(source, Path.cwd(), exiting, stack)
        else:
            table = read_toml(path := Path(source).expanduser())
            with located(str(path)):
                study = _build(table, path.parent, exiting, stack)
        yield study


def _build(table: Mapping[str, object], folder: Path, exiting: Exiting, stack: ExitStack) -> Study:
    given = keyed(table)
    if "folder" in given:
        folder = (folder / Path(str(given["folder"])).expanduser()).resolve()
    look_in(folder.absolute())
    if given.get("version", VERSION) != VERSION:
        raise InputError(f"version: This llmguide reads version {VERSION}. Upgrade llmguide.")
    for key in ("envs", "arms"):
        if key not in given:
            for written in get_close_matches(key, given.keys() - StudyOptions.model_fields, 1, 0.7):
                raise unknown("key", written, StudyOptions.model_fields)
            raise InputError(f"{key}: This key is missing. A study names its envs and its arms.")
    with located("envs"):
        named = _each(given["envs"], _line, MAX_ENVS)
        exits = exiting(named, str(folder.absolute()))
        if len(exits) == len(named):
            raise InputError(f"{named[0]} cannot be built. {exits[named[0]]}")
        ids = _each([each for each in named if each not in exits], _env_id, MAX_ENVS)
        envs = {each: stack.enter_context(closing(create(each))) for each in ids}
    return _study(given, envs, exits, folder)


def _study(
    given: dict[str, object], envs: dict[str, gym.Env], exits: dict[str, str], folder: Path
) -> Study:
    algorithms, entries = _algorithms(given.get("algos", StudyOptions.defaults()["algos"]), envs)
    names = list(dict.fromkeys([*entries, *(spelled_as_key(each.name) for each in algorithms)]))
    first, keys, table = algorithms[0], arm_keys(algorithms, names), given
    _check_keys(given, [*StudyOptions.model_fields, *keys])
    given = {**first.study_defaults, **given}
    options = StudyOptions.among(
        {k: v if k in ("title", "baseline", "folder") else amount(v) for k, v in given.items()}
    )
    whole("first_evaluation", options.first_evaluation or 1, 1, options.steps)
    with located("seeds"):
        seeds = _seeds(options.seeds)
    shared = {key: value for key, value in given.items() if key in (*keys, "space")}
    with located("At the top"):
        for algorithm in algorithms:
            algorithm.spec(next(iter(envs)), options_for([shared], algorithm, names))
    with located("arms"):
        tables = _arm_tables(options.arms)
    if len(envs) * len(algorithms) * len(tables) * len(seeds) > MAX_RUNS:
        raise InputError(f"The study has over {MAX_RUNS:,} runs, which is the limit. Split it.")
    view, arms = _view(options, first, list(tables)), {}
    for name, own in tables.items():
        with located(f"arms.{name}"):
            own = keyed(own)
            learner = _own_learner(own["algo"], entries, first) if "algo" in own else None
            its = [*names, spelled_as_key(learner.name)] if learner else names
            _check_keys(own, [*(arm_keys([learner], its) if learner else keys), "algo", "space"])
            arms[name] = Arm(shared, own, its, folder, learner)

    successes = _successes(envs, algorithms, arms)
    for env_id in (each for each, found in successes.items() if not found.known):
        view |= _without_success(env_id, view, asked=bool(given.keys() & {"metric", "threshold"}))

    grid = Grid(envs, algorithms, arms, successes, view["metric"])
    schedule, places = dict(Schedule.among(dict(options))), product(envs, algorithms, arms)
    cells = [cell for place in places for cell in grid.cells(place, schedule, seeds)]
    if options.tuned is not None:
        with located("tuned"):
            runs = [(cell.arm, cell.row, cell.settings, cell.algorithm) for cell in cells]
            view["tuning"] = tuning_of(options.tuned, runs[:: len(seeds)])
    _check_envs([cell.settings for cell in cells])
    lost = [
        {"arm": arm, "env": env, "algo": algorithm.name, "seed": seed, "error": error}
        for (env, error), algorithm, arm, seed in product(exits.items(), algorithms, arms, seeds)
    ]
    return Study(view, cells, options, str(folder.absolute()), lost, grid, table)


def _successes(
    envs: Mapping[str, gym.Env], algorithms: list[Algorithm], arms: Mapping[str, Arm]
) -> dict[str, SharedSuccess]:
    options = {}
    for (name, arm), algorithm in product(arms.items(), algorithms):
        with located(f"arms.{name}"):
            options[name, algorithm.name] = arm.options(arm.learner or algorithm)
    if "success" not in fields_of(algorithms[0].env_options, algorithms[0].options):
        return dict.fromkeys(envs, SharedSuccess(None, True))
    with located("success"):
        return {env_id: shared_success(env_id, env, options) for env_id, env in envs.items()}


def _without_success(env_id: str, view: Record, asked: bool) -> Record:
    """A study that names neither a metric nor a threshold compares returns instead."""
    if view["metric"] == "success" and asked:
        raise InputError(
            f"metric: Nothing tells a success in {env_id}, and it is never guessed from the "
            f'reward. Set metric = "return", with a threshold. Or else: {HOW_TO_GIVE}.'
        )
    return {"metric": "return", "threshold": None} if view["metric"] == "success" else {}


def _algorithms(value: object, envs: Mapping[str, gym.Env]) -> tuple[list[Algorithm], Entries]:
    """Those that the study names, and all that its envs have."""
    first, *others = map(family_of, envs.values())
    entries = first.algorithms()
    for other in (each for each in others if each.algorithms() != entries):
        raise InputError(
            f"envs: {first.title} and {other.title} have different learners. Put each kind in a "
            "separate study."
        )
    with located("algos"):
        names = _each(value, lambda n: algorithm_named(n, entries, first.learner_noun).name, 100)
    return [algorithm_named(name, entries) for name in names], entries


def _own_learner(name: object, entries: Entries, other: Algorithm) -> Algorithm:
    with located("algo"):
        if (found := algorithm_named(name, entries)).axis != other.axis:
            raise InputError(f"{found.name} counts other steps than {other.name} does.")
    return found


def _view(options: StudyOptions, algorithm: Algorithm, arms: list[str]) -> Record:
    metric, threshold = one_of("metric", options.metric, algorithm.metrics), options.threshold
    if metric == "success":
        number("threshold: A share of successes", threshold, 0, 1)
    if metric == "score" and threshold == StudyOptions.defaults()["threshold"]:
        threshold *= 100
    with located("baseline"):
        if options.baseline not in (None, *arms):
            raise unknown("arm", options.baseline, arms)
    with located("title"):
        title = _line(options.title)
    return {
        "title": title,
        "steps": options.steps,
        "eval_episodes": options.eval_episodes,
        "first_evaluation": options.first_evaluation,
        "schedules": [options.model_dump(include={"steps", "evaluations", "first_evaluation"})],
        "threshold": threshold,
        "metric": metric,
        **({"unit": algorithm.axis} if algorithm.axis else {}),
        "baseline": options.baseline or arms[0],
    }


def _check_envs(runs: list[Record]) -> None:
    """That each has the goals and abstractions that it needs. A costly one waits for its run."""
    for env_id, goal in dict.fromkeys((run["env"], run["options"].get("goal")) for run in runs):
        if goal is not None:
            with located("goal"):
                create(env_id, goal).close()
    planned = (run for run in runs if run["planner"]["spec"] != "none")
    for env_id, route in dict.fromkeys(
        (r["env"], r["options"].get("abstraction")) for r in planned
    ):
        place = located("envs" if route is None else "abstraction")
        # If it exits, its runs will fail, and say why.
        with place, suppress(SystemExit), closing(create(env_id)) as env:
            free_abstraction(env, route)


def _check_keys(table: Mapping[str, object], known: Collection[str]) -> None:
    for key in (key for key in table if key not in known):
        if key in StudyOptions.model_fields:
            raise InputError(f"{key} is for the whole study. Move it above the first arm.")
        raise unknown("key", key, known)


def _each(value: object, read: Callable[[object], T], most: int) -> list[T]:
    """One value, or a list of them. A repeat would count a run twice."""
    values = value[: most + 1] if isinstance(value, list | tuple | range) else [value]
    if not 1 <= len(values) <= most:
        raise InputError(f"Give from 1 to {most:,} values.")
    found = list(map(read, values))
    if len(set(found)) < len(found):
        raise InputError("A value is listed twice. Remove one.")
    return found


def _line(value: object) -> str:
    if not (isinstance(value, str) and value.strip() and _ONE_LINE.fullmatch(value)):
        raise InputError(f"Expected one line of text, of up to 100 characters, not {shown(value)}.")
    return value


def _env_id(value: object) -> str:
    with closing(create(name := _line(value))) as env:
        return name.strip() if ":" in name or env.spec is None else env.spec.id


def _seeds(value: object) -> list[int]:
    if isinstance(value, OnlyCount) and "," in value.text:
        raise InputError(f"{value!r} can be a count or a list. Write {value:.0f} or [{value!r}].")
    if not isinstance(value, list | tuple | range):
        return list(range(whole("A count of seeds", value, 1, MAX_RUNS)))
    return _each(value, lambda seed: whole("A seed", amount(seed), 0, MAX_SEED), MAX_RUNS)


def _arm_tables(value: object) -> dict[str, Mapping[str, object]]:
    tables = value if isinstance(value, Mapping) else {}
    if not (1 <= len(tables) <= MAX_ARMS and all(isinstance(t, Mapping) for t in tables.values())):
        raise InputError(
            f'Give from 1 to {MAX_ARMS} tables, such as [arms.guided] with planner = "search".'
        )
    return {_line(name): table for name, table in tables.items()}
