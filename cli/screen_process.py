"""A live campaign's screen runs in a process of its own.

There it never competes with the engine or a Python agent for the interpreter, and however it ends,
the campaign goes on.
"""

from __future__ import annotations

import contextlib
import gc
import json
import os
import signal
import socket
import subprocess
import sys
import termios
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from passgrid.cli import background, ctrl_c_log
from passgrid.cli.numpy_start import load_numpy
from passgrid.cli.terminal import ScreenFailed, choose_display

if TYPE_CHECKING:
    from passgrid.core.running.engine.controls import Controls

_CLOSING_SECONDS = 5
_DETACH_CODE = 10
_MOST_FAULT_BYTES = 4096  # This much fits in any pipe, so the screen never waits to write it.
_RESTORE_TERMINAL = (
    "\x1b[<u"  # End key reports.
    "\x1b[?1049l"  # Leave the alternate screen.
    "\x1b[?25h"  # Show the cursor.
    "\x1b[?1000l\x1b[?1003l\x1b[?1004l\x1b[?1006l\x1b[?1015l"  # End mouse and focus reports.
    "\x1b[?2004l"  # End bracketed paste.
)


class ScreenProcess:
    """The screen loads while the campaign is prepared, and leaves quietly if it is never shown."""

    def __init__(self) -> None:
        import click  # The screen's own process does without it.

        self._terminal_modes = termios.tcgetattr(sys.stdin)
        self._connection, child_connection = socket.socketpair()
        self._was_shown = False
        self._fault_reader, fault_writer = os.pipe()
        descriptors = [child_connection.fileno(), fault_writer]
        # -P keeps the user's files, such as an agent's own text.py, out of the screen's imports.
        command = [sys.executable, "-P", "-m", __name__, *map(str, descriptors)]
        with _ctrl_c_blocked():
            self._process = subprocess.Popen(command, stdout=sys.stderr, pass_fds=descriptors)
            # However the command ends, as by a Ctrl+C during start-up, the screen ends with it.
            click.get_current_context().call_on_close(self._end_if_running)
        child_connection.close()
        os.close(fault_writer)

    @classmethod
    def if_likely(cls, options: Mapping[str, Any]) -> ScreenProcess | None:
        """Start loading a screen if the flags call for one. The campaign file is not read yet.

        Call this first: if the campaign may detach, the command starts again from here.
        """
        if options.get("dry_run"):
            return None
        detaches = options.get("detach")
        display = "none" if detaches else choose_display(options.get("display") or "auto")
        if detaches or display == "tui":  # The screen has a key that leaves the campaign running.
            ctrl_c_log.raise_if_pressed()
            background.prepare()
        return cls.for_display(display)

    @classmethod
    def for_display(
        cls, display: str, preloaded: ScreenProcess | None = None
    ) -> ScreenProcess | None:
        """Return a screen if the display needs one. If it does not, end the preloaded one."""
        if display == "tui":
            return preloaded or cls()
        if preloaded:
            preloaded._kill()
        return None

    def show(self, recording: Path, can_detach: bool, notifies: bool) -> None:
        self._was_shown = True
        opening = json.dumps([str(recording), can_detach, notifies])
        with contextlib.suppress(OSError):  # If the screen has died, `serve` says so.
            self._connection.sendall(opening.encode() + b"\n")

    def serve(self, controls: Controls) -> bool:
        """Answer the screen until it closes. Return whether to detach, and raise if it broke."""
        from passgrid.core.running.engine import control_socket

        control_socket.serve(self._connection, controls)
        self._connection.close()
        try:
            code = self._process.wait(_CLOSING_SECONDS)
        except subprocess.TimeoutExpired:
            code = self._kill()
        with open(self._fault_reader, encoding="utf-8", errors="replace") as pipe:
            fault = pipe.read()
        if code < 0:
            self._restore_terminal()
            raise ScreenFailed("The screen was killed.")
        if code not in (0, _DETACH_CODE):
            raise ScreenFailed.because(fault or f"exit code {code}")
        return code == _DETACH_CODE

    def _end_if_running(self) -> None:
        if self._process.poll() is not None:
            return
        self._kill()
        if self._was_shown:
            self._restore_terminal()

    def _kill(self) -> int:
        self._process.kill()
        return self._process.wait()

    def _restore_terminal(self) -> None:
        with contextlib.suppress(OSError, termios.error):
            termios.tcsetattr(sys.stdin, termios.TCSANOW, self._terminal_modes)
            print(_RESTORE_TERMINAL, end="", file=sys.stderr, flush=True)


@contextlib.contextmanager
def _ctrl_c_blocked() -> Iterator[None]:
    """Hold SIGINT back in this thread. A child that starts meanwhile keeps it blocked."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _run_screen(descriptor: int, fault_writer: int) -> int:
    """Load and show the campaign in the screen's process, and return the exit code."""
    # Before the screen has the keyboard, Ctrl+C is a signal, and the campaign's process answers it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    connection = socket.socket(fileno=descriptor)
    gc.disable()  # Imports leave next to no garbage.
    load_numpy()
    from passgrid.core.analysis.recording.reader import Recording
    from passgrid.core.analysis.sources.following import follow_recording
    from passgrid.core.running.engine.control_socket import ControlClient
    from passgrid.core.running.engine.controls import Peek
    from passgrid.tui.app import CampaignApp

    gc.freeze()
    gc.enable()
    with connection.makefile("rb") as lines:
        opening = lines.readline()
    controls = ControlClient(connection)
    if not opening or not controls.available:
        return 0  # The campaign never started, or was interrupted while the screen loaded.
    path, can_detach, notifies = json.loads(opening)
    with Recording(Path(path)) as recording:
        feed = follow_recording(recording, lambda slot: controls.send(Peek(slot)).detail)
        app = CampaignApp(feed, controls, can_detach=can_detach, notifies=notifies)
        fault = app.run_guarded()
    if fault is None:
        return _DETACH_CODE if app.wants_to_detach else 0
    with contextlib.suppress(OSError):  # The campaign's process may be gone.
        os.write(fault_writer, fault.encode(errors="replace")[:_MOST_FAULT_BYTES])
    return 1


if __name__ == "__main__":
    sys.exit(_run_screen(*map(int, sys.argv[1:])))
