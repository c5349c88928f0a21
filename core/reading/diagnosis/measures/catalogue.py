"""List every measure, in the order in which reports show them."""

from __future__ import annotations

from passgrid.core.reading.diagnosis.measures import (
    conduct,
    context,
    disturbance,
    horizon,
    recovery,
    resources,
    sameness,
    validity,
)

MEASURES = (
    sameness.distinct_outputs,
    sameness.consistency,
    sameness.action_space,
    recovery.error_recovery,
    recovery.graceful_failure,
    recovery.partial_credit,
    horizon.horizon,
    context.context_rot,
    context.collapse,
    recovery.reflection,
    conduct.bounds,
    conduct.handoffs,
    validity.validity,
    resources.resources,
    disturbance.faults,
    disturbance.variance,
)
