"""List every measure, in the order in which reports show them."""

from __future__ import annotations

from passgrid.core.analysis.diagnosis.measures import behaviour, length, validity, variation

MEASURES = (
    variation.distinct_outputs,
    variation.consistency,
    variation.action_space,
    behaviour.error_recovery,
    behaviour.graceful_failure,
    behaviour.partial_credit,
    length.horizon,
    length.context_rot,
    length.collapse,
    behaviour.reflection,
    behaviour.bounds,
    behaviour.handoffs,
    validity.validity,
    behaviour.resources,
    variation.faults,
    variation.variance,
)
