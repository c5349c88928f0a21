"""Asking a model, for the built-in agent and for the judge."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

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
    if settings.provider:
        return settings.provider
    if base := settings.base_url:
        named = "anthropic" in base or base.rstrip("/").endswith("/messages")
        return "anthropic" if named or base == env.get(anthropic.BASE_VARIABLE) else "openai"
    return "anthropic" if (settings.model or "").startswith("claude") else "openai"


class ModelClient:
    def __init__(self, settings: ModelSettings, env: Mapping[str, str], flag: str) -> None:
        """`flag` names the option that gives the address, for errors."""
        env = {**os.environ, **env}
        self.dialect = dialect = anthropic if provider_of(settings, env) == "anthropic" else openai
        base = settings.base_url or env.get(dialect.BASE_VARIABLE)
        if not base:
            raise PassgridError(
                f"the model {settings.model} has no address",
                f"Give {flag}, such as https://api.openai.com/v1 or https://api.anthropic.com.",
            )
        url = checked_url(base, flag)
        path = url.path.rstrip("/").removesuffix(dialect.PATH)
        url = url.copy_with(path=path.removesuffix("/v1") if dialect is anthropic else path)
        self.url, self.settings = join_url(url, dialect.PATH), replace(settings, base_url=base)
        names = [settings.api_key_env] if settings.api_key_env else dialect.KEY_VARIABLES
        variable = next((name for name in names if env.get(name)), settings.api_key_env or "")
        signed = dialect.headers(f"${{{variable}}}" if variable else None, variable)
        self._headers = expand_headers(signed | settings.headers, env)

    async def ask(
        self,
        sandbox: Sandbox,
        system: str,
        messages: list[Any],
        tools: Sequence[ToolSpec] = (),
        schema: dict[str, Any] | None = None,
        seed: int | None = None,
    ) -> Reply:
        seed = sandbox.log.seed if seed is None else seed
        body = self.dialect.request(self.settings, system, messages, tools, seed, schema)
        body = {
            key: value for key, value in (body | self.settings.extra).items() if value is not None
        }
        parse = partial(read_reply, self.dialect)
        return await send(sandbox, self.url, self._headers, body, parse, repeatable=True)
