"""The wrapper that plans at each reset and shapes each step."""

from __future__ import annotations

from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.utils import RecordConstructorArgs

from llmguide.abstractions import RouteSpec, abstraction_of
from llmguide.abstractions.crafter.reader import CrafterAbstraction
from llmguide.abstractions.grid.quiet import quiet
from llmguide.arguments import number, one_of, set_goal
from llmguide.core import InputError, PlanResult, Route, succeeded
from llmguide.models import DEFAULT_MODEL
from llmguide.planners.factory import PlannerSpec, as_planner
from llmguide.shaping.guidance import Bonus, check_shaping
from llmguide.shaping.guide import Guide
from llmguide.shaping.potentials import SIGNAL_SIZE, shaping_reward
from llmguide.shaping.signals import StepInfo, reset_signals, step_signals

POTENTIALS = ("dense", "subgoals", "map")
SHAPINGS = (*POTENTIALS, "medic", "none")


def wrap(
    env: gym.Env,
    planner: PlannerSpec = DEFAULT_MODEL,
    gamma: float = 0.99,
    *,
    abstraction: RouteSpec = None,
    goal: str | None = None,
    shaping: str = "dense",
    subgoal_obs: bool = False,
    max_unplanned: float = 0.0,
) -> ShapedEnv:
    """`env`, with a plan made at each reset and γΦ(s′) − Φ(s) added to each reward.

    Args:
        planner: `hf:<model or folder>`, `openai:<model>`, `replay:<file>`, `search`, `uniform`,
            an object from `make_planner`, or None for no shaping.
        gamma: The learner's final discount.
        abstraction: For an env that llmguide cannot read by itself: a route from
            `llmguide.abstractions`, or its name as "module:attribute".
        goal: For Crafter: one achievement as a sparse goal, which becomes `env`'s task.
        shaping: "dense" or "subgoals", which are potentials, or "medic", a bonus for matching the
            plan that can change the optimal policy. "none" plans, and leaves the reward alone.
            On Crafter, "dense" reads only what the agent has seen, and "map" the whole map.
        subgoal_obs: Add the current sub-goal to the observation. The policy then needs a planner.
        max_unplanned: The share of episodes that may run unshaped for want of a plan. Past it,
            `reset` raises `NoPlanError`.
    """
    return ShapedEnv(env, planner, gamma, shaping, subgoal_obs, max_unplanned, abstraction, goal)


def check_places(*arguments: Any) -> None:
    if any(isinstance(each, Route) for each in arguments):
        raise InputError("Pass the abstraction by name, as abstraction=...")


def as_guide(planner: PlannerSpec | Guide, max_unplanned: float) -> Guide | None:
    if isinstance(planner, Guide):
        return planner
    built = as_planner(planner)
    return None if built is None else Guide(built, max_unplanned)


class ShapedEnv(gym.Wrapper, RecordConstructorArgs):
    """What `wrap` returns.

    Attributes:
        last_plan: This episode's `PlanResult`.
        potential: This episode's Φ, which a notebook shows as a heat map.
        planning: Counts of `episodes`, of `unplanned` ones, and of plans by `sources`, and the
            model's `cost`.
    """

    def __init__(
        self,
        env: gym.Env,
        planner: PlannerSpec | Guide,
        gamma: float,
        shaping: str,
        subgoal_obs: bool,
        max_unplanned: float,
        abstraction: RouteSpec = None,
        goal: str | None = None,
    ) -> None:
        RecordConstructorArgs.__init__(
            self,
            planner=planner,
            gamma=gamma,
            shaping=shaping,
            subgoal_obs=subgoal_obs,
            max_unplanned=max_unplanned,
            abstraction=abstraction,
            goal=goal,
            _disable_deepcopy=True,
        )
        if not isinstance(env, gym.Env):
            raise InputError(
                f"wrap takes one gymnasium env, as from gym.make(id), not {env!r}. For an id use "
                "llmguide.make. For a vector env wrap each of its envs, as SB3's "
                "make_vec_env(..., wrapper_class=llmguide.wrap, wrapper_kwargs=...) does."
            )
        check_places(planner, gamma)
        gym.Wrapper.__init__(self, env)
        set_goal(env, goal)
        self._guide = as_guide(planner, max_unplanned)
        self._shaping = one_of("shaping", shaping, SHAPINGS)
        self._gamma = number("gamma", gamma, 0.01, 1)
        self.last_plan: PlanResult | None = None
        self.state: Any = None
        self.potential: Any = None
        self._bonus: Bonus | None = None
        self._credited = self._task_return = self._task_reward = 0.0
        self._subgoal_obs = subgoal_obs
        if self._guide is not None:
            if env.has_wrapper_attr("shaping_gamma"):
                raise InputError("This env is shaped already. Wrap it once, or use planner=None.")
            self.abstraction = abstraction_of(env, abstraction)
            check_shaping(self._shaping, isinstance(self.abstraction, CrafterAbstraction))
            self._guide.charge(self.abstraction)
            self.shaping_gamma, self.planning = self._gamma, self._guide.stats
        elif subgoal_obs:
            raise InputError("subgoal_obs needs a planner. Name one, such as 'search'.")
        if subgoal_obs:
            inner = env.observation_space
            parts = dict(inner) if isinstance(inner, spaces.Dict) else {"observation": inner}
            signal = spaces.Box(0, 1, (SIGNAL_SIZE,), np.float32)
            self.observation_space = spaces.Dict({**parts, "subgoal": signal})

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        with quiet():
            obs, info = self.env.reset(seed=seed, options=options)
        self.potential = self._bonus = None
        self._task_return = self._task_reward = 0.0
        steps, source = None, None
        if self._guide is not None:
            self.problem = problem = self.abstraction.ground(obs)
            self.last_plan = result = self._guide.plan(problem)
            self._guide.count(1, result.plan is None)
            if result.plan is not None:
                steps, source = result.plan.steps, result.origin
                self.potential, self._bonus = self._guide.guidance.of(
                    self.abstraction, problem, result.plan, self._gamma, self._shaping
                )
        obs, self._credited, subgoal = self._read(obs, False)
        return obs, {**info, "llmguide": reset_signals(self._credited, subgoal, steps, source)}

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        reward = float(reward)
        obs, potential, subgoal = self._read(obs, terminated)
        if self._bonus is not None:
            shaping = self._bonus(self.state, action, reward)
        elif self.potential is not None:
            shaping = shaping_reward(self._gamma, self._credited, potential)
        else:
            shaping = 0.0
        success = succeeded(terminated, reward, self._task_reward, info)
        self._credited, self._task_reward = potential, reward
        self._task_return += reward
        own = step_signals(reward, self._task_return, success, shaping, potential, subgoal)
        return obs, reward + shaping, terminated, truncated, StepInfo(info, llmguide=own)

    def _read(self, obs: Any, terminated: bool) -> tuple[Any, float, str | None]:
        """The observation to hand on, Φ and the sub-goal. Φ is zero after a true ending only."""
        value, subgoal, signal = 0.0, None, None
        self.state, self.inner_obs = None, obs
        if self.potential is not None and not terminated:
            self.state = self.abstraction.observe(obs)
            value, subgoal = self.potential.measure(self.state)
            if self._shaping not in POTENTIALS:
                value = 0.0
            if self._subgoal_obs:
                signal = self.potential.signal(self.state)
        if self._subgoal_obs:
            merged = isinstance(self.env.observation_space, spaces.Dict)
            signal = np.zeros(SIGNAL_SIZE, np.float32) if signal is None else signal
            obs = {**(obs if merged else {"observation": obs}), "subgoal": signal}
        return obs, value, subgoal
