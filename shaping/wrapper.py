"""The wrapper that plans at each reset and shapes each step."""

from __future__ import annotations

from typing import Any, NamedTuple, SupportsFloat, Unpack

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.utils import RecordConstructorArgs

from llmguide.abstractions.binding import abstraction_of, route_for
from llmguide.core import (
    Action,
    Bonus,
    InputError,
    Learning,
    Observation,
    PlanProgress,
    PlanResult,
    Potential,
    Problem,
    Route,
    State,
)
from llmguide.env_options import GAMMA, POTENTIALS, ShapingKeywords, ShapingOptions
from llmguide.family import family_named
from llmguide.masks import KEY, METHOD
from llmguide.options import takes
from llmguide.planners.factory import PlannerSpec
from llmguide.planners.guide import Guide, as_guide
from llmguide.shaping.goal_envs import goal_methods
from llmguide.shaping.handover import RewardLayer
from llmguide.shaping.masking import AbstractionMasks, OwnMasks, check_route
from llmguide.shaping.potentials import SIGNAL_SIZE, shaping_reward
from llmguide.shaping.recall import Recall
from llmguide.shaping.restarts import autoresets, check_going_on
from llmguide.shaping.signals import OF_THE_PLAN, InfoLoggingTaskReturn, reset_signals, step_signals
from llmguide.step_values import finite_reward, plain_action
from llmguide.success import SuccessTest
from llmguide.wrappers import wrappers_of


class Reading(NamedTuple):
    """What a potential says of one state. The defaults stand for an ending, or for no plan."""

    state: State = None
    value: float = 0.0
    subgoal: str | None = None
    signal: np.ndarray | None = None


def space_with_subgoal(inner: gym.Space) -> spaces.Dict:
    parts = dict(inner) if isinstance(inner, spaces.Dict) else {"observation": inner}
    return spaces.Dict({**parts, "subgoal": spaces.Box(0, 1, (SIGNAL_SIZE,), np.float32)})


def with_subgoal(inner: gym.Space, obs: Observation, signal: np.ndarray) -> Observation:
    return {**(obs if isinstance(inner, spaces.Dict) else {"observation": obs}), "subgoal": signal}


def check_places(*arguments: object) -> None:
    if any(isinstance(each, Route) for each in arguments):
        raise InputError("Pass the abstraction by name, as abstraction=...")


def set_goal(env: gym.Env, goal: str | None) -> None:
    """Give `env` its task, if one is named."""
    if goal is not None:
        if not hasattr(env.unwrapped, "choose_goal"):
            raise InputError(f"This env sets its own goal, so leave out goal={goal!r}.")
        env.unwrapped.choose_goal(goal)


def shaped_layer(env: gym.Env) -> ShapedEnv | None:
    """The outermost layer of `env` that `wrap` made."""
    while isinstance(env, gym.Wrapper) and not isinstance(env, ShapedEnv):
        env = env.env
    return env if isinstance(env, ShapedEnv) else None


@takes(ShapingOptions)
class ShapedEnv(RewardLayer, RecordConstructorArgs):
    """What `wrap` returns for one env.

    Args:
        env: As in `wrap`.
        planner: As in `wrap`.
        **options: As in `wrap`.

    Attributes:
        action_masks: The function that sb3-contrib calls for the legal actions. An env that turns
            out at a reset to have no masks loses it.
        last_plan: This episode's `PlanResult`.
        potential: This episode's Φ, which a notebook shows as a heat map.
        planning: Counts of `episodes`, of `unplanned` ones, and of plans by `sources`, and the
            model's `cost`.
    """

    def __init__(
        self,
        env: gym.Env,
        planner: PlannerSpec | Guide,
        gamma: float = GAMMA,
        **options: Unpack[ShapingKeywords],
    ) -> None:
        RecordConstructorArgs.__init__(
            self, planner=planner, gamma=gamma, **options, _disable_deepcopy=True
        )
        if not isinstance(env, gym.Env):
            raise InputError(
                f"wrap takes one gymnasium env, as from gym.make(id), or a gymnasium vector env, "
                f"not {env!r}. For an id use llmguide.make. For one of SB3's vector envs, wrap "
                "each env, as make_vec_env(..., wrapper_class=llmguide.wrap) does."
            )
        check_places(planner, gamma)
        gym.Wrapper.__init__(self, env)
        self._options = chosen = ShapingOptions.of({**options, "gamma": gamma})
        set_goal(env, chosen.goal)
        self._guide = as_guide(planner, chosen.max_unplanned)
        self._gamma = chosen.gamma
        self._success = SuccessTest(env, chosen.success, route_for(env, chosen.abstraction))
        self.last_plan: PlanResult | None = None
        self.state: State = None
        self._autoresets, self._ended = autoresets(env), False
        self.potential: Potential | None = None
        self._last_potential: Potential | None = None
        self._bonus: Bonus | None = None
        self._learning: Learning | None = None
        self._credited = self._task_return = 0.0
        if chosen.masks == "abstraction":
            check_route(env, chosen.abstraction)
        if self._guide is not None:
            if env.has_wrapper_attr("shaping_gamma"):
                raise InputError("This env is shaped already. Wrap it once, or use planner=None.")
            self.abstraction = abstraction_of(env, chosen.abstraction, 0, chosen.success)
            self._family = family_named(self.abstraction.family)
            self._family.check_shaping(chosen.shaping)
            self._guide.charge(self.abstraction)
            self._learning = self.abstraction if isinstance(self.abstraction, Learning) else None
            self.shaping_gamma, self.planning = chosen.gamma, self._guide.stats
            if chosen.shaping == "medic":
                self.policy_invariant = False
        elif chosen.subgoal_obs:
            raise InputError("subgoal_obs needs a planner. Name one, such as 'search'.")
        self.action_masks = self._masks = self._chosen_masks()
        if chosen.subgoal_obs:
            self.observation_space = space_with_subgoal(env.observation_space)
        self._recall = Recall(self.abstraction if self._guide else None, chosen)
        adds = self._guide is not None and chosen.shaping != "none"
        vars(self).update(self._recall.methods() | goal_methods(env, adds))

    def _chosen_masks(self) -> OwnMasks | AbstractionMasks:
        if self._options.masks == "env":
            return OwnMasks(self.env)
        if self._guide is None:
            self.abstraction = abstraction_of(self.env, self._options.abstraction)
        self.masked_by_abstraction = True
        return AbstractionMasks(self.action_space, self.abstraction)

    def time_out(self) -> bool:
        """Let the env's own `TimeLimit` run out at the next step. False if it has none.

        Every wrapper then sees an ordinary time-out, so no monitor misses the episode.
        """
        limits = [each for each in wrappers_of(self) if isinstance(each, gym.wrappers.TimeLimit)]
        for limit in limits:
            limit._elapsed_steps = limit._max_episode_steps  # type: ignore[assignment]
        return bool(limits)

    def potential_exploring(self) -> float:
        return 0.0 if self.potential is None else self.potential.exploring

    def last_progress(self) -> PlanProgress | None:
        """Of the episode that the last reset ended, if it had a plan."""
        return None if self._last_potential is None else self._last_potential.progress()

    def hand_over(self, gamma: float | None) -> bool:
        """From now on the shaping has the learner's γ, or with None its own again."""
        self._options = self._options.model_copy(
            update={"gamma": self._gamma if gamma is None else gamma}
        )
        adds = self._guide is not None and self._options.shaping != "none"
        if (
            gamma is not None
            and self._guide is not None
            and self._options.repair
            and self._options.shaping in POTENTIALS
        ):
            self._family.start_repairs(self.abstraction, self._guide)
        return super().hand_over(gamma) or adds

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        with self._recall.env_moving(self.potential):
            obs, info = self.env.reset(seed=seed, options=options)
        problem = self._ground(obs, info)
        result = self._guide.plan_episode(problem) if self._guide and problem is not None else None
        return self._begin(obs, info, result)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        if self._ended and self._autoresets:
            obs, info = self.reset()
            return obs, 0.0, False, False, info
        action = plain_action(action, self.action_space)
        with self._recall.env_moving(self.potential):
            obs, reward, terminated, truncated, info = self.env.step(action)
        obs, info = self._advance(action, obs, reward, terminated, truncated, info)
        return obs, self._returned(info["llmguide"]), terminated, truncated, info

    def _ground(self, obs: Observation, info: dict[str, Any]) -> Problem | None:
        """Forget the last episode, and read the new one's problem, if there is a planner."""
        self._last_potential, self.potential, self._bonus = self.potential, None, None
        self._ended = False
        self._task_return = 0.0
        self._success.reset(obs)
        if self._guide is None:
            return None
        if self._learning is not None:
            self._learning.hear_reset(obs, info)
        self.problem = self.abstraction.ground(obs)
        return self.problem

    def _begin(
        self, obs: Observation, info: dict[str, Any], result: PlanResult | None
    ) -> tuple[Observation, dict[str, Any]]:
        """Take up that problem's plan. Gives the observation and the `info` to hand on."""
        self.last_plan, steps, source = result, None, None
        if result is not None:
            self.problem = self.problem if result.problem is None else result.problem
            self._recall.start(obs, self.problem, result.plan)
        if result is not None and result.plan is not None:
            steps, source = result.plan.steps, result.origin
            episode = self.abstraction, self.problem, result.plan
            self.potential = self._family.potential(*episode, self._options)
            if self._options.shaping == "medic":
                self._bonus = self._family.bonus(*episode)
        self._masks.start(obs, info := dict(info), self.problem if self._guide else None)
        if self._masks.relays_info and KEY not in info and vars(self).get(METHOD) is self._masks:
            del self.action_masks
        obs, self._credited, subgoal = self._read(obs, False)
        own = self._over_inner(info, reset_signals(self._credited, subgoal, steps, source))
        return obs, {**info, "llmguide": own}

    def _advance(
        self,
        action: Action,
        obs: Observation,
        reward: SupportsFloat,
        terminated: bool,
        truncated: bool,
        info: dict[str, Any],
    ) -> tuple[Observation, dict[str, Any]]:
        """Shape a step that the env has taken. Gives the same as `_begin`."""
        self._note_ending(terminated or truncated)
        reward, paid = self._rewards_inside(finite_reward(reward), info)
        outcome = self._success(obs, reward, terminated, truncated, info)
        if self._learning is not None:
            self._learning.hear_step(obs, reward, terminated, info, outcome.success)
        obs, potential, subgoal = self._read(obs, terminated)
        if self._bonus is not None:
            shaping = self._bonus(self.state, action, reward)
        elif self.potential is not None:
            shaping = shaping_reward(self._options.gamma, self._credited, potential)
        else:
            shaping = 0.0
        if self.potential is not None:
            self.potential.watch(self.state, potential, action, bool(outcome.success))
        self._credited = potential
        self._task_return += reward
        own = step_signals(
            reward, self._task_return, paid + shaping, outcome, shaping, potential, subgoal
        )
        info = InfoLoggingTaskReturn(info, llmguide=self._over_inner(info, own))
        self._mask(self.inner_obs, info, terminated)
        return obs, info

    def _mask(self, obs: Observation, info: dict[str, Any], terminated: bool) -> None:
        self._masks.step(obs, info, terminated)

    def _over_inner(self, info: dict[str, Any], own: dict[str, object]) -> dict[str, object]:
        """With no planner here, what an inner layer says of its plan stands."""
        own |= self._recall.note(self.inner_obs)
        if (inner := info.get("llmguide")) is None:
            return own
        planned = {} if self._guide else {name: inner[name] for name in inner.keys() & OF_THE_PLAN}
        return {**inner, **own, **planned}

    def _note_ending(self, ended: bool) -> None:
        if self._ended and not ended:
            if self._guide is not None:
                check_going_on(self.env)
            self._task_return = 0.0
        self._ended = ended

    def _read(self, obs: Observation, terminated: bool) -> tuple[Observation, float, str | None]:
        """The observation to hand on, Φ and the sub-goal. Φ is zero after a true ending only."""
        self.inner_obs = obs
        self.state, value, subgoal, signal = Reading() if terminated else self._measure(obs)
        if self._options.subgoal_obs:
            signal = np.zeros(SIGNAL_SIZE, np.float32) if signal is None else signal
            obs = with_subgoal(self.env.observation_space, obs, signal)
        return obs, value, subgoal

    def _measure(self, obs: Observation) -> Reading:
        if self.potential is None:
            return Reading()
        state = self.abstraction.observe(obs)
        value, subgoal = self.potential.measure(state)
        signal = self.potential.signal(state) if self._options.subgoal_obs else None
        pays = self._options.shaping in POTENTIALS
        return Reading(state, value if pays else 0.0, subgoal, signal)
