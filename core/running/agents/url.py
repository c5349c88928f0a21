"""Call an agent behind any JSON endpoint."""

from __future__ import annotations

import json
from typing import Any
from urllib.parse import quote

import httpx
from msgspec.structs import replace

from passgrid.core.input import placeholders
from passgrid.core.input.chat.messages import objects_in
from passgrid.core.input.settings.schema import AgentSettings, Settings
from passgrid.core.records.steps import usage_from
from passgrid.core.records.values import as_text
from passgrid.core.running import verdicts
from passgrid.core.running.agents.base import Agent, Provided
from passgrid.core.running.agents.json_paths import (
    NotFound,
    json_path,
    note_missing_cost,
    record_cost,
)
from passgrid.core.running.context.messages import Verdict
from passgrid.core.running.providers.connections import checked_url
from passgrid.core.running.providers.errors import ProviderError
from passgrid.core.running.providers.requests import expand_headers, parse_json, send
from passgrid.core.running.sandbox.sandbox import Sandbox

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


class UrlAgent(Agent):
    def __init__(self, agent: AgentSettings, settings: Settings, provided: Provided) -> None:
        self._settings = agent
        self._address = agent.url or ""
        self._url = checked_url(self._address, "--url")
        self._headers = expand_headers(agent.headers, agent.env)
        self._body = {"input": "{input}"} if agent.body is None else agent.body
        self._answer_path = json_path("--answer-path", agent.answer_path)
        self._cost_path = json_path("--cost-path", agent.cost_path)
        self.label = f"POST {self._address}"
        self.fields = placeholders.names_in(
            [self._address, json.dumps(self._body, ensure_ascii=False)]
        )

    async def run(self, sandbox: Sandbox) -> Verdict | None:
        log = sandbox.log
        body = self._body
        if log.conversation and self._settings.body is None:
            body = body | {"messages": "{messages}", "conversation_id": "{conversation_id}"}
        reply = await send(
            sandbox.providers,
            self._url_for(sandbox),
            self._headers,
            _filled(body, sandbox),
            self._read,
            repeatable=self._settings.idempotent,
            to_the_agent=True,
        )
        self._take_steps_and_usage(reply, sandbox)
        try:
            log.answer = as_text(self._answer_in(reply))
        except NotFound as problem:
            log.answer = as_text(reply)  # The user can then see where the answer is.
            return verdicts.of_missing_answer(str(problem))
        return None

    def _take_steps_and_usage(self, reply: Any, sandbox: Sandbox) -> None:
        log = sandbox.log
        if isinstance(reply, dict):
            for step in objects_in(reply.get("steps")):
                log.report(step)
            usage = usage_from(reply)
            if self._cost_path:
                usage = replace(usage, cost=None)  # The reply's `cost` is then something else.
            log.usage = log.usage.unless_in(usage)
        if self._cost_path:
            try:
                record_cost(sandbox, self._cost_path.find(reply))
            except NotFound as problem:
                note_missing_cost(sandbox, str(problem))

    def _answer_in(self, reply: Any) -> Any:
        if self._answer_path:
            return self._answer_path.find(reply)
        if isinstance(reply, dict):
            return next((reply[key] for key in _USUAL_ANSWER_KEYS if key in reply), reply)
        return reply

    def _url_for(self, sandbox: Sandbox) -> httpx.URL:
        def escaped(name: str) -> str | None:
            value = sandbox.lookup(name)
            if value is None:
                return None
            # Dots are escaped too, so that an id of ".." stays one piece of the path.
            return quote(value, safe="").replace(".", "%2E")

        if "{" not in self._address:
            return self._url
        return httpx.URL(placeholders.fill(self._address, escaped))

    def _read(self, received: bytes) -> Any:
        """Return the reply's JSON, or its text if plain text will do."""
        try:
            return parse_json(received)
        except ProviderError:
            looks_structured = received.lstrip()[:1] in (b"{", b"[", b"<")
            needs_json = self._answer_path and self._answer_path.keys
            if needs_json or looks_structured:
                raise
            return received.decode(errors="replace")


AGENT = UrlAgent


def _filled(template: Any, sandbox: Sandbox) -> Any:
    """Fill the placeholders in parsed JSON, where a value cannot break out of its string.

    A string that is only a placeholder takes the value's own type.
    """
    if isinstance(template, dict):
        return {key: _filled(value, sandbox) for key, value in template.items()}
    if isinstance(template, list):
        return [_filled(value, sandbox) for value in template]
    if not isinstance(template, str):
        return template
    if template in ("{seed}", "{attempt}"):
        return getattr(sandbox.log, template[1:-1])
    if placeholders.names_in([template]) == [template[1:-1]]:
        value = sandbox.value_of(template[1:-1])
        if value is not None:
            return value
    return placeholders.fill(template, sandbox.lookup)
