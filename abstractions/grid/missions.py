"""Reads the mission of a live level from its verifier or its own fields, never from its text."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec

from minigrid import envs
from minigrid.core.world_object import WorldObj
from minigrid.envs.babyai.core import verifier
from minigrid.envs.babyai.core.roomgrid_level import RoomGridLevel
from minigrid.envs.obstructedmaze import ObstructedMazeEnv
from minigrid.envs.wfc import WFCEnv
from minigrid.minigrid_env import MiniGridEnv

from llmguide.abstractions.grid.world import (
    BABYAI_RULES,
    GO_TO,
    GOAL_RULES,
    OPEN,
    PICK_UP,
    PUT,
    PUT_NEAR_RULES,
    RED_BLUE_RULES,
    VISIT_RULES,
)
from llmguide.core import InputError

HOW_TO_DECLARE = "Call llmguide.abstractions.declare_rules(self) at the end of its _gen_grid."

_REFUSED = {
    envs.DynamicObstaclesEnv: "its obstacles move at random, so no deterministic model fits it",
    envs.MemoryEnv: "it tests memory, and a plan read from the grid would give the answer away",
    envs.PlaygroundEnv: "it has no mission and no reward",
}
_PICK_UP_ONE = (
    envs.UnlockPickupEnv,
    envs.BlockedUnlockPickupEnv,
    envs.KeyCorridorEnv,
    ObstructedMazeEnv,
)
_VERBS = {
    verifier.GoToInstr: GO_TO,
    verifier.PickupInstr: PICK_UP,
    verifier.OpenInstr: OPEN,
    verifier.PutNextInstr: PUT,
}
_PLACES = {
    None: "",
    "left": " on your left",
    "right": " on your right",
    "front": " in front of you",
    "behind": " behind you",
}


DoneFlag = tuple[object, str, object]
"""An object, the name of its attribute, and the value that this has once a clause is done."""


@dataclass(frozen=True)
class ObjectSet:
    """The objects that would do, and what to call any one of them."""

    objects: Sequence[WorldObj] = ()
    phrase: str = ""


@dataclass(frozen=True)
class Clause:
    verb: int
    targets: ObjectSet
    others: ObjectSet = ObjectSet()
    strict: bool = False
    held_before: WorldObj | None = None


@dataclass(frozen=True)
class Mission:
    """The `first` clauses come before the rest. `watched` lists what shows that each is done."""

    rules: int
    clauses: Sequence[Clause]
    first: int = 1
    strict_order: bool = False
    spot: tuple[int, int] | None = None
    watched: Sequence[DoneFlag] = ()

    def progress(self) -> int:
        """A bit for each clause that the env holds to be done, short of the episode's end."""
        done = 0
        for bit, (owner, field, value) in enumerate(self.watched):
            done |= (getattr(owner, field, None) == value) << bit
        return done


def name_of(env: MiniGridEnv) -> str:
    return env.spec.id if env.spec else type(env).__name__


def check_generator(env: MiniGridEnv) -> None:
    """WFC levels need imageio, and pattern files that minigrid's wheel leaves out."""
    if isinstance(env, WFCEnv) and not (find_spec("imageio") and env.config.pattern_path.exists()):
        raise InputError(
            f"{name_of(env)} cannot be reset: its generator lacks imageio or its pattern file. "
            "Install minigrid from a source checkout, with its wfc extra."
        )


def check_supported(env: MiniGridEnv) -> None:
    check_generator(env)
    for family, reason in _REFUSED.items():
        # A subclass of the playground can have a goal.
        if type(env) is family if family is envs.PlaygroundEnv else isinstance(env, family):
            raise InputError(
                f"llmguide has no abstraction for {name_of(env)}: {reason}. Use a level with a "
                "static world, or planner=None to train with no shaping."
            )
    if isinstance(env, RoomGridLevel) and verifier.use_done_actions:
        raise InputError(
            "BABYAI_DONE_ACTIONS changes BabyAI's rules in a way that llmguide does not model. "
            "Unset it: even the value 0 turns it on."
        )


def read_mission(env: MiniGridEnv, objects: Sequence[WorldObj]) -> Mission:
    def like(kind: str, colour: str) -> ObjectSet:
        found = [each for each in objects if (each.type, each.color) == (kind, colour)]
        return ObjectSet(found, f"a {colour} {kind}")

    if isinstance(env, RoomGridLevel):
        return _from_verifier(env.instrs)
    if isinstance(env, envs.UnlockEnv):
        return Mission(BABYAI_RULES, [Clause(OPEN, ObjectSet([env.door]))])
    if isinstance(env, _PICK_UP_ONE):
        return Mission(BABYAI_RULES, [Clause(PICK_UP, ObjectSet([env.obj]))])
    if isinstance(env, envs.FetchEnv):
        wanted = like(env.targetType, env.targetColor)
        return Mission(BABYAI_RULES, [Clause(PICK_UP, wanted, strict=True)])
    if isinstance(env, envs.GoToDoorEnv):
        wanted = ObjectSet([env.grid.get(*env.target_pos)])
        return Mission(VISIT_RULES, [Clause(GO_TO, wanted)], spot=env.target_pos)
    if isinstance(env, envs.GoToObjectEnv):
        wanted = like(env.targetType, env.target_color)
        return Mission(VISIT_RULES, [Clause(GO_TO, wanted)], spot=env.target_pos)
    if isinstance(env, envs.PutNearEnv):
        moved, target = like(env.move_type, env.moveColor), like(env.target_type, env.target_color)
        clause = Clause(PUT, moved, target, strict=True)
        return Mission(PUT_NEAR_RULES, [clause], spot=env.target_pos)
    if isinstance(env, envs.RedBlueDoorEnv):
        clauses = [Clause(OPEN, ObjectSet([door])) for door in (env.red_door, env.blue_door)]
        return Mission(RED_BLUE_RULES, clauses, watched=[(env.red_door, "is_open", True)])
    goals = [each for each in objects if each.type == "goal"]
    if not goals:
        raise InputError(
            f"llmguide cannot tell what {name_of(env)} rewards. {HOW_TO_DECLARE} Pass it the goal, "
            'as in goal=("pick up", ball). Or give the level a Goal square.'
        )
    return Mission(GOAL_RULES, [Clause(GO_TO, ObjectSet(goals, "a goal"))])


def _from_verifier(root: verifier.Instr) -> Mission:
    groups = [(root, "")]
    if isinstance(root, verifier.BeforeInstr | verifier.AfterInstr):
        groups = [(root.instr_a, "a_done"), (root.instr_b, "b_done")]
        if isinstance(root, verifier.AfterInstr):
            groups.reverse()
    # The flags also take the truthy value "continue".
    parts: list[tuple[verifier.Instr, DoneFlag]] = []
    for group, flag in groups:
        if isinstance(group, verifier.AndInstr):
            parts.append((group.instr_a, (group, "a_done", "success")))
            parts.append((group.instr_b, (group, "b_done", "success")))
        else:
            parts.append((group, (root, flag, "success")))
    return Mission(
        BABYAI_RULES,
        [_clause(instruction) for instruction, _ in parts],
        first=2 if isinstance(groups[0][0], verifier.AndInstr) else 1,
        strict_order=len(groups) == 2 and root.strict,
        watched=[watched for _, watched in parts] if len(parts) > 1 else (),
    )


def _clause(instruction: verifier.Instr) -> Clause:
    verb = next((verb for kind, verb in _VERBS.items() if isinstance(instruction, kind)), None)
    if verb is None:
        raise InputError(
            f"llmguide cannot read a {type(instruction).__name__}. Build the mission from "
            "BabyAI's go-to, pick-up, open and put-next instructions, or give its steps to "
            "llmguide.abstractions.declare_rules(self, goal=...) at the end of gen_mission."
        )
    descriptions = ("desc_move", "desc_fixed") if verb == PUT else ("desc",)
    matches = [_match(getattr(instruction, name)) for name in descriptions]
    return Clause(
        verb,
        matches[0],
        matches[1] if verb == PUT else ObjectSet(),
        strict=getattr(instruction, "strict", False),
        held_before=getattr(instruction, "preCarrying", None),
    )


def _match(description: verifier.ObjDesc) -> ObjectSet:
    noun = " ".join(filter(None, (description.color, description.type or "object")))
    article = "an" if noun == "object" else "a"
    return ObjectSet(description.obj_set, f"{article} {noun}{_PLACES[description.loc]}")
