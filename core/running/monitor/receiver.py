"""Runs from OpenTelemetry, received on loopback."""

from __future__ import annotations

import math
import queue
import threading
import time

from passgrid.core.base.errors import PassgridError, os_cause
from passgrid.core.input.files.problems import Warn
from passgrid.core.input.settings.schema import ImportOptions
from passgrid.core.running.capture import otlp
from passgrid.core.running.capture.server import (
    Exchange,
    Packet,
    Receive,
    Send,
    listen_on_loopback,
    server_for,
)
from passgrid.core.running.monitor.runs import Run
from passgrid.core.running.monitor.traces import Assembler

_MOST_WAITING_EXPORTS = 64


def _loopback_port(address: str) -> int:
    host, _, port = address.removeprefix("http://").rstrip("/").rpartition(":")
    is_port = port.isdecimal() and len(port) <= 5 and int(port) < 2**16
    if host not in ("", "127.0.0.1", "localhost") or not is_port:
        raise PassgridError(
            f"--listen takes a port on loopback, not '{address}'",
            "Write --listen 4318. Other hosts can reach it through your own collector.",
        )
    return int(port)


class OtlpSource:
    """A server thread queues what it receives, and `read` makes runs of it."""

    ended = False

    def __init__(
        self, address: str, patience: float, import_options: ImportOptions, warn: Warn
    ) -> None:
        port = _loopback_port(address)
        try:
            self._socket = listen_on_loopback(port)
        except OSError as error:
            raise PassgridError(
                f"port {port}: {os_cause(error)}", "Give --listen another."
            ) from None
        self.label = f"http://127.0.0.1:{self._socket.getsockname()[1]}"
        self._warn = warn
        self._warned_about: set[str] = set()
        self._assembler = Assembler(import_options, patience)
        # An export, or a warning about a request that held none.
        self._arrived: queue.SimpleQueue[otlp.Export | str] = queue.SimpleQueue()
        self._server = server_for(self._application)
        self._thread = threading.Thread(
            target=self._server.run, args=([self._socket],), daemon=True
        )
        self._thread.start()

    def read(self) -> list[Run] | None:
        self._take_in()
        return self._assembler.due(time.monotonic()) or None

    def close(self) -> list[Run]:
        self._server.should_exit = True
        self._server.force_exit = True
        self._thread.join(5)
        self._socket.close()
        self._take_in()
        return self._assembler.due(math.inf)

    def _take_in(self) -> None:
        for _ in range(self._arrived.qsize()):
            item = self._arrived.get()
            if isinstance(item, str):
                self._warn_once(item, item)
            else:
                self._assembler.add(item, time.monotonic())
        if evaluation := self._assembler.unreadable:
            remedy = "Pick one with --scorer, or give --threshold."
            self._warn_once("verdict", f"An evaluation is no pass or fail ({evaluation}). {remedy}")

    def _warn_once(self, subject: str, text: str) -> None:
        if subject not in self._warned_about:
            self._warned_about.add(subject)
            self._warn(text)

    async def _application(self, scope: Packet, receive: Receive, send: Send) -> None:
        exchange = Exchange(scope, scope["raw_path"], send)
        # Any web page can post to loopback, but its browser then says where it came from.
        if "origin" in exchange.headers:
            await exchange.refuse(403, "requests from web pages are not taken")
        elif await exchange.read_body(receive):
            if self._arrived.qsize() >= _MOST_WAITING_EXPORTS:
                await exchange.refuse(503, "busy; send it again")
            else:
                await otlp.receive(exchange, self._arrived.put, self._arrived.put)
