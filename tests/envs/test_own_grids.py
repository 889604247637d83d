"""MiniGrid levels with a user's own things, wrappers and sizes."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from gymnasium.wrappers import TransformAction, TransformObservation
from minigrid import wrappers
from minigrid.core.constants import COLOR_TO_IDX, OBJECT_TO_IDX
from minigrid.core.world_object import Ball, Door, Floor, Key, Lava, Wall, WorldObj
from minigrid.envs import EmptyEnv

import llmguide
from llmguide import InputError
from llmguide.envs.grid.mission_text import mission_code
from llmguide.envs.grid.own_things import own_mission_code, write_own_things
from llmguide.envs.sources import create
from tests.support.levels import DOORKEY


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    for table, added in (
        (OBJECT_TO_IDX, {"apple": 11, "thorn": 12, "relic": 200}),
        (COLOR_TO_IDX, {"orange": 6, "pink": 9}),
    ):
        for name, code in added.items():
            monkeypatch.setitem(table, name, code)


class Yard(EmptyEnv):
    def __init__(self, *things, text=None):
        self.things, self.text = things, text
        super().__init__(size=6)

    def _gen_grid(self, width, height):
        super()._gen_grid(width, height)
        self.mission = self.text or self.mission
        for thing, x, y in self.things:
            self.put_obj(thing, x, y)


class Lamp(Ball):
    def __init__(self, state):
        super().__init__("red")
        self.state = state

    def encode(self):
        return *super().encode()[:2], self.state


def seen(level, **options):
    return llmguide.make(lambda: level, planner=None, **options).reset(seed=0)[0]


@pytest.mark.parametrize("view", ["agent", "full"])
def test_things_that_differ_look_different_in_an_observation_of_the_usual_size(view):
    colours = ("red", "blue", "grey", "orange", "pink")
    kinds = ("apple", "thorn", "key", "floor", "lava", "wall")
    things = [WorldObj(kind, colour) for kind in kinds for colour in colours]
    things += [*map(Lamp, range(4)), Door("pink"), Door("pink", is_locked=True)]
    views = [seen(Yard((thing, 4, 1)), view=view) for thing in things] + [seen(Yard(), view=view)]
    assert len({each.tobytes() for each in views}) == len(views)
    assert {each.shape for each in views} == {seen(EmptyEnv(size=6), view=view).shape}
    with pytest.raises(InputError, match="The relic has the type 200"):
        seen(Yard((WorldObj("relic", "red"), 3, 1)), view=view)


def test_missions_that_differ_look_different():
    texts = ["go to the apple", "go to the thorn", "go north", "go south", "go to the key"]
    texts += [
        f"{verb} the {colour} key" for verb in ("avoid", "get") for colour in ("orange", "pink")
    ]
    texts += ["open a door and " * 4 + f"pick up a {kind}" for kind in ("key", "box")]
    assert len({seen(Yard(text=text)).tobytes() for text in texts}) == len(texts)


def test_minigrids_own_levels_need_none_of_these_codes():
    names = [name for name in gym.registry if name.startswith(("MiniGrid", "BabyAI"))]
    for name in {gym.spec(n).entry_point: n for n in names if "WFC" not in n}.values():
        level = create(name).unwrapped
        only = level.observation_space["mission"]
        only = None if only.ordered_placeholders else only.mission_func()
        level.reset(seed=0)
        assert own_mission_code(level.mission, only) is mission_code(level.mission), name
        image = np.array([thing.encode() for thing in level.grid.grid if thing])
        write_own_things(image, cells := np.zeros((len(image), 22)))
        assert not cells.any(), name


def test_a_plan_names_a_users_colours_and_crosses_its_floor():
    orange_lava, wall = Lava(), [(Wall("pink"), 3, y) for y in (1, 3, 4)]
    orange_lava.color = "orange"
    things = [(Door("pink", is_locked=True), 3, 2), (Key("pink"), 1, 3), (Key("orange"), 1, 4)]
    things += [(Floor("orange"), 4, 3), (orange_lava, 2, 1), (Lamp(2), 4, 1), *wall]
    env = llmguide.make(lambda: Yard(*things), planner="search", subgoal_obs=True)
    steps = env.reset(seed=0)[1]["llmguide"]["plan"]
    assert steps == ("pick up the pink key", "open the pink door", "go to the goal")
    problem, result = map(env.get_wrapper_attr, ("problem", "last_plan"))
    assert problem.read(problem.initial, "grab the pink key") == steps[0]
    assert [env.step(action) for action in problem.refine(result.plan)][-1][4]["llmguide"][
        "success"
    ]


def test_a_planner_refuses_a_type_that_it_has_no_rules_for():
    with pytest.raises(InputError, match=r"no rules for the red apple.*planner=None"):
        llmguide.wrap(Yard((WorldObj("apple", "red"), 3, 1)), "search").reset()


def test_what_a_wrapper_adds_to_the_observation_reaches_the_agent():
    def build():
        env = gym.make(DOORKEY)
        space = Dict({**env.observation_space, "charge": Box(0, 10, (1,))})
        return TransformObservation(env, lambda obs: {**obs, "charge": np.array([2.5])}, space)

    env = llmguide.make(build, planner=None, frames=2)
    obs, usual = env.reset(seed=0)[0], seen(gym.make(DOORKEY))
    assert obs[len(obs) // 2 :].tolist() == [*usual, -0.5]
    assert obs in env.observation_space


@pytest.mark.parametrize("planner", [None, "search"])
def test_observations_with_no_mission_are_taken_as_any_others(planner):
    for wrapper, shape in ((wrappers.ImgObsWrapper, 3), (wrappers.FlatObsWrapper, 1)):
        env = llmguide.make(lambda w=wrapper: w(gym.make(DOORKEY)), planner=planner)
        assert env.reset(seed=0)[0].ndim == shape
    with pytest.raises(InputError, match='view="full"'):
        llmguide.make(lambda: wrappers.FullyObsWrapper(gym.make(DOORKEY)), planner=planner)


def test_renumbered_actions_earn_the_same_bonus_and_pass_the_audit():
    def backwards():
        return TransformAction(gym.make(DOORKEY), lambda action: 5 - action, Discrete(6))

    plain, turned = (
        llmguide.wrap(env, "search", shaping="medic") for env in (gym.make(DOORKEY), backwards())
    )
    plain.reset(seed=0), turned.reset(seed=0)
    for action in plain.problem.refine(plain.last_plan.plan):
        assert plain.step(action)[1] == turned.step(5 - action)[1] > 0
    assert llmguide.audit(backwards(), steps=200, plans=1).ok


class Puddle(Lava):
    def can_overlap(self):
        return False


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("MiniGrid-Empty-8x8-v0", {"size": 70}),
        ("MiniGrid-Empty-8x8-v0", {"max_steps": 10**12}),
        ("MiniGrid-Fetch-8x8-N3-v0", {"size": 14, "numObjs": 70}),
        ("MiniGrid-LavaGapS5-v0", {"obstacle_type": Puddle}),
    ],
)
def test_no_limit_of_the_planner_applies_without_one(name, arguments):
    venv = llmguide.make_vec(lambda: gym.make(name, **arguments), 2, planner=None, seed=0)
    venv.reset()
    assert venv.step(np.array([2, 2]))[0].shape == (2, *venv.observation_space.shape)
    with pytest.raises(InputError, match="cannot be compiled"):
        llmguide.make_vec(lambda: gym.make(name, **arguments), planner=None, compiled=True)
