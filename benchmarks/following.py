"""What the plan earns under slip with no learning: replayed blindly, or read off the true state."""

from __future__ import annotations

import numpy as np

import llmguide
from benchmarks.common import print_table, short_name
from llmguide.envs.sources import create

EPISODES, SLIP = 200, 0.1
LEVELS = (
    "BabyAI-GoToLocal-v0",
    "BabyAI-PickupLoc-v0",
    "MiniGrid-DoorKey-8x8-v0",
    "BabyAI-PutNextLocal-v0",
    "BabyAI-UnlockPickup-v0",
)


def blindly(name: str) -> list[float]:
    env, returns = llmguide.wrap(llmguide.Slip(create(name), SLIP)), []
    for seed in range(EPISODES):
        env.reset(seed=seed)
        for action in env.problem.refine(env.last_plan.plan):
            *_, terminated, truncated, info = env.step(action)
            if terminated or truncated:
                break
        returns.append(info["llmguide"]["task_return"])
    return returns


def from_the_state(name: str) -> list[float]:
    venv = llmguide.make_vec(name, EPISODES, slip=SLIP, levels=EPISODES)
    venv.use_evaluation_seeds()
    venv.reset()
    returns: dict[int, float] = {}
    while len(returns) < EPISODES:
        _, _, dones, infos = venv.step_arrays(venv.advice().argmax(1))
        for env in np.flatnonzero(dones).tolist():
            returns.setdefault(env, infos[env]["episode"]["r"])
    return list(returns.values())


def main() -> None:
    rows = []
    for name in LEVELS:
        played = (np.array(play(name)) for play in (blindly, from_the_state))
        rows.append([short_name(name), *(f"{np.mean(r > 0):.0%}, {r.mean():.2f}" for r in played)])
    print_table(["Level", "Replayed blindly", "Read off the true state"], rows)


if __name__ == "__main__":
    main()
