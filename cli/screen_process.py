"""The live screen, in a process of its own.

So it never competes with the engine or a Python agent for the interpreter, and however it ends, the
campaign goes on.
"""

from __future__ import annotations

import contextlib
import signal
import subprocess
import sys
import termios
from collections.abc import Callable
from multiprocessing.connection import Connection, Pipe
from pathlib import Path

from passgrid.cli.output import say
from passgrid.core.runner.controls import Controls, RemoteControls, answer

# Leave the alternate screen, show the cursor, and end mouse, focus, paste and key reports.
_RESTORE = "\x1b[<u\x1b[?1049l\x1b[?25h" + "".join(
    f"\x1b[?{mode}l" for mode in (1000, 1003, 1004, 1006, 1015, 2004)
)


class ScreenProcess:
    def __init__(self, recording: Path) -> None:
        self._modes = termios.tcgetattr(sys.stdin)
        self._connection, theirs = Pipe()
        # -P keeps the user's files, such as an agent's own text.py, out of the screen's imports.
        command = [sys.executable, "-P", "-m", __name__, str(recording), str(theirs.fileno())]
        self._process = subprocess.Popen(command, stdout=sys.stderr, pass_fds=[theirs.fileno()])
        theirs.close()

    def serve(self, controls: Controls, wanted: Callable[[], bool]) -> bool:
        """Answer the screen until it is left or no longer wanted. False means that it broke."""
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


def _main(path: str, descriptor: str) -> int:
    # Before the screen has the keyboard, Ctrl+C is a signal, and the campaign's process answers it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    from passgrid.cli.displays import show_screen
    from passgrid.core.following import follow_recording
    from passgrid.core.recording.reader import Recording

    controls = RemoteControls(Connection(int(descriptor)))
    with Recording(Path(path)) as recording:
        return 0 if show_screen(follow_recording(recording, controls.peek), controls) else 1


if __name__ == "__main__":
    sys.exit(_main(*sys.argv[1:]))
