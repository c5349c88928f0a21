"""Runs from OpenTelemetry, received on loopback."""

from __future__ import annotations

import math
import queue
import threading
import time
from collections.abc import Callable

from passgrid.core.base.errors import PassgridError, os_cause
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


class OtlpSource:
    ended = False

    def __init__(
        self,
        address: str,
        patience: float,
        import_options: ImportOptions,
        tell: Callable[[str], None],
    ) -> None:
        host, _, port = address.removeprefix("http://").rstrip("/").rpartition(":")
        if host not in ("", "127.0.0.1", "localhost") or not (
            port.isdecimal() and len(port) < 6 and int(port) < 2**16
        ):
            raise PassgridError(
                f"--listen takes a port on loopback, not '{address}'",
                "Write --listen 4318. Other hosts can reach it through your own collector.",
            )
        try:
            self._socket = listen_on_loopback(int(port))
        except OSError as error:
            raise PassgridError(
                f"port {port}: {os_cause(error)}", "Give --listen another."
            ) from None
        self.label = f"http://127.0.0.1:{self._socket.getsockname()[1]}"
        self._tell, self._assembler = tell, Assembler(import_options, patience)
        self._arrived: queue.SimpleQueue[otlp.Export | str] = queue.SimpleQueue()
        self._told: set[str] = set()
        self._server = server_for(self._application)
        self._thread = threading.Thread(
            target=self._server.run, args=([self._socket],), daemon=True
        )
        self._thread.start()

    def read(self) -> list[Run] | None:
        self._take_in()
        return self._assembler.due(time.monotonic()) or None

    def close(self) -> list[Run]:
        self._server.should_exit = self._server.force_exit = True
        self._thread.join(5)
        self._socket.close()
        self._take_in()
        return self._assembler.due(math.inf)

    def _take_in(self) -> None:
        for _ in range(self._arrived.qsize()):
            if isinstance(item := self._arrived.get(), str):
                self._tell_once(item, item)
            else:
                self._assembler.add(item, time.monotonic())
        if shown := self._assembler.unreadable:
            remedy = "Pick one with --scorer, or give --threshold."
            self._tell_once("verdict", f"An evaluation is no pass or fail ({shown}). {remedy}")

    def _tell_once(self, key: str, text: str) -> None:
        if key not in self._told:
            self._told.add(key)
            self._tell(text)

    async def _application(self, scope: Packet, receive: Receive, send: Send) -> None:
        exchange = Exchange(scope, scope["raw_path"], send)
        # Any web page can post to loopback, but its browser then says where it came from.
        if "origin" in exchange.headers:
            await exchange.refuse(403, "requests from web pages are not taken")
        elif await exchange.read_body(receive):
            if self._arrived.qsize() >= _MOST_WAITING_EXPORTS:
                return await exchange.refuse(503, "busy; send it again")
            await otlp.receive(exchange, self._arrived.put, self._arrived.put)
