"""What experience makes of the variables, and the potential that follows."""

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import llmguide
from benchmarks.studies.described_tasks import door_key
from llmguide.abstractions import FromDescription
from llmguide.abstractions.described.walls import WallFinder
from llmguide.core import CheckedPlan, Rejection
from llmguide.critics import PlanCritic
from llmguide.envs.bakery import NAMES, RECIPES
from tests.abstractions.described.support import (
    BAKERY,
    CAKE,
    CHEST,
    RECIPE,
    Field,
    bakery,
    episodes,
    graph,
    needs_of,
    play,
    sloppy_baker,
)


def along(env, recipe):
    """Φ at the start, and after making each thing."""
    infos = [env.reset()[1], *(env.step(NAMES.index(name))[4] for name in recipe)]
    return np.array([info["llmguide"]["potential"] for info in infos])


@pytest.fixture(scope="module")
def learned():
    return play(bakery(), sloppy_baker(), 100)


@pytest.mark.parametrize(
    "name", ["flour", "butter", "hot oven", "batter", "sponge", "icing", "cake"]
)
def test_the_true_recipes_are_found(learned, name):
    uses, needs = RECIPES[name]
    true = {each: f"uses {uses.count(each)}" for each in uses} | dict.fromkeys(needs, "")
    assert needs_of(learned, name) == true


def test_each_useful_step_raises_the_potential_and_waste_lowers_it(learned):
    env = bakery(FromDescription("Bake a cake.", NAMES, graph=learned))
    assert (np.diff(along(env, RECIPE[:-1])) > 0).all()
    before, after, unused = along(env, ["egg", "egg", "omelette", "lemon"])[2:]
    assert after < before
    assert unused == after


def test_the_plan_is_checked_against_the_graph_of_its_episode(learned):
    env = bakery(FromDescription("Bake a cake.", NAMES, graph=learned))
    steps = env.reset()[1]["llmguide"]["plan"]
    assert isinstance(env.last_plan.plan, CheckedPlan)
    assert steps.index("get flour") < steps.index("get batter") < steps.index("finish")
    assert "get omelette" not in steps
    refusal = PlanCritic().check(env.problem, ["get flour"])
    assert isinstance(refusal, Rejection)
    assert refusal.reason == "you must first get wheat"
    assert llmguide.make_planner("search").plan(env.problem).plan.steps == steps


@settings(max_examples=5)
@given(st.integers(0, 1000), st.sampled_from([0.3, 0.6, 1]), st.sampled_from([0.9, 0.99]))
def test_every_episode_telescopes_while_the_potential_changes(seed, noise, gamma):
    env, starts = bakery(gamma=gamma), set()
    for first, *steps in episodes(env, sloppy_baker(seed, noise), 25):
        total = sum(gamma**time * step["shaping"] for time, step in enumerate(steps))
        end = 0 if steps[-1]["success"] else steps[-1]["potential"]
        assert total == pytest.approx(gamma ** len(steps) * end - first["potential"], abs=1e-9)
        starts.add(env.problem.agenda.digest)
    assert len(starts) > 1


def test_an_episode_keeps_its_potential_while_another_env_learns():
    waiting = bakery()
    learning, start = bakery(waiting.abstraction), along(waiting, ["egg"])[-1]
    play(learning, sloppy_baker(), 30)
    assert (
        waiting.step(NAMES.index("cake"))[4]["llmguide"]["potential"] == start
    )  # Nothing happens.
    assert along(waiting, ["egg"])[-1] != start
    assert "get sponge" in waiting.last_plan.plan.steps


def test_looking_at_the_graph_changes_nothing():
    def agendas(look):
        env = bakery()
        for _ in episodes(env, sloppy_baker(noise=0.6), 40):
            assert not look or env.abstraction.graph.contents.sentence
            yield env.problem.agenda.digest

    assert [*agendas(True)] == [*agendas(False)]


def test_two_envs_with_one_route_share_nothing():
    play(bakery(), sloppy_baker(), 20)
    assert bakery().reset()[1]["llmguide"]["plan"] == ("finish",)


def test_experience_overrules_guesses_and_given_rules():
    guesses = [{"name": name, "status": "guessed"} for name in ("lemon", "wheat")]
    wrong = graph(rises={"batter": {"needs": guesses}, "icing": {"needs": [{"name": "caramel"}]}})
    learned = play(bakery(FromDescription("Bake a cake.", NAMES, graph=wrong)), sloppy_baker(), 40)
    status = {(edge.need, edge.target): edge.status for edge in learned.edges}
    assert status["lemon", "batter"] == status["caramel", "icing"] == "refuted"
    assert status["wheat", "batter"] == status["sugar", "icing"] == "confirmed"


def test_a_wrong_graph_does_not_cost_the_task():
    wrong = graph(goal={"needs": [{"name": "lemonade", "at_least": 3}, {"name": "omelette"}]})
    route = FromDescription("Bake a cake.", NAMES, graph=wrong)
    run = llmguide.train(BAKERY, "ppo", 50_000, abstraction=route, planner="search")
    assert run.evaluate(20)["success"] >= 0.9
    assert needs_of(run.graph, None) == {"sponge": "uses 1", "icing": "uses 1"}


def test_where_success_is_unknown_it_aims_at_the_reward():
    class Silent(gym.Wrapper):
        def step(self, action):
            return *self.env.step(action)[:4], {}

    env = llmguide.wrap(Silent(gym.make(BAKERY)), "search", abstraction=CAKE)
    assert needs_of(play(env, sloppy_baker(), 20), None).keys() >= {"sponge", "icing"}
    assert env.step(0)[4]["llmguide"]["success"] is None


def test_it_finds_which_points_must_meet_and_in_what_order():
    env, rng = llmguide.wrap(Field(), "search", abstraction=CHEST), np.random.default_rng(0)

    def heading(obs):
        way = (obs[4:6] if obs[8] else obs[2:4]) - obs[:2]
        return way / np.abs(way).max()

    learned = play(env, lambda obs: heading(obs) + rng.normal(0, 1, 2), 40)
    assert needs_of(learned, "hasKey") == {"key": "near robot"}
    assert needs_of(learned, None) == {"hasKey": "", "chest": "near robot"}
    (infos,) = episodes(env, heading, 1)
    assert np.mean(np.diff([info["potential"] for info in infos[:-1]]) > 0) > 0.9


def test_it_reads_minigrid_from_the_agents_own_view():
    env = llmguide.wrap(gym.make("MiniGrid-DoorKey-5x5-v0"), "search", abstraction=door_key)
    env.action_space.seed(0)
    learned = play(env, lambda obs: env.action_space.sample(), 40)
    assert needs_of(learned, "door open") == {"holding key": "", "door": "near agent"}
    assert learned.contents.rises["holding key"].near.offset == [0, 1]  # The cell in front.


@pytest.mark.parametrize("stride", [1, 0.15])
def test_the_way_leads_round_a_wall_that_was_never_crossed(stride):
    """A thin wall at x = 4.5 is open only above y = 7.5."""
    rng, finder, place = np.random.default_rng(0), WallFinder(), np.zeros(2)
    for episode in range(200):
        trail = [place := rng.integers(10, size=2).astype(float)]
        for move in rng.permuted([[1, 0]] * 128, axis=1) * rng.choice([-1, 1], (128, 1)):
            ahead = np.clip(place + stride * move * (1 if stride == 1 else rng.uniform(1, 2)), 0, 9)
            blocked = (ahead[0] - 4.5) * (place[0] - 4.5) <= 0 and place[1] < 7.5
            thick = stride < 1 and abs(ahead[0] - 4.5) < 0.45 and ahead[1] < 7.5
            trail.append(place := place if blocked or thick else ahead)
        finder.add(0, np.array(trail), np.zeros((1, 2)), episode)
    distance = finder.walls().distance
    assert distance(3, 1, 6, 1) > 13
    assert distance(3, 4, 6, 1) < distance(3, 1, 6, 1)
    assert distance(1, 1, 1, 6) == pytest.approx(5, abs=1)
