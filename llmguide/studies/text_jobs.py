"""Carries out one run of a text learner."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import closing
from dataclasses import asdict, fields
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from llmguide.core import Planner
from llmguide.inputs import attribute_of
from llmguide.studies.evaluations import marks
from llmguide.studies.text_arms import is_function
from llmguide.text.generation import generate
from llmguide.text.learner import Learner
from llmguide.text.settings import OFFLINE, Settings

_PACKAGES = ("llmguide", "gymnasium", "numpy", "torch", "transformers")
_generated = lru_cache(16)(generate)


def text_run(
    given: Mapping[str, Any], planner: Planner | None, transcript: Path, replayed: bool
) -> tuple[dict[str, Any], Any]:
    """Its part of a result, and its device."""
    options, algo = given["options"], given["algo"]
    arguments = {each.name: options[each.name] for each in fields(Settings)}
    if judge := options.get("judge"):
        named = options.get("asks") != "judge" and is_function(judge)
        arguments["judge"] = attribute_of(judge) if named else judge
    if asked := options.get("asks"):
        arguments["model_options"] = {**options["model_options"], "device": given["device"]}
        if replayed:
            arguments[asked] = f"replay:{transcript}"
        else:
            arguments["model_options"]["transcript"] = transcript
    data = options.get("data")
    arguments["data"] = data if isinstance(data, str) else _generated(given["env"], data)
    arguments |= {"planner": planner, "seed": given["seed"], "device": given["device"]}
    metrics: dict[str, list[float]] = {}
    with closing(Learner(given["env"], algo, **arguments)) as learner:
        found: dict[str, float] = {}
        for mark in (0, *map(int, marks(given))):
            if mark > learner.steps or not found:
                learner.learn(mark)
                if not (found and algo == "prompted"):
                    found = learner.evaluate(given["eval_episodes"])
                for name, value in {"step": learner.steps, **found}.items():
                    metrics.setdefault(name, []).append(value)
        account, anchors, planning = learner.account, learner.anchors, learner.planning
    return {
        **({"role": asdict(account)} if account else {}),
        **({"anchors": anchors._asdict()} if anchors else {}),
        "unit": "updates" if algo in OFFLINE else "episodes",
        "metrics": metrics,
        "planning": planning and {**asdict(planning), "sources": dict(planning.sources)},
        "versions": {name: version(name) for name in _PACKAGES},
        "policy_invariant": True,
        "hidden_state": [],
    }, learner.device
