"""promptfoo's JSON output. Each provider and prompt is a condition."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from passgrid.core.base.text import one_line
from passgrid.core.input.chat.messages import objects, table
from passgrid.core.input.files.json_stream import whole
from passgrid.core.reading.importers.base import Batch
from passgrid.core.vocabulary.events import Case, Outcome
from passgrid.core.vocabulary.steps import amount, usage_from
from passgrid.core.vocabulary.values import as_text

_ERROR = 2


def recognises(top: dict[str, Any]) -> bool:
    first = objects(table(top.get("results")).get("results")) or [table(top.get("results[]"))]
    return "evalId" in top or ("success" in first[0] and "provider" in first[0])


def read(batch: Batch) -> None:
    batch.tool, found = "promptfoo", whole(batch.path).get("results")
    results = objects(table(found).get("results") or found)
    results.sort(key=lambda result: amount(result.get("testIdx")) or 0)
    # Tests may share a description, or variables, and still be different tests.
    variants: defaultdict[str, dict[str, None]] = defaultdict(dict)
    columns: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for result in results:
        variants[_name(result)][_content(result)] = None
        columns[_provider(result)][_column(result)] = None
    for result in results:
        name, provider, response = _name(result), _provider(result), table(result.get("response"))
        if len(variants[name]) > 1:
            name += f" ({list(variants[name]).index(_content(result)) + 1})"
        if len(columns[provider]) > 1:
            provider += f" prompt {list(columns[provider]).index(_column(result)) + 1}"
        graded = table(result.get("gradingResult"))
        # `error` is also set on ordinary failures. Old versions have no `failureReason`.
        broke = (
            result.get("failureReason", _ERROR * bool(result.get("error") and not graded)) == _ERROR
        )
        tokens, latency = table(response.get("tokenUsage")), amount(result.get("latencyMs"))
        counts = {"input_tokens": tokens.get("prompt"), "output_tokens": tokens.get("completion")}
        batch.add(
            Case(
                name,
                Outcome.ERROR if broke else Outcome.PASS if result.get("success") else Outcome.FAIL,
                condition=provider,
                duration=None if latency is None else latency / 1000,
                usage=usage_from(counts | {"cost": result.get("cost") or None}),
                reason=as_text(result.get("error") or graded.get("reason")),
                input=as_text(table(result.get("prompt")).get("raw")),
                answer=as_text(response.get("output")),
            )
        )
    if cached := sum(bool(table(result.get("response")).get("cached")) for result in results):
        batch.warnings.append(
            f"{cached:,} answers came from promptfoo's cache, so they are not fresh trials."
        )


def _variables(result: dict[str, Any]) -> dict[str, Any]:
    given = table(table(result.get("testCase")).get("vars") or result.get("vars"))
    return {
        name: value
        for name, value in given.items()
        if not name.startswith("_") and name != "sessionId"
    }


def _name(result: dict[str, Any]) -> str:
    described = as_text(table(result.get("testCase")).get("description"))
    return described or one_line(", ".join(map(as_text, _variables(result).values())), 80) or "test"


def _content(result: dict[str, Any]) -> str:
    return as_text([_variables(result), table(result.get("testCase")).get("assert")])


def _provider(result: dict[str, Any]) -> str:
    provider = table(result.get("provider"))
    return as_text(provider.get("label") or provider.get("id") or result.get("provider"))


def _column(result: dict[str, Any]) -> str:
    return as_text(result.get("promptIdx", table(result.get("prompt")).get("label")))
