"""Carry commands and their replies as JSON lines on a Unix socket, one reply to a command."""

from __future__ import annotations

import contextlib
import os
import selectors
import socket
import stat
import threading
import time
from pathlib import Path

import msgspec

from passgrid.core.analysis.recording.writer import encode, has_writer
from passgrid.core.base.errors import PassgridError
from passgrid.core.running.engine.controls import Command, ControlReply, Controls

_GONE = "The campaign's process has ended."
_NO_ANSWER = "The campaign does not answer. If it is suspended, as by Ctrl+Z, let it go on."
_LOOK_SECONDS = 0.1
_ANSWER_SECONDS = 5.0
_MOST_COMMAND_BYTES = 2**20
_SECONDS_UNTIL_STALE = 60
_SECONDS_TO_REPLY = 1.0


class _Order(msgspec.Struct, frozen=True):
    """An order expires, so that a command is not carried out after it was reported as failed."""

    command: Command
    expires: float  # This is a time on the machine's monotonic clock.


_decode_order = msgspec.json.Decoder(_Order).decode
_decode_reply = msgspec.json.Decoder(ControlReply).decode


def address_of(recording: Path) -> Path:
    """Return where the campaign that writes this file listens, whichever path names the file.

    As with tmux, the folder does not depend on the environment: every terminal must find it, and
    a runtime folder is removed at logout.
    """
    file = recording.stat()
    return Path(f"/tmp/passgrid-{os.getuid()}/{file.st_dev:x}-{file.st_ino:x}.sock")


def _check_is_private(folder: Path) -> None:
    status = folder.lstat()
    is_own_folder = stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid()
    if not is_own_folder or status.st_mode & 0o077:
        raise PermissionError(f"{folder} is not a folder that only you can reach")


class ControlServer:
    """The server gives each client a thread. Only the recording's writer may make one."""

    def __init__(self, recording: Path, controls: Controls) -> None:
        """Start listening, or raise `OSError` if there can be no socket."""
        self._controls = controls
        self._address = address_of(recording)
        self._address.parent.mkdir(mode=0o700, exist_ok=True)
        _check_is_private(self._address.parent)
        _remove_stale_sockets(self._address.parent)
        self._address.unlink(missing_ok=True)
        with contextlib.ExitStack() as on_failure:
            self._listener = on_failure.enter_context(socket.socket(socket.AF_UNIX))
            self._listener.bind(str(self._address))
            self._address.chmod(0o600)
            self._listener.listen()
            on_failure.pop_all()
        self._is_closed = False
        threading.Thread(target=self._accept, name="passgrid-controls", daemon=True).start()

    def close(self) -> None:
        self._is_closed = True
        with contextlib.suppress(OSError):
            _connect(self._address).close()  # This wakes the thread that accepts.
        self._address.unlink(missing_ok=True)

    def _accept(self) -> None:
        with self._listener:
            while not self._is_closed:
                try:
                    connection, _ = self._listener.accept()
                except OSError:  # No descriptor may be free at the moment.
                    time.sleep(_LOOK_SECONDS)
                else:
                    threading.Thread(target=self._serve, args=(connection,), daemon=True).start()

    def _serve(self, connection: socket.socket) -> None:
        with connection:
            serve(connection, self._controls)


def _remove_stale_sockets(folder: Path) -> None:
    """Remove the sockets of killed campaigns. Spare new ones, which may not be listening yet."""
    for address in folder.glob("*.sock"):
        with contextlib.suppress(OSError):
            if time.time() - address.stat().st_mtime > _SECONDS_UNTIL_STALE:
                try:
                    _connect(address).close()
                except ConnectionRefusedError:
                    address.unlink()


def _connect(address: Path) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.settimeout(_ANSWER_SECONDS)
        connection.connect(str(address))
    except OSError:
        connection.close()
        raise
    return connection


class ControlClient:
    """A client serves as the `Controls` of a campaign in another process."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._received = bytearray()
        self._replies_due = 0  # A reply stays due if the campaign has failed to answer.
        self._is_connected = True

    @classmethod
    def of(cls, recording: Path) -> ControlClient:
        """Connect to the campaign that writes a recording, or raise `PassgridError`."""
        address = address_of(recording)
        if not has_writer(recording):
            cause = "its campaign is not running"
            if address.exists():
                cause += "; its process was killed, and left a stale socket"
            raise PassgridError(cause, "`passgrid resume` carries it on.", file=recording)
        try:
            _check_is_private(address.parent)
            return cls(_connect(address))
        except OSError:
            raise PassgridError(
                "it is being written, but its socket cannot be reached",
                "Steer it as the user, and on the machine, that started it.",
                file=recording,
            ) from None

    def close(self) -> None:
        self._connection.close()

    @property
    def available(self) -> bool:
        self._last_reply(patience=0)
        return self._is_connected

    def send(self, command: Command) -> ControlReply:
        self._last_reply(patience=0)
        if self._replies_due and self._is_connected:
            return ControlReply(error=_NO_ANSWER)  # To wait again would freeze a screen.
        try:
            expires = time.monotonic() + _ANSWER_SECONDS - _SECONDS_TO_REPLY
            self._connection.sendall(encode(_Order(command, expires)))
        except OSError:
            return ControlReply(error=_GONE)
        self._replies_due += 1
        reply = self._last_reply(_ANSWER_SECONDS)
        return reply or ControlReply(error=_NO_ANSWER if self._is_connected else _GONE)

    def _last_reply(self, patience: float) -> ControlReply | None:
        """Take in what has come, and return the reply to the latest command if that is among it."""
        while self._is_connected and _can_read(self._connection, patience):
            try:
                data = self._connection.recv(2**18)
            except OSError:
                data = b""
            self._is_connected = bool(data)
            self._received += data
            if data.endswith(b"\n"):
                reply = _decode_reply(self._received)
                self._received.clear()
                self._replies_due -= 1
                return reply
        return None


def send_to(recording: Path, command: Command) -> None:
    """Have the campaign that writes a recording carry out a command, or raise `PassgridError`."""
    with contextlib.closing(ControlClient.of(recording)) as campaign:
        reply = campaign.send(command)
    if reply.error:
        raise PassgridError(reply.error, file=recording)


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
            if len(unfinished_line) > _MOST_COMMAND_BYTES:
                connection.sendall(encode(ControlReply(error="not a command: it is over 1 MB")))
                return
    except OSError:
        return  # The client was killed.


def _reply_to(line: bytes, controls: Controls) -> ControlReply:
    try:
        order = _decode_order(line)
    except (ValueError, RecursionError) as error:
        return ControlReply(error=f"not a command: {error}")
    if time.monotonic() > order.expires:
        return ControlReply(error=_NO_ANSWER)
    return controls.send(order.command)


def _can_read(connection: socket.socket, timeout: float) -> bool:
    with selectors.DefaultSelector() as selector:
        selector.register(connection, selectors.EVENT_READ)
        return bool(selector.select(timeout))
