"""Asking a model, for the built-in agent and for the judge."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

import httpx
from msgspec.structs import replace

from passgrid.core.base.errors import PassgridError
from passgrid.core.input.chat import anthropic, openai
from passgrid.core.input.chat.dialects import DIALECTS, provider_at
from passgrid.core.input.chat.messages import Reply, ToolSpec
from passgrid.core.input.settings.schema import AgentSettings, ModelSettings
from passgrid.core.running.calls.refused_fields import RefusedFields
from passgrid.core.running.calls.replies import read_reply
from passgrid.core.running.calls.requests import expand_headers, send
from passgrid.core.running.net.access import ProviderAccess
from passgrid.core.running.net.connections import checked_url, join_url
from passgrid.core.running.net.provider_errors import ProviderError

if TYPE_CHECKING:
    from passgrid.core.running.tape.deck import Deck

# The demo's model answers inside this process. No request is ever sent to this address.
DEMO_ADDRESS = "http://simulated.invalid"


def provider_of(settings: ModelSettings, env: Mapping[str, str]) -> str:
    """The API to speak: as given, or else as the address or the model's name suggests."""
    if settings.provider:
        return settings.provider
    base = settings.base_url
    if not base and (settings.model or "").startswith("claude"):
        return "anthropic"
    address = base or env.get(openai.BASE_VARIABLE, "")
    if named := provider_at(address.partition("?")[0]):
        return named
    if base and ("anthropic" in base or base == env.get(anthropic.BASE_VARIABLE)):
        return "anthropic"
    return "openai"


def address_of(settings: ModelSettings, env: Mapping[str, str]) -> str | None:
    env = {**os.environ, **env}
    return settings.base_url or env.get(DIALECTS[provider_of(settings, env)].BASE_VARIABLE)


def base_of(url: httpx.URL, provider: str) -> httpx.URL:
    """The address as the provider's SDK takes it. Users give it with or without the endpoint."""
    path = url.path.rstrip("/")
    if named := provider_at(path):
        path = path.removesuffix(DIALECTS[named].PATH)
    if provider == "anthropic":  # Its SDK adds this itself.
        path = path.removesuffix("/v1")
    return url.copy_with(path=path)


class ModelClient:
    def __init__(self, settings: ModelSettings, env: Mapping[str, str], flag: str) -> None:
        """`flag` names the option that gives the address, for errors."""
        env = {**os.environ, **env}
        provider = provider_of(settings, env)
        self.dialect = DIALECTS[provider]
        address = address_of(settings, env)
        if not address:
            raise PassgridError(
                f"the model {settings.model} has no address",
                f"Give {flag}, such as https://api.openai.com/v1 or https://api.anthropic.com.",
            )
        self.settings = replace(settings, base_url=address)
        self._provider = provider
        self._simulation: Callable[[dict[str, Any]], Awaitable[bytes]] | None = None
        if address == DEMO_ADDRESS:
            self._simulation = partial(import_module("passgrid.core.demo.model").reply_to, env=env)
        version = "/v1" if provider == "anthropic" else ""
        base = base_of(checked_url(address, flag), provider)
        self.url = join_url(base, version + self.dialect.PATH)
        self._headers = expand_headers(self._key_headers(env) | settings.headers, env)
        self._refused_fields = RefusedFields(settings)

    async def ask(
        self,
        access: ProviderAccess,
        system: str,
        messages: list[Any],
        seed: int,
        *,
        record: Callable[[Reply], None],
        tools: Sequence[ToolSpec] = (),
        schema: dict[str, Any] | None = None,
        deck: Deck | None = None,
    ) -> Reply:
        """`record` gets the reply, and before it any that broke off and were paid for."""
        body = self.dialect.request(self.settings, system, messages, tools, seed, schema)
        body |= self.settings.extra
        body = {key: value for key, value in body.items() if value is not None}
        request = deck.request(self._provider, body) if deck else None

        def read(received: bytes) -> Reply:
            try:
                reply = read_reply(self.dialect, received)
            except ProviderError as error:
                if error.partial_reply and error.partial_reply.usage.tokens:
                    record(error.partial_reply)
                raise
            if deck and request:
                deck.keep(request, received, step=len(access.log.steps))
            record(reply)
            return reply

        if deck and request:
            if played := deck.play(request):
                return read(played)
            body = deck.with_fresh_seed(body) or body
        if self._simulation:
            await access.wait_for_the_pace()
            return read(await self._simulation(body))
        return await self._send(access, body, read)

    async def _send(
        self, access: ProviderAccess, body: dict[str, Any], read: Callable[[bytes], Reply]
    ) -> Reply:
        """Send the request, and again without each field of passgrid's own that is refused."""
        fields = self._refused_fields
        refused = fields.known()
        while True:
            sent = fields.fitted(body, refused)
            try:
                reply = await send(access, self.url, self._headers, sent, read, repeatable=True)
            except ProviderError as error:
                refused.append(fields.to_do_without(error, sent, refused))
                continue
            for sentence in fields.worked_without(refused):
                access.notice(sentence)
            return reply

    def _key_headers(self, env: Mapping[str, str]) -> dict[str, str]:
        """The API's own headers, with the key as a `${NAME}` that is yet to be expanded."""
        variable = self.settings.api_key_env
        if not variable:
            variable = next((name for name in self.dialect.KEY_VARIABLES if env.get(name)), "")
        key = f"${{{variable}}}" if variable else None
        return self.dialect.headers(key, variable)


def client_beside(agent: AgentSettings, other: ModelSettings, flag: str) -> ModelClient:
    """For the judge or the user's model. Without an address, it is at the agent's provider."""
    if not other.base_url and agent.model:
        other = replace(
            other,
            base_url=agent.base_url,
            provider=other.provider or agent.provider,
            api_key_env=other.api_key_env or agent.api_key_env,
        )
    env = {}
    # The agent's headers may hold its key, so they go to no other address.
    shares_address = agent.model and address_of(other, {}) == address_of(agent, agent.env)
    has_own_key = other.api_key_env not in (None, agent.api_key_env)
    if shares_address and agent.headers and not has_own_key:
        other = replace(other, headers=agent.headers | other.headers)
        env = agent.env
    return ModelClient(other, env, flag)
