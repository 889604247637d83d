"""Each route ends in a `Problem` that the critic, the planners and the potential accept."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import llmguide
from llmguide import InputError, NoPlanError
from llmguide.abstractions import FromModel, FromRollouts, abstraction_of
from llmguide.core import Violation
from llmguide.critics import PlanCritic, replay
from tests.support.fakes import Scripted
from tests.support.levels import Fixed
from tests.support.tasks import DOMAIN, END, PROBLEM, SPACES, by_functions, by_pddl, hall, play

SOLUTION = [0, 0] + [1] * END
TABLES = [
    "Taxi-v4",
    "FrozenLake-v1",
    "FrozenLake8x8-v1",
    "CliffWalking-v1",
    "CliffWalkingSlippery-v1",
]
OPERATORS = """take key | needs: not has key | makes: has_key
2. Open door | Needs: HAS_KEY | Makes: door_open"""


def by_rollouts(kind="tuple", **options):
    read = SPACES[kind][2]
    features = {"x": lambda obs: read(obs)[0], "key": lambda obs: read(obs)[1]}
    return FromRollouts(features, **{"steps": 500} | options)


def by_model(kind="tuple", model=None, **options):
    read = SPACES[kind][2]
    facts = {"has_key": lambda o: read(o)[1], "door_open": lambda o: tuple(read(o)) == (END, 1)}
    return FromModel(
        "Open the door.", facts, "door_open", model=model or Scripted(OPERATORS), **options
    )


def grounded(env, route=None):
    abstraction = abstraction_of(env, route)
    return abstraction.ground(env.reset(seed=0)[0])


@pytest.mark.parametrize("kind", SPACES)
@pytest.mark.parametrize("route", [by_functions, by_pddl, by_rollouts, by_model])
def test_shaping_rises_along_the_way_and_telescopes(route, kind):
    env = llmguide.wrap(hall(kind=kind), "search", 0.97, abstraction=route(kind))
    start, *steps = play(env, [1, 2, 0, *SOLUTION])
    assert steps[-1]["success"] is (None if route is by_rollouts else True)
    assert 0 < start["potential"] < steps[-2]["potential"] < 1
    assert np.all(np.diff([step["potential"] for step in steps[2:-1]]) >= 0)
    total = sum(0.97**time * step["shaping"] for time, step in enumerate(steps))
    assert total == pytest.approx(-start["potential"])


@pytest.mark.parametrize(
    ("route", "kind", "algo"),
    [
        (by_functions, "dict", "ppo"),
        (by_pddl, "discrete", "a2c"),
        (by_rollouts, "box", "ppo"),
        (by_model, "tuple", "q"),
    ],
)
def test_every_learner_learns(route, kind, algo):
    options = {"planner": "search", "abstraction": route(kind), "subgoal_obs": kind == "box"}
    run = llmguide.train(lambda: hall(kind=kind), algo, 8000, **options)
    assert run.evaluate(10)["return" if route is by_rollouts else "success"] >= 0.9


def test_rollouts_count_once_as_training_steps():
    taken = []

    class Counted(gym.Wrapper):
        def step(self, action):
            taken.append(action)
            return self.env.step(action)

    run = llmguide.train(
        lambda: Counted(hall()), steps=2000, planner="search", abstraction=by_rollouts()
    )
    assert 500 <= run.planning.rollout_steps < run.episodes.steps[0]
    assert 2000 <= len(taken) == run.model.num_timesteps < 2600
    with pytest.raises(InputError, match="leaves none"):
        llmguide.train(hall, steps=400, planner="search", abstraction=by_rollouts())


def test_rollouts_teach_mountain_car():
    route = FromRollouts(["position", "velocity"])
    run = llmguide.train("MountainCar-v0", steps=40_000, planner="search", abstraction=route)
    assert run.evaluate(10)["success"] > 0.5


def test_rollouts_work_with_continuous_actions():
    route = FromRollouts(["position", "velocity"], steps=1000)
    run = llmguide.train(
        "MountainCarContinuous-v0", steps=6000, planner="search", abstraction=route
    )
    assert run.planning.sources["search"] >= 16


def test_rollouts_that_never_succeed_say_so():
    with pytest.raises(NoPlanError, match="never reached the goal"):
        grounded(gym.wrappers.TimeLimit(hall(), 5), by_rollouts(max_steps=500))


def test_the_potential_depends_on_the_plan():
    def moves(place):
        return {
            f"go to {to}": to for to in {"a": "bc", "b": "d", "c": "e", "e": "d"}.get(place, "")
        }

    route = by_functions(state=lambda obs: "a", moves=moves, goal="d".__eq__, actions=None)
    short, long = (
        play(llmguide.wrap(hall(), Fixed(*(f"go to {to}" for to in way)), abstraction=route), [])[0]
        for way in ("bd", "ced")
    )
    assert (short["potential"], long["potential"]) == pytest.approx([0.9**2, 0.9**3])


def test_step_costs_spans_and_distances():
    def distance(obs, step):
        return obs[0] if "take" in step else END - obs[0]

    route = by_pddl(goal_reward=5, step_reward=-1, span=END, distance=distance)
    for shaping, lefts in (("dense", [8, 7, 6, 5]), ("subgoals", [12, 12, 6, 6])):
        env = llmguide.wrap(hall(), "search", abstraction=route, shaping=shaping)
        expected = [5 * 0.9**left - (1 - 0.99**left) / 0.01 for left in lefts]
        assert [each["potential"] for each in play(env, SOLUTION[:3])] == pytest.approx(expected)


def test_medics_bonus_pays_once_for_each_subgoal():
    env = llmguide.wrap(hall(), "search", abstraction=by_pddl(), shaping="medic")
    assert [each["shaping"] for each in play(env, [0, 0, 1, 0])] == [0, 0, 0.5, 0, 0]


def test_an_unchecked_plan_is_followed_as_far_as_it_is_legal():
    planner = llmguide.make_planner(
        Scripted("(unlock gate brass)\n(take brass)"), strategy="unchecked"
    )
    (start,) = play(llmguide.wrap(hall(), planner, abstraction=by_pddl()), [])
    assert (start["subgoal"], start["source"]) == ("(take brass)", "model, unchecked")


def test_a_model_is_asked_once_for_a_start_that_repeats():
    planner = llmguide.make_planner(Scripted("(take brass) (unlock gate brass)"), strategy="repair")
    env = llmguide.wrap(hall(), planner, abstraction=by_pddl())
    assert [play(env, [])[0]["source"] for _ in range(2)] == ["model", "library"]


@pytest.mark.parametrize("name", TABLES)
def test_tables_need_nothing_written(name):
    env = llmguide.wrap(gym.make(name), "search")
    successes = 0
    for seed in range(20):
        own, over = play(env, [], seed)[0], False
        while not over:
            assert np.isfinite(own["potential"])
            *_, terminated, truncated, info = env.step(env.problem.graph.actions[own["subgoal"]])
            own, over = info["llmguide"], terminated or truncated
        successes += own["success"]
    assert successes == 20 or "Lake" in name  # On ice, the move that is meant is seldom the best.


@pytest.mark.parametrize(
    ("name", "options", "reward"),
    [
        ("Taxi-v4", {}, 6),
        ("CliffWalking-v1", {}, -13),
        ("FrozenLake-v1", {"is_slippery": False}, 1),
    ],
)
def test_a_tables_plan_is_a_best_one_in_the_real_env(name, options, reward):
    problem = grounded(env := gym.make(name, **options))
    assert replay(env, problem.refine(llmguide.make_planner("search").plan(problem).plan)) == reward


def test_a_table_is_put_in_words():
    lake = grounded(gym.make("FrozenLake-v1"))
    assert (
        lake.describe(1)
        == "You are in row 0, column 1. Below is a hole. The goal is 3 down and 2 right."
    )
    assert lake.apply(1, "move down") == Violation("it ends the episode in failure")
    taxi = grounded(gym.make("Taxi-v4"))
    assert "passenger waits at the blue stand" in taxi.describe(taxi.initial)
    steps = llmguide.make_planner("search").plan(taxi).plan.steps
    model = Scripted(", then ".join(steps).replace("drive", "Drive").replace("the ", ""))
    assert llmguide.make_planner(model, strategy="repair").plan(taxi).plan.steps == steps


def test_a_table_whose_way_on_is_unlikely_and_whose_endings_share_a_state():
    class Own(gym.Env):
        observation_space = action_space = gym.spaces.Discrete(2)
        P = [  # noqa: RUF012
            [[(0.7, 0, 0, False), (0.3, 1, 0, False)], [(1.0, 0, -1, True)]],
            [[(1.0, 0, -1, True)], [(1.0, 0, 4, True)]],
        ]

    problem = abstraction_of(Own()).ground(0)
    plan = llmguide.make_planner("search").plan(problem).plan
    assert problem.refine(plan) == [0, 1]
    assert PlanCritic().check(problem, ["take action 1"]).kind == "illegal"


def test_each_env_of_a_run_follows_its_own_random_map():
    def lake():
        return gym.make("FrozenLake-v1", map_name=None, is_slippery=False)

    venv = llmguide.make_vec(lake, 4, planner="search", seed=0)
    venv.reset()
    for env in venv.envs:
        problem, result = map(env.get_wrapper_attr, ("problem", "last_plan"))
        assert replay(env, problem.refine(result.plan)) == 1


def test_counter_examples_go_back_to_the_model():
    weak = "open door | needs: nothing | makes: door_open"
    model = Scripted(f"{weak}\nfly | needs: wings | makes: has_key", OPERATORS)
    draft = by_model(model=model).draft(hall())
    assert (draft.rounds, draft.objections, draft.cost.calls) == (2, (), 2)
    assert [operator.name for operator in draft.operators] == ["take key", "open door"]
    assert model.chats[1][-1]["content"].endswith("with: nothing\nNo operator makes: has_key")
    stubborn = by_model(model=Scripted(f"{weak}\ntake | needs: | makes: has_key")).draft(hall())
    assert stubborn.objections[0] == (
        "It happened with: has_key\nIt never happened with: nothing\nNo operator makes: door_open"
    )


def test_a_draft_is_only_ever_data(tmp_path):
    code = f"__import__('os').mkdir('{tmp_path}/ran')"
    route = by_model(model=Scripted(f"{code} | needs: {code} | makes: {code}"), rounds=1)
    with pytest.raises(NoPlanError, match="did not pass in 1 rounds"):
        grounded(hall(), route)
    assert not (tmp_path / "ran").exists()


def test_a_real_models_draft_is_held_against_play():
    draft = by_model(model=llmguide.models.DEFAULT_MODEL, rounds=3, reply_tokens=48).draft(hall())
    assert 1 <= draft.cost.calls == draft.rounds <= 3
    record = by_model().record(hall(), 1)
    assert bool(draft.objections) == any(record.objections(draft.operators, {"door_open"}))


def test_a_pddl_problem_is_an_env():
    env = gym.make("llmguide/PDDL-v0", domain=DOMAIN, problem=PROBLEM)
    check_env(env.unwrapped)
    assert env.unwrapped.action_names == ["(take brass)", "(take iron)", "(unlock gate brass)"]
    steps = play(llmguide.wrap(env, "search"), [2, 0, 2])
    assert [step["subgoal"] for step in steps] == ["(take brass)"] * 2 + [
        "(unlock gate brass)",
        None,
    ]
    assert steps[-1]["task_reward"] == 1
    slipping = gym.make("llmguide/PDDL-v0", domain=DOMAIN, problem=PROBLEM, slip=0.5)
    moved = [(slipping.reset(seed=seed)[0] != slipping.step(2)[0]).any() for seed in range(200)]
    assert np.mean(moved) == pytest.approx(0.5, abs=0.1)


def test_an_env_that_cannot_be_read_explains_the_routes():
    with pytest.raises(
        InputError,
        match=r"(?s)FromDescription.*the shortest.*FromRollouts.*FromFunctions.*FromModel",
    ):
        llmguide.wrap(gym.make("MountainCar-v0"), "search")


@pytest.mark.parametrize(
    ("route", "message"),
    [
        (lambda: by_functions(state=lambda obs: obs[5]), r"state\(\(2, 0\)\) raised IndexError"),
        (lambda: by_functions(state=lambda obs: {"x": 1}), "must be hashable"),
        (lambda: by_functions(moves=lambda state: ["go left"]), "must return a dict"),
        (lambda: by_functions(actions={"go left": 0}), "'go right' is not in actions"),
        (lambda: by_functions(goal=(6, 1)), "goal must be a function"),
        (lambda: by_functions(step_reward=1), "step_reward must be"),
        (lambda: by_functions(distance=lambda obs, step: -1), "distance must give"),
        (lambda: by_pddl(facts=lambda obs: ["(lyng brass)"]), "Did you mean 'lying'"),
        (lambda: by_pddl(facts=lambda obs: ["(lying)"]), "lying takes 1"),
        (lambda: by_pddl(facts=lambda obs: "(lying brass)"), "not a list"),
        (lambda: by_pddl(goal="(open gat)"), "Did you mean 'gate'"),
        (lambda: by_pddl(objects={"brass": "door"}), "brass is not a known key"),
        (lambda: FromRollouts({"x": 7}), r"x\(.*raised IndexError"),
        (lambda: FromRollouts({"x": lambda obs: obs}), "one finite number"),
        (lambda: FromRollouts("xy"), "Give 1 to 16 features"),
        (lambda: FromModel("", {"won": bool}, "wan"), "Did you mean 'won'"),
        (lambda: "tests.support.tasks:RIGT", "Did you mean 'RIGHT'"),
        (lambda: "tests.support.tasks:END", "must be one of"),
        (lambda: "no_such_module:model", "cannot be imported"),
    ],
)
def test_bad_routes(route, message):
    with pytest.raises(InputError, match=message):
        llmguide.wrap(hall(), "search", abstraction=route()).reset()
