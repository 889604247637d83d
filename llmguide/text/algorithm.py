"""The text methods as algorithms. Their model is a `Learner`."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import asdict
from functools import cache, lru_cache, partial
from itertools import zip_longest
from pathlib import Path
from typing import ClassVar, cast

import gymnasium as gym
from pydantic import Field, SkipValidation

from llmguide.arguments import whole
from llmguide.core import InputError, Record, SuccessSpec
from llmguide.env_options import ShapingOptions
from llmguide.inputs import REFERENCE, attribute_of, read_text
from llmguide.models import load_model
from llmguide.models.checkpoints import weights_of
from llmguide.models.options import AskingOptions
from llmguide.models.records import digest
from llmguide.models.stored import Stored, stored_model
from llmguide.planners.factory import as_planner, asks_model, is_none
from llmguide.text.checks import check_task
from llmguide.text.data import MAX_MIB, read_data
from llmguide.text.episodes import text_env
from llmguide.text.generation import generated
from llmguide.text.learner import Learner
from llmguide.text.methods.base import method_named
from llmguide.text.settings import Settings
from llmguide.training.algorithm import Algorithm
from llmguide.training.curve import Curve
from llmguide.training.run import Run
from llmguide.training.spec import RunSpec

_BACK_ENDS = ("hf", "openai", "replay")
_generated = lru_cache(16)(partial(generated, seed=0, guide=None))


class TextOptions(Settings):
    data: object = Field(
        None, description="A file, a number of episodes to generate, or `plans` for the planner's."
    )
    judge: object = Field(
        None, description="For preferences: a model, or a function as `module:attribute`."
    )
    success: SkipValidation[SuccessSpec] = Field(
        None, description=ShapingOptions.model_fields["success"].description
    )


class TextAlgorithm(Algorithm):
    options = TextOptions
    study_defaults: ClassVar[Mapping[str, object]] = {"steps": 1500, "planner": "none"}
    metrics = ("success", "return", "score", "win_rate")
    axis = "updates, or episodes online"
    packages = ("llmguide", "gymnasium", "numpy", "torch", "transformers")

    def __init__(self, name: str) -> None:
        self.name, self._method = method_named(name)
        self.space = self._method.space

    def own_options(self, given: Mapping[str, object]) -> TextOptions:
        shaped = not is_none(given.get("planner")) and not _from_plans(given.get("data"))
        return TextOptions.for_method(
            self._method.defaults, shaped, TextOptions.among(given).given()
        )

    def check(self, spec: RunSpec) -> None:
        own = _own(spec)
        if len(self._asked(own)) + asks_model(spec.planner) > 1:
            raise InputError(
                "A run keeps one model's transcript, so only one of its planner, its judge and a "
                "prompted agent can be a model."
            )
        if self._method.learns:
            weights_of(own.model, self.name)
        with closing(text_env(spec.env)) as task:
            check_task(self.name, own, task, not is_none(spec.planner), _from_plans(own.data))

    def build(self, spec: RunSpec) -> Run:
        own = _own(spec)
        counted, success = own.data is None or isinstance(own.data, int), own.success
        learner = Learner(
            spec.env,
            self.name,
            data=_generated(spec.env, own.data, success=success) if counted else own.data,  # type: ignore[arg-type]
            planner=as_planner(spec.planner, spec.planner_options),
            judge=own.judge,  # type: ignore[arg-type]
            success=success,
            seed=spec.seed,
            device=spec.device,
            model_options=AskingOptions.among(spec.planner_options).given(),  # type: ignore[arg-type]
            **Settings.among(dict(own)).given(),  # type: ignore[arg-type]
        )
        settings = spec.record(str(spec.planner)) | {"policy_invariant": learner.policy_invariant}
        return Run(learner, settings, learner.planning, spec, self)

    def learn(
        self, runs: Sequence[Run], curves: Sequence[Curve] = (), progress: bool = False
    ) -> None:
        for run, curve in zip_longest(runs, curves):
            start, learner = time.perf_counter(), run.model
            learner.before_round = run.pause
            if curve:
                evaluate = partial(learner.evaluate, curve.episodes, first_seed=curve.first_level)
                once = evaluate if self._method.learns else cache(evaluate)
                for mark in (0, *curve.marks):
                    learner.learn(mark)
                    curve.update(learner.steps, once)
            learner.learn(run.spec.steps, progress=progress)
            run.seconds += time.perf_counter() - start

    def steps_taken(self, run: Run) -> int:
        return run.model.steps

    def evaluate(self, run: Run, episodes: int, deterministic: bool) -> dict[str, float]:
        if deterministic:
            raise InputError("A text agent samples at its temperature. Set temperature=0.")
        return run.model.evaluate(episodes)

    def save(self, run: Run, folder: Path) -> None:
        if self._method.learns:
            run.model.save(folder)

    def load(self, run: Run, folder: Path) -> None:
        if self._method.learns:  # Its spec is the same, and only a transcript's path may differ.
            run.model.load(folder, same_code=True)
        else:
            run.model.learn(run.spec.steps)

    def encoding(self, run: Run) -> Record:
        return {"steps": []}

    def export(self, run: Run, folder: Path) -> None:
        run.model.export(folder)

    def load_state(self, run: Run, folder: Path, same_release: bool) -> str:
        """The learner's own checkpoint has all that its next step depends on."""
        return ""

    def why_not_continued(self, spec: RunSpec) -> str:
        return "" if self._method.learns else "it learns nothing"

    def close(self, run: Run) -> None:
        run.model.close()

    def stored(self, spec: RunSpec, env: gym.Env, folder: Path) -> Stored:
        own, replies = _own(spec), ""
        options, asked = spec.options | _stored_data(own.data, folder), self._asked(own)
        for key in dict.fromkeys(["model", *asked]):
            found = stored_model(options[key], folder)
            options |= {f"{key}_{name}": value for name, value in found.values.items()}
            options[key], replies = options.pop(f"{key}_model"), found.replies or replies
        if asked:
            model_options = AskingOptions.among(spec.planner_options).given()
            options |= {"asks": asked[0], "model_options": model_options}
            if not replies:
                load_model(str(options[asked[0]]))  # It checks the name, and loads no weights.
        function = () if own.judge is None or "judge" in asked else (str(own.judge),)
        return Stored(
            {"options": options, "learner": {}}, replies, (*function, str(own.success or ""))
        )

    def restored(
        self, settings: Record, transcript: Path | None, replayed: bool
    ) -> dict[str, object]:
        options = settings["options"]
        given = {name: options[name] for name in TextOptions.model_fields if name in options}
        if options["judge"] and options.get("asks") != "judge":
            given["judge"] = attribute_of(options["judge"])
        if asked := options.get("asks"):
            given |= options["model_options"]
            given |= {asked: f"replay:{transcript}"} if replayed else {"transcript": transcript}
        return given

    def stored_defaults(self, settings: Record) -> dict[str, object]:
        options = settings["options"]
        given = {"planner": settings["planner"]["spec"], "data": options.get("data")}
        defaults = dict(self.own_options({**given, "mode": options["mode"]}))
        del defaults["mode"]
        return {"options": {**defaults, "data": None}}

    def network(self, settings: Record) -> str:
        return "cnn" if settings["options"]["mode"] == "tokens" else "mlp"

    def results(self, run: Run) -> dict[str, object]:
        account, anchors = run.model.account, run.model.anchors
        return {
            **({"role": asdict(account)} if account else {}),
            **({"anchors": anchors._asdict()} if anchors else {}),
            "held_out": run.model.held_out,
            "success_from": run.model.success_from,
            "unit": self._method.unit,
            "hidden_state": [],
        }

    def check_metric(self, spec: RunSpec, env: gym.Env, metric: str) -> None:
        task, judged = env.unwrapped, _own(spec).judge is not None
        compared = self._method.compares or judged or hasattr(task, "prefer")
        bounded = all(getattr(task, name, None) is not None for name in ("worst", "best"))
        listed = compared and not judged and getattr(task, "contexts", None)
        if metric == "win_rate" and not compared:
            raise InputError(
                f"{self.name} on {spec.env} has no win rate. Name a judge, or use another metric."
            )
        if metric == "score" and not (bounded or listed):
            raise InputError(
                f"{spec.env} has no score. Give it `worst` and `best`, or use another metric."
            )

    def _asked(self, own: TextOptions) -> list[str]:
        """The options that name a model which is asked, and not trained."""
        return ["model"] * (not self._method.learns) + ["judge"] * _is_model(own.judge)


def _own(spec: RunSpec) -> TextOptions:
    return cast(TextOptions, spec.own)


def _from_plans(data: object) -> bool:
    return isinstance(data, str) and data.strip().lower() == "plans"


def _is_model(judge: object) -> bool:
    """Whether a judge is a model, and not a function or its "module:name"."""
    if judge is None:
        return False
    if not (isinstance(judge, str) and ":" in judge):
        raise InputError(
            f'judge must be a model such as "hf:...", or "module:name", not {judge!r}.'
        )
    if judge.partition(":")[0].strip().lower() in _BACK_ENDS:
        return True
    if not (REFERENCE.fullmatch(judge.strip()) and callable(attribute_of(judge))):
        raise InputError(f"judge must name a model or a function, and {judge} is neither.")
    return False


def _stored_data(data: object, folder: Path) -> dict[str, object]:
    """A file's contents count among the settings."""
    if data is None:
        return {}
    if not isinstance(data, str):
        return {"data": whole("data, as a count of episodes,", data, 1, 10**7)}
    if _from_plans(data):
        return {"data": "plans"}
    path = (folder / Path(data).expanduser()).absolute()
    contents = digest(read_text(path, MAX_MIB, "offline data"))
    return {"data": str(path), "data_digest": _episodes_digest(path, contents)}


@cache
def _episodes_digest(path: Path, contents: str) -> str:
    """Cached by the file's `contents`, as each env and learner of a study asks for it."""
    return digest(repr(read_data(path)))[:20]
