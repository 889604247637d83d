import gymnasium as gym
import pytest
import stable_baselines3 as sb3
import torch
from gymnasium.wrappers import FlattenObservation, TimeLimit
from minigrid.wrappers import FlatObsWrapper
from stable_baselines3.common.callbacks import CallbackList, EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor, VecNormalize

import llmguide
from tests.training.fast.support import Hooks

LEVEL = "MiniGrid-DoorKey-5x5-v0"


@pytest.mark.parametrize(("algo", "rollout"), [("ppo", 256), ("a2c", 128)])
def test_the_defaults_are_the_recipe_at_any_number_of_envs(algo, rollout):
    learner = getattr(llmguide, algo.upper())
    single = learner("MlpPolicy", llmguide.make(LEVEL, planner="search", gamma=0.9))
    many = learner("MlpPolicy", llmguide.make_vec(LEVEL, 8, planner="search", gamma=0.9))
    for model in (single, many):
        assert isinstance(model, getattr(sb3, algo.upper()))
        assert (model.n_steps * model.n_envs, model.gamma) == (rollout, 0.9)
        assert (model.gae_lambda, model.auto_settings[:2]) == (0.7, ("learning_rate", "ent_coef"))
        assert not model.policy.value_net.weight.any()


def test_given_arguments_win_by_name_or_by_place():
    model = llmguide.PPO("MlpPolicy", "CartPole-v1", 0.25, 256, ent_coef=0)
    assert (model.learning_rate, model.n_steps, model.ent_coef, model.gamma) == (0.25, 256, 0, 0.99)


@pytest.mark.parametrize(("own", "first"), [([], 0.1), ([llmguide.RisingDiscount(0.8)], 0.8)])
def test_learn_raises_the_discount_once(own, first):
    model, seen = llmguide.A2C("MlpPolicy", llmguide.make_vec(LEVEL, planner="search")), []

    def note(_locals, _globals):
        seen.append(model.rollout_buffer.gamma)
        return True

    model.learn(6000, [CallbackList(own), note])
    assert seen[0] == pytest.approx(first, abs=0.03)
    assert seen[-1] == model.gamma == 0.99


def test_a_plain_script_with_evaluation_and_normalising_learns_and_loads(tmp_path):
    def task():
        return FlatObsWrapper(gym.make(LEVEL))

    shaped = make_vec_env(lambda: llmguide.wrap(task(), "search"), 8, seed=0)
    venv = VecNormalize(shaped, norm_obs=False, norm_reward=False)
    played = VecNormalize(make_vec_env(task, seed=99), norm_obs=False, norm_reward=False)
    evaluation = EvalCallback(played, eval_freq=500, deterministic=False, verbose=0)
    model = llmguide.PPO("MlpPolicy", venv, seed=0).learn(8192, evaluation)
    model.save(tmp_path / "model")
    assert 0 < evaluation.best_mean_reward <= 1
    for learner in (sb3.PPO, llmguide.PPO):
        loaded = learner.load(tmp_path / "model")
        assert loaded.policy.value_net.weight.any()
        assert evaluate_policy(loaded, Monitor(task()), 10, deterministic=False)[0] > 0.6


def test_the_rise_goes_on_from_a_checkpoint_and_is_not_made_twice(tmp_path):
    venv, seen = llmguide.make_vec(LEVEL, planner="search"), []

    def note(local, _globals):
        seen.append(local["self"].rollout_buffer.gamma)
        if len(seen) == 100:
            local["self"].save(tmp_path / "midway")
        return True

    model = llmguide.A2C("MlpPolicy", venv).learn(6400, note)
    model.learn(640, note)
    assert seen == sorted(seen)
    saved, seen[:] = seen[99], []
    loaded = llmguide.A2C.load(tmp_path / "midway", venv)
    assert (loaded.gamma, saved < 0.7) == (0.99, True)
    loaded.learn(3200, note)
    assert (seen[0], seen[-1]) == (saved, 0.99)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("algo", "last_step"), [("ppo", 10**6), ("a2c", 10**6), ("a2c", 200)])
def test_train_builds_the_same_class_which_then_goes_on_at_gamma(algo, last_step):
    stop = Hooks(step=lambda callback: callback.num_timesteps < last_step)
    model = llmguide.train(LEVEL, algo, 1024, planner=None, gamma=0.9, callback=stop).model
    assert type(model) is getattr(llmguide, algo.upper())
    seen = set()
    model.learn(1024, Hooks(end=lambda _: seen.update([model.gamma, model.rollout_buffer.gamma])))
    assert seen == {0.9}


class CopiesInfo(gym.Wrapper):
    """It also keeps the returns of the episodes that have ended, without and with the shaping."""

    def __init__(self, env):
        super().__init__(env)
        self.task, self.shaped = [0.0], [0.0]

    def step(self, action):
        obs, reward, terminated, truncated, info = self.env.step(action)
        self.task[-1] += info["llmguide"]["task_reward"]
        self.shaped[-1] += info["llmguide"]["reward"]
        if terminated or truncated:
            self.task.append(0.0)
            self.shaped.append(0.0)
        return obs, reward, terminated, truncated, {**info, "action": action}


PATHS = {
    "compiled": {},
    "torch": {"activation_fn": torch.nn.ELU},
    "stock": {"optimizer_class": torch.optim.SGD},
}


@pytest.mark.parametrize("algo", [llmguide.PPO, llmguide.A2C])
@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("monitor", [Monitor, VecMonitor])
def test_logged_returns_are_the_tasks_own_under_a_wrapper_that_copies_info(algo, path, monitor):
    shaped = llmguide.wrap(gym.make("Taxi-v4"), "search")
    env = CopiesInfo(TimeLimit(FlattenObservation(shaped), 30))
    watched = Monitor(env) if monitor is Monitor else VecMonitor(DummyVecEnv([lambda: env]))
    model = algo("MlpPolicy", watched, n_steps=128, seed=0, policy_kwargs=PATHS[path]).learn(128)
    assert model.path == path
    logged = [episode["r"] for episode in model.ep_info_buffer]
    assert logged == pytest.approx(env.task[:-1])
    assert logged != pytest.approx(env.shaped[:-1], abs=1e-3)
    assert [episode["l"] for episode in model.ep_info_buffer] == [30] * 4


def test_an_env_that_is_not_wrapped_logs_its_monitors_returns():
    with pytest.warns(UserWarning, match="no guidance"):
        model = llmguide.A2C("MlpPolicy", "CartPole-v1", seed=0).learn(128)
    assert {episode["r"] - episode["l"] for episode in model.ep_info_buffer} == {0}


def test_what_belongs_to_wrap_is_pointed_there():
    with pytest.raises(llmguide.InputError, match=r"abstraction to llmguide\.wrap"):
        llmguide.PPO("MlpPolicy", "Taxi-v4", abstraction=None)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("compiled", [True, False])
def test_any_number_of_envs_and_a_chosen_lack_of_a_planner_give_no_warning(compiled):
    venv = llmguide.make_vec(LEVEL, 3, planner=None, compiled=compiled)
    assert llmguide.PPO("MlpPolicy", venv).learn(1).num_timesteps == 252
