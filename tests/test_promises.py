"""What was released keeps working. The files in frozen/ are only ever added to."""

import json

import pytest

import passgrid as library
from passgrid.cli.main import passgrid as commands
from passgrid.core.sources import open_source

from support import ROOT, report_of

FROZEN = ROOT / "tests" / "frozen"


def within(then, now, path="report"):
    """Later versions may add keys, and may word things otherwise."""
    if isinstance(then, dict):
        assert then.keys() <= now.keys(), path
        for key in then.keys() - {
            "recording",
            "a",
            "b",
            "text",
            "evidence",
            "why",
            "reason",
            "warnings",
            "stop_message",
            "not_measured",
            "findings",
        }:
            within(then[key], now[key], f"{path}.{key}")
    elif isinstance(then, list):
        assert len(then) == len(now), path
        for one, other in zip(then, now, strict=True):
            within(one, other, path)
    else:
        assert now == (pytest.approx(then, abs=1e-6) if isinstance(then, float) else then), path


@pytest.mark.parametrize(
    ("name", "command"), [("campaign", "report"), ("campaign", "explain"), ("monitor", "report")]
)
def test_a_recording_of_format_1_opens_whole_and_gives_the_same_json(name, command):
    path = FROZEN / f"format-1-{name}.jsonl"
    within(
        json.loads((FROZEN / f"format-1-{name}.{command}.json").read_text()),
        report_of(command, path),
    )
    with open_source(path) as recording:
        entries = list(recording.entries())
        details = [recording.detail_at(entry.detail) for entry in entries if entry.detail >= 0]
        assert all(details) and not recording.damaged
        assert 1 + len(entries) + len(details) == len(path.read_bytes().splitlines())


def test_every_released_flag_and_name_is_still_there():
    for line in (FROZEN / "surface.txt").read_text().splitlines():
        name, *released = line.split()
        now = (
            library.__all__
            if name == "python"
            else [o for p in commands.commands[name].params for o in p.opts]
        )
        assert set(released) <= set(now), name
