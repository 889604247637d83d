"""Small tasks with a known right answer, on which the roles are shown."""

from llmguide.roles.tasks.choices import MatrixGame, Ultimatum
from llmguide.roles.tasks.deal import Deal
from llmguide.roles.tasks.games import Breakthrough, Maze, TicTacToe
from llmguide.roles.tasks.kitchen import Kitchen
from llmguide.roles.tasks.lava import LavaRoom
from llmguide.roles.tasks.tmaze import TMaze

__all__ = [
    "Breakthrough",
    "Deal",
    "Kitchen",
    "LavaRoom",
    "MatrixGame",
    "Maze",
    "TMaze",
    "TicTacToe",
    "Ultimatum",
]
