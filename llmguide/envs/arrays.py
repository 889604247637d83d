"""What the compiled vector envs share: their games are arrays, with no Python env for each."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

from llmguide.core import CountingPlanner, InputError, PlanProgress
from llmguide.env_options import ShapingOptions
from llmguide.envs.seeds import chosen_seed, training_seeds
from llmguide.shaping.handover import under_evaluation

_NO_ENVS = "The compiled env has no Python env per slot. Use make_vec(..., compiled=False)."


class ArrayVecEnv(VecEnv):
    _next_seed: int | None = None
    _settings: np.ndarray
    _skipped: Collection[Hashable] = ()
    _first_level: int | None = None
    _handed_over = _adds = False

    def _note_guide(self, guide: CountingPlanner, options: ShapingOptions) -> None:
        self.shaping_gamma, self.planning = options.gamma, guide.stats
        self._adds = options.shaping != "none"
        if options.shaping == "medic":
            self.policy_invariant = False

    def skip(self, layouts: Collection[Hashable]) -> None:
        """Start no episode on these. Call it before the first `reset`."""
        self._skipped = layouts

    def hand_over(self, gamma: float | None) -> bool:
        """As `RewardLayer.hand_over`."""
        self._handed_over = gamma is not None
        if self._adds:
            self._settings["gamma"] = self.shaping_gamma if gamma is None else gamma
        return self._adds

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        """Choose the levels and the slips from the next `reset` on."""
        self._next_seed = chosen_seed(seed)
        return [self._next_seed] * self.num_envs

    def use_evaluation_seeds(self, first: int = 0) -> None:
        """From the next `reset` on, env i starts on the level of seed `first` + i."""
        self._first_level = first
        self.seed(0)

    def _level_seeds(self, seed: int, count: int) -> np.ndarray:
        first = self._first_level
        return training_seeds(seed, count) if first is None else first + np.arange(count)

    def reset(self) -> np.ndarray:
        if any(self._options):
            raise InputError(f"Reset options were set. {_NO_ENVS}")
        obs, self._next_seed = self._start_all(self._next_seed), None
        self._write_reset_infos(range(self.num_envs))
        return obs.copy()

    @abstractmethod
    def _start_all(self, seed: int | None) -> np.ndarray:
        """Start an episode in each env. With no `seed`, the run's levels go on."""

    @abstractmethod
    def _write_reset_infos(self, envs: Sequence[int]) -> None: ...

    @abstractmethod
    def step_arrays(
        self, actions: ArrayLike, only: Sequence[int] | None = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, Sequence[dict[str, Any]]]:
        """`step` for our learners, always shaped. The next call overwrites the observations."""

    @abstractmethod
    def last_progress(self, env: int) -> PlanProgress | None:
        """As `ShapedEnv.last_progress`, for an env whose episode has ended in the last step."""

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        obs, rewards, dones, infos = self.step_arrays(self._actions)
        self._write_reset_infos(dones.nonzero()[0].tolist())
        if self._handed_over or (self._adds and under_evaluation()):
            rewards[:] = [info["llmguide"]["task_reward"] for info in infos]
        return obs.copy(), rewards, dones, list(infos)

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[object]:
        if attr_name.startswith("_") or attr_name not in (
            *vars(self),
            "hand_over",
            "last_progress",
        ):
            raise AttributeError(f"There is no {attr_name!r}. {_NO_ENVS}")
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: object, indices: VecEnvIndices = None) -> None:
        raise InputError(f"{attr_name!r} cannot be set. {_NO_ENVS}")

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: object
    ) -> list[object]:
        if method_name == "hand_over":
            return [self.hand_over(*args)] * self.num_envs
        if method_name == "last_progress":
            return list(map(self.last_progress, self._get_indices(indices)))
        raise InputError(f"{method_name!r} cannot be called. {_NO_ENVS}")

    def env_is_wrapped(
        self, wrapper_class: type[gym.Wrapper], indices: VecEnvIndices = None
    ) -> list[bool]:
        """True for `Monitor`, whose `info["episode"]` this env writes itself."""
        return [wrapper_class is Monitor for _ in self._get_indices(indices)]


class LazyInfos(Sequence[dict[str, Any]]):
    """Info dicts that are built only when someone reads them, from a copy of `slots`.

    `finals` takes the last observation of each episode that has ended.
    """

    fields: ClassVar[Mapping[str, str]]
    """The slots' names for keys of `info["llmguide"]`."""

    def __init__(self, slots: np.ndarray) -> None:
        self._slots = slots.view(np.uint8).copy().view(slots.dtype)  # Faster than field by field.
        self.finals: dict[int, np.ndarray] = {}
        self._built: dict[int, dict[str, Any]] = {}

    def column(self, name: str) -> np.ndarray | None:
        """Each env's `info["llmguide"][name]` with no dicts built, if the slots have it."""
        field = self.fields.get(name)
        return None if field is None else self._slots[field].astype(float)

    def __len__(self) -> int:
        return len(self._slots)

    def __getitem__(self, index: Any) -> Any:
        index = range(len(self))[index]
        if isinstance(index, range):
            return [self[each] for each in index]
        if index not in self._built:
            self._built[index] = self._build(index, self._slots.item(index))
        return self._built[index]

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for index, slot in enumerate(self._slots.tolist()):
            if index not in self._built:
                self._built[index] = self._build(index, slot)
            yield self._built[index]

    @abstractmethod
    def _build(self, index: int, slot: tuple[Any, ...]) -> dict[str, Any]: ...
