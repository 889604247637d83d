"""A toy family, defined here alone, goes through the whole flow."""

import json
from typing import ClassVar

import gymnasium as gym
import numpy as np
import pytest

import llmguide
from llmguide import InputError, registry
from llmguide.core import GoalTest, Potential, Violation, Wording
from llmguide.envs.plain import PlainVecEnv
from llmguide.family import Family
from llmguide.shaping.potentials import SIGNAL_SIZE

TOP = 12


class Ladder(gym.Env):
    """Action 1 climbs, and any other falls to the ground. Random play never gets to the top."""

    metadata: ClassVar = {"render_modes": ["rgb_array"], "render_fps": 4}
    action_space, observation_space = gym.spaces.Discrete(3), gym.spaces.Discrete(TOP + 1)
    up = 1

    def __init__(self, render_mode=None):
        self.render_mode = render_mode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.rung = self.time = 0
        return 0, {}

    def step(self, action):
        self.rung, self.time = self.rung + 1 if action == self.up else 0, self.time + 1
        won = self.rung == TOP
        return self.rung, float(won), won, self.time == 40, {}

    def render(self):
        return np.full((36, 36, 3), 20 * self.rung, np.uint8)


class Climb:
    initial, fingerprint, level, wording = 0, "ladder", "subgoals", Wording("Climb to the top.")

    def actions(self, state):
        return ["climb"]

    def apply(self, state, action):
        return state + 1 if action == "climb" else Violation("you can only climb")

    def is_goal(self, state):
        return state == TOP

    def describe(self, state):
        return f"You are on rung {state}."

    def read(self, state, text):
        return text

    def in_actions(self):
        return self

    def refine(self, plan):
        return [1] * len(plan.steps)


class RungReader:
    family = "ladder"

    def __init__(self, env):
        self.env = env

    def ground(self, obs=None):
        return Climb()

    def observe(self, obs=None):
        return self.env.rung


class Height(Potential):
    family = "ladder"

    def measure(self, state):
        return state / TOP, "climb"

    def signal(self, state):
        return np.full(SIGNAL_SIZE, state / TOP, np.float32)

    def landscape(self):
        return np.linspace(0, 1, TOP)[None]


class LadderVecEnv(PlainVecEnv):
    pass


class AtTheTop(GoalTest):
    source = "the ladder's top"

    def reached(self, obs, terminated):
        return obs == TOP


class LadderFamily(Family):
    name = "ladder"

    def claims(self, env):
        return isinstance(env.unwrapped, Ladder)

    def abstraction(self, env):
        return RungReader(env.unwrapped)

    def potential(self, abstraction, problem, plan, options):
        return Height()

    def hidden_state(self, abstraction, shaping):
        return ["the rung"]

    def encoder(self, env, options):
        space = gym.spaces.Box(0, 1, (1,), np.float32)
        return gym.wrappers.TransformObservation(env, lambda n: np.float32([n / TOP]), space)

    def why_not_compiled(self, env, options):
        return "" if options.compiled else "nobody asked"

    def vector_env(self, env, options, guide):
        return LadderVecEnv([lambda: llmguide.make(Ladder, planner=guide)] * options.n_envs)

    def goal_test(self, env):
        return AtTheTop()


registry.FAMILIES["ladder"] = LadderFamily


def test_it_is_wrapped():
    env = llmguide.wrap(Ladder(), "search", 0.9, subgoal_obs=True)
    assert env.reset(seed=0)[1]["llmguide"]["plan"] == ("climb",) * TOP
    obs, reward, *_ = env.step(1)
    assert (reward, obs["subgoal"][0]) == pytest.approx((0.9 / TOP, 1 / TOP))
    with pytest.raises(InputError, match=r"'medic' is for .*grid levels"):
        llmguide.wrap(Ladder(), "search", shaping="medic")


def test_its_goal_test_decides_success():
    unpaid = llmguide.wrap(gym.wrappers.TransformReward(Ladder(), lambda _: 0.0), None)
    unpaid.reset(seed=0)
    assert [unpaid.step(1)[4]["llmguide"]["success"] for _ in range(TOP)][-2:] == [False, True]


def test_it_is_trained_with_its_encoder_and_its_vector_env():
    guided, unguided = (
        llmguide.train(Ladder, "ppo", 5000, planner=planner, compiled=True)
        for planner in ("search", None)
    )
    assert type(guided.model.get_env()) is LadderVecEnv
    assert guided.model.observation_space.shape == (1,)
    assert guided.evaluate(10)["success"] > 0.8 > 0.2 > unguided.evaluate(10)["success"]


def test_it_is_studied(tmp_path):
    arms = {"unguided": {"planner": "none"}, "guided": {"planner": "search"}}
    study = {"envs": "tests.seams.test_family:Ladder", "seeds": 1, "steps": 5000, "arms": arms}
    study |= {"evaluations": 1, "eval_episodes": 10}
    unguided, guided = llmguide.study(study, tmp_path, workers=1).groups.values()
    assert guided.finals("success")[0] > 0.8 > 0.2 > unguided.finals("success")[0]
    assert "the rung" in json.dumps(guided.runs[0]["hidden_state"])


def test_it_is_audited():
    sound = llmguide.audit(Ladder(), steps=200)
    assert (sound.findings, sound.plans_carried_out) == ((), 3)
    rebuilt = Ladder()
    rebuilt.up = 2
    assert [each.kind for each in llmguide.audit(rebuilt, steps=200).findings] == ["plan"]


def test_it_is_drawn():
    env = llmguide.wrap(Ladder("rgb_array"), "search")
    recording = llmguide.record(env, lambda obs: 1)
    assert (recording.returns, recording.gif[:3]) == ((1.0,), b"GIF")
    assert "data:image/png" in env.potential._repr_html_()
    assert "You are on rung 0" in env.last_plan._repr_html_()
