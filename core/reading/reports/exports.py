"""Every trial, for other tools: CSV and JUnit XML."""

from __future__ import annotations

import csv
import io
import math
import re
from collections.abc import Iterator
from xml.etree import ElementTree

import numpy as np

from passgrid.core.base.text import printable
from passgrid.core.reading.reports.findings import Findings
from passgrid.core.vocabulary.events import Slot
from passgrid.core.vocabulary.state import ERROR, FAIL, MISSING, NAMES, PASS, SKIPPED, State

_TAGS = {FAIL: "failure", ERROR: "error", SKIPPED: "skipped"}


def _finished(state: State) -> Iterator[Slot]:
    return map(Slot._make, np.argwhere((state.status >= PASS) & (state.status != MISSING)).tolist())


def _cell(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    text = printable(text)
    return f"'{text}" if text.lstrip()[:1] in tuple("=+-@＝＋－＠") else text


def as_csv(findings: Findings) -> str:
    state, out = findings.state, io.StringIO()
    writer = csv.writer(out, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(
        ["task", "attempt", "condition", "outcome", "seconds", "cost", "tokens", "mode", "reason"]
    )
    for slot in _finished(state):
        (task, attempt, condition), record = state.names(slot), state.slots[slot]
        amounts = (float(record[name]) for name in ("duration", "cost", "tokens"))
        numbers = ["" if math.isnan(value) else float(f"{value:.7g}") for value in amounts]
        outcome = NAMES[state.status_of(slot)]
        writer.writerow(
            [
                _cell(task),
                attempt,
                _cell(condition),
                outcome,
                *numbers,
                *map(_cell, state.note(slot)),
            ]
        )
    return out.getvalue().removesuffix("\n")


def _xml(text: str) -> str:
    return re.sub("[\ufffe\uffff]", "\ufffd", printable(text))


def as_junit(findings: Findings) -> str:
    """A case for each trial, named as pytest-repeat would, and one for each gate."""
    state = findings.state
    root = ElementTree.Element("testsuites", name=_xml(state.header.name))
    names = [state.header.name] if len(state.conditions) == 1 else state.conditions
    suites = [ElementTree.SubElement(root, "testsuite", name=_xml(name)) for name in names]
    for slot in _finished(state):
        suite, note = suites[slot.condition], state.note(slot)
        name = f"{_xml(state.tasks[slot.task].id)}[{slot.attempt + 1}-{len(state.plans)}]"
        case = ElementTree.SubElement(suite, "testcase", classname=suite.attrib["name"], name=name)
        if not math.isnan(seconds := float(state.slots["duration"][slot])):
            case.set("time", f"{seconds:.3f}")
        if tag := _TAGS.get(state.status_of(slot)):
            ElementTree.SubElement(case, tag, type=_xml(note.mode), message=_xml(note.reason))
    if findings.gates:
        suites.append(ElementTree.SubElement(root, "testsuite", name="gates"))
    for gate in findings.gates:
        case = ElementTree.SubElement(suites[-1], "testcase", classname="gates", name=gate.gate)
        if gate.verdict != "pass":
            ElementTree.SubElement(
                case, "failure" if gate.verdict == "fail" else "error", message=_xml(gate.sentence)
            )
    totals = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    for holder in (root, *suites):
        holder.attrib |= {
            name: str(len(holder.findall(f".//{tag}"))) for name, tag in totals.items()
        }
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + str(
        ElementTree.tostring(root, "us-ascii"), "ascii"
    )
