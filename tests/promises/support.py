"""What the script that makes the fixtures and the tests that open them must do alike."""

import os
import re
import runpy
import shutil
import sys
from contextlib import redirect_stdout
from functools import reduce
from importlib import import_module
from io import StringIO
from pathlib import Path
from unittest.mock import patch

import gymnasium as gym
import minigrid  # noqa: F401
from stable_baselines3.common.callbacks import BaseCallback

import llmguide
from llmguide.abstractions import abstraction_of
from llmguide.text import Learner
from tests.promises.stored.studies.promised_tasks import Corridor

HERE = Path(__file__).parent
STORED = HERE / "stored"
LAKE, DOOR_KEY = "FrozenLake-v1", "MiniGrid-DoorKey-5x5-v0"
RUNS = {"ppo": (LAKE, "ppo"), "a2c": (LAKE, "a2c"), "cnn": (DOOR_KEY, "ppo"), "q": (LAKE, "q")}
STUDIES = sorted(path.stem for path in STORED.glob("studies/*.toml"))
TEXT_LEARNERS = {"frozen": "ilql", "tokens": "ppo"}
PUBLIC = "abstractions critics core models roles roles.tasks text text.settings training.tabular"
QUESTION = [{"role": "user", "content": "Où est la clé ?"}]


def public(path):
    """What a dotted name stands for, to one who imports only the public modules."""
    for module in PUBLIC.split():
        if f"{path}.".startswith(f"llmguide.{module}."):
            import_module(f"llmguide.{module}")
    return reduce(getattr, path.split(".")[1:], llmguide)


def command(*words):
    """What `llmguide WORDS` prints. It must succeed."""
    with patch.object(sys, "argv", ["llmguide", *map(str, words)]):
        try:
            with redirect_stdout(StringIO()) as printed:
                runpy.run_module("llmguide", run_name="__main__")
        except SystemExit as end:
            status = end.code
        else:
            status = 0
    assert not status
    return printed.getvalue()


def flags_in(usage):
    """Those that a command's --help lists, and not those that its sentences mention."""
    heads = re.findall(r"^  (-\S.*?)(?:  |$)", usage, re.M)
    return sorted({*re.findall(r"(?<![\w-])--?[a-z][\w-]*", " ".join(heads))})


def door_key():
    env = gym.make(DOOR_KEY)
    env.reset(seed=0)
    return abstraction_of(env).ground()


def observations(env_id):
    """Those of a short fixed walk, as a model from `train` reads them."""
    env = llmguide.make(env_id, planner=None)
    return [obs for seed in range(4) for obs in (env.reset(seed=seed)[0], env.step(seed % 3)[0])]


def chances(model, env_id):
    """For each of `observations`, each action's probability, and then the value."""
    found = []
    for obs in observations(env_id):
        batch = model.policy.obs_to_tensor(obs)[0]
        probabilities = model.policy.get_distribution(batch).distribution.probs
        found += [*probabilities[0].tolist(), model.policy.predict_values(batch).item()]
    return found


def shaped_lake():
    return llmguide.make(LAKE, planner="search", gamma=0.95)


class Discounts(BaseCallback):
    """Notes the discount with which each rollout's advantages were estimated."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def _on_step(self):
        return True

    def _on_rollout_end(self):
        self.seen.append(self.model.rollout_buffer.gamma)


def place_tiny_model():
    """In the current folder. A checkpoint knows a model by its files' sizes and times."""
    for file in shutil.copytree(STORED / "tiny", Path("tiny")).iterdir():
        os.utime(file, (10**9, 10**9))


def text_learner(mode):
    small = {"pretrain": 300, "rollouts": 4, "batch_size": 16, "learning_rate": 0.01}
    small |= {"online_rate": 0.05}
    data = STORED / "text-data.jsonl"
    return Learner(Corridor, TEXT_LEARNERS[mode], mode=mode, model="hf:tiny", data=data, **small)
