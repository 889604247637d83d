"""One step of the compiled game: the player's action and body, and then everyone else's turn."""

from __future__ import annotations

from llmguide.abstractions.crafter import scene as c
from llmguide.abstractions.crafter.facts import affords, beside, damage, inside
from llmguide.abstractions.crafter.scene import DX, DY, Scene
from llmguide.abstractions.jit import kernel
from llmguide.envs.crafter.creatures import act, balance, hurt
from llmguide.envs.crafter.state import PLAYER, Game, add, is_free, occupy, sweep_up, uniform
from llmguide.envs.crafter.worlds import daylight


@kernel
def step(scene: Scene, game: Game, action: int) -> float:
    """Crafter's reward: a tenth of the change in health, and 1 if anything is unlocked."""
    health, unlocked, creatures = scene["inventory"][c.HEALTH], _unlocked(scene), game["count"]
    game["step"] += 1
    scene["daylight"] = daylight(game["step"])
    _take(scene, game, action)
    _live(scene, game)
    for who in range(1, creatures + 1):
        act(scene, game, who)
    if game["step"] % 10 == 0:
        balance(scene, game)
    sweep_up(scene, game)
    return (scene["inventory"][c.HEALTH] - health) / 10 + (_unlocked(scene) > unlocked)


@kernel
def _unlocked(scene: Scene) -> int:
    count = 0
    for times in scene["achievements"]:
        count += times > 0
    return count


@kernel
def _take(scene: Scene, game: Game, action: int) -> None:
    tired = scene["inventory"][c.ENERGY] < c.CAPS[c.ENERGY]
    if tired and (scene["sleeping"] or action == c.SLEEP):
        scene["sleeping"] = 1
        return
    scene["achievements"][c.WAKE_UP] += scene["sleeping"]
    scene["sleeping"] = 0
    x, y = scene["x"] + DX[scene["facing"]], scene["y"] + DY[scene["facing"]]
    if c.LEFT <= action < c.LEFT + 4:
        _move(scene, game, action - c.LEFT)
    elif action == c.DO and inside(x, y):
        if game["occupant"][x, y]:
            _strike(scene, game, game["occupant"][x, y])
        else:
            _collect(scene, game, x, y)
    elif c.EARNS[action] >= 0 and affords(scene, c.EARNS[action]):
        _craft(scene, game, c.EARNS[action], x, y)


@kernel
def _move(scene: Scene, game: Game, way: int) -> None:
    scene["facing"] = way
    x, y = scene["x"] + DX[way], scene["y"] + DY[way]
    lava = inside(x, y) and scene["ground"][x, y] == c.LAVA and not game["occupant"][x, y]
    if lava or is_free(scene, game, x, y):
        game["occupant"][scene["x"], scene["y"]] = 0
        scene["x"], scene["y"] = x, y
        occupy(game, x, y, PLAYER)
    if scene["ground"][scene["x"], scene["y"]] == c.LAVA:
        scene["inventory"][c.HEALTH] = 0


@kernel
def _strike(scene: Scene, game: Game, who: int) -> None:
    kind = game["kind"][who]
    if kind == c.RIPE:
        game["kind"][who], game["timer"][who] = c.PLANT, 0
        scene["inventory"][c.FOOD] += 4
        scene["achievements"][c.EAT_PLANT] += 1
    elif kind < c.PLANT:
        hurt(scene, game, who, damage(scene))
        if game["health"][who]:
            return
        if kind == c.COW:
            scene["inventory"][c.FOOD] += 6
            scene["achievements"][c.EAT_COW] += 1
            game["hunger"] = 0
        else:
            scene["achievements"][c.DEFEAT_ZOMBIE if kind == c.ZOMBIE else c.DEFEAT_SKELETON] += 1


@kernel
def _collect(scene: Scene, game: Game, x: int, y: int) -> None:
    material = scene["ground"][x, y]
    earned = c.COLLECTS[material]
    if material == c.WATER:
        game["thirst"] = 0
    if earned >= 0 and affords(scene, earned):
        scene["ground"][x, y] = c.LEAVES[material]
        if uniform(game) <= c.CHANCE[material]:
            scene["inventory"][c.GIVES[earned]] += 1
            scene["achievements"][earned] += 1


@kernel
def _craft(scene: Scene, game: Game, earned: int, x: int, y: int) -> None:
    """Make something, or place it in the cell (x, y)."""
    if c.GIVES[earned] >= 0:
        for material in range(len(c.MATERIALS)):
            if c.NEARBY[earned, material] and not beside(
                scene["ground"], scene["x"], scene["y"], material
            ):
                return
        scene["inventory"][c.GIVES[earned]] += 1
    elif not inside(x, y) or game["occupant"][x, y] or not c.WHERE[earned, scene["ground"][x, y]]:
        return
    elif earned == c.PLACE_PLANT:
        add(game, c.PLANT, x, y)
    else:
        scene["ground"][x, y] = c.PLACES[earned]
    scene["inventory"] -= c.USES[earned]
    scene["achievements"][earned] += 1


@kernel
def _live(scene: Scene, game: Game) -> None:
    """Hunger, thirst, fatigue and healing."""
    held, asleep = scene["inventory"], scene["sleeping"]
    pace = 0.5 if asleep else 1.0
    game["hunger"] += pace
    game["thirst"] += pace
    game["fatigue"] = min(game["fatigue"] - 1, 0) if asleep else game["fatigue"] + 1
    if game["hunger"] > 25:
        game["hunger"], held[c.FOOD] = 0, held[c.FOOD] - 1
    if game["thirst"] > 20:
        game["thirst"], held[c.DRINK] = 0, held[c.DRINK] - 1
    if not -10 <= game["fatigue"] <= 30:
        held[c.ENERGY] += 1 if game["fatigue"] < 0 else -1
        game["fatigue"] = 0
    well = held[c.FOOD] > 0 and held[c.DRINK] > 0 and (held[c.ENERGY] > 0 or asleep > 0)
    game["recovery"] += 1 / pace if well else -pace
    if not -15 <= game["recovery"] <= 25:
        held[c.HEALTH] += 1 if game["recovery"] > 0 else -1
        game["recovery"] = 0
    for item in range(len(held)):
        held[item] = max(0, min(held[item], c.CAPS[item]))
    if held[c.HEALTH] < game["felt_health"]:
        scene["sleeping"] = 0
    game["felt_health"] = held[c.HEALTH]
