"""The competition files, where they are at hand, and a peer's validator."""

import random
import warnings
from pathlib import Path

import pytest

import llmguide
from llmguide.abstractions import read_pddl
from llmguide.core import CheckedPlan
from llmguide.critics import PlanCritic
from tests.support.tasks import STUDIES

IPC = Path(__file__).parents[4] / "shared" / "ipc"
PAIRS = [(path.with_name("domain.pddl"), path) for path in sorted(IPC.glob("*/p*.pddl"))]
OWN = [(STUDIES / "hanoi.pddl", STUDIES / "hanoi-4.pddl")]


def name(pair):
    return f"{pair[1].parent.name}-{pair[1].stem}"


@pytest.mark.parametrize("pair", PAIRS + OWN, ids=name)
def test_it_reads_plans_and_checks(pair):
    steps = llmguide.make_planner("search").plan(read_pddl(*pair)).plan.steps
    fresh = read_pddl(*pair)
    assert isinstance(PlanCritic().check(fresh, steps), CheckedPlan)
    assert PlanCritic().check(fresh, steps[:-1]).kind == "short"


def mutants(problem, steps, rng):
    names = [operator.name for operator in problem.reachable[1]]
    yield steps
    for _ in range(4):
        at, other = rng.randrange(len(steps)), rng.randrange(len(steps))
        swapped = list(steps)
        swapped[at], swapped[other] = steps[other], steps[at]
        state = problem.initial
        for step in steps[:at]:
            state = problem.apply(state, step)
        yield swapped
        yield [*steps[:at], *steps[at + 1 :]]
        yield [*steps[:at], rng.choice(names), *steps[at + 1 :]]
        yield [*steps[:at], rng.choice(problem.actions(state)), *steps[at:]]
    yield [*steps, rng.choice(names)]


@pytest.mark.parametrize("pair", list({p[0]: p for p in PAIRS[::-1]}.values()) + OWN, ids=name)
def test_the_critic_agrees_with_unified_planning(pair):
    from unified_planning.engines import SequentialPlanValidator
    from unified_planning.io import PDDLReader

    reader, validator = PDDLReader(), SequentialPlanValidator()
    validator.skip_checks = True
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            theirs = reader.parse_problem(*map(str, pair))
    except Exception as error:
        assert pair not in OWN
        pytest.skip(f"unified-planning cannot read it: {type(error).__name__}")
    ours = read_pddl(*pair)
    steps, verdicts = llmguide.make_planner("search").plan(ours).plan.steps, set()
    for plan in mutants(ours, steps, random.Random(0)):
        result = validator.validate(theirs, reader.parse_plan_string(theirs, "\n".join(plan)))
        valid = isinstance(PlanCritic().check(ours, plan), CheckedPlan)
        assert valid == (result.status.name == "VALID"), plan
        verdicts.add(valid)
    assert verdicts == {True, False}
