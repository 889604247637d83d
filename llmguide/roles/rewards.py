"""What the roles that pay a reward share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import SupportsFloat

import gymnasium as gym
from gymnasium.utils import RecordConstructorArgs

from llmguide.arguments import number
from llmguide.roles.arguments import WrappingRole
from llmguide.roles.asking import Questioner
from llmguide.roles.captions import Caption, Event, Narrator, check_env
from llmguide.shaping.handover import RewardLayer
from llmguide.shaping.restarts import was_reset
from llmguide.shaping.signals import InfoLoggingTaskReturn
from llmguide.shaping.wrap import wrap
from llmguide.shaping.wrapper import shaped_layer


class RewardRole(WrappingRole, ABC):
    """A role that adds a reward of its own, from an env's events in words."""

    policy_invariant = False

    def __init__(
        self,
        questioner: Questioner,
        caption: Caption | None,
        event: Event | None,
        scale: float,
        task_weight: float,
    ) -> None:
        self._questioner, self.account = questioner, questioner.account
        self.caption, self.event = caption, event
        self.scale = number("scale", scale, 0, 1e6)
        self.task_weight = number("task_weight", task_weight, 0, 1e6)

    @abstractmethod
    def wrap(self, env: gym.Env) -> RewardedEnv: ...


class RewardedEnv(RewardLayer, RecordConstructorArgs, ABC):
    """`info["llmguide"]` keeps the task's own reward, and gains "role_reward"."""

    policy_invariant = False

    def __init__(self, env: gym.Env, role: RewardRole) -> None:
        RecordConstructorArgs.__init__(self, role=role, _disable_deepcopy=True)
        check_env(env)
        gym.Wrapper.__init__(self, env if shaped_layer(env) else wrap(env, None))
        self.role = role
        self.narrator = Narrator(self.env, role.caption, role.event)

    @abstractmethod
    def _begin(self, events: list[str]) -> None: ...

    @abstractmethod
    def _pay(self, before: str, events: list[str], over: bool) -> tuple[float, dict[str, object]]:
        """From the caption before a step and its events: the reward, and more for `info`."""

    def hand_over(self, gamma: float | None) -> bool:
        super().hand_over(gamma)
        return True

    def reset(
        self, *, seed: int | None = None, options: dict[str, object] | None = None
    ) -> tuple[object, dict[str, object]]:
        obs, info = self.env.reset(seed=seed, options=options)
        self._begin(self.narrator.start(obs, info))
        return obs, info

    def step(self, action: object) -> tuple[object, SupportsFloat, bool, bool, dict[str, object]]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        if was_reset(info):
            self._begin(self.narrator.start(obs, info))
            return obs, reward, terminated, truncated, info
        before = self.narrator.situation
        paid, more = self._pay(
            before, self.narrator.step(action, obs, info), terminated or truncated
        )
        paid *= self.role.scale
        task, shaped = self._rewards_inside(float(reward), info)
        own = {**info["llmguide"], "role_reward": paid, "policy_invariant": False, **more}
        own |= {"task_reward": task, "reward": self.role.task_weight * shaped + paid}
        info = InfoLoggingTaskReturn(info, llmguide=own)
        return obs, self._returned(own), terminated, truncated, info
