"""Ask a model, for the built-in agent, the judge and the played user."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

import httpx
from msgspec.structs import replace

from passgrid.core.base.errors import PassgridError
from passgrid.core.base.regexes import lazy_regex
from passgrid.core.input.chat import anthropic, openai
from passgrid.core.input.chat.dialects import DIALECTS, provider_at
from passgrid.core.input.chat.messages import Reply, ToolSpec, as_object, objects_in, without_keys
from passgrid.core.input.chat.openai import REASONING_KEYS
from passgrid.core.input.settings.schema import AgentSettings, ModelSettings
from passgrid.core.running.providers import errors
from passgrid.core.running.providers.access import ProviderAccess
from passgrid.core.running.providers.connections import checked_url, join_url
from passgrid.core.running.providers.errors import ErrorKind, ProviderError
from passgrid.core.running.providers.replies import read_reply
from passgrid.core.running.providers.requests import expand_headers, send

if TYPE_CHECKING:
    from passgrid.core.running.context.cassette import Cassette


# The demo's model answers inside this process. No request is ever sent to this address.
DEMO_ADDRESS = "http://simulated.invalid"
_SCHEMA_FIELDS = ("response_format", "text")  # The prompt describes the reply's shape too.
_OWN_FIELDS = ("seed", "stream_options", "include", *_SCHEMA_FIELDS)
_OTHER_NAME = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
ASKED_FOR_BY = {
    "temperature": "--temperature and --variance",
    "top_p": "--top-p",
    "max_output_tokens": "--max-output-tokens",
    "max_tokens": "--max-output-tokens",
    "max_completion_tokens": "--max-output-tokens",
}
# Errors point at a tool like this. Gemini nests its declarations inside the first.
_PLACE_OF_A_TOOL = lazy_regex(r"\b(?:tools|function_declarations)[.\[](\d{1,4})\b")
Body = dict[str, Any]


def provider_of(settings: ModelSettings, env: Mapping[str, str]) -> str:
    """Return the API to speak, as given, or else as the address or the model's name suggests."""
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
    """Return the address as the provider's SDK takes it, even if the user added the endpoint."""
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
        cassette: Cassette | None = None,
    ) -> Reply:
        """Return the model's reply. `record` gets it, after any paid ones that broke off."""
        body = self.dialect.request(self.settings, system, messages, tools, seed, schema)
        body |= self.settings.extra
        body = {key: value for key, value in body.items() if value is not None}
        request = cassette.request(self._provider, body) if cassette else None

        def read(received: bytes) -> Reply:
            try:
                reply = read_reply(self.dialect, received)
            except ProviderError as error:
                if error.partial_reply and error.partial_reply.usage.tokens:
                    record(error.partial_reply)
                raise
            if cassette and request:
                cassette.keep(request, received, step=len(access.log.steps))
            record(reply)
            return reply

        if cassette and request:
            if played := cassette.play(request):
                return read(played)
            body = cassette.with_fresh_seed(body) or body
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
        """Return the API's own headers, with the key as a `${NAME}` that is yet to be expanded."""
        variable = self.settings.api_key_env
        if not variable:
            variable = next((name for name in self.dialect.KEY_VARIABLES if env.get(name)), "")
        key = f"${{{variable}}}" if variable else None
        return self.dialect.headers(key, variable)


def client_beside(agent: AgentSettings, other: ModelSettings, flag: str) -> ModelClient:
    """Return a client for the judge or the played user, by default at the agent's provider."""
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


class RefusedFields:
    """A provider's errors show which fields of a request it does not take.

    A field that passgrid added of its own accord is left out from then on, and the report says so.
    One that the user asked for is never left out: the campaign stops instead.
    """

    def __init__(self, settings: ModelSettings) -> None:
        self._model = settings.model
        self._extra = settings.extra
        self._known: list[str] = []
        self._has_worked = False

    def known(self) -> list[str]:
        return list(self._known)

    def worked_without(self, refused: list[str]) -> list[str]:
        """Keep to what has worked. Return a sentence for each field that is newly given up."""
        self._has_worked = True
        sentences = []
        for field in refused:
            if field in self._known:
                continue
            self._known.append(field)
            remedy = f"use `{_OTHER_NAME[field]}`" if field in _OTHER_NAME else "leave it out"
            sentences.append(f"`{field}` is refused by {self._model}, so requests {remedy}.")
        return sentences

    def fitted(self, body: Body, refused: list[str]) -> Body:
        """Return the body without these fields. The token limit takes its other name."""
        for field in refused:
            if field in REASONING_KEYS:
                messages = [without_keys(message, field) for message in body["messages"]]
                body = body | {"messages": messages}
            elif field in _OTHER_NAME and field in body:
                body = without_keys(body, field) | {_OTHER_NAME[field]: body[field]}
            else:
                body = without_keys(body, field)
        return body

    def to_do_without(self, error: ProviderError, sent: Body, refused: list[str]) -> str:
        """Return the field to leave out of the next try, or raise if there is none."""
        if error.kind is not ErrorKind.REJECTED:
            raise error
        dispensable = [field for field in self._dispensable_in(sent) if field not in refused]
        for field in dispensable:
            if _is_refused(field, error):
                return field
        if not self._has_worked:  # Or else the trouble is with this one request.
            for field, flag in (ASKED_FOR_BY | dict.fromkeys(self._extra, "--extra")).items():
                if field in sent and _is_refused(field, error):
                    raise errors.unsupported(error, field, flag)
            if tool := _refused_tool(error, sent):
                raise errors.unsupported(error, f"the tool {tool}", "that tool's schema")
        for field in dispensable:
            if field in _SCHEMA_FIELDS:  # Servers reject a schema in any words at all.
                return field
        raise error

    def _dispensable_in(self, sent: Body) -> list[str]:
        fields = [field for field in _OWN_FIELDS if field in sent and field not in self._extra]
        if self._extra.keys().isdisjoint(_OTHER_NAME):
            fields += [field for field in _OTHER_NAME if field in sent]
        messages = objects_in(sent.get("messages"))
        return fields + [key for key in REASONING_KEYS if any(key in each for each in messages)]


def _refused_tool(error: ProviderError, sent: Body) -> str:
    """Return the name of the tool that the error points at by number, or "" if there is none."""
    places = _PLACE_OF_A_TOOL.findall(f"{error.error_body.parameter} {error.error_body.words}")
    tools = objects_in(sent.get("tools"))
    if not places or int(places[-1]) >= len(tools):
        return ""
    tool = tools[int(places[-1])]
    return str((as_object(tool.get("function")) or tool).get("name", ""))


def _is_refused(field: str, error: ProviderError) -> bool:
    if not error.error_body.names(field):
        return False
    if field in (*_OWN_FIELDS, "temperature", "top_p"):
        return True
    # Errors name the others for other reasons too: a limit is too high, or reasoning is missing.
    return error.error_body.says(errors.NOT_TAKEN)
