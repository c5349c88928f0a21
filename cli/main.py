"""Start and end the process. This module imports little, so that Ctrl+C is heard early."""

from __future__ import annotations

import atexit
import gc
import os
import signal
import sys
import threading
from itertools import takewhile
from typing import NoReturn

from passgrid.cli import background, ctrl_c_log, exit_codes

# With Python's usual 700, loading and reading spend much of their time looking for cycles.
_ALLOCATIONS_PER_COLLECTION = 20_000
_THREAD_PATIENCE_SECONDS = 0.5
_CAMPAIGN_COMMANDS = ("demo", "run", "resume")
_FLAGS_THAT_MAY_MEAN_NO_SCREEN = {"--display", "--dry-run", "--help", "-h"}


def main() -> NoReturn:
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    # httpx would import its own command line, and so rich. It does without one that is missing.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="replace")
    try:
        ctrl_c_log.start()
        if background.has_started_again() or _is_likely_to_need_a_stand_in(sys.argv[1:]):
            background.prepare()
        from passgrid.cli.commands.group import run_command_line

        code = run_command_line()
    except (KeyboardInterrupt, Exception):
        # An extension module, such as numpy, may turn a KeyboardInterrupt into an ImportError.
        if not ctrl_c_log.was_pressed():
            raise
        code = exit_codes.INTERRUPTED
    _exit(code)


def _is_likely_to_need_a_stand_in(arguments: list[str]) -> bool:
    """Guess early, since the imports are paid for twice if a command asks for a stand-in later."""
    at_a_terminal = all(map(os.isatty, (0, 1, 2)))
    if not arguments:
        return at_a_terminal  # The picker may start a campaign, and must not be shown twice.
    if arguments[0] not in _CAMPAIGN_COMMANDS:
        return False
    flags = {word.partition("=")[0] for word in takewhile("--".__ne__, arguments)}
    return "--detach" in flags or (at_a_terminal and not flags & _FLAGS_THAT_MAY_MEAN_NO_SCREEN)


def _exit(code: int) -> NoReturn:
    """Exit, even if a timed-out agent has left a thread behind."""
    # From here on, a KeyboardInterrupt would print a traceback and then wait for such a thread.
    signal.signal(signal.SIGINT, lambda number, frame: os._exit(exit_codes.INTERRUPTED))
    if threading.active_count() > 1:
        # Python first waits for threads, even a pool's daemon ones, and then runs exit handlers.
        watchdog = threading.Timer(_THREAD_PATIENCE_SECONDS, os._exit, args=[code])
        watchdog.daemon = True
        watchdog.start()
        atexit.register(watchdog.cancel)
    gc.freeze()  # Python's last collection would visit every object, to free what the system frees.
    sys.exit(code)
