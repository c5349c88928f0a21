"""The installed command in a real pseudo-terminal."""

import fcntl
import os
import select
import signal
import struct
import subprocess
import termios

import pyte

from support import PASSGRID, wait_until


class Terminal:
    def __init__(self, *arguments, wrapped=False, **env):
        """`wrapped` puts a shell around it, which keeps the terminal open after it has gone."""
        program = [PASSGRID]
        if wrapped:
            program = ["sh", "-c", '"$@"; read line', "sh", PASSGRID]
        self.descriptor, self._theirs = os.openpty()
        self.screen = pyte.Screen(80, 24)
        self._stream = pyte.ByteStream(self.screen)
        self.raw = b""
        self._text = ""
        self._set_size(80, 24)
        self.modes = termios.tcgetattr(self._theirs)
        self.process = subprocess.Popen(
            [*program, *map(str, arguments)],
            stdin=self._theirs,
            stdout=self._theirs,
            stderr=self._theirs,
            env=os.environ | {"TERM": "xterm-256color", "LANG": "C.UTF-8"} | env,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY),
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self.hang_up()

    def hang_up(self):
        if self.descriptor is not None:
            os.close(self.descriptor)
            os.close(self._theirs)
            self.descriptor = None

    def text(self):
        """Take in what the command has written, and return what the terminal now shows."""
        while select.select([self.descriptor], [], [], 0)[0]:
            data = os.read(self.descriptor, 2**16)
            self.raw += data
            self._stream.feed(data)
        if self.screen.dirty:  # Laying the text out is slow, and waiting tests ask often.
            self.screen.dirty.clear()
            self._text = "\n".join(self.screen.display)
        return self._text

    def expect(self, words):
        try:
            wait_until(lambda: words in self.text())
        except AssertionError:
            raise AssertionError(f"no {words!r} in:\n{self.text()}") from None

    def send(self, keys):
        os.write(self.descriptor, keys.encode())

    def resize(self, columns, rows):
        self.screen.resize(rows, columns)
        self._set_size(columns, rows)
        self.process.send_signal(signal.SIGWINCH)

    def exit_code(self):
        wait_until(lambda: self.text() and self.process.poll() is not None)
        self.text()
        return self.process.returncode

    @property
    def after_the_screen(self):
        return self.raw.rpartition(b"\x1b[?1049l")[2].decode()

    @property
    def usable(self):
        """Back on the normal screen, with echo and line editing, a cursor, and no mouse reports."""
        pairs = ((b"1049h", b"1049l"), (b"25l", b"25h"), (b"1003h", b"1003l"))
        undone = all(
            self.raw.rfind(b"\x1b[?" + on) < self.raw.rfind(b"\x1b[?" + off) for on, off in pairs
        )
        return undone and termios.tcgetattr(self._theirs) == self.modes

    def _set_size(self, columns, rows):
        fcntl.ioctl(self.descriptor, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))
