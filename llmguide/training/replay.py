"""A replay buffer that keeps the task's rewards, and shapes them as a batch is drawn."""

from __future__ import annotations

import copyreg
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.type_aliases import ReplayBufferSamples
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from llmguide.core import InputError
from llmguide.shaping.recall import Inputs
from llmguide.training.paying import signal

FORMAT_VERSION = 1
_SPOT_CHECKS = 4
_SLOT = np.dtype(
    [
        ("bonus", "f4"),
        ("potentials", "f8", 2),  # Of s and s′, as last measured. NaN if nothing was planned.
        ("stale", "?"),
        ("won", "?"),
    ]
)

Greedy = Callable[[Any], np.ndarray]
"""From a batch of observations to the best discrete action for each."""


class RewardParts(NamedTuple):
    """Of one step of each env. `potentials` and `inputs` have a column for s and one for s′."""

    task: np.ndarray
    bonus: np.ndarray
    potentials: np.ndarray
    inputs: np.ndarray


class ShapedReplay(ReplayBuffer):
    """It is laid over any of SB3's buffers, or a user's subclass of one, which still draws.

    `rewards` holds the task's. While a batch is drawn, reading it gives r + γΦ(s′) − Φ(s), with the
    model's γ and with Φ as it is then.

    Measuring Φ for each draw would take longer than the update, so the last value is kept beside
    its inputs. Once an abstraction's `revision` has changed, each state is measured again as it is
    drawn. So it is if a few that are tried after each rollout show a change that nobody announced.

    Attributes:
        gamma: The discount of the moment, which a batch carries as its `discounts`.
        coming: The parts of the rewards that the next `add` is given.
        learning: Outside `learn`, every state that is drawn is measured.
    """

    gamma: float
    coming: RewardParts | None = None
    learning = False
    _stock: type[ReplayBuffer]
    _model: OffPolicyAlgorithm
    _venv: VecEnv | None = None
    _shapes = True
    _recalls = _checked = False
    _revisions: object = None
    _lagging = 0

    @classmethod
    def over(cls, buffer: ReplayBuffer, model: OffPolicyAlgorithm) -> ShapedReplay:
        """`buffer` itself, which from now on is shaped for `model`."""
        if not isinstance(buffer, ShapedReplay):
            buffer.__class__ = _laid_over(cls, type(buffer))
            assert isinstance(buffer, ShapedReplay)
            buffer._restore(vars(buffer).pop("llmguide", None))
        buffer._model, buffer.gamma = model, model.gamma
        return buffer

    def _restore(self, saved: dict[str, Any] | None) -> None:
        size = self.rewards.size
        self._numbers = np.arange(size).reshape(self.rewards.shape)
        if saved is None:
            self._slots, self._inputs = np.zeros(size, _SLOT), np.full((size, 2), None, object)
            self._slots["potentials"][: self.size() * self.n_envs] = np.nan
        elif saved["version"] > FORMAT_VERSION:
            raise InputError("This replay buffer is from a later llmguide. Upgrade to read it.")
        else:
            self._slots, self._inputs = saved["slots"], saved["inputs"]

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        """As the class that lies under it, so that SB3 alone reads it, with the task's rewards."""
        state: Any = self.__getstate__()
        own = ("_model", "_venv", "_numbers", "_slots", "_inputs", "_relabelled", "learning")
        state = {name: value for name, value in state.items() if name not in own}
        saved = {"version": FORMAT_VERSION, "slots": self._slots, "inputs": self._inputs}
        rebuild = copyreg._reconstructor  # type: ignore[attr-defined]
        return rebuild, (self._stock, object, None), {**state, "llmguide": saved}

    def follow(self, venv: VecEnv, shapes: bool) -> None:
        """Take Φ from `venv`, whose plans may be others than those that filled the buffer."""
        if venv is not self._venv:
            self.remeasure()
        self._venv, self._shapes = venv, shapes
        self._recalls = shapes and measures_again(venv)

    def remeasure(self) -> None:
        """Φ has changed, so each state is to be measured again before it is used."""
        self._slots["stale"] = True
        self._lagging = 2  # An env's next steps may start from a value that it measured before.

    def add(
        self,
        obs: Any,
        next_obs: Any,
        action: np.ndarray,
        reward: np.ndarray,
        done: np.ndarray,
        infos: list[dict[str, Any]],
    ) -> None:
        parts, self.coming, first = self.coming or self._parts(reward, infos), None, self.pos
        super().add(obs, next_obs, action, parts.task, done, infos)
        rows = (first + np.arange((self.pos - first) % self.buffer_size or 1)) % self.buffer_size
        slots, self._checked = self._numbers[rows], False
        self._slots["bonus"][slots], self._slots["stale"][slots] = (
            parts.bonus,
            [self._lagging > 0 or "outdated" in info.get("llmguide", ()) for info in infos],
        )
        self._lagging -= 1
        self._slots["potentials"][slots], self._inputs[slots] = parts.potentials, parts.inputs
        self._slots["won"][slots] = [
            bool(ended and info.get("llmguide", {}).get("success"))
            for ended, info in zip(np.ravel(done), infos, strict=True)
        ]

    def _parts(self, reward: np.ndarray, infos: Sequence[dict[str, Any]]) -> RewardParts:
        """For a step that a user adds by hand."""
        task, potentials = reward, np.full((self.n_envs, 2), np.nan)
        if self._shapes and all("llmguide" in info for info in infos):
            task, after = signal(infos, "task_reward"), signal(infos, "potential")
            before = self._model.gamma * after - signal(infos, "shaping")
            potentials = np.stack([before, after], 1)
        return RewardParts(task, np.zeros(self.n_envs), potentials, np.full((self.n_envs, 2), None))

    def sample(self, batch_size: int, env: VecNormalize | None = None) -> Any:
        task = self.rewards
        self.rewards = shaped = _ShapedRewards(task, lambda at: self._added(self._numbers[at]))  # type: ignore[assignment]
        try:
            batch = super().sample(batch_size, env)
        finally:
            self.rewards = task
        if self._shapes and not shaped.read:
            raise InputError(
                f"{self._stock.__name__} draws its rewards from somewhere else than "
                "self.rewards[...], so they cannot be shaped. Let it read them there."
            )
        if batch.discounts is not None:  # It sums several steps, under `gamma`.
            return batch
        return batch._replace(discounts=torch.full_like(batch.rewards, self.gamma))

    def sample_returns(
        self, batch_size: int, env: VecNormalize | None, most: int, policy: Greedy | None = None
    ) -> Any:
        """A batch in which each row spans `most` steps, or those left of its episode.

        SB3's n-step buffer does the same, but for no Dict observation. With a `policy`, a row also
        ends before an action that it would not take, so that old exploration biases no value
        (Watkins, 1989).
        """
        rows, envs = (np.random.randint(n, size=batch_size) for n in (self.size(), self.n_envs))
        ahead = (rows[:, None] + np.arange(most)) % self.buffer_size
        slots = self._numbers[ahead, envs[:, None]]
        stops = (self.dones.ravel()[slots] > 0) | (ahead == (self.pos - 1) % self.buffer_size)
        if policy is not None:
            later = slots[:, 1:].ravel()
            other = policy(self._seen(self.observations, later, env)) != self.actions.ravel()[later]
            stops[:, :-1] |= other.reshape(batch_size, -1)
        counted = stops.cumsum(1) - stops == 0
        steps, rewards = counted.sum(1), np.zeros(slots.shape)
        task = self._normalize_reward(self.rewards.ravel()[slots[counted]], env)
        rewards[counted] = task + self._added(slots[counted])
        last = slots[np.arange(batch_size), steps - 1]
        columns = self._terminated(last), rewards @ self.gamma ** np.arange(most), self.gamma**steps
        return ReplayBufferSamples(
            self._seen(self.observations, slots[:, 0], env),
            self.to_torch(self.actions[rows, envs]),
            self._seen(self.next_observations, last, env),
            *(self.to_torch(each[:, None].astype(np.float32)) for each in columns),
        )

    def _seen(self, stored: Any, slots: np.ndarray, env: VecNormalize | None) -> Any:
        at = np.divmod(slots, self.n_envs)
        if not isinstance(stored, dict):
            return self.to_torch(np.asarray(self._normalize_obs(stored[at], env)), copy=False)
        parts: Any = self._normalize_obs({key: part[at] for key, part in stored.items()}, env)
        return {key: self.to_torch(part, copy=False) for key, part in parts.items()}

    def _normalize_reward(self, reward: np.ndarray, env: VecNormalize | None = None) -> np.ndarray:  # type: ignore[override]
        """Clipping would keep the shaping from cancelling."""
        return reward if self._shapes else super()._normalize_reward(reward, env)

    def _added(self, slots: np.ndarray) -> np.ndarray:
        """All that is added to the task's reward in these slots."""
        if not self._shapes:
            return self._slots["bonus"][slots]
        if self._recalls:
            self._update(np.unique(slots))
        before, after = np.moveaxis(self._slots["potentials"][slots], -1, 0)
        if np.isnan(before).any():
            raise InputError(
                "The replay buffer holds steps that were taken with no plan or by another class, "
                "and these cannot be shaped like the rest. Empty it with "
                "model.replay_buffer.reset(), or go on with planner=None."
            )
        return self._slots["bonus"][slots] + self._shaping(before, after, self._terminated(slots))

    def _shaping(self, before: np.ndarray, after: np.ndarray, ended: np.ndarray) -> np.ndarray:
        return self._model.gamma * np.where(ended, 0, after) - before

    def _terminated(self, slots: np.ndarray) -> np.ndarray:
        return (self.dones.ravel()[slots] > 0) & (self.timeouts.ravel()[slots] == 0)

    def _update(self, slots: np.ndarray) -> None:
        slots = slots[self._inputs[slots].astype(bool).all(1)]
        if not (self._checked and self.learning):
            assert self._venv is not None
            if (revisions := self._venv.env_method("potential_revision")) != self._revisions:
                self._revisions = revisions
                self.remeasure()
            known = slots[~self._slots["stale"][slots]]
            step = len(known) // _SPOT_CHECKS + 1 if self.learning else 1
            self._checked = True
            if self._measure(known[::step]):
                self.remeasure()
        self._measure(slots[self._slots["stale"][slots]])

    def _measure(self, slots: np.ndarray) -> bool:
        """Bring their Φ up to date, and tell whether any has changed."""
        changed, potentials = False, self._slots["potentials"]
        for env in np.unique(slots % self.n_envs).tolist():
            its = slots[slots % self.n_envs == env]
            if (values := self._ask(env, self._inputs[its].ravel().tolist())) is None:
                self._inputs[env :: self.n_envs] = None
                continue
            new, old = np.reshape(values, (-1, 2)), potentials[its]
            ended = self._terminated(its)
            new[ended, 1] = old[ended, 1]
            changed |= not np.allclose(new, old, 1e-6, 0)
            potentials[its], self._slots["stale"][its] = new, False
        return changed

    def _ask(self, env: int, states: list[Inputs], *goals: object) -> list[float] | None:
        """The env that took a step measures it, since another may have another abstraction."""
        assert self._venv is not None
        gamma, index = self._model.gamma, env % self._venv.num_envs
        return self._venv.env_method("measure_again", states, gamma, *goals, indices=index)[0]


def measures_again(venv: VecEnv) -> bool:
    """A bonus depends on the episode so far, and is kept whole as it was paid."""
    return venv.has_attr("measure_again") and not venv.has_attr("policy_invariant")


class _ShapedRewards:
    """Stands in for a buffer's `rewards` while it draws."""

    def __init__(self, task: np.ndarray, added: Callable[[Any], np.ndarray]) -> None:
        self._task, self._added, self.read = task, added, False

    def __getitem__(self, at: Any) -> np.ndarray:
        self.read = True
        return (self._task[at] + self._added(at)).astype(self._task.dtype)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._task, name)


@cache
def _laid_over(layer: type[ShapedReplay], stock: type[ReplayBuffer]) -> type[ShapedReplay]:
    return type(stock.__name__, (layer, stock), {"_stock": stock})
