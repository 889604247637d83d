"""One env of a vector env, and its shaping. Both lie in the process that has the simulator."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, SupportsFloat

import gymnasium as gym

from llmguide.abstractions.binding import abstraction_of, route_for
from llmguide.core import Abstraction, Action, InputError, Observation, PlanResult, Problem, Route
from llmguide.env_options import ShapingOptions
from llmguide.masks import KEY
from llmguide.planners.guide import Guide, PlanningStats
from llmguide.shaping.masking import check_route
from llmguide.shaping.wrapper import Reading, ShapedEnv, set_goal
from llmguide.step_values import plain_action


class Step(NamedTuple):
    """One env's part of a step, as it comes through the vector wrappers inside `wrap`."""

    action: Action
    obs: Observation
    reward: float
    terminated: bool
    truncated: bool
    info: dict[str, Any]


class ObsAndInfo(NamedTuple):
    obs: Observation
    info: dict[str, Any]


class Shaped(NamedTuple):
    """`own` is for `info["llmguide"]`, `signal` for `subgoal_obs`, and `mask` for `masks`."""

    own: dict[str, Any]
    signal: Any
    mask: Any


class Heard(NamedTuple):
    """`problem` is that of an episode which `began`, if there is a planner."""

    shaped: Shaped | None
    began: bool
    problem: Problem | None


class Member(gym.Wrapper):
    """Shapes steps that the vector env has taken. This one has no simulator to read.

    Args:
        env: The env itself, or a stand-in.
        space: That of one env's observations, as the vector wrappers inside `wrap` leave them.
    """

    def __init__(self, env: gym.Env, space: gym.Space) -> None:
        super().__init__(env)
        self.observation_space = space
        self._shaping: _Shaping | None = None

    def costly_route(self, options: ShapingOptions) -> Route | None:
        """The route to its abstraction, if that takes play or a model, and so is taken once."""
        if options.masks == "abstraction":
            check_route(self, options.abstraction)
        route = route_for(self, options.abstraction)
        return route if getattr(route, "costly", False) else None

    def learn(self, options: ShapingOptions) -> Abstraction:
        set_goal(self, options.goal)
        return abstraction_of(self, options.abstraction, 0, options.success)

    def equip(self, options: ShapingOptions, planned: bool, twin: Member | None = None) -> None:
        """With the same route as `twin`, it shares what the twin's abstraction has found."""
        given = options.abstraction
        if planned and twin and twin._shaping and route_for(twin, given) is route_for(self, given):
            made = twin._shaping.abstraction
            if isinstance(made, Route) and type(twin.unwrapped) is type(self.unwrapped):
                options = options.model_copy(update={"abstraction": made})
        guide = _PlannedElsewhere() if planned else None
        self._shaping = _Shaping(self, guide, **dict(options))

    def hear(self, step: Step | None, start: ObsAndInfo | None) -> Heard:
        """Shape `step`. If an episode then began, read its problem, and wait for `begin`."""
        assert self._shaping is not None
        shaped = self._shaping.advance(step) if step else None
        return Heard(shaped, start is not None, self._shaping.ground(start) if start else None)

    def begin(self, result: PlanResult | None) -> Shaped:
        assert self._shaping is not None
        return self._shaping.begin(result)


class TappedMember(Member):
    """For an env that is its own object. It hears each `step` and `reset` that the env is given.

    A worker process lets no wrapper be put around its env. So the env's two methods are pointed
    here instead, and lead back to the env's own.
    """

    def __init__(self, env: gym.Env, space: gym.Space) -> None:
        super().__init__(env, space)
        self._tapped, self._inside = env, False
        self._earlier = {name: vars(env).get(name) for name in ("step", "reset")}
        vars(env).update(step=self.step, reset=self.reset)
        # Since the last `hear`:
        self._last: Step | None = None
        self._was_reset = False

    def step(self, action: Action) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        if self._inside:
            return self._own("step", action)
        action = plain_action(action, self.action_space)
        result = self._through(self.env.step, action)
        self._last = Step(action, *result)
        return result

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        if self._inside:
            return self._own("reset", **arguments)
        if self._shaping and self._last and not self._was_reset:
            self._shaping.read_early(self._last)
        self._was_reset = True
        if "reset_mask" in (options := arguments.get("options") or {}):
            arguments["options"] = {k: v for k, v in options.items() if k != "reset_mask"}
        return self._through(self.env.reset, **arguments)

    def hear(self, step: Step | None, start: ObsAndInfo | None) -> Heard:
        last, was_reset = self._last, self._was_reset
        self._last, self._was_reset = None, False
        if step and was_reset and not (last or start):
            # With no shared memory, AsyncVectorEnv auto-resets an env that was since reset by hand.
            return super().hear(None, ObsAndInfo(step.obs, step.info))
        if start and not was_reset:
            raise InputError(
                "A vector wrapper inside wrap ended an episode, and its env was not reset. Put a "
                "wrapper that ends episodes around each env, and not around the vector env."
            )
        if was_reset and not start:
            raise InputError(
                "An env was reset in the middle of an episode, where wrap could not see it, so the "
                "shaping would run on into the next episode. Reset only the env that wrap "
                "returned. Put a wrapper that repeats actions around each env."
            )
        return super().hear(step._replace(action=last.action) if step and last else step, start)

    def _through(self, method: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        """An abstraction may have put a layer under this one, which must see the call too."""
        self._inside = True
        try:
            return method(*arguments, **keywords)
        finally:
            self._inside = False

    def _own(self, name: str, *arguments: Any, **keywords: Any) -> Any:
        if earlier := self._earlier[name]:
            return earlier(*arguments, **keywords)
        return getattr(type(self._tapped), name)(self._tapped, *arguments, **keywords)


class _Shaping(ShapedEnv):
    """It is told of each reset and step, and takes none itself."""

    _start: ObsAndInfo | None = None
    _early: tuple[Reading, dict[str, Any]] | None = None

    def ground(self, start: ObsAndInfo) -> Problem | None:
        self._start, self._early = start, None
        return self._ground(*start)

    def begin(self, result: PlanResult | None) -> Shaped:
        assert self._start is not None
        return self._shaped(*self._begin(*self._start, result))

    def advance(self, step: Step) -> Shaped:
        return self._shaped(*self._advance(*step))

    def read_early(self, last: Step) -> None:
        """The simulator is about to be reset, and `advance` has yet to hear of its last step."""
        if self._start is None:
            return
        self._success.read_early(last.obs, last.terminated)
        if not getattr(vars(self).get("abstraction"), "reads_observations", False):
            self._mask(last.obs, masks := dict[str, Any](), last.terminated)
            self._early = Reading() if last.terminated else self._measure(last.obs), masks

    def _measure(self, obs: Observation) -> Reading:
        return self._early[0] if self._early else super()._measure(obs)

    def _mask(self, obs: Observation, info: dict[str, Any], terminated: bool) -> None:
        if self._early:
            info.update(self._early[1])
        else:
            super()._mask(obs, info, terminated)

    def _shaped(self, obs: Observation, info: dict[str, Any]) -> Shaped:
        signal = obs["subgoal"] if self._options.subgoal_obs else None
        mask = info[KEY] if self._options.masks == "abstraction" else None
        return Shaped(info["llmguide"], signal, mask)


class _PlannedElsewhere(Guide):
    """The vector env has the one planner, and gives `begin` its plans."""

    def __init__(self) -> None:
        self.stats = PlanningStats()

    def charge(self, abstraction: Abstraction) -> None:
        pass
