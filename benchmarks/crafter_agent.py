"""Records the scripted walker on its way to the diamond, in the world of seed 0."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

import llmguide


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gif", type=Path)
    path = parser.parse_args().gif
    env: Any = llmguide.make(
        "llmguide/CrafterSymbolic-v0", planner="search", goal="collect_diamond"
    )
    recording = llmguide.record(
        env, lambda _: env.get_wrapper_attr("potential").action, max_steps=200
    )
    path.write_bytes(recording.gif)
    print(f"The recording's return is {recording.returns[0]:.1f}.")


if __name__ == "__main__":
    main()
