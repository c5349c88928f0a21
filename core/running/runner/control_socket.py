"""Commands and their replies as JSON lines on a socket, one reply for each command."""

from __future__ import annotations

import selectors
import socket

import msgspec

from passgrid.core.reading.recording.writer import encode
from passgrid.core.running.runner.controls import Command, Controls, Reply

_LOOK_SECONDS = 0.1
_decode_command = msgspec.json.Decoder(Command).decode
_decode_reply = msgspec.json.Decoder(Reply).decode


class ControlClient:
    """The `Controls` of a campaign in another process. Once that has gone, commands do nothing."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._lines = connection.makefile("rb")

    @property
    def available(self) -> bool:
        # The campaign speaks only when it is asked, so anything to read is the connection's end.
        return not _can_read(self._connection, timeout=0)

    def send(self, command: Command) -> Reply:
        try:
            self._connection.sendall(encode(command))
            line = self._lines.readline()
        except OSError:
            return Reply()
        if not line.endswith(b"\n"):
            return Reply()
        return _decode_reply(line)


def serve(connection: socket.socket, controls: Controls) -> None:
    """Answer commands until the client leaves, or the campaign no longer wants it."""
    unfinished_line = b""
    try:
        while controls.available:
            if not _can_read(connection, _LOOK_SECONDS):
                continue
            received = connection.recv(2**16)
            if not received:
                return
            *lines, unfinished_line = (unfinished_line + received).split(b"\n")
            for line in lines:
                connection.sendall(encode(_reply_to(line, controls)))
    except OSError:
        return  # The client was killed.


def _reply_to(line: bytes, controls: Controls) -> Reply:
    try:
        command = _decode_command(line)
    except (ValueError, RecursionError) as error:
        return Reply(error=f"not a command: {error}")
    return controls.send(command)


def _can_read(connection: socket.socket, timeout: float) -> bool:
    with selectors.DefaultSelector() as selector:
        selector.register(connection, selectors.EVENT_READ)
        return bool(selector.select(timeout))
