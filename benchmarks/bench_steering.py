"""A campaign with three watchers beside one with none, and how soon a command takes effect."""

import contextlib
import os
import statistics
import subprocess
import tempfile
import termios
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from measuring import PASSGRID, measure

import passgrid
from passgrid.core.running.engine.control_socket import ControlClient
from passgrid.core.running.engine.controls import Change

TASKS, ATTEMPTS, JOBS = 40, 8, 16


@contextlib.contextmanager
def watcher(recording: Path) -> Iterator[None]:
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (40, 120))
    process = subprocess.Popen(
        [PASSGRID, "watch", recording],
        env={**os.environ, "TERM": "xterm-256color"},
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        start_new_session=True,
    )
    os.close(theirs)

    def read_the_screen() -> None:
        with contextlib.suppress(OSError):
            while os.read(ours, 2**16):
                pass

    threading.Thread(target=read_the_screen, daemon=True).start()
    yield
    assert process.poll() is None, "the watcher ended early"
    process.terminate()
    process.wait()
    os.close(ours)


def slowest_reply(recording: Path) -> float:
    """Of 50 changes, sent as a key sends them. A reply comes once the change is made."""
    waits = []
    with contextlib.closing(ControlClient.of(recording)) as client:
        for number in range(50):
            began = time.monotonic()
            assert not client.send(Change(timeout=100 + number)).error
            waits.append(time.monotonic() - began)
            time.sleep(0.05)
    return max(waits)


def campaign(folder: Path, watchers: int) -> float:
    """Print how long commands take, and return the campaign's seconds."""
    tasks, recording = folder / "tasks.csv", folder / f"{watchers}.jsonl"
    tasks.write_text("id,input\n" + "".join(f"t{number},x\n" for number in range(TASKS)))
    flags = ["--tasks", tasks, "-n", ATTEMPTS, "-j", JOBS, "--record", recording]
    measure(PASSGRID, "run", "--detach", *flags, "--", "sleep", 1)
    with contextlib.ExitStack() as stack:
        for _ in range(watchers):
            stack.enter_context(watcher(recording))
        time.sleep(8)
        commands = [measure(PASSGRID, "ctl", recording, "set", "-j", JOBS).wall for _ in range(9)]
        print(f"{watchers} watchers: slowest reply {slowest_reply(recording):.3f} s")
        print(f"{watchers} watchers: a whole `ctl set` {statistics.median(commands):.3f} s")
        measure(PASSGRID, "ctl", recording, "wait")
    return float(passgrid.load(recording).to_dict()["seconds"])


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        alone = campaign(Path(folder), watchers=0)
        watched = campaign(Path(folder), watchers=3)
    print(f"headless {alone:.2f} s, with three watchers {watched:.2f} s: {watched / alone:.3f}x")


if __name__ == "__main__":
    main()
