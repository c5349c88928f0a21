"""What was released keeps working. The files in frozen/ are only ever added to."""

import json
import os
import shutil
from pathlib import Path

import pytest

import passgrid as library
from passgrid.cli.commands.group import passgrid as commands
from passgrid.core.analysis.recording.library import folder as library_folder
from passgrid.core.analysis.sources.opening import open_source

from support import ROOT, events_in, outcomes, passgrid, report_of

FROZEN = ROOT / "tests" / "frozen"
WORDING = {"recording", "text", "evidence", "why", "reason", "warnings", "stop_message"}
WORDING |= {"not_measured", "findings"}


def frozen(name):
    return json.loads((FROZEN / name).read_text())


def within(then, now, path="report"):
    """Later versions may add keys, and may word things otherwise."""
    if isinstance(then, dict):
        assert then.keys() <= now.keys(), path
        for key in then.keys() - WORDING:
            within(then[key], now[key], f"{path}.{key}")
    elif isinstance(then, list):
        assert len(then) == len(now), path
        for one, other in zip(then, now, strict=True):
            within(one, other, path)
    else:
        assert now == (pytest.approx(then, abs=1e-6) if isinstance(then, float) else then), path


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("1-campaign", "report"),
        ("1-campaign", "explain"),
        ("1-monitor", "report"),
        ("2-steered", "report"),
        ("2-stalled", "report"),
        ("2-conversation", "report"),
        ("2-taped", "report"),
        ("2-taped", "explain"),
        ("3-race", "report"),
        ("3-audited", "report"),
        ("3-gated", "report"),
        ("3-monitor", "report"),
        ("3-monitor", "show"),
    ],
)
def test_a_released_recording_opens_whole_and_gives_the_same_json(name, command):
    path = FROZEN / f"format-{name}.jsonl"
    within(
        frozen(f"format-{name}.{command}.json"),
        report_of(command, path, code=int(name == "3-gated")),
    )
    with open_source(path) as recording:
        entries = list(recording.entries())
        details = [recording.detail_at(entry.detail) for entry in entries if entry.detail >= 0]
        assert all(details) and not recording.damaged
        assert 1 + len(entries) + len(details) == len(path.read_bytes().splitlines())


def test_compare_gives_the_same_json():
    pair = "format-1-before.jsonl", "format-1-after.jsonl"
    now = report_of("compare", *pair, "--require-within", "90%", code=3, cwd=FROZEN)
    within(frozen("format-1.compare.json"), now)


def test_plan_gives_the_same_json():
    questions = "--precision", "10%", "--min-rate", "60%", "--difference", "20%"
    trial = "--trial-cost", "0.04", "--trial-time", "30s"
    now = report_of("plan", FROZEN / "format-1-before.jsonl", *questions, *trial)
    within(frozen("format-1.plan.json"), now)


def test_list_gives_the_same_json():
    library_folder().mkdir(parents=True)
    for number, name in enumerate(("campaign", "monitor", "before", "after"), 1):
        copy = library_folder() / f"{number:08}-{name}.jsonl"
        shutil.copy(FROZEN / f"format-1-{name}.jsonl", copy)
        os.utime(copy, (number, number))
    own = [entry for entry in report_of("list") if not entry["bundled"]]
    within(frozen("format-1.list.json"), [e | {"path": Path(e["path"]).name} for e in own])


def test_history_gives_the_same_json():
    now = report_of("history", "format-3-audited.jsonl", "format-3-gated.jsonl", cwd=FROZEN)
    now["campaigns"] = [each | {"path": Path(each["path"]).name} for each in now["campaigns"]]
    within(frozen("format-3.history.json"), now)


@pytest.mark.parametrize("name", ["race", "audited"])
def test_a_campaign_of_format_3_can_be_resumed(name):
    shutil.copy(FROZEN / f"format-3-{name}.jsonl", "old.jsonl")
    before = outcomes(report_of("report", "old.jsonl"))
    after = outcomes(report_of("resume", "old.jsonl", "-n", 8))
    assert {task: letters[:6] for task, letters in after.items()} == before
    assert all(len(letters) == 8 for letters in after.values())


def test_a_campaign_of_format_1_can_be_resumed():
    shutil.copy(FROZEN / "format-1-after.jsonl", "old.jsonl")
    before = outcomes(report_of("report", "old.jsonl"))
    after = outcomes(report_of("resume", "old.jsonl", "-n", 8))
    assert {task: letters[:6] for task, letters in after.items()} == before
    assert all(len(letters) == 8 and set(letters) <= set("PF") for letters in after.values())
    # The first release would misread a stall, so it must refuse the file from now on.
    assert events_in("old.jsonl")[0]["format"] >= 2


def test_a_campaign_of_format_2_can_be_resumed():
    shutil.copy(FROZEN / "format-2-steered.jsonl", "old.jsonl")
    before = outcomes(report_of("report", "old.jsonl"))
    after = outcomes(report_of("resume", "old.jsonl", "-n", 8))
    assert {task: letters[:6] for task, letters in after.items()} == before
    assert all(len(letters) == 8 for letters in after.values())


@pytest.mark.parametrize("fields", [{"rubric": "It is polite."}, {"timeout": "not long"}])
def test_a_campaign_goes_on_with_a_field_that_a_new_one_would_be_refused_for(fields):
    header, *rest = (FROZEN / "format-2-steered.jsonl").read_text().splitlines()
    header = json.loads(header)
    header["tasks"] = [task | {"fields": fields} for task in header["tasks"]]
    Path("old.jsonl").write_text("\n".join([json.dumps(header), *rest, ""]))
    after = outcomes(report_of("resume", "old.jsonl", "-n", 8))
    assert all(len(letters) == 8 for letters in after.values())


def test_a_tape_of_format_2_plays_back():
    trial = FROZEN / "format-2-taped.jsonl", "--task", "late-1", "--attempt", 1
    assert "amount=100.0" in passgrid("rerun", *trial, "--from-tape", code=1).stderr


def flags_of(name):
    """A subcommand is named like `ctl/set`."""
    command = commands
    for part in name.split("/"):
        command = command.get_command(None, part)
    return [flag for parameter in command.params for flag in parameter.opts]


def test_every_released_flag_and_name_is_still_there():
    for line in (FROZEN / "surface.txt").read_text().splitlines():
        name, *released = line.split()
        now = library.__all__ if name == "python" else flags_of(name)
        assert set(released) <= set(now), name
