"""An agent that is a model, with a loop over the user's tools."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from passgrid.core.base.errors import describe
from passgrid.core.base.text import count
from passgrid.core.input import placeholders
from passgrid.core.input.chat.messages import Reply, ToolCall, ToolResult, ToolSpec
from passgrid.core.input.chat.transcript import Offer, model_step, tool_step
from passgrid.core.input.settings.schema import AgentSettings
from passgrid.core.running.agents.tools import Toolbox
from passgrid.core.running.calls.client import ModelClient
from passgrid.core.running.sandbox import Sandbox
from passgrid.core.running.trial.log import Verdict, failed
from passgrid.core.vocabulary.steps import offered
from passgrid.core.vocabulary.values import as_text, json_in

_ACTION_RULES = (
    'Reply with one JSON object and nothing else: {"tool": NAME, "arguments": {...}} to call a '
    'tool, or {"answer": TEXT} when you are done. The tools are:'
)


class ModelAgent:
    reads_any_field = False
    judges_itself = False

    def __init__(self, settings: AgentSettings, folder: Path) -> None:
        self._settings = settings
        self._client = ModelClient(settings, settings.env, "--base-url")
        self._toolbox = Toolbox(settings.tools, folder) if settings.tools else None
        self._specs = self._toolbox.specs if self._toolbox else []
        self._offer = _offer_of(self._specs)
        self._in_json = settings.json_actions and bool(self._specs)
        self.label = f"{settings.model} at {self._client.url.netloc.decode()}"
        self.scripts = self._toolbox.scripts if self._toolbox else []
        self.fields = placeholders.names_in([settings.system, settings.prompt])

    async def run(self, sandbox: Sandbox) -> Verdict | None:
        log, settings = sandbox.log, self._settings
        system = placeholders.fill(settings.system, sandbox.lookup)
        messages: list[Any] = [{"role": "user", "content": log.task.input}]
        if self._toolbox:
            await self._toolbox.open(sandbox)
        if self._in_json:
            system = "\n".join([system, _ACTION_RULES, *map(_describe, self._specs)]).strip()
        for turn in range(settings.max_steps):
            began = log.elapsed
            specs = [spec for spec in self._specs if not log.faults or log.faults.offers(spec.name)]
            native, schema = ((), _action_schema(specs)) if self._in_json else (specs, None)
            reply = await self._client.ask(
                sandbox, system, messages, native, schema, (log.seed + turn) % 2**31
            )
            reply.model = reply.model or settings.model or ""
            offer = self._offer if specs == self._specs else _offer_of(specs)
            log.add(model_step(reply, offer, round(log.elapsed, 3), round(log.elapsed - began, 3)))
            messages.append(reply.raw)
            if reply.finish == "model_context_window_exceeded":
                return failed("context overflow", "the reply filled the context window")
            if reply.finish == "schema_enforcement_failed":
                return failed("invalid tool call", "the model could not keep to a tool's schema")
            if self._in_json:
                _read_action(reply)
                if (
                    reply.finish in ("length", "max_tokens")
                    and reply.message.text.startswith("{")
                    and not reply.message.calls
                ):
                    return failed("invalid tool call", "the action was cut off at the token limit")
            if reply.message.calls and self._toolbox:
                results = [
                    await self._call(self._toolbox, each, sandbox) for each in reply.message.calls
                ]
                messages += self._tell(results)
            elif reply.finish != "pause_turn":
                log.answer = reply.message.text
                return None
        return failed("step limit", f"no answer after {count(settings.max_steps, 'model call')}")

    async def _call(self, toolbox: Toolbox, call: ToolCall, sandbox: Sandbox) -> ToolResult:
        log, faults = sandbox.log, sandbox.log.faults
        began, fault = log.elapsed, faults.strike(call.name) if faults else ""
        if faults and (error := faults.error(fault, call.name)):
            result = ToolResult(call.id, describe(error), True)
        elif fault == "frozen":
            result = ToolResult(call.id, "")
        else:
            result = await toolbox.call(call, sandbox)
            fault = "" if result.is_error else fault
        if faults and not result.is_error:
            given = faults.result(fault, call.name, call.arguments, result.text)
            result = ToolResult(call.id, as_text(given))
        timing = round(log.elapsed, 3), round(log.elapsed - began, 3)
        log.add(tool_step(call, result, *timing, fault=fault, writes=toolbox.writes(call.name)))
        return result

    def _tell(self, results: list[ToolResult]) -> list[Any]:
        if not self._in_json:
            return self._client.dialect.tool_messages(results)  # type: ignore[no-any-return]
        label = "Error" if results[0].is_error else "Result"
        return [{"role": "user", "content": f"{label}: {results[0].text}"}]


def _offer_of(specs: list[ToolSpec]) -> Offer:
    return offered(spec._asdict() for spec in specs)


def _describe(spec: ToolSpec) -> str:
    shapes = spec.schema["properties"].items()
    parameters = ", ".join(
        f"{name}: {shape.get('type') or json.dumps(shape)}" for name, shape in shapes
    )
    return f"- {spec.name}({parameters}): {spec.description}"


def _action_schema(specs: list[ToolSpec]) -> dict[str, Any]:
    def exactly(**properties: Any) -> dict[str, Any]:
        shape = {"type": "object", "properties": properties, "required": list(properties)}
        return shape | {"additionalProperties": False}

    calls = [exactly(tool={"const": spec.name}, arguments=spec.schema) for spec in specs]
    shared = {name: shape for spec in specs for name, shape in spec.schema.get("$defs", {}).items()}
    return {
        "anyOf": [*calls, exactly(answer={"type": "string"})],
        **({"$defs": shared} if shared else {}),
    }


def _read_action(reply: Reply) -> None:
    """Turn a JSON action into the tool call or the answer that it stands for."""
    message = reply.message
    action = next((found for found in json_in(message.text) if isinstance(found, dict)), {})
    if "tool" in action:
        message.calls = [ToolCall("", as_text(action["tool"]), action.get("arguments", {}))]
    elif "answer" in action:
        message.text = as_text(action["answer"])
