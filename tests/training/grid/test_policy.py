"""`GridMemoryPolicy`, and its compiled engine against sb3-contrib's own update."""

import base64
import json
import zipfile

import gymnasium as gym
import numpy as np
import pytest
import sb3_contrib
import torch
from minigrid.wrappers import ImgObsWrapper
from stable_baselines3.common.vec_env import VecNormalize

import llmguide
from llmguide import InputError
from llmguide.training.grid.policy import GridMemoryPolicy
from llmguide.training.imitation import Imitation
from tests.support.workers import in_this_process
from tests.training.fast.support import Hooks, assert_same_state

LEVEL = "BabyAI-PickupLoc-v0"
SHORT = {"planner": "search", "held_out": 0, "n_envs": 2}


def timed():
    return gym.make(LEVEL, max_steps=9).unwrapped


def test_a_saved_model_follows_missions_with_places_in_the_plain_env(tmp_path):
    run = llmguide.train(
        LEVEL, "recurrent_ppo", 40_000, planner="search", levels=1500, out=tmp_path
    )
    assert (run.settings["policy"], run.model.path) == ("memory", "compiled")
    assert run.evaluate(40)["success"] > 0.85
    saved = json.loads(zipfile.ZipFile(tmp_path / "model.zip").read("data"))["policy_class"]
    assert b"llmguide.training.grid.policy" in base64.b64decode(saved[":serialized:"])

    model = sb3_contrib.RecurrentPPO.load(tmp_path / "model.zip")
    env, won = llmguide.make(LEVEL, planner=None), 0
    for seed in range(20):
        obs, state, ended = env.reset(seed=seed)[0], None, False
        while not ended:
            action, state = model.predict(obs, state)
            obs, reward, terminated, truncated, _ = env.step(action)
            ended = terminated or truncated
        won += reward > 0
    assert won >= 17


@pytest.mark.parametrize(
    "network", [{}, {"notes": False, "net_arch": [], "activation_fn": torch.nn.Tanh}], ids=str
)
def test_the_engine_acts_and_learns_as_autograd_does(network, monkeypatch):
    """One minibatch holds the whole rollout, in which episodes end by both causes."""

    def trained(handed_over):
        venv = llmguide.make_vec(timed, 6, planner="search", seed=0, held_out=0, max_unplanned=1)
        sizes = {"n_steps": 16, "batch_size": 96, "n_epochs": 2, "adapt": False, "seed": 0}
        own = {"width": 24, "memory_size": 10, **network}
        model = llmguide.RecurrentPPO(GridMemoryPolicy, venv, policy_kwargs=own, **sizes)
        torch.nn.init.normal_(model.policy.value_net.weight)
        # Whoever reads the observations may change them, so sb3-contrib then makes the update.
        reader = Hooks(
            start=lambda _: model.set_random_seed(1),  # Only the engine draws its minibatches.
            end=lambda _: handed_over and model.rollout_buffer.observations,
        )
        model.learn(192, [Imitation(2, 400, venv), reader])
        assert model.rollout_buffer.untouched != handed_over
        assert model.rollout_buffer.episode_starts.any()
        return model

    monkeypatch.setattr(np.random, "randint", lambda *_, **__: 0)  # Where sb3-contrib cuts it.
    assert_same_state(trained(False), trained(True), 2e-3)


def test_a_time_out_is_valued_with_the_memory_of_its_own_episode():
    def rewards(stock):
        venv = llmguide.make_vec(timed, 3, planner=None, seed=0, held_out=0)
        model = llmguide.RecurrentPPO(GridMemoryPolicy, venv, n_steps=16, batch_size=48, seed=0)
        torch.nn.init.normal_(model.policy.value_net.weight)
        model.policy.action_net.bias.data[0] = 50  # It only turns, on either path.
        if stock:
            model.policy.gru.register_forward_hook(lambda *_: None)
        assert model.path == ("stock" if stock else "compiled")
        return model.learn(48).rollout_buffer.rewards

    found = rewards(False)
    assert np.count_nonzero(found) == 3
    np.testing.assert_allclose(found, rewards(True), rtol=1e-3)


@pytest.mark.parametrize(
    ("env", "options", "has_it"),
    [
        (LEVEL, {"planner": None}, True),
        (LEVEL, {"subgoal_obs": True, "compiled": False}, True),
        (lambda: gym.make("MiniGrid-MemoryS7-v0", agent_view_size=3), {"planner": None}, True),
        (LEVEL, {"policy": "mlp", "imitation": 1}, False),
        (
            LEVEL,
            {"settings": {"n_steps": 4, "batch_size": 8, "policy_kwargs": {"lstm_hidden_size": 4}}},
            False,
        ),
        (LEVEL, {"wrapper": gym.wrappers.NormalizeObservation}, False),
        (LEVEL, {"settings": {"n_steps": 15, "batch_size": 7}}, True),
        (LEVEL, {"view": "full"}, False),
        (LEVEL, {"frames": 2}, False),
        (lambda: ImgObsWrapper(gym.make(LEVEL)), {}, False),
    ],
)
def test_train_gives_it_to_every_arm_whose_observations_it_can_read(env, options, has_it):
    settings = {"n_steps": 4, "batch_size": 8, "n_epochs": 1}
    run = llmguide.train(env, "recurrent_ppo", 8, **SHORT | {"settings": settings} | options)
    assert isinstance(run.model.policy, GridMemoryPolicy) == has_it


def test_a_study_trains_it_and_loads_it(tmp_path):
    arms = {"unguided": {"planner": "none"}, "taught": {"planner": "search", "imitation": 1}}
    sizes = {"seeds": 1, "steps": 1024, "evaluations": 1, "eval_episodes": 2, "held_out": 0}
    with in_this_process():
        llmguide.study({"envs": LEVEL, "algos": "recurrent_ppo", "arms": arms, **sizes}, tmp_path)
    for arm in arms:
        assert isinstance(llmguide.load(tmp_path, arm=arm).model.policy, GridMemoryPolicy)
    page = (tmp_path / "report.html").read_text()
    assert page.count("is trained to imitate the plan") == page.count("imitated the plans") == 1


def test_it_refuses_what_it_cannot_read():
    venv = llmguide.make_vec(LEVEL, 2, planner=None, held_out=0)
    with pytest.raises(InputError, match="norm_obs=False"):
        llmguide.RecurrentPPO(GridMemoryPolicy, VecNormalize(venv)).learn(1)
    with pytest.raises(InputError, match="takes no lstm_hidden_size"):
        llmguide.RecurrentPPO(GridMemoryPolicy, venv, policy_kwargs={"lstm_hidden_size": 4})
    with pytest.raises(InputError, match="GridMemoryPolicy needs a grid level"):
        llmguide.RecurrentPPO(GridMemoryPolicy, llmguide.make("Taxi-v4", planner=None))
