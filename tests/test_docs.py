import re
from importlib import import_module
from pathlib import Path

import pytest

from docs import refresh

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = [
    pytest.param(code, id=f"{page.stem}-{number}")
    for page in PAGES
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S))
    if (page.stem, number) != ("other-loops", 0)  # shaping/test_other_loops.py runs it.
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("code", EXAMPLES)
def test_examples_run_and_print_a_result(code, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)  # As for a script that lies there.
    exec(code, {})
    assert capsys.readouterr().out.strip()


@pytest.mark.parametrize("package", ["", ".abstractions", ".critics", ".roles", ".text"])
def test_the_api_page_has_every_exported_name(package):
    listed = re.findall(r"^::: (\S+)", (ROOT / "docs" / "api.md").read_text("utf-8"), re.M)
    exported = {f"llmguide{package}.{name}" for name in import_module(f"llmguide{package}").__all__}
    assert exported <= {*listed}


def test_the_tables_of_options_are_the_declared_ones():
    pages = [path.read_text("utf-8") for path in (ROOT / "docs").glob("*.md")]
    marked = [found[2] for page in pages for found in refresh.MARKED.finditer(page)]
    assert sorted(marked) == sorted(refresh.TABLES)
    assert [*map(refresh.refreshed, pages)] == pages, "Run: python docs/refresh.py"
