"""Every line of the first plan is read, and nothing after it."""

import pytest

import llmguide
from llmguide.abstractions import read_pddl
from llmguide.abstractions.graph.pddl.plans import read_plan_file
from llmguide.planners.replies import read_plan
from tests.support.fakes import Scripted
from tests.support.levels import DOORKEY, KEY_PLAN, grounded

DOMAIN = """(define (domain kiln) (:predicates (loaded ?p) (fired ?p))
  (:action load :parameters (?p) :effect (loaded ?p))
  (:action unload :parameters (?p) :precondition (loaded ?p) :effect (not (loaded ?p)))
  (:action fire :parameters (?p) :precondition (loaded ?p) :effect (fired ?p)))"""
PROBLEM = "(define (problem one) (:domain kiln) (:objects pot) (:init) (:goal (fired pot)))"
KILN = read_pddl(DOMAIN, PROBLEM)
LOAD, FIRE = "(load pot)", "(fire pot)"
PICK, OPEN, GO = KEY_PLAN

LAYOUTS = [
    lambda steps: "\n".join(steps),
    lambda steps: "\n\n".join(steps),
    lambda steps: "\n".join(f"{step}." for step in steps),
    lambda steps: "\n".join(f"{n}. {step}" for n, step in enumerate(steps, 1)),
    lambda steps: "\n".join(f"1. {step}" for step in steps),
    lambda steps: "\n".join(f"- {step}" for step in steps),
    lambda steps: "\n\n".join(f"**Step {n}:**\n{step}" for n, step in enumerate(steps, 1)),
    lambda steps: "\n".join(f"{n}) {s}\n   - It helps." for n, s in enumerate(steps, 1)),
    lambda steps: "\n".join(f"Step {n}:\n```\n{s}\n```" for n, s in enumerate(steps, 1)),
    lambda steps: "```\n" + "\n".join(steps) + "\n```",
    lambda steps: "\n".join(f"Action {n}: {step}" for n, step in enumerate(steps, 1)),
    lambda steps: "Plan:\n" + "\n".join(steps),
]


@pytest.fixture(params=["grid", "pddl"])
def task(request):
    if request.param == "pddl":
        return KILN, [LOAD, FIRE], "(unlod pot)"
    return grounded(DOORKEY)[1], list(KEY_PLAN), "sing a song"


def read(problem, text):
    return read_plan(problem, problem.initial, text)


def test_a_line_that_names_no_step_reaches_the_critic(task):
    problem, steps, odd = task
    for layout in LAYOUTS:
        for place in range(len(steps) + 1):
            written = [*steps[:place], odd, *steps[place:]]
            assert read(problem, layout(written)) == written, layout(written)


def test_words_around_a_plan_and_a_second_plan_are_not_read(task):
    problem, steps, _ = task
    after = ["That reaches the goal.", "Or else:\n{}", "---\n{}", "You see: a hat.\nPlan?\n{}"]
    for layout in LAYOUTS:
        for first in (steps, steps[:-1]):
            for rest in after:
                text = f"Here is a plan:\n{layout(first)}\n\n{rest.format(layout(steps))}"
                assert read(problem, text) == first, text
        assert read(problem, text := f"{layout(steps)}\n\n{layout(steps[::-1])}") == steps, text


@pytest.mark.parametrize(
    ("text", "steps"),
    [
        ("Pik up the key.\nOpen the door.", ["pik up the key", OPEN]),
        ("pick up the key -> opn the door -> go to the goal", [PICK, "opn the door", GO]),
        ("Pick up the key.\nSing.\nOpen the door.", [PICK, "sing", OPEN]),
        ("1. pick up the key\nopen the door\n3. go to the goal", [PICK, OPEN, GO]),
        ("1. The key:\n   - pick up the key\n   - open the door", [PICK, OPEN]),
        ("First: pick up the key\nNext: open the door\nFinally: go to the goal", [PICK, OPEN, GO]),
        ("Pick up the key. Alternatively, open the door.", [PICK]),
        ("You should pick up the key.\nThen open the door.", [PICK, OPEN]),
        ("Facts:\n- It is locked.\n- You need to open the door.\n\n1. pick up the key", [PICK]),
        ("You must go to the goal.\npick up the key\nopen the door", [PICK, OPEN]),
        ("1. go to the goal\nThat fails.\nFinal answer:\n1. pick up the key", [PICK]),
        ("Facts:\n- It is locked.\n- It is far.\n- Go to the goal.\nPlan: pick up the key", [PICK]),
    ],
)
def test_grid_plans(text, steps):
    assert read(grounded(DOORKEY)[1], text) == steps


@pytest.mark.parametrize(
    "text",
    [
        "(load pot); (fire pot)",
        "(load pot) -> (fire pot)",
        "(load pot) and after a while (fire pot)",
        "We start with (load pot).\n(fire pot)",
        "I will (load pot), and not (unload pot).\n(load pot)\nHeat it with (fire pot).",
        "(load pot)\n(fire pot)\n(load pot)\n(fire pot)",
        "1. (load pot) - needed for (fire pot)\n2. (fire pot)",
        "First (load pot).\nThen (fire pot).",
        '["(load pot)", "(fire pot)"]',
        "(load pot) ; in it goes\n; and now\n(fire pot)\n; cost = 2",
    ],
)
def test_pddl_plans(text):
    assert read(KILN, text) == [LOAD, FIRE]


def test_a_step_may_have_a_name_that_prose_uses():
    problem = read_pddl(DOMAIN.replace("unload", "wait"), PROBLEM)
    for text in ("load pot\nwait pot", "(load pot)\n(wait pot)", "Use (load pot).\nWait pot."):
        assert read(problem, text) == [LOAD, "(wait pot)"]


def test_the_model_is_told_of_a_misspelt_step():
    model = Scripted(f"{LOAD}\n(unlod pot)\n{FIRE}", f"{LOAD}\n{FIRE}")
    assert llmguide.make_planner(model, strategy="repair").plan(KILN).plan.steps == (LOAD, FIRE)
    assert "unknown action 'unlod'" in model.chats[1][-1]["content"]


@pytest.mark.parametrize(
    ("env", "step"),
    [(DOORKEY, PICK), ("FrozenLake-v1", "move down")],
)
def test_an_unchecked_plan_with_such_a_line_still_shapes(env, step):
    planner = llmguide.make_planner(Scripted(f"1. {step}\n2. sing a song"), strategy="unchecked")
    shaped = llmguide.make(env, planner=planner)
    assert tuple(shaped.reset(seed=0)[1]["llmguide"]["plan"]) == (step, "sing a song")
    shaped.step(0)


def from_file(tmp_path, text):
    (path := tmp_path / "plan.txt").write_bytes(text.encode())
    return read_plan_file(path, KILN.task.domain.actions, KILN.task.instance.objects)


@pytest.mark.parametrize("odd", ["unlod pot.", "Unlod pot!", "unlod pot:", "Polish pot.", "Fyre."])
@pytest.mark.parametrize("place", [0, 1, 2])
def test_a_file_with_a_slip_in_a_step_is_refused(tmp_path, odd, place):
    lines = ["load pot.", "fire pot."]
    lines.insert(place, odd)
    with pytest.raises(llmguide.InputError, match=f"line {place + 1}: this is not a step"):
        from_file(tmp_path, "\n".join(lines))


def test_a_sentence_between_a_files_steps_is_refused(tmp_path):
    with pytest.raises(llmguide.InputError, match="line 2"):
        from_file(tmp_path, f"{LOAD}\nTake it out again.\n{FIRE}")


@pytest.mark.parametrize(
    ("text", "lines", "passed_over"),
    [
        (
            f"Here is the plan:\n{LOAD}\nAnd then:\n{FIRE}\n; cost 2\nThat does it.",
            [2, 4],
            [1, 3, 6],
        ),
        (f"{FIRE}\n```\n{FIRE}\n```\n```pddl\n{LOAD}\n{FIRE}\n```", [6, 7], [1, 3]),
        (f"{LOAD} ; in\r{FIRE}", [1, 2], []),
        (f"{LOAD}; {FIRE}", [1, 1], []),
    ],
)
def test_a_files_other_lines_are_named(tmp_path, text, lines, passed_over):
    assert from_file(tmp_path, text) == ([(lines[0], LOAD), (lines[1], FIRE)], passed_over)
