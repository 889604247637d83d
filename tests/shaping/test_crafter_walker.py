import numpy as np
import pytest

import llmguide
from llmguide.abstractions.crafter import scene as c
from llmguide.envs.crafter.player import step
from llmguide.envs.crafter.state import GAME, PLAYER, add, occupy, sweep_up
from llmguide.shaping.potentials import SIGNAL_SIZE
from tests.support.crafter import meadow, potential_of

LEFT, RIGHT, UP, DOWN = range(1, 5)
CLIFF = [(dx, dy, c.STONE) for dx in range(2, 9) for dy in range(-8, 9)]
NIGHT = 200


class Staged:
    """The compiled game, begun in a scene of the test's making."""

    def __init__(self, scenes, creatures=(), goal="collect_iron", time=50):
        self.scenes, self.scene, self._game = scenes, scenes[0], np.zeros(1, GAME)[0]
        self._game["key"] = np.random.RandomState(0).get_state()[1]
        self._game["step"], self._game["felt_health"] = time, self.held("health")
        occupy(self._game, 32, 32, PLAYER)
        for dx, dy, kind in creatures:
            add(self._game, kind, 32 + dx, 32 + dy)
        sweep_up(self.scene, self._game)
        self.scene["daylight"] = time != NIGHT
        self.potential = potential_of(goal)
        self.value, self.subgoal = self.potential.measure(scenes)

    def held(self, item):
        return self.scene["inventory"][c.ITEMS.index(item)]

    def take(self, action=None):
        step(self.scene, self._game, self.potential.action if action is None else action)
        self.value, self.subgoal = self.potential.measure(self.scenes)
        return self.subgoal


def armed(things=(), **inventory):
    return meadow(things, **{"wood_pickaxe": 1, "stone_pickaxe": 1, "stone_sword": 1, **inventory})


def test_it_reaches_iron_in_nine_worlds_of_ten():
    game, worlds = "llmguide/CrafterSymbolic-v0", 60
    venv = llmguide.make_vec(game, worlds, planner="search", goal="collect_iron", seed=0)
    venv.reset()
    playing, won, armed_in = np.arange(worlds), 0, 0
    while len(playing):
        _, _, dones, infos = venv.step_arrays(venv.advice().argmax(1), playing.tolist())
        won += sum(infos[env]["is_success"] for env in dones.nonzero()[0])
        armed_in += sum(infos[env]["inventory"]["wood_sword"] for env in dones.nonzero()[0])
        playing = playing[~dones[playing]]
    assert min(won, armed_in) >= 0.9 * worlds


def test_at_night_it_walls_itself_in_before_it_sleeps():
    game = Staged(armed(CLIFF, energy=3), time=NIGHT)
    assert game.subgoal == "take shelter"
    assert game.potential.signal(game.scenes)[SIGNAL_SIZE - 1] == 1
    for _ in range(10):
        game.take()
    x, y = game.scene["x"], game.scene["y"]
    room = game.scene["ground"][x - 1 : x + 3, y - 1 : y + 2]
    assert game.scene["sleeping"]
    assert (room != c.STONE).sum() - (room[0] == c.GRASS).sum() == 2
    assert room[0, 1] == c.STONE


@pytest.mark.parametrize(("time", "sleeps"), [(50, True), (NIGHT, False)])
def test_it_sleeps_in_the_open_only_by_day(time, sleeps):
    assert (Staged(armed(energy=1), time=time).potential.action == c.SLEEP) == sleeps


def test_it_kills_a_zombie_at_its_side_before_the_second_bite():
    game = Staged(armed([(-1, 0, c.IRON)]), [(0, 1, c.ZOMBIE)])
    assert [game.subgoal, game.take(), game.take()] == ["defeat zombie"] * 3
    game.take()
    assert (game.scene["achievements"][c.DEFEAT_ZOMBIE], game.held("health")) == (1, 7)


def test_it_flees_from_a_zombie_only_when_weak():
    things, zombie = [(4, 0, c.IRON)], [(2, 0, c.ZOMBIE)]
    strong, weak = (Staged(armed(things, health=health), zombie) for health in (9, 3))
    assert (strong.subgoal, weak.subgoal) == ("collect iron", "flee")
    assert weak.potential.signal(weak.scenes)[SIGNAL_SIZE - 2] == 1
    for _ in range(3):
        weak.take()
    assert weak.held("health") == 3
    walled_off = [(1, dy, c.WATER) for dy in range(-3, 4)]
    assert Staged(armed(walled_off, health=3), zombie).subgoal != "flee"


def test_it_steps_out_of_an_arrows_way():
    game = Staged(armed([(4, 0, c.IRON)]), [(2, 0, c.ARROW)])
    assert (game.subgoal, game.potential.action in (UP, DOWN)) == ("flee", True)
    for _ in range(4):
        game.take()
    assert game.held("health") == 9


@pytest.mark.parametrize(("side", "move"), [(-1, LEFT), (1, RIGHT)])
def test_it_looks_for_ore_by_rock_and_is_paid_on_the_way(side, move):
    rock = [(4 * side, dy, c.STONE) for dy in range(-3, 4)]
    towards, back = Staged(armed(rock)), Staged(armed(rock))
    start = towards.value
    assert (towards.subgoal, towards.potential.action) == ("collect iron", move)
    towards.take(move)
    back.take(LEFT + RIGHT - move)
    assert back.value < start < towards.value


def test_to_waste_stone_and_dig_it_up_again_does_not_keep_up_the_pace():
    scenes = meadow([(-1, 0, c.STONE)], wood_pickaxe=1, wood=3)
    game = Staged(scenes, goal="make_stone_pickaxe")
    start = game.value
    for _ in range(6):
        game.take(c.DO)
        game.take(c.ACTIONS.index("place_stone"))
    assert game.scene["achievements"][c.ACHIEVEMENTS.index("collect_stone")] == 6
    assert game.value <= start


def test_every_first_action_of_a_shortest_way_is_advised():
    venv = llmguide.make_vec("llmguide/CrafterSymbolic-v0", 16, planner="search", seed=0)
    venv.reset()
    counts = []
    for _ in range(30):
        counts += venv.advice().sum(1).tolist()
        venv.step(venv.advice().argmax(1))
    assert min(counts) == 1 < max(counts)
