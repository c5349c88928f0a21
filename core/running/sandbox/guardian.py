"""The guardian is a small process that cleans up after passgrid, however passgrid ends.

It reads lines from a pipe: `+GROUP` and `-GROUP` add and remove a process group, and `done MARK`
announces an orderly end. Then, or when the pipe closes, it kills the groups still listed and every
process whose environment carries the mark. A child has the mark from its first instant, so this
also finds one that was spawned just before a `kill -9`, or that left its group.

`run KEY COMMAND` has it run a command after that, and `run KEY ` takes that back.

It runs as a script, so it imports only the standard library.
"""

from __future__ import annotations

import os
import signal
import sys
import time
from collections.abc import Collection, Iterator

MARK_VARIABLE = "PASSGRID_OWNER"
GRACE_SECONDS = 2.0  # A process has this long between TERM and KILL.
_CLEAN_UP_SECONDS = 120


def survivors(groups: Collection[int], mark: str | None) -> list[int]:
    """Return the living processes that are in the groups, or whose mark starts with `mark`."""
    variable = f"{MARK_VARIABLE}={mark}".encode() if mark else None
    find = _from_proc if os.path.exists("/proc/self/stat") else _from_ps
    return [pid for pid in find(groups, variable) if pid != os.getpid()]


def _from_proc(groups: Collection[int], variable: bytes | None) -> list[int]:
    pids = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{name}/stat", "rb") as file:
                after_the_name = file.read().rpartition(b")")[2]
            status, _, group = after_the_name.split()[:3]
            if status in (b"Z", b"X"):  # It is dead already.
                continue
            if int(group) in groups:
                pids.append(int(name))
            elif variable:
                with open(f"/proc/{name}/environ", "rb") as file:
                    if b"\0" + variable in b"\0" + file.read():
                        pids.append(int(name))
        except (OSError, ValueError):
            continue
    return pids


def _from_ps(groups: Collection[int], variable: bytes | None) -> list[int]:
    """Find the processes on a system without /proc, such as macOS."""
    import subprocess

    with_environment = "-E" if sys.platform == "darwin" else "e"
    command = ["/bin/ps", "-A", with_environment, "-ww", "-o", "pid=,pgid=,stat=,command="]
    try:
        listing = subprocess.run(command, capture_output=True, env={}, check=False).stdout
    except OSError:
        return []
    pids = []
    for line in listing.splitlines():
        columns = line.split(None, 3)
        if len(columns) < 4:
            continue
        pid, group, status, _ = columns
        if not (pid.isdigit() and group.isdigit()) or status.startswith(b"Z"):
            continue
        if int(group) in groups or (variable and b" " + variable in line):
            pids.append(int(pid))
    return pids


def send(number: int, groups: Collection[int], pids: Collection[int]) -> bool:
    """Signal the groups and the processes, and return whether any was there."""
    targets = [-group for group in groups] + list(pids)
    reached = False
    for target in targets:
        try:
            os.kill(target, number)
        except OSError:
            continue
        reached = True
    return reached


def _guard(mark: str, scratch: str) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    groups: set[int] = set()
    clean_ups: dict[str, str] = {}
    orderly = False
    for line in _lines_in():
        if line.startswith("+"):
            groups.add(int(line[1:]))
        elif line.startswith("-"):
            groups.discard(int(line[1:]))
        elif line.startswith("run "):
            _, key, clean_ups[key] = line.split(" ", 2)
            if not clean_ups[key]:
                del clean_ups[key]
        else:
            mark = line.split()[1]
            orderly = True
            break
    send(signal.SIGTERM, groups, ())
    if not orderly:
        time.sleep(0.05)  # A child between fork and exec does not show its mark yet.
    _end_all(groups, mark)
    if clean_ups:
        _run_all(clean_ups.values())
    if os.path.exists(scratch):
        import shutil

        shutil.rmtree(scratch, ignore_errors=True)


def _run_all(commands: Collection[str]) -> None:
    import contextlib
    import json
    import subprocess

    started = []
    for command in commands:
        with contextlib.suppress(OSError):
            started.append(subprocess.Popen(json.loads(command), stdin=subprocess.DEVNULL))
    for process in started:
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(_CLEAN_UP_SECONDS)


def _lines_in() -> Iterator[str]:
    unfinished_line = ""
    while data := os.read(0, 2**16):
        *lines, unfinished_line = (unfinished_line + data.decode()).split("\n")
        yield from lines
        time.sleep(0.01)  # Waking for each line would slow passgrid when it starts many commands.


def _end_all(groups: Collection[int], mark: str) -> None:
    kill_at = time.monotonic() + GRACE_SECONDS / 2
    give_up_at = kill_at + GRACE_SECONDS
    asked_to_end: set[int] = set()
    while time.monotonic() < give_up_at:
        alive = survivors(groups, mark)
        if not alive:
            return
        if time.monotonic() < kill_at:
            send(signal.SIGTERM, (), set(alive) - asked_to_end)
            asked_to_end.update(alive)
        else:
            send(signal.SIGKILL, groups, alive)
        time.sleep(0.02)


if __name__ == "__main__":
    _guard(*sys.argv[1:])
