"""Gathers some of llmguide's classes, and all that they refer to, into the text of one module.

So an export runs the very code that training did, and no second copy has to be kept in step.
"""

from __future__ import annotations

import ast
import copy
import inspect
import sys
from collections.abc import Iterator
from functools import cache
from types import ModuleType

from llmguide import registry

_IMPORTED = {"numpy", "onnxruntime", *sys.stdlib_module_names}
"""What is taken from any other package must be a plain value, and is written out."""


class Bundle:
    """Names keep their spelling, unless two modules have the same."""

    def __init__(self) -> None:
        self._names: dict[tuple[str, str], str] = {}
        self._imports: set[str] = set()
        self._statements: list[str] = []

    def add(self, entry: str) -> str:
        """Gives the name, in the text, of a registry's "module:attribute"."""
        module, _, name = entry.partition(":")
        return self.name_of(module, name)

    def text(self) -> str:
        imports = "\n".join(sorted(self._imports))
        return "\n\n\n".join(
            [f"from __future__ import annotations\n\n{imports}", *self._statements]
        )

    def name_of(self, module: str, name: str) -> str:
        if (module, name) in self._names:
            return self._names[module, name]
        statement, home = _definitions(module)[name], module
        if isinstance(statement, ast.Import | ast.ImportFrom):
            alias = next(each for each in statement.names if (each.asname or each.name) == name)
            home = getattr(statement, "module", None) or alias.name
            if home.startswith("llmguide."):
                return self.name_of(home, alias.name)
            if home.partition(".")[0] in _IMPORTED:
                (single := copy.copy(statement)).names = [alias]
                self._imports.add(ast.unparse(single))
                return name
            statement = ast.parse(f"{name} = {getattr(registry.load(module), name)!r}").body[0]
        for each in _defined_by(statement):
            taken = each in self._names.values()
            self._names[module, each] = f"{each}_of_{module.rpartition('.')[2]}" if taken else each
        rewritten = _Rewriter(self, module).visit(copy.deepcopy(statement))
        self._statements.append(ast.unparse(rewritten))  # After all that it refers to.
        return self._names[module, name]


class _Rewriter(ast.NodeTransformer):
    """Drops what only the compiler and the type checker read, and renames what is global."""

    def __init__(self, bundle: Bundle, module: str) -> None:
        self._bundle, self._module = bundle, module
        self._locals: set[str] = set()
        self._depth = 0

    def visit_ClassDef(self, node: ast.ClassDef | ast.FunctionDef) -> ast.AST:
        node.name = node.name if self._depth else self._bundle.name_of(self._module, node.name)
        self._depth += 1
        self.generic_visit(node)
        self._depth -= 1
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.decorator_list = [d for d in node.decorator_list if ast.unparse(d) != "kernel"]
        node.returns, outer = None, self._locals
        arguments = (each.arg for each in ast.walk(node) if isinstance(each, ast.arg))
        self._locals = {*outer, *arguments, *_stored(node)}
        self.visit_ClassDef(node)
        self._locals = outer
        return node

    def visit_arg(self, node: ast.arg) -> ast.AST:
        return ast.arg(node.arg)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        if node.value is None:
            return ast.Pass()
        return self.visit(ast.Assign([node.target], node.value, lineno=node.lineno))

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if isinstance(node.value, ast.Name) and self._is_global(node.value.id):
            owner = getattr(registry.load(self._module), node.value.id)
            if isinstance(owner, ModuleType) and owner.__name__.startswith("llmguide."):
                return ast.Name(self._bundle.name_of(owner.__name__, node.attr))
        return self.generic_visit(node)

    def visit_Name(self, node: ast.Name) -> ast.AST:
        own = self._is_global(node.id)
        return ast.Name(self._bundle.name_of(self._module, node.id)) if own else node

    def _is_global(self, name: str) -> bool:
        return name not in self._locals and name in _definitions(self._module)


@cache
def _definitions(module: str) -> dict[str, ast.stmt]:
    tree = ast.parse(inspect.getsource(registry.load(module)))
    return {name: statement for statement in tree.body for name in _defined_by(statement)}


def _defined_by(statement: ast.stmt) -> list[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return [statement.name]
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return [each.asname or each.name for each in statement.names]
    if isinstance(statement, ast.AnnAssign):
        return list(_stored(statement.target))
    return [name for target in getattr(statement, "targets", ()) for name in _stored(target)]


def _stored(node: ast.AST) -> Iterator[str]:
    names = (each for each in ast.walk(node) if isinstance(each, ast.Name))
    return (each.id for each in names if isinstance(each.ctx, ast.Store))
