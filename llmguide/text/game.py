"""Preference RL in exact, tabular form (Shani et al., 2024, arXiv:2405.14655)."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import combinations

import gymnasium as gym
import numpy as np
from scipy import linalg, optimize, special

from llmguide.arguments import number, one_of, whole
from llmguide.core import EnvSource, InputError
from llmguide.roles.asking import ModelSpec
from llmguide.text.episodes import Episode, LiveEpisode, text_env
from llmguide.text.judges import PreferenceJudge

MAX_CONVERSATIONS = 4096
METHODS = ("mtpo", "mtpo_tau", "rlhf", "single_turn_rlhf", "win_rate")
Table = Mapping[str, Mapping[str, float]]
"""A policy: for each observation, the chance of each action."""


class PreferenceGame:
    """Every conversation of a small task, and the preference between each two of one context.

    A context is a seed, and fixes all chance. Each observation must hold the conversation so far,
    and list its actions. A policy is a dict from observations to the chances of their actions.

    Args:
        env: An id, or a function that builds a text task.
        contexts: Seeds 0 to this − 1 are listed. Left out, the task's own `contexts`, or 1.
        judge: A model, or a function of two last observations. Left out, the task's `prefer`, or
            else the higher return.
        reference: μ, from an observation and its actions to their weights. Left out, it is even.
    """

    def __init__(
        self,
        env: EnvSource,
        contexts: int | None = None,
        *,
        judge: ModelSpec = None,
        reference: Callable[[str, Sequence[str]], Sequence[float]] | None = None,
    ) -> None:
        self._actions: dict[str, tuple[str, ...]] = {}
        with closing(text_env(env)) as task:
            count = getattr(task.unwrapped, "contexts", None) or 1 if contexts is None else contexts
            count = whole("contexts", count, 1, MAX_CONVERSATIONS)
            groups, room = [], MAX_CONVERSATIONS
            for seed in range(count):
                groups.append(list(self._conversations(task, seed, room)))
                room -= len(groups[-1])
            prefer = PreferenceJudge(task.unwrapped, judge)
            self.account = prefer.account
            blocks = [_preference_matrix(group, prefer) for group in groups]
        self._weight, self._blocks = 1 / count, blocks
        self._index([episode for group in groups for episode in group])
        weigh = reference or (lambda _, actions: [1] * len(actions))
        self.reference = self._table(
            self._array(
                {s: dict(zip(a, weigh(s, a), strict=True)) for s, a in self._actions.items()}
            )
        )

    def solve(self, method: str = "mtpo", alpha: float = 0.1, updates: int = 2000) -> Table:
        """A policy, by π ← μ^αη · π^(1−αη) · exp(ηQ), with η = 2 / (α(t + 2)) and exact Q.

        Args:
            method: "mtpo" plays against itself, and "mtpo_tau" does so as the mixture with μ.
                "rlhf" maximises a Bradley-Terry reward that is fitted to μ's pairs, and "win_rate"
                its wins over μ. "single_turn_rlhf" takes each turn as if μ played the rest.
            alpha: The weight of the KL term to μ.
            updates: How many times to apply the update. "single_turn_rlhf" needs only one.
        """
        method = one_of("method", str(method).replace("-", "_"), METHODS)
        alpha, start = number("alpha", alpha, 1e-6, 1e6), self._array(self.reference)
        if (start[self._listed] == 0).any():
            raise InputError("The reference must give every listed action a chance above 0.")
        reference = logs = np.log(start, where=self._listed, out=np.zeros_like(start))
        fixed = self._gains(start) if method == "win_rate" else None
        if "rlhf" in method:
            fixed = self._fitted_rewards(start)
        steps = whole("updates", updates, 1, 10**8)
        for update in range(1 if method == "single_turn_rlhf" else steps):
            share = 2 / (update + 2)
            mixed = self._normal((1 - share) * logs + share * reference)
            played = mixed if method == "mtpo_tau" else logs
            chances = np.exp(played) * self._listed
            costs = alpha * (chances * (played - reference)).sum(1)
            gains = self._gains(chances) if fixed is None else fixed
            values = self._backup(gains, lambda q: (chances * q).sum(1) - costs)[0]  # noqa: B023
            logs = self._normal(mixed + share / alpha * values)
        return self._table(np.exp(logs))

    def win_rate(self, policy: Table, other: Table | None = None) -> float:
        """The chance that a conversation by one policy is preferred to one by another.

        Args:
            policy: The policy whose wins are counted, as `solve` gives it.
            other: Its rival. Left out, it is μ, the reference.
        """
        gains = self._gains(self._array(self.reference if other is None else other))
        return float(self._weight * self._reach(self._array(policy)) @ gains)

    def exploitability(self, policy: Table) -> float:
        """The best reply's win rate, less a half. It is 0 at an equilibrium.

        Args:
            policy: The policy to reply to, as `solve` gives it.
        """
        return self.win_rates_against(policy)[1] - 0.5

    def win_rates_against(self, policy: Table) -> tuple[float, float]:
        """The lowest and the highest win rate that any policy has against this one.

        Args:
            policy: The policy to play against, as `solve` gives it.
        """
        gains = self._gains(self._array(policy))
        least, most = (
            self._backup(sign * gains, lambda q: np.where(self._listed, q, -np.inf).max(1))[1]
            for sign in (-1, 1)
        )
        return -least, most

    def _conversations(self, task: gym.Env, seed: int, room: int) -> Iterator[Episode]:
        waiting: list[tuple[str, ...]] = [()]
        while waiting:
            if len(waiting) > room:
                raise InputError(
                    f"This task has over {MAX_CONVERSATIONS:,} conversations, the most that can be "
                    "listed. Use fewer contexts, or the deep learners."
                )
            live, said = LiveEpisode(task, seed), waiting.pop()
            for action in said:
                live.take(action)
            if live.over:
                room -= 1
                yield live.episode
            elif self._actions.setdefault(live.observation, live.actions) != (live.actions or None):
                raise InputError('Each observation must always list the same info["actions"].')
            else:
                waiting += [(*said, action) for action in reversed(live.actions)]

    def _index(self, episodes: Sequence[Episode]) -> None:
        """A slot is an observation with an action. Slot −1 stands before the first turn."""
        rows = {observation: row for row, observation in enumerate(self._actions)}
        sizes = np.array([len(actions) for actions in self._actions.values()])
        self._listed = np.arange(width := sizes.max()) < sizes[:, None]
        self._paths = np.full((len(episodes), max(len(each.turns) for each in episodes)), -1)
        parents: dict[int, int] = {}
        for path, episode in zip(self._paths, episodes, strict=True):
            slot = -1
            for place, turn in enumerate(episode.turns):
                if parents.setdefault(row := rows[turn.observation], slot) != slot:
                    raise InputError(
                        "Two different conversations lead to one observation. Each must hold all "
                        "that was said: wrap the task in llmguide.text.History."
                    )
                path[place] = slot = row * width + turn.actions.index(turn.action)
        self._parents = np.array([parents[row] for row in range(len(rows))])
        self._ends = self._paths[np.arange(len(episodes)), (self._paths >= 0).sum(1) - 1]
        # Under any one policy, the contexts that can reach an observation are equally likely.
        contexts = np.repeat(np.arange(len(self._blocks)), [len(b) for b in self._blocks])
        pairs = {
            (slot // width, c) for c, p in zip(contexts, self._paths, strict=True) for slot in p
        }
        self._masses = np.bincount([row for row, _ in pairs if row >= 0]) * self._weight

    def _backup(
        self, gains: np.ndarray, value_of: Callable[[np.ndarray], np.ndarray]
    ) -> tuple[np.ndarray, float]:
        """Q, and the value at the start, by backward induction."""
        size = self._listed.size + 1
        direct = below = np.bincount(self._ends, self._weight * gains, size)
        for _ in range(self._paths.shape[1]):
            q = below[:-1].reshape(self._listed.shape) / self._masses[:, None]
            below = direct + np.bincount(self._parents % size, value_of(q) * self._masses, size)
        return q, float(below[-1])

    def _reach(self, chances: np.ndarray) -> np.ndarray:
        return np.append(chances, 1)[self._paths].prod(1)

    def _split(self, values: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        ends = np.cumsum([len(block) for block in self._blocks])
        return zip(self._blocks, np.split(values, ends[:-1]), strict=True)

    def _gains(self, chances: np.ndarray) -> np.ndarray:
        """For each conversation, its chance to be preferred to one by this policy."""
        return np.concatenate([block @ reach for block, reach in self._split(self._reach(chances))])

    def _fitted_rewards(self, chances: np.ndarray) -> np.ndarray:
        return np.concatenate([_bradley_terry(*each) for each in self._split(self._reach(chances))])

    def _normal(self, logs: np.ndarray) -> np.ndarray:
        logs = np.where(self._listed, logs, -np.inf)
        logs = logs - logs.max(1, keepdims=True)
        return np.where(self._listed, logs - np.log(np.exp(logs).sum(1, keepdims=True)), 0)

    def _array(self, policy: Table) -> np.ndarray:
        array = np.zeros(self._listed.shape)
        for row, (observation, actions) in zip(array, self._actions.items(), strict=True):
            row[: len(actions)] = [policy.get(observation, {}).get(action, 0) for action in actions]
            if not (row.min() >= 0 and 0 < row.sum() < np.inf):
                raise InputError(f"A policy needs chances for the actions after {observation!r}.")
        return array / array.sum(1, keepdims=True)

    def _table(self, chances: np.ndarray) -> Table:
        rows = zip(self._actions.items(), chances.tolist(), strict=True)
        return {s: dict(zip(actions, row, strict=False)) for (s, actions), row in rows}


def _preference_matrix(episodes: Sequence[Episode], prefer: PreferenceJudge) -> np.ndarray:
    matrix = np.full((len(episodes),) * 2, 0.5)
    for row, column in combinations(range(len(episodes)), 2):
        if (chance := prefer(episodes[row], episodes[column])) is None:
            raise InputError("The judge's reply was unreadable, and every pair needs a verdict.")
        matrix[row, column], matrix[column, row] = chance, 1 - chance
    return matrix


def _bradley_terry(wins: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """The likeliest rewards. A slight penalty keeps them finite where a preference is certain."""
    weights = np.outer(reach, reach) * wins * len(reach)

    def loss(rewards: np.ndarray) -> tuple[float, np.ndarray]:
        gaps = rewards[:, None] - rewards
        pulls = weights * special.expit(-gaps)
        value = 1e-5 * linalg.norm(rewards) ** 2 - (weights * special.log_expit(gaps)).sum()
        return value, 2e-5 * rewards + pulls.sum(0) - pulls.sum(1)

    return optimize.minimize(loss, np.zeros(len(reach)), jac=True, method="L-BFGS-B").x
