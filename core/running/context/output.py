"""Keep a command's output in bounded memory, and read its errors and its exit status."""

from __future__ import annotations

import re
import signal

from passgrid.core.base.text import cut_mark, last_line, user_pattern

KEPT_BYTES = 2**20  # This much is kept at each end of a stream.
_REGEX_OPERATORS = "|*+?\\^$"


class OutputBuffer:
    """A buffer keeps the head and the tail of a stream, and marks where the middle was left out."""

    def __init__(self) -> None:
        self._head = bytearray()
        self._tail = bytearray()
        self.size = 0

    @property
    def cut(self) -> bool:
        return self.size > 2 * KEPT_BYTES

    def write(self, data: bytes) -> None:
        self.size += len(data)
        room = KEPT_BYTES - len(self._head)
        if room:
            self._head += data[:room]
            data = data[room:]
        if data:
            self._tail += data
            del self._tail[:-KEPT_BYTES]

    def text(self) -> str:
        middle = b""
        if self.cut:
            middle = cut_mark(self.size - 2 * KEPT_BYTES, "bytes").encode()
        return (self._head + middle + self._tail).decode(errors="replace")

    def ending(self, size: int = 4096) -> str:
        """Return the last `size` bytes, as text."""
        return (self._head[-size:] + self._tail[-size:])[-size:].decode(errors="replace")


class ErrorPatterns:
    """`--error-pattern` names text on standard error that shows an outage, and not a fail."""

    def __init__(self, texts: list[str]) -> None:
        self._patterns = [_compile(text) for text in texts]

    def matching_line(self, stderr: OutputBuffer) -> str | None:
        if not self._patterns:
            return None
        text = stderr.text()
        for pattern in self._patterns:
            match = pattern.search(text)
            if match:
                rest_of_line = text[match.end() :].partition("\n")[0]
                return last_line(text[: match.end()] + rest_of_line)
        return None


def _compile(text: str) -> re.Pattern[str]:
    """Compile text such as `[error]` literally. With a regex operator, either reading matches."""
    literal = re.escape(text)
    if any(operator in text for operator in _REGEX_OPERATORS):
        try:
            matches_everything = user_pattern(text).search("")
            if not matches_everything:
                return user_pattern(f"{text}|{literal}", re.MULTILINE)
        except re.error:
            pass
    return re.compile(literal)


def describe_exit(code: int, output: str) -> str:
    """Say how a command ended, with the last line that it printed."""
    if code >= 0:
        ending = f"exit {code}"
    elif -code in set(signal.Signals):
        ending = f"killed by {signal.Signals(-code).name}"
    else:
        ending = f"killed by signal {-code}"
    line = last_line(output)
    return f"{ending}: {line}" if line else ending
