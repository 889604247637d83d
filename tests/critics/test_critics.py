import pytest

from llmguide import InputError
from llmguide.core import CheckedPlan, Plan
from llmguide.critics import PlanCritic, replay
from tests.support.levels import DOORKEY, KEY_PLAN, drawn, grounded

PICK, OPEN, GO = KEY_PLAN
DROP = "drop the yellow key"


def test_a_good_plan_passes_at_both_levels():
    level, problem = grounded(DOORKEY)
    plan = PlanCritic().check(problem, KEY_PLAN)
    assert plan == CheckedPlan(KEY_PLAN, fingerprint=problem.fingerprint)
    words = ("turn left", "turn right", "move forward", "pick up", "drop", "toggle")
    steps = tuple(words[action] for action in problem.refine(plan))
    in_actions = PlanCritic().check(problem, Plan(steps, "actions"))
    assert isinstance(in_actions, CheckedPlan)
    assert replay(level, problem.refine(in_actions)) == replay(level, problem.refine(plan)) > 0.9


@pytest.mark.parametrize(
    ("steps", "kind", "step", "legal"),
    [
        ([OPEN], "illegal", 1, (PICK,)),
        ([PICK, GO], "illegal", 2, (OPEN, DROP)),
        ([PICK, DROP, PICK, OPEN, GO], "loop", 2, (OPEN, DROP)),
        (["go to the yellow key"] * 2, "loop", 2, (PICK,)),
        ([PICK, OPEN], "short", 3, (DROP, GO)),
        ([], "short", 1, (PICK,)),
        ([*KEY_PLAN, DROP], "extra", 4, ()),
    ],
)
def test_rejections(steps, kind, step, legal):
    rejection = PlanCritic().check(grounded(DOORKEY)[1], steps)
    assert (rejection.kind, rejection.step, rejection.legal) == (kind, step, legal)


def test_a_rejection_reads_as_a_sentence():
    assert str(PlanCritic().check(grounded(DOORKEY)[1], [OPEN])) == (
        'Step 1 ("open the yellow door") fails: the yellow door is locked, and you do not hold the '
        "yellow key. Legal there: pick up the yellow key."
    )


def test_turning_in_a_circle_is_a_loop():
    rejection = PlanCritic().check(grounded(DOORKEY)[1], Plan(("turn left",) * 4, "actions"))
    assert (rejection.kind, rejection.step) == ("loop", 4)


def test_one_string_is_no_plan():
    with pytest.raises(InputError, match="list of steps"):
        PlanCritic().check(grounded(DOORKEY)[1], GO)


@pytest.mark.parametrize(
    ("actions", "step", "reason"),
    [
        ([2], 2, "goes on"),
        ([1, 2], 2, "fails the episode"),
        ([2, 2, 2], 2, "before the plan ends"),
        ([0] * 9, 5, "out of time"),
    ],
)
def test_replay_rejects_and_leaves_the_env_alone(actions, step, reason):
    level, _ = drawn("#####", "#>.*#", "#~..#", "#####", max_steps=5)
    rejection = replay(level, actions)
    assert (rejection.kind, rejection.step) == ("replay", step)
    assert reason in rejection.reason
    assert (level.agent_pos, level.step_count) == ((1, 1), 0)


def test_replay_catches_what_the_model_does_not_know():
    level, problem = drawn("#####", "#>.*#", "#####")
    plan = PlanCritic().check(problem, [GO])
    level.max_steps = 1
    assert replay(level, problem.refine(plan)).kind == "replay"
