"""Where the core finds what lies above it or beside it. No other file imports by name.

An entry is "module:attribute", which is imported when it is first needed, or the object itself. To
add your own, put it in a table, in the module that defines your env: a study's workers import that.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import reduce
from importlib import import_module
from typing import Any

FAMILIES: dict[str, object] = {
    "graph": "llmguide.families.graph:GraphFamily",
    "grid": "llmguide.families.grid:GridFamily",
    "crafter": "llmguide.families.crafter:CrafterFamily",
    "text": "llmguide.families.text:TextFamily",
    "described": "llmguide.families.described:DescribedFamily",
}
"""`Family` classes. An env belongs to the last that claims it, and the first claims them all."""

ALGORITHMS: dict[str, object] = {
    "ppo": "llmguide.training.on_policy:PPOAlgorithm",
    "a2c": "llmguide.training.on_policy:A2CAlgorithm",
    "dqn": "llmguide.training.off_policy:DQNAlgorithm",
    "sac": "llmguide.training.off_policy:SACAlgorithm",
    "recurrent_ppo": "llmguide.training.contrib_algorithms:RecurrentAlgorithm",
    "maskable_ppo": "llmguide.training.contrib_algorithms:MaskableAlgorithm",
    "q": "llmguide.training.q_learning:QAlgorithm",
}
"""`Algorithm` classes."""

GRID_MEMORY = "llmguide.training.grid.policy:GridMemoryPolicy"
"""The policy that recurrent PPO has on a grid."""

OWN_ALGORITHM = "llmguide.training.own_algorithm:own_algorithm"
"""The function that reads a user's, which is named as "module:attribute"."""

TEXT_ALGORITHM = "llmguide.text.algorithm:TextAlgorithm"
TEXT_LOADER = "llmguide.text.loading:load"
TEXT_METHODS: dict[str, object] = {
    "bc": "llmguide.text.methods.base:BC",
    "filtered_bc": "llmguide.text.methods.offline:FilteredBC",
    "mc": "llmguide.text.methods.offline:MonteCarlo",
    "ilql": "llmguide.text.methods.offline:ILQL",
    "online_filtered_bc": "llmguide.text.methods.online:OnlineFilteredBC",
    "ppo": "llmguide.text.methods.online:PPO",
    "prompted": "llmguide.text.methods.prompted:Prompted",
    "mtpo": "llmguide.text.methods.preferences:MTPO",
    "mtpo_tau": "llmguide.text.methods.preferences:MTPOTau",
    "rlhf": "llmguide.text.methods.preferences:RLHF",
    "single_turn_rlhf": "llmguide.text.methods.preferences:SingleTurnRLHF",
}
"""The algorithms for text tasks. Each is a `TEXT_ALGORITHM` around one of these classes."""

ROLES: dict[str, object] = {
    "ellm": "llmguide.roles.ellm:ELLM",
    "judge": "llmguide.roles.judge:Judge",
    "helm": "llmguide.roles.helm:HELM",
    "semantic_helm": "llmguide.roles.semantic:SemanticHELM",
}
"""The roles that `train` and an arm of a study take, and below, the class that reads one."""

ROLE_TABLE = "llmguide.roles.table:RoleTable"
ENCODING = "llmguide.export.encoding:encoding_of"
EXPORTER = "llmguide.export.folder:export_run"
RECORDER = "llmguide.display.runs:record_run"
TRANSCRIBER = "llmguide.display.runs:transcribe_run"
PAPER = "llmguide.studies.paper"
GRAPH_FIGURE = "llmguide.display.described:graph_figure"
NOTEBOOK_HTML = "llmguide.display.notebook:html"

ENCODING_STEPS: dict[str, str] = {
    "flatten": "llmguide.export.steps:Flatten",
    "normalise": "llmguide.export.steps:Normalise",
    "clip": "llmguide.export.steps:Clip",
    "stack": "llmguide.export.steps:Stack",
    "grid": "llmguide.export.grid:GridFrames",
    "cues": "llmguide.export.grid:Cues",
}
"""What an exported policy does to an observation, by the `kind` that a layer's `as_step` gives."""

# By a family's name. Each has a plain default for a family with no entry.

AUDITS: dict[str, object] = {
    "graph": "llmguide.shaping.graph.audit:GraphChecks",
    "grid": "llmguide.shaping.grid.audit:GridChecks",
    "crafter": "llmguide.shaping.crafter.audit:CrafterChecks",
}
PICTURES: dict[str, object] = {
    "graph": "llmguide.display.graph:GraphPictures",
    "grid": "llmguide.display.grid:GridPictures",
    "crafter": "llmguide.display.crafter:CrafterPictures",
}
CAPTIONS: dict[str, object] = {
    "grid": "llmguide.roles.grid:words_of",
    "crafter": "llmguide.roles.crafter:CrafterWords",
}
CNNS: dict[str, object] = {"crafter": "llmguide.training.crafter.cnn:policy_arguments"}
"""Each is a function from a space of images to the `policy_kwargs` of SB3's "CnnPolicy"."""
SKILLS: dict[str, object] = {"grid": "llmguide.roles.grid:GridSkills"}
TABLE_WORDS: dict[str, object] = {"graph": "llmguide.roles.graph:table_words_of"}

WORKER_MODULES = (
    "llmguide.studies.jobs",
    "llmguide.training.drop_in",
    "llmguide.training.envs",
    "llmguide.export.encoding",
    "llmguide.families.grid",
    "torch._dynamo",  # torch imports it for the first optimiser.
)
"""What nearly every run of a study needs. They are imported once for all its workers."""

ENV_PACKAGES = ("minigrid",)
"""They register their envs with gymnasium as they are imported."""

_WORLDS, _TEXT = "llmguide.envs.graph", "llmguide.text.tasks"
ENVS: dict[str, tuple[str, int | None, dict[str, object]]] = {
    "Household": (f"{_WORLDS}.household:Household", 2000, {}),
    "Mario": (f"{_WORLDS}.mario:Mario", 2000, {}),
    "Minecraft": (f"{_WORLDS}.minecraft:Minecraft", 2000, {}),
    "Bakery": ("llmguide.envs.bakery:Bakery", 60, {}),
    "PDDL": (f"{_WORLDS}.pddl_env:PddlEnv", 200, {}),
    "Crafter": ("llmguide.envs.crafter.env:CrafterEnv", None, {"observation": "pixels"}),
    "CrafterSymbolic": ("llmguide.envs.crafter.env:CrafterEnv", None, {"observation": "symbolic"}),
    "Maze": (f"{_TEXT}.maze:Maze", None, {}),
    "MazePartial": (f"{_TEXT}.maze:Maze", None, {"partial": True}),
    "TextNav": (f"{_TEXT}.house:TextNav", None, {}),
    "TextNavPartial": (f"{_TEXT}.house:TextNav", None, {"partial": True}),
    "Wordle": (f"{_TEXT}.guessing:Wordle", None, {}),
    "WordleHeldOut": (f"{_TEXT}.guessing:Wordle", None, {"held_out": True}),
    "Chess": (f"{_TEXT}.chess_games:Chess", None, {}),
    "Endgames": (f"{_TEXT}.chess_games:Endgames", None, {}),
    "TwentyQuestions": (f"{_TEXT}.guessing:TwentyQuestions", None, {}),
    "GuessMyCity": (f"{_TEXT}.guessing:GuessMyCity", None, {}),
    "CarDealer": (f"{_TEXT}.dealer:CarDealer", None, {}),
    "EducationDialogue": (f"{_TEXT}.lesson:EducationDialogue", None, {}),
}
"""For "llmguide/NAME-v0": the class, the time limit and the class's arguments."""


def load(entry: object) -> Any:
    """What an entry stands for. A text with no colon names a whole module."""
    if not isinstance(entry, str):
        return entry
    module, *attribute = entry.split(":")
    return reduce(getattr, attribute, import_module(module))


def public_name(package: str, homes: Mapping[str, str], name: str) -> object:
    """For the `__getattr__` of a package that imports each name's module on first use."""
    if name not in homes:
        raise AttributeError(f"module {package!r} has no attribute {name!r}")
    return load(f"{package}.{homes[name]}:{name}")
