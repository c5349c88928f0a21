"""This module gives the shell back while a campaign goes on.

A shell waits for the process that it started, and a running campaign cannot move to another. So a
command whose campaign may have to leave starts itself again, as a new process: on macOS, a mere
fork may crash in the system's libraries. The shell's own child only stands in for the new one: it
passes signals on, ends as the campaign does, and exits early if the campaign detaches.
"""

from __future__ import annotations

import os
import signal
import sys
import threading
from typing import NoReturn

_PASSED_ON = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
_DETACHED = signal.SIGUSR1
_AWAITED = {*_PASSED_ON, _DETACHED, signal.SIGCHLD}
# This tells the new process its stand-in's id, and the pipe that closes when the stand-in dies.
_VARIABLE = "PASSGRID_STAND_IN"

_stand_in: int | None = None  # This is the stand-in's process id, while there is one.


def can_detach() -> bool:
    return _stand_in is not None


def has_started_again() -> bool:
    """Return whether this is the new process, whose signals are blocked until `prepare`."""
    return _VARIABLE in os.environ


def prepare() -> None:
    """Run the whole command again in a new process, and return only in that one.

    Call this before anything is printed or changed, and before any thread is started.
    """
    global _stand_in
    if can_detach():
        return
    if not has_started_again():
        _stand_in_for(_start_again())
    _stand_in, lifeline = map(int, os.environ.pop(_VARIABLE).split())
    os.set_inheritable(lifeline, False)
    # The thread keeps the signals blocked, so that they go to the main one.
    threading.Thread(target=_die_with_the_stand_in, args=(lifeline,), daemon=True).start()
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _AWAITED)


def detach() -> None:
    """Let go of the terminal and of the standard streams, and have the command exit with 0."""
    global _stand_in
    stand_in, _stand_in = _stand_in, None
    assert stand_in is not None
    os.setsid()
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):
        os.dup2(nowhere, descriptor)
    os.close(nowhere)
    if os.getppid() == stand_in:
        os.kill(stand_in, _DETACHED)


def _start_again() -> int:
    """Return the id of the new process. It inherits the blocked signals, and so misses none."""
    lifeline, _ = os.pipe()
    os.set_inheritable(lifeline, True)
    signal.signal(signal.SIGCHLD, lambda number, frame: None)  # macOS drops an ignored signal.
    signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
    environment = {**os.environ, _VARIABLE: f"{os.getpid()} {lifeline}"}
    campaign = os.posix_spawn(sys.executable, [sys.executable, *sys.orig_argv[1:]], environment)
    if signal.SIGINT in signal.sigpending():  # The signal may predate the new process.
        os.kill(campaign, signal.SIGINT)
    return campaign


def _die_with_the_stand_in(lifeline: int) -> None:
    """Wait for the stand-in's death, so that a `kill -9` of the command ends the campaign."""
    os.read(lifeline, 1)
    if can_detach():
        os.kill(os.getpid(), signal.SIGKILL)


def _stand_in_for(campaign: int) -> NoReturn:
    while True:
        number, is_from_the_terminal = _next_signal()
        if number == _DETACHED:
            os._exit(0)
        if number in _PASSED_ON and not is_from_the_terminal:
            os.kill(campaign, number)
        ended, status = os.waitpid(campaign, os.WNOHANG)
        if ended:
            code = os.waitstatus_to_exitcode(status)
            os._exit(code if code >= 0 else 128 - code)


def _next_signal() -> tuple[int, bool]:
    """Wait for a signal. Return it, and whether it is a Ctrl+C that the campaign got too."""
    if sys.platform == "darwin":  # macOS cannot tell who sent a signal.
        number = signal.sigwait(_AWAITED)
        return number, number == signal.SIGINT
    info = signal.sigwaitinfo(_AWAITED)
    return info.si_signo, info.si_signo == signal.SIGINT and info.si_pid == 0
