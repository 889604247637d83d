"""Random crafting games, with far too many states to list, as functions and as PDDL."""

import random
from itertools import product
from typing import NamedTuple

import gymnasium as gym
from gymnasium import spaces

from llmguide.abstractions import FromFunctions, FromPddl
from llmguide.core import Plan, PlanResult


class Recipe(NamedTuple):
    """It makes `batch` of `item`. A zone of None is anywhere."""

    item: int
    uses: dict
    tool: int | None
    batch: int
    zone: int | None


class Game:
    """A state is the count of each item, and then the zone. The goal is one of the last item.

    Zones lie in a row. With `drops`, any item can be thrown away. `rivals` is how many items have a
    second recipe, and `stock` how much the agent starts with of each of the first three.
    """

    def __init__(self, seed, items=14, junk=6, zones=1, cap=9, drops=False, stock=0, rivals=0):
        rng = random.Random(seed)
        self.zones, self.cap, self.drops, self.recipes = zones, cap, drops, []
        useless = set(rng.sample(range(1, items + junk - 1), junk))
        tools, materials = [], []
        for item in range(items + junk):
            last = item == items + junk - 1
            raw = len(materials) < 2 or (rng.random() < 0.25 and not last)
            chosen = [] if raw else rng.sample(materials[-4:], 2 if last else rng.choice([1, 2]))
            tool = rng.choice(tools) if tools and (last or rng.random() < 0.6) else None
            zone = rng.randrange(zones) if raw or rng.random() < 0.3 else None
            uses = {each: rng.choice([1, 1, 2]) for each in chosen}
            self.recipes.append(Recipe(item, uses, tool, rng.choice([1, 1, 2]), zone))
            if item not in useless:
                (tools if chosen and rng.random() < 0.35 else materials).append(item)
        self.items = items + junk
        self.start = (*[stock] * 3, *[0] * (self.items - 3), 0)
        for item in rng.sample(materials[1:-1], rivals):
            uses = {rng.choice([each for each in materials if each < item]): 1}
            self.recipes.append(Recipe(item, uses, None, rng.choice([1, 2, 3]), None))

    def moves(self, state):
        found, here = {}, state[-1]
        for number, (item, uses, tool, batch, zone) in enumerate(self.recipes):
            able = zone in (None, here) and (tool is None or state[tool])
            if able and state[item] + batch <= self.cap:
                after = list(state)
                after[item] += batch
                for each, count in uses.items():
                    after[each] -= count
                if min(after) >= 0:
                    found[f"make r{number}"] = tuple(after)
            if self.drops and state[item]:
                found[f"drop i{item}"] = (*state[:item], state[item] - 1, *state[item + 1 :])
        for name, zone in (("go west", here - 1), ("go east", here + 1)):
            if 0 <= zone < self.zones:
                found[name] = (*state[:-1], zone)
        return found

    def won(self, state):
        return state[-2] > 0

    def solution(self):
        """Each ingredient as it is needed, which is not always the shortest way."""
        state, steps, rng = self.start, [], random.Random(0)

        def take(step):
            nonlocal state
            steps.append(step)
            state = self.moves(state)[step]

        def make(item):
            number = rng.choice([n for n, each in enumerate(self.recipes) if each.item == item])
            _, uses, tool, _, zone = self.recipes[number]
            needs = uses if tool is None else {tool: 1, **uses}
            while short := [each for each, count in needs.items() if state[each] < count]:
                make(short[0])
            while zone not in (None, state[-1]):
                take("go east" if zone > state[-1] else "go west")
            take(f"make r{number}")

        make(self.items - 1)
        return steps

    def plan(self, problem):
        return PlanResult(Plan(tuple(self.solution())), "fixed")

    def by_functions(self):
        return FromFunctions(lambda obs: obs, self.moves, self.won)

    def by_pddl(self):
        """A count is one of the objects n0, n1 and so on. It has no drops."""
        actions = []
        for number, (item, uses, tool, batch, zone) in enumerate(self.recipes):
            terms, needs, effects = [], [] if zone is None else [f"(at z{zone})"], []
            for each, by in {item: batch, **{e: -n for e, n in uses.items()}}.items():
                old, new = f"?old{each}", f"?new{each}"
                terms += [old, new]
                needs += [f"(has i{each} {old})"]
                needs += [f"(plus{by} {old} {new})" if by > 0 else f"(plus{-by} {new} {old})"]
                effects += [f"(not (has i{each} {old})) (has i{each} {new})"]
            needs += [f"(not (has i{tool} n0))"] * (tool is not None)
            actions.append(
                f"(:action make-r{number} :parameters ({' '.join(terms)}) "
                f":precondition (and {' '.join(needs)}) :effect (and {' '.join(effects)}))"
            )
        names = [f"i{item}" for item in range(self.items)]
        domain = f"""(define (domain crafting)
          (:constants n0 {" ".join(names)} {" ".join(f"z{z}" for z in range(self.zones))})
          (:predicates (has ?i ?n) (plus1 ?a ?b) (plus2 ?a ?b) (plus3 ?a ?b) (at ?z) (beside ?a ?b))
          (:action go :parameters (?a ?b) :precondition (and (at ?a) (beside ?a ?b))
            :effect (and (not (at ?a)) (at ?b)))
          {" ".join(actions)})"""
        fixed = [f"plus{by} n{n} n{n + by}" for by in (1, 2, 3) for n in range(self.cap + 1 - by)]
        pairs = product(range(self.zones), repeat=2)
        fixed += [f"beside z{a} z{b}" for a, b in pairs if abs(a - b) == 1]

        def facts(obs):
            return [*fixed, f"at z{obs[-1]}", *map("has {} n{}".format, names, obs)]

        return FromPddl(domain, f"(not (has {names[-1]} n0))", facts)

    def wander(self, rng, steps):
        """Where random moves lead, short of the goal."""
        state = self.start
        for _ in range(steps):
            state = rng.choice(
                [s for s in self.moves(state).values() if not self.won(s)] or [state]
            )
        return state


class Crafting(gym.Env):
    """An action that is not possible does nothing."""

    def __init__(self, game):
        self.game = game
        self.names = [*(f"make r{n}" for n in range(len(game.recipes))), "go west", "go east"]
        self.names += [f"drop i{item}" for item in range(game.items) if game.drops]
        self.action_space = spaces.Discrete(len(self.names))
        self.observation_space = spaces.Tuple([spaces.Discrete(game.cap + 1)] * len(game.start))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.game.start
        return self.state, {}

    def step(self, action):
        self.state = self.game.moves(self.state).get(self.names[action], self.state)
        won = self.game.won(self.state)
        return self.state, float(won), won, False, {}
