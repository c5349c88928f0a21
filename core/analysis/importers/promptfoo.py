"""Read promptfoo's JSON output. Each provider and prompt is a condition."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import Any

from passgrid.core.analysis.importers.base import Batch, moment, read_verdict
from passgrid.core.analysis.importers.conditions import describe
from passgrid.core.base.text import one_line
from passgrid.core.input.chat.messages import as_object, objects_in
from passgrid.core.input.files.json_stream import whole
from passgrid.core.records.events import Case, Outcome
from passgrid.core.records.steps import amount, usage_from
from passgrid.core.records.values import as_text

_FAILED_BY_ERROR = 2  # This is a value of `failureReason`.


def recognises(top: dict[str, Any]) -> bool:
    if "evalId" in top:
        return True
    nested = objects_in(as_object(top.get("results")).get("results"))
    first = nested[0] if nested else as_object(top.get("results[]"))
    return "success" in first and "provider" in first


def read(batch: Batch) -> None:
    batch.tool = "promptfoo"
    document = whole(batch.path, batch.warn)
    member = document.get("results")
    batch.started = moment(as_object(member).get("timestamp"))
    results = objects_in(as_object(member).get("results") or member)
    # Results are written as they finish, and the first listed provider is the reference.
    results.sort(key=lambda each: [amount(each.get(key)) or 0 for key in ("testIdx", "promptIdx")])
    # Tests may share a description, or variables, and still be different tests.
    tests = _number_variants(results)
    conditions = _conditions(document, results)
    for result in results:
        task = _name(result)
        if len(tests[task]) > 1:
            task += f" ({tests[task][_content(result)]})"
        batch.add(_case(result, task, conditions[_column(result)]))
    cached = [result for result in results if as_object(result.get("response")).get("cached")]
    if cached:
        batch.warnings.append(
            f"{len(cached):,} answers came from promptfoo's cache, so they are not fresh trials."
        )


def _number_variants(results: list[dict[str, Any]]) -> dict[str, dict[str, int]]:
    """For each name, number the tests that share it, from 1."""
    numbers: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for result in results:
        variants = numbers[_name(result)]
        variants.setdefault(_content(result), len(variants) + 1)
    return numbers


def _conditions(
    document: dict[str, Any], results: list[dict[str, Any]]
) -> dict[tuple[str, str], str]:
    """Describe each column of promptfoo's own table, which is one provider with one prompt."""
    prompts = objects_in(as_object(document.get("results")).get("prompts"))
    templates = {str(index): prompt.get("raw") for index, prompt in enumerate(prompts)}
    providers = objects_in(as_object(document.get("config")).get("providers"))
    configs = {_provider({"provider": each}): each.get("config") for each in providers}
    conditions = {}
    copies: Counter[str] = Counter()  # One provider may be listed twice, with other settings.
    for result in results:
        provider, index = column = _column(result)
        if column in conditions:
            continue
        prompt = [as_object(result.get("prompt")).get("label"), templates.get(index)]
        twins = as_text([provider, prompt])
        copies[twins] += 1
        conditions[column] = describe(
            provider, prompt=[*prompt, copies[twins]], config=as_object(configs.get(provider))
        )
    return conditions


def _case(result: dict[str, Any], task: str, condition: str) -> Case:
    response = as_object(result.get("response"))
    tokens = as_object(response.get("tokenUsage"))
    counts = {
        "input_tokens": tokens.get("prompt"),
        "output_tokens": tokens.get("completion"),
        "cost": result.get("cost") or None,
    }
    milliseconds = amount(result.get("latencyMs"))
    duration = None if milliseconds is None else milliseconds / 1000
    return Case(
        task,
        _outcome(result),
        condition=condition,
        duration=duration,
        usage=usage_from(counts),
        reason=as_text(result.get("error") or as_object(result.get("gradingResult")).get("reason")),
        input=as_text(as_object(result.get("prompt")).get("raw")),
        answer=as_text(response.get("output")),
    )


def _outcome(result: dict[str, Any]) -> Outcome:
    if "failureReason" in result:
        is_error = amount(result["failureReason"]) == _FAILED_BY_ERROR
    else:
        # Old versions have only `error`, which is also set on ordinary failures.
        is_error = bool(result.get("error")) and not as_object(result.get("gradingResult"))
    if is_error:
        return Outcome.ERROR
    if read_verdict(result.get("success")) in (Outcome.PASS, 1):
        return Outcome.PASS
    return Outcome.FAIL


def _variables(result: dict[str, Any]) -> dict[str, Any]:
    """Return the test's variables, without those that promptfoo adds."""
    variables = as_object(as_object(result.get("testCase")).get("vars") or result.get("vars"))
    return {
        name: value
        for name, value in variables.items()
        if not name.startswith("_") and name != "sessionId"
    }


def _name(result: dict[str, Any]) -> str:
    description = as_text(as_object(result.get("testCase")).get("description"))
    if description:
        return description
    return one_line(", ".join(map(as_text, _variables(result).values())), 80) or "test"


def _content(result: dict[str, Any]) -> str:
    return as_text([_variables(result), as_object(result.get("testCase")).get("assert")])


def _provider(result: dict[str, Any]) -> str:
    provider = as_object(result.get("provider"))
    return as_text(provider.get("label") or provider.get("id") or result.get("provider"))


def _column(result: dict[str, Any]) -> tuple[str, str]:
    prompt = result.get("promptIdx", as_object(result.get("prompt")).get("label"))
    return _provider(result), as_text(prompt)
