"""What a user writes to guide MiniGrid, Crafter and gymnasium-robotics from a sentence."""

import numpy as np

from llmguide.abstractions import FromDescription


def in_a_room(obs, info):
    view, seen = obs["image"], {"agent": (3, 6)}
    kinds = view[:, :, 0].ravel().tolist()
    for name, code in {"key": 5, "door": 4, "goal": 8, "box": 7}.items():
        seen[name] = divmod(kinds.index(code), 7) if code in kinds else None
    door_open = seen["door"] is not None and view[seen["door"]][2] == 0
    return {**seen, "holding key": view[3, 6, 0] == 5, "door open": door_open}


door_key = FromDescription("Use the key to open the door, and get to the goal.", in_a_room)
unlock_pickup = FromDescription("Pick up the box behind the locked door.", in_a_room)

KINDS = dict(water=0, stone=2, tree=5, lava=6, coal=7, iron=8, table=10, cow=12)  # noqa: C408
CELLS = sorted(np.ndindex(9, 7), key=lambda cell: abs(cell[0] - 4) + abs(cell[1] - 3))
WHERE = np.array([[(7 * x + y) * 21 + kind for x, y in CELLS] for kind in KINDS.values()])


def in_crafter(obs, info):
    found = obs[WHERE]
    nearest = zip(KINDS, found.argmax(1).tolist(), found.any(1).tolist(), strict=True)
    seen = {f"nearest {name}": CELLS[at] if there else None for name, at, there in nearest}
    return {**info["inventory"], **seen, "player": (4, 3)}


stone_pickaxe = FromDescription("Make a stone pickaxe.", in_crafter)

maze = FromDescription(
    "Move the ball to the goal.", {"ball": "achieved_goal", "goal": "desired_goal"}
)


def on_a_table(obs, info):
    return {
        "gripper": obs["observation"][:3],
        "block": obs["achieved_goal"],
        "target": obs["desired_goal"],
    }


push = FromDescription("Push the block to the target.", on_a_table)
place = FromDescription("Pick up the block, and hold it at the target.", on_a_table)
