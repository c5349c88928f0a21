"""A recording that is being replayed, or followed while another process writes it."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from passgrid.core.reading.recording.feeds import Feed, Replay
from passgrid.core.running.runner.controls import Controls
from passgrid.core.vocabulary.events import Slot

_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class Playback:
    feed: Feed
    paced: bool = True  # If not, a replay without a screen takes no time.
    controls: Controls | None = None  # Of a live campaign that may be steered.
    notifies: bool = False
    first_trial: Slot | None = None  # The one that a screen opens on.

    def run_to_end(self, on_change: Callable[[], None] = lambda: None, jumps: int = 1) -> None:
        """Move the feed to its end, and call `on_change` after each move.

        A replay that is not paced gets there in this many even `jumps`.
        """
        feed = self.feed
        if isinstance(feed, Replay):
            if not self.paced:
                _jump_to_end(feed, jumps, on_change)
                return
            feed.playing = True  # A screen may have broken while the replay was paused.
        while True:
            feed.advance()
            on_change()
            if feed.over:
                return
            time.sleep(_POLL_SECONDS)


def _jump_to_end(replay: Replay, jumps: int, on_change: Callable[[], None]) -> None:
    moments = np.linspace(replay.at, replay.length, jumps + 1).tolist()
    for moment in moments[1:]:
        replay.seek(moment)
        on_change()
