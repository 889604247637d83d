"""NLRL's actor-critic loop: one small model is the critic and the policy, and trains itself."""

from __future__ import annotations

import os
from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Protocol, Unpack

import numpy as np
from scipy.special import softmax

from llmguide.arguments import whole
from llmguide.core import State
from llmguide.models.tuning import TunableModel
from llmguide.models.tuning_options import TuningKeywords, TuningOptions
from llmguide.options import takes
from llmguide.roles.asking import Question, Questioner, best_of
from llmguide.roles.nlrl.operators import UNKNOWN, Evaluation, ExactOperators, number_text
from llmguide.roles.nlrl.worlds import Step, World, rollout
from llmguide.roles.prompts import fill

BUFFERS = 3
_EXPLORATION = 0.3


class Teacher(Protocol):
    """What gives the targets, as `NLRL` does."""

    world: World
    operators: ExactOperators
    horizon: int
    rng: np.random.Generator

    def judge_rollouts(
        self, state: State, rollouts: Sequence[Sequence[Step]]
    ) -> Evaluation | None: ...


@takes(TuningOptions)
class ActorCritic:
    """One small model that learns to be both critic and policy. `NLRL.actor_critic` builds it.

    Args:
        learner: The `NLRL` whose operators give the targets.
        model: `hf:<model or folder>`. A server has no weights to tune.
        seed: The seed of the order of the batches, and of any random weights. Left out, it is
            drawn from the learner's generator.
        **tuning: `pretrained`, `blocks`, `learning_rate` and `device`, as in `LID`.
    """

    def __init__(
        self,
        learner: Teacher,
        model: str,
        *,
        seed: int | None = None,
        **tuning: Unpack[TuningKeywords],
    ) -> None:
        self._learner, self._world, self._rng = learner, learner.world, learner.rng
        drawn = int(self._rng.integers(2**32))
        self._model = TunableModel(model, seed=drawn if seed is None else seed, **tuning)
        self._questioner = Questioner(self._model, max_calls=None)
        self.account = self._questioner.account
        self._scale = np.array(sorted(self._world.verdicts), float)
        self._buffers: deque[list[tuple[str, str]]] = deque(maxlen=BUFFERS)

    def train(self, episodes: int = 100) -> float:
        """One round: play, fit the critic to G1 of the returns, and the policy to I of that.

        The critic learns from the last three rounds. Returns the mean return of this round's play,
        in which 30% of the moves are random.

        Args:
            episodes: How many to play in this round.
        """
        world, rng, learner = self._world, self._rng, self._learner
        tails: dict[tuple[State, str], list[Sequence[Step]]] = defaultdict(list)
        total = 0.0
        for start in rng.integers(len(world.starts), size=whole("episodes", episodes, 1, 10**6)):
            steps = rollout(world, world.starts[start], self._explore, learner.horizon, rng)
            total += sum(step.reward for step in steps)
            for place, step in enumerate(steps):
                tails[step.state, step.move].append(steps[place:])
        targets = {pair: learner.judge_rollouts(pair[0], each[:5]) for pair, each in tails.items()}
        self._buffers.append(
            [self._target(*pair, value) for pair, value in targets.items() if value is not None]
        )
        self._fit([pair for buffer in self._buffers for pair in buffer])
        improved = {
            state: learner.operators.improve(world.describe(state), self.evaluate(state), rng)
            for state in dict.fromkeys(state for state, _ in tails)
        }
        self._fit([(self._question(s, "move_lead").prompt(), m) for s, m in improved.items() if m])
        return total / episodes

    def act(self, state: State) -> str:
        """The policy's likeliest move.

        Args:
            state: The world's state to move from.
        """
        moves = self._world.moves(state)
        scores = self._questioner.logprobs(self._question(state, "move_lead", moves))
        return best_of(moves, np.zeros(len(moves)) if scores is None else scores, self._rng)

    def evaluate(self, state: State) -> dict[str, Evaluation]:
        """The critic's evaluation of each move, with the mean of its verdicts.

        Args:
            state: The world's state to move from.
        """
        moves = self._world.moves(state)
        options = [_judged(move, verdict) for move in moves for verdict in self._scale]
        scores = self._questioner.logprobs(self._question(state, "critic_lead", options))
        if scores is None:
            return dict.fromkeys(moves, UNKNOWN)
        means = softmax(scores.reshape(len(moves), -1), 1) @ self._scale
        return {
            move: Evaluation.of(fill("value_critic", move=move), float(f"{mean:.3g}"))
            for move, mean in zip(moves, means, strict=True)
        }

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Save the tuned model. `actor_critic("hf:<folder>")` then has this critic and policy.

        Args:
            folder: Where to write it. It is made if it is missing.
        """
        self._model.save(folder)

    def _explore(self, state: State) -> str:
        moves = self._world.moves(state)
        random = not self._buffers or self._rng.random() < _EXPLORATION
        return moves[int(self._rng.integers(len(moves)))] if random else self.act(state)

    def _target(self, state: State, move: str, value: Evaluation) -> tuple[str, str]:
        nearest = self._scale[np.abs(self._scale - value.verdict).argmin()]
        return self._question(state, "critic_lead").prompt(), _judged(move, nearest)

    def _question(self, state: State, lead: str, options: Sequence[str] = ()) -> Question:
        return Question("", (), self._world.describe(state), fill(lead), (*options,))

    def _fit(self, pairs: list[tuple[str, str]]) -> None:
        if pairs:
            self._model.fit([(prompt, fill("option", answer=answer)) for prompt, answer in pairs])
            self._questioner.forget()


def _judged(move: str, verdict: float) -> str:
    return fill("critic_option", move=move, verdict=number_text(verdict))
