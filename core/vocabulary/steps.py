"""Steps as agents report them, through `Trial.step` or the steps file."""

from __future__ import annotations

import json
import math
import zlib
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from passgrid.core.base.text import head_and_tail, one_line, storable
from passgrid.core.vocabulary.events import Step, StepKind, Usage
from passgrid.core.vocabulary.values import as_text, to_json_data

MOST_STEP_CHARACTERS = 32_000
_KINDS = {
    "tool": "tool",
    "tool_call": "tool",
    "model": "model",
    "llm": "model",
    "message": "message",
    "handoff": "handoff",
}


# JSON data as bytes that are equal whenever the data is, whatever the order of its keys.
canonical = msgspec.json.Encoder(order="sorted").encode


def _first(record: Mapping[str, Any], *names: str) -> Any:
    return next((record[name] for name in names if record.get(name) is not None), None)


def amount(value: object, most: float = 1e9) -> float | None:
    """A reported quantity, or None where it makes no sense as one."""
    try:
        number = math.nan if isinstance(value, bool) else float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        return None
    return number if 0 <= number <= most else None


def usage_from(record: Mapping[str, Any]) -> Usage:
    nested = record.get("usage")
    merged = {**nested, **record} if isinstance(nested, Mapping) else record

    def tokens(*names: str) -> int | None:
        number = amount(_first(merged, *names))
        return None if number is None else int(number)

    return Usage(
        tokens("input_tokens", "prompt_tokens"),
        tokens("output_tokens", "completion_tokens"),
        tokens("cached_tokens"),
        amount(_first(merged, "cost", "cost_usd")),
    )


def json_or_text(text: str) -> Any:
    """The data that the text holds, or the text itself where it is not JSON."""
    try:
        return msgspec.json.decode(text)
    except (ValueError, RecursionError):
        pass  # The slower parser also takes NaN, as Python's tools write it, and lone surrogates.
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def kept_text(text: str) -> str:
    if len(text) <= MOST_STEP_CHARACTERS and text.isascii():
        return text
    return head_and_tail(storable(text), MOST_STEP_CHARACTERS)


def bounded(value: object) -> Any:
    """Tool arguments as JSON data, or as cut text when they are huge."""
    data = to_json_data(value)
    if len(canonical(data)) <= MOST_STEP_CHARACTERS // 2:
        return data
    text = as_text(data)
    return data if len(text) <= MOST_STEP_CHARACTERS else head_and_tail(text, MOST_STEP_CHARACTERS)


def step_from(record: Mapping[str, Any], at: float) -> Step | None:
    """None for a record that holds only usage."""
    text = _first(record, "result", "text", "content", "output", "message")
    kind = _KINDS.get(str(_first(record, "kind", "type")))
    if kind is None:
        named = (name for name in ("tool", "handoff", "model") if record.get(name) is not None)
        kind = next(named, "message" if text is not None or "error" in record else None)
    if kind is None:
        return None
    name = _first(record, "role" if kind == "message" else kind, "name")
    arguments, error = _first(record, "arguments", "args"), record.get("error")
    tools, writes = record.get("tools"), record.get("writes")
    return Step(
        StepKind(kind),
        one_line(as_text(name)) or ("assistant" if kind == "message" else ""),
        kept_text(as_text(text)),
        None if arguments is None else bounded(arguments),
        "error" if error is True else kept_text(as_text(error or "")),
        round(at, 3),
        amount(record.get("duration")),
        usage_from(record),
        *offered(tools if isinstance(tools, list | tuple) else ()),
        agent=one_line(as_text(record.get("agent"))),
        writes=writes if isinstance(writes, bool) else None,
        fault=one_line(as_text(record.get("fault")), 40),
    )


def offered(tools: Iterable[Any]) -> tuple[list[str], list[str]]:
    """The names and schema digests of tools, given as names or as any API's definitions."""
    names, digests = [], []
    for tool in tools:
        described = tool if isinstance(tool, Mapping) else {"name": tool}
        if isinstance(inner := described.get("function"), Mapping):
            described = inner
        schema = _first(described, "parameters", "input_schema", "inputSchema", "schema")
        names.append(as_text(_first(described, "name", "type")))
        digests.append(
            "" if schema is None else f"{zlib.crc32(canonical(to_json_data(schema))):08x}"
        )
    return names, digests if any(digests) else []


def summary(step: Step, limit: int = 200) -> str:
    """A step in one line."""
    if step.kind not in (StepKind.TOOL, StepKind.HANDOFF):
        return one_line(step.error or step.text or step.name, limit)
    return one_line(f"{step.name}({arguments_text(step.arguments)})", limit)


def arguments_text(arguments: Any) -> str:
    if isinstance(arguments, dict):
        shown = (
            f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in arguments.items()
        )
        return ", ".join(shown)
    return as_text(arguments)
