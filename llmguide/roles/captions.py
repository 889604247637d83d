"""An env's observations and steps in words."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import gymnasium as gym

from llmguide import registry
from llmguide.arguments import check_functions
from llmguide.core import InputError, LLMGuideError
from llmguide.family import family_of
from llmguide.shaping.wrapper import shaped_layer


class Moment(NamedTuple):
    obs: Any
    info: Mapping[str, Any]


Caption = Callable[[Any, Mapping[str, Any]], str]
"""From an observation and its info, the situation in words."""

Event = Callable[[Moment, Any, Moment], str | Sequence[str] | None]
"""From the moment before, the action and the moment after: what happened, if anything."""


def call(name: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """A user's function. If it raises, the error says which one."""
    try:
        return function(*arguments)
    except LLMGuideError:
        raise
    except Exception as error:
        raise InputError(
            f"The {name} function raised {type(error).__name__}: {error}. Fix it, and check that "
            f"it takes {len(arguments)} arguments."
        ) from error


def check_env(env: object) -> None:
    if not isinstance(env, gym.Env):
        raise InputError(
            f"Expected one gymnasium env, not {env!r}. For a vector env, wrap each of its envs, "
            "as SB3's make_vec_env(..., wrapper_class=role.wrap) does."
        )


def own_words(env: gym.Env) -> Any:
    """What has the built-in `caption`, `event` and `goals` of `env`, if there are any."""
    entry = registry.CAPTIONS.get(family_of(env.unwrapped).name)
    return registry.load(entry)(env.unwrapped) if entry else env.unwrapped


class Narrator:
    """Follows one env. With no `event` function, each change of the caption is an event."""

    def __init__(self, env: gym.Env, caption: Caption | None, event: Event | None = None) -> None:
        check_env(env)
        given = {"caption": caption, "event": event}
        check_functions(**{name: each for name, each in given.items() if each is not None})
        self.words = words = own_words(env)
        self._caption = caption or getattr(words, "caption", None)
        self._event = event or (None if caption else getattr(words, "event", None))
        # The built-in captions of grids and Crafter tell only what is in view.
        self.sets_scene = bool(caption or (self._caption and words is env.unwrapped))
        if not (self._caption or self._event):
            raise InputError(
                f"llmguide has no words for {type(env.unwrapped).__name__}. Pass caption= to the "
                "role: a function from (obs, info) to a sentence."
            )
        # Under `llmguide.make`, the functions get the env's own observation, not its encoding.
        self._shaped = shaped_layer(env)
        self.situation = ""

    def start(self, obs: Any, info: Mapping[str, Any]) -> list[str]:
        self.moment = Moment(self._shaped.inner_obs if self._shaped else obs, info)
        if self._caption:
            self.situation = _text("caption", call("caption", self._caption, *self.moment))
        return [] if self._event else [self.situation]

    def step(self, action: Any, obs: Any, info: Mapping[str, Any]) -> list[str]:
        before, said = self.moment, self.situation
        changes = self.start(obs, info)
        if not self._event:
            return changes if self.situation != said else []
        events = call("event", self._event, before, action, self.moment) or []
        listed = events if isinstance(events, list | tuple) else [events]
        return [_text("event", each) for each in listed]


def _text(name: str, value: object) -> str:
    if not (isinstance(value, str) and value.strip()):
        raise InputError(f"The {name} function must return some words, not {value!r}.")
    return value
