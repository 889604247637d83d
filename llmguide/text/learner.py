"""A text agent that learns, by any of the methods and in either mode."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from llmguide.arguments import whole
from llmguide.core import InputError
from llmguide.envs.registry import EnvSource
from llmguide.models import checkpoints as model_files
from llmguide.models.records import digest
from llmguide.outputs import writable_folder
from llmguide.planners.factory import PlannerSpec, as_planner
from llmguide.roles.asking import Account, ModelSpec
from llmguide.shaping.guide import Guide
from llmguide.shaping.wrapper import wrap
from llmguide.text import checkpoints
from llmguide.text.data import read_data
from llmguide.text.episodes import Episode, play, text_env
from llmguide.text.evaluation import Evaluator
from llmguide.text.generation import generated
from llmguide.text.judges import PreferenceJudge
from llmguide.text.methods import offline, online, preferences
from llmguide.text.methods.base import BC, TrainingSetup, turns_of
from llmguide.text.methods.prompted import Prompted
from llmguide.text.networks.frozen import FrozenNetwork
from llmguide.text.networks.tokens import TokenNetwork
from llmguide.text.scores import Anchors
from llmguide.text.settings import PREFERENCE, Settings, algo_named, check_task
from llmguide.training.fast import pick_device
from llmguide.training.progress import progress_bar

Folder = str | os.PathLike[str]
SIDE_BY_SIDE, CHECKPOINT_SECONDS = 32, 60
_METHODS = {
    "bc": BC,
    "filtered_bc": offline.FilteredBC,
    "mc": offline.MonteCarlo,
    "ilql": offline.ILQL,
    "online_filtered_bc": online.OnlineFilteredBC,
    "ppo": online.PPO,
    "mtpo": preferences.MTPO,
    "mtpo_tau": preferences.MTPOTau,
    "rlhf": preferences.RLHF,
    "single_turn_rlhf": preferences.SingleTurnRLHF,
}


class Learner:
    """A language model as the agent of a text task.

    Args:
        env: An id, or a function that builds a text task.
        algo: "bc", "filtered_bc", "mc" or "ilql", whose steps are updates. "online_filtered_bc",
            "ppo", "mtpo", "mtpo_tau", "rlhf" or "single_turn_rlhf", whose steps are episodes. Or
            "prompted", which learns nothing.
        data: A file, a list of episodes, a number of episodes to generate, or "plans" for the
            checked plans of `planner`. Left out, it is `generate(env)`.
        planner: As in `wrap`. Unless it makes the data, it shapes PPO's reward.
        judge: For preferences: a model, or a function of two last observations. Left out, it is
            the task's `prefer`, or else the higher return.
        device: "auto" is a GPU in token mode, if there is one, and the CPU in frozen mode.
        model_options: For a judge or a prompted model: `load_model`'s, and `reply_tokens`.
        **settings: See `Settings`.

    Attributes:
        steps: How many it has taken.
        planning: The account of its plans, as in `ShapedEnv`.
    """

    def __init__(
        self,
        env: EnvSource,
        algo: str = "bc",
        *,
        data: Folder | Sequence[Episode] | int | None = None,
        planner: PlannerSpec = None,
        judge: ModelSpec = None,
        seed: int = 0,
        device: str = "auto",
        model_options: dict[str, Any] | None = None,
        **settings: Any,
    ) -> None:
        self.algo, self.steps, self._prepared = algo_named(algo), 0, False
        self._seed, options = whole("seed", seed, 0, 2**32), model_options or {}
        built, from_plans = as_planner(planner), isinstance(data, str) and data == "plans"
        shaped = built is not None and not from_plans
        self.settings = s = Settings.of(self.algo, shaped, **settings)
        self.device = pick_device(device, "cnn" if s.mode == "tokens" else "mlp")
        self._envs = envs = [text_env(env) for _ in range(SIDE_BY_SIDE)]
        task, guide = envs[0].unwrapped, None if built is None else Guide(built)
        check_task(self.algo, task, built is not None, from_plans)
        self.planning = None if guide is None else guide.stats
        training = [wrap(each, guide, s.gamma) for each in envs] if shaped else envs
        self.data = _episodes(env, data, guide if from_plans else None)
        self._prefer = PreferenceJudge(task, judge, **(options if judge is not None else {}))
        compares = self.algo in PREFERENCE or judge is not None or hasattr(task, "prefer")
        self._evaluator = Evaluator(
            env, envs, self.data, self._prefer if compares else None, judge is None
        )
        setup = TrainingSetup(
            s, self.data, np.random.default_rng(seed), partial(play, training), self._prefer
        )
        self._shaped, self._acting = shaped, np.random.default_rng([seed, 1])
        self._method: Any
        if self.algo == "prompted":
            self._method = Prompted(getattr(task, "rules", ""), setup, **options)
        else:
            with torch.random.fork_rng([]):
                torch.default_generator.manual_seed(seed)
                kind = TokenNetwork if s.mode == "tokens" else FrozenNetwork
                self._method = _METHODS[self.algo](
                    kind(turns_of(self.data), s, seed, self.device), setup
                )

    def learn(
        self, steps: int, *, checkpoint: Folder | None = None, progress: bool = False
    ) -> None:
        """Go on until `steps` in all. An online learner does its BC start first, and whole rounds.

        Args:
            checkpoint: A folder to save to, each minute and at the end. A new learner first takes
                up what is there, so the same call resumes a run that was stopped.
        """
        steps, folder = (
            whole("steps", steps, 0, 10**12),
            None if checkpoint is None else writable_folder(checkpoint),
        )
        if self.algo == "prompted":
            self.steps = max(self.steps, steps)
            return
        if folder and not self._prepared and (folder / checkpoints.NAME).exists():
            self.load(folder)
        if not self._prepared:
            self._method.prepare()
            self._prepared = True
        saved = time.monotonic()
        with progress_bar(self.algo, max(steps - self.steps, 0), "steps", progress) as bar:
            while self.steps < steps:
                self.steps += (taken := self._method.round(self.steps))
                bar.update(min(taken, steps - self.steps + taken))
                if folder and time.monotonic() - saved > CHECKPOINT_SECONDS:
                    self.save(folder)
                    saved = time.monotonic()
        if folder:
            self.save(folder)

    def evaluate(self, episodes: int = 100) -> dict[str, float]:
        """Means over seeds 0 to `episodes` − 1: "return" and "success", and where they apply
        "score", "win_rate" against the data's policy, and "exploitability"."""
        method, temperature = self._method, self.settings.temperature
        policy = method.policy(np.random.default_rng([self._seed, 2]), temperature)
        found = self._evaluator.measure(policy, whole("episodes", episodes, 1, 10**6))
        if isinstance(network := getattr(method, "network", None), FrozenNetwork):
            found |= self._evaluator.exactly(
                lambda *a: method.tempered(network.choices(*a), temperature)
            )
        return found

    def act(self, observation: str, actions: Sequence[str] = ()) -> str:
        """What it says. `actions` are `info["actions"]`, which token mode does not need."""
        if not isinstance(observation, str) or isinstance(actions, str):
            raise InputError("act takes an observation's text, and a list of actions.")
        live = SimpleNamespace(observation=observation, actions=tuple(actions))
        return str(self._method.policy(self._acting, self.settings.temperature)([live])[0])

    def save(self, folder: Folder) -> None:
        """Write a checkpoint, whole or not at all. It leaves out the weights that never learn."""
        if not self._prepared:
            raise InputError("This learner has learned nothing, so there is nothing to save.")
        checkpoints.save(Path(folder).expanduser(), self._method, self._identity(), self.steps)

    def load(self, folder: Folder) -> None:
        """Take up a checkpoint of a learner with the same data and settings."""
        self.steps = checkpoints.restore(Path(folder).expanduser(), self._method, self._identity())
        self._prepared = True

    def close(self) -> None:
        """Close its envs, and so any chess engines."""
        for env in self._envs:
            env.close()

    @property
    def anchors(self) -> Anchors | None:
        """The `metric` that is scored, and its `worst`, `data` and `best` values: 0, 50 and 100."""
        return self._evaluator.anchors

    @property
    def account(self) -> Account | None:
        """What the prompted model, the judge and the partners were asked, if any is a model."""
        owners = (self._method, self._prefer, *(env.unwrapped for env in self._envs))
        found = (getattr(owner, "account", None) for owner in owners)
        return Account.total([a for a in found if isinstance(a, Account) and a.source != "none"])

    def _identity(self) -> dict[str, Any]:
        source = model_files.weights_of(self.settings.model, "A checkpoint")
        turns = [turn[:3] for turn in turns_of(self.data)]
        return {
            **{k: v for k, v in asdict(self.settings).items() if k not in ("temperature", "beta")},
            **{"algo": self.algo, "seed": self._seed, "shaping": self._shaped},
            **{"data": digest(turns)[:12], "model's revision": model_files.revision(source)},
        }


def _episodes(env: EnvSource, data: Any, guide: Guide | None) -> Sequence[Episode]:
    if guide is not None:
        return generated(env, 200, 0, guide)
    if isinstance(data, str | os.PathLike):
        return read_data(data)
    if not isinstance(data, Sequence):
        return generated(env, data, 0, None)
    if not (data and all(isinstance(each, Episode) and each.turns for each in data)):
        raise InputError("data must be a file, or episodes as generate and read_data give them.")
    return data
