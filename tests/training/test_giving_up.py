"""Episodes in a dead end are cut short, but only where the logs lose nothing by it."""

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.monitor import Monitor

import llmguide
from llmguide.abstractions import FromFunctions
from llmguide.training.giving_up import CHECK_EVERY, LEAST_PROOFS, GivingUp

LIMIT, PIT, GOAL = 500, 0, 4


class Pit(gym.Env):
    """A walk to the goal. One step in four falls into a pit, for `stay` steps."""

    observation_space, action_space = gym.spaces.Discrete(GOAL + 1), gym.spaces.Discrete(2)

    def __init__(self, stay=np.inf, cost=0.0):
        self.stay, self.cost = stay, cost

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.stayed = 1, 0
        return self.place, {}

    def step(self, action):
        if self.place == PIT:
            self.stayed += 1
            self.place = GOAL if self.stayed >= self.stay else PIT
        else:
            self.place = PIT if self.np_random.random() < 0.25 else self.place + int(action)
        won = self.place == GOAL
        return self.place, float(won) - self.cost, won, False, {"is_success": won}


walk = FromFunctions(int, lambda at: {"on": at + 1} if PIT < at < GOAL else {}, GOAL.__eq__)


@pytest.mark.parametrize(
    ("task", "cuts"),
    [({}, True), ({"stay": LIMIT - 50}, False), ({"cost": 1e-4}, False)],
    ids=["for good", "with a way out", "with a cost"],
)
def test_only_an_episode_with_nothing_more_to_come_is_cut(task, cuts):
    monitor = Monitor(gym.wrappers.TimeLimit(Pit(**task), LIMIT))
    env = llmguide.wrap(monitor, "search", abstraction=walk)
    model = llmguide.A2C("MlpPolicy", env, n_steps=32, seed=0).learn(7000)
    lengths, returns = np.array(monitor.episode_lengths), np.array(monitor.episode_returns)
    failures = lengths[returns <= 0]
    assert len(lengths) == model.adapted["episodes"] > LEAST_PROOFS
    assert (failures[:LEAST_PROOFS] == LIMIT).all()
    assert (failures < LIMIT).sum() == model.adapted["cut"]
    assert (model.adapted["cut"] > 0) == cuts


def test_some_episodes_run_on_and_one_that_recovers_stops_the_cutting():
    giving_up, cut = GivingUp(1), []

    def episode(recovers):
        giving_up.give_up(0, 0.0)
        giving_up.watch(np.array([301]))
        cut.append(bool(giving_up.due()))
        if cut[-1]:
            giving_up.was_cut(0)
        elif recovers:
            giving_up.watch(np.array([5]))
        giving_up.ended(0, True, 0.0)

    for count in range(1, 2 * CHECK_EVERY):
        episode(recovers=count == CHECK_EVERY)
    cycle = [False] * LEAST_PROOFS + [True] * (CHECK_EVERY - LEAST_PROOFS - 1)
    assert cut == [*cycle, False, *cycle]
