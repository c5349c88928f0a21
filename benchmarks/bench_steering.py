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


def campaign(folder: Path, watchers: int) -> tuple[float, float]:
    """Return the campaign's seconds, and the median seconds of a whole `ctl set` process."""
    tasks, recording = folder / "tasks.csv", folder / f"{watchers}.jsonl"
    tasks.write_text("id,input\n" + "".join(f"t{number},x\n" for number in range(TASKS)))
    flags = ["--tasks", tasks, "-n", ATTEMPTS, "-j", JOBS, "--record", recording]
    measure(PASSGRID, "run", "--detach", *flags, "--", "sleep", 1)
    with contextlib.ExitStack() as stack:
        for _ in range(watchers):
            stack.enter_context(watcher(recording))
        time.sleep(8)
        commands = [measure(PASSGRID, "ctl", recording, "set", "-j", JOBS).wall for _ in range(9)]
        measure(PASSGRID, "ctl", recording, "wait")
    return passgrid.load(recording).to_dict()["seconds"], statistics.median(commands)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        alone, command_alone = campaign(Path(folder), watchers=0)
        watched, command_watched = campaign(Path(folder), watchers=3)
    print(f"headless {alone:.2f} s, with three watchers {watched:.2f} s: {watched / alone:.3f}x")
    print(f"ctl set: {command_alone:.3f} s headless, {command_watched:.3f} s with three watchers")


if __name__ == "__main__":
    main()
