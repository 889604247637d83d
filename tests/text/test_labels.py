"""What a text run calls held out, policy-invariant or a success, is so."""

import json
import shutil

import chess
import gymnasium as gym
import numpy as np
import pytest

import llmguide
from llmguide import InputError, registry
from llmguide.studies.spec import load
from llmguide.text import History, Learner, generate
from llmguide.text.evaluation import holds_out
from llmguide.text.generation import Generated
from llmguide.text.tasks.guessing import Wordle
from tests.promises.support import STORED
from tests.support.fakes import Liking, Scripted
from tests.support.workers import in_this_process
from tests.text.support import Cliff, Corridor

WORDLE, ENDGAMES = "llmguide/WordleHeldOut-v0", "llmguide/Endgames-v0"
SMALL = {"data": 8, "pretrain": 1, "rollouts": 16, "comparisons": 16, "batch_size": 8}


@pytest.mark.parametrize("algo", ["ppo", "mtpo", "single_turn_rlhf"])
def test_training_meets_no_secret_of_the_evaluation(tiny_model, monkeypatch, algo):
    met, start = [], Wordle._start
    monkeypatch.setattr(Wordle, "_start", lambda task, case: (met.append(case), start(task, case)))
    learner = Learner(WORDLE, algo, model=tiny_model, **SMALL)
    learner.learn(32)
    trained, met[:] = set(met), []
    learner.evaluate(10)
    assert (learner.held_out, len(set(met)), trained & set(met)) == (True, 10, set())
    assert len(trained) > 8


def test_perfect_defence_never_leads_to_an_endgame_of_the_evaluation():
    task = gym.make(ENDGAMES).unwrapped
    assert len({*task.test_cases} - {*task.cases}) == 100
    tried = 0
    for seed in range(100):
        task.reset(seed=seed)
        now = task.board.king(chess.BLACK)
        assert task.board.fen() == task.test_cases[seed]
        for before in chess.SquareSet(chess.BB_KING_ATTACKS[now]):
            task.board = board = chess.Board(task.test_cases[seed])
            if not board.piece_at(before):
                board.set_piece_at(before, board.remove_piece_at(now))
                board.turn = chess.BLACK
                if board.is_valid():
                    tried += 1
                    assert task._defend().to_square != now
    assert tried > 100


def test_nothing_is_called_held_out_where_we_cannot_tell(tiny_model):
    class Mine(Wordle):
        pass

    sure = [gym.make(ENDGAMES), History(gym.make(WORDLE, max_episode_steps=3), 2)]
    unsure = [gym.make("llmguide/Wordle-v0"), gym.make(ENDGAMES, engine="true")]
    unsure += [Corridor(), Mine(held_out=True), gym.Wrapper(gym.make(WORDLE))]
    assert [holds_out(env, Generated()) for env in sure + unsure] == [True] * 2 + [False] * 5
    data = Learner("llmguide/Wordle-v0", "prompted", model=Scripted("?"), data=4).data
    assert not Learner(WORDLE, model=tiny_model, data=data).held_out


def test_only_a_learner_of_the_tasks_reward_is_policy_invariant(tiny_model):
    found = {
        algo
        for algo in registry.TEXT_METHODS
        if not Learner(
            Corridor, algo, model=Scripted("go") if algo == "prompted" else tiny_model, data=2
        ).policy_invariant
    }
    assert found == {"mtpo", "mtpo_tau", "rlhf", "single_turn_rlhf"}


@in_this_process()
def test_a_studys_runs_and_report_carry_the_labels(tiny_model, tmp_path):
    study = {"envs": [WORDLE, "llmguide/Wordle-v0"], "algos": ["bc", "rlhf"], "seeds": 1}
    study |= {"steps": 1, "evaluations": 1, "eval_episodes": 2}
    llmguide.study({**study, "arms": {"a": {"model": tiny_model, **SMALL}}}, tmp_path, workers=1)
    runs = [json.loads(file.read_text()) for file in tmp_path.glob("runs/*.json")]
    assert len(runs) == 4
    for run in runs:
        assert run["held_out"] is (run["settings"]["env"] == WORDLE)
        assert run["policy_invariant"] is (run["settings"]["algo"] == "bc")
        assert run["success_from"] == "the env's is_success or success"
    assert "not policy-invariant" in (tmp_path / "report.html").read_text("utf-8")


def test_a_report_of_earlier_runs_says_that_mtpo_is_not_policy_invariant(tmp_path):
    notes = llmguide.report(shutil.copytree(STORED / "studies/corridor", tmp_path / "old")).notes
    assert any("MTPO and RLHF are not" in note for note in notes)


def test_a_shaped_env_is_scored_by_the_tasks_own_reward(tiny_model):
    def shaped():
        return llmguide.wrap(gym.make("llmguide/Maze-v0"), "search", gamma=0.9)

    plain, guided = (
        Learner(env, "prompted", model=Liking("move down"), data=3)
        for env in ("llmguide/Maze-v0", shaped)
    )
    assert plain.data != guided.data
    assert plain.evaluate(3) == guided.evaluate(3)
    with pytest.raises(InputError, match="same gamma"):
        Learner(shaped, "ppo", model=tiny_model, gamma=0.95)
    with pytest.raises(InputError, match=r"TransformReward.*changes the reward"):
        generate(lambda: gym.wrappers.TransformReward(shaped(), np.sign), 1)


@pytest.mark.parametrize(
    ("key", "success", "rates"),
    [
        ("home", None, [None, None]),
        ("success", None, [0, 1]),
        ("home", "home", [0, 1]),
        ("is_success", lambda obs, reward, terminated, info: obs == "fell", [1, 0]),
    ],
)
def test_success_is_the_users_or_the_tasks_and_never_guessed(key, success, rates):
    for action, rate in zip(("jump", "walk"), rates, strict=True):
        learner = Learner(lambda: Cliff(key), "prompted", model=Liking(action), success=success)
        assert learner.evaluate(2) == {"return": 1} | ({} if rate is None else {"success": rate})
        assert (learner.success_from is None) == (rate is None) == (learner.data[0].success is None)


@in_this_process()
def test_a_study_takes_the_users_success_and_asks_for_none_that_is_unknown(tiny_model, tmp_path):
    study = {"envs": ["tests.text.support:Cliff"], "algos": ["bc"], "seeds": 1, "steps": 1}
    study |= {"evaluations": 1, "eval_episodes": 2, "arms": {"a": {"model": tiny_model}}}
    for envs in (study["envs"], ["llmguide/EducationDialogue-v0"]):
        with pytest.raises(InputError, match="Nothing tells a success"):
            load({**study, "envs": envs, "metric": "success"})
    for name, more in {"unknown": {}, "given": {"success": "home"}}.items():
        (group,) = llmguide.study(study | more, tmp_path / name, workers=1).groups.values()
        assert group.runs[0]["success_from"] == ("the user's info key home" if more else None)
        assert ("success" in group.runs[0]["metrics"]) == bool(more)


GOALS = {
    "Maze": lambda each: "You are in row 8, column 6." in each.last,
    "TextNav": lambda each: each.last.endswith("in the fridge.\nThe fridge is closed."),
    "CarDealer": lambda each: each.last.endswith("I will buy it."),
    "Endgames": lambda each: each.turns[-1].reward == 1,
    "EducationDialogue": lambda each: None,
    **dict.fromkeys(
        ("Wordle", "TwentyQuestions", "GuessMyCity"), lambda each: each.last.endswith("Correct.")
    ),
}


@pytest.mark.parametrize("name", GOALS)
def test_a_built_in_tasks_success_is_its_goal(name):
    data = generate(f"llmguide/{name}-v0", 25)
    assert [each.success for each in data] == [GOALS[name](each) for each in data]
    assert any(each.success for each in data) == (name != "EducationDialogue")
