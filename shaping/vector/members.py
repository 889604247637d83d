"""Reaches each env of a vector env: in this process, in a worker, or only by its results."""

from __future__ import annotations

import inspect
import pickle
import uuid
from collections.abc import Mapping
from functools import partial
from typing import Any

import cloudpickle
import gymnasium as gym
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv

from llmguide.core import InputError, LLMGuideError
from llmguide.env_options import ShapingOptions
from llmguide.shaping.vector.member import Member, TappedMember

Requests = Mapping[int, tuple[Any, ...]]
"""A method's arguments, for each env that is asked."""

_REQUEST = "llmguide_request"
_IN_THIS_WORKER: dict[str, Member] = {}


class LocalMembers:
    def __init__(self, members: list[Member]) -> None:
        self._members, self.tapped = members, isinstance(members[0], TappedMember)

    def ask(self, method: str, requests: Requests) -> dict[int, Any]:
        return {n: getattr(self._members[n], method)(*each) for n, each in requests.items()}

    def equip(self, options: ShapingOptions, planned: bool) -> None:
        for number, member in enumerate(self._members):
            member.equip(options, planned, self._members[0] if number else None)


class WorkerMembers:
    """It uses only `set_attr` and `call`, so the workers live on, with all that was set in them."""

    tapped = True

    def __init__(self, base: AsyncVectorEnv, space: gym.Space) -> None:
        self._base, self._key = base, uuid.uuid4().hex
        self.ask("join", dict.fromkeys(range(base.num_envs), (space,)))

    def ask(self, method: str, requests: Requests) -> dict[int, Any]:
        if not requests:
            return {}
        packed = {number: _packed(each) for number, each in requests.items()}
        calls = [
            partial(_serve, self._key, method, packed.get(n)) for n in range(self._base.num_envs)
        ]
        self._base.set_attr(_REQUEST, calls)
        replies = self._base.call(_REQUEST)
        for reply in replies:
            if isinstance(reply, LLMGuideError):
                raise reply
        return {number: pickle.loads(replies[number]) for number in requests}

    def equip(self, options: ShapingOptions, planned: bool) -> None:
        self.ask("equip", dict.fromkeys(range(self._base.num_envs), (options, planned)))


def members_of(env: VectorEnv) -> LocalMembers | WorkerMembers:
    base, space = env.unwrapped, env.single_observation_space
    if isinstance(base, AsyncVectorEnv):
        return WorkerMembers(base, space)
    if isinstance(base, SyncVectorEnv):
        return LocalMembers([TappedMember(each, space) for each in base.envs])
    return LocalMembers([Member(VectorEnvRow(env), space) for _ in range(env.num_envs)])


class VectorEnvRow(gym.Env):
    """Stands in for one env of a vector env that has no object for each, such as CartPole's."""

    def __init__(self, env: VectorEnv) -> None:
        self.observation_space = env.single_observation_space
        self.action_space, self.spec = env.single_action_space, env.spec
        self.abstraction = getattr(env.unwrapped, "abstraction", None)


def _serve(key: str, method: str, packed: bytes | None) -> bytes | LLMGuideError | None:
    """In a worker. An error of ours is returned, since one that is raised would end the worker."""
    if packed is None:
        return None
    try:
        arguments = pickle.loads(packed)
        if method == "join":
            _IN_THIS_WORKER[key] = TappedMember(_workers_env(), *arguments)
            return _packed(None)
        return _packed(getattr(_IN_THIS_WORKER[key], method)(*arguments))
    except LLMGuideError as error:
        return error


def _workers_env() -> gym.Env:
    """`call` hands a function no env, and the worker's loop is all that holds it."""
    frame = inspect.currentframe()
    while frame is not None:
        if isinstance(env := frame.f_locals.get("env"), gym.Env) and env.has_wrapper_attr(_REQUEST):
            return env
        frame = frame.f_back
    raise InputError(
        "This AsyncVectorEnv's worker function has no variable `env`, so llmguide cannot find its "
        "env. Use gymnasium's own worker, or wrap each env before it goes into the vector env."
    )


def _packed(value: object) -> bytes:
    try:
        return cloudpickle.dumps(value)
    except (TypeError, pickle.PicklingError) as error:
        raise InputError(
            "The abstraction, the success test and each problem must pass between an "
            f"AsyncVectorEnv's processes, and one cannot: {error}. Use a SyncVectorEnv, or wrap "
            "each env before it goes into the vector env."
        ) from error
