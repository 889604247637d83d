"""The records, protocols and errors that every other part of llmguide shares."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import astuple, dataclass, field
from importlib import import_module
from typing import Any, Literal, Protocol, TypedDict, runtime_checkable

# Errors


class LLMGuideError(Exception):
    """A failure whose message names the cause and the fix."""


class InputError(LLMGuideError, ValueError):
    """An argument, file or env that llmguide cannot use."""


class ModelError(LLMGuideError):
    """A language model could not be loaded or reached, or gave no usable reply."""


class BudgetError(LLMGuideError):
    """A cap on model calls, tokens or seconds is spent. Planners report it as their failure."""


class NoPlanError(LLMGuideError):
    """The planner found no plan for a level."""


# Notebooks


class Shown:
    """It draws itself in a notebook. The code for that is loaded only then, as it lies above."""

    def _repr_html_(self) -> str:
        return import_module("llmguide.display.notebook").html(self)


class Verdict(Shown):
    """`about` is the problem and the plan that were checked. A pickle or a copy leaves it out."""

    about: tuple[Problem, Plan] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "about"}


# Language models


@dataclass(frozen=True)
class Cost:
    """What was spent on a model. Replies from a cache or a transcript count only as `reused`."""

    calls: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    seconds: float = 0.0
    reused: int = 0

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens

    def __add__(self, other: Cost) -> Cost:
        return Cost(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))

    def __str__(self) -> str:
        spent = f"{self.calls} calls, {self.tokens:,} tokens, {self.seconds:.1f} s"
        return spent + (f", {self.reused} stored replies reused" if self.reused else "")


class Message(TypedDict):
    role: Literal["system", "user", "assistant"]
    content: str


ReplySource = Literal["model", "cache", "replay"]


@dataclass(frozen=True)
class Completion:
    """A chat reply. `cut_off` says that it ran into the token limit."""

    text: str
    cut_off: bool = False
    cost: Cost = Cost(calls=1)
    source: ReplySource = "model"


@dataclass(frozen=True)
class Scores:
    """The log-probability of each option as the continuation of a prompt."""

    logprobs: tuple[float, ...]
    cost: Cost = Cost(calls=1)
    source: ReplySource = "model"


@runtime_checkable
class LanguageModel(Protocol):
    """A model decoded greedily. `score` is called only if `can_score` is true."""

    @property
    def name(self) -> str: ...

    @property
    def can_score(self) -> bool: ...

    def complete(self, messages: Sequence[Message], *, max_tokens: int) -> Completion: ...

    def score(self, prompt: str, options: Sequence[str]) -> Scores: ...


# Problems and plans

State = Any
"""A hashable value that only its own `Problem` looks into."""

Level = Literal["subgoals", "actions"]
"""Whether steps are sub-goals or the env's own actions."""


@dataclass(frozen=True)
class Violation:
    """Why an action cannot be taken, in words that a model can use."""

    reason: str


@dataclass(frozen=True)
class Wording:
    """How to put a kind of problem to a model: its rules, and (situation, plan) examples."""

    rules: str
    examples: tuple[tuple[str, tuple[str, ...]], ...] = ()


class Problem(Protocol):
    """A pure, deterministic model of one level. Actions are the phrases that a model reads."""

    @property
    def initial(self) -> State: ...

    @property
    def fingerprint(self) -> str:
        """Equal for equal problems, in every process."""

    @property
    def level(self) -> Level: ...

    @property
    def wording(self) -> Wording: ...

    def actions(self, state: State) -> Sequence[str]:
        """The legal actions that are worth trying, in a fixed order."""

    def apply(self, state: State, action: str) -> State | Violation: ...

    def is_goal(self, state: State) -> bool: ...

    def describe(self, state: State) -> str:
        """The goal and the state, in words."""

    def read(self, state: State, text: str) -> str | None:
        """The action, legal or not, that one lower-case phrase of a reply names, if any."""


@runtime_checkable
class Advising(Protocol):
    """A problem with rules of thumb of its own, which the model-free `search` follows."""

    def advice(self, state: State) -> Sequence[str]:
        """The actions that the rules favour, best first."""


@runtime_checkable
class Estimating(Protocol):
    """A problem with a heuristic, which the model-free `search` follows greedily."""

    def estimate(self, state: State) -> tuple[float, Collection[str]]:
        """The steps left, infinite only in a dead end, and the actions that seem to help."""


@runtime_checkable
class Costed(Protocol):
    """A problem whose steps do not all cost 1."""

    def cost(self, state: State, action: str) -> float: ...


@runtime_checkable
class Notated(Protocol):
    """A problem whose steps have a notation, which cutting a reply into phrases would break."""

    def read_steps(self, text: str) -> list[str]: ...


@runtime_checkable
class Proposing(Protocol):
    """A problem that lets a model choose among illegal actions too, for the critic to refuse."""

    def candidates(self, state: State) -> Sequence[str]:
        """The legal actions and the illegal ones of the same form."""


@runtime_checkable
class Staged(Protocol):
    """A problem whose goal has parts, which a search can take one at a time."""

    def stage(self, state: State) -> int:
        """How many parts are done."""


@runtime_checkable
class Refinable(Protocol):
    """A problem in sub-goals that knows the env's own actions too."""

    def in_actions(self) -> Problem:
        """The same level, with one step for each action of the env."""

    def refine(self, plan: Plan) -> Sequence[int]:
        """The env actions that carry out a plan of either kind. Illegal sub-goals give none."""


@runtime_checkable
class Liftable(Protocol):
    """A problem whose plans carry over to other levels, with objects replaced by their roles."""

    def lift(self, action: str) -> Hashable: ...

    def bind(self, lifted: Any) -> Sequence[str]:
        """This level's actions that play the part of an action lifted from any level."""


@dataclass(frozen=True)
class Plan:
    """Steps that nobody has checked."""

    steps: tuple[str, ...]
    level: Level = "subgoals"


@dataclass(frozen=True)
class CheckedPlan(Plan, Verdict):
    """Steps that a `PlanCritic` has taken to the goal of the problem with this fingerprint."""

    fingerprint: str = field(kw_only=True)


@dataclass(frozen=True)
class Rejection(Verdict):
    """A critic's objection. `step` counts from 1; `action` is None where a step is missing."""

    kind: Literal["illegal", "loop", "short", "extra", "replay"]
    step: int
    action: str | None
    reason: str
    legal: tuple[str, ...]

    def __str__(self) -> str:
        where = f"Step {self.step}" + (
            f' ("{self.action}") fails' if self.action else " is missing"
        )
        legal = f" Legal there: {'; '.join(self.legal)}." if self.legal else ""
        return f"{where}: {self.reason}.{legal}"


@dataclass(frozen=True)
class Event:
    """One line of a planner's transcript."""

    speaker: Literal["model", "critic"]
    text: str


@dataclass(frozen=True)
class PlanResult(Shown):
    """A plan, or the reason that there is none, with where it came from and what it cost.

    `source` is "model" if a live model answered, "cache" or "replay" if every reply was a stored
    one, "library" for an earlier plan checked again, and "search" or "uniform" with no model.
    `control` is "unchecked" or "shuffled" for a plan that is meant to skip the critic.
    """

    plan: Plan | None
    source: str
    failure: str = ""
    nodes: int = 0
    cost: Cost = Cost()
    transcript: tuple[Event, ...] = field(default=(), repr=False)
    control: str = ""

    @property
    def origin(self) -> str:
        return f"{self.source}, {self.control}" if self.control else self.source

    @property
    def checked(self) -> bool:
        return isinstance(self.plan, CheckedPlan)


@runtime_checkable
class Planner(Protocol):
    """Finds plans, within the budget that it was built with."""

    def plan(self, problem: Problem) -> PlanResult: ...


# Envs and shaping


def succeeded(terminated: bool, reward: float, previous: float, info: Mapping[str, Any]) -> bool:
    """The env's own `is_success`, if it has one. Otherwise, a true ending that pays, or that costs
    no more than the step before it did."""
    if "is_success" in info:
        return bool(info["is_success"])
    return bool(terminated) and (reward > 0 or (previous < 0 and reward >= previous))


class Abstraction(Protocol):
    """Reads one live env, and never changes it."""

    def ground(self, obs: Any = None) -> Problem:
        """The problem of the episode that has just been reset. A grid needs no `obs`."""

    def observe(self, obs: Any = None) -> Any:
        """The env's present state, in the form that its potentials read."""


@runtime_checkable
class Route(Protocol):
    """A way to an abstraction, which any number of envs and runs can share."""

    def bind(self, env: Any, seed: int) -> Abstraction: ...


class Potential(Protocol):
    """Φ for one episode. It sees each state of the episode once, in order."""

    def measure(self, state: Any) -> tuple[float, str | None]:
        """Φ of `state`, and the first sub-goal that is still to do."""
