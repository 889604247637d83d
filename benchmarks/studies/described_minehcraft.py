"""What a user writes to guide MineHcraft from a sentence, and two controls."""

from described_controls import by_word_overlap, starting_from, step
from minehcraft import NAMES

from llmguide.abstractions import FromDescription

iron_pickaxe = FromDescription("Get an iron pickaxe.", NAMES)
diamond = FromDescription("Get a diamond.", NAMES)
enchanting_table = FromDescription("Get an enchanting table.", NAMES)

overlap = by_word_overlap(diamond, NAMES)
TABLE = "placed crafting_table"
true = starting_from(
    diamond,
    step("in bedrock", uses={"iron_pickaxe": 1}),
    {
        "in bedrock": step(uses={"iron_pickaxe": 1}),
        "iron_pickaxe": step(TABLE, uses={"iron_ingot": 3, "stick": 2}, gives=40),
        "iron_ingot": step("placed furnace", uses={"iron_ore": 3, "wood_plank": 2}, gives=3),
        "placed furnace": step(uses={"furnace": 1}),
        "furnace": step(TABLE, uses={"cobblestone": 8}),
        "iron_ore": step("in underground", uses={"stone_pickaxe": 1}),
        "in underground": step(uses={"stone_pickaxe": 1}),
        "stone_pickaxe": step(TABLE, uses={"cobblestone": 3, "stick": 2}, gives=20),
        "cobblestone": step(uses={"wood_pickaxe": 1}),
        "wood_pickaxe": step(TABLE, uses={"wood_plank": 3, "stick": 2}, gives=10),
        TABLE: step(uses={"crafting_table": 1}),
        "crafting_table": step(uses={"wood_plank": 4}),
        "stick": step(uses={"wood_plank": 2}, gives=4),
        "wood_plank": step(uses={"wood": 1}, gives=4),
    },
)
