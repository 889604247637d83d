"""From states off its plan, a potential still leads to the goal."""

import random
from dataclasses import dataclass

import gymnasium as gym
import pytest

import llmguide
from benchmarks.crafting import Crafting, Game
from llmguide.abstractions import FromFunctions, FromRollouts
from llmguide.abstractions.graph.observed import ObservedState
from llmguide.core import Plan, PlanResult
from llmguide.planners.best_first import cheapest
from llmguide.shaping.graph import paths
from tests.support.levels import Fixed


@pytest.fixture(autouse=True)
def quick_probes(monkeypatch):
    monkeypatch.setattr(paths, "PROBE_NODES", 200)


def started(game, planner=None, route=None):
    env = llmguide.wrap(Crafting(game), planner or game, abstraction=route or game.by_functions())
    env.reset(seed=0)
    return env


def height(env, obs):
    return env.potential.measure(env.abstraction.observe(obs))[0]


def climb(env, state, moves, won):
    """The steps that greedy ascent takes to the goal. It must rise at each."""
    steps = 1
    while not any(map(won, onward := moves(state).values())):
        best = max(onward, key=lambda each: height(env, each))
        assert height(env, best) > height(env, state) > 0
        state, steps = best, steps + 1
    return steps


@pytest.mark.parametrize(
    "rules",
    [{}, {"zones": 3}, {"cap": 4}, {"rivals": 3}, {"stock": 3, "drops": True}],
    ids=str,
)
@pytest.mark.parametrize("seed", range(2))
def test_greedy_ascent_reaches_the_goal_of_a_random_crafting_game(rules, seed):
    game, rng = Game(seed, **rules), random.Random(seed)
    env = started(game)
    for steps in (5, 60):
        climb(env, game.wander(rng, steps), game.moves, game.won)


@pytest.mark.parametrize("rules", [{"zones": 2}, {"stock": 2}], ids=str)
def test_so_it_does_where_pddl_has_the_counts(rules):
    game = Game(0, cap=4, **rules)
    env = started(game, "search", game.by_pddl())
    climb(env, game.wander(random.Random(0), 30), game.moves, game.won)


@dataclass(frozen=True)
class Bag:
    counts: tuple
    zone: str


@pytest.mark.parametrize(
    "written",
    [
        lambda s: (frozenset((f"i{i}", n) for i, n in enumerate(s[:-1]) if n), f"zone {s[-1]}"),
        lambda s: (tuple(f"i{i}" for i, n in enumerate(s[:-1]) for _ in range(n)), s[-1]),
        lambda s: frozenset(enumerate(s)),
        lambda s: Bag(s[:-1], f"zone {s[-1]}"),
        bytes,
    ],
)
def test_it_does_not_matter_how_a_state_is_written(written):
    game, plain = Game(2, zones=3), {}

    def state(counts):
        plain[written(counts)] = counts
        return written(counts)

    def moves(each):
        return {name: state(after) for name, after in game.moves(plain[each]).items()}

    envs = (
        started(game),
        started(game, game, FromFunctions(state, moves, lambda s: game.won(plain[s]))),
    )
    for seed in range(5):
        off = game.wander(random.Random(seed), 20)
        assert height(envs[0], off) == height(envs[1], off) > 0


class Workshop:
    """Counts of logs, planks, sticks, dirt and pickaxes, with no limit on any."""

    start = (0, 0, 0, 0, 0)
    recipes = (
        ("chop", (1, 0, 0, 0, 0)),
        ("saw", (-1, 4, 0, 0, 0)),
        ("carve", (0, -2, 4, 0, 0)),
        ("dig", (0, 0, 0, 1, 0)),
        ("join", (0, -3, -2, 0, 1)),
    )
    cap, drops, items = 99, False, 5

    def moves(self, state):
        after = {name: tuple(map(sum, zip(state, by, strict=True))) for name, by in self.recipes}
        return {name: counts for name, counts in after.items() if min(counts) >= 0}

    def by_functions(self):
        return FromFunctions(lambda obs: obs, self.moves, lambda state: state[-1] > 0)


@pytest.mark.parametrize(
    ("state", "left"),
    [
        ((0, 0, 0, 50, 0), 6),  # Dirt changes nothing.
        ((40, 0, 0, 3, 0), 4),  # Spare logs need no chopping.
        ((0, 0, 8, 0, 0), 3),  # The planks went into sticks.
        ((0, 2, 4, 1, 0), 3),
        ((7, 9, 9, 9, 0), 1),
    ],
)
def test_it_counts_just_the_steps_that_are_still_needed(state, left):
    assert height(started(Workshop(), "search"), state) == pytest.approx(0.9**left)


def test_a_step_that_the_plan_lacks_makes_up_for_wasted_stock():
    shop = Workshop()
    shop.start = (0, 5, 0, 0, 0)
    env = started(shop, Fixed("carve", "join"))
    assert height(env, (0, 1, 8, 30, 0)) == pytest.approx(0.9**3)


@pytest.mark.parametrize("name", ["use", None])
def test_on_a_map_where_one_action_does_everything_or_a_step_collects(name):
    game = Game(0, items=6, junk=3)
    cells = random.Random(0).sample([divmod(n, 5) for n in range(1, 25)], game.items)
    ways = {"up": (0, 1), "down": (0, -1), "left": (-1, 0), "right": (1, 0)}

    def work(cell, counts):
        return game.moves(counts).get(f"make r{cells.index(cell)}" if cell in cells else "", counts)

    def moves(state):
        (x, y), counts = state
        near = {way: (x + dx, y + dy) for way, (dx, dy) in ways.items()}
        near = {way: cell for way, cell in near.items() if 0 <= min(cell) <= max(cell) < 5}
        raw = [cell for cell, r in zip(cells, game.recipes, strict=True) if not (name or r.uses)]
        found = {way: (to, work(to, counts) if to in raw else counts) for way, to in near.items()}
        return found | ({} if (x, y) in raw else {"use": ((x, y), work((x, y), counts))})

    class ByItem:
        def plan(self, problem):
            state, steps = problem.initial, []
            for item in (int(step[6:]) for step in game.solution()):
                had = state[1][item]
                for step in cheapest(problem, state, lambda s: s[1][item] > had, 10**4).steps:  # noqa: B023
                    steps.append(step)
                    state = moves(state)[step]
            return PlanResult(Plan(tuple(steps)), "fixed")

    def read(obs):
        return ((0, 0), obs) if obs == game.start else obs

    env = started(game, ByItem(), FromFunctions(read, moves, lambda s: game.won(s[1])))
    climb(env, ((4, 2), game.wander(random.Random(0), 25)), moves, lambda s: game.won(s[1]))


def test_the_order_of_visits_changes_nothing_and_the_shaping_telescopes():
    game, rng = Game(1, zones=3, rivals=2), random.Random(0)
    env = started(game)
    states, seen, total = [], [], -height(env, game.start)
    for time in range(150):
        obs, _, over, _, info = env.step(rng.randrange(env.action_space.n))
        assert not over
        total -= 0.99**time * info["llmguide"]["shaping"]
        states.append(obs)
        seen.append((info["llmguide"]["potential"], info["llmguide"]["subgoal"]))
    assert total + 0.99**150 * seen[-1][0] == pytest.approx(0)
    fresh = started(game)
    again = [fresh.potential.measure(fresh.abstraction.observe(obs)) for obs in reversed(states)]
    assert again == seen[::-1]
    assert len(set(seen)) > 5


def test_a_table_is_searched_to_its_end():
    rows = ["SG" + "F" * 73, *["F" * 75] * 74]
    env = llmguide.wrap(gym.make("FrozenLake-v1", desc=rows, is_slippery=False), "search")
    env.reset(seed=0)
    corner = env.potential.measure(ObservedState(75 * 75 - 1, None))[0]
    assert corner == pytest.approx(0.9 ** (74 + 73), rel=1e-6, abs=0)


@pytest.mark.parametrize(
    ("name", "route"),
    [
        ("Taxi-v4", None),
        ("FrozenLake8x8-v1", None),
        ("CliffWalkingSlippery-v1", None),
        ("llmguide/Household-v0", None),
        ("llmguide/Minecraft-v0", None),
        ("MountainCar-v0", FromRollouts(["position", "velocity"], steps=1000)),
    ],
)
def test_every_state_with_a_way_has_a_move_that_raises_it(name, route):
    env = llmguide.wrap(gym.make(name), "search", abstraction=route)
    env.reset(seed=0)
    problem, values = env.problem, env.potential.landscape()
    assert len(values) > 3
    for state, (value, step) in values.items():
        if step is None:
            assert cheapest(problem, state, problem.is_goal, 10**5).steps is None
        elif not problem.is_goal(after := problem.apply(state, step)):
            assert env.potential.measure(ObservedState(after, None))[0] > value
