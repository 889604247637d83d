"""An option is declared once, as a field of an `Options`. All that shows or reads it derives."""

from __future__ import annotations

import inspect
import re
import textwrap
from collections.abc import Callable, Collection, Mapping
from typing import ClassVar, Self, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.fields import FieldInfo

from llmguide.arguments import allowed, choices, invalid, kind_of, unknown
from llmguide.core import InputError

Documented = TypeVar("Documented", bound=Callable[..., object])
Declared = TypeVar("Declared", bound="type[Options]")


class Options(BaseModel):
    """Checked, frozen values. Each field has a type, a default, limits and a line of help."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        arbitrary_types_allowed=True,
        protected_namespaces=(),
        defer_build=True,
    )
    noun: ClassVar[str] = "option"
    """What an error calls one of them."""

    def __init__(self, /, **given: object) -> None:
        try:
            super().__init__(**given)
        except ValidationError as error:
            first, fields = error.errors()[0], type(self).model_fields
            if isinstance(own := first.get("ctx", {}).get("error"), InputError):
                raise own from None
            if (name := str(first["loc"][0])) not in fields:
                raise unknown(self.noun, name, fields) from None
            raise invalid(name, given[name], fields[name]) from None

    @classmethod
    def of(cls, given: Mapping[str, object]) -> Self:
        """From names and values that are only known at run time."""
        return cls(**given)

    @classmethod
    def among(cls, given: Mapping[str, object] | Options) -> Self:
        """From those of `given` that it declares. The rest are for other readers."""
        values = given.given() if isinstance(given, Options) else given
        return cls.of({name: values[name] for name in cls.model_fields if name in values})

    @classmethod
    def defaults(cls) -> dict[str, object]:
        return {name: field.default for name, field in cls.model_fields.items()}

    def given(self) -> dict[str, object]:
        """The values that were passed, and not left to their defaults."""
        return {name: value for name, value in self if name in self.model_fields_set}


def fields_of(*models: type[Options]) -> dict[str, FieldInfo]:
    """Where two declare a name, the first holds."""
    fields: dict[str, FieldInfo] = {}
    for model in models:
        fields |= {name: each for name, each in model.model_fields.items() if name not in fields}
    return fields


def takes(*models: type[Options], but: Collection[str] = ()) -> Callable[[Documented], Documented]:
    """For a function or a class whose `**options` are these models' fields, `but` for some.

    `help()` and `inspect.signature` then show each by name, with its default. Their help takes the
    place of the docstring's `**options:` entry. An argument that has an entry already keeps it.
    """

    def decorate(target: Documented) -> Documented:
        function = vars(target)["__init__"] if isinstance(target, type) else target
        signature = inspect.signature(function)
        fields = {name: each for name, each in fields_of(*models).items() if name not in but}
        *named, rest = signature.parameters.values()
        added = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=field.default)
            for name, field in fields.items()
            if name not in signature.parameters
        ]
        function.__signature__ = signature.replace(parameters=[*named, *added])  # type: ignore[union-attr]
        if target.__doc__:  # `python -OO` drops it.
            target.__doc__ = _with_entries(inspect.cleandoc(target.__doc__), rest.name, fields)
        return target

    return decorate


def with_help(model: Declared) -> Declared:
    """Ends the docstring of a public `Options` with the help of its fields."""
    model.model_rebuild()  # Until then, its signature does not name them.
    model.__doc__ = _with_entries(
        f"{model.__doc__}\n\nArgs:\n    **rest: -", "rest", fields_of(model)
    )
    return model


def _with_entries(docstring: str, rest: str, fields: Mapping[str, FieldInfo]) -> str:
    entries = (
        textwrap.fill(
            f"{name}: {help_of(field)}", 96, initial_indent=" " * 4, subsequent_indent=" " * 8
        )
        for name, field in fields.items()
        if f"\n    {name}: " not in docstring
    )
    before, after = re.split(rf"^    \*\*{rest}: .*(?:\n {{8}}.*)*", docstring, flags=re.M)
    return before + "\n".join(entries) + after


def help_of(field: FieldInfo) -> str:
    values = allowed(field) if kind_of(field) in (int, float) or choices(field) else ""
    return f"{field.description} It takes {values}." if values else str(field.description)
