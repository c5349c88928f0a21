"""A server on loopback that gives each trial an address of its own."""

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
Packet = MutableMapping[str, Any]


class Exchange:
    """One request, and the way to answer it."""

    def __init__(
        self, scope: Packet, path: bytes, body: bytes, send: Callable[[Packet], Awaitable[None]]
    ) -> None:
        self.method: str = scope["method"]
        self.path, self.body, self._send = path, body, send
        self.query: bytes = scope["query_string"]
        self.headers = {
            name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]
        }
        self.begun = False

    async def begin(self, status: int, headers: list[tuple[bytes, bytes]]) -> None:
        self.begun = True
        await self._send({"type": "http.response.start", "status": status, "headers": headers})

    async def write(self, data: bytes, more: bool = True) -> None:
        await self._send({"type": "http.response.body", "body": data, "more_body": more})

    async def answer(self, status: int, body: bytes, kind: str = "application/json") -> None:
        await self.begin(
            status, [(b"content-type", kind.encode()), (b"content-length", b"%d" % len(body))]
        )
        await self.write(body, more=False)

    async def refuse(self, status: int, message: str) -> None:
        """In a shape that both model SDKs read."""
        error = {"type": "error", "error": {"type": "api_error", "message": f"passgrid: {message}"}}
        await self.answer(status, json.dumps(error).encode())


class Listener(Protocol):
    """What one trial does with the requests to its address."""

    def environment(self, address: str) -> dict[str, str]: ...

    async def handle(self, exchange: Exchange) -> None: ...

    def finish(self) -> None: ...


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield


class LoopbackServer:
    def __init__(self) -> None:
        self._port = 0
        self._trials: dict[bytes, tuple[Listener, set[anyio.CancelScope]]] = {}

    @contextlib.asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        options: dict[str, Any] = {"lifespan": "off", "ws": "none", "interface": "asgi3"}
        options |= {"log_config": None, "log_level": "critical", "access_log": False}
        options |= {"server_header": False, "date_header": False, "proxy_headers": False}
        server = _Server(uvicorn.Config(self._application, timeout_keep_alive=3600, **options))
        with socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP) as listening:
            listening.bind(("127.0.0.1", 0))
            listening.listen(2048)
            self._port = listening.getsockname()[1]
            async with anyio.create_task_group() as group:
                group.start_soon(self._serve, server, listening)
                try:
                    yield
                finally:
                    server.should_exit = server.force_exit = True

    async def _serve(self, server: _Server, listening: socket.socket) -> None:
        with anyio.CancelScope(shield=True):
            await server.serve([listening])

    @contextlib.contextmanager
    def listening_for(self, listener: Listener) -> Iterator[str]:
        """The trial's address. Only the trial knows it, and it dies with the trial."""
        token = secrets.token_hex(16)
        in_flight: set[anyio.CancelScope] = set()
        self._trials[token.encode()] = (listener, in_flight)
        try:
            yield f"http://127.0.0.1:{self._port}/{token}"
        finally:
            del self._trials[token.encode()]
            for scope in in_flight:
                scope.cancel()
            listener.finish()

    async def _application(
        self,
        scope: Packet,
        receive: Callable[[], Awaitable[Packet]],
        send: Callable[[Packet], Awaitable[None]],
    ) -> None:
        token, slash, path = scope["raw_path"][1:].partition(b"/")
        exchange, body = Exchange(scope, slash + path, b"", send), bytearray()
        if token not in self._trials:
            return await exchange.refuse(404, "no trial has this address")
        listener, in_flight = self._trials[token]
        while (packet := await receive())["type"] == "http.request":
            body += packet.get("body", b"")
            if len(body) > MOST_BODY_BYTES:
                return await exchange.refuse(413, f"the body is over {MOST_BODY_BYTES >> 20} MB")
            if not packet.get("more_body"):
                break
        if packet["type"] != "http.request" or token not in self._trials:
            return
        exchange.body = bytes(body)

        async def until_hung_up() -> None:
            await receive()
            group.cancel_scope.cancel()

        async with anyio.create_task_group() as group:
            in_flight.add(group.cancel_scope)
            group.start_soon(until_hung_up)
            await listener.handle(exchange)
            group.cancel_scope.cancel()
        in_flight.discard(group.cancel_scope)
