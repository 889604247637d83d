"""A text agent that learns, by any of the methods and in either mode."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Unpack, cast

import numpy as np

from llmguide.arguments import flag, whole
from llmguide.core import EnvSource, InputError, Record, SuccessSpec
from llmguide.models import checkpoints as model_files
from llmguide.models.options import AskingKeywords
from llmguide.models.records import digest
from llmguide.models.scope import run_scope
from llmguide.options import takes
from llmguide.outputs import writable_folder
from llmguide.planners.factory import PlannerSpec, as_planner
from llmguide.planners.options import PlannerOptions
from llmguide.roles.asking import Account, ModelSpec
from llmguide.text import checkpoints, validation
from llmguide.text.arena import Arena
from llmguide.text.chat import read_messages, transcript
from llmguide.text.checks import check_rewards, check_without_env
from llmguide.text.data import DataSource, read_data
from llmguide.text.episodes import Episode, Policy
from llmguide.text.evaluation import holds_out
from llmguide.text.export import export
from llmguide.text.fingerprints import Fingerprint
from llmguide.text.generation import Generated
from llmguide.text.methods.base import BC, TrainingSetup, method_named, turns_of
from llmguide.text.networks.base import Network
from llmguide.text.networks.frozen import FrozenNetwork
from llmguide.text.networks.modes import network_for
from llmguide.text.saved import SavedAgent, agent_record
from llmguide.text.scores import Anchors
from llmguide.text.settings import FOLLOW_THE_DATA, SettingKeywords, Settings
from llmguide.training.fast import pick_device
from llmguide.training.progress import progress_bar

Folder = str | os.PathLike[str]
CHECKPOINT_SECONDS = 60


@takes(Settings)
class Learner:
    """A language model as the agent of a text task.

    Args:
        env: An id, or a function that builds a text task. With None, an offline algorithm learns
            from `data` alone.
        algo: The offline "bc", "filtered_bc", "mc" or "ilql", whose steps are updates. The online
            "online_filtered_bc", "ppo", "mtpo", "mtpo_tau", "rlhf" or "single_turn_rlhf", whose
            steps are episodes. Or "prompted", which learns nothing.
        data: What `read_data` takes, a number of episodes to generate, or "plans" for the checked
            plans of `planner`. Left out, it is `generate(env)`, or nothing if there is a `start`.
        start: The folder of a saved agent, whose weights and settings it starts from.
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
        history: For an offline algorithm, what `validate` gave at every 50th update and at the end
            of each `learn`, with the "steps".
        planning: The account of its plans, as in `ShapedEnv`.
        held_out: Whether it is certain that it trains on no case that `evaluate` plays.
        policy_invariant: False if it learns from preferences or a fitted reward, or from a bonus
            that a wrapper of the env pays. These can have another best policy than the task has.
    """

    def __init__(
        self,
        env: EnvSource | None,
        algo: str = "bc",
        *,
        data: DataSource | int | None = None,
        start: Folder | SavedAgent | None = None,
        planner: PlannerSpec = None,
        judge: ModelSpec = None,
        success: SuccessSpec = None,
        seed: int = 0,
        device: str = "auto",
        model_options: AskingKeywords | None = None,
        **settings: Unpack[SettingKeywords],
    ) -> None:
        self.algo, kind = method_named(algo)
        self._seed = whole("seed", seed, 0, 2**32)
        saved = SavedAgent(start) if isinstance(start, str | os.PathLike) else start
        options: AskingKeywords = {"device": device, **(model_options or {})}
        built = as_planner(planner, PlannerOptions.of({"device": device}))
        from_plans = isinstance(data, str) and data == "plans"
        self._given = Settings.of(saved.given(settings) if saved else settings).chosen()
        s = Settings.for_method(kind.defaults, built is not None and not from_plans, self._given)
        self.device = pick_device(device, "cnn" if s.mode == "tokens" else "mlp")
        if saved and not kind.learns:
            raise InputError(f"{self.algo} has no weights, so it cannot start from a saved agent.")
        source = model_files.weights_of(s.model, self.algo) if kind.learns else None
        if env is None:
            check_without_env(self.algo, bool(saved), planner=built, judge=judge, success=success)
        with run_scope(device):  # A task's partner can be a model.
            given = (self.algo, s, built, from_plans, judge, success, options)
            self._arena = arena = None if env is None else Arena(env, *given)
            episodes = [] if saved and data is None else self._episodes(data)
            if arena:
                arena.score_against(episodes)
        check_rewards(self.algo, episodes)
        self.data = list(episodes)  # To another learner, it is the user's own data.
        self.planning = arena.guide.stats if arena and arena.guide else None
        self.held_out = arena is not None and holds_out(arena.envs[0], episodes) and not saved
        self.policy_invariant = arena.policy_invariant if arena else not kind.compares
        self.steps, self._prepared, self._vouched = 0, False, Fingerprint()
        self.history: list[dict[str, float]] = []
        self.before_round: Callable[[], None] = lambda: None
        self._acting, self._start = np.random.default_rng([seed, 1]), saved and saved.digest
        self._measures = saved.record["measures"] if saved and saved.algo == self.algo else None
        followed = (
            saved.followed() if saved and not episodes else s.for_data(episodes, kind.offline)
        )
        self.settings = s = s.filled(followed)
        if not kind.learns:
            build: Any = kind
            rules = getattr(self._playing("prompted").task, "rules", "")
            self._method = build(rules, self._setup(s), **options)
            return
        self._revision = source and model_files.revision(source)
        turns = turns_of(episodes)
        network = (
            saved.network(s, self.device) if saved else network_for(turns, s, seed, self.device)
        )
        if saved and turns:
            network.extend(turns)
        elif saved and saved.algo == self.algo:
            self.steps, self.history = saved.steps, saved.history
        self._method = self._built(network, s)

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
        if not self._method.offline:
            self._playing(self.algo)
        elif not self.data:
            raise InputError("There is no data to learn from. Use text.load(folder, data=...).")
        if folder and (folder / checkpoints.NAME).exists():
            if not self._prepared:
                self.load(folder)
            else:
                self._check_own(folder, checkpoints.read(folder), self.settings)
        if not self._prepared:
            self._method.prepare()
            self._prepared = True
        saved = time.monotonic()
        with progress_bar(self.algo, max(steps - self.steps, 0), "steps", progress) as bar:
            while self.steps < steps:
                self.before_round()
                if not self.steps % validation.EVERY:
                    bar.set_postfix(self._reported(), refresh=False)
                self.steps += (taken := self._method.round(self.steps))
                bar.update(min(taken, steps - self.steps + taken))
                if folder and time.monotonic() - saved > CHECKPOINT_SECONDS:
                    self.save(folder)
                    saved = time.monotonic()
            bar.set_postfix(self._reported())
        if folder:
            self.save(folder)

    def validate(self) -> dict[str, float]:
        """The "loss" and "accuracy" of copying the held-out part of the data, and for MC and ILQL
        the "value_loss" there. Names that start with "train_" are for the rest of the data.
        """
        if not (self._method.learns and self.data):
            raise InputError(
                "Only a learner with data has a loss. Pass data=, and an offline algo."
            )
        return self._method.report()

    def _reported(self) -> dict[str, float]:
        """The held-out measures of this step, which join `history`."""
        if not self._method.offline:
            return {}
        if not self.history or self.history[-1]["steps"] != self.steps:
            self.history.append({"steps": self.steps, **self.validate()})
        return {
            f"held-out {k}": v for k, v in self.history[-1].items() if k in ("loss", "accuracy")
        }

    def evaluate(self, episodes: int = 100, *, first_seed: int = 0) -> dict[str, float]:
        """The mean "return", and where they are known "success", "score", "win_rate" against the
        data's policy, and "exploitability". With no env, it is what `validate` gives.

        Args:
            episodes: How many to play.
            first_seed: Their seeds count up from this. From 2**32 on, they play training's cases.
        """
        method, temperature = self._method, self.settings.temperature
        first, count = (
            whole("first_seed", first_seed, 0, 2**62),
            whole("episodes", episodes, 1, 10**6),
        )
        if self._arena is None and self.data:
            return self.validate()
        evaluator = self._playing("evaluate").evaluator
        found = evaluator.measure(self._evaluated(), range(first, first + count))
        if isinstance(network := getattr(method, "network", None), FrozenNetwork):
            found |= evaluator.exactly(lambda *a: method.tempered(network.choices(*a), temperature))
        return found

    def play(self, seed: int = 0) -> Episode:
        """One episode, as `evaluate` plays it.

        Args:
            seed: It picks the task's case.
        """
        seeds = [whole("seed", seed, 0, 2**62)]
        return self._playing("play").evaluator.play(seeds, self._evaluated())[0]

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

    def reply(self, messages: Sequence[Mapping[str, object]], actions: Sequence[str] = ()) -> str:
        """Its next message in a chat.

        Args:
            messages: The chat so far, each message as {"role": ..., "content": ...}.
            actions: In frozen mode, the replies to choose from. Left out, all that its data had.
        """
        return self.act(transcript(read_messages(messages)), actions)

    def save(self, folder: Folder) -> None:
        """Write a checkpoint, whole or not at all. It is also the agent that `text.load` takes.

        It leaves out the data, and the weights that never learn.

        Args:
            folder: It is made if need be. Only a checkpoint is ever replaced.
        """
        method = self._learned("save")
        if self._arena:
            self._arena.drop_running_state()
        more = {
            "agent": agent_record(method.network, self.settings, self._given),
            "history": self.history,
            "prepared": self._prepared,
        }
        identity = self._identity(self.settings)
        checkpoints.save(Path(folder).expanduser(), method, identity, self.steps, more)

    def export(self, folder: Folder) -> None:
        """In token mode, write the agent as a model and a tokenizer in transformers' format.

        Args:
            folder: It is made if need be. Only an earlier export's files are ever replaced.
        """
        export(self._learned("export"), Path(folder).expanduser())

    def load(self, folder: Folder, *, same_code: bool = False) -> None:
        """Take up a checkpoint of a learner with the same env, judge, planner, data and settings.

        Settings that were left to follow the data take the checkpoint's values.

        Args:
            folder: One that `save` or `learn` wrote to.
            same_code: Take the env, the judge and the planner to be the checkpoint's, as after an
                edit to their code that changes no result.
        """
        if not self._method.learns:
            raise InputError(f"{self.algo} learns nothing, so it has no checkpoint.")
        place, method = Path(folder).expanduser(), self._method
        then = checkpoints.settings_of(record := checkpoints.read(place))
        left_out = (n for n in FOLLOW_THE_DATA if n in then and n not in self._given)
        settings = Settings.of(dict(self.settings) | {name: then[name] for name in left_out})
        self._check_own(place, record, settings, flag("same_code", same_code))
        if dict(settings) != dict(self.settings):
            method = self._built(method.network.twin(), settings)
        self.steps = checkpoints.restore(place, record, method)
        self._method, self.settings = method, settings
        self.history, self._prepared = record.get("history", []), record.get("prepared", True)
        if same_code:
            self._vouched = record.get("parts", {})
        elif self._arena and "parts" in record:  # What it left out is running state.
            self._arena.parts = {k: v for k, v in self._arena.parts.items() if k in record["parts"]}

    def close(self) -> None:
        """Close its envs, and so any chess engines."""
        for env in self._arena.envs if self._arena else ():
            env.close()

    @property
    def anchors(self) -> Anchors | None:
        """The `metric` that is scored, and its `worst`, `data` and `best` values: 0, 50 and 100."""
        return self._arena.evaluator.anchors if self._arena else None

    @property
    def success_from(self) -> str | None:
        """What told the successes of its evaluations so far, or None if nothing has."""
        return self._arena.evaluator.success_from if self._arena else None

    @property
    def account(self) -> Account | None:
        """What the prompted model, the judge and the partners were asked, if any is a model."""
        others = (
            (self._arena.prefer, *(e.unwrapped for e in self._arena.envs)) if self._arena else ()
        )
        found = (getattr(owner, "account", None) for owner in (self._method, *others))
        return Account.total([a for a in found if isinstance(a, Account) and a.source != "none"])

    def _playing(self, user: str) -> Arena:
        if self._arena is None:
            raise InputError(f"{user} plays a task, and this agent has no env. Pass one as env.")
        return self._arena

    def _learned(self, verb: str) -> BC:
        if not (self._method.learns and (self._prepared or self._start)):
            raise InputError(f"This learner has learned nothing, so there is nothing to {verb}.")
        return self._method

    def _episodes(self, data: DataSource | int | None) -> Sequence[Episode]:
        if isinstance(data, Generated):
            return data
        if isinstance(data, Iterable | os.PathLike) and not (
            isinstance(data, str) and data == "plans"
        ):
            return read_data(data)
        if self._arena is None:
            raise InputError("With no env, no data can be made. Pass a file or a list as data=.")
        return self._arena.generated(cast(int | None, data))

    def _setup(self, s: Settings) -> TrainingSetup:
        kept, held_out = validation.split(self.data, s.validation or 0)
        return TrainingSetup(
            s,
            kept,
            np.random.default_rng(self._seed),
            lambda seeds, policy: self._playing(self.algo).play(seeds, policy),
            lambda first, second: self._playing(self.algo).prefer(first, second),
            held_out,
            self._measures,
        )

    def _built(self, network: Network, settings: Settings) -> Any:
        build: Any = method_named(self.algo)[1]
        return build(network, self._setup(settings))

    def _check_own(
        self, folder: Path, record: Record, settings: Settings, same_code: bool = False
    ) -> None:
        identity = self._identity(settings)
        if same_code or record.get("parts") == self._vouched:
            identity = identity._replace(parts={})
        checkpoints.check_owner(folder, record, identity)

    def _identity(self, settings: Settings) -> checkpoints.Identity:
        values = {
            **{k: v for k, v in settings if k not in ("temperature", "beta")},
            **{"algo": self.algo, "seed": self._seed, "start": self._start},
            "shaping": bool(self._arena and self._arena.shaped),
            **self._data_digests,
            "model's revision": self._revision,
        }
        return checkpoints.Identity(values, self._arena.parts if self._arena else {})

    @cached_property
    def _data_digests(self) -> dict[str, str]:
        turns = turns_of(self.data)
        ends = [(len(each.turns), each.last, each.terminated) for each in self.data]
        return {
            "data": digest([turn[:3] for turn in turns])[:12],
            checkpoints.DATA_DETAILS: digest([ends, [turn.actions for turn in turns]])[:12],
        }
