"""Driving the screen without a terminal."""

import time
from contextlib import asynccontextmanager

from passgrid.core.reading.recording.feeds import Replay
from passgrid.core.reading.sources.opening import open_source
from passgrid.tui.app import CampaignApp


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
        await self.pilot.press(*keys)
        return await self.settle()

    async def settle(self):
        for _ in range(2):
            await self.pilot.pause(0.01)
            self.app.tick()
        await self.pilot.pause(0.01)
        return self.text

    async def until(self, condition):
        deadline = time.monotonic() + 30
        while not (condition in self.text if isinstance(condition, str) else condition()):
            assert time.monotonic() < deadline, self.text
            await self.pilot.pause(0.02)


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
