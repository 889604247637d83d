"""Recurrent PPO, and what it shares with maskable PPO: the shaping, the discount and the files."""

import base64
import json
import zipfile

import numpy as np
import pytest
import sb3_contrib
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

import llmguide
from llmguide import InputError
from llmguide.abstractions import FromFunctions
from llmguide.roles.tasks import TMaze

# It does not know which arm pays, so it counts on less than a guess would earn.
ONWARDS = FromFunctions(
    int, lambda sight: {"go on": max(sight + 1, 2)}, (4).__eq__, goal_reward=0.25
)


class Maze(TMaze):
    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012
    render_mode = "rgb_array"

    def __init__(self):
        super().__init__(2)

    def render(self):
        return np.zeros((8, 8, 3), np.uint8)


@pytest.fixture(scope="module")
def run():
    return llmguide.train(Maze, "recurrent_ppo", 6000, planner="search", abstraction=ONWARDS)


def test_it_learns_a_task_where_no_memory_wins_half_the_time(run):
    assert run.evaluate(100)["success"] > 0.9
    assert run.evaluate(20, deterministic=True) == {"return": 1, "success": 1}
    assert {*run.episodes.returns} == {0, 1}
    assert [each["r"] for each in run.model.ep_info_buffer] == run.episodes.returns[-100:]


def test_a_recording_keeps_the_state_within_each_episode(run):
    env = llmguide.make(Maze, planner=None)
    assert sum(llmguide.record(env, run.model, episodes=10).returns) >= 9


def test_the_stock_class_loads_it_and_remembers_with_no_planner(run, tmp_path):
    run.save(tmp_path)
    model, env = (
        sb3_contrib.RecurrentPPO.load(tmp_path / "model.zip"),
        llmguide.make(Maze, planner=None),
    )
    for seed in range(6):
        obs, state, ended = env.reset(seed=seed)[0], None, False
        while not ended:
            action, state = model.predict(obs, state, deterministic=True)
            obs, reward, terminated, truncated, _ = env.step(action)
            ended = terminated or truncated
        assert reward == 1
    assert "sb3-contrib" in json.loads((tmp_path / "run.json").read_text())["versions"]


def test_on_a_grid_its_choice_depends_on_the_mission_and_on_what_it_saw():
    level = "BabyAI-GoToLocal-v0"
    model = llmguide.train(
        level, "recurrent_ppo", 1, planner="search", settings={"n_steps": 8}
    ).model
    env = llmguide.make(level, planner=None)
    env.reset(seed=0)
    seen = env.unwrapped.gen_obs()
    go, take = (
        env.observation(seen | {"mission": f"{verb} the red ball"}) for verb in ("go to", "pick up")
    )
    first, other = (model.predict(obs)[1] for obs in (go, take))
    assert not np.allclose(first[0], other[0])
    assert not np.allclose(model.predict(go, first)[1][0], model.predict(go, other)[1][0])


class Targets(BaseCallback):
    """Works out each advantage of the first rollout from the env's own figures."""

    def _on_training_start(self):
        self.rewards, self.cut = [], 0
        self.phi = [
            each["llmguide"]["potential"] for each in self.training_env.unwrapped.reset_infos
        ]
        self.discount = None

    def value(self, obs, envs):
        policy, memory = self.model.policy, ()
        if "lstm_states" in self.locals:
            state = tuple(part[:, envs] for part in self.locals["lstm_states"].vf)
            memory = state, torch.zeros(len(envs))
        with torch.no_grad():
            return policy.predict_values(policy.obs_to_tensor(obs)[0], *memory).numpy().ravel()

    def _on_step(self):
        self.discount, row = self.model.rollout_buffer.gamma, []
        for env, info in enumerate(self.locals["infos"]):
            own = info["llmguide"]
            row.append(own["task_reward"] + self.model.gamma * own["potential"] - self.phi[env])
            if info["TimeLimit.truncated"]:
                row[-1] += self.discount * self.value(info["terminal_observation"], [env]).item()
                own, self.cut = (
                    self.training_env.unwrapped.reset_infos[env]["llmguide"],
                    self.cut + 1,
                )
            self.phi[env] = own["potential"]
        self.rewards.append(row)
        return len(self.rewards) <= self.model.n_steps

    def _on_rollout_end(self):
        buffer, gamma = self.model.rollout_buffer, self.discount
        ahead, going = self.value(self.locals["new_obs"], [0, 1]), ~self.locals["dones"]
        self.expected, self.found = np.zeros_like(buffer.rewards), buffer.advantages.copy()
        for step in reversed(range(buffer.buffer_size)):
            self.expected[step] = self.rewards[step] + gamma * going * ahead - buffer.values[step]
            ahead = buffer.values[step] + buffer.gae_lambda * self.expected[step]
            going = 1 - buffer.episode_starts[step]


def taxis(**guidance):
    return make_vec_env(
        "Taxi-v4",
        2,
        env_kwargs={"max_episode_steps": 5},
        wrapper_class=llmguide.wrap,
        wrapper_kwargs={"planner": "search", **guidance},
    )


@pytest.mark.parametrize("home", [llmguide, sb3_contrib])
@pytest.mark.parametrize("name", ["RecurrentPPO", "MaskablePPO"])
def test_advantages_have_the_shaping_and_the_short_discount_at_time_outs_too(home, name):
    venv, policy = taxis(), "MlpLstmPolicy" if name == "RecurrentPPO" else "MlpPolicy"
    if home is llmguide:  # It shapes with its own γ, and past a normaliser of rewards.
        venv = VecNormalize(taxis(gamma=0.9), norm_obs=False)
    model = getattr(home, name)(
        policy, venv, gamma=0.99, n_steps=8, batch_size=16, n_epochs=1, seed=0
    )
    torch.nn.init.normal_(model.policy.value_net.weight, std=5)
    model.learn(10_000, [llmguide.RisingDiscount(), targets := Targets()])
    assert (targets.cut, targets.discount < 0.9, model.gamma) == (2, True, 0.99)
    np.testing.assert_allclose(targets.found, targets.expected, atol=1e-3)


@pytest.mark.parametrize("algo", ["recurrent_ppo", "maskable_ppo"])
def test_a_saved_model_names_nothing_of_llmguide_and_learns_on(algo, tmp_path):
    small = {"n_envs": 2, "settings": {"n_steps": 8, "batch_size": 8}}
    run = llmguide.train("Taxi-v4", algo, 16, planner="search", out=tmp_path, **small)
    saved = json.loads(zipfile.ZipFile(tmp_path / "model.zip").read("data"))
    pickles = (each[":serialized:"] for each in saved.values() if ":serialized:" in str(each))
    assert not any(b"llmguide" in base64.b64decode(each) for each in pickles)
    model = type(run.model).load(
        tmp_path / "model.zip", llmguide.make_vec("Taxi-v4", 2, planner="search")
    )
    assert model.learn(16, reset_num_timesteps=False).num_timesteps == 32
    assert model.gamma == model.rollout_buffer.gamma == 0.99
    with pytest.raises(InputError, match="imitation needs a planner, and a compiled env"):
        llmguide.train("Taxi-v4", algo, planner="search", imitation=1)
