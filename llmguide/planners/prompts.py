"""Builds prompts from the templates in prompts.toml."""

from __future__ import annotations

import tomllib
from collections.abc import Sequence
from pathlib import Path

from llmguide.core import Message, Wording

_TEMPLATES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))


def fill(template: str, **values: str | Sequence[str]) -> str:
    texts = {key: v if isinstance(v, str) else "; ".join(v) for key, v in values.items()}
    return _TEMPLATES[template].format(**texts)


def numbered(steps: Sequence[str]) -> str:
    return "\n".join(f"{number}. {step}" for number, step in enumerate(steps, 1))


def exchange(question: str, answer: str) -> list[Message]:
    return [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]


def completion(wording: Wording, situation: str) -> str:
    examples = "".join(
        fill("completion_example", situation=seen, step=plan[0]) for seen, plan in wording.examples
    )
    return f"{wording.rules}\n\n{examples}{fill('completion_question', situation=situation)}"


def chat_opening(wording: Wording, *, whole_plan: bool) -> list[Message]:
    """The rules, and each example as a question that the assistant has answered."""
    kind = "plan" if whole_plan else "step"
    messages: list[Message] = [
        {"role": "system", "content": fill(f"{kind}_system", rules=wording.rules)}
    ]
    for situation, plan in wording.examples:
        question = fill(f"{kind}_question", situation=situation)
        messages += exchange(question, numbered(plan) if whole_plan else plan[0])
    return messages
