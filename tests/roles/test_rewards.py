import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from stable_baselines3.common.monitor import Monitor

import llmguide
from llmguide import InputError
from llmguide.core import BudgetError, Completion
from llmguide.roles import ELLM, Judge
from llmguide.roles.answers import option_in
from llmguide.roles.tasks import Deal, LavaRoom, MatrixGame, Ultimatum
from tests.roles.support import Farm, caption, event, goals, letters, played
from tests.support.fakes import Liking, Scripted

WORDS = {"caption": caption, "event": event}
OWN = {**WORDS, "embedder": letters, "threshold": 0.999}


def test_ellm_pays_each_goal_once_an_episode_and_logs_the_tasks_own_return():
    env = Monitor(ELLM(goals, scale=0.5, **OWN).wrap(Farm()))
    for _ in range(2):
        rewards, infos = played(env, [1, 0, 1, 1, 1])
        assert rewards == [0.5, 0, 0, 0.5, 1]
    assert infos[0]["llmguide"]["goals_reached"] == ["visit the well"]
    assert infos[-1]["episode"]["r"] == 1
    assert not any(info["llmguide"]["policy_invariant"] for info in infos)
    assert played(ELLM(goals, task_weight=0, **OWN).wrap(Farm()), [1, 1, 1])[0] == [1, 1, 0]


def test_ellm_matches_by_meaning_and_not_by_a_shared_word():
    role = ELLM(None, threshold=0.9)
    goal, cosine = role.match("eat cow", ["place table", "eat the cow"])
    assert goal == "eat the cow"
    assert 0.9 < cosine < 1
    assert role.match("eat cow", ["drink cow"]) is None
    assert ELLM(None).match("close the yellow door", ["open the yellow door"]) is None


def test_ellm_ranks_a_list_by_scores_and_reads_a_chat_models_own_goals():
    listed = ["visit the gate", "visit the barn", "visit the well"]
    assert ELLM(Liking("well", "barn"), goals=listed, count=2).suggest("A.") == listed[:0:-1]
    chatty = ELLM(Scripted("1. Visit the barn\n2. Sing"), **OWN)
    assert played(chatty.wrap(Farm()), [1, 1])[0] == [0, 1]
    drawn = {ELLM(None, goals=listed, count=1, seed=seed).suggest("A.")[0] for seed in range(20)}
    assert drawn == {*listed}


@pytest.mark.parametrize("source", ["oracle", "none", "model"])
def test_ellm_on_crafter_pays_for_achievements_alone(source):
    model = {"oracle": {"model": lambda _: ["collect sapling"]}, "none": {"model": None}}
    role = ELLM(**model.get(source, {}), task_weight=0)
    env = role.wrap(gym.make("llmguide/CrafterSymbolic-v0"))
    rewards, infos = played(env, [5] * 60)
    reached = [goal for info in infos for goal in info["llmguide"]["goals_reached"]]
    assert infos[-1]["achievements"]["collect_sapling"] > 1
    assert sum(rewards) == len(reached) <= 1
    assert reached == ["collect sapling"] or source != "oracle"
    assert (role.account.cost.calls > 0) == (source == "model")


@pytest.mark.parametrize(
    ("task", "oracle"),
    [
        (lambda: Ultimatum("$100"), lambda s: ("reject" in s) == (int(s.split()[3][1:]) < 100)),
        (lambda: MatrixGame("equal"), lambda s: s.split()[-3] == s.split()[-1][:-1]),
        (lambda: Deal("push-over"), lambda s: int(s.split()[-5][:-1]) < int(s.split()[-1][:-1])),
        (LavaRoom, lambda s: "goal" in s and "lava" not in s),
    ],
    ids=["ultimatum", "matrix", "deal", "lava"],
)
def test_a_judge_that_reads_the_story_exactly_pays_the_true_objective(task, oracle):
    env, rng, seen = Judge("Any.", model=oracle).wrap(task()), np.random.default_rng(0), set()
    detour = [1, 2, 0, 2, 2, 2, 2, 0, 2] if task is LavaRoom else []
    for seed in range(40):
        over, script, _ = False, [*detour] if seed % 2 else [], env.reset(seed=seed)
        while not over:
            action = script.pop(0) if script else rng.integers(env.action_space.n)
            _, reward, terminated, truncated, info = env.step(action)
            over = terminated or truncated
            assert reward == info["llmguide"]["task_reward"]
        seen.add(reward)
    assert seen == {0, 1}


def test_an_unreadable_verdict_is_counted_and_is_not_a_no():
    judge = Judge("Hurry.", model=Scripted("Yes.", "I have no idea."), **WORDS)
    env = judge.wrap(Farm())
    assert played(env, [1, 1, 1])[0] == [0, 0, 1]
    with pytest.warns(UserWarning, match="held no answer"):
        rewards, infos = played(env, [1, 0, 1, 1, 1])
    assert (rewards[-1], infos[-1]["llmguide"]["verdict"]) == (1, None)
    played(env, [1, 0, 1, 1, 1])
    account = judge.account
    assert (account.questions, account.unreadable, account.unanswered) == (2, 1, 2)


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("No.", "no"),
        ("**Yes**, it is met.", "yes"),
        ("<think>yes? yes.</think> No", "no"),
        ("Yes or no? Answer: no", "no"),
        ("There is no way to tell.", None),
        ("Yes. No.", None),
        ("Nobody knows", None),
        ("", None),
    ],
)
def test_replies_are_read_as_people_would(text, answer):
    assert option_in(Completion(text), ("yes", "no")) == answer


def test_calls_are_capped_and_a_second_judge_pays_for_none(mock_server):
    mock_server.script("Yes")
    first, second = (Judge("Hurry.", model="openai:any", max_calls=2) for _ in range(2))
    assert first.verdicts(["A.", "B.", "A."]) == [True] * 3
    with pytest.raises(BudgetError):
        first.verdicts(["C."])
    assert second.verdicts(["A.", "B."]) == [True] * 2
    assert (len(mock_server.requests), second.account.cost.calls) == (2, 0)


@pytest.mark.parametrize("method", ["ask", "compare"])
def test_a_real_model_gives_a_verdict(method):
    examples = {"You win.": True, "You lose.": False, "You are first.": True, "You quit.": False}
    judge = Judge("Win.", examples, method=method)
    assert {type(each) for each in judge.verdicts(["You win again.", "You fall."])} == {bool}
    assert judge.account.cost.calls >= 2


@pytest.mark.filterwarnings("ignore:A reply of")
def test_a_real_server_judges_and_suggests(llama_server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", llama_server)
    options = {"model": "openai:local", "reply_tokens": 12}
    judge = Judge("Reach the mill.", {"You visit the mill.": True}, **options, **WORDS)
    for role in (judge, ELLM(**options, **OWN)):
        played(role.wrap(Farm()), [1, 1, 1])
        assert role.account.questions == role.account.cost.calls > 0
        assert role.account.cost.tokens > 0


def test_the_coin_is_fair_and_keeps_its_word():
    stories = [f"Story {number}." for number in range(400)]
    verdicts = Judge("Any.", model=None).verdicts(stories)
    assert 160 < sum(verdicts) < 240
    assert Judge("Any.", model=None).verdicts(stories) == verdicts


def test_a_role_goes_over_shaping_and_its_words_see_the_envs_own_observation():
    role = ELLM(lambda _: ["pick up the yellow key"])
    env = role.wrap(llmguide.make("MiniGrid-DoorKey-5x5-v0", planner="search"))
    env.reset(seed=0)
    actions = np.random.default_rng(0).integers(4, size=200)
    infos = [env.step(action)[4]["llmguide"] for action in actions]
    assert sum(info["role_reward"] for info in infos) == 1
    assert any(info["shaping"] for info in infos)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("task", [Ultimatum, MatrixGame, Deal])
def test_the_tasks_keep_to_gymnasiums_rules(task):
    check_env(task(), skip_render_check=True)
    assert all(task(objective).objective for objective in task.OBJECTIVES)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ELLM(None).wrap(Farm()), "no words for Farm. Pass caption="),
        (lambda: ELLM(None, goals="sing"), "list of texts"),
        (lambda: ELLM(None, treshold=1), "treshold"),
        (lambda: ELLM(None, embedder="openai:x"), "needs a model's weights"),
        (lambda: played(ELLM(None, **OWN).wrap(Farm()), [1]), "Pass goals="),
        (lambda: played(ELLM(goals, caption=lambda obs: "").wrap(Farm()), []), "2 arguments"),
        (lambda: played(ELLM(goals, caption=lambda *_: 3).wrap(Farm()), []), "some words"),
        (lambda: ELLM(None).wrap("CartPole-v1"), "one gymnasium env"),
        (lambda: Judge(" "), "objective"),
        (lambda: Judge("A.", {"B.": "yes"}), "True or False"),
        (lambda: Judge("A.", model=Scripted(""), method="compare"), "needs an hf: model"),
        (lambda: Judge("A.", model=None).verdicts("B."), "list of texts"),
    ],
)
def test_bad_input_names_its_fix(build, message):
    with pytest.raises(InputError, match=message):
        build()
