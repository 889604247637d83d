"""An env as named skills that can be tried, which SayCan and LID choose among."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

import gymnasium as gym

from llmguide import registry
from llmguide.abstractions.binding import abstraction_of, route_for
from llmguide.abstractions.episodes import LONGEST_EPISODE
from llmguide.core import (
    Abstraction,
    Action,
    InputError,
    Observation,
    Plan,
    Proposing,
    Refinable,
    RouteSpec,
    State,
    Violation,
    Wording,
)
from llmguide.roles.captions import Caption, Narrator, call, check_env
from llmguide.roles.clocks import Clocks
from llmguide.shaping.wrapper import shaped_layer
from llmguide.success import SuccessTest

SkillTable = Mapping[str, Any]
"""By name: an action, a list of them, or a function from `(obs, info)` to an action or None."""


class Skills(ABC):
    wording: Wording | None = None

    def __init__(self, env: gym.Env) -> None:
        check_env(env)
        self.env, self._shaped = env, shaped_layer(env)
        self._test = SuccessTest(env, None, route_for(env, None))

    def reset(self, seed: int) -> None:
        self.obs, self.info = self.env.reset(seed=seed)
        self._test.reset(self.own_obs)
        self.over = False
        self.success: bool | None = False

    @abstractmethod
    def situation(self) -> str: ...

    @abstractmethod
    def states(self) -> Sequence[Hashable]:
        """The episode's first, and the one after each try. Two are equal if nothing has changed."""

    @abstractmethod
    def names(self) -> Sequence[str]:
        """Those that are possible here, among others that are not."""

    @abstractmethod
    def attempt(self, name: str) -> bool:
        """Try a skill in the env, and say whether it worked."""

    def _take(self, actions: Iterable[Action]) -> bool:
        """Gives whether there was any."""
        taken = False
        for _, action in zip(range(LONGEST_EPISODE), actions, strict=False):
            taken = True
            self.obs, reward, terminated, truncated, self.info = self.env.step(action)
            outcome = self._test(self.own_obs, float(reward), terminated, truncated, self.info)
            self.over, self.success = terminated or truncated, outcome.success
            if self.over:
                break
        return taken

    @property
    def own_obs(self) -> Observation:
        return self._shaped.inner_obs if self._shaped else self.obs


class ListedSkills(Skills):
    """A skill has worked if it changed the caption, clocks aside, or ended in success."""

    def __init__(self, env: gym.Env, table: SkillTable, caption: Caption | None) -> None:
        super().__init__(env)
        if not (isinstance(table, Mapping) and table and all(isinstance(n, str) for n in table)):
            raise InputError(f'skills must be a dict such as {{"go left": 0}}, not {table!r}.')
        self._table, self._narrator = table, Narrator(env, caption)
        self._clocks = Clocks(table)

    def reset(self, seed: int) -> None:
        super().reset(seed)
        self._captions = [self._caption()]

    def situation(self) -> str:
        return self._captions[-1]

    def states(self) -> Sequence[Hashable]:
        return list(map(self._clocks.timeless, self._captions))

    def names(self) -> Sequence[str]:
        return list(self._table)

    def attempt(self, name: str) -> bool:
        before, skill = self.situation(), self._table[name]
        listed = skill if isinstance(skill, list) else [skill]
        taken = self._take(self._acting(skill) if callable(skill) else listed)
        self._captions.append(after := self._caption())
        if taken:
            self._clocks.note(before, name, after)
        return self.success or self._clocks.timeless(after) != self._clocks.timeless(before)

    def _caption(self) -> str:
        self._narrator.start(self.obs, self.info)
        return self._narrator.situation

    def _acting(self, skill: Callable[..., Action]) -> Iterable[Action]:
        while (action := call("skill", skill, self.own_obs, self.info)) is not None:
            yield action


class AbstractSkills(Skills):
    """An abstraction's steps. Each runs blind, and has worked if it ends as the critic says."""

    def __init__(self, env: gym.Env, reader: Abstraction, caption: Caption | None) -> None:
        super().__init__(env)
        self._reader = reader
        self._narrator = caption and Narrator(env, caption)

    def reset(self, seed: int) -> None:
        super().reset(seed)
        self.problem: Any = self._reader.ground(self.own_obs)
        self.state: State = self.problem.initial
        self._states = [self.state]
        if not self._narrator:
            self.wording = getattr(self.env.unwrapped, "wording", self.problem.wording)
        if not isinstance(self.problem, Refinable):
            raise InputError(
                "This abstraction's steps are not tied to the env's actions. Give it actions=, or "
                "pass skills= and caption=."
            )

    def situation(self) -> str:
        if not self._narrator:
            return self.problem.describe(self.state)
        self._narrator.start(self.obs, self.info)
        return self._narrator.situation

    def states(self) -> Sequence[Hashable]:
        return self._states

    def names(self) -> Sequence[str]:
        problem = self.problem
        if isinstance(problem, Proposing):
            return problem.candidates(self.state)
        every = getattr(getattr(problem, "graph", None), "actions", None)
        return list(every or problem.actions(self.state))

    def legal(self, name: str) -> bool:
        return not isinstance(self.problem.apply(self.state, name), Violation)

    def attempt(self, name: str) -> bool:
        worked = self._carry_out(name)
        self._states.append(self.state)
        return worked

    def _carry_out(self, name: str) -> bool:
        expected = self.problem.apply(self.state, name)
        self._take(self.problem.refine(Plan((name,))))
        if not self.over:
            self.state = self._reader.observe(self.own_obs).state
        return self.success or (not self.over and self.state == expected)


def skills_of(
    env: gym.Env, skills: SkillTable | None, caption: Caption | None, abstraction: RouteSpec
) -> Skills:
    if skills is not None:
        if abstraction is not None:
            raise InputError("Pass skills= or abstraction=, not both.")
        return ListedSkills(env, skills, caption)
    check_env(env)
    try:
        reader = abstraction_of(env, abstraction)
    except InputError:
        if abstraction is not None:
            raise
        raise InputError(
            f"llmguide knows no skills for {type(env.unwrapped).__name__}. Pass skills=, a "
            "dict from names to actions, with caption=. Or pass abstraction=."
        ) from None
    return registry.load(registry.SKILLS.get(reader.family, AbstractSkills))(env, reader, caption)
