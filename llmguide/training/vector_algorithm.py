"""Algorithms whose model learns in an SB3 vector env, under SB3 callbacks."""

from __future__ import annotations

import inspect
import time
import warnings
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, cast

import gymnasium as gym
from gymnasium import spaces

from llmguide.abstractions import LearnedGraph
from llmguide.arguments import unknown
from llmguide.core import InputError, Record
from llmguide.env_options import VectorOptions
from llmguide.inputs import attribute_of
from llmguide.models.records import digest
from llmguide.models.stored import Stored
from llmguide.planners.factory import as_planner, is_none, name_of
from llmguide.success import references_in
from llmguide.training import search_spaces
from llmguide.training.curve import Curve
from llmguide.training.learner_options import NETWORKS, LearnerOptions, TrainingEnvOptions
from llmguide.training.run import Evaluation, Model, Run
from llmguide.training.spec import RunSpec
from llmguide.training.vector_storage import VectorStorage

if TYPE_CHECKING:
    import torch
    from stable_baselines3.common.callbacks import BaseCallback
    from stable_baselines3.common.vec_env import VecEnv

_SET_BY_THE_RUN = ("policy", "env", "gamma", "seed", "device", "_init_setup_model")
_BESIDE_WEIGHTS, _BYTES_FOR_EPISODES = 100_000, 1
"""The rest of a saved run, and for each step its list of episodes, if these are short."""


class VectorAlgorithm(VectorStorage):
    """A subclass gives `model_class`, and its `recipe` if it has one.

    Attributes:
        recipe: The arguments of the model's class that have other defaults here.
        action_spaces: The kinds that it takes.
        reads_masks: Whether its model keeps to the env's action masks.
    """

    options: ClassVar[type[LearnerOptions]] = LearnerOptions
    env_options: ClassVar[type[TrainingEnvOptions]] = TrainingEnvOptions
    takes_role = True
    packages: ClassVar[tuple[str, ...]] = (
        "llmguide",
        "minigrid",
        "gymnasium",
        "stable-baselines3",
        "torch",
    )
    space = search_spaces.ANY_SB3
    recipe: ClassVar[Mapping[str, object]] = {}
    reads_masks: ClassVar[bool] = False
    action_spaces: ClassVar[tuple[type[gym.Space], ...]] = (
        spaces.Box,
        spaces.Discrete,
        spaces.MultiDiscrete,
        spaces.MultiBinary,
    )

    def model(self, spec: RunSpec, venv: VecEnv, policy: str, device: torch.device) -> Model:
        from llmguide.training.policies import sb3_model

        gamma, settings = _envs(spec).gamma, _own(spec).settings
        kind = _own(spec).policy_class() or policy
        return sb3_model(self.model_class(), kind, venv, gamma, spec.seed, device, settings)

    def callbacks(self, run: Run) -> list[BaseCallback]:
        from llmguide.training.callbacks import EpisodeRecorder
        from llmguide.training.count_bonus import CountBonus
        from llmguide.training.own_wrapper import WrapperReward

        callbacks: list[BaseCallback] = [EpisodeRecorder(run.episodes)]
        if _own(run.spec).wrapper is not None:
            callbacks.append(WrapperReward())
        if scale := _own(run.spec).count_bonus:
            callbacks.append(CountBonus(scale, run.model.get_env().observation_space))
        return callbacks

    def policy_for(self, policy: str, observations: gym.Space) -> str:
        from llmguide.training.spaces import fits_cnn

        return policy if policy in NETWORKS[1:] else "cnn" if fits_cnn(observations) else "mlp"

    def setting_names(self) -> list[str]:
        return list(inspect.signature(self.model_class()).parameters)

    def checked_settings(self, given: Mapping[str, object]) -> dict[str, object]:
        """The recipe, with `given` in it."""
        known = [name for name in self.setting_names() if name not in _SET_BY_THE_RUN]
        for name in given:
            if name in _SET_BY_THE_RUN:
                raise InputError(f"Pass {name} to train itself, not in its settings.")
            if name not in known:
                raise unknown(f"{self.name.upper()} setting", name, known)
        return {**self.recipe, **given}

    def own_options(self, given: Mapping[str, object]) -> LearnerOptions:
        own = self.options.among(given)
        return own.model_copy(update={"settings": self.checked_settings(own.settings)})

    def own_method(self, spec: RunSpec) -> dict[str, str]:
        return super().own_method(spec) | _own(spec).own_code()

    def check(self, spec: RunSpec) -> None:
        _own(spec).check_own_code()
        if _own(spec).wrapper is not None and _envs(spec).compiled:
            raise InputError("A wrapper needs a Python env for each game. Leave out compiled.")
        if is_none(spec.planner) and _envs(spec).subgoal_obs:
            raise InputError("subgoal_obs needs a planner. Name one, such as 'search'.")
        if _envs(spec).masks == "abstraction" and not self.reads_masks:
            raise InputError(
                f'{self.name} reads no action masks. Leave out masks, or use "maskable_ppo". In '
                'a study, maskable_ppo = { masks = "abstraction" } sets them for it alone.'
            )

    def build(self, spec: RunSpec) -> Run:
        from llmguide.training.envs import training_envs
        from llmguide.training.fast import pick_device

        envs, own, role = _envs(spec), _own(spec), spec.role
        planner = as_planner(spec.planner, spec.planner_options)
        venv, acting_envs = training_envs(spec, envs, planner, own.wrap())
        self.check_spaces(venv)
        policy = self.policy_for(own.policy, venv.observation_space)
        device = pick_device(spec.device, policy)
        model, planning = self.model(spec, venv, policy, device), getattr(venv, "planning", None)
        model.num_timesteps = planning.rollout_steps if planning else 0
        if model.num_timesteps >= spec.steps:
            raise InputError(
                f"The abstraction's rollouts took {model.num_timesteps:,} steps, which leaves none "
                f"of the {spec.steps:,} for training. Raise steps."
            )
        if (inner := getattr(venv, "shaping_gamma", envs.gamma)) != envs.gamma:
            raise InputError(
                f"This env is shaped already, with gamma={inner}. Pass the same gamma."
            )
        invariant = getattr(venv, "policy_invariant", True) and not own.count_bonus
        invariant &= role is None or role.policy_invariant
        method = self.own_method(spec)
        settings = spec.record(name_of(planner)) | {
            "policy_invariant": invariant and not method,
            "own_method": method,
            "levels": getattr(venv, "levels", None),
            "held_out": getattr(venv, "held_out", 0),
            "policy": method.get("policy", policy),
            "wrapper": method.get("wrapper"),
            "callback": method.get("callback"),
            "device": str(device),
        }
        settings["learner"] = settings.pop("settings")
        run = Run(model, settings, planning, spec, self)
        run.acting_envs, run.callbacks = acting_envs, self.callbacks(run) + own.own_callbacks()
        return run

    def check_spaces(self, venv: VecEnv) -> None:
        if not isinstance(space := venv.action_space, self.action_spaces):
            kinds = ", ".join(kind.__name__ for kind in self.action_spaces)
            text = isinstance(space, spaces.Text)
            advice = "Use llmguide.text.Learner" if text else "Change them with an ActionWrapper"
            raise InputError(
                f"{self.name.upper()} cannot take {type(space).__name__} actions, only {kinds}. "
                f"{advice}."
            )

    def learn(
        self, runs: Sequence[Run], curves: Sequence[Curve] = (), progress: bool = False
    ) -> None:
        from llmguide.training.callbacks import Evaluations, Pauses, ProgressBar
        from llmguide.training.evaluation import play_evaluation

        callbacks = [[Pauses(run.pause), *self._logging(run), *run.callbacks] for run in runs]
        with ExitStack() as stack:
            for run, curve, its_own in zip(runs, curves, callbacks, strict=False):
                # Other levels than the usual ones must not have the usual ones' layouts either.
                skipped = run.settings["held_out"] if curve.first_level else 0
                venv = run.acting_envs(
                    n_envs=curve.episodes, levels=curve.episodes, held_out=skipped
                )
                stack.enter_context(closing(venv))
                play = partial(play_evaluation, run, venv, first_level=curve.first_level)
                its_own.append(Evaluations(curve, play))
            for run, its_own in zip(runs, callbacks, strict=True) if progress else ():
                label = f"{self.name.upper()}, seed {run.spec.seed}"
                bar = ProgressBar(label, run.spec.steps, run.episodes)
                its_own.append(stack.enter_context(closing(bar)))
            self.learn_under(runs, callbacks)

    def _logging(self, run: Run) -> list[BaseCallback]:
        from llmguide.training.scalars import Forwarding, GuidanceScalars

        return [GuidanceScalars(), Forwarding(run.sink, run.spec.steps)] if run.sink else []

    def learn_under(self, runs: Sequence[Run], callbacks: list[list[BaseCallback]]) -> None:
        for run, its_own in zip(runs, callbacks, strict=True):
            start, model = time.perf_counter(), run.model
            try:
                # SB3 draws from global generators, which later runs have seeded since.
                reseed, run.reseed = run.reseed, None
                (reseed or partial(model.set_random_seed, run.spec.seed))()
                left = run.spec.steps - model.num_timesteps
                model.learn(left, its_own, reset_num_timesteps=False)
            finally:
                run.seconds += time.perf_counter() - start

    def steps_taken(self, run: Run) -> int:
        return run.model.num_timesteps

    def evaluate(self, run: Run, episodes: int, deterministic: bool) -> Evaluation:
        from llmguide.training.evaluation import play_evaluation

        with closing(run.acting_envs(n_envs=episodes, compiled=False)) as venv:
            return play_evaluation(run, venv, deterministic)

    def saved_size(self, spec: RunSpec) -> int | None:
        plain = {"n_envs": 1, "held_out": 0, "subgoal_obs": False, "masks": "env"}
        changes = {"planner": None, "env_options": spec.env_options.model_copy(update=plain)}
        changes["own"] = spec.own.model_copy(update={"callback": None})
        with warnings.catch_warnings(action="ignore"):  # They would be about this stand-in.
            run = VectorAlgorithm.build(self, spec.model_copy(update={**changes, "device": "cpu"}))
        self.close(run)
        # Each weight that learns has two moments in Adam. A target network's have none.
        sizes = (
            w.nbytes * (1 if "target" in n else 3) for n, w in run.model.policy.named_parameters()
        )
        return sum(sizes) + _BESIDE_WEIGHTS + spec.steps * _BYTES_FOR_EPISODES

    def close(self, run: Run) -> None:
        run.model.get_env().close()

    def stored(self, spec: RunSpec, env: gym.Env, folder: Path) -> Stored:
        options, route = spec.options, _envs(spec).abstraction
        if not isinstance(route, str | None):
            raise InputError(f'abstraction must be a text such as "my_task:model", not {route!r}.')
        unused = is_none(spec.planner) and options["masks"] == "env"
        options["abstraction"] = route = None if unused else route and route.strip()
        network = self.policy_for(_own(spec).policy, env.observation_space)
        own = _own(spec).own_code()
        for key in (key for key in ("wrapper", "callback", "policy") if options[key] is not None):
            if not isinstance(options[key], str):
                raise InputError(f'{key} must be a text such as "my_method:name", for the workers.')
        options |= {"policy": network, **own}
        learner, named = options.pop("settings"), references_in(options["success"])
        values = {"options": options, "learner": learner}
        # It may have been read from a file, which is edited apart from the module.
        if isinstance(graph := route and getattr(attribute_of(route), "graph", None), LearnedGraph):
            values["graph"] = digest(graph.record())[:20]
        values |= {"network": network} if "policy" in own else {}
        return Stored(values, references=(route or "", *named, *own.values()))

    def restored(
        self, settings: Record, transcript: Path | None, replayed: bool
    ) -> dict[str, object]:
        held_out = settings["options"]["held_out"]
        held_out = held_out and max(held_out, settings["eval_episodes"])
        return {**settings["options"], "held_out": held_out, "settings": settings["learner"]}

    def stored_defaults(self, settings: Record) -> dict[str, object]:
        options = self.env_options.defaults() | self.options.defaults()
        return {"options": options, "learner": self.recipe}

    def network(self, settings: Record) -> str | None:
        return settings.get("network", settings["options"]["policy"])

    def results(self, run: Run) -> dict[str, object]:
        from llmguide.training.envs import hidden_state

        rates = run.episodes.achievement_rates(run.spec.steps)
        account = getattr(run.spec.role, "account", None)
        return {
            **({"achievement_rates": rates} if rates and _envs(run.spec).goal is None else {}),
            **({"role": asdict(account)} if account else {}),
            **({"graph": graph.record()} if (graph := run.graph) else {}),
            **_about_the_wrapper(run),
            "unit": "env steps",
            "held_out": bool(run.settings["held_out"]),
            "success_from": run.episodes.success_from,
            "episodes": len(run.episodes),
            "hidden_state": hidden_state(run.spec.env, _envs(run.spec), run.model.get_env())
            if run.planning
            else [],
        }


def _about_the_wrapper(run: Run) -> Record:
    if _own(run.spec).wrapper is None:
        return {}
    return {
        "wrapper_evaluated": run.acting_envs.wrap is not None,
        "steps_inside": sum(run.model.get_env().get_attr("steps_inside")),
    }


def _envs(spec: RunSpec) -> VectorOptions:
    return cast(VectorOptions, spec.env_options)


def _own(spec: RunSpec) -> LearnerOptions:
    return cast(LearnerOptions, spec.own)
