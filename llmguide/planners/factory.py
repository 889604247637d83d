"""Builds a planner from its name and options."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, cast

from llmguide.arguments import one_of, unknown, whole
from llmguide.core import InputError, LanguageModel, Level, Planner, PlanResult, Problem
from llmguide.critics.plan_critic import at_level
from llmguide.models import DEFAULT_MODEL, load_model
from llmguide.planners.controls import Shuffled, Unchecked
from llmguide.planners.dialogue import Speaker
from llmguide.planners.library import Library, Repeats
from llmguide.planners.repair import ROUNDS, Repair
from llmguide.planners.search import GuidedSearch, ModelFreeSearch
from llmguide.planners.stepwise import Stepwise

PlannerSpec = str | Planner | LanguageModel | None
"""What `planner=` takes. None and "none" mean no shaping."""

STRATEGIES = ("guided", "stepwise", "repair", "unchecked", "shuffled")
MODEL_NODES = 100
_MODEL_FREE = ("search", "uniform")
_FORMS = (*_MODEL_FREE, "none", "hf:<model or folder>", "openai:<model>", "replay:<file>")


def make_planner(
    spec: str | LanguageModel = DEFAULT_MODEL,
    *,
    strategy: str = "guided",
    level: str = "subgoals",
    reuse: bool = True,
    max_nodes: int | None = None,
    max_steps: int | None = None,
    max_tries: int | None = None,
    reply_tokens: int = 256,
    seed: int = 0,
    **model_options: Any,
) -> Planner:
    """A planner for `wrap`, `make`, `make_vec` or `train`, with more options than a string has.

    Args:
        spec: A model, as `load_model` takes it, or "search" or "uniform" for no model.
        strategy: "guided" search, MEDIC's "stepwise" loop, whole-plan "repair", or one of the
            controls "unchecked" and "shuffled".
        level: Plan in "subgoals" or in the env's own "actions".
        reuse: Try a model's earlier checked plans on each level before asking it.
        max_nodes: The nodes that a search may expand: 100 with a model. Without, it is 1,000 on
            grids and for "uniform", and 100,000 elsewhere.
        max_steps: The steps of a "stepwise" plan: 20 sub-goals or 30 actions.
        max_tries: The replies for one "stepwise" step (5 or 10), or for one "repair" (5).
        reply_tokens: The length limit of one chat reply, thoughts included.
        seed: Of the "shuffled" control.
        **model_options: For `load_model`, such as `max_calls`, `cache` and `transcript`.
    """
    strategy = one_of("strategy", strategy, STRATEGIES)
    level = one_of("level", level, ("subgoals", "actions"))
    limits = {"max_nodes": max_nodes, "max_steps": max_steps, "max_tries": max_tries}
    max_nodes, max_steps, max_tries = (
        None if limit is None else whole(name, limit, 1, 10**7) for name, limit in limits.items()
    )
    for option in model_options:
        if option not in load_model.__kwdefaults__:  # type: ignore[operator]
            known = [*make_planner.__kwdefaults__, *load_model.__kwdefaults__]  # type: ignore[misc]
            raise unknown("planner option", option, known)

    planner: Planner
    name = spec.strip().lower() if isinstance(spec, str) else ":"
    if name in _MODEL_FREE:
        if strategy not in ("guided", "shuffled"):
            raise InputError(f"The {strategy} strategy needs a model, and {name!r} has none.")
        planner = Repeats(ModelFreeSearch(name, max_nodes), name)
    elif name == "none":
        raise InputError("The planner 'none' makes no plans. Use 'search', or name a model.")
    elif ":" not in name:
        raise unknown("planner", spec, _FORMS)
    else:
        reply_tokens = whole("reply_tokens", reply_tokens, 1, 10**6)
        speaker = Speaker(load_model(spec, **model_options), reply_tokens)
        name = speaker.model.name
        if strategy == "stepwise":
            planner = Stepwise(speaker, max_steps, max_tries)
        elif strategy == "repair":
            planner = Repair(speaker, max_tries or ROUNDS)
        elif strategy == "unchecked":
            planner = Unchecked(speaker)
        else:
            planner = GuidedSearch(speaker, max_nodes or MODEL_NODES)
        if reuse and strategy != "unchecked":
            planner = Repeats(Library(planner), "library")
    if strategy == "shuffled":
        planner = Shuffled(planner, seed)
    variant = [*([strategy] * (strategy != "guided")), *(["in actions"] * (level == "actions"))]
    return NamedPlanner(", ".join([name, *variant]), planner, cast(Level, level))


def as_planner(spec: PlannerSpec, **options: Any) -> Planner | None:
    """`options` are for `make_planner`, if `spec` is not a planner already."""
    if spec is None or (isinstance(spec, str) and spec.strip().lower() == "none"):
        return None
    if isinstance(spec, str | LanguageModel):
        return make_planner(spec, **options)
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

    def plan(self, problem: Problem) -> PlanResult:
        return self.inner.plan(at_level(problem, self.level))
