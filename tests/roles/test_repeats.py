"""SayCan does not insist on a skill that leads nowhere, and shows why it chose."""

import gymnasium as gym
import pytest

from llmguide import InputError
from llmguide.core import Cost, Scores
from llmguide.roles import SayCan
from llmguide.roles.tasks import Kitchen
from tests.roles.test_skills import useful
from tests.support.fakes import Scripted

SKILLS = {"wait": 0, "flip the switch": 1, "walk on": 2, "sing": 3}
FLIP, WALK = 1, 2


class Hall(gym.Env):
    """Three steps lead to its end. The first `slips` of them fail. It sees (place, light, time)."""

    action_space = gym.spaces.Discrete(4)
    observation_space = gym.spaces.MultiDiscrete([4, 2, 100])

    def __init__(self, slips=0):
        self.slips = slips

    def reset(self, *, seed=None, options=None):
        self.place = self.light = self.time = self.walks = 0
        return (0, 0, 0), {}

    def step(self, action):
        self.time, self.walks = self.time + 1, self.walks + (action == WALK)
        self.light ^= action == FLIP
        self.place += action == WALK and self.walks > self.slips
        won = self.place == 3
        return (self.place, self.light, self.time), float(won), won, False, {"is_success": won}


class Sure:
    """A model that puts its favourites in order, each e^2000 times likelier than the next."""

    name = "sure"

    def __init__(self, *favourites, can_score=True):
        self.order, self.can_score = [*dict.fromkeys([*favourites, *SKILLS])], can_score

    def score(self, prompt, options):
        return Scores(tuple(-2000.0 * self.order.index(o.strip()) for o in options), Cost())

    def complete(self, messages, **limits):
        offered = messages[-1]["content"].partition("\n")[0]
        return Scripted(next(s for s in self.order if s in offered)).complete(messages, **limits)


def agent(model, clock=lambda time: "", slips=0, **more):
    def caption(obs, info):
        return f"{clock(obs[2])}You are at door {obs[0]}. The light is {('off', 'on')[obs[1]]}."

    more = {"can": None, "skills": SKILLS, "caption": caption, **more}
    return SayCan(Hall(slips), model, **more)


def chosen(player):
    return [each.skill for each in player.play().tries]


@pytest.mark.parametrize("can_score", [True, False])
def test_a_sure_model_gets_its_next_choice_after_a_skill_that_changed_nothing(can_score):
    model = Sure("wait", "sing", "walk on", can_score=can_score)
    assert chosen(agent(model)) == ["wait", "sing", "walk on"] * 3


def test_an_oracle_that_likes_only_a_useless_skill_does_not_get_it_twice():
    assert chosen(agent(lambda situation, skill: skill == "wait", max_skills=2))[1] != "wait"


@pytest.mark.parametrize(
    "clock",
    [
        lambda time: f"Step {time} of 99. ",
        lambda time: f"It is {9 + (58 + time) // 60}:{(58 + time) % 60:02}. ",
        lambda time: f"You have {7 - time} turn{'s' * (time != 6)} left. ",
        lambda time: f"You have taken {time} steps. ",
        lambda time: f"[t={time / 2}] ",
    ],
)
def test_a_clock_is_no_change(clock):
    tries = agent(Sure("wait", "walk on"), clock).play().tries
    assert [(t.skill, t.worked) for t in tries] == [("wait", False), ("walk on", True)] * 3


def test_learning_finds_a_clock_that_has_no_telling_name():
    player = agent(Sure("wait", "walk on"), lambda time: f"Battery {99 - time}%. ", can="learned")
    player.learn(8)
    assert chosen(player) == ["wait", "walk on"] * 3


def test_a_number_that_counts_progress_is_a_change():
    assert chosen(agent(Sure("walk on"))) == ["walk on"] * 3
    stairs = agent(Sure("wait", "walk on"), caption=lambda obs, info: f"You are on step {obs[0]}.")
    assert chosen(stairs) == ["wait", "walk on"] * 3


def test_a_loop_is_left():
    episode = agent(Sure("flip the switch", "walk on"), max_skills=12).play()
    assert episode.success
    assert "ruled out: it led in a circle" in str(episode)


def test_once_all_is_ruled_out_it_tries_again():
    skills = {"wait": 0, "walk on": WALK}
    tried = chosen(agent(Sure("walk on"), slips=2, skills=skills))
    assert tried == ["walk on", "wait"] * 2 + ["walk on"] * 3


def test_retries_let_a_skill_fail_by_chance():
    assert chosen(agent(Sure("walk on"), slips=2, retries=2)) == ["walk on"] * 5
    assert chosen(agent(Sure("walk on"), slips=2, retries=1))[:3] == ["walk on", "walk on", "wait"]


def test_the_critics_illegal_skills_are_never_the_way_out():
    tries = SayCan(Kitchen(slip=1), useful).play().tries
    assert len(tries) == 10
    assert all(each.scores[each.skill].can == 1 for each in tries)


def test_each_try_shows_its_scores():
    likes = {"wait": 0.6, "walk on": 0.3, "sing": 0.1, "flip the switch": 0}
    player = agent(lambda situation, skill: likes[skill], can="learned")
    player.learn(8)
    for each in player.play().tries:
        assert {name: score.say for name, score in each.scores.items()} == likes
        assert all(score.score == score.say * score.can for score in each.scores.values())
        assert each.scores["walk on"].can > 0.8 > 0.2 > each.scores["wait"].can
    second = agent(lambda situation, skill: likes[skill]).play().tries[1]
    assert [" ".join(line.split()) for line in str(second).splitlines()[1:]] == [
        "Tried: walk on (worked)",
        "skill say can score",
        "walk on 0.3 1 0.3",
        "sing 0.1 1 0.1",
        "wait 0.6 1 0 ruled out: it changed nothing",
        "flip the switch 0 1 0",
    ]


@pytest.mark.parametrize("weight", [-1, float("nan"), None])
def test_an_oracle_must_give_weights(weight):
    with pytest.raises(InputError, match="weight of 0 or more"):
        agent(lambda situation, skill: weight).play()
