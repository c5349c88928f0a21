"""Run a model as the agent, in a loop over the user's tools."""

from __future__ import annotations

import json
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from passgrid.core.base.errors import PassgridError, describe
from passgrid.core.base.text import count
from passgrid.core.input import placeholders
from passgrid.core.input.chat.messages import (
    Ending,
    Message,
    Reply,
    ToolCall,
    ToolResult,
    ToolSpec,
    after_thinking,
    as_object,
    chat_of,
)
from passgrid.core.input.chat.transcript import NO_TOOLS, Offer, tool_step
from passgrid.core.input.settings.schema import AgentSettings, Settings
from passgrid.core.records.answers import json_in
from passgrid.core.records.faults import FaultKind, Faults
from passgrid.core.records.steps import offered
from passgrid.core.records.values import as_text
from passgrid.core.running import verdicts
from passgrid.core.running.agents.base import Agent, Provided
from passgrid.core.running.agents.tools import PythonToolbox, Toolbox, Tools
from passgrid.core.running.context.log import TrialLog
from passgrid.core.running.context.messages import Verdict, failed
from passgrid.core.running.providers.client import ModelClient
from passgrid.core.running.providers.errors import ErrorKind, ProviderError
from passgrid.core.running.providers.replies import Meter, shortfall_of
from passgrid.core.running.sandbox.sandbox import Sandbox

_IMAGES_REFUSED = (
    "The provider refused a tool's image, so the model went on without seeing images in that trial."
)
_FAULTS_THAT_KEEP_IMAGES = ("", FaultKind.SCHEMA, FaultKind.POP_UP)

_RULES = (
    'Reply with one JSON object and nothing else: {"tool": NAME, "arguments": {...}} to call a '
    'tool, or {"answer": TEXT} when you are done. The tools are:'
)


@dataclass
class _Chat:
    """A chat is one trial's exchange with the model, over all turns of a conversation."""

    system: str
    messages: list[Any]
    text_only_messages: list[Any]  # These leave out tools' images, in case those are refused.
    tools: Tools | None
    described: list[ToolSpec]  # With JSON actions, the system prompt describes these tools.
    calls: int = 0

    def add(self, messages: list[Any], without_images: list[Any] | None = None) -> None:
        self.messages = self.messages + messages
        self.text_only_messages = self.text_only_messages + (without_images or messages)


class ModelAgent(Agent):
    sets_temperature = True

    @classmethod
    def calls_user_code(cls, agent: AgentSettings) -> bool:
        return bool(agent.tools)

    def __init__(self, agent: AgentSettings, settings: Settings, provided: Provided) -> None:
        self._settings = agent
        self._client = ModelClient(agent, agent.env, "--base-url")
        self.label = f"{agent.model} at {self._client.url.netloc.decode()}"
        self.fields = placeholders.names_in([agent.system, agent.prompt])
        self._toolbox = toolbox_for(agent, settings)
        if self._toolbox:
            self.scripts = self._toolbox.scripts
            self.takes_faults = True
            self.shares_its_tools = self._toolbox.is_shared
        self._uses_json_actions = agent.json_actions and self._toolbox is not None

    async def try_out(self, sandbox: Sandbox) -> None:
        await self._begin(sandbox)

    async def run(self, sandbox: Sandbox) -> Verdict | None:
        meter = Meter(sandbox.providers)
        try:
            return await self._answer(sandbox, meter)
        finally:
            meter.transcript.end(round(sandbox.log.elapsed, 3))
            meter.drop_a_partial_sum()

    async def _begin(self, sandbox: Sandbox) -> _Chat:
        tools = await self._toolbox.open(sandbox) if self._toolbox else None
        system = placeholders.fill(self._settings.system, sandbox.lookup)
        if tools and tools.instructions:
            system = f"{system}\n\n{tools.instructions}".strip()
        if tools and self._uses_json_actions:
            system = _with_rules(system, tools.specs)
        system, messages = self._client.dialect.opening(system, chat_of(sandbox.log.task.input))
        return _Chat(system, messages, messages, tools, tools.specs if tools else [])

    async def _answer(self, sandbox: Sandbox, meter: Meter) -> Verdict | None:
        log = sandbox.log
        if sandbox.agent_memory is None:
            sandbox.agent_memory = await self._begin(sandbox)
        else:
            sandbox.agent_memory.add(self._client.dialect.opening("", log.messages[-1:])[1])
        chat: _Chat = sandbox.agent_memory
        for _ in range(self._settings.max_steps):
            reply = await self._ask_with_images_or_without(sandbox, chat, meter)
            chat.add(reply.turn)
            shortfall = shortfall_of(reply)
            sandbox.providers.error = shortfall
            if shortfall and not self._can_be_used(reply):
                return verdicts.of_provider_error(shortfall)
            if self._uses_json_actions:
                _read_action(reply.message)
            calls = [call for call in reply.message.calls if not call.built_in]
            if calls and chat.tools:
                results = []
                for call in calls:
                    results.append(await _call_tool(chat.tools, call, sandbox))
                text_only = [_without_images(result) for result in results]
                chat.add(self._messages_for(results), self._messages_for(text_only))
            elif reply.ending is not Ending.PAUSED:
                log.answer = reply.message.text
                return None
        calls_made = count(self._settings.max_steps, "model call")
        return failed("step limit", f"no answer after {calls_made}")

    async def _ask_with_images_or_without(
        self, sandbox: Sandbox, chat: _Chat, meter: Meter
    ) -> Reply:
        """Ask the model, and if it refuses, ask again without images.

        Providers word that refusal in many ways, so only a second try shows the cause.
        """
        try:
            return await self._ask(sandbox, chat, meter)
        except ProviderError as error:
            may_be_the_cause = error.kind is ErrorKind.REJECTED or error.error_body.names("image")
            if not may_be_the_cause or chat.messages == chat.text_only_messages:
                raise
        chat.messages = chat.text_only_messages
        reply = await self._ask(sandbox, chat, meter)
        sandbox.notice(_IMAGES_REFUSED)
        return reply

    async def _ask(self, sandbox: Sandbox, chat: _Chat, meter: Meter) -> Reply:
        """Make one model call, and record it as a step."""
        log = sandbox.log
        specs, offer = await _on_offer(chat.tools, log) if chat.tools else ([], NO_TOOLS)
        if self._uses_json_actions and chat.tools and chat.tools.specs != chat.described:
            before, now = _with_rules("", chat.described), _with_rules("", chat.tools.specs)
            chat.system = chat.system.replace(before, now)
            chat.described = chat.tools.specs
        began = log.elapsed

        def record(reply: Reply) -> None:
            reply.model = reply.model or self._settings.model or ""
            # This agent's own calls are recorded as it makes them.
            built_in = [call for call in reply.message.calls if call.built_in]
            meter.record(reply, built_in, offer, *_end_and_duration(log, began))

        seed = (log.seed + chat.calls) % 2**31
        chat.calls += 1
        ask = partial(
            self._client.ask,
            sandbox.providers,
            chat.system,
            chat.messages,
            seed,
            record=record,
            cassette=log.cassette,
        )
        if self._uses_json_actions:
            return await ask(schema=_schema_for(specs))
        return await ask(tools=specs)

    def _can_be_used(self, reply: Reply) -> bool:
        """Return whether a reply that fell short is usable. One letter may be a whole answer."""
        if reply.ending not in (Ending.CUT_OFF, Ending.REFUSED):
            return False
        text = reply.message.text
        opens_an_action = self._uses_json_actions and after_thinking(text).startswith(("{", "```"))
        if opens_an_action and not _action_in(text):
            return False
        return all(call.built_in for call in reply.message.calls)  # Half a call is never made.

    def _messages_for(self, results: list[ToolResult]) -> list[Any]:
        if self._uses_json_actions:
            return self._client.dialect.opening("", [_result_message(results[0])])[1]
        return self._client.dialect.tool_messages(results)


AGENT = ModelAgent


def toolbox_for(agent: AgentSettings, settings: Settings) -> Toolbox | None:
    if agent.tools and agent.mcp:
        raise PassgridError("both --tools and --mcp are given", "Keep one.")
    if agent.tools:
        return PythonToolbox(agent.tools, Path(settings.folder))
    if not agent.mcp:
        return None
    try:
        from passgrid.core.running.agents.mcp_tools import McpToolbox
    except ImportError as error:
        remedy = "Install passgrid with its extra: pip install '.[mcp]' in its folder."
        raise PassgridError(f"--mcp needs version 2 of the MCP SDK ({error})", remedy) from None
    return McpToolbox(agent, settings)


async def _call_tool(tools: Tools, call: ToolCall, sandbox: Sandbox) -> ToolResult:
    """Make one tool call, and record it as a step."""
    log = sandbox.log
    began = log.elapsed
    writes = tools.writes(call.name)
    real = tools.real_call(call)
    log.open_calls[id(call)] = {"tool": real.name, "arguments": real.arguments, "writes": writes}
    if log.faults:
        result, fault = await _call_under_faults(tools, call, sandbox, log.faults)
    else:
        result = await tools.call(call, sandbox)
        fault = ""
    timing = _end_and_duration(log, began)
    del log.open_calls[id(call)]
    log.add(tool_step(real, result, *timing, fault=fault, writes=writes))
    return result


async def _call_under_faults(
    tools: Tools, call: ToolCall, sandbox: Sandbox, faults: Faults
) -> tuple[ToolResult, str]:
    """Return the result as the model gets it, and the kind of fault that changed it, if any."""
    fault = faults.strike(call.name)
    error = faults.error(fault, call.name)
    if error:
        return ToolResult(call.id, describe(error), True), fault
    result = ToolResult(call.id, "")
    if fault != "frozen":  # A frozen tool is not called, and repeats its first result.
        result = await tools.call(call, sandbox)
        if result.is_error:
            return result, ""
    changed = faults.result(fault, call.name, call.arguments, result.text)
    images = result.images if fault in _FAULTS_THAT_KEEP_IMAGES else ()
    return ToolResult(call.id, as_text(changed), images=images), fault


def _without_images(result: ToolResult) -> ToolResult:
    if not result.images:
        return result
    return replace(result, text=f"{result.text}\n(Images cannot be shown to you.)", images=())


def _end_and_duration(log: TrialLog, began: float) -> tuple[float, float]:
    now = log.elapsed
    return round(now, 3), round(now - began, 3)


async def _on_offer(tools: Tools, log: TrialLog) -> tuple[list[ToolSpec], Offer]:
    """Return the tools as the model now gets them, and by their real names for its step."""
    await tools.refresh()
    # A fault can make a tool disappear.
    specs = [spec for spec in tools.specs if not log.faults or log.faults.offers(spec.name)]
    return specs, offered(
        {"name": tools.real_call(ToolCall("", spec.name, {})).name, "schema": spec.schema}
        for spec in specs
    )


# With `--json-actions`, a model without tool calling writes its calls as JSON text.


def _with_rules(system: str, specs: list[ToolSpec]) -> str:
    """Return the system prompt, followed by how to act and a line for each tool."""
    lines = [system, _RULES]
    for spec in specs:
        parameters = [
            f"{name}: {as_object(shape).get('type') or json.dumps(shape)}"
            for name, shape in spec.schema["properties"].items()
        ]
        lines.append(f"- {spec.name}({', '.join(parameters)}): {spec.description}")
    return "\n".join(lines).strip()


def _schema_for(specs: list[ToolSpec]) -> dict[str, Any]:
    """Return a JSON schema that allows a call of any of the tools, or an answer."""
    actions = []
    definitions: dict[str, Any] = {}
    for spec in specs:
        actions.append(_object_with(tool={"const": spec.name}, arguments=spec.schema))
        definitions |= spec.schema.get("$defs", {})
    actions.append(_object_with(answer={"type": "string"}))
    schema: dict[str, Any] = {"anyOf": actions}
    if definitions:
        schema["$defs"] = definitions
    return schema


def _read_action(message: Message) -> None:
    """Turn the message's JSON action into the tool call or the answer that it stands for."""
    action = _action_in(message.text)
    if "tool" in action:
        message.calls = [ToolCall("", as_text(action["tool"]), action.get("arguments", {}))]
    elif "answer" in action:
        message.text = as_text(action["answer"])


def _action_in(text: str) -> dict[str, Any]:
    for value in json_in(after_thinking(text)):
        if isinstance(value, dict) and ("tool" in value or "answer" in value):
            return value
    return {}


def _result_message(result: ToolResult) -> dict[str, Any]:
    """Return a tool's result as a user message, in the form of Chat Completions."""
    text = f"{'Error' if result.is_error else 'Result'}: {result.text}"
    images = [image.part for image in result.images]
    content = [{"type": "text", "text": text}, *images] if images else text
    return {"role": "user", "content": content}


def _object_with(**properties: Any) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }
