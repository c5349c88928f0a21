"""The live screen, in a process of its own.

So it never competes with the engine or a Python agent for the interpreter, and however it ends, the
campaign goes on.
"""

from __future__ import annotations

import contextlib
import gc
import importlib
import signal
import socket
import subprocess
import sys
import termios
from collections.abc import Callable, Mapping
from multiprocessing.connection import Connection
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
        self._connection = Connection(ours.detach())

    @classmethod
    def if_likely(cls, options: Mapping[str, Any]) -> ScreenProcess | None:
        wanted = not options.get("dry_run") and choose(options.get("display") or "auto") == "tui"
        return cls() if wanted else None

    def show(self, recording: Path) -> None:
        with contextlib.suppress(OSError):
            self._connection.send(str(recording.absolute()))

    def dismiss(self) -> None:
        self._process.kill()
        self._process.wait()

    def serve(self, controls: Controls, wanted: Callable[[], bool]) -> bool:
        """Answer the screen until it is left or no longer wanted. False means that it broke."""
        from passgrid.core.running.runner.controls import answer

        while wanted() and answer(self._connection, controls, 0.1):
            pass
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
    from passgrid.core.running.runner.controls import RemoteControls

    gc.freeze()
    gc.enable()
    connection = Connection(int(descriptor))
    try:
        path = Path(connection.recv())
    except (EOFError, OSError):
        return 0
    controls = RemoteControls(connection)
    with Recording(path) as recording:
        return 0 if show_screen(follow_recording(recording, controls.peek), controls) else 1


if __name__ == "__main__":
    sys.exit(_main(*sys.argv[1:]))
