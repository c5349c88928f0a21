"""Call an agent that speaks A2A, in version 1.0 or 0.3, as its agent card says."""

from __future__ import annotations

import contextlib
import uuid
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import quote

import anyio
import httpx

from passgrid.core.base.errors import NoVerdict
from passgrid.core.input import placeholders
from passgrid.core.input.chat.messages import as_object, objects_in
from passgrid.core.input.settings.schema import AgentSettings, Settings
from passgrid.core.records.values import as_text
from passgrid.core.running import verdicts
from passgrid.core.running.agents.base import Agent, Provided
from passgrid.core.running.context.messages import Verdict, failed
from passgrid.core.running.providers import errors
from passgrid.core.running.providers.connections import checked_url, join_url
from passgrid.core.running.providers.errors import ErrorKind, ProviderError
from passgrid.core.running.providers.requests import expand_headers, parse_json, send
from passgrid.core.running.sandbox.sandbox import Sandbox

_CARD_PATHS = ("/.well-known/agent-card.json", "/.well-known/agent.json")


class _Operation(NamedTuple):
    method: str
    old_method: str  # This is the method's name in version 0.3.
    rest_route: str


_SEND = _Operation("SendMessage", "message/send", "/message:send")
_GET = _Operation("GetTask", "tasks/get", "/tasks/{}")
_CANCEL = _Operation("CancelTask", "tasks/cancel", "/tasks/{}:cancel")
# These JSON-RPC errors mean that the server does not speak this protocol.
_WRONG_PROTOCOL = (-32600, -32601, -32004, -32005, -32008, -32009)
_UNDER_WAY = ("submitted", "working", "unspecified", "unknown")
_CANCEL_SECONDS = 3.0
_LONGEST_PAUSE = 1.0
_ADK_WORK = ("function_call", "function_response", "executable_code", "code_execution_result")


class _Endpoint(NamedTuple):
    url: httpx.URL
    is_old: bool  # The endpoint speaks version 0.3.
    is_rest: bool
    tenant: str


@dataclass
class _Thread:
    """A thread holds what carries over from one turn to the next."""

    # These identify the context and a waiting task.
    ids: dict[str, str] = field(default_factory=dict)
    question: dict[str, Any] | None = None  # A task last asked for input with this status.
    recorded: set[str] = field(default_factory=set)


class A2AAgent(Agent):
    reports_usage = False

    def __init__(self, agent: AgentSettings, settings: Settings, provided: Provided) -> None:
        self._named = checked_url(agent.a2a or "", "--a2a")
        self._headers = expand_headers(agent.headers, agent.env)
        self._endpoint: _Endpoint | None = None
        self.label = f"A2A {agent.a2a}"
        self.fields = placeholders.names_in([agent.prompt])

    async def run(self, sandbox: Sandbox) -> Verdict | None:
        if self._endpoint is None:
            self._endpoint = await self._discover(sandbox)
        log = sandbox.log
        if sandbox.agent_memory is None:
            sandbox.agent_memory = _Thread()
            sandbox.on_close.append(partial(self._cancel_waiting_task, sandbox))
        thread: _Thread = sandbox.agent_memory
        params = _send_params(log.task.input, self._endpoint)
        params["message"] |= thread.ids
        reply = await self._call(sandbox, _SEND, params)
        task = as_object(reply.get("task") or reply.get("message")) or reply
        thread.ids = {"contextId": task["contextId"]} if task.get("contextId") else {}
        if "parts" in task:  # It answered with a message, and made no task.
            log.answer = _text(task)
            log.report({"role": "agent", "text": log.answer})
            return None
        if not task.get("id"):
            reason = "its reply holds neither a task nor a message"
            return verdicts.of_missing_answer(reason)
        task = await self._follow(sandbox, task, thread)
        if _state(task) == "input_required":
            thread.ids["taskId"] = task["id"]
            thread.question = as_object(task.get("status"))
        return _conclude(task, sandbox)

    async def _cancel_waiting_task(self, sandbox: Sandbox) -> None:
        if task_id := sandbox.agent_memory.ids.get("taskId"):
            await self._cancel(sandbox, {"id": task_id})

    async def _follow(
        self, sandbox: Sandbox, task: dict[str, Any], thread: _Thread
    ) -> dict[str, Any]:
        """Poll the task until it is over or needs the user, and return it as it then is."""
        params = {"id": task["id"]}
        pause = 0.05
        try:
            while True:
                _record_new_messages(task, thread.recorded, sandbox)
                # A task that has just had its answer may still show the question for a moment.
                is_stale = task.get("status") == thread.question and pause < _LONGEST_PAUSE
                if _state(task) not in _UNDER_WAY and not is_stale:
                    return task
                await anyio.sleep(pause)
                pause = min(pause * 1.5, _LONGEST_PAUSE)
                task = await self._look_up(sandbox, params)
        finally:
            if _state(task) in _UNDER_WAY:
                await self._cancel(sandbox, params)

    async def _look_up(self, sandbox: Sandbox, params: dict[str, Any]) -> dict[str, Any]:
        try:
            return await self._call(sandbox, _GET, params)
        except ProviderError as error:
            if error.kind is not ErrorKind.NOT_THERE:
                raise
            # The address has just worked, so it is this one task that the agent does not know.
            sandbox.providers.error = ProviderError(
                ErrorKind.OUTAGE, f"the agent lost its task, {error}"
            )
            raise sandbox.providers.error from None

    async def _cancel(self, sandbox: Sandbox, params: dict[str, Any]) -> None:
        """Ask the agent to cancel a task. A failure to do so does not affect the verdict."""
        provider_error = sandbox.providers.error
        with anyio.move_on_after(_CANCEL_SECONDS, shield=True), contextlib.suppress(NoVerdict):
            await self._call(sandbox, _CANCEL, params)
        sandbox.providers.error = provider_error

    async def _call(
        self, sandbox: Sandbox, operation: _Operation, params: dict[str, Any]
    ) -> dict[str, Any]:
        endpoint = self._endpoint
        assert endpoint
        headers = dict(self._headers)
        if not endpoint.is_old:
            headers["a2a-version"] = "1.0"
        if endpoint.tenant:
            params = params | {"tenant": endpoint.tenant}
        only_reads = operation is _GET
        is_paced = operation is _SEND
        ask = partial(
            send, sandbox.providers, repeatable=only_reads, is_paced=is_paced, to_the_agent=True
        )

        if not endpoint.is_rest:
            method = operation.old_method if endpoint.is_old else operation.method
            payload = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            return await ask(endpoint.url, headers, payload, _read_result)
        path = operation.rest_route.format(quote(str(params.get("id")), safe=""))
        if endpoint.tenant:
            path = f"/{quote(endpoint.tenant)}{path}"
        url = join_url(endpoint.url, path)
        if only_reads:
            return await ask(url, headers, None, _read_object, method="GET")
        return await ask(url, headers, params, _read_object)

    async def _discover(self, sandbox: Sandbox) -> _Endpoint:
        places = [join_url(self._named, path) for path in _CARD_PATHS]
        if self._named.path.endswith(".json"):
            places = [self._named]
        for place in places:
            try:
                card = await send(
                    sandbox.providers,
                    place,
                    self._headers,
                    None,
                    _read_object,
                    repeatable=True,
                    method="GET",
                    is_paced=False,
                )
            except ProviderError as error:
                if error.kind is not ErrorKind.NOT_THERE:
                    raise
            else:
                return self._choose_endpoint(card, sandbox)
        raise ProviderError(ErrorKind.NOT_THERE, f"there is no agent card at {places[0]}")

    def _choose_endpoint(self, card: dict[str, Any], sandbox: Sandbox) -> _Endpoint:
        interfaces = objects_in(card.get("supportedInterfaces")) or _old_interfaces(card)
        preferences = ((False, "JSONRPC"), (False, "HTTP+JSON"), (True, "JSONRPC"))
        for preference in preferences:
            for interface in interfaces:
                is_old = as_text(interface.get("protocolVersion")).startswith("0.")
                binding = interface.get("protocolBinding")
                if (is_old, binding) == preference and interface.get("url"):
                    return _Endpoint(
                        url=self._on_named_host(as_text(interface["url"]), sandbox),
                        is_old=is_old,
                        is_rest=binding != "JSONRPC",
                        tenant=as_text(interface.get("tenant")),
                    )
        raise ProviderError(
            ErrorKind.NOT_THERE, "the agent card offers neither JSON-RPC nor HTTP+JSON"
        )

    def _on_named_host(self, written: str, sandbox: Sandbox) -> httpx.URL:
        """Keep a card's address on the host that the user named, since it gets the headers."""
        named = self._named
        try:
            url = named.join(written)
        except httpx.InvalidURL:
            raise ProviderError(
                ErrorKind.NOT_THERE, "the address in the agent card is not valid"
            ) from None
        if (url.scheme, url.host) == (named.scheme, named.host):
            return url
        sandbox.notice(f"The agent card points at {url.host}; {named.host} was used instead.")
        return named.copy_with(raw_path=url.raw_path)


AGENT = A2AAgent


def _old_interfaces(card: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the interfaces of a version 0.3 card, as version 1.0 would list them."""
    pairs = [(card.get("url"), card.get("preferredTransport", "JSONRPC"))]
    for interface in objects_in(card.get("additionalInterfaces")):
        pairs.append((interface.get("url"), interface.get("transport", "JSONRPC")))
    return [
        {"url": url, "protocolBinding": binding, "protocolVersion": "0.3"} for url, binding in pairs
    ]


def _send_params(text: str, endpoint: _Endpoint) -> dict[str, Any]:
    """Build a call that returns at once, since a task can be cancelled only by its id."""
    # Given no context, the agent makes one.
    message: dict[str, Any] = {"messageId": str(uuid.uuid4())}
    if endpoint.is_old:
        message |= {"kind": "message", "role": "user", "parts": [{"kind": "text", "text": text}]}
        return {"message": message, "configuration": {"blocking": False}}
    message |= {"role": "ROLE_USER", "parts": [{"text": text}]}
    return {"message": message, "configuration": {"returnImmediately": True}}


def _read_object(received: bytes) -> dict[str, Any]:
    body = parse_json(received)
    if not isinstance(body, dict):
        raise errors.malformed("it is not a JSON object")
    return body


def _read_result(received: bytes) -> dict[str, Any]:
    body = _read_object(received)
    if error := as_object(body.get("error")):
        kind = ErrorKind.NOT_THERE if error.get("code") in _WRONG_PROTOCOL else ErrorKind.OUTAGE
        raise ProviderError(kind, f"A2A error {error.get('code')}: {error.get('message')}")
    return as_object(body.get("result"))


def _state(task: dict[str, Any]) -> str:
    state = as_text(as_object(task.get("status")).get("state")) or "unknown"
    return state.lower().removeprefix("task_state_").replace("-", "_")


def _text(holder: dict[str, Any]) -> str:
    parts = [part for part in objects_in(holder.get("parts")) if not _is_intermediate(part)]
    return "".join(as_text(part.get("text", part.get("data", "[file]"))) for part in parts)


def _is_intermediate(part: dict[str, Any]) -> bool:
    """Return whether Google's ADK marked this part as a thought or a tool call."""
    metadata = as_object(part.get("metadata"))
    is_thought = metadata.get("adk_thought") or metadata.get("thought")
    return bool(is_thought) or metadata.get("adk_type") in _ADK_WORK


def _agent_messages(task: dict[str, Any]) -> list[dict[str, Any]]:
    latest = as_object(as_object(task.get("status")).get("message"))
    messages = [*objects_in(task.get("history")), latest]
    return [message for message in messages if "agent" in as_text(message.get("role")).lower()]


def _record_new_messages(task: dict[str, Any], recorded: set[str], sandbox: Sandbox) -> None:
    for message in _agent_messages(task):
        key = as_text(message.get("messageId")) or _text(message)
        if key not in recorded:
            recorded.add(key)
            _record_tool_calls(message, sandbox)
            if text := _text(message):
                sandbox.log.report({"role": "agent", "text": text})


def _record_tool_calls(message: dict[str, Any], sandbox: Sandbox) -> None:
    for part in objects_in(message.get("parts")):
        if as_object(part.get("metadata")).get("adk_type") == "function_call":
            call = as_object(part.get("data"))
            sandbox.log.report({"tool": as_text(call.get("name")), "arguments": call.get("args")})


def _conclude(task: dict[str, Any], sandbox: Sandbox) -> Verdict | None:
    said = [text for text in map(_text, _agent_messages(task)) if text]
    last_words = said[-1] if said else ""
    artifacts = "\n".join(filter(None, map(_text, objects_in(task.get("artifacts")))))
    sandbox.log.answer = artifacts or last_words
    state = _state(task)
    if state == "input_required" and sandbox.log.conversation:
        sandbox.log.answer = last_words or artifacts
        return None
    if state == "completed":
        return None
    reason = f"the task ended as {state.replace('_', ' ')}"
    if last_words:
        reason += f": {last_words}"
    if state == "auth_required":
        raise ProviderError(ErrorKind.HOPELESS, reason)
    if state == "canceled":
        raise ProviderError(ErrorKind.OUTAGE, reason)
    if state == "input_required":
        return failed("asked for input", reason)
    return failed("gave up", reason)
