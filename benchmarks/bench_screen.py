"""The screen under load, in a real pseudo-terminal, beside the same screen on a small campaign.

A real engine resumes a recording that is 90% full, with an agent that only sleeps. Frames are
counted by the synchronised-update code that ends each one.
"""

import fcntl
import os
import random
import re
import select
import statistics
import struct
import subprocess
import sys
import tempfile
import termios
import time
from pathlib import Path

from generated import write_recording

from passgrid.core.analysis.recording.feeds import Replay
from passgrid.core.analysis.recording.reader import Recording
from passgrid.tui.board import Board

AGENT = """
import asyncio
async def run(input, trial):
    await asyncio.sleep({seconds} * (0.5 + trial.seed % 100 / 100))
    return trial.seed % 10 > 0
"""
FRAME_END = b"\x1b[?2026l"
SECONDS = 10


class Terminal:
    def __init__(self, *arguments: object) -> None:
        self.descriptor, theirs = os.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 45, 160, 0, 0))
        self.process = subprocess.Popen(
            [sys.executable, "-m", "passgrid", *map(str, arguments)],
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
            env=os.environ | {"TERM": "xterm-256color", "COLORTERM": "truecolor"},
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY),
        )
        self.frames = 0

    def read(self, seconds: float, until: bytes = b"(?!)") -> bool:
        seen, deadline, found = b"", time.monotonic() + seconds, False
        while not found and (left := deadline - time.monotonic()) > 0:
            if select.select([self.descriptor], [], [], left)[0]:
                seen += os.read(self.descriptor, 2**20)
                found = bool(re.search(until, seen, re.DOTALL))
        self.frames += seen.count(FRAME_END)
        return found


def live(tasks: int, jobs: int, trial_seconds: float) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "agent.py").write_text(AGENT.format(seconds=trial_seconds))
        settings = {"agent": {"python": "agent:run"}, "folder": name}
        write_recording(folder / "r.jsonl", tasks, 90, attempts=100, settings=settings)
        terminal = Terminal("resume", folder / "r.jsonl", "-j", jobs)
        try:
            assert terminal.read(300, rb"\x1b\[\?2026\$p")
            os.write(terminal.descriptor, b"\x1b[?2026;2$y")
            assert terminal.read(60, b"LIVE")
            terminal.read(2)
            start, began, terminal.frames = (folder / "r.jsonl").stat().st_size, time.monotonic(), 0
            terminal.read(SECONDS)
            frames, took = terminal.frames, time.monotonic() - began
            results = (folder / "r.jsonl").read_bytes()[start:].count(b'"type":"result"')
            delays = []
            for row in range(60):
                pressed = time.monotonic()
                os.write(terminal.descriptor, b"j")
                assert terminal.read(5, "▌".encode() + rb".{0,80}task-%05d" % row)
                delays.append(1000 * (time.monotonic() - pressed))
                terminal.read(random.uniform(0.05, 0.12))
        finally:
            terminal.process.kill()
            terminal.process.wait()
    return {
        "results a second": results / took,
        "frames a second": frames / took,
        "key to paint, median ms": statistics.median(delays),
        "key to paint, 90th percentile ms": statistics.quantiles(delays, n=10)[-1],
    }


def seeks() -> dict[str, float]:
    with tempfile.TemporaryDirectory() as name:
        write_recording(Path(name, "r.jsonl"), 1000, 100)
        began = time.monotonic()
        replay = Replay(Recording(Path(name, "r.jsonl")))
        opening, replay.playing = time.monotonic() - began, False
        board, chance, times = Board(replay, None), random.Random(0), []
        for _ in range(100):
            began = time.monotonic()
            replay.seek(chance.uniform(0, replay.length))
            board.refresh(force=True)
            times.append(time.monotonic() - began)
    return {
        "opening, s": opening,
        "seek, median s": statistics.median(times),
        "seek, slowest s": max(times),
    }


if __name__ == "__main__":
    small, large = live(100, 4, 0.4), live(10_000, 520, 0.5)
    print(f"{'160×45':<34}{'100×100':>10}{'10,000×100':>12}{'ratio':>8}")
    for label in small:
        one, other = small[label], large[label]
        print(f"{label:<34}{one:>10.1f}{other:>12.1f}{other / one:>8.2f}")
    print("\nA replay of 100,000 trials")
    for label, value in seeks().items():
        print(f"{label:<34}{value:>10.3f}")
