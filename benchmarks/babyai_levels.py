"""The 19 levels of the BabyAI paper, and the published figures for them."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

from minigrid.envs.babyai.core.levelgen import LevelGen

from llmguide.core import EnvSource


class Level(NamedTuple):
    """One level, with what was published for it.

    Attributes:
        small: Whether it has one room.
        imitation: The percentage of success after imitating 1M demonstrations, from
            Chevalier-Boisvert et al. (2019), arXiv 1810.08272.
        episodes: The thousands of episodes that PPO took to 99%, with the best network for that
            level in Hui et al. (2020), arXiv 2007.12770.
    """

    small: bool
    imitation: float
    episodes: str = ""


LEVELS = {
    "GoToObj": Level(True, 100),
    "GoToRedBallGrey": Level(True, 100, "21"),
    "GoToRedBall": Level(True, 100, "155"),
    "GoToLocal": Level(True, 99.8, "242"),
    "PutNextLocal": Level(True, 99.2, "876"),
    "PickupLoc": Level(True, 99.4, "710"),
    "GoToObjMaze": Level(False, 99.9),
    "GoTo": Level(False, 99.4, "454"),
    "Pickup": Level(False, 99),
    "UnblockPickup": Level(False, 99),
    "Open": Level(False, 100),
    "Unlock": Level(False, 98.4),
    "PutNext": Level(False, 98.8),
    "Synth": Level(False, 97.3),
    "SynthLoc": Level(False, 97.9),
    "GoToSeq": Level(False, 95.4),
    "SynthSeq": Level(False, 87.7),
    "GoToImpUnlock": Level(False, 87.2),
    "BossLevel": Level(False, 77),
}


def source_of(name: str) -> EnvSource:
    """minigrid lacks the paper's PutNext, so that is its own generator, held to one such clause."""
    if name == "PutNext":
        only = {"action_kinds": ["putnext"], "instr_kinds": ["action"]}
        return partial(LevelGen, locked_room_prob=0, locations=False, unblocking=False, **only)
    return f"BabyAI-{name}-v{int(name in ('Unlock', 'GoToImpUnlock'))}"
