"""An agent that speaks A2A, 1.0 or 0.3, as its card says."""

from __future__ import annotations

import contextlib
import uuid
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import anyio
import httpx

from passgrid.core.base.errors import NoVerdict
from passgrid.core.input import placeholders
from passgrid.core.input.chat.messages import objects, table
from passgrid.core.input.settings.schema import AgentSettings
from passgrid.core.running.calls.requests import expand_headers, parse_json, send
from passgrid.core.running.net import provider_errors
from passgrid.core.running.net.connections import checked_url, join_url
from passgrid.core.running.net.provider_errors import Kind, ProviderError
from passgrid.core.running.sandbox import Sandbox
from passgrid.core.running.trial.log import Verdict, failed
from passgrid.core.vocabulary.values import as_text

_CARD_PATHS = ("/.well-known/agent-card.json", "/.well-known/agent.json")
# For each operation: the method in 1.0, the method in 0.3, and the REST route.
_OPERATIONS = {
    "send": ("SendMessage", "message/send", "/message:send"),
    "get": ("GetTask", "tasks/get", "/tasks/{}"),
    "cancel": ("CancelTask", "tasks/cancel", "/tasks/{}:cancel"),
}
_WRONG_PROTOCOL = (-32600, -32601, -32004, -32005, -32008, -32009)
_UNDER_WAY = ("submitted", "working", "unspecified", "unknown")
_CANCEL_SECONDS = 3.0


class _Endpoint(NamedTuple):
    url: httpx.URL
    old: bool  # Speaks 0.3.
    rest: bool
    tenant: str


class A2AAgent:
    reads_any_field = False
    judges_itself = False

    def __init__(self, settings: AgentSettings) -> None:
        self._named = checked_url(settings.a2a or "", "--a2a")
        self._headers = expand_headers(settings.headers, settings.env)
        self._endpoint: _Endpoint | None = None
        self.label = f"A2A {settings.a2a}"
        self.scripts: list[Path] = []
        self.fields = placeholders.names_in([settings.prompt])

    async def run(self, sandbox: Sandbox) -> Verdict | None:
        self._endpoint = endpoint = self._endpoint or await self._discover(sandbox)
        text = sandbox.log.task.input
        message = {"messageId": str(uuid.uuid4()), "contextId": str(uuid.uuid4())}
        if endpoint.old:
            extra = {"kind": "message", "role": "user", "parts": [{"kind": "text", "text": text}]}
        else:
            extra = {"role": "ROLE_USER", "parts": [{"text": text}]}
        # Not waiting gives the task's id at once, and only with that can it be cancelled.
        at_once = {"blocking": False} if endpoint.old else {"returnImmediately": True}
        sent = await self._call(
            sandbox, "send", {"message": message | extra, "configuration": at_once}
        )
        task = table(sent.get("task") or sent.get("message")) or sent
        if "parts" in task:
            sandbox.log.answer = _text(task)
            sandbox.log.report({"role": "agent", "text": sandbox.log.answer})
            return None
        if not task.get("id"):
            raise provider_errors.malformed("it holds neither a task nor a message")
        return _conclude(await self._follow(sandbox, task), sandbox)

    async def _follow(self, sandbox: Sandbox, task: dict[str, Any]) -> dict[str, Any]:
        named, pause = {"id": task["id"]}, 0.05
        heard: set[str] = set()
        try:
            while True:
                _note_messages(task, heard, sandbox)
                if _state(task) not in _UNDER_WAY:
                    return task
                await anyio.sleep(pause)
                pause = min(pause * 1.5, 1.0)
                task = await self._call(sandbox, "get", named)
        finally:
            if _state(task) in (*_UNDER_WAY, "input_required"):
                unresolved = sandbox.provider_error
                with (
                    anyio.move_on_after(_CANCEL_SECONDS, shield=True),
                    contextlib.suppress(NoVerdict),
                ):
                    await self._call(sandbox, "cancel", named)
                sandbox.provider_error = unresolved

    async def _call(
        self, sandbox: Sandbox, operation: str, params: dict[str, Any]
    ) -> dict[str, Any]:
        assert self._endpoint
        url, old, rest, tenant = self._endpoint
        method, old_method, route = _OPERATIONS[operation]
        headers = self._headers | ({} if old else {"a2a-version": "1.0"})
        params = params | ({"tenant": tenant} if tenant else {})
        payload: Any = {
            "jsonrpc": "2.0",
            "id": 1,
            "method": old_method if old else method,
            "params": params,
        }
        if rest:
            path = f"/{quote(tenant)}" * bool(tenant) + route.format(
                quote(str(params.get("id")), safe="")
            )
            url, payload = join_url(url, path), None if operation == "get" else params
        return await send(
            sandbox,
            url,
            headers,
            payload,
            _read_object if rest else _read_result,
            repeatable=operation == "get",
            method="GET" if payload is None else "POST",
        )

    async def _discover(self, sandbox: Sandbox) -> _Endpoint:
        named = self._named
        places = (
            [named]
            if named.path.endswith(".json")
            else [join_url(named, path) for path in _CARD_PATHS]
        )
        for place in places:
            try:
                card = await send(
                    sandbox,
                    place,
                    self._headers,
                    None,
                    _read_object,
                    repeatable=True,
                    method="GET",
                )
            except ProviderError as met:
                if met.kind is not Kind.NOT_THERE:
                    raise
            else:
                return self._choose(card, sandbox)
        raise ProviderError(Kind.NOT_THERE, f"there is no agent card at {places[0]}")

    def _choose(self, card: dict[str, Any], sandbox: Sandbox) -> _Endpoint:
        offered = objects(card.get("supportedInterfaces")) or [
            {
                "url": each.get("url"),
                "protocolBinding": each.get(key, "JSONRPC"),
                "protocolVersion": "0.3",
            }
            for each, key in [
                (card, "preferredTransport"),
                *((i, "transport") for i in objects(card.get("additionalInterfaces"))),
            ]
        ]
        for old, binding in ((False, "JSONRPC"), (False, "HTTP+JSON"), (True, "JSONRPC")):
            for each in offered:
                is_old = as_text(each.get("protocolVersion")).startswith("0.")
                if (is_old, each.get("protocolBinding")) == (old, binding) and each.get("url"):
                    url = self._on_named_host(as_text(each["url"]), sandbox)
                    return _Endpoint(url, old, binding != "JSONRPC", as_text(each.get("tenant")))
        raise ProviderError(Kind.NOT_THERE, "the agent card offers neither JSON-RPC nor HTTP+JSON")

    def _on_named_host(self, written: str, sandbox: Sandbox) -> httpx.URL:
        """A card must not send the tasks and the headers to a host that the user did not name."""
        named = self._named
        try:
            url = named.join(written)
        except httpx.InvalidURL:
            raise ProviderError(
                Kind.NOT_THERE, "the address in the agent card is not valid"
            ) from None
        if (url.scheme, url.host) == (named.scheme, named.host):
            return url
        sandbox.notice(f"The agent card points at {url.host}; {named.host} was used instead.")
        return named.copy_with(raw_path=url.raw_path)


def _read_object(received: bytes) -> dict[str, Any]:
    if not isinstance(body := parse_json(received), dict):
        raise provider_errors.malformed("it is not a JSON object")
    return body


def _read_result(received: bytes) -> dict[str, Any]:
    body = _read_object(received)
    if error := table(body.get("error")):
        kind = Kind.NOT_THERE if error.get("code") in _WRONG_PROTOCOL else Kind.OUTAGE
        raise ProviderError(kind, f"A2A error {error.get('code')}: {error.get('message')}")
    return table(body.get("result"))


def _state(task: dict[str, Any]) -> str:
    state = as_text(table(task.get("status")).get("state")) or "unknown"
    return state.lower().removeprefix("task_state_").replace("-", "_")


def _text(holder: dict[str, Any]) -> str:
    parts = objects(holder.get("parts"))
    return "".join(as_text(part.get("text", part.get("data", "[file]"))) for part in parts)


def _agent_messages(task: dict[str, Any]) -> list[dict[str, Any]]:
    said = [*objects(task.get("history")), table(table(task.get("status")).get("message"))]
    return [message for message in said if "agent" in as_text(message.get("role")).lower()]


def _note_messages(task: dict[str, Any], heard: set[str], sandbox: Sandbox) -> None:
    for message in _agent_messages(task):
        if (key := as_text(message.get("messageId")) or _text(message)) not in heard:
            heard.add(key)
            sandbox.log.report({"role": "agent", "text": _text(message)})


def _conclude(task: dict[str, Any], sandbox: Sandbox) -> Verdict | None:
    state, said = _state(task), "".join(map(_text, _agent_messages(task)[-1:]))
    sandbox.log.answer = "\n".join(map(_text, objects(task.get("artifacts")))) or said
    if state == "completed":
        return None
    reason = f"the task ended as {state.replace('_', ' ')}" + (f": {said}" if said else "")
    if state in ("auth_required", "canceled"):
        raise ProviderError(Kind.HOPELESS if state == "auth_required" else Kind.OUTAGE, reason)
    return failed("asked for input" if state == "input_required" else "gave up", reason)
