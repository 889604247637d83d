"""Larger tasks of gymnasium-robotics. Fetch needs: pip install "mujoco==3.3.*"."""

import gymnasium as gym
import gymnasium_robotics

gym.register_envs(gymnasium_robotics)


def large_maze():
    return gym.make("PointMaze_Large-v3", continuing_task=False)


def push():
    return gym.make("FetchPush-v4")


def pick_and_place():
    return gym.make("FetchPickAndPlace-v4")
