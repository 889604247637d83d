import numpy as np
import pytest
from scipy.optimize import linprog

from llmguide import InputError
from llmguide.text import PreferenceGame
from llmguide.text.episodes import Episode
from llmguide.text.judges import PreferenceJudge
from tests.support.fakes import Scripted
from tests.text.support import Bits, Corridor

LESSON = "llmguide/EducationDialogue-v0"


def outcomes(policy):
    return [policy["b"][a] * policy[f"b{a}"][b] for a in "01" for b in "01"]


@pytest.mark.parametrize("method", ["mtpo", "MTPO-tau"])
def test_it_converges_to_the_regularised_equilibrium(method):
    found = np.array(outcomes(PreferenceGame(Bits).solve(method, alpha=0.1, updates=2000)))
    assert found == pytest.approx([0.2783, 0.1941, 0.5099, 0.0177], abs=2e-4)
    fixed_point = np.exp(np.array(Bits.WINS) @ found / 0.1)
    assert found == pytest.approx(fixed_point / fixed_point.sum(), abs=2e-4)


def test_mtpo_is_hard_to_exploit_where_the_best_win_rate_is_not():
    game = PreferenceGame(Bits)
    greedy = game.solve("win_rate", alpha=1e-4, updates=10)
    assert game.exploitability(greedy) == pytest.approx(0.2)
    assert game.win_rate(greedy) == pytest.approx(0.625)
    assert game.exploitability(game.solve("rlhf", alpha=1e-4, updates=10)) == pytest.approx(0.2)
    assert game.exploitability(game.solve("mtpo", alpha=0.02, updates=5000)) < 0.02


def test_the_linear_programs_answer_cannot_be_exploited():
    p = linprog(np.zeros(4), Bits.WINS, [0.5] * 4, [[1] * 4], [1]).x
    assert p == pytest.approx([1 / 7, 2 / 7, 4 / 7, 0])
    policy = {"b": {"0": p[0] + p[1], "1": p[2]}, "b0": {"0": p[0], "1": p[1]}, "b1": {"0": 1}}
    assert PreferenceGame(Bits).exploitability(policy) == pytest.approx(0, abs=1e-9)


def test_single_turn_rlhf_misses_what_pays_only_with_the_right_sequel():
    merits = {"b00": 0.9, "b01": 0.0, "b10": 0.6, "b11": 0.6}
    game = PreferenceGame(Bits, judge=lambda a, b: 0.5 + (merits[a] - merits[b]) / 2)
    assert game.solve("single_turn_rlhf", 0.01)["b"]["1"] > 0.99
    assert game.solve("rlhf", 0.01, 200)["b"]["0"] > 0.99


def test_a_best_reply_cannot_see_the_hidden_student():
    def enjoyed(first, second):
        return 0.5 + (first.count("enjoy") - second.count("enjoy")) / 6

    # At best: a quarter, then a half as the reaction leaves one or two ways, and so on.
    best = 1 / 4 + (1 / 4 + 1 / 4 + 1 / 4) + 1
    game = PreferenceGame(LESSON, 4, judge=enjoyed)
    assert game.exploitability(game.reference) == pytest.approx((best - 3 / 4) / 6)


def test_in_the_lesson_only_mtpo_escapes_the_cycle():
    game = PreferenceGame(LESSON, 4)
    mtpo, rlhf = (game.exploitability(game.solve(m, 0.005, 400)) for m in ("mtpo", "rlhf"))
    assert mtpo < 0.02 < 0.1 < rlhf


def test_a_model_judge_sees_both_orders():
    first, second = Episode(last="one"), Episode(last="two")
    biased = Scripted("A")
    assert PreferenceJudge(None, biased)(first, second) == 0.5
    asked = [chat[-1]["content"] for chat in biased.chats]
    assert [text.index("one") < text.index("two") for text in asked] == [True, False]
    assert PreferenceJudge(None, Scripted("A", "B"))(first, second) == 1
    with pytest.warns(UserWarning, match="held no answer"):
        assert PreferenceJudge(None, Scripted("A", "Hard to say"))(first, second) is None
    real = PreferenceJudge(None, "hf:distilbert/distilgpt2")
    assert real(first, second) + real(second, first) == pytest.approx(1)


def test_what_cannot_be_listed_is_refused():
    with pytest.raises(InputError, match="over 4,096 conversations"):
        PreferenceGame("llmguide/Wordle-v0")

    class Short(Corridor):
        def step(self, action):
            obs, reward, _, _, info = super().step(action)
            return obs, reward, self.steps == 2, False, info

    with pytest.raises(InputError, match=r"llmguide\.text\.History"):
        PreferenceGame(Short)
