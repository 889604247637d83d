"""The part of the recipe that follows what a learner with rollouts sees."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Mapping
from typing import Any, NamedTuple, cast

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback

from llmguide.training.best_policy import BestPolicy
from llmguide.training.discount import last_values
from llmguide.training.giving_up import GivingUp
from llmguide.training.networks import follow_returns, is_small, scale_values
from llmguide.training.paying import signal
from llmguide.training.stalls import Stalls, dead_ends, with_share
from llmguide.training.strength import Strength

GREEDY_DISCOUNT = 0.1
"""Where Φ is dense, the first lesson is to climb it, and that needs next to no horizon."""
EARNING_STEPS, EARNING_SHARE = 40_000, 0.2
"""The steps at full success that take the discount to γ, or that share of a longer run."""
BARRIER = 0.02
"""It doubles on the way to γ, where the first route that worked must be compared with others."""
EXPLORING_BARRIER, EXPLORING_STEPS = 0.4, 8000
"""While Φ explores, an action that has never worked may be the next to. And its aims keep changing,
so the rate stays as it is after that many steps."""
EXTRA_RATE, RATE_STEPS, HASTY_STEPS = 3.0, 4000, 40_000
LONG_RUN = 200_000
"""A longer run has time for smaller steps, whose noise costs less: the rate goes as 1/√steps."""
LEAST_RATE = 0.02
BLOCK_SHARE, LONGEST_BLOCK = 0.025, 50_000
GIVEN_UP = 10
"""An episode that has stalled for this many times the patience counts as a failure at once."""
MOST_HAZARD = 0.8
_COUNTS = (
    "steps",
    "episodes",
    "lost",
    "stuck",
    "cut",
    "earned",
    "mean_square",
    "falls",
    "restored",
)
_AT_FIRST = {**dict.fromkeys(_COUNTS, 0), "strength": 1}


class Update(NamedTuple):
    """How the next update differs from SB3's.

    Attributes:
        weights: Of the rollout's steps, in the shape (steps, envs).
        rate: A factor for the learning rate.
        epochs: A factor for the number of epochs.
        exploration: The weight of the term that keeps every action in use.
        value_scale: The unit in which the value network is trained.
        softening: From 0 to 1, how far the largest advantages are drawn in.
    """

    weights: np.ndarray
    rate: float
    epochs: int
    exploration: float
    value_scale: float
    softening: float


class Adaptation(BaseCallback):
    """Watches Φ, the task's reward and success. One serves one call of `learn`.

    Args:
        model: The learner. Its `adapted` has the few numbers that outlast a call, and a checkpoint.
        first_step: Where the call began, if this goes on with one that was cut off.
        earlier: That call's own, whose best policy it takes over.
    """

    model: Any

    def __init__(
        self, model: Any, first_step: int | None = None, earlier: Adaptation | None = None
    ) -> None:
        super().__init__()
        self._state = model.adapted = {**_AT_FIRST, **model.adapted}
        self._first_step = model.num_timesteps if first_step is None else first_step
        self._stalls = Stalls(model.n_envs)
        self._best: BestPolicy = earlier._best if earlier else BestPolicy(model.policy)
        self._successes: deque[bool] = deque(maxlen=32)
        self._returns, self._discounts = np.zeros(model.n_envs), np.ones(model.n_envs)
        self._giving_up, self._success_known = GivingUp(model.n_envs), False
        self._small, self._strength = is_small(model.policy), Strength(model.n_envs, model.gamma)
        self._totals: np.ndarray | None = None
        self._seen: list[tuple[np.ndarray, ...]] = []
        self._weights: np.ndarray | None = None

    def _on_rollout_start(self) -> None:
        self._seen, self._weights = [], None
        if "gae_lambda" in self.model.left_to_recipe():
            # Losses and dead ends make returns noisy, so the targets lean more on the values.
            factor = max((1 - self._share("lost", "stuck")) ** (4 * self._horizon()), 0.5)
            self.model.rollout_buffer.gae_lambda = self.model.gae_lambda * factor
        for env in self._giving_up.due() if self._stalls.density > 0.25 else ():
            venv = self.training_env
            if venv.has_attr("time_out") and venv.env_method("time_out", indices=env)[0]:
                self._giving_up.was_cut(env)
                self._state["cut"] += 1

    def _on_training_end(self) -> None:
        self.model.rollout_buffer.gae_lambda = self.model.gae_lambda

    def _on_step(self) -> bool:
        infos, dones = self.locals["infos"], self.locals["dones"]
        potentials, totals = signal(infos, "potential"), signal(infos, "task_return")
        # An outer wrapper may repeat actions, so the step's reward is told from the return.
        rewards = signal(infos, "task_reward") if self._totals is None else totals - self._totals
        self._totals = totals * ~dones
        self._seen.append((potentials, rewards, dones.copy(), self.locals["rewards"] - rewards))
        paid = (rewards > 0).nonzero()[0].tolist()
        won = [env for env in paid if infos[env]["llmguide"]["success"]]
        self._strength.watch(potentials, rewards, dones, won)
        self._returns += self._discounts * rewards
        self._discounts *= self.model.gamma
        for env in dones.nonzero()[0].tolist():
            self._on_episode_end(env, infos[env]["llmguide"], infos[env].get("TimeLimit.truncated"))
        return True

    def _on_episode_end(self, env: int, own: Mapping[str, Any], timed_out: bool) -> None:
        self._successes.append(bool(own["success"]))
        self._success_known |= own["success"] is not None
        self._state["episodes"] += 1
        failed = own["success"] is not None and not own["success"]
        if failed and not timed_out:
            self._state["lost"] += float(self._discounts[env])
        elif failed and self._giving_up.hopeless[env]:
            self._state["stuck"] += 1
        if not self._giving_up.hopeless[env]:
            score = own["success"] if self._success_known else own["task_return"]
            self._best.add(float(score or 0), self._returns[env])
        self._giving_up.ended(env, failed, own["task_return"])
        self._returns[env], self._discounts[env] = 0, 1

    def _on_rollout_end(self) -> None:
        potentials, rewards, dones, self._shaping = map(np.array, zip(*self._seen, strict=True))
        self._weights = weights = self._stalls.weigh(potentials, rewards, dones)
        self._potentials, self._dead = potentials, dead_ends(weights, rewards, dones)
        state, success = self._state, sum(self._successes) / 32
        state["steps"] += float(weights.sum())
        needed = max(EARNING_STEPS, EARNING_SHARE * self.model._total_timesteps)
        pace = min(success / (1 - self._share("lost")), 1)
        pace *= self.model.follows_success
        state["earned"] = min(state["earned"] + pace * weights.size / needed, 1.0)
        stuck = self._stalls.ages > GIVEN_UP * self._stalls.patience
        stuck &= ~self._giving_up.hopeless & self._success_known
        for env in stuck.nonzero()[0].tolist():
            self._giving_up.give_up(env, cast(np.ndarray, self._totals)[env])
            self._best.add(0.0, self._returns[env])
        self._giving_up.watch(self._stalls.ages)

    def _share(self, *endings: str) -> float:
        """Of all episodes. One that is "lost" ended in a failure, and counts γ^(its length).

        Where many are lost, haste and random actions both cost success. The discount then rises on
        less success, and the exploration is less once the horizon is long.
        """
        count = sum(self._state[ending] for ending in endings)
        return min(count / (self._state["episodes"] or 1), MOST_HAZARD)

    def _horizon(self) -> float:
        """From 0 with no discount to 1 at γ, on a log scale."""
        return math.log(_gap(self.model.rollout_buffer.gamma)) / math.log(_gap(self.model.gamma))

    def start_discount(self) -> float:
        """A sparse Φ pays seldom, so the horizon must be long enough to reach a payment."""
        return max(GREEDY_DISCOUNT, (1 - self._stalls.density) * self.unearned_discount())

    def unearned_discount(self) -> float:
        """Where the discount waits for success. Its horizon is the square root of γ's."""
        return 1 - math.sqrt(_gap(self.model.gamma))

    def earned_discount(self, start: float) -> float:
        """The horizon, 1/(1 − discount), grows by a constant factor for each step of success."""
        earned, gamma = self._state["earned"], self.model.gamma
        return gamma if earned == 1 else 1 - (1 - start) ** (1 - earned) * _gap(gamma) ** earned

    def update(self) -> Update | None:
        """None if the buffer holds no rollout that this has watched."""
        if (weights := self._weights) is None:
            return None
        model, state, buffer = self.model, self._state, self.model.rollout_buffer
        self._rescale_shaping()
        returns = buffer.returns.astype(float).reshape(weights.shape)
        follow_returns(model.policy, buffer.values.reshape(weights.shape), returns, weights)
        square = float(np.average(returns**2, weights=weights))
        state["mean_square"] = 0.95 * (state["mean_square"] or square) + 0.05 * square
        total = model._total_timesteps
        fading = min(max(2 * (total - model.num_timesteps) / (total - self._first_step), 0), 1)
        early = 1 + self._small * EXTRA_RATE / (1 + state["steps"] / RATE_STEPS)
        hasty = state["steps"] < HASTY_STEPS
        calm = 1 if hasty else min(max(math.sqrt(LONG_RUN / total), 0.5), 1)
        caution = max(fading * 0.5 ** state["falls"], LEAST_RATE)
        horizon = self._horizon()
        barrier = BARRIER * (1 + horizon) * caution**2 * (1 - self._share("lost")) ** horizon
        if exploring := self._exploring():
            barrier = max(barrier, EXPLORING_BARRIER * exploring * caution)
            state["steps"] = min(state["steps"], EXPLORING_STEPS)
        self._value_dead_ends()
        return Update(
            with_share(weights, self._dead) if self._dead.any() else weights,
            rate=early * calm * caution * math.sqrt(weights.mean()),
            epochs=1 + (self._small and hasty),
            exploration=0 if isinstance(model.action_space, spaces.Box) else barrier,
            value_scale=math.sqrt(state["mean_square"]) or 1.0,
            softening=self._stalls.density * max(1 - horizon, 0) ** 3,
        )

    def _exploring(self) -> float:
        venv, method = self.training_env, "potential_exploring"
        return venv.env_method(method, indices=0)[0] if venv.has_attr(method) else 0.0

    def _value_dead_ends(self) -> None:
        """Their targets are what is left with no more progress, and they teach no action.

        A dead end's value is bootstrapped from itself alone. It would keep what the network has
        carried over from other states, and so hide much of the cost of falling in.
        """
        buffer, dead = self.model.rollout_buffer, self._dead
        each_step = self._state["strength"] * (self.model.gamma - 1) * self._potentials
        buffer.returns[dead] = (buffer.rewards + buffer.gamma * each_step / _gap(buffer.gamma))[
            dead
        ]
        buffer.advantages[dead] = 0 if dead.all() else np.median(buffer.advantages[~dead])

    def _rescale_shaping(self) -> None:
        buffer, strength = self.model.rollout_buffer, self._state["strength"]
        if strength != 1:
            ahead = last_values(buffer)
            buffer.rewards += (strength - 1) * self._shaping
            buffer.compute_returns_and_advantage(ahead, self._seen[-1][2])

    def after_update(self) -> None:
        """After a fall, the discount steps back if it still can, and else the updates shrink."""
        model, state, self._weights = self.model, self._state, None
        if (change := self._strength.factor(state["strength"]) / state["strength"]) != 1:
            state["strength"], state["mean_square"] = state["strength"] * change, 0.0
            scale_values(model.policy, min(change, 1))
        last = model._total_timesteps - model.num_timesteps < model.n_steps * model.n_envs
        block = min(BLOCK_SHARE * (model._total_timesteps - self._first_step), LONGEST_BLOCK)
        if model.follows_success and self._best.review(model.num_timesteps, block, last):
            state["falls"] += model.discount_risen == 1 or state["earned"] == 0
            state["earned"] /= 2
            state["restored"] += 1
        self.logger.record("train/cut_short", state["cut"])
        self.logger.record("train/restored", state["restored"])
        self.logger.record("train/shaping_strength", state["strength"])


def _gap(discount: float) -> float:
    return max(1 - discount, 1e-4)
