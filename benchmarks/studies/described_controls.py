"""Graphs that stand in for a model's guesses, and a count bonus over the same variables."""

from collections import Counter
from dataclasses import replace
from functools import partial

import described_tasks as tasks
from stable_baselines3.common.callbacks import BaseCallback

from llmguide.abstractions import LearnedGraph
from llmguide.abstractions.described.names import words_of


def starting_from(route, goal, rises):
    record = {"format": "llmguide-graph", "version": 1, "goal": goal, "rises": rises}
    return replace(route, graph=LearnedGraph.from_record(record))


def by_word_overlap(route, names):
    """It guesses that a thing needs those whose names share words with its own."""

    def guesses(text):
        shared = {
            name: len({*words_of(name)} & {*words_of(text)}) for name in names if name != text
        }
        total = sum(shared.values())
        return {
            "needs": [
                {"name": n, "status": "guessed", "chance": s / total}
                for n, s in shared.items()
                if s
            ]
        }

    return starting_from(route, guesses(route.sentence), {name: guesses(name) for name in names})


def step(*needs, uses=None, gives=1, near=None):
    used = [{"name": name, "uses": count} for name, count in (uses or {}).items()]
    return {"needs": [*used, *({"name": name} for name in needs)], "gives": gives, "near": near}


def facing(thing):
    return {"point": "agent", "to": thing, "offset": [0, 1]}


door_key_overlap = by_word_overlap(
    tasks.door_key, ["agent", "key", "door", "goal", "box", "holding key", "door open"]
)
door_key_true = starting_from(
    tasks.door_key,
    {"needs": [{"name": "door open", "when": "earlier"}], "near": facing("goal")},
    {
        "door open": step("holding key", near=facing("door")),
        "holding key": step(near=facing("key")),
    },
)


class CountBonus(BaseCallback):
    """As the option `count_bonus`, but it counts the values of the variables."""

    def __init__(self, variables, scale):
        super().__init__()
        self._variables, self._scale, self._counts = variables, scale, Counter()

    def _on_training_start(self):
        self._shaped = [
            env.get_wrapper_attr("last_progress").__self__ for env in self.training_env.envs
        ]

    def _on_step(self):
        for n, (env, info) in enumerate(zip(self._shaped, self.locals["infos"], strict=True)):
            if not self.locals["dones"][n]:
                self._counts[key := hash((*self._variables(env.inner_obs, info).values(),))] += 1
                self.locals["rewards"][n] += self._scale / self._counts[key] ** 0.5
        return True


room_small, room_large = (partial(CountBonus, tasks.in_a_room, scale) for scale in (0.003, 0.03))
crafter_small = partial(CountBonus, tasks.in_crafter, 0.003)
