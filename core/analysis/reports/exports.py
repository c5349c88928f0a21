"""Export every trial for other tools, as CSV or JUnit XML."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from xml.etree import ElementTree

from passgrid.core.analysis.reports.condition_findings import ConditionFindings
from passgrid.core.analysis.reports.findings import Findings
from passgrid.core.analysis.stats.gates import Gate
from passgrid.core.base.text import printable
from passgrid.core.records.events import Slot
from passgrid.core.records.state import TrialRecord, has_result, slots_where

_CSV_COLUMNS = (
    "task",
    "attempt",
    "condition",
    "outcome",
    "seconds",
    "cost",
    "tokens",
    "mode",
    "reason",
)
_CORRECTED = ("corrected_rate", "corrected_low", "corrected_high")
_FORMULA_STARTS = tuple("=+-@＝＋－＠")
_TAG_BY_OUTCOME = {"fail": "failure", "error": "error", "skipped": "skipped"}
_TAG_BY_GATE_VERDICT = {"fail": "failure", "undecided": "error"}
# Each total that a suite states maps to the tag that it counts.
_TOTALS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def as_csv(findings: Findings) -> str:
    """Return a row for each finished trial, or with `--by`, for each group."""
    return csv_text(_group_rows(findings) if findings.by else _trial_rows(findings))


def csv_text(rows: Iterable[Sequence[str | float]]) -> str:
    output = io.StringIO()
    csv.writer(output, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC).writerows(rows)
    return output.getvalue().removesuffix("\n")


def _group_rows(findings: Findings) -> Iterator[Sequence[str | float]]:
    yield ("name", "condition", "tasks", "pass_rate", "low", "high")
    for condition in findings.conditions:
        for name, tasks, figures in condition.groups:
            rate = "" if figures.rate is None else figures.rate
            yield text_cell(name), text_cell(condition.name), tasks, rate, *figures.interval


def _trial_rows(findings: Findings) -> Iterator[Sequence[str | float]]:
    state = findings.state
    baseline = findings.baseline
    columns = list(_CSV_COLUMNS)
    slots: Iterable[Slot] = slots_where(has_result(state.status))
    if findings.reviewed:
        columns += ["overruled_from", "notes", "reviewed_as"]
        slots = sorted({*slots, *state.reviews})
    if baseline:
        columns += ["baseline_rate"]
    if state.quarantined:
        columns += ["quarantined"]
    if is_audited := any(condition.audit for condition in findings.conditions):
        columns += _CORRECTED
    yield columns
    for slot in slots:
        if state.is_rerun(slot):  # A mean over the rows must give the rate, which has no reruns.
            continue
        trial = state.trial(slot)
        row = _csv_row(trial)
        if findings.reviewed:
            row += [trial.graded or "", text_cell("\n".join(trial.notes)), trial.label or ""]
        if baseline:
            passes, verdicts = baseline.scores.get(trial.task, (0, 0))
            row += [passes / verdicts if verdicts else ""]
        if state.quarantined:
            row += ["true" if slot.task in state.quarantined else "false"]
        if is_audited:
            row += _corrected(findings.conditions[slot.condition])
        yield row


def _corrected(condition: ConditionFindings) -> list[str | float]:
    if condition.audit is None:
        return [""] * len(_CORRECTED)
    return [condition.audit.corrected.rate or 0.0, *condition.audit.corrected.interval]


def _csv_row(trial: TrialRecord) -> list[str | float]:
    amounts = (trial.seconds, trial.cost, trial.tokens)
    return [
        text_cell(trial.task),
        trial.attempt,
        text_cell(trial.condition),
        trial.outcome,
        *("" if amount is None else amount for amount in amounts),
        text_cell(trial.mode),
        text_cell(trial.reason),
    ]


def text_cell(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    text = printable(text)
    if text.lstrip().startswith(_FORMULA_STARTS):
        return f"'{text}"
    return text


def as_junit(findings: Findings) -> str:
    """Return a case for each trial, named as pytest-repeat would, and one for each gate.

    Reruns get no case. They are picked for failing, and would distort every count of failures.
    """
    state = findings.state
    root = ElementTree.Element("testsuites", name=_xml_text(state.header.name))
    names = [state.header.name] if len(state.conditions) == 1 else state.conditions
    suites = [ElementTree.SubElement(root, "testsuite", name=_xml_text(name)) for name in names]
    stop_message = findings.why_it_stopped()
    for suite, condition in zip(suites, findings.conditions, strict=True):
        _add_properties(suite, _properties(findings, condition, stop_message))
    rounds = [min(each.attempts_shown, state.rounds_begun) for each in findings.conditions]
    for slot in slots_where(has_result(state.status)):
        if not state.is_rerun(slot):
            trial = state.trial(slot)
            if slot.task in state.quarantined:
                trial = _as_skipped(trial)
            _add_trial(suites[slot.condition], trial, rounds[slot.condition])
    if findings.gates:
        gate_suite = ElementTree.SubElement(root, "testsuite", name="gates")
        for gate in findings.gates:
            _add_gate(gate_suite, gate)
    _set_totals(root)
    for suite in root:
        _set_totals(suite)
    ElementTree.indent(root)
    body = ElementTree.tostring(root, "us-ascii").decode("ascii")
    return f'<?xml version="1.0" encoding="utf-8"?>\n{body}'


def _as_skipped(trial: TrialRecord) -> TrialRecord:
    """Return a quarantined trial as a skip, which neither fails a job nor adds to its passes."""
    reason = ": ".join(filter(None, [f"Quarantined ({trial.outcome})", trial.reason]))
    return trial._replace(outcome="skipped", mode="quarantined", reason=reason)


def _properties(
    findings: Findings, condition: ConditionFindings, stop_message: str
) -> dict[str, object]:
    """Return the figures that JUnit has no element for."""
    values: dict[str, object] = {"pass_rate": condition.figures.rate, "stop_message": stop_message}
    if dropped := findings.state.dropped.get(condition.index):
        values["dropped_after"] = dropped.after
    if findings.baseline and condition is findings.first:
        values |= {"baseline_pass_rate": findings.baseline.rate, "reruns": condition.reruns}
        for task in findings.baseline.fallen:
            if task.is_notable:
                values[f"fallen.{task.id}"] = f"{' to '.join(task.scores)}: {task.reason}"
    if condition.quarantined:
        values["quarantined"] = len(condition.quarantined)
    if condition.overruled:
        values["overruled"] = condition.overruled
        values["pass_rate_as_graded"] = condition.as_graded.rate
    if condition.audit:
        values |= dict(zip(_CORRECTED, _corrected(condition), strict=True))
    for name, tasks, figures in condition.groups:
        group = {"tasks": tasks, "pass_rate": figures.rate, **figures.interval._asdict()}
        values |= {f"{findings.by}.{name}.{key}": value for key, value in group.items()}
    return values


def _add_properties(suite: ElementTree.Element, values: dict[str, object]) -> None:
    properties = ElementTree.SubElement(suite, "properties")
    for name, value in values.items():
        text = "" if value is None else _xml_text(str(value))
        ElementTree.SubElement(properties, "property", name=_xml_text(name), value=text)


def _add_trial(suite: ElementTree.Element, trial: TrialRecord, rounds: int) -> None:
    name = f"{_xml_text(trial.task)}[{trial.attempt}-{rounds}]"
    case = ElementTree.SubElement(suite, "testcase", classname=suite.attrib["name"], name=name)
    if trial.seconds is not None:
        case.set("time", f"{trial.seconds:.3f}")
    if tag := _TAG_BY_OUTCOME.get(trial.outcome):
        message = _xml_text(trial.reason)
        ElementTree.SubElement(case, tag, type=_xml_text(trial.mode), message=message)


def _add_gate(suite: ElementTree.Element, gate: Gate) -> None:
    case = ElementTree.SubElement(suite, "testcase", classname="gates", name=gate.gate)
    if tag := _TAG_BY_GATE_VERDICT.get(gate.verdict):
        ElementTree.SubElement(case, tag, message=_xml_text(gate.sentence))


def _set_totals(element: ElementTree.Element) -> None:
    for total, tag in _TOTALS.items():
        element.set(total, str(len(element.findall(f".//{tag}"))))


def _xml_text(text: str) -> str:
    """Return printable text, without the two further characters that XML forbids."""
    return re.sub("[\ufffe\uffff]", "\ufffd", printable(text))
