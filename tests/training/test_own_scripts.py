"""Stock SB3 on our envs: the rising discount, its refusals, and what gets logged."""

import warnings

import gymnasium as gym
import pytest
from gymnasium.wrappers import ClipReward, FlattenObservation, RecordEpisodeStatistics, TimeLimit
from minigrid.wrappers import ImgObsWrapper
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecMonitor, VecNormalize

import llmguide
from llmguide import RisingDiscount
from tests.training.fast.support import Hooks

EMPTY = "MiniGrid-Empty-5x5-v0"


def wrapped(inner=lambda env: env):
    env = llmguide.wrap(inner(gym.make(EMPTY, max_steps=20)), "search")
    return FlattenObservation(ImgObsWrapper(env))


def made():
    return llmguide.make(lambda: gym.make(EMPTY, max_steps=20), planner="search")


def compiled():
    return llmguide.make_vec(lambda: gym.make(EMPTY, max_steps=20), 2, planner="search", seed=0)


def discounts(model, steps, callback, **options):
    seen = []
    watch = Hooks(end=lambda c: seen.append((c.model.gamma, c.model.rollout_buffer.gamma)))
    model.learn(steps, [callback, watch], **options)
    assert {own for own, _ in seen} == {0.99}
    return [buffers for _, buffers in seen]


@pytest.mark.parametrize("steps", [1, 10, 15, 95, 400])
def test_the_discount_reaches_gamma_within_every_run(steps):
    seen = discounts(A2C("MlpPolicy", compiled()), steps, RisingDiscount())
    assert seen == sorted(seen)
    assert seen[-1] == 0.99
    assert seen[0] == pytest.approx(0.5 + 0.49 * min(10 / (0.8 * steps), 1))


def test_the_rise_takes_its_steps_and_is_not_repeated():
    model, callback = A2C("MlpPolicy", compiled()), RisingDiscount(0.59, steps=40)
    assert discounts(model, 60, callback) == pytest.approx([0.69, 0.79, 0.89, 0.99, 0.99, 0.99])
    assert discounts(model, 20, callback) == [0.99, 0.99]


@pytest.mark.parametrize(
    ("build", "gamma", "message"),
    [
        (made, 0.9, "gamma is 0.9, but the env is shaped with gamma=0.99"),
        (compiled, 0.999, "same gamma"),
        (lambda: VecNormalize(compiled()), 0.99, "norm_reward=False"),
        (lambda: VecNormalize(DummyVecEnv([wrapped])), 0.99, "norm_reward=False"),
        (lambda: SubprocVecEnv([lambda: ClipReward(wrapped(), 0, 1)], "fork"), 0.99, "outside"),
        (lambda: ClipReward(wrapped(), 0, 1), 0.99, "ClipReward"),
    ],
)
def test_a_set_up_that_spoils_the_shaping_is_refused(build, gamma, message):
    with pytest.raises(llmguide.InputError, match=message):
        A2C("MlpPolicy", build(), gamma=gamma).learn(10, RisingDiscount())


@pytest.mark.parametrize(
    "build",
    [
        made,
        lambda: VecNormalize(compiled(), norm_reward=False),
        lambda: wrapped(lambda env: ClipReward(env, 0, 1)),
    ],
)
def test_sound_set_ups_draw_no_warning(build):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        A2C("MlpPolicy", build(), device="cpu").learn(10, RisingDiscount())
    assert not [each for each in caught if each.category is UserWarning]


@pytest.mark.filterwarnings("ignore:The environment is already wrapped")
@pytest.mark.parametrize(
    "build",
    [
        wrapped,
        made,
        compiled,
        lambda: wrapped(Monitor),
        lambda: Monitor(made()),
        lambda: VecMonitor(DummyVecEnv([wrapped])),
        lambda: VecMonitor(SubprocVecEnv([wrapped], start_method="fork")),
        lambda: VecMonitor(VecNormalize(compiled())),
        lambda: DummyVecEnv([lambda: RecordEpisodeStatistics(wrapped())]),
    ],
)
def test_logged_returns_are_the_tasks_own_whatever_the_order(build):
    model = PPO("MlpPolicy", build(), n_steps=400, batch_size=100, n_epochs=1, seed=0).learn(400)
    model.env.close()
    assert len(model.ep_info_buffer) >= 20
    for episode in model.ep_info_buffer:
        won = pytest.approx(1 - 0.9 * episode["l"] / 20, abs=1e-6)
        assert episode["r"] == won or (episode["r"], episode["l"]) == (0, 20)


def test_an_outer_time_limit_logs_the_tasks_return_too():
    env = Monitor(llmguide.Slip(TimeLimit(wrapped(), 3), 0.1))
    env.reset(seed=0)
    steps = [env.step(2) for _ in range(3)]
    assert sum(step[1] for step in steps) > 0 == steps[-1][4]["episode"]["r"]


@pytest.mark.parametrize("build", [made, compiled])
def test_evaluate_policy_reports_the_tasks_return(build):
    model = A2C("MlpPolicy", build(), seed=0)
    returns, lengths = evaluate_policy(model, build(), 10, False, return_episode_rewards=True)
    for total, length in zip(returns, lengths, strict=True):
        assert total == pytest.approx(1 - 0.9 * length / 20, abs=1e-6) or (total, length) == (0, 20)


def test_monitor_files(tmp_path):
    inside = wrapped(lambda env: Monitor(env, str(tmp_path / "inside")))
    with pytest.raises(llmguide.InputError, match="file would hold shaped returns"):
        A2C("MlpPolicy", Monitor(inside, str(tmp_path / "outside"))).learn(10, RisingDiscount())
