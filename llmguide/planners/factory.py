"""Builds a planner from its name and options."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Unpack

from llmguide.arguments import unknown
from llmguide.core import InputError, LanguageModel, Level, Planner, PlanResult, Problem
from llmguide.critics.plan_critic import at_level
from llmguide.models.loading import model_with
from llmguide.models.options import DEFAULT_MODEL
from llmguide.options import takes
from llmguide.planners.controls import Shuffled, Unchecked
from llmguide.planners.dialogue import PlanningModel
from llmguide.planners.library import PlanCache, PlanLibrary
from llmguide.planners.options import PlannerKeywords, PlannerOptions
from llmguide.planners.repair import ROUNDS, Repair
from llmguide.planners.search import GuidedSearch, ModelFreeSearch
from llmguide.planners.stepwise import Stepwise

PlannerSpec = str | Planner | LanguageModel | None
"""What `planner=` takes. None and "none" mean no shaping."""

MODEL_NODES = 100
_SEARCHES = ("search", "uniform")
_FORMS = (*_SEARCHES, "none", "hf:<model or folder>", "openai:<model>", "replay:<file>")


@takes(PlannerOptions)
def make_planner(
    spec: str | LanguageModel = DEFAULT_MODEL, **options: Unpack[PlannerKeywords]
) -> Planner:
    """A planner for `wrap`, `make`, `make_vec` or `train`, with more options than a string has.

    Args:
        spec: A model, as `load_model` takes it, or "search" or "uniform" for no model.
        **options: The planner and model options in the manual, which `help()` lists too.
    """
    return _planner_with(spec, PlannerOptions.of(options))


def _planner_with(spec: str | LanguageModel, options: PlannerOptions) -> Planner:
    planner: Planner
    planning_model = None
    strategy, name = options.strategy, spec.strip().lower() if isinstance(spec, str) else ":"
    if name in _SEARCHES:
        if strategy not in ("guided", "shuffled"):
            raise InputError(f"The {strategy} strategy needs a model, and {name!r} has none.")
        planner = PlanCache(ModelFreeSearch(name, options.max_nodes), name)
    elif name == "none":
        raise InputError("The planner 'none' makes no plans. Use 'search', or name a model.")
    elif ":" not in name:
        raise unknown("planner", spec, _FORMS)
    else:
        planning_model = PlanningModel(model_with(spec, options), options.reply_tokens)
        name = planning_model.model.name
        if strategy == "stepwise":
            planner = Stepwise(planning_model, options.max_steps, options.max_tries)
        elif strategy == "repair":
            planner = Repair(planning_model, options.max_tries or ROUNDS)
        elif strategy == "unchecked":
            planner = Unchecked(planning_model)
        else:
            planner = GuidedSearch(planning_model, options.max_nodes or MODEL_NODES)
        if options.reuse and strategy != "unchecked":
            planner = PlanCache(PlanLibrary(planner), "library")
    if strategy == "shuffled":
        planner = Shuffled(planner, options.seed)
    variant = [strategy] * (strategy != "guided") + ["in actions"] * (options.level == "actions")
    name = ", ".join([name, *variant])
    return NamedPlanner(name, planner, options.level, planning_model, strategy, options.seed)


def is_none(spec: object) -> bool:
    return spec is None or (isinstance(spec, str) and spec.strip().lower() == "none")


def asks_model(spec: object) -> bool:
    """For a planner that is given by name."""
    return not is_none(spec) and str(spec).strip().lower() not in _SEARCHES


def as_planner(spec: PlannerSpec, options: PlannerOptions | None = None) -> Planner | None:
    """`options` are for building one, if `spec` is not a planner already."""
    if is_none(spec):
        return None
    if isinstance(spec, str | LanguageModel):
        return _planner_with(spec, options or PlannerOptions.of({}))
    if not isinstance(spec, Planner):
        raise InputError(
            f"A planner is a string such as 'search', a model, or an object with a `plan` method, "
            f"not {spec!r}."
        )
    return spec


def name_of(planner: Planner | None) -> str:
    if isinstance(planner, NamedPlanner):
        return planner.name
    return "none" if planner is None else type(planner).__name__


@dataclass(frozen=True)
class NamedPlanner:
    name: str
    inner: Planner = field(repr=False)
    level: Level
    model: PlanningModel | None = field(repr=False)
    strategy: str = field(repr=False)
    seed: int = field(repr=False)

    def plan(self, problem: Problem) -> PlanResult:
        return self.inner.plan(at_level(problem, self.level))
