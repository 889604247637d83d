import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

import llmguide
from llmguide import InputError
from llmguide.abstractions import read_pddl
from llmguide.abstractions.graph.pddl.plans import read_plan_file
from llmguide.core import CheckedPlan, Violation
from llmguide.critics import PlanCritic
from tests.support.fakes import Scripted
from tests.support.tasks import DOMAIN, PROBLEM

PLAN = ("(take brass)", "(unlock gate brass)")


def solve(problem, **options):
    return llmguide.make_planner("search", **options).plan(problem)


def task(actions, init="", goal="(q)", objects="a b - t c - u", extra=""):
    domain = f"""(define (domain d) (:types t u - v object) (:constants k - u) {extra}
        (:predicates (p ?x - (either t u)) (q) (r) (link ?x ?y)) {actions})"""
    parts = f"(:objects {objects}) (:init {init}) (:goal {goal})"
    return read_pddl(domain, f"(define (problem x) (:domain d) {parts})")


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.upper().encode(),
        lambda text: text.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", " ; (é\r").encode(),
        lambda text: f'(in-package "PDDL")\n{text}'.encode(),
    ],
)
def test_files_as_people_save_them(save, tmp_path):
    for name, text in (("d", DOMAIN), ("p", PROBLEM)):
        (tmp_path / name).write_bytes(save(text))
    problem = read_pddl(tmp_path / "d", str(tmp_path / "p"))
    assert problem.fingerprint == read_pddl(DOMAIN, PROBLEM).fingerprint
    assert solve(problem).plan.steps == PLAN


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16"])
def test_another_encoding_is_refused_with_the_fix(encoding, tmp_path):
    (tmp_path / "d.pddl").write_text(f"; é\n{DOMAIN}", encoding)
    with pytest.raises(InputError, match=r"d\.pddl is not UTF-8 text .line 1 .*Save it as UTF-8"):
        read_pddl(tmp_path / "d.pddl", PROBLEM)


@pytest.mark.parametrize(
    ("needs", "init", "legal"),
    [
        ("()", "", "a b c k"),
        ("(and)", "", "a b c k"),
        ("(or)", "", ""),
        ("(not (p ?x))", "(p a) (not (p b))", "b c k"),
        ("(= ?x k)", "", "k"),
        ("(not (= k ?x))", "", "a b c"),
        ("(link ?x ?x)", "(link a a) (link b c)", "a"),
        ("(link k ?x)", "(link k b) (link a c)", "b"),
        ("(or (p ?x) (link ?x k))", "(p c) (link b k)", "b c"),
        ("(imply (p ?x) (r))", "(p a)", "b c k"),
        ("(exists (?y - u) (link ?x ?y))", "(link a b) (link b c)", "b"),
        ("(forall (?y - t) (link ?x ?y))", "(link a a) (link c a) (link c b)", "c"),
        ("(not (exists (?y) (link ?y ?x)))", "(link a b)", "a c k"),
        ("(and (p ?x) (exists (?x - u) (p ?x)))", "(p a) (p k)", "a k"),
    ],
)
@pytest.mark.parametrize("effect", ["(q)", "(and (q) (p k) (r) (link k k))"])
def test_conditions_on_static_and_changing_facts(needs, init, legal, effect):
    problem = task(
        f"(:action go :parameters (?x - v) :precondition {needs} :effect {effect})", init
    )
    expected = [f"(go {name})" for name in legal.split()]
    assert problem.actions(problem.initial) == expected
    every = (f"(go {name})" for name in "abck")
    assert [
        a for a in every if not isinstance(problem.apply(problem.initial, a), Violation)
    ] == expected


@pytest.mark.parametrize(
    ("effect", "init", "after"),
    [
        ("(and (not (r)) (r))", "(r)", "(r)"),
        ("(and (when (r) (not (r))) (when (not (r)) (q)))", "(r)", ""),
        (
            "(forall (?x - t) (when (not (p ?x)) (and (p ?x) (and (q)))))",
            "(p a)",
            "(p a) (p b) (q)",
        ),
        ("(when (r) (forall (?x - u) (p ?x)))", "(r)", "(p c) (p k)"),
        ("(forall (?x - t) (when (p ?x) (forall (?x - u) (p ?x))))", "(p a)", "(p a) (p c) (p k)"),
        ("()", "(r)", ""),
    ],
)
def test_effects(effect, init, after):
    problem = task(f"(:action go :effect {effect})", init)
    assert " ".join(map(str, problem.task.atoms(problem.apply(problem.initial, "(go)")))) == after


def test_action_costs():
    action = """(:action go :parameters (?x - t)
        :effect (and (q) (increase (total-cost) (far ?x)) (increase (total-cost) 0.5)))"""
    functions = "(:functions (total-cost) - number (far ?x - t))"
    problem = task(action, "(= (total-cost) 0) (= (far a) 3)", extra=functions)
    assert problem.cost(problem.initial, "(go a)") == 3.5
    with pytest.raises(InputError, match=r"\(far b\), which has no value"):
        problem.apply(problem.initial, "(go b)")


@given(
    st.lists(st.sampled_from(["(take brass)", "(take iron)", "(unlock gate brass)"]), max_size=5)
)
def test_loops_and_steps_past_the_goal_are_valid_as_in_pddl(steps):
    takes = [step for step in steps if "take" in step]
    unlocked = PLAN[1] in steps and PLAN[0] in steps[: steps.index(PLAN[1])]
    verdict = PlanCritic().check(HALL, steps)
    assert isinstance(verdict, CheckedPlan) == (unlocked and len(set(takes)) == len(takes))


HALL = read_pddl(DOMAIN, PROBLEM)


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        ("(unlock gate iron)", "it needs (holding iron) and (fits iron gate)"),
        ("(tak brass)", "Did you mean 'take'"),
        ("(take bras)", "Did you mean 'brass'"),
        ("(take gate)", "gate is not of the type key"),
        ("(take)", "take takes 1 argument, not 0"),
    ],
)
def test_objections(step, reason):
    assert reason in PlanCritic().check(HALL, [step]).reason


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (":precondition (lying ?k)", ":precondition (lyng ?k)", "domain, line 8: .*mean 'lying'"),
        (":precondition (lying ?k)", ":precondition (lying)", "line 8: lying takes 1 argument"),
        (":effect (open ?d)", ":effect (open ?door)", r"line 13: \?door is unbound"),
        (":effect (open ?d)", ":effect (open ?k)", r"line 13: \?k has the wrong type"),
        (":effect (open ?d)", ":effect (open gate)", "line 13: Unknown object 'gate'"),
        (":effect (open ?d)", ":effect (= ?d ?k)", "line 13: an effect cannot change equality"),
        (":parameters (?k - key)", ":parameters (?k - kee)", "line 7: Unknown type 'kee'"),
        (":parameters (?k - key)", ":parameters (?k ?k)", "line 7: .* listed twice"),
        (":action unlock", ":action take", "line 10: the action take is defined twice"),
        (":effect (open ?d)", ":efect (open ?d)", "line 13: ':efect' is not PDDL here"),
        ("(open ?d)))", "(open ?d))", r"line 2: a '\(' is never closed"),
        ("(open ?d)))", "(open ?d))))", r"line 13: a '\)' closes nothing"),
        ("(lying iron)", "(lying gate)", "problem, line 4: gate has the wrong type"),
        ("(lying iron)", "(not (lying brass))", "line 4: .* both true and false"),
        ("(open gate)", "(open gat)", "problem, line 5: Unknown object 'gat'"),
        ("(:domain hall)", "(:domain hill)", "line 2: it is for the domain hill"),
        ("(:goal (open gate))", "", "exactly one"),
        ("(:action take", "(:durative-action take", "line 6: durative actions are not supported"),
        (":precondition (lying ?k)", ":precondition (> (fuel) 1)", "line 8: numeric conditions"),
        (":precondition (lying ?k)", ":precondition (= (fuel) 1)", "line 8: numeric conditions"),
        (":effect (open ?d)", ":effect (increase (fuel) 1)", "line 13: numeric effects"),
        (":effect (open ?d)", ":effect (decrease (fuel) 1)", "line 13: numeric effects"),
        ("(:action take", "(:derived (a) (b)) (:action take", "derived predicates"),
        ("(open gate)", "(not " * 200 + ")" * 200, "more than 100 deep"),
        ("(open gate)", " " * 2**22, "over 4 MiB"),
    ],
    ids=lambda value: value[:30],
)
def test_faults_are_named_with_their_line(old, new, message):
    with pytest.raises(InputError, match=message):
        read_pddl(DOMAIN.replace(old, new), PROBLEM.replace(old, new))
    assert getattr(sys, "tracebacklimit", None) is None


def test_files_in_the_wrong_order():
    with pytest.raises(InputError, match="this is a problem, not a domain"):
        read_pddl(PROBLEM, DOMAIN)


@given(st.data())
def test_damaged_text_is_read_or_refused_and_never_crashes(data):
    words = (
        (DOMAIN.partition("\n")[2] + "\0" + PROBLEM)
        .replace("(", " ( ")
        .replace(")", " ) ")
        .split(" ")
    )
    spots = st.sampled_from(
        [n for n, word in enumerate(words) if word and word not in "()" and "\0" not in word]
    )
    swaps = st.sampled_from(
        ["", "-", "?k", "and", "not", "when", "object", "key", "=", "3", "()", "(or)"]
    )
    words[data.draw(spots)] = data.draw(swaps)
    try:
        result = solve(read_pddl(*" ".join(words).split("\0")))
    except InputError as error:
        assert "line" in str(error)  # noqa: PT017
    else:
        assert result.checked or "no sequence" in result.failure


@pytest.mark.parametrize(
    "action",
    [
        ":parameters (?a ?b ?c ?d ?e ?f) :effect (q)",
        ":parameters (?a ?b ?c ?d ?e) :precondition (and (p ?a) (p ?b) (p ?c) (p ?d) (p ?e))",
        ":precondition (forall (?a ?b ?c ?d ?e ?f) (link ?a ?f)) :effect (q)",
        ":parameters (?a ?b) :precondition (forall (?c ?d) (link ?c ?d)) :effect (q)",
    ],
)
def test_grounding_past_its_limits_is_refused(action):
    names = [f"o{n}" for n in range(100)]
    init = " ".join(f"(p {name})" for name in names)
    with pytest.raises(InputError, match=r"Grounding needs over .* limit"):
        solve(
            task(
                f"(:action go {action}) (:action end :effect (q))",
                init,
                objects=" ".join(names) + " - t",
            )
        )


def test_a_spent_budget_is_not_called_unsolvable():
    assert "budget of 1 nodes ran out" in solve(HALL, max_nodes=1).failure
    unsolvable = read_pddl(DOMAIN, PROBLEM.replace("(fits brass gate)", ""))
    assert solve(unsolvable).failure == "no sequence of steps reaches the goal"


STYLES = [
    "(take brass)\n(unlock gate brass)\n; cost = 2 (unit cost)",
    "0: (TAKE BRASS) [1]\n\n1.000: (unlock  gate brass) [1.000]",
    "step    0: TAKE BRASS\n        1: UNLOCK GATE BRASS",
    "Here is the plan:\n1. take(brass)\n2) `unlock(gate, brass)`\nThat opens it.",
    "Not (take iron), but:\n```pddl\n(take brass) (unlock gate brass)\n```\nSo (open gate) holds.",
    "- **(take brass)**\n- (unlock gate brass)",
]


@pytest.mark.parametrize("text", STYLES)
def test_plans_as_planners_and_models_write_them(text, tmp_path):
    (tmp_path / "plan").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    lines, _ = read_plan_file(
        tmp_path / "plan", HALL.task.domain.actions, HALL.task.instance.objects
    )
    assert tuple(step for _, step in lines) == PLAN
    model = Scripted(f"<think>(take iron)</think>{text}")
    assert llmguide.make_planner(model, strategy="repair").plan(HALL).plan.steps == PLAN


@pytest.mark.parametrize(
    "line", ["(take brass", "tak brass", "2. take the brass key!", "(take iron) x"]
)
def test_a_line_that_is_no_step_is_never_passed_over(line, tmp_path):
    (tmp_path / "plan").write_text(f"(take brass)\n{line}")
    with pytest.raises(InputError, match="line 2: this is not a step"):
        read_plan_file(tmp_path / "plan", HALL.task.domain.actions, HALL.task.instance.objects)
