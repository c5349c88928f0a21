"""Each report as people read it.

After a deliberate change: UPDATE_SNAPSHOTS=1 pytest tests/core/analysis/reports
"""

import html
import os
import re
import shutil
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace

from passgrid.cli.commands.group import passgrid as commands
from passgrid.core.records.events import StopRule, Task, TrialDetail, TrialReviewed

from support import ROOT, early_stops
from support.recordings import campaign, history, record

GOLDEN = Path(__file__).with_name("golden")
SUFFIXES = {"text": "txt", "markdown": "md", "html": "html"}
REPORTS = {
    "campaign": "report taped.jsonl",
    "large-campaign": "report support-desk",
    "one-task": "report one-task.jsonl",
    "conditions": "report conditions.jsonl --by area",
    "errors-and-baseline": "report errors.jsonl",
    "race": "report race.jsonl",
    "gate-with-reruns": "report gate.jsonl",
    "part-of-a-suite": "report part.jsonl",
    "comparison": "compare before.jsonl after.jsonl --fail-if-worse",
    "explanation": "explain taped.jsonl",
    "full-explanation": "explain taped.jsonl --full --max-calls 5",
    "monitor": "report monitor.jsonl",
    "history": "history nightly",
    "trial": "show conditions.jsonl --task refund --attempt 2 --condition new",
}
# These pages have a panel for each of very many trials, and show nothing that the others lack.
TOO_LARGE = {(name, "html") for name in ("large-campaign", "one-task", "part-of-a-suite")}
CASES = [(name, form) for name in REPORTS for form in SUFFIXES if (name, form) not in TOO_LARGE]


@pytest.fixture(autouse=True)
def recordings():
    shutil.copy(ROOT / "tests/frozen/format-2-taped.jsonl", "taped.jsonl")
    shutil.copy(ROOT / "tests/frozen/format-1-monitor.jsonl", "monitor.jsonl")
    record(campaign({"only": "PPFP" * 25}, StopRule(100, min_rate=0.5)), "one-task.jsonl")
    record(with_conditions(), "conditions.jsonl")
    record(early_stops.race(), "race.jsonl")
    record(early_stops.gate_with_a_broken_task(), "gate.jsonl")
    record(early_stops.part_of_a_suite(), "part.jsonl")
    good = {"steady": "PPPP", "flaky": "PFPP", "<b>late</b> @team": "PPPP"}
    history([good] * 3 + [good | {"<b>late</b> @team": "FFFF"}] * 3)

    before = {"steady": "P" * 10, "<b>broken</b> @team": "P" * 10, "mended": "FPFFPFFPFF"}
    after = {"steady": "PPPPEPPPPP", "<b>broken</b> @team": "F" * 10, "mended": "PPFPPPEPPP"}
    before["dropped"] = after["added"] = "P" * 10
    rule = StopRule(10, fail_if_worse=True)
    record(campaign(after, rule, baseline=before), "errors.jsonl")
    record(campaign(before, settings={"timeout": 60}), "before.jsonl")
    record(timing_out_in("mended", campaign(after, settings={"timeout": 30})), "after.jsonl")


def with_conditions():
    rows = {"refund": "PFP", "exchange": "FFF", "lookup": "PPP"}
    areas = {"refund": "money", "exchange": "money", "lookup": "orders"}
    tasks = [Task(name, f"do {name}", "right", {"area": area}) for name, area in areas.items()]
    for event in campaign(rows, tasks=tasks, conditions=["old", "new"]):
        if isinstance(event, TrialDetail):
            event = replace(event, stdout="one\ntwo\n", diff="-old line\n+new line\n", exit_code=0)
        yield event
    yield TrialReviewed("refund", 2, "new", "The key is wrong.", verdict="pass")
    yield TrialReviewed("exchange", 1, "old", "It never looks at the order.")


def timing_out_in(task, stream):
    for event in stream:
        if getattr(event, "mode", "") == "wrong answer" and event.task == task:
            event = replace(event, mode="timeout")
        yield event


@pytest.fixture
def report(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")

    def run(name, form):
        commands.main([*REPORTS[name].split(), "--format", form], standalone_mode=False)
        return capsys.readouterr().out

    return run


def words_shown(printed, form):
    """Return what a reader sees, on one line and without markup."""
    if form == "markdown":
        printed = MarkdownIt().enable("table").render(printed)
    if form != "text":
        printed = html.unescape(re.sub("<[^>]+>", "", re.sub("</(td|th|b)>|<br>", " ", printed)))
    return " ".join(printed.split())


@pytest.mark.parametrize("name, form", CASES)
def test_report(name, form, report):
    printed = report(name, form)
    if name in ("race", "gate-with-reruns"):  # The other pages show the trials' panels.
        printed = printed.partition('<section class="trial"')[0]
    path = GOLDEN / f"{name}.{SUFFIXES[form]}"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        path.write_text(printed, encoding="utf-8")
    assert printed == path.read_text(encoding="utf-8")


@pytest.mark.parametrize("form", SUFFIXES)
def test_every_format_counts_errors_as_failures_and_names_what_changed(form, report):
    shown = words_shown(report("errors-and-baseline", form), form)
    assert "With every error as a failure, 67.5%." in shown  # 27 of the 40 trials passed.
    assert "Changed beyond chance: <b>broken</b> @team." in shown


@pytest.mark.parametrize("form", ["markdown", "html"])
@pytest.mark.parametrize("name", REPORTS)
def test_every_figure_in_the_text_is_in_the_other_formats(name, form, report):
    figure = re.compile(r"\d[\d,./]*\d%?")
    text = re.sub(r"and \d+ more|\S+…", "", report(name, "text"))  # A terminal cuts more.
    figures = set(figure.findall(text))
    assert figures and figures <= set(figure.findall(words_shown(report(name, form), form)))


def test_a_comparison_keeps_a_broken_tasks_id_in_code_spans(report):
    markdown = report("comparison", "markdown")
    assert "1 task broke: <b>broken</b> @team" in words_shown(markdown, "markdown")
    assert not re.search("<b>|@team", re.sub("`[^`]*`", "", markdown))


@pytest.mark.parametrize("name", REPORTS)
def test_only_a_command_is_wider_than_the_terminal(name, report):
    lines = report(name, "text").splitlines()
    assert [line for line in lines if len(line) > 80 and ": passgrid " not in line] == []
