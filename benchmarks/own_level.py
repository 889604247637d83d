"""How soon PPO learns the manual's lever room, with its declared rules and without shaping.

python -m benchmarks.own_level PLANNER STEPS [SEED]
"""

from __future__ import annotations

import re
import sys
from pathlib import Path
from typing import Any

import llmguide

PAGE = Path(__file__).parents[1] / "docs" / "levels.md"


def lever_room() -> Any:
    """The class in the page's example, so that the figure is for the code that is shown."""
    example = re.findall(r"```python\n(.*?)\nenv = ", PAGE.read_text("utf-8"), re.S)[0]
    exec(example, names := {"__name__": __name__})
    return names["LeverRoom"]


def main(planner: str, steps: str, seed: str = "0") -> None:
    run = llmguide.train(lever_room(), "ppo", int(steps), planner=planner, seed=int(seed))
    print("Steps to 90% success in training:", run.episodes.steps_to(0.9, "success"))
    print(f"On {run.settings['held_out']} held-out layouts:", run.evaluate(100))


if __name__ == "__main__":
    main(*sys.argv[1:])
