"""A text agent that learns, by any of the methods and in either mode."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from functools import cached_property, partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Unpack

import gymnasium as gym
import numpy as np
import torch

from llmguide import registry
from llmguide.arguments import flag, key_among, whole
from llmguide.core import EnvSource, InputError, Record, SuccessSpec
from llmguide.models import checkpoints as model_files
from llmguide.models.options import AskingKeywords
from llmguide.models.records import digest
from llmguide.models.scope import run_scope
from llmguide.options import takes
from llmguide.outputs import writable_folder
from llmguide.planners.factory import NamedPlanner, PlannerSpec, as_planner
from llmguide.planners.guide import Guide
from llmguide.planners.options import PlannerOptions
from llmguide.roles.asking import Account, ModelSpec
from llmguide.shaping.wrap import wrap
from llmguide.text import checkpoints
from llmguide.text.data import checked_episodes, read_data
from llmguide.text.episodes import Episode, Policy, play, text_env
from llmguide.text.evaluation import Evaluator, holds_out
from llmguide.text.fingerprints import Fingerprint, fingerprint, steady
from llmguide.text.generation import Generated, generated
from llmguide.text.judges import PreferenceJudge
from llmguide.text.methods.base import Method, TrainingSetup, turns_of
from llmguide.text.networks.frozen import FrozenNetwork
from llmguide.text.networks.tokens import TokenNetwork
from llmguide.text.scores import Anchors
from llmguide.text.settings import SettingKeywords, Settings
from llmguide.training.fast import pick_device
from llmguide.training.progress import progress_bar

Folder = str | os.PathLike[str]
SIDE_BY_SIDE, CHECKPOINT_SECONDS, _PLANS = 32, 60, 200


@takes(Settings)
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
        success: As in `wrap`. Left out, it is the task's own `is_success` or `success`. With
            neither, success is unknown.
        seed: Of the weights, the batches and the training episodes.
        device: "auto" is a GPU in token mode, if there is one, and the CPU in frozen mode.
        model_options: For a judge or a prompted model: `load_model`'s, and `reply_tokens`.
        **settings: The text settings in the manual, which `help()` lists too.

    Attributes:
        steps: How many it has taken.
        planning: The account of its plans, as in `ShapedEnv`.
        held_out: Whether it is certain that it trains on no case that `evaluate` plays.
        policy_invariant: False if it learns from preferences or a fitted reward, or from a bonus
            that a wrapper of the env pays. These can have another best policy than the task has.
    """

    def __init__(
        self,
        env: EnvSource,
        algo: str = "bc",
        *,
        data: Folder | Sequence[Episode] | int | None = None,
        planner: PlannerSpec = None,
        judge: ModelSpec = None,
        success: SuccessSpec = None,
        seed: int = 0,
        device: str = "auto",
        model_options: AskingKeywords | None = None,
        **settings: Unpack[SettingKeywords],
    ) -> None:
        self.algo, method = method_named(algo)
        self.steps, self._prepared = 0, False
        self._seed = whole("seed", seed, 0, 2**32)
        options: AskingKeywords = {"device": device, **(model_options or {})}
        built = as_planner(planner, PlannerOptions.of({"device": device}))
        from_plans = isinstance(data, str) and data == "plans"
        self._vouched: Fingerprint = {}
        shaped = built is not None and not from_plans
        self.settings = s = Settings.for_method(method.defaults, shaped, settings)
        self.device = pick_device(device, "cnn" if s.mode == "tokens" else "mlp")
        with run_scope(device):  # A task's partner can be a model.
            self._envs = envs = [text_env(env) for _ in range(SIDE_BY_SIDE)]
        task, guide = envs[0].unwrapped, None if built is None else Guide(built)
        check_task(self.algo, s, envs[0], built is not None, from_plans)
        self.planning = None if guide is None else guide.stats
        training = [wrap(e, guide, s.gamma, success=success) for e in envs] if shaped else envs
        self._prefer = PreferenceJudge(task, judge, **(options if judge is not None else {}))
        self._source = env
        self._teachers: dict[str, object] = {}
        if method.compares:
            self._teachers["judge"] = self._prefer.source
        if shaped:
            self._teachers["planner"] = built.name if isinstance(built, NamedPlanner) else built
        self._parts = self._fingerprint(envs) if method.learns else {}  # Before any is played.
        made = partial(generated, env, seed=0, guide=guide if from_plans else None, success=success)
        with run_scope(device):
            episodes = scored = made(_PLANS) if from_plans else _episodes(data, made)
            if isinstance(episodes, Generated) and (_is_shaped(envs[0]) or _has_bonus(envs[0])):
                scored = made(len(episodes), own_rewards=True)
        self.held_out = holds_out(envs[0], episodes)
        self.data = list(episodes)  # To another learner, it is the user's own data.
        unproven = _is_shaped(envs[0]) and not method.shapeable
        self.policy_invariant = not (method.compares or _has_bonus(envs[0]) or unproven)
        compares = method.compares or judge is not None or hasattr(task, "prefer")
        self._evaluator = Evaluator(
            env, envs, scored, self._prefer if compares else None, judge is None, success
        )
        setup = TrainingSetup(
            s, self.data, np.random.default_rng(seed), partial(play, training), self._prefer
        )
        self._shaped, self._acting = shaped, np.random.default_rng([seed, 1])
        build: Any = method
        if method.learns:
            self._revision = model_files.revision(model_files.weights_of(s.model, self.algo))
            with torch.random.fork_rng([]):
                torch.default_generator.manual_seed(seed)
                kind = TokenNetwork if s.mode == "tokens" else FrozenNetwork
                self._method = build(kind(turns_of(self.data), s, seed, self.device), setup)
        else:
            self._method = build(getattr(task, "rules", ""), setup, **options)

    def learn(
        self, steps: int, *, checkpoint: Folder | None = None, progress: bool = False
    ) -> None:
        """Go on until `steps` in all. An online learner does its BC start first, and whole rounds.

        Args:
            steps: Updates of an offline learner, or episodes of an online one.
            checkpoint: A folder to save to, each minute and at the end. A new learner first takes
                up what is there, so the same call resumes a run that was stopped. Another learner's
                checkpoint is refused, and left as it is.
            progress: Show a progress bar, in a terminal or a notebook.
        """
        steps, folder = (
            whole("steps", steps, 0, 10**12),
            None if checkpoint is None else writable_folder(checkpoint),
        )
        if not self._method.learns:
            self.steps = max(self.steps, steps)
            return
        if folder and (folder / checkpoints.NAME).exists():
            if not self._prepared:
                self.load(folder)
            else:
                self._own_checkpoint(folder)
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

    def evaluate(self, episodes: int = 100, *, first_seed: int = 0) -> dict[str, float]:
        """The mean "return", and where they are known "success", "score", "win_rate" against the
        data's policy, and "exploitability".

        Args:
            episodes: How many to play.
            first_seed: Their seeds count up from this. From 2**32 on, they play training's cases.
        """
        method, temperature = self._method, self.settings.temperature
        first, count = (
            whole("first_seed", first_seed, 0, 2**62),
            whole("episodes", episodes, 1, 10**6),
        )
        found = self._evaluator.measure(self._evaluated(), range(first, first + count))
        if isinstance(network := getattr(method, "network", None), FrozenNetwork):
            found |= self._evaluator.exactly(
                lambda *a: method.tempered(network.choices(*a), temperature)
            )
        return found

    def play(self, seed: int = 0) -> Episode:
        """One episode, as `evaluate` plays it.

        Args:
            seed: It picks the task's case.
        """
        return self._evaluator.play([whole("seed", seed, 0, 2**62)], self._evaluated())[0]

    def _evaluated(self) -> Policy:
        rng = np.random.default_rng([self._seed, 2])
        return self._method.policy(rng, self.settings.temperature)

    def act(self, observation: str, actions: Sequence[str] = ()) -> str:
        """What it says.

        Args:
            observation: The task's text.
            actions: Those of `info["actions"]`, which token mode does not need.
        """
        if not isinstance(observation, str) or isinstance(actions, str):
            raise InputError("act takes an observation's text, and a list of actions.")
        live = SimpleNamespace(observation=observation, actions=tuple(actions))
        return str(self._method.policy(self._acting, self.settings.temperature)([live])[0])

    def save(self, folder: Folder) -> None:
        """Write a checkpoint, whole or not at all. It leaves out the weights that never learn.

        Args:
            folder: It is made if need be. Only a checkpoint is ever replaced.
        """
        if not self._prepared:
            raise InputError("This learner has learned nothing, so there is nothing to save.")
        with closing(text_env(self._source)) as fresh:
            self._parts = steady(self._parts, self._fingerprint([fresh]))
        identity = checkpoints.Identity(self._values, self._parts)
        checkpoints.save(Path(folder).expanduser(), self._method, identity, self.steps)

    def load(self, folder: Folder, *, same_code: bool = False) -> None:
        """Take up a checkpoint of a learner with the same env, judge, planner, data and settings.

        Args:
            folder: One that `save` or `learn` wrote to.
            same_code: Take the env, the judge and the planner to be the checkpoint's, as after an
                edit to their code that changes no result.
        """
        if not self._method.learns:
            raise InputError(f"{self.algo} learns nothing, so it has no checkpoint.")
        place = Path(folder).expanduser()
        record = self._own_checkpoint(place, flag("same_code", same_code))
        self.steps, self._prepared = checkpoints.restore(place, record, self._method), True
        if same_code:
            self._vouched = record.get("parts", {})
        elif "parts" in record:  # What it left out is running state.
            self._parts = {k: v for k, v in self._parts.items() if k in record["parts"]}

    def close(self) -> None:
        """Close its envs, and so any chess engines."""
        for env in self._envs:
            env.close()

    @property
    def anchors(self) -> Anchors | None:
        """The `metric` that is scored, and its `worst`, `data` and `best` values: 0, 50 and 100."""
        return self._evaluator.anchors

    @property
    def success_from(self) -> str | None:
        """What told the successes of its evaluations so far, or None if nothing has."""
        return self._evaluator.success_from

    @property
    def account(self) -> Account | None:
        """What the prompted model, the judge and the partners were asked, if any is a model."""
        owners = (self._method, self._prefer, *(env.unwrapped for env in self._envs))
        found = (getattr(owner, "account", None) for owner in owners)
        return Account.total([a for a in found if isinstance(a, Account) and a.source != "none"])

    def _own_checkpoint(self, folder: Path, same_code: bool = False) -> Record:
        record = checkpoints.read(folder)
        parts = {} if same_code or record.get("parts") == self._vouched else self._parts
        checkpoints.check_owner(folder, record, checkpoints.Identity(self._values, parts))
        return record

    def _fingerprint(self, unplayed: Sequence[gym.Env]) -> Fingerprint:
        found = steady(*(fingerprint("env", env) for env in unplayed))
        for name, teacher in self._teachers.items():
            found |= fingerprint(name, teacher)
        return found

    @cached_property
    def _values(self) -> dict[str, object]:
        turns = turns_of(self.data)
        ends = [(len(each.turns), each.last, each.terminated) for each in self.data]
        return {
            **{k: v for k, v in self.settings if k not in ("temperature", "beta")},
            **{"algo": self.algo, "seed": self._seed, "shaping": self._shaped},
            "data": digest([turn[:3] for turn in turns])[:12],
            checkpoints.DATA_DETAILS: digest([ends, [turn.actions for turn in turns]])[:12],
            "model's revision": self._revision,
        }


def method_named(name: object) -> tuple[str, type[Method]]:
    key = key_among("text learner", name, registry.TEXT_METHODS)
    return key, registry.load(registry.TEXT_METHODS[key])


def check_task(
    algo: str, settings: Settings, task: gym.Env, planned: bool, from_plans: bool
) -> None:
    """That a method, its settings, the task and any planner go together."""
    method = method_named(algo)[1]
    if method.learns:
        model_files.weights_of(settings.model, algo)
    if method.compares and settings.rollouts % 2:
        raise InputError("Conversations are compared in pairs. Make rollouts an even number.")
    if from_plans and not planned:
        raise InputError('data="plans" needs a planner. Name one, such as "search".')
    if planned and not from_plans and not method.shapeable:
        raise InputError(
            f'A planner shapes the reward of ppo alone. For {algo}, pass data="plans" beside it.'
        )
    gamma = task.get_wrapper_attr("shaping_gamma") if _is_shaped(task) else settings.gamma
    if method.needs_reward and gamma != settings.gamma:
        raise InputError(
            f"This env is shaped with gamma={gamma}, and the learner's is {settings.gamma}. Pass "
            "the same gamma to both."
        )
    if method.needs_reward and not getattr(task.unwrapped, "rewarded", True):
        others = (name for name in registry.TEXT_METHODS if method_named(name)[1].compares)
        raise InputError(
            f"{type(task.unwrapped).__name__} has no reward for {algo}. Use one of: "
            f"{', '.join(others)}."
        )


def _is_shaped(env: gym.Env) -> bool:
    return env.has_wrapper_attr("shaping_gamma")


def _has_bonus(env: gym.Env) -> bool:
    """Whether a role, or MEDIC's shaping, adds to its reward."""
    return env.has_wrapper_attr("policy_invariant") and not env.get_wrapper_attr("policy_invariant")


def _episodes(
    data: Folder | Sequence[Episode] | int | None, made: Callable[[int | None], Generated]
) -> Sequence[Episode]:
    if isinstance(data, str | os.PathLike):
        return read_data(data)
    if not isinstance(data, Iterable):
        return made(data)
    return data if isinstance(data, Generated) else checked_episodes(data)
