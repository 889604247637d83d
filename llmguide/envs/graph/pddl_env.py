"""A PDDL problem as a gymnasium env."""

from __future__ import annotations

from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from llmguide.abstractions import read_pddl
from llmguide.abstractions.graph.observed import ObservedAbstraction, OwnObservations, Scale
from llmguide.abstractions.graph.pddl.grounding import bits
from llmguide.abstractions.graph.pddl.problem import PddlProblem
from llmguide.abstractions.graph.pddl.reader import PathOrText
from llmguide.arguments import number
from llmguide.core import InputError, Plan, Problem
from llmguide.step_values import checked_action
from llmguide.wrappers import bare_actions


class PddlEnv(gym.Env):
    """Action n is `action_names[n]`, and input n is whether `fact_names[n]` holds.

    The goal pays 1, and action costs are ignored. An action whose precondition fails does nothing.
    With chance `slip`, a random one of those that apply runs in its place.
    """

    def __init__(self, domain: PathOrText, problem: PathOrText, slip: float = 0.0) -> None:
        self._slip = number("slip", slip, 0, 1)
        self.problem = read_pddl(domain, problem)
        reached, self._operators = self.problem.reachable
        if not (self._operators and reached) or self.problem.is_goal(self.problem.initial):
            raise InputError(
                "This problem starts at its goal, or no action can ever be taken in it."
            )
        task = self.problem.task
        self._bits = np.array(sorted(bits(reached), key=task.facts.__getitem__))
        self.fact_names = [str(task.facts[bit]) for bit in self._bits]
        self.action_names = [operator.name for operator in self._operators]
        self.action_space = spaces.Discrete(len(self._operators))
        self.observation_space = spaces.MultiBinary(len(self._bits))
        self._size, self.state = reached.bit_length(), self.problem.initial
        self.abstraction = _Itself()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.state = self.problem.initial
        return self.observation(), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        operator = self._operators[checked_action(action, len(self._operators))]
        slipped = self._slip and self.np_random.random() < self._slip
        if slipped and (legal := self.problem.legal(self.state)):
            operator = legal[self.np_random.integers(len(legal))]
        if operator.precondition.holds(self.state):
            self.state = operator.after(self.state)
        done = self.problem.is_goal(self.state)
        return self.observation(), float(done), done, False, {"is_success": done}

    def action_masks(self) -> np.ndarray:
        return np.array([each.precondition.holds(self.state) for each in self._operators])

    def observation(self) -> np.ndarray:
        packed = np.frombuffer(self.state.to_bytes(self._size // 8 + 1, "little"), np.uint8)
        return np.unpackbits(packed, bitorder="little")[self._bits].astype(np.int8)


class _Steps(PddlProblem):
    """In the env, each action takes one step, whatever it costs."""

    def __init__(self, env: PddlEnv, actions: dict[int, int]) -> None:
        super().__init__(env.problem.task, env.problem.task.instance.facts)
        self.stochastic = env._slip > 0
        self._numbers = {env.action_names[own]: action for action, own in actions.items()}

    def starting_at(self, start: int) -> Problem:
        """Every episode has the same start."""
        return self

    def in_actions(self) -> Problem:
        raise InputError("A PDDL plan's steps are the env's actions already. Leave out level.")

    def refine(self, plan: Plan) -> list[int]:
        return [self._numbers[step] for step in plan.steps if step in self._numbers]

    def cost(self, state: int, action: str) -> float:
        return 1.0


class _Itself:
    """The env's own problem is an exact abstraction of it."""

    def bind(self, env: gym.Env, seed: int) -> ObservedAbstraction:
        inner: Any = env.unwrapped
        problem = _Steps(inner, bare_actions(env) or {})
        state = partial(_state, [1 << bit for bit in inner._bits.tolist()])
        return OwnObservations(ObservedAbstraction(Scale(), state, problem.starting_at), env)


def _state(masks: list[int], obs: np.ndarray) -> int:
    return sum(masks[index] for index in np.flatnonzero(obs).tolist())
