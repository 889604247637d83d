"""llmguide's learners add the shaping themselves, so nothing outside the env can spoil it."""

from itertools import pairwise

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from gymnasium import wrappers
from stable_baselines3.common.callbacks import CheckpointCallback, EvalCallback
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    SubprocVecEnv,
    VecEnvWrapper,
    VecMonitor,
    VecNormalize,
)

import llmguide
from llmguide import InputError
from llmguide.roles import Judge
from llmguide.roles.rewards import RewardedEnv
from tests.training.fast.support import Hooks
from tests.training.test_drop_in import PATHS, CopiesInfo

EMPTY = "MiniGrid-Empty-5x5-v0"
pytestmark = pytest.mark.filterwarnings("ignore:.*(not wrapped with a|already wrapped with a)")


def taxi(planner="search", **options):
    env = llmguide.wrap(gym.make("Taxi-v4", max_episode_steps=12), planner, **options)
    return wrappers.FlattenObservation(env)


def grid(**options):
    return llmguide.make_vec(lambda: gym.make(EMPTY, max_steps=12), 2, planner="search", **options)


def judged(env=None):
    judge = Judge("Go.", model=lambda story: True, caption=lambda obs, info: "Here.", scale=7)
    return judge.wrap(env or gym.make("FrozenLake-v1"))


def first_envs_steps(model, steps=64):
    seen = []

    def note(local, _globals):
        seen.append((float(local["rewards"][0]), local["dones"][0], local["infos"][0]["llmguide"]))
        return True

    model.learn(steps, note)
    return seen


class Doubles(VecEnvWrapper):
    def reset(self):
        return self.venv.reset()

    def step_wait(self):
        obs, rewards, dones, infos = self.venv.step_wait()
        return obs, 2 * rewards, dones, infos


class Squashes(gym.Wrapper):
    def step(self, action):
        obs, reward, *rest = self.env.step(action)
        return obs, np.tanh(reward), *rest


@pytest.mark.parametrize(
    ("build", "path"),
    [
        *((lambda: VecNormalize(DummyVecEnv([taxi])), path) for path in PATHS),
        (lambda: VecNormalize(SubprocVecEnv([taxi], start_method="fork")), "compiled"),
        (lambda: VecNormalize(grid()), "compiled"),
        (lambda: grid(compiled=False), "compiled"),
        (grid, "compiled"),
        (lambda: llmguide.make_vec(taxi, 1, planner=None), "compiled"),
    ],
)
def test_the_learner_gets_the_tasks_reward_and_shaping_by_its_own_gamma(build, path):
    env = build()
    model = llmguide.A2C("MlpPolicy", env, gamma=0.8, n_steps=32, policy_kwargs=PATHS[path], seed=0)
    seen = first_envs_steps(model)
    env.close()
    within = [(a[2], b[0], b[2]) for a, b in pairwise(seen) if not a[1]]
    assert (model.gamma, len(within) > 20) == (0.8, True)
    for before, reward, after in within:
        shaping = 0.8 * after["potential"] - before["potential"]
        assert shaping != 0
        assert reward == pytest.approx(after["task_reward"] + shaping, abs=1e-5)


class RepeatsAndEnds(gym.Wrapper):
    """Each action is taken twice, and an illegal pick-up or drop-off ends the episode."""

    def reset(self, **arguments):
        obs, info = self.env.reset(**arguments)
        self.starts = [*getattr(self, "starts", []), info["llmguide"]["potential"]]
        return obs, info

    def step(self, action):
        first = self.env.step(action)[1]
        obs, reward, terminated, truncated, info = self.env.step(action)
        return obs, first + reward, terminated or reward < -5, truncated, info


def test_the_shaping_cancels_under_a_wrapper_that_repeats_actions_and_ends_episodes():
    env = RepeatsAndEnds(taxi())
    seen = first_envs_steps(llmguide.A2C("MlpPolicy", env, gamma=0.9, seed=0), 128)
    ends = [index + 1 for index, (_, done, _) in enumerate(seen) if done]
    episodes = [seen[start:end] for start, end in pairwise(ends)]
    died = [
        (steps, start)
        for steps, start in zip(episodes, env.starts[1:], strict=False)
        if len(steps) < 6
    ]
    assert len(died) > 10
    for steps, start in died:
        tasks = np.diff([0, *(own["task_return"] for _, _, own in steps)])
        shaping = [reward - task for (reward, _, _), task in zip(steps, tasks, strict=True)]
        assert np.polyval(shaping[::-1], 0.9) == pytest.approx(-start, abs=1e-4)


def test_with_sb3s_own_class_an_outer_ending_is_refused():
    class Ends(gym.Wrapper):
        def step(self, action):
            obs, reward, _, truncated, info = self.env.step(action)
            return obs, reward, True, truncated, info

    with pytest.raises(InputError, match="terminates episodes"):
        sb3.A2C("MlpPolicy", Ends(taxi())).learn(5, llmguide.RisingDiscount())


@pytest.mark.parametrize("build", [lambda: DummyVecEnv([taxi]), grid])
def test_the_env_shapes_by_itself_again_even_after_an_error(build):
    venv = build()
    with pytest.raises(ZeroDivisionError):
        llmguide.A2C("MlpPolicy", venv, gamma=0.5).learn(64, Hooks(step=lambda _: 1 / 0))
    venv.reset()
    before = venv.reset_infos[0]["llmguide"]["potential"]
    _, rewards, _, infos = venv.step(np.zeros(venv.num_envs, int))
    own = infos[0]["llmguide"]
    assert rewards[0] == pytest.approx(own["task_reward"] + 0.99 * own["potential"] - before, 1e-4)


def test_the_quick_path_learns_what_a_watched_one_does():
    models = [llmguide.PPO("MlpPolicy", grid(seed=0), gamma=0.9, seed=0) for _ in range(2)]
    models[0].learn(1024)
    models[1].learn(1024, Hooks())
    quick, watched = (model.policy.parameters_to_vector() for model in models)
    assert np.array_equal(quick, watched)


@pytest.mark.parametrize(
    ("build", "name"),
    [
        (lambda: wrappers.ClipReward(taxi(), -1, 1), "ClipReward"),
        (lambda: wrappers.NormalizeReward(taxi()), "NormalizeReward"),
        (lambda: Squashes(taxi()), "Squashes"),
        (lambda: VecNormalize(Doubles(DummyVecEnv([taxi]))), "Doubles"),
        (lambda: SubprocVecEnv([lambda: Squashes(taxi())], start_method="fork"), "outside"),
    ],
)
def test_a_changed_reward_is_refused_by_name(build, name):
    env = build()
    with pytest.raises(InputError, match=f"{name}.*Put that wrapper inside"):
        llmguide.A2C("MlpPolicy", env).learn(64)
    env.close()


@pytest.mark.parametrize("options", [{"planner": None}, {"shaping": "none"}])
def test_with_no_shaping_the_outer_wrappers_work_as_in_sb3(options):
    seen = first_envs_steps(llmguide.A2C("MlpPolicy", wrappers.ClipReward(taxi(**options), -2, 0)))
    assert {reward for reward, _, _ in seen} == {-1, -2}


def test_train_refuses_a_spoilt_or_mismatched_shaping_inside_its_env():
    with pytest.raises(InputError, match="Squashes"):
        llmguide.train(lambda: Squashes(taxi()), "q", 64, planner=None)
    lake = llmguide.wrap(gym.make("FrozenLake8x8-v1"), "search")
    with pytest.raises(InputError, match="RepeatsAndEnds"):
        llmguide.train(lambda: RepeatsAndEnds(lake), "a2c", 64, planner=None, n_envs=1)
    with pytest.raises(InputError, match=r"gamma=0\.99"):
        llmguide.train(taxi, "q", 64, planner=None, gamma=0.9)


@pytest.mark.parametrize(
    "build",
    [
        lambda file: Monitor(CopiesInfo(taxi()), file),
        lambda file: VecMonitor(DummyVecEnv([taxi]), file),
        lambda file: VecMonitor(grid(), file),
        lambda file: Monitor(judged(taxi()), file),
    ],
)
def test_a_monitors_file_holds_the_tasks_returns(build, tmp_path):
    returns = []

    def note(local, _globals):
        ended = np.flatnonzero(local["dones"])
        returns.extend(local["infos"][env]["llmguide"]["task_return"] for env in ended)
        return True

    llmguide.A2C("MlpPolicy", build(str(tmp_path / "log")), seed=0).learn(128, note)
    assert len(returns) > 8
    rows = (tmp_path / "log.monitor.csv").read_text().splitlines()[2:]
    assert [float(row.split(",")[0]) for row in rows] == pytest.approx(returns, abs=1e-5)


@pytest.mark.parametrize(
    "around",
    [
        lambda env: env,
        lambda env: wrappers.TimeLimit(CopiesInfo(env), 5),
        lambda env: Monitor(CopiesInfo(env)),
        judged,
    ],
)
def test_sb3s_evaluation_gives_the_tasks_returns(around):
    def returns(env):
        env.reset(seed=0)
        torch.manual_seed(0)
        return evaluate_policy(model, env, 3, False, return_episode_rewards=True)[0]

    model = sb3.A2C("MlpPolicy", taxi(), seed=0)
    plain = taxi(None) if around is judged else around(taxi(None))
    assert returns(around(taxi())) == returns(plain)
    evaluation = EvalCallback(around(taxi()), n_eval_episodes=1, eval_freq=5, verbose=0)
    model.learn(5, evaluation)
    assert evaluation.best_mean_reward % 1 == 0


@pytest.mark.parametrize("planner", [None, "search"])
def test_a_run_in_a_roles_env_learns_from_the_role_and_logs_the_task(planner):
    paid = []
    watch = Hooks(step=lambda c: paid.extend(c.locals["rewards"][c.locals["dones"]]) or True)
    run = llmguide.train(judged, "a2c", 256, planner=planner, callback=watch)
    assert min(paid) > 5
    assert set(run.episodes.returns) <= {0, 1}
    assert run.episodes.successes == [bool(each) for each in run.episodes.returns]
    assert (run.evaluate(4)["return"] <= 1, run.settings["policy_invariant"]) == (True, False)


@pytest.mark.parametrize("learner", [llmguide.A2C, sb3.A2C])
def test_every_checkpoint_holds_gamma(learner, tmp_path):
    callbacks = [llmguide.RisingDiscount(), CheckpointCallback(10, str(tmp_path))]
    learner("MlpPolicy", grid(), n_steps=5).learn(60, callbacks)
    assert [sb3.A2C.load(file).gamma for file in tmp_path.iterdir()] == [0.99] * 3


def test_a_checkpoint_with_a_low_gamma_is_mended_or_refused(tmp_path):
    model = sb3.A2C("MlpPolicy", grid(), gamma=0.7)
    model.save(tmp_path / "unmarked")
    model.discount_rise = (0.99, 0.4, 0.7)
    model.save(tmp_path / "marked")
    loaded = llmguide.A2C.load(tmp_path / "marked", grid())
    assert (loaded.gamma, loaded.discount_risen) == (0.99, 0.4)
    with pytest.raises(InputError, match="middle of the discount's rise"):
        llmguide.A2C.load(tmp_path / "unmarked", grid()).learn(1)
    assert llmguide.A2C.load(tmp_path / "unmarked", grid(), gamma=0.99).learn(1).gamma == 0.99


@pytest.mark.parametrize("learner", [llmguide.A2C, sb3.A2C])
def test_the_short_discount_is_that_of_a_learner_whose_gamma_it_is(learner):
    """Time-outs included, whose bootstrap SB3 makes with `model.gamma`."""

    def advantages(gamma, start):
        model = learner("MlpPolicy", taxi(None), gamma=gamma, n_steps=30, seed=0)
        model.policy.value_net.bias.data.fill_(50)
        stop = Hooks(step=lambda c: c.num_timesteps <= 30)
        kept = Hooks(end=lambda c: found.append(c.model.rollout_buffer.advantages.copy()))
        model.learn(10**12, [llmguide.RisingDiscount(start, 10**12), stop, kept])
        return found[-1]

    found = []
    assert advantages(0.99, 0.6) == pytest.approx(advantages(0.6, 0.6), abs=1e-3)


@pytest.mark.parametrize("algo", ["ppo", "q"])
@pytest.mark.parametrize("compiled", [True, False])
def test_what_a_callback_keeps_stays_as_it_was(algo, compiled):
    kept = []

    def keep(callback):
        names = ("new_obs", "actions", "dones", *["obs_tensor", "values"] * (algo == "ppo"))
        kept.extend(
            (callback.locals[name], np.array(callback.locals[name].tolist())) for name in names
        )
        return len(kept) < 100

    llmguide.train(EMPTY, algo, 512, planner="search", compiled=compiled, callback=Hooks(step=keep))
    assert len(kept) >= 96
    assert all(np.array_equal(given.tolist(), copied) for given, copied in kept)


@pytest.mark.parametrize("build", [taxi, lambda: VecNormalize(VecMonitor(DummyVecEnv([taxi])))])
def test_a_callback_may_evaluate_in_the_training_env(build):
    env, seen = build(), []

    def note(local, _globals):
        own = local["infos"][0]["llmguide"]
        seen.append(local["rewards"][0] - own["reward"])
        return True

    evaluation = EvalCallback(env, eval_freq=20, n_eval_episodes=1, verbose=0)
    llmguide.A2C("MlpPolicy", env, n_steps=32, seed=0).learn(32, [note, evaluation])
    assert evaluation.last_mean_reward == round(evaluation.last_mean_reward) <= -12
    assert np.delete(seen, 20) == pytest.approx(0, abs=1e-5)


def test_a_wrapper_may_take_steps_in_its_reset():
    class StartsLate(gym.Wrapper):
        def reset(self, **arguments):
            info = self.env.reset(**arguments)[1]
            return self.env.step(0)[0], info

    seen = first_envs_steps(llmguide.A2C("MlpPolicy", StartsLate(taxi()), n_steps=32, seed=0))
    assert sum(done for _, done, _ in seen) == 64 // 11


def test_a_roles_reward_is_paid_for_each_step_of_a_repeated_action():
    class Pays(RewardedEnv):
        def _begin(self, events):
            pass

        def _pay(self, before, events, over):
            return 1.0, {}

    paying = Pays(gym.make("MountainCar-v0"), judged().role)
    env = wrappers.MaxAndSkipObservation(paying, 4)
    seen = first_envs_steps(llmguide.A2C("MlpPolicy", env, n_steps=8, seed=0), 8)
    assert [reward for reward, *_ in seen] == [4 * 7] * 8
