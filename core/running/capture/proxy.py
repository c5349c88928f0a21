"""A recording proxy between an unmodified agent and its model provider."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import unquote

import httpx

from passgrid.core.input.chat import anthropic, openai, responses
from passgrid.core.input.chat.messages import as_object, objects_in
from passgrid.core.input.chat.transcript import NO_TOOLS, Offer, Transcript
from passgrid.core.input.secrets import looks_secret
from passgrid.core.input.settings.schema import AgentSettings
from passgrid.core.running.calls.client import provider_of
from passgrid.core.running.calls.replies import Readable, read_reply
from passgrid.core.running.calls.requests import MOST_REPLY_BYTES, parse_json, record_provider_error
from passgrid.core.running.capture.server import Exchange
from passgrid.core.running.capture.tampering import Tamperer
from passgrid.core.running.net import provider_errors
from passgrid.core.running.net.connections import checked_url
from passgrid.core.running.net.provider_errors import Kind, ProviderError
from passgrid.core.running.sandbox import Sandbox
from passgrid.core.vocabulary.events import Step, StepKind
from passgrid.core.vocabulary.steps import offered
from passgrid.core.vocabulary.values import as_text


class _Provider(NamedTuple):
    prefix: str  # Of its paths at the proxy.
    variables: tuple[str, ...]  # Those in which its SDKs look for an address.
    usual_address: str


_PROVIDERS = {
    "openai": _Provider(
        "/openai/v1", (openai.BASE_VARIABLE, "OPENAI_API_BASE"), "https://api.openai.com/v1"
    ),
    "anthropic": _Provider("/anthropic", (anthropic.BASE_VARIABLE,), "https://api.anthropic.com"),
}
_DIALECTS: dict[str, Readable] = {
    "/chat/completions": openai,
    "/messages": anthropic,
    "/responses": responses,
}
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
_STALL_SECONDS = 30.0


def upstreams(agent: AgentSettings) -> dict[str, httpx.URL]:
    """For the prefix of each provider, where its requests go."""
    env = {**os.environ, **agent.env}
    return {provider.prefix: _upstream(name, agent, env) for name, provider in _PROVIDERS.items()}


def _upstream(name: str, agent: AgentSettings, env: Mapping[str, str]) -> httpx.URL:
    provider = _PROVIDERS[name]
    from_env = next((env[variable] for variable in provider.variables if env.get(variable)), None)
    # `--base-url` serves the agent's own provider, and also one that has no other address.
    has_no_other = not (from_env or agent.provider)
    if agent.base_url and (name == provider_of(agent, env) or has_no_other):
        url = checked_url(agent.base_url, "--base-url")
        if name == "anthropic":  # Its SDK adds /v1 itself.
            return url.copy_with(path=url.path.rstrip("/").removesuffix("/v1"))
        return url
    return checked_url(from_env or provider.usual_address, provider.variables[0])


@dataclass(eq=False)
class _Call:
    began: float
    dialect: Readable | None = None  # None for a request that is not a model call.
    tools: Offer = NO_TOOLS
    model: str = ""
    heard_at: float | None = None  # When the latest piece of the reply came.
    received: bytearray = field(default_factory=bytearray)


class ProxyListener:
    def __init__(
        self, sandbox: Sandbox, routes: Mapping[str, httpx.URL], temperature: float | None
    ) -> None:
        self._sandbox = sandbox
        self._log = sandbox.log
        self._routes = routes
        self._transcript = Transcript(sandbox.log.add)
        self._open_calls: set[_Call] = set()
        self._tamperer = None
        if sandbox.log.faults or temperature is not None:
            self._tamperer = Tamperer(sandbox.log.faults, temperature, self._transcript)

    def environment(self, address: str) -> dict[str, str]:
        return {
            variable: address + provider.prefix
            for provider in _PROVIDERS.values()
            for variable in provider.variables
        }

    def finish(self) -> None:
        for call in list(self._open_calls):
            self._left_early(call)
        self._transcript.end(self._now)

    async def handle(self, exchange: Exchange) -> None:
        url = self._destination(exchange)
        if url is None:
            await exchange.refuse(404, "this path leads to no configured provider")
            return
        call = self._begin(exchange, url)
        self._open_calls.add(call)
        try:
            response = await self._forward(exchange, url, call)
            self._conclude(call, response)
            await exchange.write(b"", more=False)
        except httpx.RequestError as transport_error:
            self._open_calls.discard(call)
            error = provider_errors.from_transport(transport_error, url.netloc.decode())
            self._note(error)
            # A reply that has begun is left unfinished, so that the agent sees it break as it did.
            if not exchange.begun:
                await exchange.refuse(502, str(error))
        finally:
            self._left_early(call)

    async def _forward(self, exchange: Exchange, url: httpx.URL, call: _Call) -> httpx.Response:
        """Send the request on, and pass the reply back piece by piece."""
        owner = self._sandbox.owner
        headers = {
            name: value for name, value in exchange.headers.items() if name not in _NOT_FORWARDED
        }
        for name in filter(looks_secret, headers):
            owner.secrets.add_header(name, headers[name])
        stream = owner.connections.stream(exchange.method, url, headers, exchange.body)
        async with stream as response:
            returned_headers = [
                (name, value)
                for name, value in response.headers.raw
                if name.lower().decode() not in _NOT_RETURNED
            ]
            await exchange.begin(response.status_code, returned_headers)
            call.heard_at = self._now
            async for chunk in response.aiter_bytes():
                call.heard_at = self._now
                if len(call.received) <= MOST_REPLY_BYTES:
                    call.received += chunk
                await exchange.write(chunk)
        return response

    @property
    def _now(self) -> float:
        return round(self._log.elapsed, 3)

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

    def _begin(self, exchange: Exchange, url: httpx.URL) -> _Call:
        call = _Call(began=self._now)
        for ending, dialect in _DIALECTS.items():
            if exchange.method == "POST" and url.path.endswith(ending):
                call.dialect = dialect
        if call.dialect:
            with contextlib.suppress(ProviderError):
                body = as_object(parse_json(exchange.body))
                if self._tamperer:
                    self._tamperer.rewrite(body)
                    exchange.body = json.dumps(body).encode()
                self._transcript.request(call.dialect.read_request(body), self._now)
                call.tools = offered(objects_in(body.get("tools")))
                call.model = as_text(body.get("model"))
        return call

    def _conclude(self, call: _Call, response: httpx.Response) -> None:
        self._open_calls.discard(call)
        if response.is_error:
            error = provider_errors.from_reply(
                response.status_code, response.headers, bytes(call.received)
            )
            if call.dialect or error.worth_retrying:
                self._note(error)
        elif call.dialect and len(call.received) > MOST_REPLY_BYTES:
            self._log.add(Step(StepKind.MODEL, call.model, "[too large to record]", at=self._now))
        elif call.dialect and response.is_success:
            try:
                self._record(call, call.dialect)
            except ProviderError as error:
                self._note(error)

    def _record(self, call: _Call, dialect: Readable) -> None:
        reply = read_reply(dialect, bytes(call.received))
        reply.model = reply.model or call.model
        self._transcript.reply(reply, call.tools, self._now, round(self._now - call.began, 3))
        self._sandbox.provider_error = None

    def _left_early(self, call: _Call) -> None:
        """The agent hung up, as SDKs do at a stream's last event, or its trial ended."""
        if call not in self._open_calls:
            return
        self._open_calls.discard(call)
        if call.dialect is None or call.heard_at is None:
            return
        try:
            self._record(call, call.dialect)
        except ProviderError as error:
            timeout = self._sandbox.owner.settings.timeout or 2 * _STALL_SECONDS
            if not error.unreadable:
                self._note(error)
            elif self._now - call.heard_at >= min(timeout / 2, _STALL_SECONDS):
                self._note(ProviderError(Kind.OUTAGE, "the provider's stream stalled"))

    def _note(self, error: ProviderError) -> None:
        record_provider_error(self._sandbox, error, str(error))
        if error.kind in (Kind.REJECTED, Kind.NOT_THERE):
            self._sandbox.provider_error = None  # A bad request is the agent's own doing.
        else:
            self._sandbox.provider_error = error


class PassingListener(ProxyListener):
    """Forwards the requests that belong to no trial, and reads nothing of them."""

    def __init__(self, sandbox: Sandbox, routes: Mapping[str, httpx.URL]) -> None:
        super().__init__(sandbox, routes, temperature=None)

    def _begin(self, exchange: Exchange, url: httpx.URL) -> _Call:
        return _Call(began=self._now)
