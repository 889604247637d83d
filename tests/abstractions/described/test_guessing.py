"""How a model is asked, and what is made of its replies."""

import pytest

import llmguide
from llmguide.abstractions import FromDescription
from llmguide.abstractions.described.guessing import MOST_ASKED, MOST_CHATS
from llmguide.core import BudgetError, Completion, ModelError
from llmguide.envs.bakery import NAMES
from llmguide.models import DEFAULT_MODEL
from tests.abstractions.described.support import Given, bakery, play, sloppy_baker
from tests.support.fakes import Liking, Scripted

STOVE = FromDescription("Light the stove.", ["wood", "stove_lit", "match", "soap"])


def guesses(planner, route=STOVE):
    env = llmguide.wrap(Given([0] * len(route.variables)), planner, abstraction=route)
    env.reset()
    found = {}
    for edge in env.abstraction.graph.edges:
        assert edge.status == "guessed"
        found.setdefault(edge.target, []).append(edge.need)
    return found, env


def test_the_default_model_guesses_once_and_its_replies_are_stored(tmp_path):
    recording = llmguide.make_planner(DEFAULT_MODEL, transcript=tmp_path / "replies.jsonl")
    live, env = guesses(recording)
    assert live[None][0] == "stove_lit"
    assert (env.last_plan.source, env.planning.cost.calls) == ("model", 6)
    for planner, source in (
        (DEFAULT_MODEL, "cache"),
        (f"replay:{tmp_path}/replies.jsonl", "replay"),
    ):
        stored, env = guesses(planner)
        assert (stored, env.last_plan.source, env.planning.cost.calls) == (live, source, 0)


def test_a_real_server_picks_from_the_list(llama_server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", llama_server)
    found, env = guesses(llmguide.make_planner("openai:any", reply_tokens=16))
    assert found[None]
    assert 1 < env.planning.cost.calls <= 5


def test_training_asks_nothing_more():
    env = bakery(planner=(model := Liking("cake")))
    play(env, sloppy_baker(), 20)
    assert len(model.prompts) == len(NAMES) + 2
    assert env.planning.sources == {"model": 1, "experience": 20}


def test_no_model_is_asked_with_search():
    found, env = guesses("search")
    assert (found, env.planning.sources) == ({}, {"search": 1})


def test_the_calls_are_bounded_however_many_variables_there_are():
    route = FromDescription("Get part 7.", [f"part {n}" for n in range(300)])
    assert guesses(Liking("part 7."), route)[1].planning.cost.calls == MOST_ASKED + 2
    chain = Scripted(*(f"{n}" for n in range(1, 300)))
    assert guesses(chain, route)[1].planning.cost.calls == MOST_CHATS + 1
    with pytest.raises(BudgetError, match="max_calls=3"):
        guesses(llmguide.make_planner(Liking(), max_calls=3), route)


def test_the_order_of_the_names_tells_the_model_nothing():
    first, second = Liking(), Liking()
    guesses(first)
    guesses(second, FromDescription(STOVE.sentence, STOVE.variables[::-1]))
    assert first.prompts == second.prompts


def test_a_chat_reply_counts_by_its_listed_numbers_alone():
    """The list is sorted: match, soap, stove lit, wood."""
    model = Scripted("<think>2?</think>3", "4, 1, 3, 99 or 2.5 __import__('os')", "0")
    assert guesses(model)[0] == {None: ["stove_lit"], "stove_lit": ["wood", "match"]}
    assert "3. stove lit" in model.chats[0][-1]["content"]


@pytest.mark.parametrize("reply", ["No idea.", Completion("<think>3", cut_off=True)])
def test_a_model_that_picks_nothing_is_an_error_and_not_a_run_without_one(reply):
    with pytest.raises(ModelError, match="picked none"):
        guesses(Scripted(reply))


def test_the_shuffled_control_gives_the_guesses_to_other_variables():
    planner = llmguide.make_planner(Scripted("3", "4, 1", "0"), strategy="shuffled", seed=1)
    found, env = guesses(planner)
    assert found != {None: ["stove_lit"], "stove_lit": ["wood", "match"]}
    assert len(found[found[None][0]]) == 2
    assert env.planning.sources == {"model, shuffled": 1}


def test_guesses_decide_what_is_explored_first():
    def aims(name):
        guess = Scripted(str(NAMES.index(name) + 1), "0")
        env = bakery(planner=guess)
        env.action_space.seed(0)
        play(env, lambda obs: env.action_space.sample(), 6)
        return env.last_plan.plan.steps

    assert "get omelette" in aims("omelette")
    assert "get omelette" not in aims("lemonade")
