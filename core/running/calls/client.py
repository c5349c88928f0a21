"""Asking a model, for the built-in agent and for the judge."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import httpx
from msgspec.structs import replace

from passgrid.core.base.errors import PassgridError
from passgrid.core.input.chat import anthropic, openai
from passgrid.core.input.chat.messages import Reply, ToolSpec
from passgrid.core.input.settings.schema import ModelSettings
from passgrid.core.running.calls.replies import read_reply
from passgrid.core.running.calls.requests import expand_headers, send
from passgrid.core.running.net.connections import checked_url, join_url
from passgrid.core.running.sandbox import Sandbox


def provider_of(settings: ModelSettings, env: Mapping[str, str]) -> str:
    """The API to speak: as given, or else as the address or the model's name suggests."""
    if settings.provider:
        return settings.provider
    base = settings.base_url
    if base:
        is_anthropic = (
            "anthropic" in base
            or base.rstrip("/").endswith("/messages")
            or base == env.get(anthropic.BASE_VARIABLE)
        )
    else:
        is_anthropic = (settings.model or "").startswith("claude")
    return "anthropic" if is_anthropic else "openai"


class ModelClient:
    def __init__(self, settings: ModelSettings, env: Mapping[str, str], flag: str) -> None:
        """`flag` names the option that gives the address, for errors."""
        env = {**os.environ, **env}
        self.dialect = anthropic if provider_of(settings, env) == "anthropic" else openai
        base = settings.base_url or env.get(self.dialect.BASE_VARIABLE)
        if not base:
            raise PassgridError(
                f"the model {settings.model} has no address",
                f"Give {flag}, such as https://api.openai.com/v1 or https://api.anthropic.com.",
            )
        self.settings = replace(settings, base_url=base)
        self.url = self._endpoint(checked_url(base, flag))
        self._headers = expand_headers(self._key_headers(env) | settings.headers, env)

    async def ask(
        self,
        sandbox: Sandbox,
        system: str,
        messages: list[Any],
        seed: int,
        *,
        tools: Sequence[ToolSpec] = (),
        schema: dict[str, Any] | None = None,
    ) -> Reply:
        body = self.dialect.request(self.settings, system, messages, tools, seed, schema)
        body |= self.settings.extra
        body = {key: value for key, value in body.items() if value is not None}
        parse = partial(read_reply, self.dialect)
        return await send(sandbox, self.url, self._headers, body, parse, repeatable=True)

    def _endpoint(self, base: httpx.URL) -> httpx.URL:
        """Users give the base with or without the path of the API itself."""
        path = base.path.rstrip("/").removesuffix(self.dialect.PATH)
        if self.dialect is anthropic:
            path = path.removesuffix("/v1")
        return join_url(base.copy_with(path=path), self.dialect.PATH)

    def _key_headers(self, env: Mapping[str, str]) -> dict[str, str]:
        """The API's own headers, with the key as a `${NAME}` that is yet to be expanded."""
        variable = self.settings.api_key_env
        if not variable:
            variable = next((name for name in self.dialect.KEY_VARIABLES if env.get(name)), "")
        key = f"${{{variable}}}" if variable else None
        headers: dict[str, str] = self.dialect.headers(key, variable)
        return headers
