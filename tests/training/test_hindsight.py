"""A transition that hindsight replay relabels has the shaping and the ending of its new goal."""

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.envs import BitFlippingEnv
from stable_baselines3.common.vec_env import SubprocVecEnv, VecNormalize

import llmguide
from llmguide import DQN, SAC, InputError, wrap
from llmguide.abstractions import FromFunctions
from tests.support.goal_line import Line, TellingLine, check_batch, columns, places, route


def shaped(env=None, abstraction=places, planner="search", **options):
    return wrap(env or Line(), planner, abstraction=abstraction, **options)


def filled(env, learner=DQN, **settings):
    settings = {"buffer_size": 1000, "learning_starts": 180, "seed": 0, **settings}
    model = learner("MultiInputPolicy", env, replay_buffer_class=HerReplayBuffer, **settings)
    return model.learn(200)


def bits():
    return BitFlippingEnv(6, max_steps=6)


def test_it_learns_and_logs_the_tasks_returns():
    wrong = FromFunctions(
        lambda obs: frozenset(np.flatnonzero(obs["achieved_goal"] != obs["desired_goal"]).tolist()),
        lambda wrong: {f"flip {bit}": wrong ^ {bit} for bit in range(6)},
        lambda wrong: not wrong,
        goal_reward=0,
        step_reward=-1,
    )
    run = llmguide.train(bits, "dqn", 2000, planner="search", abstraction=wrong, her=True, n_envs=1)
    assert run.evaluate(30, deterministic=True)["success"] >= 0.9
    logged = list(run.model.ep_info_buffer)
    won = run.episodes.successes[-len(logged) :]
    assert [each["r"] + each["l"] for each in logged] == won  # Each step costs 1, but a last one.
    assert run.planning.episodes == len(run.episodes) + 1


@pytest.mark.parametrize("ends", [True, False])
@pytest.mark.parametrize("kind", [Line, TellingLine])
@pytest.mark.parametrize("learner", [DQN, SAC])
def test_each_row_has_the_shaping_and_the_ending_of_its_goal(learner, kind, ends):
    buffer = filled(shaped(kind(learner is SAC, ends)), learner).replay_buffer
    check_batch(batch := buffer.sample(500), ends=ends)
    assert 0 in columns(batch)[2]  # No real goal is the pit.
    assert set(buffer.rewards.ravel()) == {0, 1}


class EndAtGoal(gym.Wrapper):
    def step(self, action):
        obs, reward, terminated, truncated, info = self.env.step(action)
        return obs, reward, terminated or info["is_success"], truncated, info


def test_a_wrapper_that_ends_episodes_at_the_goal_ends_relabelled_ones():
    check_batch(filled(shaped(EndAtGoal(TellingLine(ends=False)))).replay_buffer.sample(500))


@pytest.mark.parametrize("planner", ["search", None])
def test_train_relabels_in_the_same_way(planner):
    run = llmguide.train(Line, "dqn", 320, planner=planner, abstraction=places, her=True, n_envs=3)
    check_batch(run.model.replay_buffer.sample(500), weight=bool(planner))


def test_under_a_normaliser_and_after_a_load(tmp_path):
    scaler = VecNormalize(make_vec_env(shaped, 2))
    model = filled(scaler, replay_buffer_kwargs={"goal_selection_strategy": "episode"})
    check_batch(model.replay_buffer.sample(500, scaler), scaler=scaler)
    model.save(tmp_path / "model")
    model.save_replay_buffer(tmp_path / "buffer")
    again = DQN.load(tmp_path / "model")
    again.set_env(make_vec_env(lambda: shaped(abstraction=route(goal_reward=2)), 2))
    assert again.replay_buffer.goal_selection_strategy.name == "EPISODE"
    again.load_replay_buffer(tmp_path / "buffer", truncate_last_traj=False)
    check_batch(again.learn(32).replay_buffer.sample(500), weight=2)


def test_new_goals_ask_no_planner_and_count_as_no_episode():
    search, asked = llmguide.make_planner("search"), []

    class Counting:
        def plan(self, problem):
            asked.append(problem)
            return search.plan(problem)

    model = filled(env := shaped(planner=Counting()))
    model.replay_buffer.sample(500)
    assert len(asked) == env.planning.episodes == model._episode_num + 1
    assert env.planning.sources.total() == len(asked)


def test_in_worker_processes_too():
    venv = SubprocVecEnv([shaped] * 2, start_method="fork")
    try:
        with pytest.raises(InputError, match=r"Use llmguide\.SAC or llmguide\.DQN"):
            filled(venv, sb3.DQN)
        check_batch(filled(venv).replay_buffer.sample(500))
    finally:
        venv.close()


def test_the_stock_buffer_is_refused_only_where_it_would_mix_rewards():
    with pytest.raises(InputError, match=r"HerReplayBuffer would mix.*Use llmguide\.SAC"):
        filled(env := shaped(Line(continuous=True)), sb3.SAC)
    assert env.get_wrapper_attr("compute_reward")(np.ones(1), np.ones(1), {}) == 1
    assert filled(shaped(planner=None), sb3.DQN)._n_updates > 0
    assert filled(shaped(shaping="none"), sb3.DQN)._n_updates > 0


def halved(env):
    return gym.wrappers.TransformObservation(
        env, lambda obs: {key: part / 2 for key, part in obs.items()}, env.observation_space
    )


def goal_from_the_simulator():
    line = Line()
    return shaped(line, route(lambda obs: (int(obs["achieved_goal"][0]), int(line.goal))))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: shaped(shaping="medic"), "a bonus such as MEDIC's"),
        (lambda: shaped(subgoal_obs=True), "subgoal_obs shows the plan for the old one"),
        (lambda: halved(shaped()), "a wrapper outside the shaping adds or changes the goals"),
        (goal_from_the_simulator, "the abstraction reads the env itself"),
        (
            lambda: shaped(abstraction=route(lambda obs: (int(obs["achieved_goal"][0]), 3))),
            "the abstraction is the same for any goal",
        ),
        (lambda: gym.wrappers.FilterObservation(shaped(), ["observation"]), "needs a goal env"),
    ],
)
def test_what_cannot_be_shaped_for_a_new_goal_is_refused(build, message):
    with pytest.raises(InputError, match=message):
        filled(build())
