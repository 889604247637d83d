"""Writes `stored/` and `offered.txt` with a released llmguide.

They stand for what its users have, so never write them again with newer code. To see how they
came about, check the release out beside this checkout, and run this file with it:

    git worktree add ../released b1322a4
    cd ../released && PYTHONPATH=. python ../llmguide/tests/promises/make_fixtures.py [PART ...]

The study files and `promised_tasks.py` in `stored/studies` are its input.
"""

import dataclasses
import inspect
import json
import lzma
import os
import re
import shutil
import sys
import tempfile
import threading
from contextlib import chdir
from importlib import import_module
from pathlib import Path

import gymnasium as gym
import torch
from stable_baselines3.common.callbacks import CheckpointCallback

import llmguide
import tests
from llmguide.models import DEFAULT_MODEL, load_model
from llmguide.text import generate, write_data
from tests.models.helpers import save_tiny_model
from tests.support.mock_server import MockServer

tests.__path__.append(str(Path(__file__).parents[1]))  # The release has no tests.promises.

from tests.promises import support  # noqa: E402
from tests.promises.support import STORED  # noqa: E402

RELEASE = Path(llmguide.__file__).parents[1]

# What the manual's prose and the notebooks use, beside what the API page shows.
IN_PROSE = """
llmguide.models.DEFAULT_MODEL llmguide.core.Cost.tokens
llmguide.roles.ELLM.match llmguide.roles.tasks.LavaRoom.objective
ShapedEnv.last_plan ShapedEnv.potential ShapedEnv.planning
Planning.episodes Planning.unplanned Planning.sources Planning.cost Planning.rollout_steps
Run.model Run.episodes Run.planning Run.settings Run.seconds Run.complete
Episodes.steps Episodes.returns Episodes.successes Recording.returns
Audit.ok Finding.kind Finding.count Finding.example Finding.fix Draft.operators Draft.objections
Account.source Account.questions Account.unreadable Account.unanswered Account.cost
World.rules World.verdicts World.starts
NLRL.values NLRL.policy NLRL.world NLRL.account Learner.steps Learner.planning
"""


def serve():
    """A scripted chat server, in place of a hosted model."""

    def reply(body):
        asked = " ".join(message["content"] for message in body["messages"])
        if "Keep walking" in asked:
            return "No"
        if "Leave quickly" in asked:
            return "go"
        return "Sous le tapis." if "clé" in asked else "down\ndown\nright\nright\ndown\nright"

    server = MockServer()
    server.script(reply)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    os.environ["OPENAI_BASE_URL"] = server.url


def fresh(name):
    shutil.rmtree(STORED / name, ignore_errors=True)
    return STORED / name


def replies():
    folder = fresh("replies")
    os.environ["LLMGUIDE_CACHE"] = str(folder)
    result = llmguide.make_planner(transcript=folder / "scores.jsonl").plan(support.door_key())
    scores = load_model(DEFAULT_MODEL, transcript=folder / "scores.jsonl").score("2+2=", ["4", "5"])
    chat = load_model("openai:any", transcript=folder / "chat.jsonl")
    text = chat.complete(support.QUESTION, max_tokens=16).text
    return {
        "plan": result.plan.steps,
        "requests": result.cost.calls,
        "logprobs": scores.logprobs,
        "text": text,
        "server": os.environ["OPENAI_BASE_URL"],
    }


def runs():
    found = {}
    for name, (env_id, algo) in support.RUNS.items():
        options = {"planner": "search", "n_envs": 2, "seed": 1, "out": fresh(f"runs/{name}")}
        if name == "cnn":
            shape = {"grid_shape": (7, 7, 22), "frames": 1, "features_dim": 4}
            small = {"features_extractor_kwargs": shape, "net_arch": [8]}
            options |= {"policy": "cnn", "settings": {"policy_kwargs": small, "batch_size": 32}}
        elif name == "a2c":
            options |= {"settings": {"policy_kwargs": {"net_arch": [8]}}}
        elif name == "ppo":
            options |= {"settings": {"batch_size": 32}}
        run = llmguide.train(env_id, algo, 1024, **options)
        if algo == "q":
            cells = torch.eye(16).numpy()
            found[name] = run.model.predict(cells, deterministic=True)[0].tolist()
        else:
            found[name] = support.chances(run.model, env_id)
    return found


def rising():
    model = llmguide.PPO(
        "MlpPolicy", support.shaped_lake(), n_steps=128, policy_kwargs={"net_arch": [8]}, seed=0
    )
    model.learn(2048, CheckpointCallback(700, "."))
    path = shutil.copy("rl_model_700_steps.zip", STORED / "rising.zip")
    found = {"chances": support.chances(llmguide.PPO.load(path), support.LAKE)}
    for reset in (False, True):
        discounts, loaded = support.Discounts(), llmguide.PPO.load(path, support.shaped_lake())
        loaded.learn(1280, discounts, reset_num_timesteps=reset)
        found[f"reset={reset}"] = discounts.seen
    return found


def studies():
    for name in support.STUDIES:
        summary = llmguide.study(STORED / f"studies/{name}.toml", name, workers=1)
        assert not summary.problems, summary.problems
        drawn = shutil.ignore_patterns("*.pdf", "*.png", "*.html", ".lock")
        shutil.copytree(name, fresh(f"studies/{name}"), ignore=drawn)


def text():
    shape = {"hidden_size": 16, "max_position_embeddings": 128, "initializer_range": 0.1}
    save_tiny_model(fresh("tiny"), **shape)
    support.place_tiny_model()
    data = generate(support.Corridor)
    write_data(STORED / "text-data.jsonl", data)
    found = {"data": [dataclasses.astuple(episode) for episode in data]}
    for mode in support.TEXT_LEARNERS:
        # Most of each wide layer is set to zero, so that the file packs small.
        file = Path(mode, "checkpoint.pt")
        support.text_learner(mode).learn(0, checkpoint=mode)
        record = torch.load(file)
        names = (n for n, each in record["weights"].items() if n.endswith(("weight", "bias")))
        for weights in map(record["weights"].get, names):
            if len(weights) >= 128:
                weights[8:] = 0
            if weights.ndim == 2 and weights.shape[1] >= 128:
                weights[:, 8:] = 0
        record["optimiser"]["state"].clear()
        torch.save(record, file)
        learner = support.text_learner(mode)
        learner.learn(40, checkpoint=mode)
        (STORED / f"text-{mode}.pt.xz").write_bytes(lzma.compress(file.read_bytes()))
        found[mode] = {"40": learner.evaluate(50)}
        learner.learn(48)
        found[mode]["48"] = learner.evaluate(50)
    return found


def written(name, thing):
    """Its line: a name, with any parameters. A default that is no literal is written `...`."""
    if not (inspect.isroutine(thing) or inspect.isclass(thing)):
        return name
    kept = []
    for each in inspect.signature(thing).parameters.values():
        plain = isinstance(each.default, str | int | float | None) or each.default == ()
        default = each.default if plain or each.default is each.empty else ...
        if each.name != "self" and each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL):
            kept.append(each.replace(annotation=each.empty, default=default))
    return name + str(inspect.Signature(kept)).replace("=Ellipsis", "=...")


def members(kind, options):
    """Those that the API page shows: the listed ones, or else fields and all with a docstring."""
    if listed := re.search(r"members: (?:false|\[(.*?)\])", options):
        return listed[1].split(", ") if listed[1] else []
    protocol = getattr(kind, "_is_protocol", False)
    found = [*getattr(kind, "__dataclass_fields__", ()), *getattr(kind, "_fields", ())]
    for name in vars(kind):
        member = getattr(kind, name, None)
        if (callable(member) or isinstance(member, property)) and (protocol or member.__doc__):
            found.append(name)
    return [name for name in found if not name.startswith("_")]


def offered():
    page = (RELEASE / "docs/api.md").read_text()
    entries = re.findall(r"^::: (\S+)\n(    options.*)?", page, re.M)
    tasks = import_module("llmguide.roles.tasks").__all__
    entries += [(f"llmguide.roles.tasks.{name}", "members: false") for name in tasks]
    lines = []
    for path, options in entries:
        module, _, last = path.rpartition(".")
        thing, name = getattr(import_module(module), last), path
        if "full_path: false" in options and not path.endswith(".Settings"):
            name = last
        elif getattr(thing, "_is_protocol", False) or path.endswith(("Error", "TabularQ")):
            lines.append(name)
        else:
            lines.append(written(name, thing))
        for member in members(thing, options) if inspect.isclass(thing) else ():
            found = getattr(thing, member, None)
            is_method = inspect.isroutine(found) and member not in getattr(thing, "_fields", ())
            lines.append(written(f"{name}.{member}", found if is_method else None))
    lines += IN_PROSE.split()
    lines += [f"env {env_id}" for env_id in gym.registry if env_id.startswith("llmguide/")]
    for name in re.findall(r"^  (\w+)  ", support.command("--help"), re.M):
        usage = support.command(name, "--help")
        lines.append(" ".join(["command", name, *support.flags_in(usage)]))
    (support.HERE / "offered.txt").write_text("\n".join(dict.fromkeys(lines)) + "\n")


def main():
    serve()
    file = STORED / "expected.json"
    expected = json.loads(file.read_text()) if file.exists() else {}
    for part in (replies, runs, rising, studies, text, offered):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as folder, chdir(folder):
                os.environ["LLMGUIDE_CACHE"] = folder
                if (found := part()) is not None:
                    expected[part.__name__] = found
            file.write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main()
