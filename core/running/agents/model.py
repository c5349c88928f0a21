"""An agent that is a model, with a loop over the user's tools."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from passgrid.core.base.errors import describe
from passgrid.core.base.text import count
from passgrid.core.input import placeholders
from passgrid.core.input.chat.messages import Reply, ToolCall, ToolResult, ToolSpec
from passgrid.core.input.chat.transcript import Offer, model_step, tool_step
from passgrid.core.input.settings.schema import AgentSettings, Settings
from passgrid.core.running.agents import json_actions
from passgrid.core.running.agents.base import Agent, Provided
from passgrid.core.running.agents.tools import Toolbox
from passgrid.core.running.calls.client import ModelClient
from passgrid.core.running.sandbox import Sandbox
from passgrid.core.running.trial.log import TrialLog
from passgrid.core.running.trial.verdict import Verdict, failed
from passgrid.core.vocabulary.faults import Faults
from passgrid.core.vocabulary.steps import offered
from passgrid.core.vocabulary.values import as_text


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
        self._toolbox: Toolbox | None = None
        self._specs: list[ToolSpec] = []
        if agent.tools:
            self._toolbox = Toolbox(agent.tools, Path(settings.folder))
            self._specs = self._toolbox.specs
            self.scripts = self._toolbox.scripts
            self.takes_faults = True
        self._full_offer = _offer_of(self._specs)
        self._uses_json_actions = agent.json_actions and bool(self._specs)

    async def run(self, sandbox: Sandbox) -> Verdict | None:
        log = sandbox.log
        system = placeholders.fill(self._settings.system, sandbox.lookup)
        if self._uses_json_actions:
            system = json_actions.with_rules(system, self._specs)
        messages: list[Any] = [{"role": "user", "content": log.task.input}]
        if self._toolbox:
            await self._toolbox.open(sandbox)
        for turn in range(self._settings.max_steps):
            reply = await self._ask(sandbox, system, messages, turn)
            messages.append(reply.raw)
            if self._uses_json_actions:
                json_actions.read_action(reply.message)
            failure = self._failure_in(reply)
            if failure:
                return failure
            if reply.message.calls and self._toolbox:
                results = []
                for call in reply.message.calls:
                    results.append(await _call_tool(self._toolbox, call, sandbox))
                messages += self._messages_for(results)
            elif reply.finish != "pause_turn":
                log.answer = reply.message.text
                return None
        calls = count(self._settings.max_steps, "model call")
        return failed("step limit", f"no answer after {calls}")

    async def _ask(self, sandbox: Sandbox, system: str, messages: list[Any], turn: int) -> Reply:
        """Make one model call, and record it as a step."""
        log = sandbox.log
        began = log.elapsed
        specs = self._specs
        offer = self._full_offer
        if log.faults:  # A fault can make a tool disappear.
            specs = [spec for spec in specs if log.faults.offers(spec.name)]
            offer = _offer_of(specs)
        seed = (log.seed + turn) % 2**31
        if self._uses_json_actions:
            schema = json_actions.schema_for(specs)
            reply = await self._client.ask(sandbox, system, messages, seed, schema=schema)
        else:
            reply = await self._client.ask(sandbox, system, messages, seed, tools=specs)
        reply.model = reply.model or self._settings.model or ""
        log.add(model_step(reply, offer, *_end_and_duration(log, began)))
        return reply

    def _failure_in(self, reply: Reply) -> Verdict | None:
        if reply.finish == "model_context_window_exceeded":
            return failed("context overflow", "the reply filled the context window")
        if reply.finish == "schema_enforcement_failed":
            return failed("invalid tool call", "the model could not keep to a tool's schema")
        if self._uses_json_actions and reply.finish in ("length", "max_tokens"):
            is_unread_action = reply.message.text.startswith("{") and not reply.message.calls
            if is_unread_action:
                return failed("invalid tool call", "the action was cut off at the token limit")
        return None

    def _messages_for(self, results: list[ToolResult]) -> list[Any]:
        if self._uses_json_actions:
            return [json_actions.message_for(results[0])]
        messages: list[Any] = self._client.dialect.tool_messages(results)
        return messages


AGENT = ModelAgent


async def _call_tool(toolbox: Toolbox, call: ToolCall, sandbox: Sandbox) -> ToolResult:
    """Make one tool call, and record it as a step."""
    log = sandbox.log
    began = log.elapsed
    if log.faults:
        result, fault = await _call_under_faults(toolbox, call, sandbox, log.faults)
    else:
        result = await toolbox.call(call, sandbox)
        fault = ""
    timing = _end_and_duration(log, began)
    log.add(tool_step(call, result, *timing, fault=fault, writes=toolbox.writes(call.name)))
    return result


async def _call_under_faults(
    toolbox: Toolbox, call: ToolCall, sandbox: Sandbox, faults: Faults
) -> tuple[ToolResult, str]:
    """The result as the model gets it, and the kind of fault that changed it, if any."""
    fault = faults.strike(call.name)
    error = faults.error(fault, call.name)
    if error:
        return ToolResult(call.id, describe(error), True), fault
    text = ""
    if fault != "frozen":  # A frozen tool is not called, and repeats its first result.
        result = await toolbox.call(call, sandbox)
        if result.is_error:
            return result, ""
        text = result.text
    changed = faults.result(fault, call.name, call.arguments, text)
    return ToolResult(call.id, as_text(changed)), fault


def _end_and_duration(log: TrialLog, began: float) -> tuple[float, float]:
    now = log.elapsed
    return round(now, 3), round(now - began, 3)


def _offer_of(specs: list[ToolSpec]) -> Offer:
    return offered(spec._asdict() for spec in specs)
