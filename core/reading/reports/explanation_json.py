"""The JSON of `explain`. Its keys are a contract: add to them, never change them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from passgrid.core.reading.diagnosis.explanation import BlamedFlip, Explanation, ModeRate
from passgrid.core.reading.diagnosis.features import TrialFeatures
from passgrid.core.reading.diagnosis.measures.base import Finding, Pointer
from passgrid.core.reading.diagnosis.suspects import Suspect
from passgrid.core.reading.reports.json_form import SCHEMA
from passgrid.core.reading.stats.gates import Gate
from passgrid.core.vocabulary.events import Slot


def as_dict(
    explanation: Explanation, warnings: Sequence[str], gates: Sequence[Gate]
) -> dict[str, Any]:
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
    """The keys that are given for each condition."""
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
    """A suspect, without the tool, field or fault if it has none."""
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
