"""Report what a monitor has seen, as a document and as JSON."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from passgrid.core.analysis.reports.document import (
    Block,
    Column,
    Document,
    Item,
    Items,
    Outside,
    Section,
    Table,
    Text,
)
from passgrid.core.analysis.reports.json_form import SCHEMA, absolute_path, estimate_dict
from passgrid.core.analysis.reports.phrases import note_list, span
from passgrid.core.analysis.stats.gauges import MOST_ERRORS, RUNS_BETWEEN_FALSE_ALARMS, Rolling
from passgrid.core.analysis.stats.intervals import Interval
from passgrid.core.analysis.stats.monitor_state import VERDICTS_TO_LEARN, MonitorState, RunKind
from passgrid.core.base.text import count
from passgrid.core.base.units import percent
from passgrid.core.records.events import Outcome

_FEWEST_VERDICTS_TO_RANK = 5
_MOST_ROWS = 8
_MOST_NOTICES = 20


class ModeShare(NamedTuple):
    """A mode's share is that of the window's verdicts that show it."""

    mode: str
    rate: float
    interval: Interval


def is_rare(kind: RunKind) -> bool:
    """Return whether a kind has so few verdicts that one bad run could make it seem the worst."""
    return len(kind.passes.recent) < _FEWEST_VERDICTS_TO_RANK


def worst_kinds(state: MonitorState) -> list[tuple[str, RunKind]]:
    """Return each kind with its name, the lowest pass rate first, and the rare kinds last."""

    def rank(name: str) -> tuple[bool, float, str]:
        kind = state.kinds[name]
        rate = kind.passes.mean
        return is_rare(kind), math.inf if rate is None else rate, name

    return [(name, state.kinds[name]) for name in sorted(state.kinds, key=rank)]


def mode_rates(state: MonitorState) -> list[ModeShare]:
    """Return the failure modes, the commonest first."""
    shares = []
    for mode, free_of_mode in state.free_of.items():
        rate = 1 - (free_of_mode.mean or 0)
        shares.append(ModeShare(mode, rate, free_of_mode.interval(state.alpha).complement()))
    return sorted(shares, key=lambda share: -share.rate)


def promise(state: MonitorState) -> str:
    """Return a sentence that says how rare false alarms are, or when that will be known."""
    detector = state.passes.detector
    if detector is None:
        return f"With no --min-rate or --baseline, {VERDICTS_TO_LEARN} verdicts set the level."
    return (
        f"While the rate is {percent(detector.level)} or more, false alarms come at least "
        f"{RUNS_BETWEEN_FALSE_ALARMS:,} runs apart on average."
    )


def status_line(state: MonitorState) -> str:
    parts = [count(state.runs, "run")]
    if state.passes.recent:
        parts.append(
            f"{percent(state.passes.mean)} of the last {len(state.passes.recent):,} passed"
        )
    if state.outages.error_rate:
        parts.append(f"{percent(state.outages.error_rate)} errors")
    if state.burn_rate is not None:
        parts.append(f"burn rate {state.burn_rate:.1f}×")
    if state.consistency.mean is not None:
        parts.append(f"consistency {state.consistency.mean:.2f}")
    return " · ".join(parts)


def _warnings(state: MonitorState, problems: Sequence[str]) -> list[str]:
    warnings = list(problems)
    warnings += [notice.text for notice in state.notices[-_MOST_NOTICES:]]
    if state.stop and state.stop.message:
        warnings.append(state.stop.message)
    if state.watch.min_rate and state.runs and not state.passes.count:
        warnings.append("No run has a verdict, so nothing was held to --min-rate.")
    if state.outages.error_rate > MOST_ERRORS:
        latest = count(len(state.outages.free_of_errors.recent), "run")
        warnings.append(
            f"{percent(state.outages.error_rate)} of the last {latest} ended in an error, and the "
            "pass rate says nothing of those."
        )
    return warnings


def document(state: MonitorState, problems: Sequence[str]) -> Document:
    blocks: list[Block] = [
        _figures(state),
        Section("Kinds, the worst first", [_kinds(state)]),
        Section("Failure modes", [_modes(state)]),
        note_list(_warnings(state, problems)),
        _alarms(state),
    ]
    return Document(Outside(state.header.name, 80), _totals(state), blocks)


def _totals(state: MonitorState) -> str:
    outcomes = state.outcomes
    parts = [
        count(state.runs, "run"),
        f"{outcomes[Outcome.PASS]:,} passed",
        f"{outcomes[Outcome.FAIL]:,} failed",
    ]
    if outcomes[Outcome.ERROR]:
        parts.append(count(outcomes[Outcome.ERROR], "error"))
    if outcomes[Outcome.SKIPPED]:
        parts.append(f"{outcomes[Outcome.SKIPPED]:,} not judged")
    return " · ".join(parts)


def _figures(state: MonitorState) -> Table:
    passes = state.passes
    rows = []
    if passes.recent:
        window = count(len(passes.recent), "verdict")
        remark = f"{span(passes.interval(state.alpha))}, over the last {window}"
        rows.append(["Pass rate", percent(passes.mean), remark])
    if state.budget_left is not None:
        remark = f"left at {percent(state.watch.min_rate)}; burn rate {state.burn_rate:.1f}×"
        rows.append(["Error budget", f"{state.budget_left:.0%}", remark])
    if state.consistency.mean is not None:
        rows.append(["Consistency", f"{state.consistency.mean:.2f}", ""])
    columns = [Column(), Column("Value", is_numeric=True), Column()]
    return Table(columns, rows, needs_titles=False, as_cards=True)


def _kinds(state: MonitorState) -> Table:
    rows: list[list[Text]] = []
    if len(state.kinds) > 1:  # A single kind would only repeat the pass rate.
        for name, kind in worst_kinds(state)[:_MOST_ROWS]:
            if kind.passes.recent:
                window = f"of the last {len(kind.passes.recent)}"
                rows.append([Outside(name, 40), percent(kind.passes.mean), window])
    columns = [Column("Kind"), Column("Pass rate", is_numeric=True), Column()]
    return Table(columns, rows, needs_titles=False)


def _modes(state: MonitorState) -> Table:
    rows: list[list[Text]] = [
        [Outside(share.mode), percent(share.rate), span(share.interval)]
        for share in mode_rates(state)[:_MOST_ROWS]
    ]
    columns = [Column("Mode"), Column("Rate", is_numeric=True), Column("Interval")]
    return Table(columns, rows, needs_titles=False)


def _alarms(state: MonitorState) -> Items:
    alarms = [
        Item(f"{alarm.text}.", f"ALARM at run {alarm.run:,}", tone="fail")
        for alarm in list(state.alarms)[-_MOST_ROWS:]
    ]
    return Items([*(alarms or [Item("No alarm.")]), Item(promise(state))])


def as_dict(state: MonitorState, problems: Sequence[str], recording: Path | None) -> dict[str, Any]:
    passes = state.passes
    level = passes.detector.level if passes.detector else None
    overall_rate = passes.total / passes.count if passes.count else None
    return {
        "schema": SCHEMA,
        "recording": absolute_path(recording),
        "name": state.header.name,
        "runs": state.runs,
        "alarm_at": state.first_alarm,
        "alarms": [
            {"run": alarm.run, "what": alarm.what, "text": alarm.text} for alarm in state.alarms
        ],
        "level": level,
        "runs_between_false_alarms": RUNS_BETWEEN_FALSE_ALARMS,
        "trials": {
            "passed": state.outcomes[Outcome.PASS],
            "failed": state.outcomes[Outcome.FAIL],
            "errors": state.outcomes[Outcome.ERROR],
            "unjudged": state.outcomes[Outcome.SKIPPED],
        },
        "pass_rate": {**_window_dict(passes, state.alpha), "overall": overall_rate},
        "budget": _budget_dict(state),
        "consistency": state.consistency.mean,
        "kinds": [
            {"kind": name, "runs": kind.runs, **_window_dict(kind.passes, state.alpha)}
            for name, kind in worst_kinds(state)
        ],
        "modes": [
            {"mode": share.mode, **estimate_dict(share.rate, share.interval)}
            for share in mode_rates(state)
        ],
        "warnings": _warnings(state, problems),
    }


def _window_dict(passes: Rolling, alpha: float) -> dict[str, Any]:
    return {**estimate_dict(passes.mean, passes.interval(alpha)), "window": len(passes.recent)}


def _budget_dict(state: MonitorState) -> dict[str, Any] | None:
    if state.watch.min_rate is None:
        return None
    return {
        "min_rate": state.watch.min_rate,
        "left": state.budget_left,
        "burn_rate": state.burn_rate,
    }
