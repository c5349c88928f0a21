"""A small process that cleans up after passgrid, however passgrid ends.

It reads `+GROUP` and `-GROUP` lines from a pipe. When the pipe closes, it kills the groups still
listed and every process whose environment carries the campaign's mark. The mark is there from a
child's first instant, so it covers one spawned just before a `kill -9`, or that left its group.

Run as a script, so it imports only the standard library.
"""

from __future__ import annotations

import os
import signal
import sys
import time
from collections.abc import Collection

MARK = "PASSGRID_OWNER"
GRACE_SECONDS = 2.0


def survivors(groups: Collection[int], mark: str | None) -> list[int]:
    """The living processes that are in one of the groups, or whose mark starts with `mark`."""
    needle = f"{MARK}={mark}".encode() if mark else None
    find = _from_proc if os.path.exists("/proc/self/stat") else _from_ps
    return [pid for pid in find(groups, needle) if pid != os.getpid()]


def _from_proc(groups: Collection[int], needle: bytes | None) -> list[int]:
    found = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{name}/stat", "rb") as file:
                status, _, group = file.read().rpartition(b")")[2].split()[:3]
            if status in (b"Z", b"X"):
                continue
            if int(group) in groups:
                found.append(int(name))
            elif needle:
                with open(f"/proc/{name}/environ", "rb") as file:
                    if b"\0" + needle in b"\0" + file.read():
                        found.append(int(name))
        except (OSError, ValueError):
            continue
    return found


def _from_ps(groups: Collection[int], needle: bytes | None) -> list[int]:
    import subprocess

    with_environment = "-E" if sys.platform == "darwin" else "e"
    command = ["/bin/ps", "-A", with_environment, "-ww", "-o", "pid=,pgid=,stat=,command="]
    try:
        listing = subprocess.run(command, capture_output=True, env={}, check=False).stdout
    except OSError:
        return []
    rows = [(line.split(None, 3), line) for line in listing.splitlines()]
    return [
        int(row[0])
        for row, line in rows
        if len(row) == 4 and row[0].isdigit() and row[1].isdigit() and not row[2].startswith(b"Z")
        if int(row[1]) in groups or (needle and b" " + needle in line)
    ]


def send(number: int, groups: Collection[int], pids: Collection[int]) -> bool:
    """Signal the groups and the processes, and return whether any was there."""
    reached = False
    for target in (*(-group for group in groups), *pids):
        try:
            os.kill(target, number)
            reached = True
        except OSError:
            continue
    return reached


def _guard(mark: str, scratch: str) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    groups: set[int] = set()
    orderly = False
    for line in sys.stdin.buffer:
        if line.startswith(b"+"):
            groups.add(int(line[1:]))
        elif line.startswith(b"-"):
            groups.discard(int(line[1:]))
        else:
            orderly = True
            break
    send(signal.SIGTERM, groups, ())
    if not orderly:
        time.sleep(0.05)  # A child between fork and exec does not show its mark yet.
    deadline = time.monotonic() + GRACE_SECONDS / 2
    asked: set[int] = set()
    while (left := survivors(groups, mark)) and time.monotonic() < deadline + GRACE_SECONDS:
        if time.monotonic() < deadline:
            send(signal.SIGTERM, (), set(left) - asked)
            asked.update(left)
        else:
            send(signal.SIGKILL, groups, left)
        time.sleep(0.02)
    if os.path.exists(scratch):
        import shutil

        shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    _guard(*sys.argv[1:])
