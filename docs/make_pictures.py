"""Draws the pictures in docs/pictures/ from the real app: `make pictures`."""

import asyncio
import contextlib
import json
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import screenshot

from passgrid.core.analysis.history.gathering import DEMO_NAME, Campaigns
from passgrid.core.analysis.recording.feeds import Follow, Replay
from passgrid.core.analysis.recording.reader import Recording
from passgrid.core.analysis.sources.opening import open_source
from passgrid.core.analysis.sources.taped import taped_trial
from passgrid.core.demo import agent, suite
from passgrid.core.input.datasets.reading import Suite
from passgrid.core.input.settings import campaign
from passgrid.core.input.settings.schema import ImportOptions
from passgrid.core.records.events import MonitorSettings, StopRule
from passgrid.core.running.bisect import Experiment
from passgrid.core.running.engine.controls import Peek, Stop
from passgrid.core.running.engine.plan import prepare
from passgrid.core.running.engine.rerun import prepare_rerun
from passgrid.core.running.engine.session import Session
from passgrid.core.running.monitor.session import Monitor
from passgrid.core.running.monitor.table import TableSource
from passgrid.tui.app import CampaignApp
from passgrid.tui.bisect import BisectApp
from passgrid.tui.history.screen import HistoryApp
from passgrid.tui.history.view import View
from passgrid.tui.monitor import MonitorApp

FOLDER = Path(__file__).with_name("pictures")
# Name: recording, theme, size, how far in, keys.
REPLAYED = {
    "comparison": ("support-desk", "dark", (120, 30), 0.7, "tab down down enter"),
    "trial": ("support-desk", "dark", (120, 32), 1.0, "u exclamation_mark"),
    "diagnosis": ("support-desk", "dark", (120, 32), 0.95, "x"),
    "rates": ("support-desk", "dark", (120, 30), 0.8, "r"),
    "wall": ("support-desk", "colour-blind", (120, 30), 0.9, "w"),
    "small": ("small-model-quiz", "light", (80, 24), 0.8, "f g down"),
}


@contextlib.contextmanager
def live_demo(**changes: object) -> Iterator[tuple[Session, CampaignApp]]:
    os.environ["PASSGRID_THEME"] = "dark"
    settings = {"name": "support-desk", "grader": f"{suite.__name__}:grade", "jobs": 24, "seed": 1}
    settings |= {"agent": {"python": f"{agent.__name__}:run"}}
    session = Session.create(
        prepare(campaign.load(None, settings | changes), Suite(suite.tasks())), simulated=True
    )
    with contextlib.closing(session), Recording(session.path) as recording:
        session.start()
        feed = Follow(recording, lambda slot: session.send(Peek(slot)).detail)
        yield session, CampaignApp(feed, session)
        session.send(Stop(kill=True))
        session.wait()


async def live() -> None:
    """The demo itself, in its third round."""
    with live_demo(attempts=20, precision="3%") as (session, app):
        async with app.run_test(size=(160, 42)) as pilot:
            await pilot.press(*["down"] * 7, "right", "right")
            while not session.state.stop and (
                session.state.settled < 310 or not app.board.flashes()
            ):
                await asyncio.sleep(0.1)
            await pilot.pause(0.1)
            screenshot.save(app, FOLDER / "live.png")


async def raced() -> None:
    """Draw the demo's race, once the weak agents have dropped out."""
    conditions = {name: {} for name in agent.RACERS}
    with live_demo(race=True, conditions=conditions, attempts=8, jobs=32, limit=40) as (
        session,
        app,
    ):
        async with app.run_test(size=(160, 36)) as pilot:
            while not session.state.stop and session.state.settled < 650:
                await asyncio.sleep(0.1)
            await pilot.pause(0.1)
            screenshot.save(app, FOLDER / "race.png")


async def animated() -> None:
    """The demo from its start to its stop, played about three times as fast."""
    frames = []
    with live_demo(attempts=20, precision="3%") as (session, app):
        async with app.run_test(size=(120, 32)):
            while not session.state.stop:
                await asyncio.sleep(0.5)
                frames.append(screenshot.as_svg(app))
            await asyncio.sleep(1)
            frames.append(screenshot.as_svg(app))
    screenshot.save_animation(frames, 0.2, FOLDER / "live.gif")


def bisected() -> None:
    """A failure of the demo's simulated model. The search runs until it has an answer."""
    os.environ["PASSGRID_THEME"] = "dark"
    path = Path(os.environ["XDG_DATA_HOME"], "taped.jsonl")
    demo = ["demo", "--tape", "--fast", "--seed=1", "--display=none", f"--record={path}"]
    subprocess.run([sys.executable, "-m", "passgrid", *demo], capture_output=True, check=True)
    names = "address-bundle-2", 2, None
    plan, request, _ = prepare_rerun(path, *names, lambda line: None)
    executor = plan.executor
    trial = taped_trial(path, *names)
    experiment = Experiment(trial, request, executor, StopRule(100), None)
    asyncio.run(experiment.run())

    async def draw() -> None:
        app = BisectApp(experiment)
        async with app.run_test(size=(100, 26)) as pilot:
            await pilot.pause(0.5)
            screenshot.save(app, FOLDER / "bisect.png")

    asyncio.run(draw())


async def replayed(name: str) -> None:
    source, os.environ["PASSGRID_THEME"], size, share, keys = REPLAYED[name]
    with open_source(source) as recording:
        replay = Replay(recording, speed=1)
        replay.playing = False
        replay.seek(replay.length * share)
        app = CampaignApp(replay)
        async with app.run_test(size=size) as pilot:
            await pilot.press(*keys.split())
            await pilot.pause(3)
            screenshot.save(app, FOLDER / f"{name}.png")


async def monitored() -> None:
    """Simulated runs, of which two kinds get worse near the end."""
    os.environ["PASSGRID_THEME"], chance = "dark", random.Random(1)
    kinds = ("refund", "exchange", "cancel-order", "change-address", "late-delivery", "account")
    with (table := Path(os.environ["XDG_DATA_HOME"], "runs.jsonl")).open("w") as file:
        for run in range(3000):
            kind, mode = chance.choice(kinds), chance.choice(("wrong answer", "timeout", "loop"))
            passed = chance.random() < (0.55 if run > 2500 and kind in kinds[:2] else 0.94)
            tools = ["find_customer", "get_order", *["get_policy"] * chance.randrange(2), kind]
            print(
                json.dumps({"task": kind, "passed": passed, "mode": mode, "tools": tools}),
                file=file,
            )
    source = partial(TableSource, table, False, ImportOptions())
    (
        monitor := Monitor(source, MonitorSettings(min_rate=0.9), "simulated traffic", None, None)
    ).run()
    with Recording(monitor.path) as recording:
        app = MonitorApp(Follow(recording))
        async with app.run_test(size=(120, 26)) as pilot:
            await pilot.pause(0.5)
            screenshot.save(app, FOLDER / "monitor.png")


async def history() -> None:
    campaigns = Campaigns([DEMO_NAME], ImportOptions())
    campaigns.refresh()
    app = HistoryApp(campaigns, View(campaigns.history()))
    async with app.run_test(size=(132, 42)) as pilot:
        await pilot.pause(0.3)
        screenshot.save(app, FOLDER / "history.png")


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as home:
        os.environ["COLORTERM"] = "truecolor"
        os.environ["XDG_DATA_HOME"] = os.environ["XDG_CONFIG_HOME"] = home
        asyncio.run(history())
        for picture in REPLAYED:
            asyncio.run(replayed(picture))
        asyncio.run(monitored())
        asyncio.run(live())
        asyncio.run(raced())
        asyncio.run(animated())
        bisected()
