"""The audit's screen labels with one key, and never shows the verdict."""

from contextlib import asynccontextmanager

import pytest

from passgrid.core.analysis.sources.opening import open_source
from passgrid.core.analysis.stats.audit import Audit
from passgrid.tui.audit import AuditApp

from support import report_of, write
from support.recordings import campaign, record
from support.screens import driving

pytestmark = pytest.mark.anyio


@asynccontextmanager
async def auditing(source):
    with open_source(source) as recording:
        recording.catch_up()
        app = AuditApp(recording, Audit.of_each_condition(recording.state))
        async with driving(app, (80, 24)) as screen:
            yield screen


async def test_a_pass_and_a_fail_look_the_same_in_text_and_colour():
    looks = []
    for letter in "PF":
        async with auditing(record(campaign({"a": letter}, answer="42"))) as screen:
            assert "42" in await screen.press("z")
            looks.append([list(strip) for strip in screen.strips])
    assert looks[0] == looks[1]


async def test_keys_label_undo_and_reach_the_end():
    path = record(campaign({"a": "PP", "b": "PP"}))
    async with auditing(path) as screen:
        first = screen.text
        assert "1 false pass" in await screen.press("f")
        assert await screen.press("u") == first
        assert "no label to take back" in await screen.press("u")
        text = await screen.press("p", "p", "escape", "f", "p", "p")
        assert "Every trial has a label" in text and "4 labelled" in text and "75.0%" in text
    assert report_of("report", path)["audit"]["corrected"]["value"] == 0.75


async def test_an_import_gets_a_copy_at_the_first_label():
    async with auditing(write("runs.csv", "task,passed\na,true\nb,false\n")) as screen:
        assert "Save a copy" in await screen.press("p")
        assert "2 labelled" in await screen.press("enter", "p")
    assert report_of("report", "runs-reviewed.jsonl")["audit"]["false_fail"] == 1
