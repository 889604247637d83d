"""Chat messages as the text that an agent reads. It is laid out as `History` lays out a task's."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple

from llmguide.arguments import key_among
from llmguide.core import InputError

SYSTEM, SAID = "System: ", "> "
"""How each line of a system prompt starts, and how the agent's own messages do."""

_PREFIXES = {
    **dict.fromkeys(("system", "developer"), SYSTEM),
    **dict.fromkeys(("user", "tool", "function"), ""),
    "assistant": SAID,
}

TEMPLATE = r"""
{%- set ns = namespace(texts=[]) -%}
{%- for message in messages -%}
  {%- set role = message.role | trim | lower -%}
  {%- set text = message.content if message.content is string
      else message.content | map(attribute="text") | join("\n") -%}
  {%- if role in ("system", "developer") -%}
    {%- set text = "System: " ~ text.replace("\n", "\nSystem: ") -%}
  {%- elif role == "assistant" -%}
    {%- set text = "> " ~ text -%}
  {%- endif -%}
  {%- set ns.texts = ns.texts + [text] -%}
{%- endfor -%}
{%- set text = ns.texts | join("\n") -%}
{%- if usual and not text.startswith("System: ") -%}
  {%- set text = usual ~ "\n" ~ text if text else usual -%}
{%- endif -%}
{{- text -}}
{%- if add_generation_prompt -%}{{- "\n>" -}}{%- endif -%}
"""
"""`transcript` and `with_system` as a chat template of transformers, once `usual` is set."""


class Message(NamedTuple):
    """`fields` is the whole message, with its keys in lower case."""

    prefix: str
    text: str
    fields: Mapping[str, object]

    @property
    def shown(self) -> str:
        further = f"\n{SYSTEM}" if self.prefix == SYSTEM else "\n"
        return self.prefix + self.text.replace("\n", further)


def read_messages(messages: object) -> list[Message]:
    if isinstance(messages, str | bytes) or not isinstance(messages, Sequence) or not messages:
        raise InputError(
            'messages must be a list such as [{"role": "user", "content": "Hello."}], not '
            f"{messages!r:.80}."
        )
    found = []
    for number, message in enumerate(messages, 1):
        try:
            found.append(_message(message))
        except InputError as error:
            raise InputError(f"Message {number}: {error}") from None
    return found


def transcript(messages: Iterable[Message]) -> str:
    return "\n".join(message.shown for message in messages)


def shared_system(observations: Iterable[str]) -> str:
    """The lines of the system prompt, if all of these start with the same."""
    prompts = {
        "\n".join(takewhile(lambda line: line.startswith(SYSTEM), each.split("\n")))
        if each.startswith(SYSTEM)
        else ""
        for each in observations
    }
    return prompts.pop() if len(prompts) == 1 else ""


def with_system(observation: str, usual: str) -> str:
    """An agent whose data had one system prompt reads it wherever there is none."""
    if not usual or observation.startswith(SYSTEM):
        return observation
    return f"{usual}\n{observation}" if observation else usual


def _message(message: object) -> Message:
    if not isinstance(message, Mapping):
        raise InputError(f'It must be an object with "role" and "content", not {message!r:.80}.')
    # A table of messages, saved as JSON, has null for each key that only some of them have.
    fields = {str(k).strip().lower(): v for k, v in message.items() if v is not None}
    if fields.get("tool_calls") or fields.get("function_call"):
        raise InputError(
            'It calls a tool, and an agent writes only text. Put the call in "content".'
        )
    for key in ("role", "content"):
        if key not in fields:
            raise InputError(f'It has no "{key}". Each message needs "role" and "content".')
    role = key_among("role", fields["role"], _PREFIXES)
    parts = content if isinstance(content := fields["content"], list) else [{"text": content}]
    texts = [part.get("text") if isinstance(part, Mapping) else None for part in parts]
    if not all(isinstance(text, str) for text in texts):
        raise InputError(f"content must be a text, or a list of text parts, not {content!r:.80}.")
    return Message(_PREFIXES[role], "\n".join(map(str, texts)), fields)
