"""PointMaze, and an abstraction of it in which a state is the ball's cell and the goal's."""

import math

import gymnasium as gym
import gymnasium_robotics

from llmguide.abstractions import FromFunctions

gym.register_envs(gymnasium_robotics)
WAYS = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}
REACH, STEPS_PER_CELL = 0.45, 20


def u_maze():
    return gym.make("PointMaze_UMaze-v3", continuing_task=False)


def u_maze_continuing():
    """The env's default: the goal pays at each step, and ends no episode."""
    return gym.make("PointMaze_UMaze-v3")


def medium_maze():
    return gym.make("PointMaze_Medium-v3", continuing_task=False)


def cells_of(env):
    maze = env.unwrapped.maze
    left, top = -maze.x_map_center, maze.y_map_center

    def cell(point):
        return int(top - point[1]), int(point[0] - left)

    def state(obs):
        ball, goal = obs["achieved_goal"].tolist(), obs["desired_goal"].tolist()
        return "there" if math.dist(ball, goal) <= REACH else (cell(ball), cell(goal))

    def moves(state):
        if state == "there":
            return {}
        (row, column), goal = state
        near = {way: (row + down, column + across) for way, (down, across) in WAYS.items()}
        free = {way: (to, goal) for way, to in near.items() if maze.maze_map[to[0]][to[1]] != 1}
        return {"arrive": "there"} if (row, column) == goal else free

    def distance(obs, move):
        ball, target = obs["achieved_goal"].tolist(), obs["desired_goal"].tolist()
        if move != "arrive":
            (row, column), (down, across) = cell(ball), WAYS[move]
            target = left + column + across + 0.5, top - row - down - 0.5
        return STEPS_PER_CELL * max(math.dist(ball, target) - REACH, 0)

    return FromFunctions(
        state, moves, lambda state: state == "there", span=STEPS_PER_CELL, distance=distance
    )


u_cells, medium_cells = cells_of(u_maze()), cells_of(medium_maze())
