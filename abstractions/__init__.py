"""Deterministic models of live envs, and the routes by which users give theirs."""

from llmguide.abstractions.binding import abstraction_of
from llmguide.abstractions.described.graph import LearnedGraph
from llmguide.abstractions.described.route import FromDescription
from llmguide.abstractions.graph.drafted import FromModel
from llmguide.abstractions.graph.functions import FromFunctions
from llmguide.abstractions.graph.learned import FromRollouts
from llmguide.abstractions.graph.pddl.problem import read_pddl
from llmguide.abstractions.graph.pddl.route import FromPddl
from llmguide.abstractions.grid.declared import Switch, declare_rules

__all__ = [
    "FromDescription",
    "FromFunctions",
    "FromModel",
    "FromPddl",
    "FromRollouts",
    "LearnedGraph",
    "Switch",
    "abstraction_of",
    "declare_rules",
    "read_pddl",
]
