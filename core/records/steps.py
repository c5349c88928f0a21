"""This module reads the steps that agents report, and says what is missing from them."""

from __future__ import annotations

import json
import re
import zlib
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import msgspec

from passgrid.core.base.regexes import lazy_regex
from passgrid.core.base.text import head_and_tail, one_line, storable, was_cut
from passgrid.core.records.events import CALL_KINDS, Step, StepKind, Usage
from passgrid.core.records.values import as_text, to_json_data

MOST_STEP_CHARACTERS = 32_000
_MOST_ARGUMENTS_CUT_APART = 100
_KINDS_BY_WORD = {
    "tool": StepKind.TOOL,
    "tool_call": StepKind.TOOL,
    "model": StepKind.MODEL,
    "llm": StepKind.MODEL,
    "message": StepKind.MESSAGE,
    "handoff": StepKind.HANDOFF,
}
# A record with one of these keys, such as {"tool": "search"}, need not state its kind.
_KINDS_BY_KEY = {"tool": StepKind.TOOL, "handoff": StepKind.HANDOFF, "model": StepKind.MODEL}
_TABLES_OF_DETAILS = ("prompt_tokens_details", "input_tokens_details", "cache_creation")
_CACHE_READ_KEYS = ("cache_read_input_tokens", "prompt_cache_hit_tokens", "cached_tokens")
# Many harnesses hand an error to the model as an ordinary result.
_ERROR_TEXT = lazy_regex(
    r"""\s*(?:(?:\w*error|\w*exception|failed|failure)\s*[:!]|error\b(?![ _-]*(?:rate|count|log))"""
    r"""|traceback \(most|\{\s*["']error["']\s*:(?!\s*(?:null|none|false|0\b|""|''))"""
    r"""|\{\s*["']status["']\s*:\s*["']error)""",
    re.IGNORECASE,
)

# This encodes equal JSON data as equal bytes, whatever the order of its keys.
canonical = msgspec.json.Encoder(order="sorted").encode
_AUTHOR_OF_GAPS = "passgrid"
_AGENTS_WORK = frozenset({StepKind.MODEL, StepKind.TOOL, StepKind.HANDOFF})


class OfferedTools(NamedTuple):
    names: list[str]
    schemas: list[str]  # These are digests of the tools' parameters, or empty if none is known.


def _first(record: Mapping[str, Any], *keys: str) -> Any:
    """Return the value of the first of the keys that has one, or None."""
    for key in keys:
        value = record.get(key)
        if value is not None:
            return value
    return None


def amount(value: object, most: float = 1e9) -> float | None:
    """Return a reported quantity as a number from 0 to `most`, or None if it is not one."""
    if value is None or isinstance(value, bool):
        return None
    try:
        number = float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        return None
    return number if 0 <= number <= most else None


def usage_from(record: Mapping[str, Any]) -> Usage:
    """Read tokens and cost from a record's own keys, or else from its `usage` table."""
    usage = Usage(
        input_tokens=_tokens(record, "input_tokens", "prompt_tokens"),
        output_tokens=_tokens(record, "output_tokens", "completion_tokens"),
        cached_tokens=_tokens(record, "cached_tokens"),
        cost=amount(_first(record, "cost", "cost_usd")),
        cache_write_tokens=_tokens(record, "cache_write_tokens"),
        hour_cache_write_tokens=_tokens(record, "hour_cache_write_tokens"),
    )
    nested = record.get("usage")
    if isinstance(nested, Mapping):
        return _providers_usage(nested).unless_in(usage)
    return usage


def _providers_usage(table: Mapping[str, Any]) -> Usage:
    """Read any provider's `usage` table. Providers differ in what their counts include."""
    counts: dict[str, Any] = {}
    for key in _TABLES_OF_DETAILS:
        if isinstance(table.get(key), Mapping):
            counts.update(table[key])
    counts.update((key, value) for key, value in table.items() if value is not None)
    input_tokens = _tokens(counts, "input_tokens", "prompt_tokens")
    output_tokens = _tokens(counts, "output_tokens", "completion_tokens")
    if input_tokens is not None and "input_tokens" in counts:
        # Anthropic's count of the input leaves the cache out.
        input_tokens += _tokens(table, "cache_read_input_tokens") or 0
        input_tokens += _tokens(table, "cache_creation_input_tokens") or 0
    total = _tokens(counts, "total_tokens")
    if input_tokens is not None and total and total >= input_tokens + (output_tokens or 0):
        # xAI and Gemini count reasoning in the total, and not in the output.
        output_tokens = total - input_tokens
    return Usage(
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        cached_tokens=_tokens(counts, *_CACHE_READ_KEYS),
        cost=_cost_in(counts),
        cache_write_tokens=_tokens(counts, "cache_write_tokens", "cache_creation_input_tokens"),
        hour_cache_write_tokens=_tokens(counts, "ephemeral_1h_input_tokens"),
    )


def _cost_in(table: Mapping[str, Any]) -> float | None:
    """Return the cost. With the user's own key, a router's `cost` is only its fee."""
    cost = amount(_first(table, "cost", "cost_usd"))
    if table.get("is_byok") is not True:
        return cost
    details = table.get("cost_details")
    upstream = amount(details.get("upstream_inference_cost")) if isinstance(details, dict) else None
    return None if upstream is None else upstream + (cost or 0)


def _tokens(record: Mapping[str, Any], *keys: str) -> int | None:
    number = amount(_first(record, *keys))
    return None if number is None else int(number)


def json_or_text(text: str) -> Any:
    """Return the data that the text holds, or the text itself where it is not JSON."""
    try:
        return msgspec.json.decode(text)
    except (ValueError, RecursionError):
        pass  # The slower parser also takes NaN, as Python's tools write it, and lone surrogates.
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def kept_text(text: str) -> str:
    """Return text as a step stores it: valid as UTF-8, and cut in the middle if too long."""
    if len(text) <= MOST_STEP_CHARACTERS and text.isascii():
        return text
    return head_and_tail(storable(text), MOST_STEP_CHARACTERS)


def bounded(value: object) -> Any:
    """Return tool arguments as JSON data. If they are huge, the long ones become cut text."""
    data = to_json_data(value)
    if len(canonical(data)) <= MOST_STEP_CHARACTERS // 2:
        return data
    text = as_text(data)
    if len(text) <= MOST_STEP_CHARACTERS:
        return data
    if not isinstance(data, dict) or len(data) > _MOST_ARGUMENTS_CUT_APART:
        return head_and_tail(text, MOST_STEP_CHARACTERS)
    share = MOST_STEP_CHARACTERS // len(data)
    return {
        name: member if len(as_text(member)) <= share else head_and_tail(as_text(member), share)
        for name, member in data.items()
    }


def step_from(record: Mapping[str, Any], at: float) -> Step | None:
    """Read a reported step. Return None for a record that is no step, such as bare usage."""
    text = _first(record, "result", "text", "content", "output", "message")
    kind = _kind_of(record, has_text=text is not None)
    if kind is None:
        return None
    arguments = _first(record, "arguments", "args")
    error = record.get("error") or ""
    if error is True:
        error = "error"
    tools = record.get("tools")
    tool_names, schemas = offered(tools if isinstance(tools, list | tuple) else ())
    writes = record.get("writes")
    return Step(
        kind=kind,
        name=_name_of(record, kind),
        text=kept_text(as_text(text)),
        arguments=None if arguments is None else bounded(arguments),
        error=kept_text(as_text(error)),
        at=round(at, 3),
        duration=amount(record.get("duration")),
        usage=usage_from(record),
        tools=tool_names,
        schemas=schemas,
        agent=one_line(as_text(record.get("agent"))),
        writes=writes if isinstance(writes, bool) else None,
        fault=one_line(as_text(record.get("fault")), 40),
    )


def record_of(step: Step) -> dict[str, Any]:
    """Return a step with the keys that an agent reports it with, less what is unknown."""
    record: dict[str, Any]
    if step.kind is StepKind.MESSAGE:
        record = {"role": step.name}
    elif step.kind in _KINDS_BY_KEY.values():
        record = {step.kind.value: step.name}
    else:
        record = {"kind": step.kind.value, "name": step.name}
    text_key = "result" if step.kind is StepKind.TOOL else "text"
    optional = {
        "agent": step.agent or None,
        "arguments": step.arguments,
        text_key: step.text or None,
        "error": step.error or None,
        "tools": step.tools or None,
        "writes": step.writes,
        "fault": step.fault or None,
        "duration": step.duration,
        **msgspec.structs.asdict(step.usage),
    }
    if step.kind is StepKind.MESSAGE:
        optional["text"] = step.text  # A record with only a role is no step.
    return record | {key: value for key, value in optional.items() if value is not None}


def _kind_of(record: Mapping[str, Any], has_text: bool) -> StepKind | None:
    stated = str(_first(record, "kind", "type"))
    if stated in _KINDS_BY_WORD:
        return _KINDS_BY_WORD[stated]
    for key, kind in _KINDS_BY_KEY.items():
        if record.get(key) is not None:
            return kind
    if has_text or "error" in record:
        return StepKind.MESSAGE
    return None


def _name_of(record: Mapping[str, Any], kind: StepKind) -> str:
    if kind is StepKind.MESSAGE:
        return one_line(as_text(_first(record, "role", "name"))) or "assistant"
    return one_line(as_text(_first(record, kind, "name")))


def has_failed(call: Step) -> bool:
    return bool(call.error or _ERROR_TEXT.match(call.text))


def offered(tools: Iterable[Any]) -> OfferedTools:
    """Return the names and schema digests of tools, given as names or any API's definitions."""
    names = []
    digests = []
    for tool in tools:
        definition = _definition_of(tool)
        names.append(as_text(_first(definition, "name", "type")))
        schema = _first(definition, "parameters", "input_schema", "inputSchema", "schema")
        digests.append(_digest(schema))
    return OfferedTools(names, digests if any(digests) else [])


def _definition_of(tool: Any) -> Mapping[str, Any]:
    if not isinstance(tool, Mapping):
        return {"name": tool}
    function = tool.get("function")  # OpenAI's chat API nests the definition.
    return function if isinstance(function, Mapping) else tool


def _digest(schema: Any) -> str:
    return "" if schema is None else f"{zlib.crc32(canonical(to_json_data(schema))):08x}"


def summary(step: Step, limit: int = 200) -> str:
    """Return a step in one line."""
    if step.kind not in CALL_KINDS:
        return one_line(step.error or step.text or step.name, limit)
    return one_line(f"{step.name}({arguments_text(step.arguments)})", limit)


def arguments_text(arguments: Any) -> str:
    """Return a tool's arguments as they would stand in a call: `city="Oslo", days=2`."""
    if not isinstance(arguments, dict):
        return as_text(arguments)
    pairs = [f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in arguments.items()]
    return ", ".join(pairs)


# The functions below keep the rule that what was not seen is unknown.
#
# Whoever makes steps says what it missed. A `gap` stands for steps that are lacking. Arguments that
# were not captured are None, and a text that was too long to keep has a mark where it is cut.
# Graders, bounds and `explain` ask here before they conclude that the agent did not do something.


def gap(why: str, at: float | None = None) -> Step:
    """Return a step that stands for others which passgrid could not see or keep."""
    return Step(StepKind.MESSAGE, _AUTHOR_OF_GAPS, why, at=at)


def why_incomplete(steps: Iterable[Step]) -> str:
    """Return what the first gap says, or "" if the steps are complete."""
    for step in steps:
        if step.name == _AUTHOR_OF_GAPS and step.kind is StepKind.MESSAGE:
            return step.text
    return ""


def shows_the_agents_work(steps: Iterable[Step]) -> bool:
    """Return whether the agent was observed. Messages prove nothing: passgrid records them."""
    return any(step.kind in _AGENTS_WORK for step in steps)


def lacks_arguments(call: Step) -> bool:
    return call.arguments is None or is_partial(call.arguments)


def is_partial(value: Any) -> bool:
    return isinstance(value, str) and was_cut(value)
