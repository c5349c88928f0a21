"""Serve each trial at a loopback address of its own."""

from __future__ import annotations

import contextlib
import json
import secrets
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, MutableMapping
from typing import Any, Protocol

import anyio
import uvicorn

MOST_BODY_BYTES = 64 * 2**20
_DRAIN_SECONDS = 2.0
Packet = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Packet]]
Send = Callable[[Packet], Awaitable[None]]


class Exchange:
    """An exchange is one request, with the means to answer it."""

    def __init__(self, scope: Packet, path: bytes, send: Send) -> None:
        self.method: str = scope["method"]
        self.path = path
        self.body = b""
        self._send = send
        self.query: bytes = scope["query_string"]
        self.headers = {
            name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]
        }
        self.begun = False

    async def read_body(self, receive: Receive) -> bool:
        """Return False if the sender left, or has been refused for sending too much."""
        declared = self.headers.get("content-length", "")
        declared_size = int(declared) if declared.isdecimal() else 0
        body = bytearray()
        while max(len(body), declared_size) <= MOST_BODY_BYTES:
            packet = await receive()
            if packet["type"] != "http.request":
                return False
            body += packet.get("body", b"")
            if not packet.get("more_body") and len(body) <= MOST_BODY_BYTES:
                self.body = bytes(body)
                return True
        # Closing on a sender in mid-body would reset it before it had read the refusal.
        with anyio.move_on_after(_DRAIN_SECONDS):
            while "expect" not in self.headers and (await receive()).get("more_body"):
                pass
        await self.refuse(413, f"the body is over {MOST_BODY_BYTES >> 20} MB")
        return False

    async def begin(self, status: int, headers: list[tuple[bytes, bytes]]) -> None:
        self.begun = True
        await self._send({"type": "http.response.start", "status": status, "headers": headers})

    async def write(self, data: bytes, more: bool = True) -> None:
        await self._send({"type": "http.response.body", "body": data, "more_body": more})

    async def answer(
        self, status: int, body: bytes, content_type: str = "application/json"
    ) -> None:
        await self.begin(
            status,
            [(b"content-type", content_type.encode()), (b"content-length", b"%d" % len(body))],
        )
        await self.write(body, more=False)

    async def refuse(self, status: int, message: str) -> None:
        """Answer with an error, in a shape that both model SDKs read."""
        error = {"type": "error", "error": {"type": "api_error", "message": f"passgrid: {message}"}}
        await self.answer(status, json.dumps(error).encode())


class Listener(Protocol):
    """A listener handles the requests to one trial's address."""

    def environment(self, address: str) -> dict[str, str]: ...

    async def handle(self, exchange: Exchange) -> None: ...

    def finish(self) -> None: ...


class _Server(uvicorn.Server):
    """This server leaves signals to passgrid."""

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield


def listen_on_loopback(port: int = 0) -> socket.socket:
    listening = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    try:
        listening.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, bool(port))
        listening.bind(("127.0.0.1", port))
        listening.listen(2048)
    except OSError:
        listening.close()
        raise
    return listening


def server_for(application: Callable[[Packet, Receive, Send], Awaitable[None]]) -> uvicorn.Server:
    config = uvicorn.Config(
        application,
        interface="asgi3",
        lifespan="off",
        ws="none",
        log_config=None,
        log_level="critical",
        access_log=False,
        server_header=False,
        date_header=False,
        proxy_headers=False,
        timeout_keep_alive=3600,
    )
    return _Server(config)


class LoopbackServer:
    def __init__(self) -> None:
        self._port = 0
        self._kept_socket: socket.socket | None = None
        self._trials: dict[bytes, tuple[Listener, set[anyio.CancelScope]]] = {}

    @contextlib.asynccontextmanager
    async def serving(self, keeps_its_port: bool = False) -> AsyncIterator[None]:
        server = server_for(self._application)
        if keeps_its_port and self._kept_socket is None:
            self._kept_socket = listen_on_loopback()
        with self._kept_socket.dup() if self._kept_socket else listen_on_loopback() as listening:
            self._port = listening.getsockname()[1]
            async with anyio.create_task_group() as group:
                group.start_soon(self._serve, server, listening)
                try:
                    yield
                finally:
                    server.should_exit = server.force_exit = True

    async def _serve(self, server: uvicorn.Server, listening: socket.socket) -> None:
        with anyio.CancelScope(shield=True):
            await server.serve([listening])

    @contextlib.contextmanager
    def listening_for(self, listener: Listener, token: str | None = None) -> Iterator[str]:
        """Yield the trial's address. Only the trial knows it, and it dies with the trial.

        With the `token` of an address that is in use, the listener takes that over meanwhile.
        """
        token = token or secrets.token_hex(16)
        earlier = self._trials.get(token.encode())
        in_flight: set[anyio.CancelScope] = set()
        self._trials[token.encode()] = (listener, in_flight)
        try:
            yield f"http://127.0.0.1:{self._port}/{token}"
        finally:
            del self._trials[token.encode()]
            if earlier:
                self._trials[token.encode()] = earlier
            for scope in in_flight:
                scope.cancel()
            listener.finish()

    async def _application(self, scope: Packet, receive: Receive, send: Send) -> None:
        token, slash, path = scope["raw_path"][1:].partition(b"/")
        exchange = Exchange(scope, slash + path, send)
        if token not in self._trials:
            await exchange.refuse(404, "no trial has this address")
            return
        listener, in_flight = self._trials[token]
        if not await exchange.read_body(receive) or token not in self._trials:
            return

        async def until_hung_up() -> None:
            await receive()
            group.cancel_scope.cancel()

        async with anyio.create_task_group() as group:
            in_flight.add(group.cancel_scope)
            group.start_soon(until_hung_up)
            await listener.handle(exchange)
            group.cancel_scope.cancel()
        in_flight.discard(group.cancel_scope)
