import csv
import os
import shutil

import pytest
from PIL import Image
from playwright.sync_api import sync_playwright
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import llmguide
from llmguide.studies.tables import overall_table, results_table
from tests.studies.invented import stalls
from tests.studies.support import TINY, invent
from tests.support.workers import in_this_process

HOSTILE = r"=<img src=x onerror=alert(1)>$\frac{$ & 5%_{{7*7}}/../"
ARMS = {
    "slow": [[0, 0, 1], [0, 0, 0]],
    HOSTILE: [[0, 1, 1], [0, 0.9, 1], None],
    "_never": [[0, 0, 0.5]],
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("invented")


@pytest.fixture(scope="module")
def summary(folder, tmp_path_factory):
    one_run = TINY | {"seeds": 1, "steps": 512, "arms": {"guided": {"planner": "search"}}}
    with in_this_process():
        (guided,) = llmguide.study(one_run, tmp_path_factory.mktemp("real")).groups.values()
    run = guided.runs[0] | {"times": [0, 1, 2], "stalls": stalls(2, 6, 0, names=[HOSTILE, "b"])}
    invent(folder, run, ARMS, HOSTILE)
    (folder / "recordings").mkdir(exist_ok=True)
    Image.new("RGB", (900, 300)).save(folder / "recordings/1.gif")
    (folder / "recordings/3.txt").write_text(HOSTILE)
    return llmguide.report(folder, tensorboard=True)


def test_the_numbers(summary):
    assert [[*row[3:6], row[-2]] for row in results_table(summary)[1:]] == [
        ["1 of 2", "≥ 100 [100, 100]", "", "0.12 [0.00, 0.25]"],
        ["2 of 2 (1 missing)", "50 [50, 50]", "≥ 2.0×", "0.72 [0.70, 0.75]"],
        ["0 of 1", "≥ 100", "unknown", "0.12"],
    ]
    assert [row[-1] for row in overall_table(summary)[1:]] == ["", "1.00 [1.00, 1.00]", "0.50"]


def test_names_stay_text_in_every_file(summary, folder):
    for name in ("curves.csv", "table.csv"):
        rows = list(csv.DictReader((folder / name).read_text().splitlines()))
        assert {row["arm"] for row in rows} == {"slow", "'" + HOSTILE, "_never"}
    assert (rows[1]["speed_up"], rows[1]["speed_up_is"]) == ("2.0", "lower bound")
    latex = (folder / "table.tex").read_text()
    assert r"$\$$\textbackslash{}frac\{$\$$" in latex
    assert r"5\%\_\{\{7{*}7\}\}" in latex
    assert latex.isascii()
    assert (folder / "success.pdf").read_bytes().startswith(b"%PDF")
    logs = sorted(folder.glob("tensorboard/E/ppo/*/seed-1"))
    assert len(logs) == 2
    events = EventAccumulator(str(logs[0])).Reload().Scalars("evaluation/success")
    assert [(e.step, round(e.value, 3)) for e in events] == [(0, 0), (50, 0.9), (100, 1)]


def test_the_page_in_a_browser(summary, folder):
    chromium = next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)
    if chromium is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on the PATH.")
    alone = shutil.copy(folder / "report.html", folder / "runs")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        requests, faults = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: faults.append(message.text))
        page.set_viewport_size({"width": 375, "height": 800})
        page.goto(f"file://{alone}")
        assert ([url for url in requests if not url.startswith("data:")], faults) == (
            [page.url],
            [],
        )
        assert page.evaluate("[...document.images].map(i => i.naturalWidth > 0)") == [True] * 4
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        assert page.title() == page.inner_text("h1") == HOSTILE
        assert page.inner_text("pre.model") == f"model: {HOSTILE}"
        assert page.inner_text(".problems li") == f"E, PPO, {HOSTILE}, seed 2: {HOSTILE}"
        assert page.inner_text("tbody tr:nth-child(3) .name") == HOSTILE
        assert page.inner_text(".card pre") == HOSTILE
        assert page.inner_text(".verdict").endswith(f"where 12 stalled: {HOSTILE}.")
        assert page.inner_text(".methods") + "\n" == (folder / "methods.txt").read_text("utf-8")
        bar, track = (page.locator(name).first.bounding_box() for name in (".stalled", ".track"))
        assert bar["width"] == pytest.approx(0.75 * track["width"], abs=1)
        solved = page.locator("tbody tr:nth-child(2) td:nth-child(2)").first.bounding_box()
        assert solved["x"] + solved["width"] < 375
