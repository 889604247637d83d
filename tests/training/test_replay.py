"""DQN and SAC: they learn, and their replay is shaped as it is drawn."""

import json
import pickle
import zipfile
from base64 import b64decode
from copy import deepcopy

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
from stable_baselines3.common.buffers import DictReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

import llmguide
from benchmarks.studies.mountain_car import by_energy
from llmguide import DQN, SAC, InputError, RisingDiscount, wrap
from llmguide.abstractions import FromFunctions
from llmguide.training.replay import FORMAT_VERSION
from tests.support.goal_line import (
    LAST,
    Line,
    check_batch,
    columns,
    moves,
    places,
    potential,
    route,
    state_of,
)
from tests.support.workers import in_this_process

LINE = "tests.support.goal_line"


def shaped(abstraction=places, planner="search", continuous=False, **options):
    return wrap(Line(continuous), planner, abstraction=abstraction, **options)


def filled(env, learner=DQN, steps=200, callback=None, **settings):
    settings = {"buffer_size": 1000, "learning_starts": steps - 40, "seed": 0, **settings}
    policy = "MultiInputPolicy" if env.observation_space.shape is None else "MlpPolicy"
    return learner(policy, env, **settings).learn(steps, callback)


class Draws(BaseCallback):
    """Draws a batch after each rollout, and then calls `change`."""

    def __init__(self, change=lambda: None):
        super().__init__()
        self.batches, self.change = [], change

    def _on_step(self):
        return True

    def _on_rollout_end(self):
        self.batches.append(self.model.replay_buffer.sample(300))
        self.change()


def test_dqn_learns_and_logs_the_tasks_returns():
    run = llmguide.train("MiniGrid-Empty-5x5-v0", "dqn", 2000, planner="search", n_envs=4, levels=9)
    assert type(run.model) is DQN
    assert run.evaluate(1, deterministic=True)["return"] > 0.9
    logged = list(run.model.ep_info_buffer)
    assert [each["r"] for each in logged] == pytest.approx(run.episodes.returns[-len(logged) :])
    assert logged[-1]["r"] == pytest.approx(1 - 0.9 * logged[-1]["l"] / 100)


def test_sac_learns_and_logs_the_tasks_returns():
    car = gym.wrappers.RecordEpisodeStatistics(gym.make("MountainCarContinuous-v0"), 100, "own")
    model = SAC("MlpPolicy", wrap(car, "search", abstraction=by_energy), seed=0).learn(2000)
    returns = list(car.return_queue)
    assert [each["r"] for each in model.ep_info_buffer] == pytest.approx(returns)
    assert min(returns[-3:]) > 80


@pytest.mark.parametrize("learner", [DQN, SAC])
def test_the_buffer_keeps_the_tasks_rewards_and_draws_shaped_ones(learner):
    draws = Draws()
    env = shaped(continuous=learner is SAC)
    model = filled(env, learner, callback=[RisingDiscount(0.5), draws], gamma=0.95, buffer_size=90)
    assert set(model.replay_buffer.rewards.ravel()) == {0, 1}
    assert model.replay_buffer.timeouts.any()
    for batch in draws.batches[1:]:
        check_batch(batch, gamma=0.95)
    discounts = [batch.discounts.unique().item() for batch in draws.batches]
    assert discounts == sorted(discounts)
    assert discounts[0] < 0.7
    assert (discounts[-1], model.gamma) == (pytest.approx(0.95), 0.95)


def test_a_stored_step_gets_the_potential_of_the_moment_when_it_is_drawn():
    growing = route()

    def grow():
        vars(growing)["goal_reward"] += 1

    model = filled(shaped(growing), callback=(draws := Draws(grow)), learning_starts=1000)
    for weight, batch in enumerate(draws.batches, 1):
        check_batch(batch, weight=weight)
    check_batch(model.replay_buffer.sample(300), weight=growing.goal_reward)


def test_a_step_that_play_refutes_changes_the_shaping_of_old_steps(monkeypatch):
    def with_a_leap(state):
        return moves(state) | ({"leap": (1, 1)} if state == (LAST, 1) else {})

    monkeypatch.setattr("llmguide.shaping.graph.repairs.TRIES", 5)
    monkeypatch.setattr("llmguide.training.replay._SPOT_CHECKS", 1)
    env = shaped(FromFunctions(state_of, with_a_leap, places.goal))
    filled(env, steps=900, callback=(draws := Draws()), learning_starts=1000)
    assert env.planning.refuted == ["leap from [(6, 1)]"]
    place, _, goal = columns(last := draws.batches[-1])
    assert ((place == LAST) & (goal == 1)).any()
    check_batch(last)


def test_an_env_of_ours_is_measured_again_too():
    env = llmguide.make("llmguide/Mario-v0", planner="search")
    buffer = filled(env, learning_starts=1000).replay_buffer
    paid = buffer._slots["potentials"][:200].copy()
    buffer._slots["potentials"] = 0
    buffer._added(np.arange(200))
    assert len(np.unique(paid)) > 1
    np.testing.assert_allclose(buffer._slots["potentials"][:200], paid)


def test_old_steps_follow_a_new_env_and_a_saved_buffer(tmp_path):
    model = filled(shaped())
    model.save_replay_buffer(tmp_path / "buffer")
    model.set_env(shaped(route(goal_reward=3)))
    check_batch(model.learn(40).replay_buffer.sample(300), weight=3)
    model.set_env(shaped(planner=None))
    check_batch(model.replay_buffer.sample(300), weight=0)

    other = DQN("MultiInputPolicy", shaped(route(goal_reward=2)), buffer_size=10, gamma=0.95)
    other.load_replay_buffer(tmp_path / "buffer.pkl")
    check_batch(other.replay_buffer.sample(300), gamma=0.95, weight=2)
    stock = pickle.loads((tmp_path / "buffer.pkl").read_bytes())
    assert type(stock) is DictReplayBuffer
    check_batch(stock.sample(300), weight=0)
    stock.llmguide["version"] = FORMAT_VERSION + 1
    (tmp_path / "later.pkl").write_bytes(pickle.dumps(stock))
    with pytest.raises(InputError, match="from a later llmguide"):
        other.load_replay_buffer(tmp_path / "later.pkl")


def test_steps_with_no_potential_are_not_mixed_with_shaped_ones():
    model = filled(shaped(planner=None))
    model.set_env(shaped())
    with pytest.raises(InputError, match=r"taken with no plan.*replay_buffer\.reset\(\)"):
        model.learn(200)
    model.replay_buffer.reset()
    check_batch(model.learn(200).replay_buffer.sample(300))


def test_a_function_that_reads_the_simulator_is_not_measured_again():
    line = Line()
    live = route(lambda obs: (int(line.place), int(line.goal)))
    check_batch(filled(wrap(line, "search", abstraction=live)).replay_buffer.sample(300))


def test_a_second_learn_goes_on_in_the_middle_of_an_episode():
    model = filled(shaped(), train_freq=1, learning_starts=1000)
    for _ in range(20):
        model.learn(3, reset_num_timesteps=False)
    check_batch(model.replay_buffer.sample(2000))


def test_a_normaliser_changes_no_reward():
    scaler = VecNormalize(make_vec_env(shaped, 3))
    check_batch(filled(scaler).replay_buffer.sample(300, scaler), scaler=scaler)


@pytest.mark.parametrize("stock_buffer", [True, False])
def test_returns_of_several_steps_are_shaped_with_gamma_and_summed_with_the_discount(stock_buffer):
    env = gym.wrappers.FlattenObservation(shaped()) if stock_buffer else shaped()
    buffer = filled(env, n_steps=3 if stock_buffer else 1, buffer_size=150).replay_buffer
    buffer.gamma = 0.5
    batch = buffer.sample(200) if stock_buffer else buffer.sample_returns(200, None, 3)
    seen = buffer.observations, buffer.next_observations, *batch[:3:2]
    (place, goal), (after, _), drawn, ahead = (
        np.asarray(each)[..., :2].reshape(-1, 2).T
        if stock_buffer
        else np.array([np.ravel(each[key]) for key in ("achieved_goal", "desired_goal")])
        for each in seen
    )
    over = (after == 0) | (after == goal)
    each = (after == goal) + 0.99 * potential(after, goal) * ~over - potential(place, goal)
    possible = []
    for first in range(150):
        total = 0
        for step in range(3):
            total += 0.5**step * each[at := (first + step) % 150]
            if buffer.dones[at] or at == buffer.pos - 1:
                break
        possible.append([place[first], goal[first], after[at], over[at], total, 0.5 ** (step + 1)])
    found = np.column_stack([*drawn, ahead[0], batch.dones, batch.rewards, batch.discounts])
    assert np.abs(found[:, None] - np.array(possible)).max(2).min(1).max() < 1e-5
    assert set(found[:, -1]) == {0.5, 0.25, 0.125}


class Recent(DictReplayBuffer):
    def sample(self, batch_size, env=None):
        return self._get_samples(np.arange(self.pos - 100, self.pos), env)


class Hoarding(DictReplayBuffer):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.own = self.rewards

    def sample(self, batch_size, env=None):
        self.rewards = self.own
        return super().sample(batch_size, env)


def test_a_users_own_buffer_is_shaped_or_else_refused():
    buffer = filled(shaped(), replay_buffer_class=Recent).replay_buffer
    assert isinstance(buffer, Recent)
    assert type(deepcopy(buffer)) is Recent
    check_batch(batch := buffer.sample(1))
    assert (
        columns(batch)[0].tolist() == buffer.observations["observation"][124:224].ravel().tolist()
    )
    with pytest.raises(InputError, match="Hoarding draws its rewards from somewhere else"):
        filled(shaped(), replay_buffer_class=Hoarding)


class Paid(BaseCallback):
    def __init__(self):
        super().__init__()
        self.rewards, self.task = [], []

    def _on_step(self):
        self.rewards.append(self.locals["rewards"].copy())
        self.task.append([info["llmguide"]["task_reward"] for info in self.locals["infos"]])
        return True


@pytest.mark.parametrize(
    "options",
    [{}, {"shaping": "medic"}, {"count_bonus": 0.1}, {"count_bonus": 0.1, "planner": None}],
    ids=str,
)
@pytest.mark.parametrize("env", ["FrozenLake-v1", "MiniGrid-DoorKey-5x5-v0"])
def test_a_draw_has_all_that_a_learner_with_rollouts_would_be_paid(env, options):
    options = {"planner": "search", "settings": {"buffer_size": 400}, "held_out": 0, **options}
    run = llmguide.train(env, "dqn", 320, n_envs=2, levels=9, callback=(paid := Paid()), **options)
    buffer = run.model.replay_buffer
    np.testing.assert_allclose(buffer.rewards[:160], paid.task, atol=1e-6)
    assert np.abs(np.subtract(paid.rewards, paid.task)).max() > 0.01
    added = buffer._added(buffer._numbers[:160])
    np.testing.assert_allclose(buffer.rewards[:160] + added, paid.rewards, atol=1e-6)


@pytest.mark.parametrize("learner", [DQN, SAC])
def test_the_size_of_the_rewards_changes_nothing(learner):
    def model_for(size):
        line = gym.wrappers.TransformReward(Line(learner is SAC), lambda reward: size * reward)
        return filled(wrap(line, "search", abstraction=route(goal_reward=size)), learner)

    small, large = model_for(2**-10), model_for(2**10)
    assert small.reward_scale == pytest.approx(2**20 * large.reward_scale)
    weights = [each.policy.parameters_to_vector() for each in (small, large)]
    np.testing.assert_allclose(*weights, atol=1e-4)


@pytest.mark.parametrize("n_envs", [1, 3, 64])
def test_the_number_of_envs_changes_no_ratio(n_envs):
    model = DQN("MultiInputPolicy", make_vec_env(shaped, n_envs), buffer_size=100)
    assert model.train_freq.frequency * n_envs / model.gradient_steps == pytest.approx(4, abs=0.3)


@pytest.mark.parametrize("her", [False, True])
@pytest.mark.parametrize("algo", ["dqn", "sac"])
def test_a_saved_model_names_nothing_of_llmguide_and_acts_as_the_stock_class(algo, her, tmp_path):
    def line():
        return Line(algo == "sac")

    options = {"abstraction": places, "her": her, "settings": {"buffer_size": 500}}
    run = llmguide.train(line, algo, 320, planner="search", n_envs=2, out=tmp_path, **options)
    with zipfile.ZipFile(path := tmp_path / "model.zip") as file:
        entries = json.loads(file.read("data")).values()
    pickles = [each[":serialized:"] for each in entries if ":serialized:" in str(each)]
    assert pickles
    assert not any(b"llmguide" in b64decode(each) for each in pickles)
    stock, env = getattr(sb3, algo.upper()).load(path), line() if her else None
    obs, _ = (env or llmguide.make(line, planner=None)).reset(seed=0)
    assert stock.predict(obs, deterministic=True) == run.model.predict(obs, deterministic=True)
    assert stock.gamma == 0.99

    again = type(run.model).load(path, run.model.get_env())
    assert isinstance(again.replay_buffer, sb3.HerReplayBuffer) == her
    assert (again.reward_scale, again.discount_risen) == (run.model.reward_scale, 1)
    assert again.learn(64, reset_num_timesteps=False)._n_updates > run.model._n_updates


@pytest.mark.parametrize(
    ("env", "algo", "options", "message"),
    [
        ("Taxi-v4", "sac", {}, "SAC cannot take Discrete actions, only Box"),
        ("Pendulum-v1", "dqn", {}, "DQN cannot take Box actions, only Discrete"),
        ("Taxi-v4", "dqn", {"her": True}, "needs a goal env.*observations are Discrete"),
        ("Taxi-v4", "ppo", {"her": True}, "Unknown option 'her'"),
        ("Taxi-v4", "dqn", {"settings": {"tau": 2}}, "dqn.tau must be"),
        ("Taxi-v4", "dqn", {"settings": {"batch_size": 0}}, "dqn.batch_size must be"),
        ("Pendulum-v1", "sac", {"settings": {"ent_coef": "some"}}, "sac.ent_coef must be"),
        (Line, "dqn", {"her": True, "settings": {"n_steps": 3}}, "Leave out n_steps or her"),
    ],
)
def test_bad_options_are_refused_before_any_model_is_loaded(env, algo, options, message):
    with pytest.raises(InputError, match=message):
        llmguide.train(env, algo, 100, planner="hf:/no/such/model", **options)


def test_the_classes_name_the_other_for_its_actions():
    with pytest.raises(InputError, match=r"Use llmguide\.DQN"):
        SAC("MultiInputPolicy", shaped())
    with pytest.raises(InputError, match=r"Use llmguide\.SAC"):
        DQN("MultiInputPolicy", shaped(continuous=True))
    with pytest.raises(InputError, match=r"Use llmguide\.DQN or llmguide\.SAC"):
        filled(shaped(), sb3.DQN, callback=RisingDiscount())


@in_this_process()
def test_a_study_compares_shaping_and_hindsight(tmp_path):
    arms = {
        "shaped": {"planner": "search", "abstraction": f"{LINE}:places"},
        "hindsight": {"planner": "none", "her": True},
    }
    study = {"envs": f"{LINE}:Line", "algos": ["dqn"], "seeds": 1, "steps": 400, "arms": arms}
    study |= {"evaluations": 2, "eval_episodes": 2, "dqn": {"buffer_size": 500, "train_freq": 2}}
    runs = [each.runs[0] for each in llmguide.study(study, tmp_path, workers=1).groups.values()]
    assert [run["settings"]["options"]["her"] for run in runs] == [False, True]
    assert [run["metrics"]["step"] for run in runs] == [[0, 224, 400]] * 2
