"""The parts of the recipe that follow what the learner sees."""

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from hypothesis import given
from hypothesis import strategies as st

import llmguide
from llmguide.training.adapted_update import softened
from llmguide.training.best_policy import BestPolicy
from llmguide.training.networks import follow_returns
from llmguide.training.stalls import LEAST_PATIENCE, Stalls, dead_ends, in_proportion
from llmguide.training.strength import Strength
from tests.support.goal_line import Line, places, route
from tests.training.fast.support import Hooks

LEVEL = "MiniGrid-DoorKey-5x5-v0"


def test_the_defaults_learn_taxi_and_end_on_gamma():
    seen = []
    hooks = Hooks(end=lambda hook: seen.append(hook.model.rollout_buffer.gamma))
    run = llmguide.train("Taxi-v4", steps=16_000, planner="search", callback=hooks)
    assert run.evaluate(20)["success"] >= 0.9
    assert seen[-1] == run.model.gamma == 0.99


@pytest.mark.parametrize("paid", [1e-3, 1e3])
def test_a_potential_of_the_wrong_size_is_fitted_to_the_reward(paid):
    def task():
        return gym.wrappers.TransformReward(Line(), lambda reward: paid * reward)

    run = llmguide.train(task, steps=3000, planner="search", abstraction=places)
    assert run.model.adapted["strength"] == pytest.approx(paid, rel=0.1)
    assert run.evaluate(30)["success"] >= 0.9
    assert set(np.round(np.array(run.episodes.returns) / paid, 5)) == {0, 1}


def test_a_potential_of_the_right_size_is_left_alone():
    run = llmguide.train(Line, steps=1000, planner="search", abstraction=route())
    assert run.model.adapted["strength"] == 1


def test_a_goal_that_goes_on_paying_is_worth_all_its_payments():
    strength = Strength(1, gamma=0.9)
    for _ in range(5):
        strength.watch(np.ones(1), np.full(1, 11.0), np.zeros(1, bool), won=[0])
    assert strength.factor(1) == pytest.approx(11 / (1 - 0.9) / 1.1)


def discounts(**options):
    seen = []
    hooks = Hooks(
        step=lambda hook: hook.num_timesteps < 10_000,
        end=lambda hook: seen.append(hook.model.rollout_buffer.gamma),
    )
    llmguide.train(LEVEL, "a2c", 100_000, planner="search", levels=20, callback=hooks, **options)
    return np.array(seen)


def test_success_takes_the_discount_ahead_of_its_line():
    learning, frozen = discounts(), discounts(settings={"learning_rate": 0.0})
    assert learning[0] == pytest.approx(0.1, abs=0.02)
    assert learning[-1] > frozen[-1] + 0.2


@pytest.mark.parametrize(
    ("env", "settings", "expected"),
    [("FrozenLake-v1", {}, 0.35), ("FrozenLake-v1", {"gae_lambda": 0.7}, 0.7), (LEVEL, {}, 0.7)],
)
def test_lambda_falls_only_where_episodes_are_lost_and_it_was_not_given(env, settings, expected):
    seen = []
    hooks = Hooks(end=lambda hook: seen.append(hook.model.rollout_buffer.gae_lambda))
    run = llmguide.train(env, steps=2000, planner="search", settings=settings, callback=hooks)
    assert (seen[0], seen[-1]) == (0.7, expected)
    assert run.model.gae_lambda == run.model.rollout_buffer.gae_lambda == 0.7
    assert (run.model.adapted["lost"] > 0) == (env != LEVEL)


def test_a_checkpoint_holds_nothing_of_an_update(tmp_path):
    model = llmguide.PPO("MlpPolicy", llmguide.make_vec(LEVEL, planner="search"), seed=0)
    model.learn(1000).save(tmp_path / "model")
    stock = sb3.PPO.load(tmp_path / "model")
    assert (stock.learning_rate, stock.ent_coef, stock.n_epochs) == (1e-3, 0.05, 4)
    assert "evaluate_actions" not in vars(model.policy)
    assert llmguide.PPO.load(tmp_path / "model").adapted == model.adapted != {}


@pytest.mark.parametrize(
    ("options", "adapts"),
    [
        ({"planner": "search"}, True),
        ({"planner": None}, False),
        ({"planner": "search", "shaping": "medic"}, False),
        ({"planner": "search", "settings": {"adapt": False}}, False),
    ],
)
def test_only_a_run_with_a_potential_adapts(options, adapts):
    model = llmguide.train(LEVEL, steps=256, **options).model
    assert bool(model.adapted) == adapts
    assert (model.policy.optimizer.param_groups[0]["lr"] != 1e-3) == adapts


def test_a_learning_rate_that_was_given_stays():
    model = llmguide.train(LEVEL, steps=512, planner="search", settings={"learning_rate": 1e-3})
    assert model.model.policy.optimizer.param_groups[0]["lr"] == 1e-3


@pytest.mark.parametrize(("continuous", "rollout"), [(False, 256), (True, 1024)])
def test_train_chooses_the_rollout_for_the_actions(continuous, rollout):
    model = llmguide.train(lambda: Line(continuous), steps=1, planner=None, n_envs=4).model
    assert (model.n_steps * 4, model.batch_size) == (rollout, 128)


def stall(stalls, length, overcome):
    """One episode: Φ rises once, stays, and at the end rises again or not."""
    potentials = np.array([0.1, 0.2, *[0.2] * length, 0.2 + 0.1 * overcome, 0.0])[:, None]
    dones = np.arange(len(potentials))[:, None] == len(potentials) - 1
    return stalls.weigh(potentials, np.zeros_like(potentials), dones)[:, 0]


def test_steps_lose_weight_in_a_dead_end_and_not_in_a_stall_that_ends_well():
    stuck, circling = Stalls(1), Stalls(1)
    for _ in range(20):
        for _ in range(5):
            stall(stuck, 1, True), stall(circling, 1, True)
        dead, alive = stall(stuck, 600, False), stall(circling, 600, True)
    assert stuck.patience == circling.patience == LEAST_PATIENCE
    assert (dead[:LEAST_PATIENCE] == 1).all()
    assert dead[500] < 0.01
    assert alive[500] > 0.8


class Pit(Line):
    """It never moves, and never ends."""

    def step(self, action):
        return self._obs(), 0.0, False, False, {}


def test_a_dead_end_is_worth_what_its_shaping_pays_back():
    model = llmguide.PPO("MultiInputPolicy", llmguide.wrap(Pit(), "search", abstraction=places))
    seen = []
    model.learn(1024, Hooks(step=lambda hook: seen.append(hook.locals["infos"][0]["llmguide"])))
    assert model.rollout_buffer.returns == pytest.approx(-seen[-1]["potential"], rel=1e-4)


def test_where_the_task_still_pays_there_is_no_dead_end():
    weights, dones = np.array([1, 0.001, 0.001]), np.zeros(3, bool)
    assert dead_ends(weights, np.zeros(3), dones).tolist() == [False, True, True]
    assert not dead_ends(weights, -np.ones(3), dones).any()


@given(st.lists(st.floats(0.001, 1), min_size=1, max_size=50))
def test_each_step_is_picked_as_often_as_its_weight_says(weights):
    weights = np.array(weights)
    counts = np.bincount(in_proportion(weights), minlength=len(weights))
    assert np.abs(counts - weights / weights.mean()).max() <= 1 + 1e-9


@given(st.lists(st.integers(-1000, 1000), min_size=2, max_size=30), st.floats(0.01, 1))
def test_softening_keeps_the_order_and_ignores_the_scale(values, softening):
    values, picks = np.array(values, float), np.arange(len(values))
    soft = softened(values, picks, softening)
    assert (np.sign(soft[:, None] - soft) == np.sign(values[:, None] - values)).all()
    assert softened(1e-4 * values, picks, softening) == pytest.approx(soft, abs=1e-6)


def test_values_follow_the_returns_as_a_whole():
    policy = sb3.PPO("MlpPolicy", "CartPole-v1", seed=0).policy
    obs = torch.randn(8, 4, generator=torch.Generator().manual_seed(0))
    before = policy.predict_values(obs).detach().numpy()
    follow_returns(policy, before[:4], before[:4] / 2, np.ones((4, 1)))
    assert policy.predict_values(obs).detach().numpy() == pytest.approx(before / 2, abs=1e-6)


def reviewed(blocks, worth=lambda score: score):
    """The block whose weights the run ends with. Each block has 100 episodes."""
    policy, rng = torch.nn.Linear(1, 1), np.random.default_rng(0)
    best = BestPolicy(policy)
    for number, success in enumerate(blocks):
        policy.bias.data.fill_(number)
        for won in rng.random(100) < success:
            best.add(float(won), worth(won) if number == len(blocks) - 1 else float(won))
        best.review(number + 1, 1, last=number == len(blocks) - 1)
    return policy.bias.item()


def test_a_run_that_falls_ends_on_its_best_weights():
    assert reviewed([0.1, 0.9, 0.9, 0.7, 0.6]) == 1


def test_noise_is_no_fall():
    assert reviewed([0.1, 0.8, 0.8, 0.8, 0.8]) == 4


def test_less_success_for_more_return_is_no_fall():
    assert reviewed([0.1, 0.9, 0.9, 0.7, 0.6], worth=lambda won: 3.0 * won) == 4
