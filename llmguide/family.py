"""What the core flow needs from a kind of env."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import gymnasium as gym

from llmguide import registry
from llmguide.core import (
    Abstraction,
    Action,
    Bonus,
    CountingPlanner,
    GoalTest,
    InputError,
    Plan,
    Potential,
    Problem,
    State,
)
from llmguide.env_options import EnvOptions, ShapingOptions, VectorOptions

if TYPE_CHECKING:
    from stable_baselines3.common.vec_env import VecEnv

NO_LEGAL_ACTIONS = (
    'masks="abstraction" needs an abstraction whose moves are the env\'s own actions, and these '
    "are not. A grid level, a transition table, a PDDL env and FromFunctions(..., actions=...) "
    "have such moves. Use one of those, or the env's own masks."
)


class Family:
    """A kind of env. A subclass sets `name`, defines `claims`, and overrides what else it has.

    An env can be given another family's abstraction. So an abstraction names its own `family`,
    which then supplies `shapings`, `potential`, `bonus`, `legal_actions` and `hidden_state`.
    Problems and potentials name theirs too, for their pictures.

    Attributes:
        name: Its key in `registry.FAMILIES`.
        title: What an error calls its envs.
        shapings: The values of `shaping` that it has.
        learner_noun: What an error calls one of its `algorithms`.
        slip_actions: How many of the first actions a slip draws from. None is all of them.
        plans_in_bare_actions: Whether its problems give the actions of the env with no wrappers.
    """

    name: ClassVar[str]
    title: ClassVar[str] = "this env"
    shapings: ClassVar[tuple[str, ...]] = ("dense", "subgoals", "none")
    learner_noun: ClassVar[str] = "algorithm"
    slip_actions: ClassVar[int | None] = None
    plans_in_bare_actions: ClassVar[bool] = False

    def claims(self, env: gym.Env) -> bool:
        """Whether `env`, which may be wrapped, is of this kind. It must import nothing slow."""
        raise NotImplementedError

    def check(self, env: gym.Env) -> None:
        """Raise `InputError` if `env`, just built, cannot be played."""

    def abstraction(self, env: gym.Env) -> Abstraction | None:
        """What reads `env`, or None if the user has to supply that."""
        return None

    def potential(
        self, abstraction: Abstraction, problem: Problem, plan: Plan, options: ShapingOptions
    ) -> Potential:
        """Φ for one episode."""
        raise NotImplementedError

    def bonus(self, abstraction: Abstraction, problem: Problem, plan: Plan) -> Bonus:
        """MEDIC's bonus for one episode, if "medic" is among `shapings`."""
        raise NotImplementedError

    def legal_actions(
        self, abstraction: Abstraction, problem: Problem, state: State
    ) -> Collection[Action]:
        """The env's actions that the plan's critic allows in a state that `observe` gave."""
        raise InputError(NO_LEGAL_ACTIONS)

    def hidden_state(self, abstraction: Abstraction, shaping: str) -> list[str]:
        """What the shaping reads that the agent does not see, for a report to name."""
        return ["whatever its abstraction reads"]

    def encoder(self, env: gym.Env, options: EnvOptions) -> gym.Env | None:
        """The shaped `env` with flat observations, or None for plain flattening."""
        return None

    def why_not_compiled(self, env: gym.Env, options: VectorOptions) -> str:
        """Why `vector_env` cannot stand in for the unwrapped `env`. Empty if it can."""
        return "this kind of env has no compiled form"

    def vector_env(
        self, env: gym.Env, options: VectorOptions, guide: CountingPlanner | None
    ) -> VecEnv:
        """A fast vector env that plays, shapes and encodes as the plain one does.

        If the family has `spare_layouts`, it must have `skip(layouts)`, as an `ArrayVecEnv` does.
        """
        raise NotImplementedError

    def algorithms(self) -> Mapping[str, object]:
        """The registry's entries for those that can learn in its envs."""
        return registry.ALGORITHMS

    def start_repairs(self, abstraction: Abstraction, guide: Any) -> None:
        """From now on, let experience correct this env's potentials, if the family can."""

    def goal_test(self, env: gym.Env) -> GoalTest | None:
        """What tells a success in `env`, if the family can. The env's own flag comes before it."""
        return None

    def spare_layouts(self, env: gym.Env, count: int) -> Collection[Hashable]:
        """The `layout`s of the seeds below `count`, which training then skips. It may reset `env`.

        It is empty where the env has none to spare, or the family cannot tell.
        """
        return ()

    def layout(self, env: gym.Env) -> Hashable:
        """What tells the level on which `env` has just been reset from its others."""
        raise NotImplementedError

    def check_shaping(self, shaping: str) -> None:
        if shaping not in self.shapings:
            owners = [each.title for each in _families() if shaping in each.shapings]
            raise InputError(
                f"shaping={shaping!r} is for {' and '.join(owners)}, and is not defined for "
                f"{self.title}. Use 'dense'."
            )


def _families() -> list[Family]:
    return [registry.load(entry)() for entry in registry.FAMILIES.values()]


def family_of(env: gym.Env) -> Family:
    return next(family for family in reversed(_families()) if family.claims(env))


def family_named(name: str) -> Family:
    return registry.load(registry.FAMILIES[name])()
