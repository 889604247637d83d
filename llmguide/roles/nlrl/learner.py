"""Policy evaluation and improvement in words."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Unpack

import gymnasium as gym
import numpy as np

from llmguide.arguments import one_of, whole
from llmguide.core import InputError, State
from llmguide.models import DEFAULT_MODEL
from llmguide.models.options import AskingKeywords
from llmguide.models.tuning_options import TuningKeywords, TuningOptions
from llmguide.options import takes
from llmguide.roles.asking import ModelSpec, Question, Questioner, RoleOptions, best_of
from llmguide.roles.captions import Caption
from llmguide.roles.nlrl.model_operators import operators_for
from llmguide.roles.nlrl.operators import UNKNOWN, Evaluation, ExactOperators, number_text
from llmguide.roles.nlrl.worlds import Outcome, Step, World, draw, reachable, rollout, world_of
from llmguide.roles.prompts import fill

if TYPE_CHECKING:
    from llmguide.roles.nlrl.actor_critic import ActorCritic

_MOVES_TOLD = 6


@takes(RoleOptions)
class NLRL:
    """Natural Language RL: a table of evaluations in words, and the policy that they give.

    An evaluation has a `text`, and the `verdict` that ends it. Returns are not discounted. Where a
    reply is unreadable, a method gives None, and the table stays as it was.

    Three operators take the place of arithmetic: G1 of an expectation, G2 of a reward plus the
    next state's value, and I of an argmax.

    Args:
        task: A `World`, or an env with discrete actions. That is read from its table `P`, or else
            counted from `steps` of random play, with each caption as a state.
        model: A model, "rules" for exact arithmetic, or None for random verdicts.
        caption: A function from `(obs, info)` to the situation in words.
        moves: A name for each of the env's actions.
        steps: The steps of random play, for an env that has no table.
        horizon: The most moves in a rollout.
        seed: The seed of the random play, the rollouts and the breaking of ties.
        **model_options: `load_model`'s options, and `reply_tokens`. `max_calls` is 10,000 here.

    Attributes:
        values: The evaluation of each state that has one.
        policy: The move in each state that has one. In the others it is random.
    """

    def __init__(
        self,
        task: World | gym.Env,
        model: ModelSpec = DEFAULT_MODEL,
        *,
        caption: Caption | None = None,
        moves: Sequence[str] | None = None,
        steps: int = 20_000,
        horizon: int = 100,
        seed: int = 0,
        **model_options: Unpack[AskingKeywords],
    ) -> None:
        seed, steps = whole("seed", seed, 0, 2**32), whole("steps", steps, 1, 10**8)
        self.world = (
            task if isinstance(task, World) else world_of(task, caption, moves, steps, seed)
        )
        self.horizon, self.rng = whole("horizon", horizon, 1, 10**6), np.random.default_rng(seed)
        by_rule = isinstance(model, str) and model.strip().lower() == "rules"
        self._questioner = Questioner(None if by_rule else model, **model_options)
        if self._questioner.oracle:
            raise InputError('NLRL has its own oracle. Pass model="rules".')
        self.operators = (
            ExactOperators() if by_rule else operators_for(self.world, self._questioner, self.rng)
        )
        self.account = self._questioner.account
        self.account.source = "oracle" if by_rule else self.account.source
        self.values: dict[State, Evaluation] = {}
        self.policy: dict[State, str] = {}

    def act(self, state: State) -> str:
        """The policy's move, or a random one where it has none.

        Args:
            state: The world's state to move from.
        """
        moves = self.world.moves(state)
        return self.policy.get(state) or moves[int(self.rng.integers(len(moves)))]

    def monte_carlo(self, state: State, move: str, samples: int = 4) -> Evaluation | None:
        """Evaluate a move by playing on to the end: Q(s, a) = G1(whole rollouts of the policy).

        Args:
            state: The world's state to move from.
            move: The first move of each rollout.
            samples: How many rollouts to play.
        """
        played = (
            rollout(self.world, state, self.act, self.horizon, self.rng, move)
            for _ in range(whole("samples", samples, 1, 10**6))
        )
        return self.judge_rollouts(state, list(played))

    def judge_rollouts(self, state: State, rollouts: Sequence[Sequence[Step]]) -> Evaluation | None:
        """One evaluation from several rollouts, by G1.

        Args:
            state: The state that they all start in.
            rollouts: The steps of each. A step has a `move` and a `reward`.
        """
        told = []
        for steps in rollouts:
            moves = ", ".join(s.move for s in steps[:_MOVES_TOLD]) + " and so on" * (
                len(steps) > _MOVES_TOLD
            )
            total = sum(step.reward for step in steps)
            reason = fill("value_rollout", moves=moves, reward=number_text(total))
            told.append((1 / len(rollouts), Evaluation.of(reason, total)))
        return self.operators.aggregate(self.world.describe(state), told)

    def td(self, state: State, move: str, samples: int | None = None) -> Evaluation | None:
        """Evaluate a move by looking one step ahead: Q(s, a) = G1(G2(step, V(s′))).

        Args:
            state: The world's state to move from.
            move: The move to evaluate.
            samples: How many of its outcomes to draw. Left out, all count, by their chances.
        """
        outcomes = self.world.outcomes(state, move)
        if samples is not None and len(outcomes) > 1:
            drawn = (draw(outcomes, self.rng) for _ in range(whole("samples", samples, 1, 10**6)))
            outcomes = [Outcome(1 / samples, after, reward) for _, after, reward in drawn]
        parts = []
        for chance, after, reward in outcomes:
            later = None if after is None else self.values.get(after, UNKNOWN)
            if (part := self.operators.combine(move, reward, later)) is None:
                return None
            parts.append((chance, part))
        return self.operators.aggregate(self.world.describe(state), parts)

    def improve(self, state: State, moves: Mapping[str, Evaluation | None]) -> str | None:
        """Choose the policy's move: π(s) = I(s, each move's evaluation). Its own becomes V(s).

        Args:
            state: The world's state to move from.
            moves: Each move's evaluation, as `td` or `monte_carlo` gives it.
        """
        known = {move: value for move, value in moves.items() if value is not None}
        if len(known) < len(moves):
            return None
        if chosen := self.operators.improve(self.world.describe(state), known, self.rng):
            self.policy[state], self.values[state] = chosen, known[chosen]
        return chosen

    def iterate(
        self,
        sweeps: int = 20,
        *,
        method: str = "td",
        samples: int | None = None,
        states: Sequence[State] | None = None,
    ) -> None:
        """Evaluate every move and improve the policy, in one state after another.

        Args:
            sweeps: The passes over the states.
            method: How a move is evaluated: "td" or "monte_carlo".
            samples: That method's `samples`. Left out, it has its own default.
            states: The states to visit, in order. Left out, they are all that can be reached, up
                to 100,000, and the farthest go first.
        """
        evaluate: Callable[..., Evaluation | None] = getattr(
            self, one_of("method", method, ("td", "monte_carlo"))
        )
        more = {} if samples is None else {"samples": samples}
        states = reachable(self.world)[::-1] if states is None else states
        for _ in range(whole("sweeps", sweeps, 1, 10**6)):
            for state in states:
                self.improve(
                    state, {m: evaluate(state, m, **more) for m in self.world.moves(state)}
                )

    def ask_directly(self, state: State) -> str | None:
        """The model's own choice, with no evaluations. This is the baseline.

        Args:
            state: The world's state to move from.
        """
        if self._questioner.model is None:
            raise InputError("There is no model to ask. Name one, such as hf:<model or folder>.")
        world, moves = self.world, self.world.moves(state)
        question = Question(world.rules, (), world.describe(state), fill("move_lead"), (*moves,))
        weights = self._questioner.weigh(question)
        return None if weights is None else best_of(moves, weights, self.rng)

    @takes(TuningOptions)
    def actor_critic(
        self,
        model: str = "hf:distilbert/distilgpt2",
        *,
        seed: int | None = None,
        **tuning: Unpack[TuningKeywords],
    ) -> ActorCritic:
        """A small model to train as critic and policy, on the targets that these operators give.

        Args:
            model: `hf:<model or folder>`. A server has no weights to tune.
            seed: The seed of the order of the batches, and of any random weights. Left out, it is
                drawn from this learner's generator.
            **tuning: `pretrained`, `blocks`, `learning_rate` and `device`, as in `LID`.
        """
        from llmguide.roles.nlrl.actor_critic import ActorCritic  # torch is slow to import.

        return ActorCritic(self, model, seed=seed, **tuning)
