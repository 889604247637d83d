import os
import shutil
import string
from functools import cache
from itertools import product

import chess
import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st

import llmguide
from llmguide import InputError
from llmguide.envs.double_t import GOAL, MOVES, STARTS, moved
from llmguide.text import History, generate
from llmguide.text.tasks.deduction import WIN, Deduction
from llmguide.text.tasks.guessing import marks
from llmguide.text.tasks.mate_tables import NEVER, mate_tables
from tests.models.helpers import python
from tests.support.fakes import Scripted
from tests.text.support import Corridor

DIALOGUES = ["TwentyQuestions", "GuessMyCity", "CarDealer", "EducationDialogue"]
NONSENSE = {"Maze": -4, "MazePartial": -4, "TextNav": 0, "TextNavPartial": 0, "Wordle": -1}
NONSENSE |= {"Chess": -1, "Endgames": -1, **dict(zip(DIALOGUES, (-1, -1, 0, 0), strict=True))}
each_task = pytest.mark.parametrize("name", NONSENSE)


def make(name, seed=0, **options):
    env = gym.make(f"llmguide/{name}-v0", **options)
    env.reset(seed=seed)
    return env


@each_task
def test_it_keeps_to_gymnasiums_rules_and_its_data_repeats(name):
    check_env(make(name).unwrapped, skip_render_check=True)
    first, again, other = (generate(f"llmguide/{name}-v0", 4, seed=seed) for seed in (0, 0, 1))
    assert first == again != other
    assert all(turn.action in turn.actions for episode in first for turn in episode.turns)


@each_task
@given(text=st.text(max_size=300).map("~{}".format).filter(lambda text: "$" not in text))
def test_nonsense_has_its_stated_price_and_stays_within_the_space(name, text):
    env = make(name)
    obs, reward, terminated, truncated, _ = env.step(text)
    assert (reward, terminated, truncated) == (NONSENSE[name], False, False)
    assert obs in env.observation_space


@each_task
def test_nonsense_ends_at_the_limit_and_other_types_are_refused(name):
    env = make(name)
    with pytest.raises(InputError, match="is a text"):
        env.unwrapped.step(0)
    ends = [any(env.step("")[2:4]) for _ in range(env.unwrapped.limit)]
    assert ends.index(True) == len(ends) - 1


def test_the_maze_has_its_published_values():
    env = make("Maze")
    assert env.unwrapped.best == pytest.approx(-6.84)
    assert env.step(" Move RIGHT. ")[:2] == (
        "The goal is in row 8, column 6.\nYou are in row 1, column 2.\nWalls: up, down.",
        -1,
    )
    assert sum(env.step("move up")[1] for _ in range(99)) == -100
    values = dict.fromkeys(STARTS, -1.0)
    for _ in range(100):
        values = {
            cell: np.mean(
                [0 if moved(cell, m) == GOAL else values[moved(cell, m)] - 1 for m in MOVES]
            )
            for cell in STARTS
        }
    assert np.mean([*values.values()]) == pytest.approx(-85.89, abs=0.005)
    assert -101 < make("MazePartial").unwrapped.best < -6.84


def test_partly_observed_tasks_hide_the_place():
    assert "row" not in make("MazePartial").step("move right")[0]
    assert "room" not in make("TextNavPartial").step("go east")[0]


def test_text_nav_is_lost_by_eating():
    env = make("TextNav", make("TextNav").unwrapped.cases.index("bedroom"))
    env.step("take stale food")
    assert env.step("eat stale food")[1:3] == (0, True)
    assert env.unwrapped.best == 1


def test_wordle_marks_repeated_letters_and_takes_any_spacing():
    assert marks("speed", "abide") == "b b y b y"
    assert marks("start", "smart") == "g b g g g"
    assert make("Wordle").step("BREAD")[1:3] == make("Wordle").step("b r e a d")[1:3] == (0, True)


@given(st.lists(st.lists(st.sampled_from("abc"), min_size=6, max_size=6), max_size=4))
def test_branch_and_bound_finds_what_a_full_search_does(rows):
    rows += [[WIN if secret == guess else "no" for secret in range(6)] for guess in range(6)]

    @cache
    def cost(secrets):
        splits = ([tuple(s for s in secrets if r[s] == a) for a in {*r} - {WIN}] for r in rows)
        useful = (parts for parts in splits if secrets not in parts)
        return min(sum(len(part) + cost(part) for part in parts if part) for parts in useful)

    game = Deduction({str(number): row for number, row in enumerate(rows)})
    assert game.solve(tuple(range(6)))[0] == cost(tuple(range(6)))


@pytest.mark.parametrize("name", ["Wordle", "TwentyQuestions", "GuessMyCity"])
def test_the_expert_earns_the_optimum_within_the_limit(name):
    task = make(name).unwrapped
    secrets = tuple(range(len(task.cases)))
    assert task.best == pytest.approx(-task.game().solve(secrets)[0] / len(secrets))


def test_the_dealers_expert_beats_every_fixed_pair_of_offers():
    env = make("CarDealer")

    def revenue(offers, seed):
        env.reset(seed=seed)
        steps = (env.step(offer) for offer in offers)
        return next((step[1] for step in steps if step[2]), 0)

    pairs = product(env.unwrapped.actions(), repeat=2)
    assert max(np.mean([revenue(p, s) for s in range(20)]) for p in pairs) < env.unwrapped.best
    assert revenue(["A discount! Just $9,500."], 0) == 9.5


def test_the_mate_tables_agree_with_python_chess():
    white, black = mate_tables()
    assert white[white < NEVER].max() == 10
    rng = np.random.default_rng(0)
    for king, queen, other in rng.permutation(np.argwhere(white < NEVER))[:300].tolist():
        board = chess.Board(None)
        board.set_piece_map(
            {
                s: chess.Piece.from_symbol(p)
                for s, p in zip((king, queen, other), "KQk", strict=True)
            }
        )
        assert board.is_valid()
        found = []
        for move in board.legal_moves:
            board.push(move)
            found.append(black[board.king(True), chess.lsb(board.queens), other])
            assert (found[-1] == 0) == board.is_checkmate()
            assert found[-1] == NEVER or not board.is_stalemate()
            board.pop()
        assert white[king, queen, other] == min(found) + 1


def test_the_endgames_expert_mates_in_the_stated_moves():
    for seed in range(12):
        env = make("Endgames", seed)
        rewards = [env.step(env.unwrapped.expert())[1] for _ in range(seed % 4 + 1)]
        assert rewards[-1] == sum(rewards) == 1


def test_an_illegal_move_changes_nothing():
    env = make("Chess")
    for move in ("e5", "--", "Ke2"):
        assert env.step(move)[:2] == (make("Chess").reset()[0], -1)
    assert env.step("e4")[0].split("\n")[4] == ". . . . P . . ."


@pytest.mark.skipif(
    not (shutil.which("stockfish") or shutil.which("/usr/games/stockfish") or "CI" in os.environ),
    reason="Stockfish is not installed",
)
def test_a_real_stockfish_mates_a_fool_and_never_keeps_python_alive():
    with make("Chess", engine="stockfish") as env:
        rewards = []
        while not env.unwrapped.board.is_game_over():
            legal = env.unwrapped.actions()
            rewards.append(env.step(next((m for m in ("f3", "g4") if m in legal), legal[0]))[1])
        assert rewards[-1] == sum(rewards) == -1
    with pytest.raises(InputError, match="check its options"):
        make("Chess", engine="stockfish", options={"Mood": 1}).step("e4")
    code = "import gymnasium as g, llmguide; e = g.make('llmguide/Chess-v0', engine='stockfish')"
    assert python(f"{code}; e.reset(); print(e.step('e4')[1])").stdout == "0.0\n"


def test_what_is_missing_is_named():
    with pytest.raises(InputError, match="is not a program"):
        make("Chess", engine="no-such-engine")
    with pytest.raises(InputError, match="speaks UCI"):
        make("Chess", engine="true").step("e4")
    code = "import sys; sys.modules['chess'] = None; import gymnasium as g, llmguide;"
    done = python(f"{code} g.make('llmguide/Wordle-v0'); print(1); g.make('llmguide/Chess-v0')")
    assert (done.stdout, '".[text]"' in done.stderr) == ("1\n", True)


@pytest.mark.parametrize("name", DIALOGUES)
def test_a_real_model_plays_the_partner(name):
    env = make(name, partner=llmguide.models.DEFAULT_MODEL, reply_tokens=8)
    obs = env.step(env.unwrapped.actions()[1])[0]
    assert (obs.count("\n"), env.unwrapped.account.cost.calls, env.unwrapped.best) == (1, 1, None)
    assert {*obs} <= {*string.printable}


def test_a_partner_never_names_its_city_and_is_not_misread():
    obs = make("GuessMyCity", partner=Scripted("MADRID, in Spain")).step("Where?")[0]
    assert obs.endswith("Where? ..., in ...")
    env = make("TwentyQuestions", partner=Scripted("There is no telling"))
    with pytest.warns(UserWarning, match="held no answer"):
        assert env.step("Does it bark?")[0].endswith("I do not follow.")
    assert env.unwrapped.account.unreadable == 1


@pytest.mark.parametrize("name", ["Maze", "TextNav"])
def test_wrap_shapes_it_and_checked_plans_are_data(name):
    env, rng = llmguide.wrap(make(name), "search", gamma=0.9), np.random.default_rng(0)
    _, info = env.reset(seed=1)
    start, total = info["llmguide"]["potential"], 0
    for turn in range(5):
        info = env.step(rng.choice([*info["actions"], "hum"]))[4]
        total += 0.9**turn * info["llmguide"]["shaping"]
    assert total == pytest.approx(0.9**5 * info["llmguide"]["potential"] - start)
    assert start != 0
    assert all(each.success for each in generate(f"llmguide/{name}-v0", 20, planner="search"))


def test_history_shows_the_last_lines():
    env = History(Corridor(), 3)
    env.reset()
    assert [env.step(action)[0] for action in ("go", "wait")] == ["a\n> go\nb", "b\n> wait\nb"]
