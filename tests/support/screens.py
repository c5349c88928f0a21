"""Driving the screen without a terminal."""

import asyncio
import time
from contextlib import asynccontextmanager
from unittest import mock

from passgrid.core.analysis.recording.feeds import Replay
from passgrid.core.analysis.sources.opening import open_source
from passgrid.core.analysis.sources.pairing import Compared, Paired
from passgrid.core.records.events import StopRule
from passgrid.tui.app import CampaignApp
from passgrid.tui.compare import CompareApp


class Driver:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    @property
    def strips(self):
        return self.app.screen._compositor.render_strips()

    @property
    def text(self):
        return "\n".join(strip.text.rstrip() for strip in self.strips)

    @property
    def grid(self):
        return self.app._overview.grid

    @property
    def rows(self):
        return [
            self.app.board.names[task] for group in self.grid.rows.groups for task in group.tasks
        ]

    def line_with(self, words):
        return next(y for y, line in enumerate(self.text.split("\n")) if words in line)

    async def press(self, *keys):
        """Press each key in turn, and return the text of the settled screen."""
        for key in keys:
            # Textual would sleep until the process seems idle, which is slow and only a guess.
            with mock.patch("textual.app.wait_for_idle", _yield_to_other_tasks):
                await self.pilot.press(key)
            await self._handle_messages()
        return await self.settle()

    async def settle(self):
        """Draw two frames, without waiting for the app's timer, and return the screen's text."""
        for _ in range(2):
            await self._handle_messages()
            self.app.tick()
        await self._handle_messages()
        return self.text

    async def until(self, condition, seconds=30):
        """Wait until a function returns true, or until some words are on the screen."""
        deadline = time.monotonic() + seconds
        while not self._holds(condition):
            assert time.monotonic() < deadline, self.text
            await self.pilot.pause(0.02)

    def _holds(self, condition):
        if isinstance(condition, str):
            return condition in self.text
        return condition()

    async def _handle_messages(self):
        """Return once every message is handled, with all the messages that it led to."""
        while True:
            await self.pilot.pause(0)
            await _yield_to_other_tasks()
            nodes = [self.app, *self.app.screen.walk_children(with_self=True)]
            if not self.app.is_running or not any(node.message_queue_size for node in nodes):
                return


async def _yield_to_other_tasks(*_):
    for _ in range(5):  # A message takes a few turns of the event loop to reach its widget.
        await asyncio.sleep(0)


@asynccontextmanager
async def driving(app, size=(120, 40)):
    async with app.run_test(size=size) as pilot:
        driver = Driver(pilot)
        await driver.settle()
        yield driver


@asynccontextmanager
async def replaying(source, size=(120, 40), at=None):
    """Paused at a moment of the replay, or at its end."""
    with open_source(source) as recording:
        replay = Replay(recording, speed=1)
        replay.playing = False
        replay.seek(replay.length if at is None else at)
        async with driving(CampaignApp(replay), size) as driver:
            yield driver


@asynccontextmanager
async def comparing(first, second, size=(120, 40)):
    with open_source(first) as a, open_source(second) as b:
        compared = Compared(a, b, (first, second), StopRule(1), 0.05)
        compared.report()
        feed = Paired(a, b, 0.95)
        with feed.recording:
            async with driving(CompareApp(feed, compared.report), size) as driver:
                yield driver
