"""The kernels of the compiled vector env."""

from __future__ import annotations

from typing import Any

import numpy as np

from llmguide.abstractions.grid.dynamics import goal_reward, step
from llmguide.abstractions.grid.views import agent_view, full_view
from llmguide.abstractions.grid.world import DONE, GOING, SUCCESS, World
from llmguide.abstractions.jit import kernel
from llmguide.envs.grid.features import push_frame
from llmguide.envs.grid.pool import UNPLANNED
from llmguide.shaping.grid.advice import advise
from llmguide.shaping.grid.potential import begin, measure, write_signal
from llmguide.shaping.potentials import SIGNAL_SIZE, shaping_reward

SETTINGS = np.dtype(
    [
        ("gamma", "f8"),
        ("slip", "f8"),
        ("slip_actions", "i4"),
        ("dense", "i4"),
        ("pays", "i4"),
        ("full", "i4"),
        ("side", "i4"),
        ("see_through", "i4"),
        ("cells", "i4"),
        ("channels", "i4"),
        ("frame_size", "i4"),
        ("signal", "i4"),
    ]
)

SLOT = np.dtype(
    [
        ("rng", "u8"),
        ("task_reward", "f8"),
        ("shaping", "f8"),
        ("potential", "f8"),
        ("subgoal", "i4"),
        ("level", "i4"),
        ("action", "i4"),
        ("length", "i4"),
        ("terminated", "i4"),
        ("truncated", "i4"),
    ]
)
"""What one env last did."""

BAD_ACTION = -1


@kernel
def _uniform(slot: Any) -> float:
    """SplitMix64 (Steele, Lea and Flood, 2014)."""
    slot.rng += np.uint64(0x9E3779B97F4A7C15)
    mixed = (slot.rng ^ (slot.rng >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return ((mixed ^ (mixed >> np.uint64(31))) >> np.uint64(11)) / 2.0**53


@kernel
def step_all(
    setup: np.ndarray,
    envs: tuple[np.ndarray, ...],
    pool: tuple[np.ndarray, ...],
    actions: np.ndarray,
    rewards: np.ndarray,
    dones: np.ndarray,
) -> int:
    """Step every env, and return how many ended. Nothing moves if an action is bad."""
    settings = setup[0]
    worlds, _, slots, _, _, _ = envs
    for action in actions:
        if not 0 <= action <= DONE:
            return BAD_ACTION
    image = np.empty((settings.cells, 3), np.uint8)
    ended = 0
    for env in range(len(worlds)):
        w, slot = worlds[env], slots[env]
        slot.action = actions[env]
        if settings.slip > 0 and _uniform(slot) < settings.slip:
            slot.action = int(_uniform(slot) * settings.slip_actions)
        outcome = step(w, slot.action)
        slot.length = w.steps
        slot.terminated, slot.truncated = outcome != GOING, w.steps >= w.max_steps
        slot.task_reward = goal_reward(w.steps, w.max_steps) if outcome == SUCCESS else 0.0
        credited = slot.potential
        _look(settings, envs, pool, env, w, image)
        slot.shaping = shaping_reward(settings.gamma, credited, slot.potential)
        rewards[env] = slot.task_reward + slot.shaping
        dones[env] = slot.terminated or slot.truncated
        ended += dones[env]
    return ended


@kernel
def restart(
    setup: np.ndarray,
    envs: tuple[np.ndarray, ...],
    pool: tuple[np.ndarray, ...],
    dones: np.ndarray,
    episode: int,
) -> int:
    """Start the next episodes in the envs that are done, and return how many have no plan.

    Episodes go through the pool in order once, and then draw from it at random.
    """
    settings = setup[0]
    worlds, memory, slots, progress, distances, obs = envs
    stored, _, subgoals, lengths = pool
    image = np.empty((settings.cells, 3), np.uint8)
    unplanned = 0
    for env in range(len(worlds)):
        if not dones[env]:
            continue
        w, slot = worlds[env], slots[env]
        level = episode if episode < len(stored) else int(_uniform(slot) * len(stored))
        episode += 1
        source, target = stored[level], memory[env]
        for index in range(len(source)):
            target[index] = source[index]
        slot.level, slot.terminated, slot.truncated = level, 0, 0
        slot.task_reward = slot.shaping = 0.0
        if lengths[level] == UNPLANNED:
            unplanned += 1
        else:
            begin(
                w, subgoals[level, : lengths[level]], progress[env], distances[env], settings.gamma
            )
        obs[env, settings.frame_size :] = 0
        _look(settings, envs, pool, env, w, image)
    return unplanned


@kernel
def advise_all(envs: tuple[np.ndarray, ...], pool: tuple[np.ndarray, ...]) -> np.ndarray:
    worlds, _, slots, progress, distances, _ = envs
    _, _, subgoals, lengths = pool
    best = np.zeros((len(worlds), DONE + 1), np.bool_)
    for env in range(len(worlds)):
        level = slots[env].level
        if lengths[level] != UNPLANNED:
            plan = subgoals[level, : lengths[level]]
            advise(worlds[env : env + 1], plan, progress[env : env + 1], distances[env], best[env])
    return best


@kernel
def _look(
    settings: Any,
    envs: tuple[np.ndarray, ...],
    pool: tuple[np.ndarray, ...],
    env: int,
    w: World,
    image: np.ndarray,
) -> None:
    """Write an env's observation, potential and sub-goal."""
    _, _, slots, progress, distances, obs = envs
    _, missions, subgoals, lengths = pool
    slot, row = slots[env], obs[env]
    if settings.full:
        full_view(w, image)
    else:
        agent_view(w, settings.side, settings.see_through != 0, image)
    push_frame(image, settings.channels, w.pose & 3, missions[slot.level], settings.frame_size, row)
    slot.potential, slot.subgoal = 0.0, -1
    if lengths[slot.level] != UNPLANNED and not slot.terminated:
        plan = subgoals[slot.level, : lengths[slot.level]]
        value = measure(w, plan, progress[env], distances[env], settings.dense != 0)
        slot.potential = value if settings.pays else 0.0
        slot.subgoal = progress[env].current
        if settings.signal:
            write_signal(w, plan, progress[env], row[len(row) - SIGNAL_SIZE :])
