"""Output of any length in bounded memory."""

from __future__ import annotations

from passgrid.core.base.text import cut_mark

KEPT_BYTES = 2**20  # At each end.


class OutputBuffer:
    """Keeps the head and the tail of a stream, and marks where the middle was left out."""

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
        """The last `size` bytes, as text."""
        return (self._head[-size:] + self._tail[-size:])[-size:].decode(errors="replace")
