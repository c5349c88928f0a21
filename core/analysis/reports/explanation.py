"""Build the report of `explain`, as a document and as JSON.

The screen and a campaign's HTML page show parts of it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from passgrid.core.analysis.diagnosis.blame import Party
from passgrid.core.analysis.diagnosis.explanation import BlamedFlip, Explanation, ModeRate
from passgrid.core.analysis.diagnosis.features import TrialFeatures
from passgrid.core.analysis.diagnosis.measures.base import NEEDS_STEPS, Finding, Measure, Pointer
from passgrid.core.analysis.diagnosis.suspects import Suspect
from passgrid.core.analysis.reports.document import (
    Block,
    Column,
    Command,
    Document,
    Item,
    Items,
    Link,
    Outside,
    Paragraph,
    Section,
    Span,
    Table,
    Text,
)
from passgrid.core.analysis.reports.json_form import SCHEMA
from passgrid.core.analysis.reports.phrases import gate_list, note_list, simulated_label, span
from passgrid.core.analysis.stats.gates import Gate
from passgrid.core.base.text import and_more, command_line, count, one_line
from passgrid.core.base.units import percent
from passgrid.core.records.events import DEFAULT_CONDITION, Slot

_MOST_ROWS = 12
_EXAMPLES = 3
_MODES_AT_A_GLANCE = 5


class Breakdown(NamedTuple):
    """A breakdown holds one measure of the failures, with its summary and its table."""

    title: str
    summary: str
    table: list[list[str]]  # The first row holds the titles.
    known: bool = True  # If not, it was not measured, and the summary says what is missing.

    @property
    def rows(self) -> list[list[str]]:
        """Return the table cut to size, with its titles, or nothing if it has only titles."""
        if len(self.table) < 2:
            return []
        rows = [[one_line(cell, 70) for cell in row] for row in self.table[: _MOST_ROWS + 1]]
        left_out = len(self.table) - len(rows)
        if left_out:
            blank_cells = [""] * (len(rows[0]) - 1)
            rows.append([and_more(left_out), *blank_cells])
        return rows


def document(
    explanation: Explanation, warnings: Sequence[str], gates: Sequence[Gate], full: bool
) -> Document:
    header = explanation.state.header
    hints = []
    if not full:
        if explanation.failing and not explanation.has_calls:
            hints.append(Item(NEEDS_STEPS))
        hints.append(Item("--full shows every table."))
    blocks = [
        finding_list(explanation),
        Paragraph(flips_sentence(explanation)),
        *_advice_on_the_rest(explanation),
        *breakdown_sections(breakdowns(explanation) if full else _short_breakdowns(explanation)),
        note_list(warnings),
        gate_list(gates),
        Items(hints),
    ]
    title: Text = ["Why ", Outside(header.name, 80), f" fails{simulated_label(header)}"]
    return Document(title, _headline(explanation), blocks)


def _headline(explanation: Explanation) -> str:
    text = f"{len(explanation.failing):,} of {count(len(explanation.trials), 'trial')} failed"
    if failing_tasks := {features.slot.task for features in explanation.failing}:
        text += f", in {count(len(failing_tasks), 'task')}"
    if quarantined := len(explanation.state.quarantined):
        text += f". This includes the trials of {count(quarantined, 'quarantined task')}"
    conditions = explanation.state.conditions
    if conditions != [DEFAULT_CONDITION]:
        text += f". This is the condition {one_line(conditions[explanation.condition], 40)}"
    if len(conditions) > 1:
        text += "; SOURCE#name picks another"
    return f"{text}."


def finding_list(explanation: Explanation, anchor_of: Callable[[Slot], str] | None = None) -> Items:
    """Return the findings as a list. With `anchor_of`, each example links to its trial."""
    items = []
    for finding in explanation.findings:
        details: list[Text] = [finding.evidence] if finding.evidence else []
        if finding.trials:
            details.append(_examples(explanation, finding, anchor_of))
        items.append(Item(finding.text, details=details))
    return Items(items, is_numbered=True)


def _examples(
    explanation: Explanation, finding: Finding, anchor_of: Callable[[Slot], str] | None
) -> Text:
    """Name the first few trials behind a finding."""
    text: list[Span] = []
    for slot, step in finding.trials[:_EXAMPLES]:
        label = explanation.label(slot, step)
        text.append(", " if text else "See ")
        text.append(Link(label, anchor_of(slot)) if anchor_of else Outside(label))
    rest = and_more(len(finding.trials) - _EXAMPLES)
    return [*text, f" {rest}." if rest else "."]


def flips_sentence(explanation: Explanation) -> str:
    """Say how many flips are blamed on each party, or return "" if there are no flips."""
    if not explanation.flips:
        return ""
    flips = count(len(explanation.flips), "flip")
    by_party = Counter(flip.party for flip in explanation.flips)
    unexplained = by_party.pop(Party.NONE, 0)
    if not by_party:
        return f"Nothing that was recorded explains the {flips}."
    shares = [f"the {party} in {by_party[party]:,}" for party in Party if party in by_party]
    sentence = f"Of {flips}, the evidence points at {', '.join(shares)}."
    if unexplained:
        sentence += f" Nothing explains the other {unexplained:,}."
    return sentence


def _advice_on_the_rest(explanation: Explanation) -> Iterator[Block]:
    """Say what to do about the failures in which nothing stands out."""
    if not explanation.unexplained:
        return
    state = explanation.state
    text = f"Nothing stands out in the steps of {count(len(explanation.unexplained), 'failure')}."
    if not state.settings.get("tape"):
        advice = "`passgrid bisect` finds the step by experiment, in a run made with --tape."
        yield Items([Item(text), Item(advice)])
        return
    words = ["passgrid", "bisect", state.header.id, *state.options(explanation.unexplained[0])]
    yield Items([Item(text), Item(Command(command_line(*words)), "To find the step by experiment")])


def breakdown_sections(shown: Sequence[Breakdown]) -> Iterator[Block]:
    """Yield a section for each breakdown that was measured, and one that lists the others."""
    not_measured = []
    for breakdown in shown:
        if not breakdown.known:
            not_measured.append(Item(breakdown.summary, breakdown.title))
            continue
        blocks: list[Block] = [Paragraph(breakdown.summary)]
        if rows := breakdown.rows:
            blocks.append(Table([Column(title) for title in rows[0]], rows[1:]))
        yield Section(breakdown.title, blocks, is_folded=True)
    yield Section("Not measured", [Items(not_measured)], is_folded=True)


def breakdowns(explanation: Explanation) -> list[Breakdown]:
    """Return every breakdown, including those that could not be measured."""
    modes = Breakdown(
        "Failure modes",
        "A trial counts under each mode that it shows.",
        _mode_table(explanation.modes),
    )
    measures = [_measure_breakdown(measure) for measure in explanation.measures]
    return [_suspects_breakdown(explanation), modes, _mast_breakdown(explanation), *measures]


def _short_breakdowns(explanation: Explanation) -> list[Breakdown]:
    """Return what is shown without `--full`: the main modes, and what the user paid extra for."""
    shown = []
    if explanation.modes:
        table = _mode_table(explanation.modes[:_MODES_AT_A_GLANCE])
        shown.append(Breakdown("Failure modes", "", table))
    if explanation.probes.judged:
        shown.append(_mast_breakdown(explanation))
    paid_for = {"faults", "variance", "reflection"}
    if explanation.regrades or explanation.probes.empty:
        paid_for.add("validity")
    for measure in explanation.measures:
        if measure.key in paid_for and measure.data is not None:
            shown.append(_measure_breakdown(measure))
    return shown


def _suspects_breakdown(explanation: Explanation) -> Breakdown:
    table = [["Failures", "Where", "For example"]]
    for what, finding in explanation.findings_by_suspect.items():
        example = finding.trials[0]
        table.append([f"{finding.failures:,}", what, explanation.label(example.slot, example.step)])
    summary = NEEDS_STEPS
    if explanation.has_calls:
        summary = "Each failure's first suspect. Only `bisect` can show that one is the cause."
    return Breakdown("Suspect steps", summary, table, known=explanation.has_calls)


def _mast_breakdown(explanation: Explanation) -> Breakdown:
    probes = explanation.probes
    if probes.judged is not None:
        failures = count(len(probes.judged), "failure")
        summary = f"Model-labelled by {probes.judge}, as shares of {failures}."
    elif explanation.mast_modes:
        summary = "By rule, as shares of the failures. --judge-model labels all 14."
    else:
        summary = "No rule finds one. --judge-model has a model label the failures."
    known = bool(probes.judged or explanation.mast_modes)
    return Breakdown("MAST's modes", summary, _mode_table(explanation.mast_modes), known)


def _measure_breakdown(measure: Measure) -> Breakdown:
    return Breakdown(measure.title, measure.summary, measure.table, known=measure.data is not None)


def _mode_table(modes: Sequence[ModeRate]) -> list[list[str]]:
    table = [["Mode", "Group", "Trials", "Rate", "Interval"]]
    for mode in modes:
        table.append(
            [mode.mode, mode.group, f"{mode.trials:,}", percent(mode.rate), span(mode.interval)]
        )
    return table


def as_dict(
    explanation: Explanation, warnings: Sequence[str], gates: Sequence[Gate]
) -> dict[str, Any]:
    """Return the JSON report. Its keys are a contract: add to them, and never change them."""
    state = explanation.state
    measures = explanation.measures
    own_part = _condition_part(explanation)
    labelled_by = "rule" if explanation.probes.judged is None else "model"
    report = {
        "schema": SCHEMA,
        "name": state.header.name,
        "simulated": state.header.simulated,
        "findings": [_finding(explanation, finding) for finding in explanation.findings],
        **own_part,
        "mast": {
            "labelled_by": labelled_by,
            "modes": [_mode(mode) for mode in explanation.mast_modes],
        },
        "measures": {measure.key: measure.data for measure in measures},
        "not_measured": {
            measure.key: measure.summary for measure in measures if measure.data is None
        },
        "gates": [gate._asdict() for gate in gates],
        "warnings": list(warnings),
    }
    if len(state.conditions) > 1:
        conditions = []
        for index, name in enumerate(state.conditions):
            if index == explanation.condition:
                part = own_part
            else:
                part = _condition_part(Explanation(explanation.diagnosis, index))
            conditions.append({"name": name, **part})
        report["conditions"] = conditions
    return report


def _condition_part(explanation: Explanation) -> dict[str, Any]:
    """Return the keys that are given for each condition."""
    return {
        "failures": [_failure(explanation, features) for features in explanation.failing],
        "modes": [_mode(mode) for mode in explanation.modes],
        "flips": [_flip(explanation, flip) for flip in explanation.flips],
    }


def _finding(explanation: Explanation, finding: Finding) -> dict[str, Any]:
    return {
        "text": finding.text,
        "evidence": finding.evidence,
        "failures": finding.failures,
        "trials": [_pointer(explanation, pointer) for pointer in finding.trials],
    }


def _failure(explanation: Explanation, features: TrialFeatures) -> dict[str, Any]:
    judged = explanation.probes.judged or {}
    return {
        **_trial(explanation, features.slot),
        "mode": features.modes[0],
        "modes": list(features.modes),
        "mast": judged.get(features.slot),
        "reason": explanation.state.note(features.slot).reason,
        "failed_checks": list(features.failed_checks),
        "suspects": [_suspect(suspect) for suspect in explanation.suspects[features.slot]],
    }


def _suspect(suspect: Suspect) -> dict[str, Any]:
    """Return a suspect, without the tool, field or fault if it has none."""
    return {key: value for key, value in suspect._asdict().items() if value != ""}


def _flip(explanation: Explanation, flip: BlamedFlip) -> dict[str, Any]:
    later_verdict = "fail" if flip.slot == flip.failing else "pass"
    return {
        **_trial(explanation, flip.slot),
        "to": later_verdict,
        "blame": flip.party,
        "why": flip.why,
    }


def _pointer(explanation: Explanation, pointer: Pointer) -> dict[str, Any]:
    condition = explanation.state.conditions[pointer.slot.condition]
    return {**_trial(explanation, pointer.slot), "condition": condition, "step": pointer.step}


def _trial(explanation: Explanation, slot: Slot) -> dict[str, Any]:
    return {"task": explanation.task_id(slot.task), "attempt": slot.attempt + 1}


def _mode(mode: ModeRate) -> dict[str, Any]:
    return {
        "mode": mode.mode,
        "group": mode.group,
        "trials": mode.trials,
        "value": mode.rate,
        "low": mode.interval.low,
        "high": mode.interval.high,
    }
