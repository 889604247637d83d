"""Trains the Crafter study's first guided PPO run again, and records it in the world of seed 0."""

from __future__ import annotations

import argparse

import torch

import llmguide
from benchmarks.common import STUDIES
from llmguide.studies.spec import load


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gif")
    path = parser.parse_args().gif
    torch.set_num_threads(1)
    cells = load(STUDIES / "crafter.toml").cells
    given = next(cell.settings for cell in cells if cell.arm == "shaping and signal")
    what = (given["env"], given["algo"], given["steps"])
    run = llmguide.train(*what, seed=given["seed"], settings=given["learner"], **given["options"])
    env = llmguide.make(given["env"], subgoal_obs=True)
    recording = llmguide.record(env, run.model, max_steps=140)
    path.write_bytes(recording.gif)
    score = run.episodes.score(given["steps"])
    print(f"Score {score:.1f}. The recording's return is {recording.returns[0]:.1f}.")


if __name__ == "__main__":
    main()
