"""The JSON of `explain`. Its keys are a contract: add to them, never change them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from passgrid.core.reading.diagnosis.explanation import Explanation, ModeRate
from passgrid.core.reading.diagnosis.measures.base import Pointer
from passgrid.core.reading.reports.json_form import SCHEMA
from passgrid.core.reading.stats.gates import Gate
from passgrid.core.vocabulary.events import Slot


def as_dict(found: Explanation, warnings: Sequence[str], gates: Sequence[Gate]) -> dict[str, Any]:
    state, own = found.state, _of_condition(found)
    report = {
        "schema": SCHEMA,
        "name": state.header.name,
        "simulated": state.header.simulated,
        "findings": [
            {
                "text": each.text,
                "evidence": each.evidence,
                "failures": each.failures,
                "trials": [_pointer(found, pointer) for pointer in each.trials],
            }
            for each in found.findings
        ],
        **own,
        "mast": {
            "labelled_by": "rule" if found.checks.judged is None else "model",
            "modes": [_mode(each) for each in found.mast_modes],
        },
        "measures": {each.key: each.data for each in found.measures},
        "not_measured": {each.key: each.summary for each in found.measures if each.data is None},
        "gates": [gate._asdict() for gate in gates],
        "warnings": list(warnings),
    }
    if len(state.conditions) > 1:
        report["conditions"] = [
            {"name": name}
            | (
                own
                if index == found.condition
                else _of_condition(Explanation(found.diagnosis, index))
            )
            for index, name in enumerate(state.conditions)
        ]
    return report


def _of_condition(found: Explanation) -> dict[str, Any]:
    return {
        "failures": [
            {
                **_trial(found, facts.slot),
                "mode": facts.modes[0],
                "modes": list(facts.modes),
                "mast": (found.checks.judged or {}).get(facts.slot),
                "reason": found.state.note(facts.slot).reason,
                "suspects": [
                    {key: value for key, value in each._asdict().items() if value != ""}
                    for each in found.suspects[facts.slot]
                ],
            }
            for facts in found.failing
        ],
        "modes": [_mode(each) for each in found.modes],
        "flips": [
            {
                **_trial(found, flip.slot),
                "to": "fail" if flip.slot == flip.failing else "pass",
                "blame": flip.party,
                "why": flip.why,
            }
            for flip in found.flips
        ],
    }


def _trial(found: Explanation, slot: Slot) -> dict[str, Any]:
    return {"task": found.name(slot.task), "attempt": slot.attempt + 1}


def _pointer(found: Explanation, pointer: Pointer) -> dict[str, Any]:
    condition = found.state.conditions[pointer.slot.condition]
    return {**_trial(found, pointer.slot), "condition": condition, "step": pointer.step}


def _mode(each: ModeRate) -> dict[str, Any]:
    named = {"mode": each.mode, "group": each.group, "trials": each.trials}
    return {**named, "value": each.rate, **each.interval._asdict()}
