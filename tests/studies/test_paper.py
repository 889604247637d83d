"""The figure and the table go into a paper as they are."""

import io
import re
import shutil
import subprocess
from itertools import combinations

import matplotlib
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text
from typer.testing import CliRunner

import llmguide
from llmguide import InputError
from llmguide.cli import app
from llmguide.studies.selection import short_titles
from tests.studies.invented import DOOR, write_study

ARTICLE = 345 / 72.27
LONG = "a name that goes on and on, and says all about the arm and then a bit more than that"
AWKWARD = ["_under_score", "5% & $x$ #1", "[naïve] β ~^\\{}", "*" + "W" * 60, LONG]
ENVS = [DOOR, "MiniGrid-ObstructedMaze-2Dlhb-v1", "my_tasks:a_long_name_of_an_env_100%"]
ENVS += [f"Env{number}-v0" for number in range(9)]


def wide_returns(run, arm, seed):
    run["metrics"]["return"] = [11_000 * value - 12_345 for value in run["metrics"]["return"]]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    write_study(folder := tmp_path_factory.mktemp("plain"), arms=("plain", "lr=0.1", "guided"))
    return folder


@pytest.fixture(scope="module")
def summary(tmp_path_factory):
    arms = ("plain", "other", "guided")
    return write_study(tmp_path_factory.mktemp("grid"), arms, ENVS[:2], ("ppo", "a2c"))


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    arms = [*AWKWARD, *(f"arm {number}" for number in range(15))]
    keys = {"metric": "return", "threshold": -3000, "edit": wide_returns, "seeds": 2}
    return write_study(tmp_path_factory.mktemp("crowded"), arms, ENVS[:3], **keys)


def assert_legible(figure, monkeypatch):
    """Every text that is drawn lies within the figure, and clear of the others and the panels."""
    texts, draw = [], Text.draw
    monkeypatch.setattr(Text, "draw", lambda text, to: (texts.append(text), draw(text, to)))
    FigureCanvasAgg(figure).draw()
    texts = [text for text in texts if text.get_text() and text.get_visible()]
    scale = min(1, ARTICLE / figure.get_figwidth())
    assert min(text.get_fontsize() for text in texts) * scale >= 7
    boxes = [(text.get_text(), text.get_window_extent().padded(-1)) for text in texts]
    boxes += [("a panel", axes.bbox) for axes in figure.axes]
    inside = figure.bbox.contains
    assert [name for name, box in boxes if not (inside(*box.min) and inside(*box.max))] == []
    assert [(a, b) for (a, one), (b, two) in combinations(boxes, 2) if one.overlaps(two)] == []


def test_twelve_envs_and_three_learners_fit_a_page(tmp_path, monkeypatch):
    algos = ("ppo", "a2c", "recurrent_ppo")
    figure = write_study(tmp_path, ["a"], ENVS, algos, 1, first_evaluation=2000).figure()
    assert (len(figure.axes), figure.get_figwidth(), figure.get_figheight() < 8) == (36, 5.5, True)
    assert_legible(figure, monkeypatch)


@pytest.mark.parametrize(("metric", "width"), [("return", 5.5), ("profile", 3)])
def test_twenty_arms_with_awkward_names_stay_apart(crowded, metric, width, monkeypatch):
    figure = crowded.figure(metric, width=width, envs=ENVS[1:3])
    assert_legible(figure, monkeypatch)
    lines = figure.legends[0].legend_handles
    assert len({(line.get_marker(), str(line._unscaled_dash_pattern)) for line in lines}) == 20


def test_wide_ticks_at_both_ends_of_neighbouring_panels_stay_apart(tmp_path, monkeypatch):
    summary = write_study(
        tmp_path, ["a"], ENVS[:2], seeds=1, steps=100_000, first_evaluation=10_000
    )
    assert_legible(summary.figure(), monkeypatch)


def test_the_users_own_savefig_embeds_truetype(summary):
    with matplotlib.rc_context({"pdf.fonttype": 3, "font.size": 4, "figure.autolayout": True}):
        (figure := summary.figure(algos="ppo")).savefig(file := io.BytesIO(), format="pdf")
        assert matplotlib.rcParams["pdf.fonttype"] == 3
    assert (b"/FontFile2" in file.getvalue(), b"/Type3" in file.getvalue()) == (True, False)
    assert min(text.get_fontsize() for text in figure.findobj(Text) if text.get_text()) > 8


def test_a_selection_has_its_order_and_labels_and_keeps_the_styles(summary):
    def looks(figure):
        lines = (line for line in figure.axes[0].lines if not line.get_label().startswith("_"))
        return {line.get_label(): (line.get_color(), line.get_marker()) for line in lines}

    whole = summary.figure()
    titles = [axes.get_title() for axes in whole.axes]
    assert titles == ["DoorKey-8x8", "", "ObstructedMaze-2Dlhb", ""]
    chosen = {"arms": ["guided", "plain"], "envs": "DoorKey-8x8", "algos": "a2c"}
    chosen["labels"] = {"guided": "Ours", DOOR: "Door", "plain": "Base"}
    part = summary.figure(width=3.25, **chosen)
    assert ([axes.get_title() for axes in part.axes], part.get_figwidth()) == (["Door"], 3.25)
    styles = looks(whole)
    assert [*looks(part).items()] == [("Ours", styles["guided"]), ("Base", styles["plain"])]
    table = summary.latex(**chosen)
    assert re.findall(r"^(\w+) & ", table, re.M) == ["Arm", "Ours", "Base"]
    for said in ("Door, A2C", "``Base''", "3 seeds", "threshold of 0.9", r"Brackets are 95\%"):
        assert said in table


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"arms": ["guidd"]}, "Did you mean 'guided'"),
        ({"envs": "DoorKey8x8"}, "Did you mean 'DoorKey-8x8'"),
        ({"algos": []}, "algos must be one name or a list"),
        ({"labels": {"plian": "x"}}, "Did you mean 'plain'"),
        ({"labels": ["x"]}, "labels must map"),
        ({"width": 0}, "width must be a number from 3 to 20"),
        ({"metric": "sucess"}, "Did you mean 'success'"),
    ],
)
def test_a_wrong_choice_is_named(summary, keywords, message):
    with pytest.raises(InputError, match=message):
        summary.figure(**keywords)


def test_short_titles_stay_distinct():
    envs = [DOOR, "Taxi-v3", "Taxi-v4", "a:maze", "b:maze", "llmguide/Mario-v0", "Mario"]
    titles = ["DoorKey-8x8", *envs[1:5], "Mario-v0", "Mario"]
    assert [*short_titles(envs).values()] == titles


def test_the_command_shapes_the_papers_files_and_not_the_page(folder):
    with pytest.raises(InputError, match="Unknown arm"):
        llmguide.report(folder, arms="nobody")
    assert not (folder / "table.tex").exists()
    flags = ["--width", "3.25", "--arm", "lr=0.1", "--env", DOOR, "--label", "lr=0.1=rate = 0.1"]
    assert CliRunner().invoke(app, ["report", str(folder), *flags]).exit_code == 0
    table = (folder / "table.tex").read_text()
    assert ("rate = 0.1 &" in table, "guided" in table) == (True, False)
    assert b"/MediaBox [ 0 0 234 " in (folder / "success.pdf").read_bytes()
    assert all("guided" in (folder / name).read_text() for name in ("report.html", "table.csv"))


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="It needs pdflatex.")
def test_tables_compile_within_the_page(summary, crowded, tmp_path):
    narrow = r"\clearpage\hsize=3.25in\columnwidth=3.25in" + summary.latex(width=3.25)
    tables = [summary.latex(), crowded.latex(labels={AWKWARD[0]: "中" + "x" * 90}), narrow]
    assert (tables[0].count(r"\toprule"), tables[1].count("Continued") > 1) == (1, True)
    assert all(f"\narm {number} &" in tables[1] for number in range(15))
    start = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "paper.tex").write_text("\n".join([start, *tables, r"\end{document}"]), "ascii")
    command = ["pdflatex", "-interaction=nonstopmode", "paper.tex"]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert re.findall(r"Overfull.*|Float too large.*|\.\d+pk", log) == []
