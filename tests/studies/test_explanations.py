"""What a report says of tuning, stalls, time and methods is what was stored."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from llmguide.studies import page, tables
from llmguide.studies.methods_text import methods
from llmguide.studies.stall_chart import MOST_BARS, stall_chart
from llmguide.studies.store import Store
from llmguide.studies.summary import Summary
from tests.studies.invented import planning, stalls, tuned, write_study

RELEASED = Path(__file__).parents[1] / "promises/stored/studies"


def html(summary, folder):
    pictures = dict.fromkeys([*summary.metrics, "profile"], b"")
    return page.page(summary, Store(folder), pictures, methods(summary))


def setting(*arms):
    def edit(run, arm, seed):
        run["settings"]["learner"] |= {"ent_coef": 0.5} if arm in arms else {}

    return edit


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"tuning": [tuned("guided", 20)]}, "20 tuning trials and the baseline had none"),
        ({"tuning": [tuned("guided", 20), tuned("plain", 5)]}, "the baseline had 5"),
        ({"tuning": [tuned("guided", 5), tuned("plain", 5, edited=True)]}, "edited after tuning"),
        ({"edit": setting("guided")}, "only it has learner settings of its own (ent_coef)"),
        ({"tuning": [tuned("guided", 5), tuned("plain", 5)], "edit": setting("guided")}, None),
        ({"tuning": [tuned("plain", 20)], "baseline": "guided"}, None),
        ({"tuning": [tuned("guided", 20, "a2c")]}, None),
        ({"edit": setting("guided", "plain")}, None),
        ({"edit": setting("plain")}, None),
        ({}, None),
    ],
)
def test_a_win_over_a_less_tuned_baseline_is_warned_of(tmp_path, keys, reason):
    summary = write_study(tmp_path, seeds=1, **keys)
    warned = [reason in note for note in summary.notes if note.startswith("Warning")]
    assert warned == [True] * bool(reason)
    assert ('class="warning"' in html(summary, tmp_path)) == bool(reason)


def test_what_was_tuned_is_on_the_page_and_in_the_methods(tmp_path):
    summary = write_study(tmp_path, tuning=[tuned("guided", 20, pruned=4, seeds=[2, 7])])
    assert [row[1:] for row in tables.tuning_table(summary)[1:]] == [
        ["plain", "not tuned", "", "", "", ""],
        ["guided", "20 (4 pruned)", "60", "200,000", "10 min", "no"],
    ]
    assert "0.001 to 0.1. It chose 0.01235." in html(summary, tmp_path)
    for said in ("in 20 trials", "the study reused some", 'No such tuning is recorded for "plain"'):
        assert said in methods(summary)


def test_an_own_method_is_marked_and_its_learner_named(tmp_path):
    def edit(run, arm, seed):
        if arm == "guided":
            run |= {"own_method": {"algo": "my:Mine"}, "policy_invariant": False}
            run["settings"]["algo"] = "my:Mine"
            run["resumed"] = [{"step": 1, "steps": 9, "inexact": "its envs were reset" * seed}]

    summary, label = write_study(tmp_path, seeds=2, edit=edit), "not known to be policy-invariant"
    assert tables.results_table(summary)[2][1:3] == ["Mine (vs PPO)", f"guided ({label})"]
    row = dict(zip(*[*tables.figure_rows(summary)][::2], strict=True))
    assert (row["policy_invariant"], row["algo"], row["learner"]) == (False, "ppo", "my:Mine")
    assert summary.figure().legends[0].texts[1].get_text() == f"guided (Mine, {label})"
    assert "guided (Mine)" in summary.latex()
    for text in (" ".join(summary.notes), summary.latex().lower(), html(summary, tmp_path)):
        assert (label in text, "not policy-invariant" in text) == (True, False)
    assert sum("its envs were reset" in note for note in summary.notes) == 1
    assert "We resumed 1 run " in methods(summary)


def test_the_time_to_the_threshold_counts_an_unsolved_run_in_full(tmp_path):
    def edit(run, arm, seed):
        run["metrics"]["success"] = [0] * 5 + [seed] * 6

    header, row = tables.results_table(write_study(tmp_path, ["a"], seeds=2, edit=edit))
    assert (row[header.index("Time to solve")], row[header.index("Run time")]) == ("≥ 30 s", "41 s")


def test_stalls_are_pooled_over_seeds_and_long_plans_are_binned(tmp_path):
    found = {
        "short": [stalls(1, 2, 7, names=["a", "b"]), stalls(0, 1, 1, 3, names="xbc"), "no plan"],
        "long": [stalls(0, *[1] * 299, 9)] * 3,
        "none": ["search found no plan"] * 3,
    }
    summary = write_study(tmp_path, [*found], edit=lambda r, a, s: r | {"stalls": found[a][s]})
    short, long, none = map(stall_chart, summary.finished)
    shown = [("a (or 1 more, by level)", 3), ("b", 8), ("c", 3), ("finished", 1)]
    assert ([(bar.name, bar.episodes) for bar in short.bars], short.episodes) == (shown, 15)
    assert "is 2, where 8 stalled: b. Only 2 of 3 runs" in short.verdict
    assert (len(long.bars), sum(bar.episodes for bar in long.bars)) == (MOST_BARS + 1, 924)
    assert long.bars[-2][1:3] == ("276–300", "most at 300: goal 300")
    assert (none.verdict, none.bars) == ("Stalls were not measured: search found no plan.", ())


def test_recordings_cannot_swell_the_page_or_bring_in_other_files(tmp_path):
    summary = write_study(tmp_path, [*"abcdefgh"], seeds=1)
    (recordings := tmp_path / "recordings").mkdir(exist_ok=True)
    for key in range(1, 7):
        (recordings / f"{key}.gif").write_bytes(b"GIF89a".ljust(2_000_000))
    (recordings / "7.txt").write_text("word " * 1_000_000)
    (tmp_path / "private").write_text("not for the page")
    (recordings / "8.txt").symlink_to(tmp_path / "private")
    text = html(summary, tmp_path)
    assert (text.count("data:image/gif"), "It is recordings/5.gif" in text) == (4, True)
    assert (len(text) < 1.4 * page.RECORDINGS_BYTES, "not for the page" in text) == (True, False)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("model", "live replies of hf:m (18 plans)"),
        ("cache", "cached replies of hf:m"),
        ("replay", "a replayed transcript"),
        ("search, shuffled", "a model-free search, shuffled as a control"),
    ],
)
def test_the_methods_say_where_plans_came_from_and_what_failed(tmp_path, source, words):
    def edit(run, arm, seed):
        run["settings"]["planner"]["spec"] = "hf:m"
        return run | {"planning": planning(**{source: 9})} if seed else {"error": "It broke."}

    text = methods(write_study(tmp_path, ["a"], edit=edit))
    assert (words in text, "live" in text) == (True, source == "model")
    for said in (
        "(seeds 0 to 2)",
        "Of the 3 runs, 1 failed",
        "held out",
        "by hand",
        "0.1.0",
        "Z80",
    ):
        assert said in text


def test_a_released_folder_says_what_it_lacks(tmp_path):
    folder = shutil.copytree(RELEASED / "lake", tmp_path / "lake")
    text = html(summary := Summary.of(Store(folder)), folder)
    for said in ("no record of where their", "time to the threshold is unknown", "no tuning"):
        assert said in text
    assert (summary.warnings, "held out" in methods(summary)) == ([], False)


def test_a_report_needs_neither_torch_nor_scipys_statistics(tmp_path):
    write_study(tmp_path, edit=setting("guided"))
    code = f"import llmguide, sys; assert llmguide.report({str(tmp_path)!r}).warnings; "
    code += "assert not {'torch', 'scipy.stats'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", code], check=True)
