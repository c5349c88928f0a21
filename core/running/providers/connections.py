"""Keep one connection for each request in flight.

A shared httpx pool scans all its connections on every request, so its cost grows with concurrency.
A bare transport also keeps no cookies, which would tie trials together, and follows no redirect
to a host that the user did not name.
"""

from __future__ import annotations

import ipaddress
import ssl
import urllib.request
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import cache

import anyio
import httpx

from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import one_line
from passgrid.core.base.version import VERSION
from passgrid.core.running.providers.transport import DirectTransport

_CONNECT_SECONDS = 10.0
# This is below servers' usual five seconds, so that a request is not sent as they hang up.
_IDLE_SECONDS = 2.0


def checked_url(text: str, name: str) -> httpx.URL:
    try:
        url = httpx.URL(text)
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.userinfo:
        raise PassgridError(f"{name} holds a password", "Send it with --header instead.")
    # A placeholder in the host would let a task choose where the request goes.
    has_fixed_host = bool(url.host) and set(url.host).isdisjoint("%{}")
    if url.scheme not in ("http", "https") or not has_fixed_host:
        raise PassgridError(
            f"{name} '{one_line(text.partition('?')[0])}' is not a web address",
            "Write it like http://127.0.0.1:8080/v1.",
        )
    return url


def join_url(base: httpx.URL, path: str) -> httpx.URL:
    """Add to the path of a URL, and keep its query."""
    return base.copy_with(path=base.path.rstrip("/") + path)


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


@cache
def _tls(needed: bool) -> ssl.SSLContext:
    """Return a TLS context. Certificates take 100 ms to load, so only https gets them."""
    if needed:
        return httpx.create_ssl_context()
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def _proxy_for(url: httpx.URL) -> str | None:
    if is_loopback(url.host) or urllib.request.proxy_bypass(url.netloc.decode()):
        return None
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if proxy and "://" not in proxy:
        return f"http://{proxy}"
    return proxy


class Connections:
    def __init__(self, silence: float) -> None:
        """`silence` is how long the other end may send nothing."""
        limits = {"connect": min(_CONNECT_SECONDS, silence), "read": silence, "write": silence}
        self._extensions = {"timeout": limits}
        self._idle: dict[tuple[bytes, bytes], list[httpx.AsyncBaseTransport]] = {}

    @asynccontextmanager
    async def stream(
        self, method: str, url: httpx.URL, headers: Mapping[str, str], body: bytes | None
    ) -> AsyncIterator[httpx.Response]:
        idle = self._idle.setdefault((url.raw_scheme, url.netloc), [])
        transport = idle.pop() if idle else self._connect(url)
        headers = {"user-agent": f"passgrid/{VERSION}", **headers}
        request = httpx.Request(
            method, url, headers=headers, content=body, extensions=self._extensions
        )
        try:
            response = await transport.handle_async_request(request)
            try:
                yield response
            finally:
                if not response.is_closed:
                    with anyio.CancelScope(shield=True):
                        await response.aclose()
        finally:
            idle.append(transport)

    def warm_up(self) -> None:
        """Load the modules and the certificates that a first request needs. Nothing is sent."""
        self._connect(httpx.URL("https://localhost"))

    async def close(self) -> None:
        while self._idle:
            for transport in self._idle.popitem()[1]:
                await transport.aclose()

    def _connect(self, url: httpx.URL) -> httpx.AsyncBaseTransport:
        tls = _tls(url.scheme == "https")
        if proxy := _proxy_for(url):
            limits = httpx.Limits(keepalive_expiry=_IDLE_SECONDS)
            return httpx.AsyncHTTPTransport(verify=tls, proxy=proxy, limits=limits)
        return DirectTransport(tls, _IDLE_SECONDS)
