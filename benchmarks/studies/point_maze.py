"""PointMaze, and an abstraction of it in which a state is the ball's cell and the goal's."""

import gymnasium as gym
import gymnasium_robotics
import numpy as np

from llmguide.abstractions import FromFunctions

gym.register_envs(gymnasium_robotics)
WAYS = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}


def u_maze():
    return gym.make("PointMaze_UMaze-v3", continuing_task=False)


def medium_maze():
    return gym.make("PointMaze_Medium-v3", continuing_task=False)


def cells_of(env):
    maze = env.unwrapped.maze

    def cell(point):
        return tuple(maze.cell_xy_to_rowcol(point).tolist())

    def state(obs):
        near = np.linalg.norm(obs["achieved_goal"] - obs["desired_goal"]) <= 0.45
        return "there" if near else (cell(obs["achieved_goal"]), cell(obs["desired_goal"]))

    def moves(state):
        if state == "there":
            return {}
        (row, column), goal = state
        near = {way: (row + down, column + across) for way, (down, across) in WAYS.items()}
        free = {way: (to, goal) for way, to in near.items() if maze.maze_map[to[0]][to[1]] != 1}
        return {"arrive": "there"} if (row, column) == goal else free

    def distance(obs, move):
        ball, target = obs["achieved_goal"], obs["desired_goal"]
        if move != "arrive":
            target = maze.cell_rowcol_to_xy(np.add(cell(ball), WAYS[move]))
        return 20 * max(np.linalg.norm(ball - target) - 0.45, 0)

    return FromFunctions(state, moves, lambda state: state == "there", span=20, distance=distance)


u_cells, medium_cells = cells_of(u_maze()), cells_of(medium_maze())
