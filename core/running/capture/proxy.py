"""Forward an unmodified agent's requests to its model provider, and record them."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import unquote

import anyio
import httpx

from passgrid.core.input.chat import anthropic, openai
from passgrid.core.input.chat.messages import is_stream
from passgrid.core.input.secrets import looks_secret
from passgrid.core.input.settings.schema import AgentSettings
from passgrid.core.running.capture.recorder import Call, Recorder
from passgrid.core.running.capture.server import Exchange
from passgrid.core.running.context.cassette import OffTheTape
from passgrid.core.running.providers import errors
from passgrid.core.running.providers.client import base_of, provider_of
from passgrid.core.running.providers.connections import checked_url
from passgrid.core.running.providers.errors import ErrorKind, ProviderError
from passgrid.core.running.providers.transport import TRANSPORT_ERRORS
from passgrid.core.running.sandbox.sandbox import Sandbox


class _Provider(NamedTuple):
    prefix: str  # The provider's paths at the proxy start with this.
    variables: tuple[str, ...]  # Its SDKs look for an address in these variables.
    usual_address: str


_PROVIDERS = {
    "openai": _Provider(
        "/openai/v1", (openai.BASE_VARIABLE, "OPENAI_API_BASE"), "https://api.openai.com/v1"
    ),
    "anthropic": _Provider("/anthropic", (anthropic.BASE_VARIABLE,), "https://api.anthropic.com"),
}
# The clients for these clouds read other variables, and have no address unless one is set.
_CLOUDS = {"/azure": "AZURE_OPENAI_ENDPOINT", "/foundry": "ANTHROPIC_FOUNDRY_BASE_URL"}
_NOT_FORWARDED = {
    "accept-encoding",
    "connection",
    "content-length",
    "expect",
    "host",
    "keep-alive",
    "proxy-authorization",
    "te",
    "transfer-encoding",
    "upgrade",
}
_NOT_RETURNED = _NOT_FORWARDED | {"content-encoding"}  # The reply is passed on unpacked.
_NO_WEBSOCKETS = "the proxy cannot record a WebSocket; have the agent use HTTP"


def upstreams(agent: AgentSettings) -> dict[str, httpx.URL]:
    """Return the address to which each provider's prefix is forwarded."""
    env = {**os.environ, **agent.env}
    routes = {each.prefix: _upstream(name, agent, env) for name, each in _PROVIDERS.items()}
    clouds = {prefix: variable for prefix, variable in _CLOUDS.items() if env.get(variable)}
    return routes | {prefix: checked_url(env[name], name) for prefix, name in clouds.items()}


def _upstream(name: str, agent: AgentSettings, env: Mapping[str, str]) -> httpx.URL:
    provider = _PROVIDERS[name]
    from_env = next((env[variable] for variable in provider.variables if env.get(variable)), None)
    # `--base-url` serves the agent's own provider, and also one that has no other address.
    has_no_other = not (from_env or agent.provider)
    agents_own = "anthropic" if provider_of(agent, env) == "anthropic" else "openai"
    if agent.base_url and (name == agents_own or has_no_other):
        return base_of(checked_url(agent.base_url, "--base-url"), name)
    return checked_url(from_env or provider.usual_address, provider.variables[0])


class ProxyListener:
    def __init__(
        self, sandbox: Sandbox, routes: Mapping[str, httpx.URL], temperature: float | None
    ) -> None:
        self._sandbox = sandbox
        self._routes = routes
        self._recorder = Recorder(sandbox, temperature)

    def environment(self, address: str) -> dict[str, str]:
        clouds = {_CLOUDS[prefix]: address + prefix for prefix in self._routes if prefix in _CLOUDS}
        return clouds | {
            variable: address + provider.prefix
            for provider in _PROVIDERS.values()
            for variable in provider.variables
        }

    def finish(self) -> None:
        self._recorder.finish()

    async def handle(self, exchange: Exchange) -> None:
        url = self._destination(exchange)
        if url is None:
            await exchange.refuse(404, "this path leads to no configured provider")
            return
        if "websocket" in exchange.headers.get("upgrade", "").lower():
            # An agent that cannot do without one has not failed. Codex turns to HTTP on a 426.
            self._sandbox.providers.error = ProviderError(ErrorKind.REJECTED, _NO_WEBSOCKETS)
            await exchange.refuse(426, _NO_WEBSOCKETS)
            return
        for name in filter(looks_secret, exchange.headers):
            self._sandbox.shared.secrets.add_header(name, exchange.headers[name])
        call = self._begin(exchange, url)
        try:
            if not await self._play_back(exchange, call):
                if call.dialect or call.unknown_path:
                    await self._sandbox.providers.wait_for_the_pace()
                with self._sandbox.providers.silence.waiting_for("the provider"):
                    await self._forward(exchange, url, call)
            self._recorder.end(call, is_whole=True)
            await exchange.write(b"", more=False)
        except OffTheTape:
            await anyio.sleep_forever()  # The agent is being ended. An error would only mislead.
        except TRANSPORT_ERRORS as transport_error:
            self._recorder.end(call, is_whole=False)
            error = errors.from_transport(transport_error, url.netloc.decode())
            self._recorder.note(error)
            # A reply that has begun is left unfinished, so that the agent sees it break as it did.
            if not exchange.begun:
                await exchange.refuse(502, str(error))
        finally:
            self._recorder.end(call, is_whole=False)  # SDKs hang up at a stream's last event.

    def _begin(self, exchange: Exchange, url: httpx.URL) -> Call:
        return self._recorder.begin(exchange, url.path)

    async def _play_back(self, exchange: Exchange, call: Call) -> bool:
        """Answer from a tape, if this is a branch that has a reply left for the request."""
        cassette = self._sandbox.log.cassette
        if cassette is None or call.request is None or exchange.method != "POST":
            return False
        reply = cassette.play(call.request)
        if reply is None:
            if body := cassette.with_fresh_seed(call.request.body):
                exchange.body = json.dumps(body).encode()
            return False
        call.response = httpx.Response(200)
        self._recorder.receive(call, reply)
        content_type = b"text/event-stream" if is_stream(reply) else b"application/json"
        await exchange.begin(200, [(b"content-type", content_type)])
        await exchange.write(reply)
        return True

    async def _forward(self, exchange: Exchange, url: httpx.URL, call: Call) -> None:
        """Send the request on, and pass the reply back piece by piece."""
        owner = self._sandbox.shared
        headers = {
            name: value for name, value in exchange.headers.items() if name not in _NOT_FORWARDED
        }
        stream = owner.network.connections.stream(exchange.method, url, headers, exchange.body)
        async with stream as response:
            returned_headers = [
                (name, value)
                for name, value in response.headers.raw
                if name.lower().decode() not in _NOT_RETURNED
            ]
            call.response = response
            self._recorder.receive(call, b"")
            await exchange.begin(response.status_code, returned_headers)
            async for chunk in response.aiter_bytes():
                self._recorder.receive(call, chunk)
                await exchange.write(chunk)

    def _destination(self, exchange: Exchange) -> httpx.URL | None:
        path = exchange.path.decode("latin-1")
        prefix = next((prefix for prefix in self._routes if path.startswith(prefix + "/")), None)
        if prefix is None or ".." in unquote(path).replace("\\", "/").split("/"):
            return None
        base = self._routes[prefix]
        raw_path = base.raw_path.partition(b"?")[0].rstrip(b"/") + exchange.path[len(prefix) :]
        query = b"&".join(filter(None, [base.query, exchange.query]))
        if query:
            raw_path += b"?" + query
        try:
            return base.copy_with(raw_path=raw_path)
        except (httpx.InvalidURL, UnicodeError):
            return None


class PassingListener(ProxyListener):
    """This listener forwards the requests that belong to no trial, and reads nothing of them."""

    def __init__(self, sandbox: Sandbox, routes: Mapping[str, httpx.URL]) -> None:
        super().__init__(sandbox, routes, temperature=None)

    def _begin(self, exchange: Exchange, url: httpx.URL) -> Call:
        return Call(began=0.0)
