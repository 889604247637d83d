"""The wrapper that tells each env's shaping what a vector env did, in each auto-reset mode."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Unpack

import numpy as np
from gymnasium.vector import AutoresetMode, VectorActionWrapper, VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space, iterate
from gymnasium.wrappers.vector import RecordEpisodeStatistics

from llmguide.core import Abstraction, Action, InputError, Observation, PlanResult, Route
from llmguide.env_options import GAMMA, ShapingKeywords, ShapingOptions
from llmguide.options import takes
from llmguide.planners.factory import PlannerSpec
from llmguide.planners.guide import as_guide
from llmguide.shaping.observation_keys import observation_key
from llmguide.shaping.potentials import SIGNAL_SIZE
from llmguide.shaping.vector.infos import as_one_dict, in_form_of, info_of, mask_of, with_shaping
from llmguide.shaping.vector.member import Heard, ObsAndInfo, Shaped, Step
from llmguide.shaping.vector.members import members_of
from llmguide.shaping.vector.monitors import InfosLoggingTaskReturns, for_monitors
from llmguide.shaping.vector.outside import (
    calling_wrappers,
    convertible,
    layers_of,
    refuse_reward_wrappers,
)
from llmguide.shaping.vector.play import FirstEnv
from llmguide.shaping.wrapper import check_places, space_with_subgoal, with_subgoal


@takes(ShapingOptions)
class ShapedVectorEnv(VectorWrapper):
    """What `wrap` returns for a gymnasium vector env.

    Args:
        env: As in `wrap`.
        planner: As in `wrap`.
        **options: As in `wrap`.

    Attributes:
        last_plans: For each env, the `PlanResult` of its present episode.
        planning: As in `ShapedEnv`, for all the envs together.
        abstraction: The one that they share, if it is learned.
    """

    def __init__(
        self,
        env: VectorEnv,
        planner: PlannerSpec,
        gamma: float = GAMMA,
        **options: Unpack[ShapingKeywords],
    ) -> None:
        check_places(planner, gamma)
        super().__init__(env)
        self._options = chosen = ShapingOptions.of({**options, "gamma": gamma})
        self._guide = guide = as_guide(planner, chosen.max_unplanned)
        if guide and any(hasattr(layer, "shaping_gamma") for layer in layers_of(env)):
            raise InputError("This env is shaped already. Wrap it once, or use planner=None.")
        remapped = any(isinstance(layer, VectorActionWrapper) for layer in layers_of(env))
        if remapped and chosen.masks == "abstraction":
            raise InputError(
                "A vector wrapper inside wrap changes the actions, so the abstraction's masks "
                "would name the wrong ones. Put that wrapper around each env."
            )
        self._mode, self._members = _mode_of(env), members_of(env)
        self.last_plans: list[PlanResult | None] = [None] * env.num_envs
        self._playing, self._ended = np.zeros((2, env.num_envs), bool)
        self._signals = np.zeros((env.num_envs, SIGNAL_SIZE), np.float32)
        self._last_obs: list[Observation] = []
        if guide is not None:
            if route := self._members.ask("costly_route", {0: (chosen,)})[0]:
                guide.charge(learned := self._learn(route))
                self.abstraction = learned
                if isinstance(learned, Route):
                    chosen = chosen.model_copy(update={"abstraction": learned})
            self.shaping_gamma, self.planning = chosen.gamma, guide.stats
        self._members.equip(chosen, guide is not None)
        if chosen.subgoal_obs:
            self.single_observation_space = space_with_subgoal(env.single_observation_space)
            self.observation_space = batch_space(self.single_observation_space, env.num_envs)

    def _learn(self, route: Route) -> Abstraction:
        """In the first env alone, unless a vector wrapper may change what that env gives."""
        options = self._options.model_copy(update={"abstraction": route})
        plain = all(isinstance(layer, RecordEpisodeStatistics) for layer in layers_of(self.env))
        if plain and self._members.tapped:
            return self._members.ask("learn", {0: (options,)})[0]
        judged = ShapedVectorEnv(self.env, None, goal=options.goal, success=options.success)
        learned: Any = route.bind(first := FirstEnv(judged, self._mode), 0)
        learned.env_steps = first.steps
        return learned

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        outside, before = self._check_outside(), self._last_obs
        mask = (options or {}).get("reset_mask", np.ones(self.num_envs, bool))
        options = options and for_monitors(options, [*outside, *layers_of(self.env)])
        obs, given = self.env.reset(seed=seed, options=options)
        infos = as_one_dict(self.env, given)
        rows = self._split(obs, infos)
        if not self._members.tapped and self._mode is not AutoresetMode.DISABLED:
            _check_others_stayed(self.env, mask, before, self._last_obs)
        _, begun = self._shape({}, {n: rows[n] for n in np.flatnonzero(mask).tolist()})
        infos = with_shaping(infos, begun, self.num_envs)
        return self._shown(obs), in_form_of(given, convertible(infos, outside))

    def step(self, actions: Action) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        outside, count = self._check_outside(), self.num_envs
        self._check_playing()
        # An env that is tapped tells which action it got.
        chosen = [None] * count if self._members.tapped else [*iterate(self.action_space, actions)]
        obs, rewards, terminated, truncated, given = self.env.step(actions)
        infos, paid = as_one_dict(self.env, given), _copy_of(rewards)
        ended, steps, starts = np.logical_or(terminated, truncated), {}, {}
        for n, row in enumerate(self._split(obs, infos)):
            if self._ended[n]:  # In NEXT_STEP mode, this step was its reset.
                starts[n] = row
                continue
            if ended[n] and self._mode is AutoresetMode.SAME_STEP:
                starts[n], row = row, _final(row.info)
            flags = bool(terminated[n]), bool(truncated[n])
            steps[n] = Step(chosen[n], row.obs, paid[n], *flags, row.info)

        self._ended = ended.copy()
        shaped, begun = self._shape(steps, starts)
        stepped = {n: each.own for n, each in shaped.items()}
        paid[[*stepped]] = [own["reward"] for own in stepped.values()]
        logged = InfosLoggingTaskReturns(with_shaping(infos, shaped | begun, count))
        if finals := {n: shaped[n] for n in shaped.keys() & begun}:
            self._add_finals(logged, finals)
        logged.watch(outside, stepped, ended)
        shown = in_form_of(given, convertible(logged, outside))
        return self._shown(obs), paid, terminated, truncated, shown

    def _shape(
        self, steps: Mapping[int, Step], starts: Mapping[int, ObsAndInfo]
    ) -> tuple[dict[int, Shaped], dict[int, Shaped]]:
        """Shape the steps, and then plan the episodes that have begun."""
        news = {n: (steps.get(n), starts.get(n)) for n in sorted({*steps, *starts})}
        self._playing[[*news]] = False  # After an error, these need a reset.
        heard: dict[int, Heard] = self._members.ask("hear", news)
        for n, each in heard.items():
            if self._guide is not None and each.problem is not None:
                self.last_plans[n] = self._guide.plan_episode(each.problem)
        plans = {n: (self.last_plans[n],) for n, each in heard.items() if each.began}
        begun: dict[int, Shaped] = self._members.ask("begin", plans)
        self._playing[[*news]], self._ended[[*begun]] = True, False
        shaped = {n: each.shaped for n, each in heard.items() if each.shaped}
        if self._options.subgoal_obs:
            for n, latest in (shaped | begun).items():
                self._signals[n] = latest.signal
        return shaped, begun

    def _split(self, obs: Observation, infos: Mapping[str, Any]) -> list[ObsAndInfo]:
        self._last_obs = rows = [*iterate(self.env.observation_space, obs)]
        return [ObsAndInfo(row, info_of(infos, n, self.num_envs)) for n, row in enumerate(rows)]

    def _shown(self, obs: Observation) -> Observation:
        if not self._options.subgoal_obs:
            return obs
        return with_subgoal(self.env.single_observation_space, obs, self._signals.copy())

    def _add_finals(self, infos: dict[str, Any], finals: Mapping[int, Shaped]) -> None:
        count, space = self.num_envs, self.env.single_observation_space
        infos["final_info"] = with_shaping(infos.get("final_info", {}), finals, count)
        infos["_final_info"] = mask_of(finals, count)
        if self._options.subgoal_obs:
            shown = np.full(count, None, object)
            for n, each in finals.items():
                shown[n] = with_subgoal(space, infos["final_obs"][n], each.signal)
            infos["final_obs"] = shown

    def _check_outside(self) -> list[VectorWrapper]:
        outside = calling_wrappers(self)
        if self._guide is not None and self._options.shaping != "none":
            refuse_reward_wrappers(outside)
        return outside

    def _check_playing(self) -> None:
        if not self._playing.all():
            raise InputError("Call reset() on the env that wrap returned, before its step().")
        if self._mode is AutoresetMode.DISABLED and self._ended.any():
            raise InputError(
                f"The episodes of the envs {np.flatnonzero(self._ended).tolist()} have ended, and "
                'auto-reset is disabled. Call reset(options={"reset_mask": ended}) before step().'
            )


def _mode_of(env: VectorEnv) -> AutoresetMode:
    try:
        return AutoresetMode(env.metadata.get("autoreset_mode"))
    except ValueError:
        raise InputError(
            f"{type(env.unwrapped).__name__} does not say when it resets its envs, so llmguide "
            'cannot tell where an episode begins. Set its metadata["autoreset_mode"] to one of '
            "gymnasium's AutoresetMode values."
        ) from None


def _copy_of(rewards: object) -> np.ndarray:
    if not isinstance(rewards, np.ndarray | list):
        raise InputError(
            f"wrap needs a vector env that gives NumPy arrays, not a {type(rewards).__name__}. Put "
            "NumpyToTorch or its like outside wrap, and a wrapper such as JaxToNumpy inside."
        )
    return np.array(rewards, float)


def _final(info: dict[str, Any]) -> ObsAndInfo:
    """Takes the ending's observation and `info` out of the next episode's first `info`."""
    if "final_obs" not in info:
        raise InputError(
            'An episode ended in SAME_STEP mode with no infos["final_obs"], which the shaping '
            "needs. Let the vector env give it. Put a wrapper that ends episodes around each env."
        )
    return ObsAndInfo(info.pop("final_obs"), info.pop("final_info", {}))


def _check_others_stayed(
    env: VectorEnv, mask: np.ndarray, before: list[Observation], after: list[Observation]
) -> None:
    for was_reset, old, new in zip(mask, before, after, strict=False):
        if not was_reset and observation_key(old) != observation_key(new):
            raise InputError(
                f"{type(env.unwrapped).__name__} ignores reset_mask, and has reset other envs too. "
                'Reset them all, or use gym.make_vec(..., vectorization_mode="sync").'
            )
