"""Give httpx a transport that is one connection on asyncio's streams.

httpx's own transport spends as long on its pool and on anyio's sockets as on HTTP itself. This one
leaves HTTP to httpcore, as that does, and takes about half of the CPU for a request.
"""

from __future__ import annotations

import asyncio
import contextlib
import select
import ssl
from collections.abc import AsyncIterator, Iterator
from typing import Any

import anyio
import httpcore
import httpx

# A request raises these when the network or the server fails. Both libraries use the same names.
TRANSPORT_ERRORS = (
    httpx.RequestError,
    httpcore.NetworkError,
    httpcore.ProtocolError,
    httpcore.TimeoutException,
)
_NEXT_ADDRESS_SECONDS = 0.25  # RFC 8305 waits this long to try a host's next address too.


class DirectTransport(httpx.AsyncBaseTransport):
    """A direct transport sends one request at a time to one server, and reconnects if it must."""

    def __init__(self, tls: ssl.SSLContext, idle_seconds: float) -> None:
        self._tls = tls
        self._idle_seconds = idle_seconds
        self._connection: httpcore.AsyncHTTPConnection | None = None

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        parts = request.url
        url = httpcore.URL(
            scheme=parts.raw_scheme, host=parts.raw_host, port=parts.port, target=parts.raw_path
        )
        connection = self._connection
        if connection is None or not connection.is_available() or connection.has_expired():
            await self.aclose()
            connection = self._connection = httpcore.AsyncHTTPConnection(
                url.origin, self._tls, self._idle_seconds, network_backend=_Backend()
            )
        sent = httpcore.Request(
            request.method,
            url,
            headers=request.headers.raw,
            content=request.content,
            extensions=request.extensions,
        )
        reply = await connection.handle_async_request(sent)
        return httpx.Response(reply.status, headers=reply.headers, stream=_Body(reply))

    async def aclose(self) -> None:
        if self._connection:
            await self._connection.aclose()


class _Body(httpx.AsyncByteStream):
    def __init__(self, reply: httpcore.Response) -> None:
        self._reply = reply

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._reply.aiter_stream()

    async def aclose(self) -> None:
        await self._reply.aclose()


class _Backend(httpcore.AsyncNetworkBackend):
    async def connect_tcp(
        self, host: str, port: int, timeout: float | None = None, *_: Any, **__: Any
    ) -> _Stream:
        with _within(timeout, httpcore.ConnectTimeout, httpcore.ConnectError):
            ends = await asyncio.open_connection(
                host, port, happy_eyeballs_delay=_NEXT_ADDRESS_SECONDS, interleave=1
            )
        return _Stream(*ends)


class _Stream(httpcore.AsyncNetworkStream):
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer

    async def start_tls(
        self,
        ssl_context: ssl.SSLContext,
        server_hostname: str | None = None,
        timeout: float | None = None,
    ) -> _Stream:
        with _within(timeout, httpcore.ConnectTimeout, httpcore.ConnectError):
            await self._writer.start_tls(ssl_context, server_hostname=server_hostname)
        return self

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        with _within(timeout, httpcore.ReadTimeout, httpcore.ReadError):
            return await self._reader.read(max_bytes)

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        if self._writer.is_closing():
            raise httpcore.WriteError("the connection has closed")
        self._writer.write(buffer)
        if self._writer.transport.get_write_buffer_size():  # Most requests go out at once.
            with _within(timeout, httpcore.WriteTimeout, httpcore.WriteError):
                await self._writer.drain()

    async def aclose(self) -> None:
        self._writer.transport.abort()  # An orderly end of TLS would wait for the server.

    def get_extra_info(self, info: str) -> Any:
        if info != "is_readable":  # httpcore asks this to learn that an idle server has hung up.
            return self._writer.get_extra_info(info)
        if self._reader.at_eof() or self._writer.is_closing():
            return True
        poller = select.poll()  # The loop may not have seen it yet.
        poller.register(self._writer.get_extra_info("socket").fileno(), select.POLLIN)
        return bool(poller.poll(0))


@contextlib.contextmanager
def _within(
    seconds: float | None, too_slow: type[Exception], broken: type[Exception]
) -> Iterator[None]:
    """Put a deadline on a block, and raise httpcore's errors in place of the system's."""
    try:
        with anyio.move_on_after(seconds) as deadline:
            yield
    except OSError as error:
        raise broken(error) from error
    if deadline.cancelled_caught:
        raise too_slow
