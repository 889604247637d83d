"""Hindsight replay in which a relabelled transition has the shaping and the ending of its new goal.

Hindsight replay (Andrychowicz et al., 2017) draws some transitions as if their goal had been a
state that their episode reached.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from stable_baselines3.common.type_aliases import DictReplayBufferSamples
from stable_baselines3.common.vec_env import VecEnv, VecNormalize
from stable_baselines3.her.her_replay_buffer import HerReplayBuffer

from llmguide.core import InputError
from llmguide.shaping.recall import Inputs
from llmguide.training.replay import ShapedReplay

_MOST_REMEMBERED = 200_000


class ShapedHindsight(ShapedReplay):
    """It is laid over SB3's `HerReplayBuffer`, or a subclass, which chooses the new goals."""

    _goals_checked = False
    _goal_ends: bool | None = None
    """Whether reaching its goal ends an episode. None until one has."""

    def _restore(self, saved: dict[str, Any] | None) -> None:
        super()._restore(saved)
        self._relabelled: dict[tuple[Inputs, bytes], float] = {}

    @property
    def _her(self) -> Any:
        assert isinstance(self, HerReplayBuffer)
        return self

    def follow(self, venv: VecEnv, shapes: bool) -> None:
        if venv is not self._venv:
            self._goals_checked = False
        super().follow(venv, shapes)
        self._her.env = venv

    def check_relabelling(self) -> None:
        """Refuse at once what is known to be wrong before any step."""
        if self._shapes and not self._recalls:
            raise _refusal(
                "a bonus such as MEDIC's or a role's depends on the episode so far. Use "
                'shaping="dense" alone'
            )
        if self._shapes:
            self._check_goals(0, [], [])

    def remeasure(self) -> None:
        super().remeasure()
        self._relabelled.clear()

    def _sample_goals(self, rows: np.ndarray, envs: np.ndarray) -> np.ndarray:
        self._new_goals = super()._sample_goals(rows, envs)  # type: ignore[misc]
        return self._new_goals

    def _get_virtual_samples(
        self, rows: np.ndarray, envs: np.ndarray, env: VecNormalize | None = None
    ) -> DictReplayBufferSamples:
        batch = super()._get_virtual_samples(rows, envs, env)  # type: ignore[misc]
        if not len(rows):
            return batch
        slots, goals = self._numbers[rows, envs], vars(self).pop("_new_goals")
        ended, added = self._endings(rows, envs, goals), self._slots["bonus"][slots]
        if self._shapes:
            before, after = self._potentials_for(rows, envs, goals).T
            added = added + self._shaping(before, after, ended)
        return batch._replace(
            rewards=batch.rewards + self.to_torch(added[:, None].astype(np.float32)),
            dones=self.to_torch(ended[:, None].astype(np.float32)),
        )

    def _endings(self, rows: np.ndarray, envs: np.ndarray, goals: np.ndarray) -> np.ndarray:
        """The new goal ends an episode if a real one would. So does all else but the old goal."""
        her, slots = self._her, self._numbers[rows, envs]
        achieved = her.next_observations["achieved_goal"][rows, envs]
        old, infos = her.observations["desired_goal"][rows, envs], her.infos[rows, envs]
        ended, won = self._terminated(slots), self._slots["won"][slots]
        if not self._goal_ends and (by_new := self._ending(achieved, goals, infos)) is not None:
            by_old = ended.copy()
            by_old[ended] = self._ending(achieved[ended], old[ended], infos[ended])
            if not (ended & won & ~by_old).any():  # Else a wrapper ends episodes at the goal.
                return by_new | (ended & ~by_old)

        def rewards(desired: np.ndarray) -> np.ndarray:
            return her.env.env_method("compute_reward", achieved, desired, infos, indices=0)[0]

        at_goal = rewards(achieved)
        by_old, by_new = (np.ravel(rewards(each) >= at_goal) for each in (old, goals))
        if (by_old | won).any():
            self._goal_ends = self._goal_ends is not False and bool(ended[by_old | won].all())
        return (by_new & (self._goal_ends is not False)) | (ended & ~by_old & ~won)

    def _ending(self, achieved: np.ndarray, goals: np.ndarray, infos: Any) -> np.ndarray | None:
        venv = self._her.env
        if not venv.has_attr("goal_endings"):
            return None
        ends = venv.env_method("goal_endings", achieved, goals, infos, indices=0)[0]
        return None if ends is None else np.array(ends, bool)

    def _potentials_for(self, rows: np.ndarray, envs: np.ndarray, goals: np.ndarray) -> np.ndarray:
        """Φ of s and s′ in each transition, had its episode started with its new goal."""
        known, states = self._relabelled, self._inputs[self._numbers[rows, envs]]
        if len(known) > _MOST_REMEMBERED or not self.learning:
            known.clear()
        if not states.astype(bool).all():
            self.check_relabelling()
            raise _refusal(
                "the buffer holds steps that were stored with no plan, or by hand. Empty it with "
                "model.replay_buffer.reset()"
            )
        if not self._goals_checked:
            old = self._her.observations["desired_goal"][rows, envs]
            self._check_goals(0, states[:, 0].tolist(), old)
            self._goals_checked = True
        keys = [
            [(state, goal.tobytes()) for state in pair]
            for pair, goal in zip(states, goals, strict=True)
        ]
        missing: dict[int, dict[tuple[Inputs, bytes], np.ndarray]] = {}
        for env, pair, goal in zip(envs.tolist(), keys, goals, strict=True):
            for key in (key for key in pair if key not in known):
                missing.setdefault(env, {})[key] = goal
        for env, asked in missing.items():
            values = self._ask(env, [state for state, _ in asked], list(asked.values()))
            if values is None:
                self._check_goals(env, [], [])
            known.update(zip(asked, values or (), strict=True))
        return np.array([[known[key] for key in pair] for pair in keys])

    def _check_goals(self, env: int, states: list[Inputs], goals: Any) -> None:
        if why := self._her.env.env_method("why_no_other_goal", states, goals, indices=env)[0]:
            raise _refusal(why)


def _refusal(why: str) -> InputError:
    return InputError(
        f"Hindsight replay cannot shape a transition for its new goal: {why}, or learn without "
        "hindsight."
    )
