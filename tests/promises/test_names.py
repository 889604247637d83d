"""Every name, argument, command and flag that the released manual offers is still there."""

import inspect
import json
import math
from types import SimpleNamespace

import gymnasium as gym
import pytest
import stable_baselines3 as sb3

import llmguide
from llmguide import roles, text
from llmguide.abstractions import FromModel
from llmguide.roles import tasks
from tests.promises.support import (
    DOOR_KEY,
    HERE,
    LAKE,
    STORED,
    Corridor,
    command,
    flags_in,
    public,
)
from tests.support.fakes import Scripted

LINES = (HERE / "offered.txt").read_text("utf-8").splitlines()
NAMES = [line for line in LINES if not line.startswith(("env ", "command "))]
TINY = f"hf:{STORED / 'tiny'}"

ENV = {"shaping": "subgoals", "subgoal_obs": True, "max_unplanned": 0.5, "view": "full"}
ENV |= {"frames": 2, "gamma": 0.9, "slip": 0.2, "goal": None, "abstraction": None}
TRAINING = {"n_envs": 4, "levels": 5, "policy": "mlp", "device": "cpu", "start_discount": 0.6}
TRAINING |= {"rise_steps": 100, "count_bonus": 0.1, "imitation": 0.1}
CAPS = {"cache": False, "timeout": 5, "max_calls": 3, "max_tokens": 900, "max_seconds": 60}
PLANNING = {"strategy": "stepwise", "level": "actions", "reuse": False, "max_nodes": 9}
PLANNING |= {"max_steps": 4, "max_tries": 2, "reply_tokens": 8}
TUNING = {"pretrained": False, "blocks": 1, "learning_rate": 0.01, "device": "cpu"}
STUDY = {"version": 1, "title": "All", "seeds": [0, 4], "steps": "2k", "evaluations": 2}
STUDY |= {"first_evaluation": 100, "eval_episodes": 2, "metric": "return", "threshold": 0.5}
STUDY |= {"baseline": "a", "device": "cpu", "runs_per_gpu": 2}
NEW_DEFAULTS = ("online_rate", "beta", "expectile", "pretrain", "epochs")
"""They follow the data now, and the changelog gives their old values."""


def released(line):
    """The signature on a line of the list."""
    return inspect.signature(eval(f"lambda {line.partition('(')[2][:-1]}: 0", {"inf": math.inf}))


def text_settings():
    (line,) = (line for line in NAMES if line.startswith("llmguide.text.settings.Settings("))
    return {name: each.default for name, each in released(line).parameters.items()}


@pytest.fixture(scope="module")
def reached():
    """An object of each type that has no path, come by as a user would."""
    env = llmguide.wrap(gym.make(LAKE), "search")
    env.reset(seed=0)
    run = llmguide.train(LAKE, "q", 256, planner="search")
    audit = llmguide.audit(llmguide.make(DOOR_KEY, planner="search", shaping="medic"), steps=300)
    drafter = FromModel("Go.", {"far": lambda s: s > 0}, "far", model=Scripted("?"), rounds=1)
    episode = text.read_data(STORED / "text-data.jsonl")[0]
    nlrl = roles.NLRL(tasks.Maze(), "rules")
    return SimpleNamespace(
        ShapedEnv=env,
        Planning=run.planning,
        Run=run,
        Episodes=run.episodes,
        Recording=llmguide.record(llmguide.make(DOOR_KEY, planner=None), lambda _: 0, max_steps=1),
        Audit=audit,
        Finding=audit.findings[0],
        Draft=drafter.draft(gym.make(LAKE)),
        Account=roles.Judge("Hurry.", model=None).account,
        NLRL=nlrl,
        World=nlrl.world,
        ActorCritic=nlrl.actor_critic(TINY, **TUNING, seed=1),
        Learner=text.Learner(Corridor, "prompted", model=Scripted("go")),
        Episode=episode,
        Turn=episode.turns[0],
    )


def differences(line, reached):
    """What would break a program that was written against this line."""
    path, bracket, _ = line.partition("(")
    home, _, name = path.rpartition(".")
    if home.startswith("llmguide"):
        try:
            thing = public(path)
        except AttributeError:  # A record's field is no attribute of its class.
            owner = public(home)
            is_field = inspect.isclass(owner) and name in inspect.signature(owner).parameters
            return [] if is_field and not bracket else [f"{path} is gone"]
    elif hasattr(getattr(reached, home), name):
        thing = getattr(getattr(reached, home), name)
    else:
        return [f"{path} is gone"]
    if not bracket:
        return []
    then = released(line).parameters
    now = {key: each for key, each in inspect.signature(thing).parameters.items() if key != "self"}
    found = [f"{path} lost {key}" for key in then.keys() - now.keys()]
    for place, (key, each) in enumerate(now.items()):
        old, required = then.get(key), each.default is each.empty
        if old is None:
            if required and each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL):
                found.append(f"{path} now needs {key}")
        elif old.default is not old.empty and (required or old.default not in (..., each.default)):
            found.append(f"{path} has another default for {key}")
        elif each.kind not in (old.kind, each.POSITIONAL_OR_KEYWORD) or (
            old.kind is old.POSITIONAL_OR_KEYWORD and place != list(then).index(key)
        ):
            found.append(f"{path} takes {key} in another place")
    return found


def test_names_keep_their_members_and_arguments(reached):
    assert [found for line in NAMES for found in differences(line, reached)] == [
        f"llmguide.text.settings.Settings has another default for {name}" for name in NEW_DEFAULTS
    ]
    changelog = (HERE.parents[1] / "docs/changelog.md").read_text("utf-8")
    assert all(f"{name}={text_settings()[name]:g}" in changelog for name in NEW_DEFAULTS)


@pytest.mark.parametrize(
    ("line", "found"),
    [
        ("llmguide.unheard_of", "is gone"),
        ("llmguide.core.Plan.colour", "is gone"),
        ("Run.colour", "is gone"),
        ("llmguide.report(folder, *, colour=1)", "lost colour"),
        ("llmguide.report()", "now needs folder"),
        ("llmguide.report(folder, *, tensorboard=True)", "another default"),
        ("llmguide.report(folder, tensorboard=False)", "another place"),
        ("llmguide.study(out, spec)", "another place"),
    ],
)
def test_a_break_would_be_noticed(line, found, reached):
    assert found in differences(line, reached)[0]


def test_exported_names_are_still_exported():
    for home in ("llmguide", "llmguide.abstractions", "llmguide.roles", "llmguide.text"):
        paths = (line.partition("(")[0].rpartition(".") for line in NAMES)
        assert {name for owner, _, name in paths if owner == home} <= {*public(home).__all__}


def test_pathless_types_keep_their_names(reached):
    named = "ShapedEnv Run Episodes Recording Audit ActorCritic Account Episode Turn"
    for name in named.split():
        assert name in [kind.__name__ for kind in type(getattr(reached, name)).__mro__]


def test_errors_and_learners_keep_their_parents():
    for error in (llmguide.InputError, llmguide.ModelError, llmguide.NoPlanError):
        assert issubclass(error, llmguide.LLMGuideError)
    assert issubclass(llmguide.InputError, ValueError)
    assert issubclass(llmguide.PPO, sb3.PPO)
    assert issubclass(llmguide.A2C, sb3.A2C)


@pytest.mark.parametrize("env_id", [line[4:] for line in LINES if line.startswith("env ")])
def test_env_ids_lead_to_envs(env_id):
    assert issubclass(gym.envs.registration.load_env_creator(gym.spec(env_id).entry_point), gym.Env)


@pytest.mark.parametrize("line", [line[8:] for line in LINES if line.startswith("command ")])
def test_commands_keep_their_flags(line):
    name, *flags = line.split()
    assert {*flags} <= {*flags_in(command(name, "--help"))}


def test_envs_take_their_options():
    env = llmguide.make(DOOR_KEY, planner="search", **ENV)
    venv = llmguide.make_vec(DOOR_KEY, 2, planner="search", **ENV, levels=2)
    plain = llmguide.make(DOOR_KEY, planner=None, view="full")
    width = 2 * (plain.observation_space.shape[0] + 28)
    assert env.observation_space.shape == venv.observation_space.shape == (width,)


def test_training_takes_its_options():
    given = {**ENV, **TRAINING}
    more = {"planner": "search", "compiled": True, "settings": {"n_steps": 4}}
    one = llmguide.train(DOOR_KEY, "a2c", 16, **given, **more)
    (other,) = llmguide.train_seeds(DOOR_KEY, "a2c", 16, seeds=[2], **given, **more)
    for run in (one, other):
        assert {name: run.settings[name] for name in given} == given
        assert (run.model.n_steps, run.model.n_envs, run.model.gamma) == (4, 4, 0.9)


@pytest.mark.parametrize("name", ["PPO", "A2C"])
def test_learners_take_all_of_sb3s_arguments(name):
    stock = inspect.signature(getattr(sb3, name)).parameters
    given = {key: each.default for key, each in stock.items() if key not in ("policy", "env")}
    env = llmguide.make(LAKE, planner="search")
    by_name = getattr(llmguide, name)("MlpPolicy", env, **given)
    in_order = getattr(llmguide, name)("MlpPolicy", env, *given.values())
    assert by_name.n_steps == in_order.n_steps == given["n_steps"]


def test_all_that_ask_a_model_take_its_options(tmp_path):
    model = Scripted("go")
    builders = [
        lambda **given: llmguide.make_planner(model, **given),
        lambda **given: roles.SayCan(tasks.Kitchen(), model, **given),
        lambda **given: roles.ELLM(model, **given),
        lambda **given: roles.Judge("Hurry.", (), model, **given),
        lambda **given: roles.NLRL(tasks.Maze(), model, **given),
        lambda **given: text.Learner(Corridor, "prompted", model=model, model_options=given),
    ]
    for number, build in enumerate(builders):
        transcript = tmp_path / f"{number}.jsonl"
        build(**CAPS, reply_tokens=8, device="cpu", transcript=transcript)
        assert json.loads(transcript.read_text("utf-8"))["model"] == "scripted"


def test_models_that_learn_take_their_settings():
    roles.LID(tasks.Kitchen(), TINY, **TUNING)
    given = text_settings() | {"model": TINY, "pretrain": 1, "beta": 3.0}
    learner = text.Learner(Corridor, "bc", **given)
    assert {name: getattr(learner.settings, name) for name in given} == given


def as_toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {as_toml(each)}" for key, each in value.items()) + "}"
    return json.dumps(value)


def grid_study():
    arm = {key: each for key, each in {**ENV, **TRAINING}.items() if each is not None}
    del arm["device"]
    own = {key: arm[key] for key in ("gamma", "start_discount", "rise_steps", "policy")}
    own |= {"count_bonus": 0.2, "imitation": 0, "learning_rate": 0.01}
    arm |= {**PLANNING, **CAPS, "planner": "openai:any", "settings": {"learning_rate": 0.1}}
    arm |= dict.fromkeys(("ppo", "a2c", "q"), own)
    asking = {"model": "openai:any", "reply_tokens": 8, "scale": 2, "task_weight": 1, **CAPS}
    memory = {"model": TINY, "window": 2, "pretrained": False}
    arms = {
        "ellm": {"goals": ["go"], "count": 1, "threshold": 0.5, "embedder": TINY, **asking},
        "judge": {"objective": "Hurry.", "examples": [], "method": "ask", **asking},
        "helm": {"beta": 10, **memory},
        "semantic_helm": {"words": ["key"], "count": 1, "repeats": False, **memory},
    }
    arms = {name: {"role": {"name": name, **role}} for name, role in arms.items()}
    return {"envs": [DOOR_KEY], "algos": ["ppo", "a2c", "q"], "arms": {"a": arm, **arms}}, 30


def text_study():
    algos = "bc filtered_bc mc ilql online_filtered_bc ppo mtpo mtpo_tau rlhf single_turn_rlhf"
    algos = [*algos.split(), "prompted"]
    arm = text_settings() | PLANNING | CAPS | {algo: {"beta": 2} for algo in algos}
    arm |= {"data": 5, "planner": "none"}
    return {"envs": ["llmguide/Maze-v0"], "algos": algos, "arms": {"a": arm}}, 22


@pytest.mark.parametrize("build", [grid_study, text_study])
def test_a_study_takes_its_keys(build, tmp_path, mock_server):
    """The stored studies have the rest: `goal`, `abstraction`, `judge` and a role's functions."""
    study, runs = build()
    lines = [f"{key} = {as_toml(value)}" for key, value in {**STUDY, **study}.items()]
    (tmp_path / "all.toml").write_text("\n".join(lines), "utf-8")
    printed = command("study", tmp_path / "all.toml", "--out", tmp_path / "out", "--dry-run")
    assert f"{runs} of {runs}" in printed
