"""Read deepeval's test runs. A test case passes if all of its metrics do."""

from __future__ import annotations

from typing import Any

from msgspec.structs import replace

from passgrid.core.analysis.importers.base import Batch
from passgrid.core.analysis.importers.conditions import describe
from passgrid.core.base.text import one_line
from passgrid.core.input.chat.messages import ToolCall, ToolResult, as_object, objects_in
from passgrid.core.input.chat.transcript import tool_step
from passgrid.core.input.files.json_stream import whole
from passgrid.core.records.events import Case, Outcome, Step
from passgrid.core.records.steps import amount, usage_from
from passgrid.core.records.values import as_text

_LISTS = ("testCases", "conversationalTestCases")
_WRAPPER = "testRunData"  # .deepeval/.latest_test_run.json wraps the run in this.


def recognises(top: dict[str, Any]) -> bool:
    firsts = (as_object(top.get(f"{name}[]")) for name in _LISTS)
    return _WRAPPER in top or any("metricsData" in first for first in firsts)


def read(batch: Batch) -> None:
    batch.tool = "deepeval"
    document = whole(batch.path, batch.warn)
    run = as_object(document.get(_WRAPPER)) or document
    settings = as_object(run.get("hyperparameters"))
    batch.agent = as_text(settings.get("model"))
    batch.condition = describe(batch.agent, hyperparameters=settings or None)
    for name in _LISTS:
        # Test cases are written as they finish.
        tests = objects_in(run.get(name))
        for test in sorted(tests, key=lambda test: amount(test.get("order")) or 0):
            batch.add(_case(batch, test))


def _case(batch: Batch, test: dict[str, Any]) -> Case:
    turns = objects_in(test.get("turns"))
    asked = as_text(test.get("input") or next((turn.get("content") for turn in turns), ""))
    counts = {
        "input_tokens": test.get("inputTokenCount"),
        "output_tokens": test.get("outputTokenCount"),
        "cost": test.get("tokenCost"),
    }
    case = Case(
        _task(as_text(test.get("name")), asked),
        Outcome.ERROR,
        duration=amount(test.get("completionTime")),
        usage=usage_from(counts),
        input=asked,
        expected=as_text(test.get("expectedOutput")) or None,
        answer=as_text(turns[-1].get("content") if turns else test.get("actualOutput")),
        steps=[
            _step(call) for each in (test, *turns) for call in objects_in(each.get("toolsCalled"))
        ],
    )
    metrics = objects_in(test.get("metricsData"))
    if wanted := batch.import_options.scorer:
        # Each metric goes in a list, since a dictionary would be read as a score with parts.
        by_name = {as_text(metric.get("name")): [metric] for metric in metrics}
        metrics = batch.deciding_score(by_name) or []
    # deepeval counts a metric that broke as a failure, which says nothing of the answer.
    broken = [metric for metric in metrics if metric.get("error")]
    missed = [each for each in metrics if each.get("success") is False and each not in broken]
    if missed and (wanted or test.get("success") is not True):
        names = [as_text(metric.get("name")) for metric in missed]
        reason = "; ".join(
            f"{name}: {as_text(each.get('reason'))}"
            for name, each in zip(names, missed, strict=True)
        )
        return replace(case, outcome=Outcome.FAIL, reason=reason, failed_checks=names)
    if broken or not metrics:
        reason = as_text(broken[0]["error"]) if broken else "no metric was measured"
        return replace(case, mode="grader", reason=reason)
    return batch.scored(case, metrics[0].get("success") if wanted else test.get("success"))


def _task(name: str, asked: str) -> str:
    """Return a case's task. A name alone may be a row's number, or shared by a function's cases."""
    question = one_line(asked, 200)
    is_numbered = name.rpartition("test_case_")[2].isdecimal()
    return question if is_numbered or not name else f"{name}: {question}"


def _step(call: dict[str, Any]) -> Step:
    arguments = call.get("inputParameters", call.get("input_parameters"))
    made = ToolCall("", as_text(call.get("name")), arguments)
    return tool_step(made, ToolResult("", as_text(call.get("output"))), None)
