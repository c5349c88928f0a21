"""Each screen as text. After a deliberate change: UPDATE_SNAPSHOTS=1 pytest tests/tui"""

import contextlib
import os
import random
from pathlib import Path
from unittest import mock

import pytest

from passgrid.core.analysis.history.gathering import Campaigns
from passgrid.core.analysis.recording.feeds import Replay
from passgrid.core.analysis.sources.catalogue import catalogue
from passgrid.core.analysis.sources.opening import open_source
from passgrid.core.analysis.sources.taped import taped_trial
from passgrid.core.input.settings.schema import ImportOptions
from passgrid.core.records.events import StopRule
from passgrid.core.running.bisect import Experiment, Progress
from passgrid.tui.bisect import BisectApp
from passgrid.tui.history.screen import HistoryApp
from passgrid.tui.history.view import View
from passgrid.tui.monitor import MonitorApp
from passgrid.tui.picker import PickerApp

from support import ROOT
from support.races import FIELD, gate, race
from support.recordings import campaign, record
from support.screens import comparing, driving, replaying

pytestmark = [
    pytest.mark.anyio,
    pytest.mark.parametrize("size", [(80, 24), (160, 45)], ids=["small", "large"]),
]
SCREENS = {
    "overview": "down",
    "grouped": "g o o",
    "wall": "w",
    "trial": "f down enter",
    "comparison": "tab enter",
    "rates": "r",
    "running": "a",
    "diagnosis": "x",
    "help": "question_mark",
    "palette": "colon",
}


async def check(name, size, screen):
    path = Path(__file__).with_name("snapshots") / f"{name}-{size[0]}x{size[1]}.txt"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        await screen.pilot.pause(0.5)
        path.write_text(screen.text + "\n", encoding="utf-8")
    expected = path.read_text(encoding="utf-8")
    # Some panels get a few milliseconds a frame, so a busy machine needs more frames to fill them.
    with contextlib.suppress(AssertionError):
        await screen.until(lambda: screen.text + "\n" == expected, seconds=5)
    assert screen.text + "\n" == expected


@pytest.mark.parametrize("name", SCREENS)
async def test_screen(name, size):
    async with replaying("support-desk", size, at=42) as screen:
        await screen.press(*SCREENS[name].split())
        if name == "palette":
            await screen.until("Clear the filter")
        if name in ("trial", "comparison"):
            await screen.until("Suspect  step")
        if name == "diagnosis":
            await screen.until(lambda: "Reading the steps" not in screen.text)
        await check(name, size, screen)


async def test_one_task_and_a_thousand_attempts(size):
    row = "".join(random.Random(0).choices("PFE", (85, 14, 1), k=1000))
    path = record(campaign({"only": row}, StopRule(1000, min_rate=0.8)))
    async with replaying(path, size) as screen:
        await check("one-task", size, screen)


async def test_conditions_and_their_comparison(size):
    path = record(
        campaign({f"t{n}": "PFP" if n % 3 else "PPP" for n in range(9)}, conditions=["old", "new"])
    )
    async with replaying(path, size) as screen:
        await check("conditions", size, screen)
    record(campaign({f"t{n}": "FFP" if n % 2 else "PPP" for n in range(9)}), "b.jsonl")
    async with comparing("sample.jsonl#old", "b.jsonl", size) as screen:
        await check("compare", size, screen)


@pytest.mark.parametrize(
    ("name", "recorded", "at", "keys"),
    [
        ("race", race, 63, ""),
        ("race-of-ten", lambda: race(FIELD), 100, ""),
        ("leaderboard", race, None, "L"),
        ("reruns", lambda: gate(broken=(2, 17)), 7, ""),
    ],
)
async def test_races_and_reruns(name, recorded, at, keys, size):
    async with replaying(recorded(), size, at) as screen:
        await screen.press(*keys.split())
        await check(name, size, screen)


async def test_history(size, monkeypatch):
    monkeypatch.setattr("passgrid.tui.history.screen.when", lambda _: "")  # It is in local time.
    campaigns = Campaigns([], ImportOptions())
    campaigns.refresh()
    async with driving(HistoryApp(campaigns, View(campaigns.history())), size) as screen:
        await check("history", size, screen)
        filtered = await screen.press("slash", *"is:fixed", "enter")
        assert "Fixed at" in filtered and "Broke at" not in filtered


async def test_picker(size):
    async with driving(PickerApp(list(catalogue())), size) as screen:
        await check("picker", size, screen)


async def test_monitor(size):
    with open_source(ROOT / "tests/frozen/format-1-monitor.jsonl") as recording:
        replay = Replay(recording, speed=1)
        replay.go_to_end()
        async with driving(MonitorApp(replay), size) as screen:
            await check("monitor", size, screen)


async def test_bisect(size):
    """A search picks its branches at random, so the screen shows one that is already recorded."""
    trial = taped_trial(ROOT / "tests/frozen/format-2-taped.jsonl", "late-1", 1, None)
    found = trial.state.review(trial.slot).bisection
    chances = [(1 - found.confidence) / trial.calls] * (trial.calls + 1)
    chances[found.call] = found.confidence
    experiment = Experiment(trial, mock.Mock(), mock.Mock(), StopRule(40), jobs=None)
    experiment.progress = Progress(
        found.curve, [], chances, found.trials, found.usage, result=found
    )
    async with driving(BisectApp(experiment), size) as screen:
        await check("bisect", size, screen)
