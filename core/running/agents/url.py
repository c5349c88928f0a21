"""An agent behind any JSON endpoint."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx

from passgrid.core.base.text import listing
from passgrid.core.input import placeholders
from passgrid.core.input.chat.messages import objects
from passgrid.core.input.settings.schema import AgentSettings
from passgrid.core.input.tasks import field_of
from passgrid.core.running.calls.requests import expand_headers, parse_json, send
from passgrid.core.running.net import provider_errors
from passgrid.core.running.net.connections import checked_url
from passgrid.core.running.net.provider_errors import Kind, ProviderError
from passgrid.core.running.sandbox import Sandbox
from passgrid.core.running.trial.log import Verdict, failed
from passgrid.core.vocabulary.steps import usage_from
from passgrid.core.vocabulary.values import as_text

_USUAL_ANSWER_KEYS = (
    "answer",
    "output",
    "response",
    "result",
    "reply",
    "text",
    "content",
    "message",
)


class UrlAgent:
    reads_any_field = False
    judges_itself = False

    def __init__(self, settings: AgentSettings) -> None:
        self._settings, self._address = settings, settings.url or ""
        self._url = checked_url(self._address, "--url")
        self._headers = expand_headers(settings.headers, settings.env)
        self._body = {"input": "{input}"} if settings.body is None else settings.body
        self._path = re.findall(r"[^$.\[\]/'\"]+", settings.answer_path or "")
        self.label = f"POST {self._address}"
        self.scripts: list[Path] = []
        self.fields = placeholders.names_in(
            [self._address, json.dumps(self._body, ensure_ascii=False)]
        )

    async def run(self, sandbox: Sandbox) -> Verdict | None:
        def in_url(name: str) -> str | None:
            # Dots are escaped too, so that an id of ".." stays one piece of the path.
            return (
                None
                if (value := sandbox.lookup(name)) is None
                else quote(value, safe="").replace(".", "%2E")
            )

        url = (
            httpx.URL(placeholders.fill(self._address, in_url))
            if "{" in self._address
            else self._url
        )
        body, log = _filled(self._body, sandbox), sandbox.log
        try:
            reply, log.answer = await send(
                sandbox,
                url,
                self._headers,
                body,
                self._read,
                repeatable=self._settings.idempotent,
            )
        except ProviderError as met:
            if met.kind is Kind.REJECTED:
                sandbox.provider_error = None  # The agent itself said no.
                return failed("crash", str(met), crash=str(met))
            raise
        if isinstance(reply, dict):
            for step in objects(reply.get("steps")):
                log.report(step)
            log.usage = log.usage.unless_in(usage_from(reply))
        return None

    def _read(self, received: bytes) -> tuple[Any, str]:
        try:
            found = reply = parse_json(received)
        except ProviderError:
            if self._path or received.lstrip()[:1] in (b"{", b"[", b"<"):
                raise
            return None, received.decode(errors="replace")
        for key in self._path:
            if (
                isinstance(found, list)
                and re.fullmatch(r"-?\d{1,9}", key)
                and -len(found) <= int(key) < len(found)
            ):
                found = found[int(key)]
            elif isinstance(found, dict) and key in found:
                found = found[key]
            else:
                there = f"; there is {listing(found)}" if isinstance(found, dict) else ""
                missing = provider_errors.malformed(f"--answer-path finds no '{key}'{there}")
                missing.worth_retrying = False
                raise missing
        if self._settings.answer_path is None and isinstance(found, dict):
            found = next((found[key] for key in _USUAL_ANSWER_KEYS if key in found), found)
        return reply, as_text(found)


def _filled(template: Any, sandbox: Sandbox) -> Any:
    """Values go into parsed JSON, so they cannot break out. A lone placeholder keeps its type."""
    if isinstance(template, dict):
        return {key: _filled(value, sandbox) for key, value in template.items()}
    if isinstance(template, list):
        return [_filled(value, sandbox) for value in template]
    if not isinstance(template, str):
        return template
    if template in ("{seed}", "{attempt}"):
        return getattr(sandbox.log, template[1:-1])
    if placeholders.names_in([template]) == [template[1:-1]]:
        value = field_of(sandbox.log.task, template[1:-1])
        if value is not None:
            return value
    return placeholders.fill(template, sandbox.lookup)
