import base64
import io
import os
import pickle
import pty
import re
import subprocess
import sys
import termios
from itertools import groupby

import gymnasium as gym
import numpy as np
import pytest
from PIL import Image, ImageSequence
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

import llmguide
from llmguide import InputError
from llmguide.abstractions import FromFunctions
from llmguide.critics import PlanCritic
from tests.support.levels import DOORKEY, grounded
from tests.support.workers import in_this_process

NASTY = "<script>alert(1)</script> $\\frac$"
STEPS = ["pick up the yellow key", "open the yellow door", "go to the goal"]


def picture(thing):
    data = re.search(r'base64,([^"]+)', thing._repr_html_())[1]
    return Image.open(io.BytesIO(base64.b64decode(data)))


def has_colour(image, colour):
    return (np.asarray(image.convert("RGB")) == colour).all(-1).any()


def chain():
    """CliffWalking, with names that must stay text."""
    model = FromFunctions(lambda obs: NASTY, lambda s: {NASTY: "end"}, lambda s: s == "end")
    env = llmguide.wrap(gym.make("CliffWalking-v1"), "search", abstraction=model)
    env.reset(seed=0)
    return env


def test_a_plan_is_drawn_on_its_level_and_a_rejection_at_its_step():
    _, problem = grounded(DOORKEY)
    plan, rejection = (PlanCritic().check(problem, steps) for steps in (STEPS, STEPS[::2]))
    way, cross = (0x56, 0xB4, 0xE9), (0xD5, 0x5E, 0)
    assert [has_colour(picture(plan), colour) for colour in (way, cross)] == [True, False]
    assert has_colour(picture(rejection), cross)
    assert "<b>go to the goal ✗</b>" in rejection._repr_html_()
    assert rejection.reason in rejection._repr_html_()


def test_a_plan_in_actions_is_drawn_too():
    _, problem = grounded("MiniGrid-Empty-5x5-v0")
    result = llmguide.make_planner("uniform", level="actions").plan(problem)
    assert has_colour(picture(result), (0x56, 0xB4, 0xE9))


def test_names_stay_text_and_a_result_still_pickles():
    env = chain()
    copied = pickle.loads(pickle.dumps(env.last_plan))
    assert copied == env.last_plan
    for thing in (env.last_plan, copied, PlanCritic().check(env.problem, [NASTY + "?"])):
        assert "<script>" not in thing._repr_html_()
        assert "&lt;script&gt;" in thing._repr_html_()
    assert picture(env.potential).format == "PNG"


def test_a_grids_heat_map_is_the_potential_that_steps_would_meet():
    env = llmguide.wrap(gym.make(DOORKEY), "search")
    start = env.reset(seed=0)[1]["llmguide"]["potential"]
    twin = llmguide.wrap(gym.make(DOORKEY), "search")
    twin.reset(seed=0)
    values = env.potential.landscape()
    turns = [env.step(0)[4]["llmguide"]["potential"] for _ in range(4)]
    assert values[tuple(env.unwrapped.agent_pos)] == pytest.approx(max(start, *turns), rel=0.01)
    assert np.isnan(values[0]).all()
    assert turns == [twin.step(0)[4]["llmguide"]["potential"] for _ in range(4)]


@pytest.mark.parametrize(
    "name", [DOORKEY, "Taxi-v4", "llmguide/Household-v0", "llmguide/CrafterSymbolic-v0"]
)
def test_every_kind_of_potential_shows_itself(name):
    env = llmguide.wrap(gym.make(name), "search")
    env.reset(seed=0)
    found = env.potential.landscape()
    values = [value for value, _ in found.values()] if isinstance(found, dict) else found
    assert np.nanmin(values) < np.nanmax(values)
    assert picture(env.potential).format == "PNG"


@in_this_process()
def test_a_run_is_its_curve_and_a_study_its_table(tmp_path):
    run = llmguide.train("MiniGrid-Empty-5x5-v0", steps=4000, planner="search")
    assert has_colour(picture(run), (0, 0x72, 0xB2))
    spec = {"envs": "MiniGrid-Empty-5x5-v0", "seeds": 1, "steps": 512, "evaluations": 1}
    page = llmguide.study({**spec, "arms": {NASTY: {"planner": "none"}}}, tmp_path)._repr_html_()
    assert "<td>&lt;script&gt;" in page
    assert "<th>Speed-up</th>" in page


def test_a_recording_has_each_step_and_the_tasks_own_return(tmp_path):
    def recording():
        env = llmguide.make("MiniGrid-Empty-5x5-v0", planner="search")
        actions = iter([2, 2, 1, 2, 2])
        return llmguide.record(env, lambda obs: next(actions))

    first = recording()
    assert first.returns == (pytest.approx(1 - 0.9 * 5 / 100),)
    assert len(list(ImageSequence.Iterator(picture(first)))) == 6
    recording().save(tmp_path / "new" / "agent.gif")
    assert (tmp_path / "new" / "agent.gif").read_bytes() == first.gif


def test_recording_needs_pictures_and_a_policy():
    with pytest.raises(InputError, match="rgb_array"):
        llmguide.record(gym.make("Taxi-v4"), lambda obs: 0)
    with pytest.raises(InputError, match=r"such as run\.model"):
        llmguide.record(gym.make(DOORKEY), "policy")
    env = gym.make("Taxi-v4", render_mode="rgb_array")
    assert llmguide.record(env, lambda obs: 0, max_steps=3).returns == (-3,)


def test_progress_is_drawn_in_a_terminal_and_not_into_a_pipe(capfd):
    code = "import llmguide; llmguide.train('Taxi-v4', 'q', 999, planner=None, progress=True)"
    exec(code)
    assert capfd.readouterr().err == ""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    subprocess.run([sys.executable, "-W", "ignore", "-c", code], stderr=theirs, check=True)
    assert b"Q, seed 0: 100%" in os.read(ours, 1 << 16)


def test_a_recording_marks_one_row_where_names_repeat():
    env = llmguide.wrap(
        gym.make("FrozenLake-v1", is_slippery=False, render_mode="rgb_array"), "search"
    )
    steps = env.reset(seed=0)[1]["llmguide"]["plan"]
    assert len({*steps}) < len(list(groupby(steps)))
    actions = iter(env.problem.refine(env.last_plan.plan))
    tops = []
    for frame in ImageSequence.Iterator(picture(llmguide.record(env, lambda obs: next(actions)))):
        strip = np.asarray(frame.convert("RGB"))[:, -10].astype(int)
        marked = np.flatnonzero(strip[:, 0] - strip[:, 2] > 50)
        assert len(marked) <= 17  # One row's height.
        tops += marked[:1].tolist()
    assert tops == sorted(tops)
    assert len({*tops}) == len(list(groupby(steps)))


def test_a_recording_normalises_as_the_model_was_trained(monkeypatch):
    venv = VecNormalize(make_vec_env("MountainCar-v0"))
    venv.obs_rms.mean += 100
    model, seen = PPO("MlpPolicy", venv), []
    monkeypatch.setattr(model, "predict", lambda obs: (seen.append(obs) or 0, None))
    llmguide.record(gym.make("MountainCar-v0", render_mode="rgb_array"), model, max_steps=1)
    assert np.array_equal(seen, [[-10, -10]])
