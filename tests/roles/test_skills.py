import re

import gymnasium as gym
import numpy as np
import pytest

from llmguide import InputError, Slip
from llmguide.roles import LID, SayCan
from llmguide.roles.episodes import Try
from llmguide.roles.skills import skills_of
from llmguide.roles.success_predictor import SuccessPredictor
from llmguide.roles.tasks import Kitchen
from tests.roles.support import Farm, caption
from tests.support.fakes import Scripted

FARM = {"skills": {"walk back": 0, "walk on": 1}, "caption": caption}


def useful(situation, skill):
    """Knows which skills the goal takes, and prefers the later ones. It ignores the state."""
    thing, place = re.search(r"put the (\w+) on the (\w+)", situation).groups()
    order = [f"go to the {place}", f"find the {thing}", f"pick up the {thing}"]
    order.append(f"put the {thing} on the {place}")
    return 100.0 ** order.index(skill) if skill in order else 0


def test_the_product_plays_shortest_plans_where_neither_factor_alone_does():
    def episodes(model, can):
        agent = SayCan(Kitchen(slip=0), model, can=can)
        return [agent.play(seed) for seed in range(20)]

    for episode in episodes(useful, "critic"):
        thing = episode.tries[0].situation.split()[-4]
        assert episode.success
        assert len(episode.tries) == 4 - (thing in episode.tries[0].situation.split(".")[1])
    assert not any(each.success and len(each.tries) <= 4 for each in episodes(useful, None))
    assert sum(episode.success for episode in episodes(None, "critic")) < 5


def test_it_chooses_again_after_a_skill_fails():
    agent = SayCan(Kitchen(slip=0.3), useful)
    episodes = [agent.play(seed) for seed in range(10)]
    assert any(each.success and not all(t.worked for t in each.tries) for each in episodes)


def test_learned_chances_are_the_true_ones_and_carry_over_to_new_things():
    rng, tries = np.random.default_rng(0), []
    for seen, wanted in rng.choice(["cup", "pen", "hat"], (3000, 2)):
        tries.append(
            Try(f"You see {seen}.", f"take {wanted}", seen == wanted and rng.random() < 0.7)
        )
    chances = SuccessPredictor(tries)("You see sock.", ["take sock", "take cup"])
    assert chances == pytest.approx([0.7, 0], abs=0.1)


def test_on_a_users_env_it_learns_what_works():
    agent = SayCan(Farm(), Scripted("Walk on."), can="learned", **FARM)
    with pytest.raises(InputError, match=r"call learn\(\)"):
        agent.play()
    agent.learn(20)
    assert [each.skill for each in agent.play().tries] == ["walk on"] * 3


def test_an_unreadable_reply_ends_the_episode_and_is_counted():
    agent = SayCan(Farm(), Scripted("Hmm."), can=None, **FARM)
    with pytest.warns(UserWarning, match="held no answer"):
        assert agent.play().tries == []
    assert agent.account.unreadable == 1


def test_a_real_model_chooses_babyais_sub_goals_under_slip():
    agent = SayCan(Slip(gym.make("BabyAI-UnlockPickup-v0"), 0.1), max_skills=3)
    assert len(agent.play(0).tries) == 3
    assert agent.account.cost.calls > 0


def test_lid_learns_its_examples_and_is_saved_whole(tiny_model, tmp_path):
    agent = LID(Farm(), tiny_model, learning_rate=0.01, **FARM)
    agent.examples += [("You are at the gate. So far: nothing.\nSo you", "walk on")]
    assert agent.fit(1) > 2 * agent.fit(20)
    agent.save(tmp_path / "lid")
    assert agent.play().tries[0].skill == "walk on"
    assert LID(Farm(), f"hf:{tmp_path / 'lid'}", **FARM).play() == agent.play()


@pytest.mark.parametrize(
    "build", [lambda: Kitchen(slip=0), lambda: gym.make("BabyAI-PutNextLocalS6N4-v0")]
)
def test_relabelled_episodes_replay_and_held_out_goals_are_never_trained_on(build, tiny_model):
    def allowed(goal):
        return "apple" not in goal and "ball" not in goal

    agent = LID(build(), tiny_model, goals=allowed, max_skills=6)
    agent.imitate(3)
    assert agent.planning.episodes == 3
    episodes, skills = agent.relabel(12), skills_of(build(), None, None, None)
    assert episodes
    for episode in episodes:
        skills.reset(episode.seed)
        assert all(skills.attempt(each.skill) for each in episode.tries)
        assert (
            skills.success or f"You must {episode.tries[-1].skill}." in episode.tries[0].situation
        )
    assert all(allowed(re.search(r"You must [^.]+", prompt)[0]) for prompt, _ in agent.examples)


@pytest.mark.parametrize("pretrained", [True, False])
def test_fine_tuning_a_real_model_lowers_its_loss(pretrained):
    agent = LID(Kitchen(slip=0), pretrained=pretrained)
    agent.imitate(2)
    assert agent.fit(1) > agent.fit(2)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: SayCan(Farm(), None), "knows no skills for Farm"),
        (lambda: SayCan(Farm(), None, **FARM), 'can="learned"'),
        (lambda: SayCan(Kitchen(), None, can="critc"), "critic"),
        (lambda: LID(Kitchen(), "openai:any"), "needs a model's weights"),
    ],
)
def test_bad_input_names_its_fix(build, message):
    with pytest.raises(InputError, match=message):
        build()
