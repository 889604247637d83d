"""The HTML of the objects that show themselves."""

from __future__ import annotations

import base64
import io
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
from matplotlib.figure import Figure

from llmguide.core import CheckedPlan, Plan, PlanResult, Potential, Rejection
from llmguide.display.pictures import pictures_of

if TYPE_CHECKING:
    from llmguide.abstractions import LearnedGraph
    from llmguide.display.animation import Recording
    from llmguide.studies.summary import Summary
    from llmguide.training.run import Run


@cache
def _macros() -> Any:
    pages = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    return pages.from_string(Path(__file__).with_suffix(".html").read_text("utf-8")).module


def _png(figure: Figure) -> str:
    figure.savefig(file := io.BytesIO(), format="png")
    return base64.b64encode(file.getvalue()).decode()


def html(thing: object) -> str:
    """Each kind imports what it needs, so that showing a plan loads no torch."""
    if isinstance(thing, Potential):
        figure = pictures_of(getattr(thing, "family", None)).heat_figure(thing)
        return str(_macros().picture("png", _png(figure), "The potential, as a heat map"))
    return str(_VIEWS[type(thing).__name__](thing))


def _verdict(verdict: CheckedPlan | Rejection) -> str:
    rejection = verdict if isinstance(verdict, Rejection) else None
    problem, plan = verdict.about or (None, verdict if isinstance(verdict, Plan) else None)
    steps, figure = plan.steps if plan else (), None
    if problem and plan:
        legal = steps[: rejection.step - 1] if rejection else steps
        pictures = pictures_of(getattr(problem, "family", None))
        figure = pictures.plan_figure(problem, legal, plan.level, bool(rejection))
    situation = problem.describe(problem.initial) if problem else ""
    return _macros().plan(situation, steps, figure and _png(figure), rejection)


def _result(result: PlanResult) -> str:
    if isinstance(result.plan, CheckedPlan):
        plan = _verdict(result.plan)
    else:
        plan = _macros().plan("Not checked.", result.plan.steps, None, None) if result.plan else ""
    return _macros().result(result, plan)


def _run(run: Run) -> str:
    from llmguide.display.curves import curves_figure

    title = "{} on {env}".format(run.settings["algo"].upper(), **run.settings)
    return _macros().run(run, _png(curves_figure({"": [run]}, title)))


def _summary(summary: Summary) -> str:
    from llmguide.studies.tables import learners_table, results_table, scores_table

    finals = learners_table(summary, summary.view["metric"])
    return _macros().study(summary, results_table(summary), scores_table(summary), finals)


def _graph(graph: LearnedGraph) -> str:
    return _macros().picture("png", _png(graph.figure()), "The graph of what needs what")


def _recording(recording: Recording) -> str:
    return _macros().picture("gif", base64.b64encode(recording.gif).decode(), "The agent at play")


_VIEWS: dict[str, Callable[..., str]] = {
    "Audit": lambda audit: _macros().text(audit),
    "CheckedPlan": _verdict,
    "LearnedGraph": _graph,
    "PlanResult": _result,
    "Recording": _recording,
    "Rejection": _verdict,
    "Run": _run,
    "Summary": _summary,
}
