"""The live screen, in a process of its own.

So it never competes with the engine or a Python agent for the interpreter, and however it ends, the
campaign goes on.
"""

from __future__ import annotations

import contextlib
import gc
import importlib
import json
import signal
import socket
import subprocess
import sys
import termios
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from passgrid.cli.displays import choose, show_screen
from passgrid.cli.numpy_start import load_numpy
from passgrid.cli.output import say

if TYPE_CHECKING:
    from passgrid.core.running.runner.controls import Controls

# Leave the alternate screen, show the cursor, and end mouse, focus, paste and key reports.
_RESTORE = "\x1b[<u\x1b[?1049l\x1b[?25h" + "".join(
    f"\x1b[?{mode}l" for mode in (1000, 1003, 1004, 1006, 1015, 2004)
)


class ScreenProcess:
    """It loads while the campaign is being prepared, and leaves quietly if it is never shown."""

    def __init__(self) -> None:
        self._modes = termios.tcgetattr(sys.stdin)
        ours, theirs = socket.socketpair()
        # -P keeps the user's files, such as an agent's own text.py, out of the screen's imports.
        command = [sys.executable, "-P", "-m", __name__, str(theirs.fileno())]
        self._process = subprocess.Popen(command, stdout=sys.stderr, pass_fds=[theirs.fileno()])
        theirs.close()
        self._connection = ours

    @classmethod
    def if_likely(cls, options: Mapping[str, Any]) -> ScreenProcess | None:
        wanted = not options.get("dry_run") and choose(options.get("display") or "auto") == "tui"
        return cls() if wanted else None

    def show(self, recording: Path) -> None:
        with contextlib.suppress(OSError):
            self._connection.sendall(json.dumps(str(recording.absolute())).encode() + b"\n")

    def dismiss(self) -> None:
        self._process.kill()
        self._process.wait()

    def serve(self, controls: Controls) -> bool:
        """Answer the screen until it is left or no longer wanted. False means that it broke."""
        from passgrid.core.running.runner import control_socket

        control_socket.serve(self._connection, controls)
        self._connection.close()
        try:
            code = self._process.wait(5)
        except subprocess.TimeoutExpired:
            self._process.kill()
            code = self._process.wait()
        if code < 0:
            with contextlib.suppress(OSError, termios.error):
                termios.tcsetattr(sys.stdin, termios.TCSANOW, self._modes)
                print(_RESTORE, end="", file=sys.stderr, flush=True)
            say("The screen was killed. No trial is affected; carrying on in plain lines.")
        return code == 0


def _main(descriptor: str) -> int:
    # Before the screen has the keyboard, Ctrl+C is a signal, and the campaign's process answers it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.disable()  # Imports leave next to no garbage.
    load_numpy()
    importlib.import_module("passgrid.tui.app")
    from passgrid.core.reading.recording.reader import Recording
    from passgrid.core.reading.sources.following import follow_recording
    from passgrid.core.running.runner.control_socket import ControlClient
    from passgrid.core.running.runner.controls import Peek

    gc.freeze()
    gc.enable()
    connection = socket.socket(fileno=int(descriptor))
    with connection.makefile("rb") as lines:
        line = lines.readline()
    if not line:
        return 0  # The campaign never started.
    controls = ControlClient(connection)
    with Recording(Path(json.loads(line))) as recording:
        feed = follow_recording(recording, lambda slot: controls.send(Peek(slot)).detail)
        return 0 if show_screen(feed, controls) else 1


if __name__ == "__main__":
    sys.exit(_main(*sys.argv[1:]))
