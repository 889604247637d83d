"""The records, protocols and errors that every other part of llmguide shares."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import astuple, dataclass, field
from typing import Any, Literal, NamedTuple, Protocol, TypedDict, runtime_checkable

import gymnasium as gym
import numpy as np

from llmguide import registry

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


Record = dict[str, Any]
"""Plain values by name, as a JSON file holds them."""


# Notebooks


class NotebookDisplay:
    """It draws itself in a notebook. The code for that is loaded only then."""

    def _repr_html_(self) -> str:
        return registry.load(registry.NOTEBOOK_HTML)(self)


class Verdict(NotebookDisplay):
    """`about` is the problem and the plan that were checked. A pickle or a copy leaves it out."""

    about: tuple[Problem, Plan] | None = None

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "about"}


# Language models


@dataclass(frozen=True)
class Cost:
    """What was spent on a model.

    Attributes:
        calls: The live calls.
        prompt_tokens: The tokens that they read.
        completion_tokens: The tokens that they wrote.
        seconds: The time that they took.
        reused: The replies from a cache or a transcript, which count nowhere else.
    """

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
    """A chat reply.

    Attributes:
        text: What the model wrote.
        cut_off: Whether it ran into the token limit.
        cost: What it took.
        source: "model" for a live reply, or "cache" or "replay" for a stored one.
    """

    text: str
    cut_off: bool = False
    cost: Cost = Cost(calls=1)
    source: ReplySource = "model"


@dataclass(frozen=True)
class Scores:
    """How well each of some options continues a prompt.

    Attributes:
        logprobs: The log-probability of each, in the options' order.
        cost: What it took.
        source: "model" for a live reply, or "cache" or "replay" for a stored one.
    """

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

    def complete(self, messages: Sequence[Message], *, max_tokens: int) -> Completion:
        """The next message of a chat.

        Args:
            messages: The chat so far, as dicts with a "role" and a "content".
            max_tokens: The length limit of the reply.
        """

    def score(self, prompt: str, options: Sequence[str]) -> Scores:
        """The log-probability of each option.

        Args:
            prompt: The text so far.
            options: The texts that might follow it.
        """


# Problems and plans

State = Any
"""A hashable value that only its own `Problem` looks into."""

Level = Literal["subgoals", "actions"]
"""Whether steps are sub-goals or the env's own actions."""


@dataclass(frozen=True)
class Violation:
    """What `Problem.apply` gives for an action that cannot be taken.

    Attributes:
        reason: Why not, in words that a model can use.
    """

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
        """The legal actions that are worth trying, in a fixed order.

        Args:
            state: `initial`, or a state that `apply` gave.
        """

    def apply(self, state: State, action: str) -> State | Violation:
        """The state after an action, or why it is illegal.

        Args:
            state: `initial`, or a state that `apply` gave.
            action: Any phrase, legal or not.
        """

    def is_goal(self, state: State) -> bool:
        """Whether the task is done.

        Args:
            state: `initial`, or a state that `apply` gave.
        """

    def describe(self, state: State) -> str:
        """The goal and the state, in words.

        Args:
            state: `initial`, or a state that `apply` gave.
        """

    def read(self, state: State, text: str) -> str | None:
        """The action, legal or not, that a model's words name, if any.

        Args:
            state: `initial`, or a state that `apply` gave.
            text: One phrase of a reply, in lower case.
        """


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

    def read_steps(self, text: str) -> list[str]:
        """All the steps of one line, or none if it names no action of the problem."""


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
        """The env actions that carry out a plan. Illegal sub-goals give none.

        Args:
            plan: In sub-goals or in actions.
        """


@runtime_checkable
class Liftable(Protocol):
    """A problem whose plans carry over to other levels, with objects replaced by their roles."""

    def lift(self, action: str) -> Hashable: ...

    def bind(self, lifted: Any) -> Sequence[str]:
        """This level's actions that play the part of an action lifted from any level."""


@dataclass(frozen=True)
class Plan:
    """Steps that nobody has checked.

    Attributes:
        steps: The problem's actions, in order.
        level: "subgoals", or "actions" if each is one action of the env.
    """

    steps: tuple[str, ...]
    level: Level = "subgoals"


@dataclass(frozen=True)
class CheckedPlan(Plan, Verdict):
    """Steps that a `PlanCritic` has taken to a problem's goal.

    Attributes:
        steps: The problem's actions, in order.
        level: "subgoals", or "actions" if each is one action of the env.
        fingerprint: That of the problem.
    """

    fingerprint: str = field(kw_only=True)


@dataclass(frozen=True)
class Rejection(Verdict):
    """A `PlanCritic`'s objection.

    Attributes:
        kind: A step is "illegal", or makes a "loop", or is "extra" after the goal. Or the plan is
            "short" of the goal, or fails its "replay" in the real env.
        step: Which one, from 1.
        action: That step, or None where one is missing.
        reason: What is wrong, in words.
        legal: The steps that could be taken there.
    """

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
class PlanResult(NotebookDisplay):
    """A plan, or the reason that there is none, with where it came from and what it cost.

    Attributes:
        plan: None if there is none.
        source: "model" if a live model answered, "cache" or "replay" if every reply was a stored
            one, "library" for an earlier plan checked again, or "search" or "uniform". Under
            `FromDescription` it can also be a given "graph", or "experience".
        failure: Why there is no plan.
        nodes: The states that the search expanded.
        cost: What was spent on the model.
        transcript: What the model and the critic said.
        control: "unchecked" or "shuffled" for a plan that is meant to skip the critic.
        problem: The one that the plan is for, if experience has revised the one that was posed.
    """

    plan: Plan | None
    source: str
    failure: str = ""
    nodes: int = 0
    cost: Cost = Cost()
    transcript: tuple[Event, ...] = field(default=(), repr=False)
    control: str = ""
    problem: Problem | None = field(default=None, repr=False, compare=False)

    @property
    def origin(self) -> str:
        return f"{self.source}, {self.control}" if self.control else self.source

    @property
    def checked(self) -> bool:
        return isinstance(self.plan, CheckedPlan)


@runtime_checkable
class Planner(Protocol):
    """Finds plans, within the budget that it was built with."""

    def plan(self, problem: Problem) -> PlanResult:
        """A plan, or the reason that there is none.

        Args:
            problem: As an abstraction's `ground` gives it.
        """


class CountingPlanner(Planner, Protocol):
    """The planner of a run's envs, which keeps the account of their plans."""

    @property
    def stats(self) -> object: ...

    def count(self, episodes: int, unplanned: int) -> None:
        """Note episodes as they start. Raises `NoPlanError` once too many have had no plan."""


# Envs and shaping


EnvSource = str | Callable[[], gym.Env]
"""A registered id, or a function that builds an env. "module:name" is either, in that module."""

Observation = Any
"""Whatever an env gives."""

Action = Any
"""Whatever an env takes."""


class Abstraction(Protocol):
    """Reads one live env, and never changes it. `family` names the one that shapes with it."""

    family: str

    def ground(self, obs: Observation = None) -> Problem:
        """The problem of the episode that has just been reset. A grid needs no `obs`."""

    def observe(self, obs: Observation = None) -> State:
        """The env's present state, in the form that its potentials read."""


class Learning(ABC):
    """An abstraction that hears of every step, and changes between episodes.

    What it has heard goes to its planner inside the next problem, and what that has learned comes
    back inside the result. So envs in other processes learn together too.
    """

    @property
    @abstractmethod
    def graph(self) -> object:
        """What it knows, for a user to see."""

    @abstractmethod
    def hear_reset(self, obs: Observation, info: Record) -> None: ...

    @abstractmethod
    def hear_step(
        self, obs: Observation, reward: float, terminated: bool, info: Record, success: bool | None
    ) -> None: ...

    @abstractmethod
    def planner(self, planner: Planner) -> Planner:
        """What plans in the place of the run's own."""

    @abstractmethod
    def frozen(self) -> Route:
        """For envs whose steps must teach it nothing."""


@runtime_checkable
class Route(Protocol):
    """A way to an abstraction, which any number of envs and runs can share.

    One whose `bind` plays the env or asks a model says so with `costly = True`. Its abstraction
    keeps what that found as `learned`, in plain values, and `restore(env, learned)` makes it again.
    """

    def bind(self, env: gym.Env, seed: int) -> Abstraction: ...


RouteSpec = Route | str | None
"""What `abstraction=` takes: a route, "module:attribute", or None for the env's own."""


SuccessSpec = Callable[[Observation, float, bool, dict[str, Any]], object] | str | None
"""What `success=` takes: a function, its name as "module:attribute", or an `info` key."""


class GoalTest(ABC):
    """Tells from one live env's state, and never from its reward, whether its task is done.

    Attributes:
        source: What a run records as the source of its success.
        always_knows: False if `reached` can give None.
    """

    source: str
    always_knows = True

    def reset(self, obs: Observation) -> None:  # noqa: B027
        """An episode starts with `obs`."""

    @abstractmethod
    def reached(self, obs: Observation, terminated: bool) -> bool | None: ...


class PlanProgress(NamedTuple):
    """How far an episode got: at its furthest, it had `done` the first so many `subgoals`."""

    subgoals: tuple[str, ...]
    done: int


class Potential(NotebookDisplay, ABC):
    """Φ for one episode. It sees each state of the episode once, in order.

    One that leads only as far as is known has `exploring` above 0, and up to 1. That says how much
    the agent should try actions at random.
    """

    family: str
    exploring = 0.0

    @abstractmethod
    def measure(self, state: State) -> tuple[float, str | None]:
        """Φ of `state`, and the first sub-goal that is still to do."""

    @abstractmethod
    def signal(self, state: State) -> np.ndarray:
        """For `subgoal_obs`: the sub-goal of the state last measured, as `SIGNAL_SIZE` numbers."""

    def watch(self, state: State, value: float, action: Action, won: bool) -> None:
        """Hears of each step, to warn if Φ gives no guidance. `state` is None at an ending."""

    def progress(self) -> PlanProgress | None:
        """Over the states that it has measured, if it can tell."""
        return None

    @abstractmethod
    def landscape(self) -> np.ndarray | dict[State, tuple[float, str | None]]:
        """For its picture: Φ by x and y, or else Φ and the next step of some states."""


Bonus = Callable[[State, Action, float], float]
"""From the state after a step (None after an ending), the action and the reward: what to add."""
