"""End a Harbor trial that was cut off, and leaves none of its containers.

The guardian runs it as a script after a `kill -9`, so it imports only the standard library.
"""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import time

_SECONDS_TO_LEAVE = 60  # Only Harbor can take down an environment in a cloud.
_POLL_SECONDS = 0.5


def _stop(harbor: int, trial: str, engine: str) -> None:
    with contextlib.suppress(OSError):
        os.kill(harbor, signal.SIGINT)
    give_up_at = time.monotonic() + _SECONDS_TO_LEAVE
    while _is_running(harbor) and time.monotonic() < give_up_at:
        _remove_containers(trial, engine)  # Harbor would wait ten seconds for each.
        time.sleep(_POLL_SECONDS)
    with contextlib.suppress(OSError):
        os.killpg(harbor, signal.SIGKILL)
    _remove_containers(trial, engine)


def _is_running(process: int) -> bool:
    try:
        os.kill(process, 0)
    except OSError:
        return False
    return True


def _remove_containers(trial: str, engine: str) -> None:
    if engine and (containers := _output_of(engine, "ps", "-aq", "--filter", f"name={trial}")):
        _output_of(engine, "kill", *containers)
        _output_of(engine, "rm", "--force", *containers)


def _output_of(*argv: str) -> list[str]:
    try:
        done = subprocess.run(argv, input="", capture_output=True, text=True, timeout=30)
    except (OSError, subprocess.TimeoutExpired):
        return []
    return done.stdout.split()


if __name__ == "__main__":
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    _stop(int(sys.argv[1]), *sys.argv[2:])
