"""Maskable PPO, with an env's own masks and with those of its abstraction."""

import json

import gymnasium as gym
import numpy as np
import pytest
import sb3_contrib
from gymnasium.spaces import Discrete, MultiBinary, MultiDiscrete
from gymnasium.wrappers import TransformAction
from sb3_contrib.common.maskable.evaluation import evaluate_policy
from sb3_contrib.common.wrappers import ActionMasker
from stable_baselines3.common.vec_env import DummyVecEnv
from typer.testing import CliRunner

import llmguide
from llmguide import InputError
from llmguide.abstractions import FromFunctions, FromRollouts
from llmguide.cli import app
from tests.support.switches import Works
from tests.support.workers import in_this_process

SMALL = {"n_steps": 8, "batch_size": 8, "n_epochs": 1}
WAYS = r'action_masks\(\).*info\["action_mask"\].*masks="abstraction"'


class Strict(gym.Env):
    """Each step has one legal action, which the observation does not tell. Any other is a crash."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012
    render_mode, observation_space = "rgb_array", Discrete(2)

    def __init__(self, space=None):
        self.action_space = space or Discrete(4)

    def draw(self):
        space = self.action_space
        sizes = space.nvec if isinstance(space, MultiDiscrete) else [space.n]
        sizes = [2] * space.n if isinstance(space, MultiBinary) else sizes
        self.legal = self.np_random.integers(sizes)
        self.mask = tuple(
            np.eye(n, dtype=np.int8)[k] for n, k in zip(sizes, self.legal, strict=True)
        )
        return {"action_mask": self.mask if len(sizes) > 1 else self.mask[0]}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = self.np_random.integers(1, 6)
        return 0, self.draw()

    def step(self, action):
        assert (action - getattr(self.action_space, "start", 0) == self.legal).all()
        self.left -= 1
        return 1, float(not self.left), not self.left, False, self.draw()

    def render(self):
        return np.zeros((8, 8, 3), np.uint8)


class ByMethod(Strict):
    def draw(self):
        super().draw()
        return {"action_mask": [1, 1, 1, 1]}  # The method comes first.

    def action_masks(self):
        return self.mask[0].tolist()


class Editing(gym.Wrapper):
    def __init__(self, env, edit):
        super().__init__(env)
        self.edit = edit

    def reset(self, **given):
        obs, info = self.env.reset(**given)
        return obs, self.edit(info, self.unwrapped, True)

    def step(self, action):
        *result, info = self.env.step(action)
        return *result, self.edit(info, self.unwrapped, False)


def showing(env, mask):
    return Editing(env, lambda info, *_: {**info, "action_mask": mask})


def turned(env):
    return TransformAction(env, lambda action: (action + 1) % 4, Discrete(4))


def lake(**given):
    return gym.make("FrozenLake-v1", is_slippery=False, **given)


ENVS = {
    "info": Strict,
    "method": ByMethod,
    "parts": lambda: Strict(MultiDiscrete([2, 3])),
    "bits": lambda: Strict(MultiBinary(3)),
    "shifted": lambda: TransformAction(Strict(Discrete(4, start=-1)), lambda a: a - 1, Discrete(4)),
    "reordered info": lambda: turned(Strict()),
    "reordered method": lambda: turned(ByMethod()),
    "more actions": lambda: TransformAction(Strict(), lambda a: a // 2, Discrete(8)),
    "masker": lambda: ActionMasker(turned(Strict()), lambda e: np.roll(e.unwrapped.mask[0], -1)),
}


@pytest.mark.parametrize("build", ENVS.values(), ids=ENVS)
def test_no_illegal_action_is_taken_in_training_evaluation_or_a_recording(build):
    run = llmguide.train(build, "maskable_ppo", 32, planner=None, n_envs=2, settings=SMALL)
    run.model.learn(16, reset_num_timesteps=False).learn(16)
    assert run.evaluate(5)["return"] == 1
    assert llmguide.record(llmguide.make(build, planner=None), run.model).returns == (1,)
    assert (run.settings["masks"], run.settings["policy_invariant"]) == ("env", True)


class Remote(DummyVecEnv):
    """As a `SubprocVecEnv`, it does not show its envs."""

    @property
    def unwrapped(self):
        return type("Hidden", (), {"reset_infos": self.reset_infos})


@pytest.mark.filterwarnings("ignore:This env has no guidance")
@pytest.mark.parametrize("vector", [DummyVecEnv, Remote])
@pytest.mark.parametrize("layers", ["bare", "reordered inside", "shown outside"])
def test_a_script_goes_on_with_the_right_masks_after_a_load(vector, layers, tmp_path):
    def build():
        if layers == "shown outside":
            env = llmguide.wrap(Editing(Strict(), lambda *_: {}), None)
            return Editing(env, lambda info, own, _: {**info, "action_mask": own.mask[0]})
        return Strict() if layers == "bare" else llmguide.wrap(turned(Strict()), None)

    venv = vector([build] * 3)
    llmguide.MaskablePPO("MlpPolicy", venv, seed=0, **SMALL).learn(24).save(tmp_path / "model")
    model = llmguide.MaskablePPO.load(tmp_path / "model", venv, force_reset=False)
    model.learn(24, reset_num_timesteps=False)
    assert model.num_timesteps == 48


def test_a_wrapper_outside_the_shaping_can_narrow_the_masks():
    env = showing(llmguide.wrap(gym.make("Taxi-v4"), "search"), [0, 0, 0, 0, 1, 0])
    assert {
        *llmguide.MaskablePPO("MlpPolicy", env, **SMALL).learn(8).rollout_buffer.actions.flat
    } == {4}


@pytest.mark.parametrize("at_reset", [None, [0, 0, 0, 0]])
def test_a_dead_end_and_a_reset_with_no_mask_allow_every_action(at_reset):
    env = Editing(
        lake(max_episode_steps=2),
        lambda _, __, start: {"action_mask": at_reset if start else [1, 0, 0, 0]},
    )
    model = llmguide.MaskablePPO("MlpPolicy", llmguide.wrap(env, "search"), **SMALL).learn(8)
    assert model.rollout_buffer.action_masks.reshape(8, 4).tolist() == [[1] * 4, [1, 0, 0, 0]] * 4


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lake, WAYS),
        ("MiniGrid-Empty-5x5-v0", WAYS),
        ("Pendulum-v1", "cannot take Box actions"),
        (lambda: showing(lake(), [1, 0]), "has 2 entries, and needs 4"),
        (lambda: showing(lake(), [0, 1, 2, 3]), "1 for each legal action"),
        (lambda: showing(turned(lake()), [1, 0, 0, 0]), "Give Editing a method action_masks"),
        (lambda: Strict(Discrete(4, start=1)), "actions start at 1"),
    ],
)
def test_masks_that_cannot_be_read_are_refused(build, message):
    with pytest.raises(InputError, match=message):
        llmguide.train(build, "maskable_ppo", 8, planner=None, n_envs=1, settings=SMALL)


def test_without_masking_it_needs_no_masks():
    env = llmguide.wrap(lake(render_mode="rgb_array"), "search")
    model = llmguide.MaskablePPO("MlpPolicy", env, **SMALL).learn(8, use_masking=False)
    assert model.mask_source is None
    assert llmguide.record(env, model, max_steps=1).returns == (0,)


def test_it_learns_taxi_and_logs_the_tasks_own_returns(tmp_path):
    run = llmguide.train("Taxi-v4", "maskable_ppo", 16_000, planner="search", out=tmp_path)
    assert run.evaluate(20)["success"] >= 0.9
    logged = run.model.ep_info_buffer
    assert [each["r"] for each in logged] == run.episodes.returns[-len(logged) :]
    assert all(each["r"] in (21 - each["l"], -200) for each in logged)  # No −10 for a wrong action.

    model, env = (
        sb3_contrib.MaskablePPO.load(tmp_path / "model.zip"),
        llmguide.make("Taxi-v4", planner=None),
    )
    assert evaluate_policy(model, env, 5, deterministic=False)[0] > -50


def test_sb3_contribs_evaluation_sees_no_shaping():
    model = sb3_contrib.MaskablePPO(
        "MlpPolicy", env := llmguide.wrap(gym.make("Taxi-v4", max_episode_steps=7), "search")
    )
    assert evaluate_policy(model, env, 2, warn=False) == (-7, 0)


# From the abstraction


def masks_along(env, actions):
    infos = [env.reset(seed=0)[1]]
    found = [env.get_wrapper_attr("action_masks")()]
    for action in actions:
        infos.append(env.step(action)[-1])
        found.append(env.get_wrapper_attr("action_masks")())
    assert np.array_equal(found, [info["action_mask"] for info in infos])
    return ["".join(map(str, mask.astype(int))) for mask in found]


@pytest.mark.parametrize("planner", ["search", None])
def test_a_table_forbids_walls_and_holes(planner):
    env = llmguide.wrap(lake(), planner, masks="abstraction")
    assert masks_along(env, [2, 2, 1, 0]) == ["0110", "1010", "1110", "0101", "1111"]
    assert masks_along(llmguide.wrap(turned(lake()), planner, masks="abstraction"), []) == ["1100"]


def test_taxis_critic_agrees_with_its_own_masks():
    env, rng = (
        llmguide.wrap(gym.make("Taxi-v4"), None, masks="abstraction"),
        np.random.default_rng(0),
    )
    for seed in range(30):
        obs, _ = env.reset(seed=seed)
        for _ in range(20):
            assert env.action_masks().tolist() == env.unwrapped.action_mask(obs).tolist()
            obs, _, terminated, _, _ = env.step(rng.choice(np.flatnonzero(env.action_masks())))
            if terminated:
                break


def test_a_grid_forbids_what_changes_nothing_and_lava():
    env = llmguide.make("MiniGrid-LavaGapS5-v0", planner="search", masks="abstraction")
    for seed in range(8):
        env.reset(seed=seed)
        free = env.unwrapped.grid.get(*env.unwrapped.front_pos) is None
        assert env.get_wrapper_attr("action_masks")().tolist() == [1, 1, free, 0, 0, 0, 0]


def test_a_levels_own_switch_may_be_toggled_and_its_gate_passed_only_then():
    env = llmguide.wrap(Works(">W+ S##", {"S": "W"}, [("go to", "+")]), None, masks="abstraction")
    at_the_gate, at_the_switch, *_, back = masks_along(env, [1, 5, 0])
    assert (at_the_gate, at_the_switch, back) == ("1100000", "1100010", "1110000")


def test_a_pddl_envs_critic_agrees_with_its_preconditions():
    domain = """(define (domain d) (:predicates (a) (b) (c))
      (:action one :parameters () :precondition (a) :effect (and (b) (not (a))))
      (:action two :parameters () :precondition (b) :effect (c)))"""
    problem = "(define (problem p) (:domain d) (:init (a)) (:goal (c)))"
    env = gym.make("llmguide/PDDL-v0", domain=domain, problem=problem)
    assert masks_along(llmguide.wrap(env, None, masks="abstraction"), [0]) == ["10", "01"]


def line(**actions):
    return FromFunctions(
        int,
        lambda s: {"on": s + 1} if s else {"go": 1, "skip": 2},
        (2).__eq__,
        actions=actions or None,
    )


@pytest.mark.parametrize(
    ("space", "actions", "mask"),
    [
        (Discrete(4, start=-1), {"go": -1, "skip": 1, "on": 2}, "1010"),
        (MultiDiscrete([2, 3]), {"go": [0, 1], "skip": (0, 2), "on": [1, 0]}, "10011"),
    ],
)
def test_functions_give_the_actions_of_their_moves(space, actions, mask):
    env = llmguide.wrap(Strict(space), None, abstraction=line(**actions), masks="abstraction")
    assert masks_along(env, []) == [mask]


@pytest.mark.parametrize(
    ("source", "route", "message"),
    [
        (Strict, line(), "whose moves are the env's own actions"),
        (Strict, line(go=0, skip=4, on=1), r"action 4 is not in Discrete\(4\)"),
        ("MountainCar-v0", FromRollouts(["x"]), "whose moves are the env's own actions"),
        ("llmguide/Mario-v0", None, "whose moves are the env's own actions"),
        ("Pendulum-v1", line(), "Action masks are for Discrete"),
    ],
)
def test_an_abstraction_that_knows_no_actions_is_refused(source, route, message):
    with pytest.raises(InputError, match=message):
        llmguide.make_vec(source, 1, planner=None, abstraction=route, masks="abstraction").reset()


def test_the_command_records_them_and_the_model_acts_with_them(tmp_path):
    given = f"train FrozenLake-v1 --algo maskable_ppo --steps 1 --planner none --out {tmp_path}"
    result = CliRunner().invoke(app, [*given.split(), "--masks", "abstraction", "--evaluate", "2"])
    assert "The abstraction masked actions, and it is not policy-invariant" in result.output
    settings = json.loads((tmp_path / "run.json").read_text())["settings"]
    assert (settings["masks"], settings["policy_invariant"]) == ("abstraction", False)
    model = sb3_contrib.MaskablePPO.load(tmp_path / "model.zip")
    with pytest.raises(InputError, match="Pass that to make or wrap here too"):
        llmguide.record(llmguide.make(lambda: lake(render_mode="rgb_array"), planner=None), model)


def test_they_are_recorded_where_the_users_function_sets_them():
    def build():
        return llmguide.wrap(lake(), None, masks="abstraction")

    run = llmguide.train(build, "maskable_ppo", 8, planner=None, n_envs=1, settings=SMALL)
    assert (run.settings["masks"], run.settings["policy_invariant"]) == ("abstraction", False)
    with pytest.raises(InputError, match="ppo reads no action masks"):
        llmguide.train(lake, "ppo", planner="search", masks="abstraction")


@in_this_process()
def test_a_study_marks_them_and_refuses_an_env_with_no_masks_at_once(tmp_path):
    study = {"envs": "FrozenLake-v1", "algos": ["recurrent_ppo", "maskable_ppo"], "seeds": 1}
    study |= {"steps": 32, "evaluations": 1, "eval_episodes": 2, "n_envs": 2, "settings": SMALL}
    study["arms"] = {"guided": {"planner": "search"}}
    with pytest.raises(InputError, match=WAYS):
        llmguide.study(study, tmp_path, workers=1)
    study["maskable_ppo"] = {"masks": "abstraction"}
    summary = llmguide.study(study, tmp_path, workers=1)
    assert summary.problems == []
    table = (tmp_path / "table.csv").read_text()
    assert "recurrent_ppo,guided,True" in table
    assert "maskable_ppo,guided,False" in table
    assert "only the actions that the abstraction allows" in " ".join(summary.notes)
