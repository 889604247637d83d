"""PDDL text as a parse tree that keeps its line numbers, by the `pddl` package's grammar.

The package's own transformer is left out. It refuses much that competitions use, accepts
undeclared names, and drops the lines that an error message needs.
"""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from lark import Lark, UnexpectedInput
from pddl.parser import GRAMMAR_FILE

from llmguide.core import InputError
from llmguide.inputs import read_text

MAX_MIB = 4
MAX_DEPTH = 100

# Sections in any order and possibly empty, any requirement, and effects that nest freely.
_CHANGES = r"""
%override domain: LPAR DEFINE domain_def domain_part* RPAR
?domain_part: requirements | types | constants | predicates | functions | action_def
%override problem: LPAR DEFINE problem_def problem_domain problem_part* RPAR
?problem_part: requirements | objects | init | goal | metric_spec
%override requirements: LPAR REQUIREMENTS REQUIREMENT* RPAR
REQUIREMENT: /:[a-z-]+/
%override predicates: LPAR PREDICATES atomic_formula_skeleton* RPAR
%override functions: LPAR FUNCTIONS (atomic_function_skeleton | TYPE_SEP TYPE_NUMBER)* RPAR
%override action_def: LPAR ACTION NAME action_part* RPAR
?action_part: PARAMETERS action_parameters | PRECONDITION emptyor_pregd | EFFECT emptyor_effect
%override effect: LPAR AND effect* RPAR | c_effect
%override cond_effect: effect
%override typed_list_name: (NAME | TYPE_SEP type_def)*
%override typed_list_variable: (variable | TYPE_SEP type_def)*
%override ?variable: VARIABLE
VARIABLE: /\?[a-z0-9_-]+/
%override ?primitive_type: NAME
%override gd: atomic_formula_term
    | LPAR (AND | OR) gd* RPAR
    | LPAR NOT gd RPAR
    | LPAR IMPLY gd gd RPAR
    | LPAR (EXISTS | FORALL) LPAR typed_list_variable RPAR gd RPAR
"""

_NUMERIC = "numeric conditions"
_REFUSED = {
    r"\(\s*:durative-action\b": "durative actions",
    r"\(\s*(?:[<>]|=\s*\d|=\s*\([^()]*\)\s*\(|=\s*\?[\w-]+(?:\s+\d|\s*\())": _NUMERIC,
    r"\(\s*(?:decrease|assign|scale-up|scale-down)\s*\(": "numeric effects",
    r"\(\s*:(?:derived|axiom)\b": "derived predicates",
    r"\(\s*:(?:process|event)\b": "processes and events",
    r"\(\s*(?::constraints\b|preference\s+[\w-]*\s*\()": "constraints and preferences",
    r"\(\s*(?:oneof|probabilistic\s+[\d./]+)\s*\(": "random effects",
    r"\(\s*at\s+\d[\d.]*\s*\(": "timed initial literals",
    r":vars\b": "action variables (:vars)",
}

Tree = Any
"""A lark tree or token."""


@dataclass(frozen=True)
class PddlSource:
    """Lower-case PDDL with no comments. `name` is what errors call it."""

    name: str
    text: str

    @classmethod
    def of(cls, given: str | os.PathLike[str], kind: str) -> PddlSource:
        """A string that starts like PDDL is the text itself, and anything else is a path."""
        if not isinstance(given, str | os.PathLike):
            raise InputError(f"The {kind} must be a path or PDDL text, not {given!r}.")
        if isinstance(given, str) and given.lstrip("\ufeff \t\r\n").startswith(("(", ";")):
            if len(given) > MAX_MIB * 2**20:
                raise InputError(f"The {kind} is over {MAX_MIB} MiB, the limit for PDDL.")
            name, text = f"The {kind}", re.sub(r"\r\n?", "\n", given.lstrip("\ufeff"))
        else:
            name = os.fspath(given)
            text = read_text(Path(name).expanduser(), MAX_MIB, "PDDL")
        return cls(name, re.sub(r";.*|\(in-package\b[^()\n]*\)", "", text.lower()))

    def error(self, place: Tree | int, message: str) -> InputError:
        while hasattr(place, "children"):
            place = next(iter(place.children), 1)
        return InputError(f"{self.name}, line {getattr(place, 'line', place)}: {message}")

    def parse(self, start: str) -> Tree:
        self._check_brackets()
        for pattern, feature in _REFUSED.items():
            if found := re.search(pattern, self.text):
                raise self.refusal(self._line(found.start()), feature)
        other = {"domain": "problem", "problem": "domain"}.get(start)
        if other and (found := re.match(rf"\s*\(\s*define\s*\(\s*{other}\b", self.text)):
            message = f"this is a {other}, not a {start}. Name the domain first, then the problem."
            raise self.error(self._line(found.end()), message)
        try:
            return _parser().parse(self.text, start)
        except UnexpectedInput as error:
            at = error.pos_in_stream or 0
            if re.search(r"\(\s*=\s*$", self.text[max(at - 200, 0) : at]):
                raise self.refusal(self._line(at), _NUMERIC) from None
            word = re.match(r"[^\s()]{1,40}|\S", self.text[at:])
            what = f"{word[0]!r} is not PDDL here" if word else "there is no PDDL in it"
            raise self.error(self._line(at), f"{what}. Check the brackets and keywords.") from None

    def refusal(self, place: Tree | int, feature: str) -> InputError:
        return self.error(
            place, f"{feature} are not supported. Use a STRIPS or ADL version, with action costs."
        )

    def _line(self, position: int) -> int:
        return self.text.count("\n", 0, position) + 1

    def _check_brackets(self) -> None:
        opened: list[int] = []
        for found in re.finditer(r"[()]", self.text):
            if found[0] == "(":
                opened.append(found.start())
                if len(opened) > MAX_DEPTH:
                    message = f"it nests more than {MAX_DEPTH} deep, the limit for PDDL."
                    raise self.error(self._line(found.start()), message)
            elif opened:
                opened.pop()
            else:
                raise self.error(self._line(found.start()), "a ')' closes nothing. Remove it.")
        if opened:
            raise self.error(self._line(opened[-1]), "a '(' is never closed. Add the ')'.")


@cache
def _parser() -> Lark:
    grammar = GRAMMAR_FILE.read_text("utf-8") + _CHANGES
    return Lark(grammar, parser="lalr", start=["domain", "problem", "gd"])


def parts(tree: Tree) -> list[Tree]:
    """A tree's children, less its brackets."""
    return [child for child in tree.children if child not in ("(", ")")]
