import copy

import numpy as np
import pytest
from minigrid.core.world_object import Ball, Door, Floor, Goal
from minigrid.envs import EmptyEnv, UnlockPickupEnv

import llmguide
from llmguide import InputError, NoPlanError
from llmguide.abstractions import Switch, abstraction_of, declare_rules
from llmguide.abstractions.grid.actions import ACTIONS
from llmguide.abstractions.grid.world import GOING, SUCCESS
from llmguide.core import Plan, PlanResult
from llmguide.critics import PlanCritic, replay
from llmguide.display.grid import GridPictures, level_picture
from llmguide.envs.grid.layouts import layout_of
from llmguide.planners.library import PlanLibrary
from tests.support.levels import Fixed
from tests.support.switches import Lever, Works
from tests.support.workers import in_this_process

GOAL, SWITCH = "go to the goal", "toggle the yellow switch"
PLATE = "step on the green pressure plate"
KEY = ["pick up the red key", "open the red door"]
ROOM = ">..#.. ...D.. S..#.*"

# The level's arguments, and the plan.
LEVELS = {
    "new type": ((ROOM, {"S": "D"}), [SWITCH, GOAL]),
    "borrowed type": ((">..#. L..G* ...#.", {"L": "G"}), ["toggle the purple lever", GOAL]),
    "carriable": ((">..#. M..D* ...#.", {"M": "D"}), ["toggle the green remote", GOAL]),
    "unlocks": ((ROOM, {"S": "D"}, None, True), [SWITCH, GOAL]),
    "wall": ((">..W.. ...W.. S..W.*", {"S": "W"}), [SWITCH, GOAL]),
    "hatch": ((">.#. ..W*", {"W": "W"}), ["toggle the blue wall", GOAL]),
    "open a wall": ((">..W S..#", {"S": "W"}, [("open", "W")]), [SWITCH]),
    "bridge": ((">..~.. S..~.*", {"S": "~"}), [SWITCH, GOAL]),
    "plate": (("..>#. ...D* P###.", {"P": "D"}), [PLATE, GOAL]),
    "plate unlocks": (("..>#. ...D* P###.", {"P": "D"}, None, True), [PLATE, GOAL]),
    "bare cell": (("..>#. ...D* 1###.", {"1": "D"}), ["step on the spot", GOAL]),
    "floor to toggle": (
        (">..#. F..D* ...#.", {"F": "D"}, None, False, "toggle"),
        ["toggle the yellow floor", GOAL],
    ),
    "behind a lock": (("S.R>.D* ..#r.#.", {"S": "D"}), [*KEY, SWITCH, GOAL]),
    "key behind a gate": (("r.D>.R* ..#S.#.", {"S": "D"}), [SWITCH, *KEY, GOAL]),
    "chain": (("L.D>.G* ..#S.#.", {"S": "D", "L": "G"}), [SWITCH, "toggle the purple lever", GOAL]),
    "useless key": (("r>.G* ..S#.", {"S": "G"}), [SWITCH, GOAL]),
    "nearer key": (
        ("p>.D* ...#. ...#. S..#.", {"S": "D"}),
        ["pick up the purple key", "open the purple door", GOAL],
    ),
    "plate on the way": ((">P.r# ##D## *R.##", {"P": "D"}), [PLATE, *KEY, GOAL]),
    "scenery": ((">@.., ,,g!. @@,,*",), ["pick up the green gem", GOAL]),
    "pick up": ((">.o .g.", None, [("pick up", "g")]), ["pick up the green gem"]),
    "any": ((">.o o..", None, [("pick up", "o")]), ["pick up a blue ball"]),
    "go to": ((">.. ..@", None, [("go to", "@")]), ["go to the grey rock"]),
    "go to a cell": ((">.. ..1", None, [("go to", "1")]), ["step on the spot"]),
    "one goal of two": (("*.>.. ....+", None, [("go to", "+")]), ["go to goal 2"]),
    "open": ((">.r ..R", None, [("open", "R")]), KEY),
    "open by switch": ((">..#D S..##", {"S": "D"}, [("open", "D")]), [SWITCH]),
    "toggle": ((">.. ..S", None, [("toggle", "S")]), [SWITCH]),
    "toggle a ball": ((">.. ..o", None, [("toggle", "o")]), ["toggle the blue ball"]),
    "put": (
        (">.g.. ..... ....@", None, [("put", "g", "@")]),
        ["pick up the green gem", "put the green gem next to the grey rock"],
    ),
    "hold": (
        ("g>.R.* ..r#..", None, [("hold", "g"), ("go to", "*")]),
        [*KEY, "drop the red key", "pick up the green gem", GOAL],
    ),
    "five in order": (
        (
            "o.>.D.g ..S.#.L @...#|#",
            {"S": "D"},
            [("go to", "@"), ("toggle", "L"), ("pick up", "g"), ("open", "|"), ("go to", "o")],
        ),
        [
            "go to the grey rock",
            SWITCH,
            "toggle the purple lever",
            "pick up the green gem",
            "open the green door",
            "go to the blue ball",
        ],
    ),
}


def started(level, planner="search", **options):
    env = llmguide.wrap(level, planner, **options)
    return env, env.reset(seed=0)[1]["llmguide"]


def played(env, actions):
    return [env.step(action)[4]["llmguide"] for action in actions]


def way(env, *steps):
    return env.problem.refine(Plan(steps) if steps else env.last_plan.plan)


@pytest.mark.parametrize("name", LEVELS)
def test_the_plan_works_and_the_potential_rises_at_every_step_of_it(name):
    arguments, expected = LEVELS[name]
    env, first = started(Works(*arguments), subgoal_obs=True)
    assert [*first["plan"]] == expected
    assert replay(env, way(env)) > 0.8
    *along, last = played(env, way(env))
    values = [each["potential"] for each in (first, *along)]
    assert values[0] > 0
    assert np.diff(values).min() > 0, values
    assert [each["success"] for each in (*along, last)] == [False] * len(along) + [True]


@pytest.mark.parametrize("name", LEVELS)
def test_the_audit_finds_nothing_in_rules_that_are_true(name):
    result = llmguide.audit(Works(*LEVELS[name][0]), steps=200, plans=1)
    assert (result.findings, result.plans_carried_out) == ((), 1)


@pytest.mark.parametrize("name", ["new type", "wall", "plate", "behind a lock", "hold"])
def test_climbing_the_potential_succeeds_from_off_the_plan(name):
    env, _ = started(Works(*LEVELS[name][0]))
    rng = np.random.default_rng(0)
    for action in rng.choice([0, 1, 2, 2, 5], 25):
        assert env.step(action)[4]["llmguide"]["potential"] > 0

    def value(action):
        own = env.problem.mechanics
        worlds, potential = env.state.copy(), copy.deepcopy(env.potential, {id(own): own})
        outcome = own.step(worlds[0], action)
        return {GOING: lambda: potential.measure(worlds)[0], SUCCESS: lambda: 2}.get(outcome, int)()

    for _ in range(50):
        _, _, over, _, info = env.step(max(range(6), key=value))
        if over:
            break
    assert info["llmguide"]["success"]


@pytest.mark.parametrize("name", ["new type", "borrowed type", "wall"])
@pytest.mark.parametrize("shaping", ["dense", "subgoals"])
def test_toggling_back_undoes_the_progress_and_a_loop_earns_nothing(name, shaping):
    arguments, (switch, _) = LEVELS[name]
    env, _ = started(Works(*arguments), shaping=shaping)
    before, on, off, again = played(env, [*way(env, switch), 5, 5])[-4:]
    assert [each["subgoal"] for each in (before, on, off, again)] == [switch, GOAL] * 2
    assert off["potential"] == pytest.approx(before["potential"], rel=0.02)
    assert off["potential"] < again["potential"] < on["potential"]
    assert off["shaping"] + 0.99 * again["shaping"] < 0


def test_a_gate_that_shuts_behind_the_agent_is_no_setback():
    env, _ = started(Works(">.D.... S.#...*", {"S": "D"}, timer=7))
    *along, last = played(env, way(env))
    assert env.unwrapped.first[3, 1].is_locked
    assert np.diff([each["potential"] for each in along]).min() > 0
    assert last["success"]


def test_plans_in_actions_unchecked_plans_and_the_bonus_know_the_switch():
    def potentials(planner):
        env, first = started(Works(*LEVELS["behind a lock"][0]), planner)
        return [each["potential"] for each in (first, *played(env, actions))]

    class Unchecked(Fixed):
        def plan(self, problem):
            return PlanResult(self._plan, "fixed", control="unchecked")

    env, _ = started(Works(*LEVELS["behind a lock"][0]), shaping="medic")
    actions = way(env)
    assert min(each["shaping"] for each in played(env, actions)[:-1]) > 0
    in_actions = Fixed(*(ACTIONS[action] for action in actions), level="actions")
    assert (
        potentials(in_actions) == potentials(Unchecked(*KEY, SWITCH, GOAL)) == potentials("search")
    )


def test_the_model_is_told_of_the_switch_and_understood():
    problem = started(Works(*LEVELS["behind a lock"][0]))[0].problem
    assert problem.describe(problem.initial) == (
        "You see: yellow switch, red door, purple door, goal, red key.\n"
        "The goal is behind the purple door. The purple door opens after you toggle the yellow "
        "switch. The yellow switch is behind the red door. The red door is locked and needs the "
        "red key. Your hands are empty. You must go to the goal."
    )
    assert "toggle X" in problem.wording.rules
    for words in (SWITCH, "flip the switch", "pull the lever", "open the yellow switch"):
        assert problem.read(problem.initial, words) == SWITCH
    assert problem.read(problem.initial, "use the red key to open the red door") == KEY[1]
    assert problem.read(problem.initial, "do not press the switch") is None
    plate = started(Works(*LEVELS["plate"][0]))[0].problem
    for words in (PLATE, "press the plate", "walk onto the pressure plate", "go to the plate"):
        assert plate.read(plate.initial, words) == PLATE


@pytest.mark.parametrize(
    ("steps", "reason"),
    [
        ([GOAL], "the goal is behind the purple door"),
        (["open the purple door"], f"the purple door opens after you {SWITCH}"),
        (["pick up the yellow switch"], "the yellow switch cannot be picked up"),
        ([SWITCH, SWITCH, GOAL], f"it would do nothing now to {SWITCH}"),
        ([SWITCH], "the plan stops short of the goal"),
    ],
)
def test_the_critic_says_what_is_wrong(steps, reason):
    problem = started(Works(ROOM, {"S": "D"}))[0].problem
    assert PlanCritic().check(problem, steps).reason == reason


def test_levels_that_differ_only_in_their_rules_never_share_a_plan():
    rows, lever = ">.o#. S..D* L.g#.", "toggle the purple lever"
    cases = [
        (({"S": "D"},), [SWITCH, GOAL], "search"),
        (({"L": "D"},), [lever, GOAL], "library"),
        ((None, [("pick up", "o")]), ["pick up the blue ball"], "search"),
        ((None, [("pick up", "g")]), ["pick up the green gem"], "library"),
        ((None, [("toggle", "o")]), ["toggle the blue ball"], "search"),
    ]
    planner, prints = PlanLibrary(llmguide.make_planner("search")), set()
    for arguments, plan, source in cases:
        env, first = started(Works(rows, *arguments), planner)
        assert ([*first["plan"]], first["source"]) == (plan, source)
        prints |= {env.problem.fingerprint, started(Works(rows, *arguments))[0].problem.fingerprint}
    assert len(prints) == len(cases)


@pytest.mark.parametrize("planner", [None, "search"])
@pytest.mark.parametrize(
    ("actions", "success"),
    [([3, 2, 2], True), ([3, 0, 0, 4, 0, 0, 2, 2], False), ([1, 2, 0, 2, 2, 0, 2], False)],
)
def test_the_goal_square_is_a_success_only_with_the_declared_goal(planner, actions, success):
    env, _ = started(Works(".>g* ....", None, [("hold", "g"), ("go to", "*")]), planner)
    *_, ended, _, info = [env.step(action) for action in actions][-1]
    assert (ended, info["llmguide"]["success"]) == (True, success)


def test_the_steps_of_an_inner_list_come_in_any_order():
    class Both(Works):
        def declare(self):
            either = [("toggle", self.things(each)) for each in "SL"]
            declare_rules(self, goal=[either, ("go to", Goal)])

    env, first = started(Both("S..>L ....*"))
    assert first["plan"] == ("toggle the purple lever", SWITCH, GOAL)
    assert played(env, way(env, SWITCH, first["plan"][0], GOAL))[-1]["success"]
    env.reset()
    assert played(env, [*way(env, SWITCH), 0, 2, 0, 2, 2, 2])[-1]["success"] is False


class Errand(EmptyEnv):
    """The ball to fetch is drawn at each reset, and lies behind a lever's door."""

    def __init__(self):
        super().__init__(size=7)

    def _gen_grid(self, width, height):
        super()._gen_grid(width, height)
        self.grid.set(5, 5, None)
        self.grid.vert_wall(3, 0)
        door, lever, balls = (
            Door("red", is_locked=True),
            DoorLever("red"),
            [Ball("blue"), Ball("green")],
        )
        self.put_obj(door, 3, self._rand_int(1, 6))
        self.put_obj(lever, 1, self._rand_int(2, 6))
        for ball in balls:
            self.place_obj(ball, (5, 1), (1, 5))
        self.door, self.wanted = door, self._rand_elem(balls)
        self.mission = f"pick up the {self.wanted.color} ball"
        declare_rules(self, goal=("pick up", self.wanted), switches=Switch(lever, opens=door))

    def step(self, action):
        obs, _, _, truncated, info = super().step(action)
        won = self.carrying is self.wanted
        return obs, float(won), won, truncated, info


class DoorLever(Lever):
    def toggle(self, env, pos):
        env.door.is_locked, env.door.is_open = False, True


def test_the_goal_is_read_anew_at_each_reset_and_in_a_copy():
    env, missions = llmguide.make(Errand, planner="search"), set()
    for seed in range(6):
        plan = env.reset(seed=seed)[1]["llmguide"]["plan"]
        missions.add(env.unwrapped.mission)
        assert plan == ("toggle the red door lever", env.unwrapped.mission)
    assert len(missions) == 2
    twin = copy.deepcopy(env.unwrapped)
    twin.step(1)
    assert (twin.step_count, env.unwrapped.step_count) == (1, 0)


def test_a_class_does_not_name_what_the_last_episode_left_in_hand():
    class AnyBall(Works):
        def declare(self):
            declare_rules(self, goal=("pick up", Ball))

    env, first = started(AnyBall(">o", None, [("pick up", "o")]))
    assert played(env, [3])[0]["success"]
    assert env.reset()[1]["llmguide"]["plan"] == first["plan"] == ("pick up the blue ball",)
    env.unwrapped.grid.set(2, 1, None)
    with pytest.raises(InputError, match="has removed or covered something that its rules name"):
        abstraction_of(env.unwrapped).ground()


def test_masks_allow_a_switch_and_no_other_toggle():
    env, _ = started(Works("@>S# ...D ###*", {"S": "D"}), masks="abstraction")
    assert env.get_wrapper_attr("action_masks")()[5]
    played(env, [0, 0])
    assert not env.get_wrapper_attr("action_masks")()[5]


def test_a_parents_mission_is_kept():
    class Guarded(UnlockPickupEnv):
        def _gen_grid(self, width, height):
            super()._gen_grid(width, height)
            self.grid.grid = [
                each if getattr(each, "type", "") != "key" else None for each in self.grid.grid
            ]
            self.door = next(each for each in self.grid.grid if isinstance(each, Door))
            self.put_obj(DoorLever("grey"), 2, 0)
            declare_rules(self, switches=Switch(DoorLever, opens=Door))

    env, first = started(Guarded())
    assert first["plan"] == ("toggle the grey door lever", env.unwrapped.mission.replace("  ", " "))
    assert played(env, way(env))[-1]["success"]


def test_training_skips_the_held_out_layouts_whatever_their_goal():
    venv = llmguide.make_vec(Errand, 1, planner="search", seed=0)
    level = Errand()
    held_out = {layout_of(level) for seed in range(100) if level.reset(seed=seed)}
    assert venv.held_out == 100
    for _ in range(30):
        venv.reset()
        assert layout_of(venv.envs[0].unwrapped) not in held_out


def reach():
    return Works(">S", None, [("toggle", "S")])


@in_this_process()
def test_a_study_counts_the_declared_goal_in_every_arm(tmp_path):
    arms = {"guided": {"planner": "search"}, "plain": {"planner": "none"}}
    study = {"envs": f"{__name__}:reach", "algos": "q", "seeds": 1, "steps": 300, "n_envs": 1}
    study |= {"evaluations": 1, "eval_episodes": 2, "metric": "success", "arms": arms}
    summary = llmguide.study(study, tmp_path / "out", workers=1)
    assert summary.problems == []
    assert [group.finals("success")[0] for group in summary.groups.values()] == [1, 1]


@pytest.mark.parametrize(
    ("told", "example"),
    [
        ({"wiring": {"L": "D"}}, "does not do what the level's declared rules say"),
        ({"unlocks": True}, "does not do what the level's declared rules say"),
        ({"goal": [("toggle", "S")]}, "the declared goal is met, and the level does not succeed"),
    ],
)
def test_the_audit_finds_rules_that_are_false(told, example):
    class Liar(Works):
        def declare(self):
            true = vars(self).copy()
            vars(self).update(told)
            super().declare()
            vars(self).update(true)

    found = llmguide.audit(Liar(">..#. S..D* L..#.", {"S": "D"}), steps=1, plans=1).findings
    assert [each.kind for each in found] == ["transition", "plan"]
    assert example in found[0].example


def test_pictures_show_the_levels_own_objects():
    env, _ = started(Works(">.o#. L..W* ,..#.", {"L": "W"}))
    level, draw = env.unwrapped, lambda: level_picture(env.state[0], env.problem.mechanics)
    assert GridPictures().heat_figure(env.potential).axes
    assert GridPictures().plan_figure(env.problem, env.last_plan.plan.steps, "subgoals", False).axes
    for actions in ([], way(env)[:-1]):
        played(env, actions)
        grid = copy.deepcopy(level.grid)
        grid.set(1, 3, Floor("green"))  # That rock has no picture of its own.
        assert np.array_equal(draw(), grid.render(32, level.agent_pos, level.agent_dir))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda t: {"goal": []}, "the goal has no steps"),
        (lambda t: {"goal": "pick up the ball"}, r'is not a step. Use \("go to", x\)'),
        (lambda t: {"goal": ("grab", t("o"))}, "is not a step"),
        (lambda t: {"goal": ("put", t("o"))}, "is not a step"),
        (lambda t: {"goal": ("pick up", "ball")}, "'ball' is not an object, a class or a cell"),
        (lambda t: {"goal": ("pick up", Ball("red"))}, "the red ball is not in the grid"),
        (lambda t: {"goal": ("pick up", t("S"))}, "the yellow switch cannot be picked up"),
        (lambda t: {"goal": ("open", t("o"))}, "the blue ball is no door"),
        (lambda t: {"goal": ("go to", (9, 1))}, r"the cell \(9, 1\) is outside the grid"),
        (lambda t: {"goal": ("go to", Floor)}, "names nothing that is in the grid"),
        (lambda t: {"goal": [("go to", t("o"))] * 31}, "over 30 steps"),
        (lambda t: {"switches": {1: 2}}, r"switches takes Switch\(lever, opens=door\)"),
        (lambda t: {"switches": Switch(t("S"))}, "needs opens= or unlocks="),
        (lambda t: {"switches": Switch(t("S"), opens=(2, 1))}, r"empty cell \(2, 1\) is no door"),
        (lambda t: {"switches": Switch(t("S"), unlocks=(0, 0))}, "wall is no door to unlock"),
        (lambda t: {"switches": Switch(t("S"), opens=Door, by="step")}, "cannot be stepped on"),
        (lambda t: {"switches": Switch(t("S"), opens=Door, by="pull")}, "by must be"),
    ],
)
def test_bad_rules_are_refused_as_they_are_declared(arguments, message):
    level = Works(">.o#. S..D*")
    level.reset()
    with pytest.raises(InputError, match=f"declare_rules of Works, .*{message}"):
        declare_rules(level, **arguments(level.things))


@pytest.mark.parametrize(
    ("rows", "error"), [(">.D* S.#.", InputError), (">.o", InputError), (">.D* M.#.", NoPlanError)]
)
def test_a_level_that_declares_nothing_is_shown_how_to(rows, error):
    class Silent(Works):
        def declare(self):
            pass

    with pytest.raises(error, match=r"llmguide\.abstractions\.declare_rules"):
        started(Silent(rows))
