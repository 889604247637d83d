"""Spaces and numbers that SB3's learners cannot take."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete
from gymnasium.wrappers import TransformAction, TransformObservation, TransformReward
from minigrid.wrappers import ImgObsWrapper

import llmguide
from llmguide import InputError, LLMGuideError
from tests.support.corridor import Corridor
from tests.support.levels import DOORKEY

SMALL = {"planner": "search", "n_envs": 2, "settings": {"n_steps": 8}}


def shown_as(space, show):
    return lambda: TransformObservation(gym.wrappers.TimeLimit(Corridor(), 9), show, space)


def pictures(shape):
    return shown_as(Box(0, 255, shape, np.uint8), lambda cell: np.full(shape, cell, np.uint8))


def signed():
    return TransformAction(Corridor(), {-1: 0, 0: 1}.__getitem__, Discrete(2, start=-1))


def test_actions_with_a_start_are_refused_with_a_fix_that_works():
    several = TransformAction(Corridor(), sum, MultiDiscrete([2, 2], start=[0, -1]))
    with pytest.raises(InputError, match=r"start at \[0, -1\]"):
        llmguide.A2C("MlpPolicy", llmguide.wrap(several, None))
    with pytest.raises(InputError, match=r"action \+ -1, Discrete\(2\)\)"):
        llmguide.train(signed, "ppo", 16, planner="search")
    mended = TransformAction(signed(), lambda action: action + -1, Discrete(2))
    assert llmguide.train(lambda: mended, "a2c", 16, **SMALL | {"n_envs": 1}).complete


@pytest.mark.parametrize("shaping", ["dense", "medic"])
def test_tabular_q_acts_in_a_space_with_a_start(shaping):
    def build():
        return TransformObservation(
            gym.wrappers.TimeLimit(signed(), 20), lambda cell: cell - 3, Discrete(6, start=-3)
        )

    run = llmguide.train(build, "q", 600, planner="search", n_envs=2, slip=0.1, shaping=shaping)
    env, result = llmguide.make(build, planner=None), run.evaluate(3)
    action = run.model.predict(env.reset()[0])[0]
    assert env.step(action)[0].argmax() == {-1: 0, 0: 2}[action]
    assert shaping == "medic" or (result["return"], action) == (1, 0)


def test_observations_with_a_start_train_once_they_are_flat():
    build = shown_as(Dict(cell=Discrete(6, start=20)), lambda cell: {"cell": cell + 20})
    with pytest.raises(InputError, match="'cell' has the start 20"):
        llmguide.PPO("MultiInputPolicy", llmguide.wrap(build(), "search"))
    assert llmguide.train(build, "a2c", 16, **SMALL).complete


def test_raw_minigrid_is_refused_and_its_image_needs_the_mlp():
    env = llmguide.wrap(gym.make(DOORKEY), "search")
    for given in (env, DOORKEY):
        with pytest.raises(InputError, match=r"'mission'.*llmguide\.make"):
            llmguide.PPO("MultiInputPolicy", given)
    with pytest.raises(InputError, match="too small"):
        llmguide.A2C("CnnPolicy", ImgObsWrapper(env))
    assert llmguide.A2C("MlpPolicy", ImgObsWrapper(env), n_steps=8).learn(8).num_timesteps == 8


@pytest.mark.parametrize(
    ("shape", "policy"),
    [
        ((35, 40, 3), "mlp"),
        ((3, 8, 8), "mlp"),
        ((4, 4, 1), "mlp"),
        ((8, 8), "mlp"),
        ((36, 36, 1), "cnn"),
        ((1, 36, 36), "cnn"),
    ],
)
def test_an_image_of_any_size_trains_and_is_evaluated(shape, policy):
    run = llmguide.train(pictures(shape), "a2c", 32, **SMALL, subgoal_obs=shape[-1] == 1)
    assert (run.complete, run.settings["policy"]) == (True, policy)
    assert 0 <= run.evaluate(2)["return"] <= 1


def test_a_cnn_is_refused_for_a_small_image_alone_or_in_a_dict():
    with pytest.raises(InputError, match=r"Images of shape .* too small"):
        llmguide.train(pictures((8, 8, 3)), "a2c", 16, **SMALL, policy="cnn")
    image = Box(0, 255, (8, 8, 3), np.uint8)
    build = shown_as(Dict(view=image), lambda cell: {"view": image.low})
    with pytest.raises(InputError, match="too small"):
        llmguide.PPO("MultiInputPolicy", llmguide.wrap(build(), "search"))
    assert llmguide.train(build, "a2c", 16, **SMALL).complete


def broken(value):
    return shown_as(
        Box(-np.inf, np.inf, (1,)), lambda cell: np.float32([1 if cell == 1 else value])
    )


@pytest.mark.parametrize("algo", ["ppo", "a2c", "q"])
def test_train_stops_at_a_number_that_is_not_finite(algo):
    with pytest.raises(InputError, match="reward inf"):
        llmguide.train(lambda: TransformReward(Corridor(), lambda _: np.inf), algo, 8, planner=None)
    with pytest.raises(InputError, match="observation that is NaN"):
        llmguide.train(broken(np.nan), algo, 8, planner=None)


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("continuous", [False, True])
def test_so_does_a_model_in_a_users_script_even_in_its_last_rollout(value, continuous):
    env = broken(value)()
    if continuous:
        env = TransformAction(env, lambda action: int(action[0] > 0), Box(-1, 1, (1,)))
    with pytest.raises(LLMGuideError, match="observation"):
        llmguide.A2C("MlpPolicy", llmguide.wrap(env, "search"), n_steps=8, seed=0).learn(8)


@pytest.mark.filterwarnings("ignore")
def test_a_model_stops_at_a_nan_reward_from_an_env_with_no_guidance():
    with pytest.raises(InputError, match="a reward that is NaN"):
        llmguide.A2C("MlpPolicy", TransformReward(Corridor(), lambda _: np.nan)).learn(8)
