"""These are the exit codes, which scripts rely on."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from passgrid.core.analysis.reports.findings import Findings
    from passgrid.core.analysis.stats.gates import Gate

DONE = 0
GATE_FAILED = 1
BAD_INPUT = 2
UNDECIDED = 3
CUT_SHORT = 4
INTERRUPTED = 130


def of(gates: Iterable[Gate], cut_short: bool = False) -> int:
    verdicts = {gate.verdict for gate in gates}
    if "fail" in verdicts:
        return GATE_FAILED
    if cut_short:
        return CUT_SHORT
    if "undecided" in verdicts:
        return UNDECIDED
    return DONE


def of_campaign(findings: Findings) -> int:
    """Return the exit code of the process that ran the campaign."""
    stop = findings.state.stop
    if stop is None:
        return of(findings.gates, cut_short=True)
    if stop.interrupted:
        return INTERRUPTED
    has_verdicts = findings.state.without_quarantined().has_verdicts
    return of(findings.gates, cut_short=stop.reason.is_halt or not has_verdicts)
