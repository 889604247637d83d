"""What a worker finds out about a trained agent for the report. None of it can fail its run."""

from __future__ import annotations

import os
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

from llmguide import registry
from llmguide.abstractions.binding import route_for
from llmguide.core import InputError, PlanProgress, Record
from llmguide.envs.sources import create
from llmguide.family import family_of
from llmguide.planners import make_planner
from llmguide.training.evaluation import play_evaluation
from llmguide.training.run import Run
from llmguide.training.scalars import progress_of

MOST_PLACES, MOST_NAMES, RECORDED_STEPS = 500, 8, 100


def stalls_of(run: Run, episodes: int, yardstick: str | None) -> Record | str:
    """A `Stalls`, or why there is none."""
    ended: list[tuple[PlanProgress | None, bool]] = []
    try:
        with _quiet():
            planned = _planned(run, yardstick)
            with closing(run.acting_envs(n_envs=episodes, levels=episodes, **planned)) as venv:

                def note(env: int, info: Record) -> None:
                    ended.append((progress_of(venv, env, info), bool(info["llmguide"]["success"])))

                play_evaluation(run, venv, on_ending=note)
    except (Exception, SystemExit) as error:
        return str(error).partition("\n")[0][:300]
    plans = [found for found, _ in ended if found and found.subgoals]
    # An episode that did all of its plan, and failed all the same, has stalled at the last step.
    stalled = Counter(
        min(found.done, len(found.subgoals) - 1, MOST_PLACES - 1)
        for found, won in ended
        if found and found.subgoals and not won
    )
    steps = []
    for place in range(min(max((len(each.subgoals) for each in plans), default=0), MOST_PLACES)):
        names = Counter(name for each in plans for name in each.subgoals[place : place + 1])
        steps.append({"names": dict(names.most_common(MOST_NAMES)), "stalled": stalled[place]})
    finished = sum(won for _, won in ended)
    unplanned = len(ended) - finished - stalled.total()
    return {"episodes": len(ended), "finished": finished, "unplanned": unplanned, "steps": steps}


def recording_of(run: Run, yardstick: str | None) -> tuple[str, bytes] | None:
    """A file's suffix and contents: a GIF, or else the episode in words."""
    planned: dict[str, Any] = {}
    for driver in ("SDL_VIDEODRIVER", "SDL_AUDIODRIVER"):  # pygame would look for a screen.
        os.environ.setdefault(driver, "dummy")
    with suppress(Exception, SystemExit):
        planned = _planned(run, yardstick)
    for suffix, name in (("gif", registry.RECORDER), ("txt", registry.TRANSCRIBER)):
        with suppress(Exception, SystemExit), _quiet():
            found = registry.load(name)(run, planned, max_steps=RECORDED_STEPS)
            return suffix, found.gif if suffix == "gif" else found.encode(errors="replace")
    return None


def _planned(run: Run, yardstick: str | None) -> dict[str, Any]:
    """For `acting_envs`: plans from `search`, which asks no model, whatever the run's own were."""
    if not hasattr(run, "acting_envs"):
        raise InputError("A text agent's episodes are not followed along a plan.")
    changes = {"planner": make_planner("search"), "max_unplanned": 1.0, "shaping": "none"}
    if run.planning is not None:
        return changes
    route: Any = run.spec.options["abstraction"] or yardstick
    with closing(create(run.spec.env)) as env:
        if getattr(found := route_for(env, route), "costly", False):
            raise InputError("Its abstraction has to be learned, and this arm learns none.")
        if found is None and family_of(env).abstraction(env) is None:
            raise InputError("The env has no abstraction, so there is no plan to follow.")
    return {**changes, "abstraction": route}


@contextmanager
def _quiet() -> Iterator[None]:
    """A warning of an episode with no plan would be taken to be about training."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield
