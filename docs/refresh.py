"""Writes the manual's tables of options from their declarations: `python docs/refresh.py`."""

import json
import re
from pathlib import Path

from llmguide.arguments import allowed
from llmguide.env_options import EnvOptions, ShapingOptions, VectorOptions
from llmguide.models.options import ModelOptions
from llmguide.options import Options
from llmguide.planners.options import PlannerOptions
from llmguide.studies.options import StudyOptions
from llmguide.text.settings import Settings
from llmguide.training.on_policy import OnPolicyOptions
from llmguide.training.q_settings import QSettings
from llmguide.training.spec import RunOptions

TABLES = {  # Each model, and the one whose options stand in another table.
    "shaping": (ShapingOptions, Options),
    "env": (EnvOptions, ShapingOptions),
    "vector": (VectorOptions, EnvOptions),
    "run": (RunOptions, Options),
    "on_policy": (OnPolicyOptions, Options),
    "q": (QSettings, Options),
    "planner": (PlannerOptions, ModelOptions),
    "model": (ModelOptions, Options),
    "text": (Settings, Options),
    "study": (StudyOptions, Options),
}
MARKED = re.compile(r"(<!-- options: (\w+) -->\n).*?(<!-- end of options -->)", re.S)


def table(name: str) -> str:
    model, elsewhere = TABLES[name]
    rows = ["| Option | Default | Meaning | Values |", "| --- | --- | --- | --- |"]
    for key, field in sorted(
        model.model_fields.items(), key=lambda each: not each[1].is_required()
    ):
        if key not in elsewhere.model_fields:
            default = "needed" if field.is_required() else shown(field.default)
            values = re.sub(r"^(an?|one of) ", "", allowed(field))
            rows.append(f"| `{key}` | {default} | {field.description} | {values} |")
    return "\n".join(rows)


def shown(value: object) -> str:
    if isinstance(value, str | list):
        return f"`{json.dumps(value)}`"
    return "" if value is None else f"`{value}`" if isinstance(value, bool) else f"{value:,g}"


def refreshed(page: str) -> str:
    return MARKED.sub(lambda found: f"{found[1]}\n{table(found[2])}\n\n{found[3]}", page)


if __name__ == "__main__":
    for path in Path(__file__).parent.glob("*.md"):
        path.write_text(refreshed(path.read_text("utf-8")), "utf-8")
