"""A recording proxy between an unmodified agent and its model provider."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import unquote

import httpx

from passgrid.core.input.chat import anthropic, openai, responses
from passgrid.core.input.chat.messages import objects, table
from passgrid.core.input.chat.transcript import NO_TOOLS, Offer, Transcript
from passgrid.core.input.secrets import looks_secret
from passgrid.core.input.settings.schema import AgentSettings
from passgrid.core.running.calls.client import provider_of
from passgrid.core.running.calls.replies import Readable, read_reply
from passgrid.core.running.calls.requests import MOST_REPLY_BYTES, parse_json
from passgrid.core.running.capture.server import Exchange
from passgrid.core.running.capture.tampering import Tamperer
from passgrid.core.running.net import provider_errors
from passgrid.core.running.net.connections import checked_url
from passgrid.core.running.net.provider_errors import Kind, ProviderError
from passgrid.core.running.sandbox import Sandbox
from passgrid.core.vocabulary.events import Step, StepKind
from passgrid.core.vocabulary.steps import offered
from passgrid.core.vocabulary.values import as_text

# Where each SDK would have gone by itself.
_PROVIDERS = {
    "openai": ("/openai/v1", openai.BASE_VARIABLE, "https://api.openai.com/v1"),
    "anthropic": ("/anthropic", anthropic.BASE_VARIABLE, "https://api.anthropic.com"),
}
_DIALECTS: dict[str, Readable] = {
    "/chat/completions": openai,
    "/messages": anthropic,
    "/responses": responses,
}
_NOT_FORWARDED = {
    *("host", "connection", "keep-alive", "transfer-encoding", "upgrade", "te", "expect"),
    *("proxy-authorization", "content-length", "accept-encoding"),
}
_STALL_SECONDS = 30.0


def upstreams(agent: AgentSettings) -> dict[str, httpx.URL]:
    """Where each path leads. `--base-url` also serves a provider that has no address set."""
    env, found = {**os.environ, **agent.env}, {}
    for provider, (prefix, variable, usual) in _PROVIDERS.items():
        own = env.get(variable) or (env.get("OPENAI_API_BASE") if provider == "openai" else None)
        given = (
            agent.base_url
            if provider == provider_of(agent, env) or not (own or agent.provider)
            else None
        )
        url = checked_url(given or own or usual, "--base-url" if given else variable)
        is_shared = given and provider == "anthropic"
        found[prefix] = (
            url.copy_with(path=url.path.rstrip("/").removesuffix("/v1")) if is_shared else url
        )
    return found


@dataclass(eq=False)
class _Call:
    dialect: Readable | None
    tools: Offer
    model: str
    began: float
    heard_at: float | None = None  # When the latest piece of the reply came.
    received: bytearray = field(default_factory=bytearray)


class ProxyListener:
    def __init__(
        self, sandbox: Sandbox, routes: Mapping[str, httpx.URL], temperature: float | None
    ) -> None:
        self._sandbox, self._log, self._routes = sandbox, sandbox.log, routes
        self._transcript = Transcript(sandbox.log.add)
        self._calls: set[_Call] = set()
        self._tamperer = None
        if (faults := sandbox.log.faults) or temperature is not None:
            self._tamperer = Tamperer(faults, temperature, self._transcript)

    def environment(self, address: str) -> dict[str, str]:
        pointed = {variable: address + prefix for prefix, variable, _ in _PROVIDERS.values()}
        return pointed | {"OPENAI_API_BASE": pointed[openai.BASE_VARIABLE]}

    def finish(self) -> None:
        for call in list(self._calls):
            self._left_early(call)
        self._transcript.end(self._now)

    async def handle(self, exchange: Exchange) -> None:
        if (url := self._destination(exchange)) is None:
            return await exchange.refuse(404, "this path leads to no configured provider")
        headers = {
            name: value for name, value in exchange.headers.items() if name not in _NOT_FORWARDED
        }
        for name in filter(looks_secret, headers):
            self._sandbox.owner.secrets.add_header(name, headers[name])
        self._calls.add(call := self._begin(exchange, url))
        try:
            async with self._sandbox.owner.connections.stream(
                exchange.method, url, headers, exchange.body
            ) as response:
                kept = [
                    (k, v)
                    for k, v in response.headers.raw
                    if k.lower().decode() not in {*_NOT_FORWARDED, "content-encoding"}
                ]
                await exchange.begin(response.status_code, kept)
                call.heard_at = self._now
                async for chunk in response.aiter_bytes():
                    call.heard_at = self._now
                    if len(call.received) <= MOST_REPLY_BYTES:
                        call.received += chunk
                    await exchange.write(chunk)
            self._conclude(call, response)
            await exchange.write(b"", more=False)
        except httpx.RequestError as error:
            self._calls.discard(call)
            self._note(met := provider_errors.from_transport(error, url.netloc.decode()))
            # A reply that has begun is left unfinished, so that the agent sees it break as it did.
            if not exchange.begun:
                await exchange.refuse(502, str(met))
        finally:
            self._left_early(call)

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
        try:
            return base.copy_with(raw_path=raw_path + b"?" * bool(query) + query)
        except (httpx.InvalidURL, UnicodeError):
            return None

    def _begin(self, exchange: Exchange, url: httpx.URL) -> _Call:
        endings = (dialect for ending, dialect in _DIALECTS.items() if url.path.endswith(ending))
        call = _Call(
            next(endings, None) if exchange.method == "POST" else None, NO_TOOLS, "", self._now
        )
        if call.dialect:
            with contextlib.suppress(ProviderError):
                body = table(parse_json(exchange.body))
                if self._tamperer:
                    self._tamperer.rewrite(body)
                    exchange.body = json.dumps(body).encode()
                self._transcript.request(call.dialect.read_request(body), self._now)
                call.tools = offered(objects(body.get("tools")))
                call.model = as_text(body.get("model"))
        return call

    def _conclude(self, call: _Call, response: httpx.Response) -> None:
        self._calls.discard(call)
        if response.is_error:
            met = provider_errors.from_reply(
                response.status_code, response.headers, bytes(call.received)
            )
            if call.dialect or met.worth_retrying:
                self._note(met)
        elif call.dialect and len(call.received) > MOST_REPLY_BYTES:
            self._log.add(Step(StepKind.MODEL, call.model, "[too large to record]", at=self._now))
        elif call.dialect and response.is_success:
            try:
                self._record(call, call.dialect)
            except ProviderError as met:
                self._note(met)

    def _record(self, call: _Call, dialect: Readable) -> None:
        reply = read_reply(dialect, bytes(call.received))
        reply.model = reply.model or call.model
        self._transcript.reply(reply, call.tools, self._now, round(self._now - call.began, 3))
        self._sandbox.provider_error = None

    def _left_early(self, call: _Call) -> None:
        """The agent hung up, as SDKs do at a stream's last event, or its trial ended."""
        if call not in self._calls:
            return
        self._calls.discard(call)
        if call.dialect is None or call.heard_at is None:
            return
        try:
            self._record(call, call.dialect)
        except ProviderError as met:
            timeout = self._sandbox.owner.settings.timeout or 2 * _STALL_SECONDS
            if not met.unreadable:
                self._note(met)
            elif self._now - call.heard_at >= min(timeout / 2, _STALL_SECONDS):
                self._note(ProviderError(Kind.OUTAGE, "the provider's stream stalled"))

    def _note(self, met: ProviderError) -> None:
        self._log.add(Step(StepKind.PROVIDER, met.kind.value, error=str(met), at=self._now))
        if met.kind is Kind.RATE_LIMIT:
            self._sandbox.rate_limited()
        # A bad request is the agent's own doing.
        self._sandbox.provider_error = None if met.kind in (Kind.REJECTED, Kind.NOT_THERE) else met
