"""Captions for minigrid levels, from the agent's own view, and their sub-goals as skills."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import cast

import numpy as np
from minigrid.core.actions import Actions
from minigrid.core.constants import OBJECT_TO_IDX

from llmguide.abstractions.grid.actions import PosedSituation
from llmguide.abstractions.grid.colours import colour_name
from llmguide.abstractions.grid.reader import GridAbstraction
from llmguide.abstractions.grid.situation import Situation
from llmguide.core import InputError, Observation
from llmguide.roles.captions import Moment
from llmguide.roles.skills import AbstractSkills

_DOOR, _GOAL, _LAVA = (OBJECT_TO_IDX[kind] for kind in ("door", "goal", "lava"))
_VERBS = ("pick up", "drop", "open", "close")


class GridWords:
    def caption(self, obs: Observation, info: Mapping[str, object]) -> str:
        image, (x, y) = _view(obs)
        cells = image[..., 0] >= _DOOR
        cells[x, y] = False
        seen = sorted({_spoken(*cell) for cell in image[cells].tolist()})
        held = _spoken(*image[x, y].tolist()) if image[x, y, 0] >= _DOOR else "nothing"
        return f"You see: {', '.join(seen) or 'nothing'}. You have: {held}."

    def event(self, before: Moment, action: int, after: Moment) -> list[str]:
        (was, (x, y)), (now, _) = _view(before.obs), _view(after.obs)
        ahead, action = was[x, y - 1].tolist(), after.info.get("executed_action", action)
        if action == Actions.forward and ahead[0] in (_GOAL, _LAVA):
            return ["reach the goal" if ahead[0] == _GOAL else "step into lava"]
        if action == Actions.forward and _LAVA in now[[x - 1, x + 1, x], [y, y, y - 1], 0]:
            return ["walk beside lava"]
        if was[x, y, 0] != now[x, y, 0]:
            taken = now[x, y, 0] >= _DOOR
            thing = (now if taken else was)[x, y].tolist()
            return [f"{'pick up' if taken else 'drop'} the {_name(*thing)}"]
        if action == Actions.toggle and ahead != now[x, y - 1].tolist():
            verb = "close" if ahead[0] == _DOOR and not ahead[2] else "open"
            return [f"{verb} the {_name(*ahead)}"]
        return []

    def goals(self, caption: str) -> list[str]:
        """Every verb with every thing in the caption, so most are nonsense."""
        things = dict.fromkeys(re.findall(r"\w+ (?:door|key|ball|box)", caption))
        return [*(f"{verb} the {thing}" for thing in things for verb in _VERBS), "reach the goal"]


class GridSkills(AbstractSkills):
    def _carry_out(self, name: str) -> bool:
        expected = self.problem.apply(self.state, name)
        outer = cast(GridAbstraction, self._reader).outer_actions
        if not (isinstance(expected, Situation) and outer.keys() >= {*expected.actions}):
            return False
        self._take([outer[action] for action in expected.actions])
        before, own = self.state, expected.mechanics
        self.state = Situation(self._reader.observe()[0].copy(), own)
        # Where the agent ends up matters only to a skill that moves nothing.
        form = PosedSituation if Situation(expected.world, own) == before else Situation
        return self.success or form(self.state.world, own) == form(expected.world, own)


def words_of(level: object) -> object:
    """A level that tells its own events keeps its own words."""
    return level if hasattr(level, "event") else GridWords()


def _view(obs: Observation) -> tuple[np.ndarray, tuple[int, int]]:
    """The image, and the agent's cell, which shows what it carries."""
    image = obs.get("image") if isinstance(obs, Mapping) else None
    if image is None or image.shape != (len(image), len(image), 3) or len(image) % 2 == 0:
        raise InputError(
            "The built-in captions need minigrid's own observations. Use llmguide.make, put the "
            "role under the wrapper that changes them, or pass caption=."
        )
    return image, (len(image) // 2, len(image) - 1)


def _name(kind: int, colour: int, state: int) -> str:
    noun = next(name for name, code in OBJECT_TO_IDX.items() if code == kind)
    return f"{colour_name(colour)} {noun}"


def _spoken(kind: int, colour: int, state: int) -> str:
    if kind in (_GOAL, _LAVA):
        return "the goal" if kind == _GOAL else "lava"
    article = ("an open", "a closed", "a locked")[state] if kind == _DOOR else "a"
    return f"{article} {_name(kind, colour, state)}"
