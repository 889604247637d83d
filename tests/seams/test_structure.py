"""What import-linter cannot see: imports by name, and questions about the kind of an env."""

import ast
import inspect
import re
from pathlib import Path

import pytest

from llmguide import registry
from llmguide.options import Options

ROOT = Path(__file__).parents[2]
FOLDERS = ("llmguide", "abstractions", "critics", "shaping")
SOURCES = {
    path.relative_to(ROOT): path.read_text("utf-8")
    for folder in FOLDERS
    for path in (ROOT / folder).rglob("*.py")
    if path.resolve() == ROOT.resolve() / path.relative_to(ROOT)
}
PASSED_ON_TO_SB3 = (
    "llmguide.RecurrentPPO",
    "llmguide.training.grid.policy.GridMemoryPolicy",
    "llmguide.training.crafter.compass.CompassPolicy",
    "llmguide.MaskablePPO",
    "llmguide.PPO",
    "llmguide.A2C",
    "llmguide.DQN",
    "llmguide.SAC",
)
FAMILIES = {"grid", "crafter", "graph", "text"}


def having(pattern, paths=SOURCES):
    return sorted(str(path) for path in paths if re.search(pattern, SOURCES[path], re.M))


def test_only_the_registry_imports_by_name():
    assert having(r"import_module|__import__") == [str(Path("llmguide/registry.py"))]


def test_no_code_outside_a_family_asks_for_the_kind_of_an_env():
    outside = [path for path in SOURCES if not FAMILIES & {*path.with_suffix("").parts}]
    assert len(outside) > 100
    # A role's own small tasks are envs, and no part of the flow.
    flow = [path for path in outside if "tasks" not in path.parts]
    assert having(r"^\s*(from|import) (minigrid|crafter)\b", flow) == []
    names = "|".join(FAMILIES)
    assert having(rf"""(==|!=|\bin) \(?["']({names})["']""", flow) == []


def test_every_entry_of_the_registry_leads_somewhere():
    texts = (
        node.value
        for node in ast.walk(ast.parse(inspect.getsource(registry)))
        if isinstance(node, ast.Constant)
    )
    entries = [text for text in texts if re.fullmatch(r"llmguide[\w.]+:\w+", str(text))]
    assert len(entries) > 30
    assert all(callable(registry.load(entry)) for entry in entries)


def documented():
    """The functions, classes and methods of the manual's API page."""
    page = (ROOT / "docs/api.md").read_text("utf-8")
    for path, options in re.findall(r"^::: (\S+)\n(    options: .*)?", page, re.M):
        yield path, (thing := registry.load(":".join(path.rsplit(".", 1))))
        listed = re.search(r"members: (?:false|\[(.*?)\])", options)
        names = (listed[1] or "").replace(",", " ").split() if listed else vars(thing)
        for name in names if inspect.isclass(thing) else ():
            if not name.startswith("_") and inspect.isroutine(member := getattr(thing, name, None)):
                yield f"{path}.{name}", member


@pytest.mark.parametrize(
    ("path", "thing"),
    [*documented()],
    ids=lambda each: str(each)[:60] if isinstance(each, str) else "",
)
def test_help_explains_every_argument(path, thing):
    if inspect.isclass(thing) and issubclass(thing, Exception):
        assert thing.__doc__
        return
    parameters = [
        each for each in inspect.signature(thing).parameters.values() if each.name != "self"
    ]
    if getattr(thing, "_is_protocol", False):
        parameters = []  # It is never built.
    text = inspect.getdoc(thing) or ""
    unexplained = [
        each.name for each in parameters if not re.search(rf"^\s+\**{each.name}: ", text, re.M)
    ]
    assert (unexplained, bool(text)) == ([], True)
    function = thing.__init__ if inspect.isclass(thing) else thing
    if path not in PASSED_ON_TO_SB3 and function is not Options.__init__:
        code = getattr(function, "__code__", None)
        if code and code.co_flags & inspect.CO_VARKEYWORDS and parameters:
            assert any("Unpack[" in str(each) for each in function.__annotations__.values())
