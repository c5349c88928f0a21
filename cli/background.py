"""Giving the shell back while a campaign goes on.

A shell waits for the process that it started, and a running campaign cannot move to another. So a
campaign that may have to leave starts in a fork. The shell's own child only stands in for it: it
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

_stand_in: int | None = None  # Its process id, for as long as there is one.


def can_detach() -> bool:
    return _stand_in is not None


def prepare() -> None:
    """Go on in a fork. Call this before any thread or child process is started."""
    global _stand_in
    if can_detach():
        return
    sys.stdout.flush()
    sys.stderr.flush()
    lifeline, held_end = os.pipe()
    own_id = os.getpid()
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
    if campaign := os.fork():
        _stand_in_for(campaign)
    _stand_in = own_id
    os.close(held_end)
    # The thread keeps the signals blocked, so that they go to the main one.
    threading.Thread(target=_die_with_the_stand_in, args=(lifeline,), daemon=True).start()
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)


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


def _die_with_the_stand_in(lifeline: int) -> None:
    """A `kill -9` of the command must end the campaign, as it does where there is no fork."""
    os.read(lifeline, 1)
    if can_detach():
        os.kill(os.getpid(), signal.SIGKILL)


def _stand_in_for(campaign: int) -> NoReturn:
    signal.signal(signal.SIGCHLD, lambda number, frame: None)  # macOS drops an ignored signal.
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
    """Its number, and whether it is a Ctrl+C, which the campaign has had from the terminal too."""
    if sys.platform == "darwin":  # It cannot tell who sent a signal.
        number = signal.sigwait(_AWAITED)
        return number, number == signal.SIGINT
    info = signal.sigwaitinfo(_AWAITED)
    return info.si_signo, info.si_signo == signal.SIGINT and info.si_pid == 0
