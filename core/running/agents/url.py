"""An agent behind any JSON endpoint."""

from __future__ import annotations

import json
import re
from typing import Any
from urllib.parse import quote

import httpx

from passgrid.core.base.text import listing
from passgrid.core.input import placeholders
from passgrid.core.input.chat.messages import objects
from passgrid.core.input.settings.schema import AgentSettings, Settings
from passgrid.core.input.tasks import field_of
from passgrid.core.running.agents.base import Agent, Provided
from passgrid.core.running.calls.requests import expand_headers, parse_json, send
from passgrid.core.running.net import provider_errors
from passgrid.core.running.net.connections import checked_url
from passgrid.core.running.net.provider_errors import Kind, ProviderError
from passgrid.core.running.sandbox import Sandbox
from passgrid.core.running.trial.verdict import Verdict, failed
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


class UrlAgent(Agent):
    def __init__(self, agent: AgentSettings, settings: Settings, provided: Provided) -> None:
        self._settings = agent
        self._address = agent.url or ""
        self._url = checked_url(self._address, "--url")
        self._headers = expand_headers(agent.headers, agent.env)
        self._body = {"input": "{input}"} if agent.body is None else agent.body
        self._answer_keys = re.findall(r"[^$.\[\]/'\"]+", agent.answer_path or "")
        self.label = f"POST {self._address}"
        self.fields = placeholders.names_in(
            [self._address, json.dumps(self._body, ensure_ascii=False)]
        )

    async def run(self, sandbox: Sandbox) -> Verdict | None:
        log = sandbox.log
        try:
            reply, log.answer = await send(
                sandbox,
                self._url_for(sandbox),
                self._headers,
                _filled(self._body, sandbox),
                self._read,
                repeatable=self._settings.idempotent,
            )
        except ProviderError as error:
            if error.kind is not Kind.REJECTED:
                raise
            sandbox.provider_error = None  # It is the agent itself that refused.
            return failed("crash", str(error), crash=str(error))
        if isinstance(reply, dict):
            for step in objects(reply.get("steps")):
                log.report(step)
            log.usage = log.usage.unless_in(usage_from(reply))
        return None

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

    def _read(self, received: bytes) -> tuple[Any, str]:
        """The reply's JSON, if it has any, and the answer."""
        try:
            reply = parse_json(received)
        except ProviderError:
            looks_structured = received.lstrip()[:1] in (b"{", b"[", b"<")
            if self._answer_keys or looks_structured:
                raise
            return None, received.decode(errors="replace")
        answer = reply
        for key in self._answer_keys:
            answer = _item(answer, key)
        if self._settings.answer_path is None and isinstance(reply, dict):
            answer = next((reply[key] for key in _USUAL_ANSWER_KEYS if key in reply), reply)
        return reply, as_text(answer)


AGENT = UrlAgent


def _item(holder: Any, key: str) -> Any:
    """Take one step along `--answer-path`."""
    if isinstance(holder, dict) and key in holder:
        return holder[key]
    is_index = isinstance(holder, list) and re.fullmatch(r"-?\d{1,9}", key)
    if is_index and -len(holder) <= int(key) < len(holder):
        return holder[int(key)]
    problem = f"--answer-path finds no '{key}'"
    if isinstance(holder, dict):
        problem += f"; there is {listing(holder)}"
    raise provider_errors.malformed(problem, worth_retrying=False)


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
        value = field_of(sandbox.log.task, template[1:-1])
        if value is not None:
            return value
    return placeholders.fill(template, sandbox.lookup)
