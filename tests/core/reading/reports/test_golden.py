"""Each report as people read it.

After a deliberate change: UPDATE_SNAPSHOTS=1 pytest tests/core/reading/reports
"""

import os
import shutil
from pathlib import Path

import pytest
from msgspec.structs import replace

from passgrid.cli.commands.group import passgrid as commands
from passgrid.core.vocabulary.events import StopRule, Task, TrialDetail, TrialReviewed

from support import ROOT
from support.recordings import campaign, record

GOLDEN = Path(__file__).with_name("golden")
SUFFIXES = {"text": "txt", "markdown": "md", "html": "html"}
# Each report's command line, and the formats in which it is pinned.
REPORTS = {
    "campaign": ("report taped.jsonl", "text markdown html"),
    "large-campaign": ("report support-desk", "text markdown"),
    "one-task": ("report one-task.jsonl", "text markdown"),
    "conditions": ("report conditions.jsonl --by area", "text markdown html"),
    "errors-and-baseline": ("report errors.jsonl", "text markdown html"),
    "comparison": ("compare before.jsonl after.jsonl --fail-if-worse", "text markdown"),
    "explanation": ("explain taped.jsonl", "text markdown"),
    "full-explanation": ("explain taped.jsonl --full --max-calls 5", "text markdown"),
    "monitor": ("report monitor.jsonl", "text"),
    "trial": ("show conditions.jsonl --task refund --attempt 2 --condition new", "text markdown"),
}


@pytest.fixture(autouse=True)
def recordings():
    shutil.copy(ROOT / "tests/frozen/format-2-taped.jsonl", "taped.jsonl")
    shutil.copy(ROOT / "tests/frozen/format-1-monitor.jsonl", "monitor.jsonl")
    record(campaign({"only": "PPFP" * 25}, StopRule(100, min_rate=0.5)), "one-task.jsonl")
    record(with_conditions(), "conditions.jsonl")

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


@pytest.mark.parametrize(
    "name, form", [(name, form) for name, (_, forms) in REPORTS.items() for form in forms.split()]
)
def test_report(name, form, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    commands.main([*REPORTS[name][0].split(), "--format", form], standalone_mode=False)
    printed = capsys.readouterr().out
    path = GOLDEN / f"{name}.{SUFFIXES[form]}"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        path.write_text(printed, encoding="utf-8")
    assert printed == path.read_text(encoding="utf-8")
