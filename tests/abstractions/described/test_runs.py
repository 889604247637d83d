"""The route in vector envs, every learner, saved runs, commands and studies."""

import json
import sys

import gymnasium as gym
import numpy as np
import pytest

import llmguide
from llmguide.abstractions import FromDescription, LearnedGraph
from llmguide.core import InputError
from llmguide.envs.bakery import NAMES
from llmguide.training.algorithm import algorithm_named
from tests.abstractions.described.support import (
    BAKERY,
    CAKE,
    CHEST,
    Field,
    bakery,
    graph,
    needs_of,
    play,
    sloppy_baker,
)
from tests.support.goal_line import Line
from tests.support.workers import in_this_process
from tests.training.fast.support import Hooks

NAMED = "tests.abstractions.described.support:CAKE"
HEADER = '{"format": "llmguide-graph", "version": 1, '


def train(algo="ppo", steps=2000, **options):
    return llmguide.train(
        BAKERY, algo, steps, abstraction=CAKE, planner="search", n_envs=4, **options
    )


@pytest.mark.parametrize(
    ("kind", "mode"), [("sync", "NextStep"), ("sync", "SameStep"), ("async", "SameStep")]
)
def test_the_envs_of_a_vector_env_learn_from_each_other(kind, mode):
    """Only the first of them ever bakes."""
    inner = gym.make_vec(BAKERY, 2, kind, vector_kwargs={"autoreset_mode": mode})
    venv, baker = llmguide.wrap(inner, "search", abstraction=CAKE), sloppy_baker(noise=0)
    obs = venv.reset(seed=0)[0]
    for _ in range(400):
        obs = venv.step(np.array([baker(obs[0]), NAMES.index("cake")]))[0]
    venv.close()
    assert "get sponge" in venv.last_plans[1].plan.steps
    assert needs_of(venv.abstraction.graph, "flour")["wheat"] == "uses 2"


@pytest.mark.parametrize("algo", ["a2c", "q", "dqn", "recurrent_ppo", "maskable_ppo"])
def test_every_learner_with_discrete_actions_learns_a_graph(algo):
    class Masked(gym.Wrapper):
        def action_masks(self):
            return np.ones(len(NAMES), bool)

    def make():
        return Masked(gym.make(BAKERY))

    run = llmguide.train(make, algo, 800, abstraction=CAKE, planner="search", n_envs=2)
    assert needs_of(run.graph, "omelette")["egg"] == "uses 2"
    assert (run.planning.rollout_steps, run.settings["policy_invariant"]) == (0, True)


def test_replay_shapes_every_old_step_with_the_latest_potential():
    settings = {"learning_starts": 1500}
    run = llmguide.train(
        Field, "sac", 1600, abstraction=CHEST, planner="search", n_envs=3, settings=settings
    )
    buffer, venv = run.model.replay_buffer, run.model.get_env()
    assert venv.abstraction.revision > 0
    slots = np.arange(buffer.size() * 3)
    buffer.learning = buffer._checked = True  # So only what is marked as stale is measured again.
    buffer._update(slots)
    now = venv.env_method("measure_again", buffer._inputs[slots, 0].tolist(), 0.99, indices=0)[0]
    assert buffer._slots["potentials"][slots, 0] == pytest.approx(now)
    assert min(now) > 0


def test_hindsight_replay_is_refused():
    route = FromDescription("Reach the goal.")
    with pytest.raises(InputError, match="remembers the episode"):
        llmguide.train(Line, "dqn", 600, abstraction=route, planner="search", her=True, n_envs=1)


def test_evaluation_teaches_it_nothing():
    run = train(subgoal_obs=True)
    before = run.graph
    run.evaluate(20)
    run.evaluate(20)
    assert run.graph == before


def test_a_resumed_run_is_the_undisturbed_one(tmp_path):
    def interrupt(callback):
        if callback.num_timesteps > 1500:
            raise KeyboardInterrupt
        return True

    with pytest.raises(KeyboardInterrupt):
        train(steps=3000, out=tmp_path, checkpoint_every=1000, callback=Hooks(step=interrupt))
    resumed, whole = train(steps=3000, out=tmp_path), train(steps=3000)
    assert resumed.resumed[0]["inexact"] == ""
    assert resumed.graph == whole.graph == LearnedGraph.load(tmp_path)
    assert needs_of(whole.graph, "flour")


def test_a_graph_is_saved_corrected_by_hand_and_used_again(tmp_path):
    learned, file = play(bakery(), sloppy_baker(), 40), tmp_path / "cake.json"
    learned.save(file)
    assert LearnedGraph.load(file) == learned
    record = json.loads(file.read_text())
    record["rises"]["icing"]["needs"] += [{"name": "lemonade", "status": "Confirmed"}]
    file.write_bytes(
        b"\xef\xbb\xbf\r\n" + json.dumps(record, indent=1).replace("\n", "\r\n\r\n").encode()
    )
    env = bakery(FromDescription("Bake a cake.", NAMES, graph=file), planner="openai:never-asked")
    assert {"get lemonade", "get sponge"} <= {*env.reset()[1]["llmguide"]["plan"]}
    assert env.last_plan.source == "graph"


def test_walls_are_saved_too():
    env = llmguide.wrap(Field(), "search", abstraction=CHEST)
    env.action_space.seed(0)
    learned = play(env, lambda obs: env.action_space.sample(), 12)
    again = llmguide.wrap(
        Field(),
        "search",
        abstraction=FromDescription("Open the chest.", Field.names, graph=learned),
    )
    again.reset()
    assert learned.contents.walls is not None
    assert again.abstraction.graph.contents.walls == learned.contents.walls


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "not valid JSON.*line 1"),
        ("[" * 10**5, "not valid JSON"),
        ("[]", "holds no graph"),
        (HEADER.replace("1", "2") + '"goal": {}}', "version 2.*Upgrade"),
        (HEADER + '"goal": {"needs": [{"name": "egg", "uses": -1}]}}', "goal > needs > 0 > uses"),
        (HEADER + '"goal": {"needs": [{"name": "egg", "uses": NaN}]}}', "goal > needs > 0 > uses"),
        (HEADER + '"goal": {"Needs": []}}', "goal > Needs"),
        (HEADER + '"rises": {"cake": {}, "cake": {}}}', "'cake' twice"),
        (HEADER + '"goal": {"needs": [{"name": "Eggs"}]}}', "Did you mean 'egg'"),
        (HEADER + '"goal": {"near": {"point": "egg", "to": "milk"}}}', "for a point"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_faulty_graph_file_is_explained(text, message, tmp_path):
    (tmp_path / "graph.json").write_text(text)
    with pytest.raises(InputError, match=message):
        bakery(FromDescription("Bake a cake.", NAMES, graph=tmp_path / "graph.json")).reset()


def test_a_graph_with_a_cycle_still_gives_a_plan():
    rises = {
        "egg": {"needs": [{"name": "cake"}, {"name": "egg"}]},
        "cake": {"needs": [{"name": "egg"}]},
    }
    cyclic = graph(goal={"needs": [{"name": "cake"}]}, rises=rises)
    env = bakery(FromDescription("Bake a cake.", NAMES, graph=cyclic))
    assert env.reset()[1]["llmguide"]["plan"] == ("get egg", "get cake", "finish")


def test_saving_a_graph_replaces_no_other_file(tmp_path):
    (file := tmp_path / "notes.json").write_text("{}")
    with pytest.raises(InputError, match="did not write"):
        graph().save(file)


def test_the_picture_marks_each_kind_of_edge_and_keeps_names_as_text():
    names = {"confirmed": "<b>egg", "guessed": "$\\nope$", "refuted": "lemon"}
    needs = [{"name": name, "status": status, "chance": 0.5} for status, name in names.items()]
    learned = graph(
        goal={"needs": needs[::-2]}, rises={"<b>egg": {"needs": needs[1:2]}}, sentence="$\\x$"
    )
    axes = learned.figure().axes[0]
    assert sorted(arrow.get_linestyle() for arrow in axes.patches) == ["-", "--", ":"]
    assert len(axes.texts) == 4
    assert "<b>" not in learned._repr_html_()
    assert "the goal: <b>egg (confirmed)" in str(learned)


def test_the_commands_plan_and_train(tmp_path, monkeypatch, capsys):
    from llmguide.cli import main

    def command(*arguments):
        monkeypatch.setattr(
            sys,
            "argv",
            ["llmguide", *arguments, BAKERY, "--abstraction", NAMED, "--planner", "search"],
        )
        with pytest.raises(SystemExit) as stop:
            main()
        assert not stop.value.code
        return capsys.readouterr().out

    assert "Training has yet to test the graph" in command("plan")
    assert "flour: wheat (confirmed, uses 2)" in command(
        "train", "--steps", "2000", "--out", str(tmp_path)
    )
    assert needs_of(LearnedGraph.load(tmp_path), "flour")


def test_a_study_draws_the_graph_and_keeps_it(tmp_path):
    arms = {"learned": {"planner": "search", "abstraction": NAMED}}
    with in_this_process():
        llmguide.study(
            {
                "envs": BAKERY,
                "seeds": 1,
                "steps": 1500,
                "evaluations": 1,
                "eval_episodes": 2,
                "arms": arms,
            },
            tmp_path,
        )
    page = (tmp_path / "report.html").read_text()
    assert 'alt="The graph of what needs what"' in page
    assert "0 of 2 episodes finished" in page
    assert needs_of(llmguide.load(tmp_path).graph, "flour")["wheat"] == "uses 2"


def test_a_study_tells_one_starting_graph_from_another(monkeypatch, tmp_path):
    def stored(need):
        route = FromDescription(
            "Bake a cake.", NAMES, graph=graph(goal={"needs": [{"name": need}]})
        )
        monkeypatch.setattr(sys.modules[NAMED.partition(":")[0]], "CAKE", route)
        ppo = algorithm_named("ppo")
        return ppo.stored(
            ppo.spec(BAKERY, {"abstraction": NAMED}), gym.make(BAKERY), tmp_path
        ).values

    assert stored("egg") == stored("egg") != stored("milk")


def test_the_audit_finds_no_fault_in_the_shaping():
    audit = llmguide.audit(gym.make(BAKERY), abstraction=CAKE, steps=1500)
    assert (audit.ok, audit.plans_tried) == (True, 0)
