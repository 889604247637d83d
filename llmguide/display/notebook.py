"""The HTML of the objects that show themselves."""

from __future__ import annotations

import base64
import io
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

from llmguide.core import CheckedPlan, PlanResult, Rejection


@cache
def _macros() -> Any:
    pages = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    return pages.from_string(Path(__file__).with_suffix(".html").read_text("utf-8")).module


def _png(figure: Figure) -> str:
    figure.savefig(file := io.BytesIO(), format="png")
    return base64.b64encode(file.getvalue()).decode()


def html(thing: Any) -> str:
    """Each kind imports what it needs, so that showing a plan loads no torch."""
    return str(_VIEWS.get(type(thing).__name__, _potential)(thing))


def _verdict(verdict: CheckedPlan | Rejection) -> str:
    rejection = verdict if isinstance(verdict, Rejection) else None
    about: Any = verdict.about or (None, None if rejection else verdict)
    problem, plan = about
    steps, picture = plan.steps if plan else (), None
    if type(problem).__module__.startswith("llmguide.abstractions.grid."):
        from llmguide.display.levels import plan_figure

        legal = steps[: rejection.step - 1] if rejection else steps
        picture = _png(plan_figure(problem, legal, plan.level, bool(rejection)))
    situation = problem.describe(problem.initial) if problem else ""
    return _macros().plan(situation, steps, picture, rejection)


def _result(result: PlanResult) -> str:
    if isinstance(result.plan, CheckedPlan):
        plan = _verdict(result.plan)
    else:
        plan = _macros().plan("Not checked.", result.plan.steps, None, None) if result.plan else ""
    return _macros().result(result, plan)


def _potential(potential: Any) -> str:
    from llmguide.display.heat import heat_figure

    return _macros().picture("png", _png(heat_figure(potential)), "The potential, as a heat map")


def _run(run: Any) -> str:
    from llmguide.display.curves import curves_figure

    title = "{} on {env}".format(run.settings["algo"].upper(), **run.settings)
    return _macros().run(run, _png(curves_figure({"": [run]}, title)))


def _summary(summary: Any) -> str:
    from llmguide.studies.tables import learners_table, results_table, scores_table

    finals = learners_table(summary, summary.view["metric"])
    return _macros().study(summary, results_table(summary), scores_table(summary), finals)


def _recording(recording: Any) -> str:
    return _macros().picture("gif", base64.b64encode(recording.gif).decode(), "The agent at play")


_VIEWS: dict[str, Any] = {
    "Audit": lambda audit: _macros().text(audit),
    "CheckedPlan": _verdict,
    "PlanResult": _result,
    "Recording": _recording,
    "Rejection": _verdict,
    "Run": _run,
    "Summary": _summary,
}
