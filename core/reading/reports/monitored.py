"""What a monitor has seen, as text and JSON."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from passgrid.core.base.text import aligned, count, one_line, printable
from passgrid.core.base.units import percent
from passgrid.core.reading.reports.json_form import SCHEMA
from passgrid.core.reading.reports.text import span, wrapped
from passgrid.core.reading.stats.drift import RUNS_BETWEEN_FALSE_ALARMS
from passgrid.core.reading.stats.gauges import Rolling
from passgrid.core.reading.stats.intervals import Interval
from passgrid.core.reading.stats.monitor_state import VERDICTS_TO_LEARN, Kind, MonitorState
from passgrid.core.vocabulary.events import Outcome

_MOST_ROWS = 8


def worst_kinds(state: MonitorState) -> list[tuple[str, Kind]]:
    """By the top of their intervals, so that one bad run of a rare kind does not lead."""
    return sorted(
        state.kinds.items(), key=lambda pair: (pair[1].passes.interval(state.alpha).high, pair[0])
    )


def mode_rates(state: MonitorState) -> list[tuple[str, float, Interval]]:
    found = [
        (
            mode,
            1 - (gauge.mean or 0),
            Interval(*(1 - end for end in gauge.interval(state.alpha)[::-1])),
        )
        for mode, gauge in state.free_of.items()
    ]
    return sorted(found, key=lambda row: -row[1])


def promise(state: MonitorState) -> str:
    if (detector := state.passes.detector) is None:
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
    if state.burn_rate is not None:
        parts.append(f"burn rate {state.burn_rate:.1f}×")
    if state.consistency.mean is not None:
        parts.append(f"consistency {state.consistency.mean:.2f}")
    return " · ".join(parts)


def _warnings(state: MonitorState, problems: Sequence[str]) -> list[str]:
    ending = [state.stop.message] if state.stop and state.stop.message else []
    if state.watch.min_rate and state.runs and not state.passes.count:
        ending.append("No run has a verdict, so nothing was held to --min-rate.")
    return [*problems, *(notice.text for notice in state.notices[-20:]), *ending]


def as_text(state: MonitorState, problems: Sequence[str], width: int) -> str:
    passes, seen = state.passes, state.outcomes
    totals = [
        count(state.runs, "run"),
        f"{seen[Outcome.PASS]:,} passed",
        f"{seen[Outcome.FAIL]:,} failed",
    ]
    totals += [count(seen[Outcome.ERROR], "error")] * bool(seen[Outcome.ERROR])
    totals += [f"{seen[Outcome.SKIPPED]:,} not judged"] * bool(seen[Outcome.SKIPPED])
    figures = []
    if passes.recent:
        last = count(len(passes.recent), "verdict")
        window = f"{span(passes.interval(state.alpha))}, over the last {last}"
        figures.append(["Pass rate", percent(passes.mean), window])
    if (left := state.budget_left) is not None:
        burning = f"left at {percent(state.watch.min_rate)}; burn rate {state.burn_rate:.1f}×"
        figures.append(["Error budget", f"{left:.0%}", burning])
    if state.consistency.mean is not None:
        figures.append(["Consistency", f"{state.consistency.mean:.2f}", ""])
    kinds = [
        [one_line(name, 40), percent(kind.passes.mean), f"of the last {len(kind.passes.recent)}"]
        for name, kind in worst_kinds(state)[:_MOST_ROWS]
        if kind.passes.recent and len(state.kinds) > 1
    ]
    modes = [
        [mode, percent(rate), span(ends)] for mode, rate, ends in mode_rates(state)[:_MOST_ROWS]
    ]
    lines = [one_line(state.header.name, 80), " · ".join(totals)]
    for title, rows in (
        ([], figures),
        (["Kinds, the worst first"], kinds),
        (["Failure modes"], modes),
    ):
        lines += ["", *title, *(f"  {line}".rstrip() for line in aligned(rows, 3))] * bool(rows)
    alarms = [
        f"ALARM at run {each.run:,}: {each.text}." for each in list(state.alarms)[-_MOST_ROWS:]
    ]
    closing = [
        *(f"Note: {text}" for text in _warnings(state, problems)),
        *(alarms or ["No alarm."]),
    ]
    lines += ["", *(line for text in (*closing, promise(state)) for line in wrapped(text, width))]
    return printable("\n".join(lines))


def as_dict(state: MonitorState, problems: Sequence[str], recording: Path | None) -> dict[str, Any]:
    def rate(rolling: Rolling) -> dict[str, Any]:
        ends = rolling.interval(state.alpha)._asdict()
        return {"value": rolling.mean, **ends, "window": len(rolling.recent)}

    passes, seen = state.passes, state.outcomes
    names = {"passed": Outcome.PASS, "failed": Outcome.FAIL, "errors": Outcome.ERROR}
    budget = {
        "min_rate": state.watch.min_rate,
        "left": state.budget_left,
        "burn_rate": state.burn_rate,
    }
    return {
        "schema": SCHEMA,
        "recording": str(recording.absolute()) if recording else None,
        "name": state.header.name,
        "runs": state.runs,
        "alarm_at": state.first_alarm,
        "alarms": [
            {"run": each.run, "what": each.what, "text": each.text} for each in state.alarms
        ],
        "level": passes.detector.level if passes.detector else None,
        "runs_between_false_alarms": RUNS_BETWEEN_FALSE_ALARMS,
        "trials": {
            key: seen[outcome] for key, outcome in (names | {"unjudged": Outcome.SKIPPED}).items()
        },
        "pass_rate": rate(passes)
        | {"overall": passes.total / passes.count if passes.count else None},
        "budget": None if state.watch.min_rate is None else budget,
        "consistency": state.consistency.mean,
        "kinds": [
            {"kind": name, "runs": kind.runs, **rate(kind.passes)}
            for name, kind in worst_kinds(state)
        ],
        "modes": [
            {"mode": mode, "value": value, **ends._asdict()}
            for mode, value, ends in mode_rates(state)
        ],
        "warnings": _warnings(state, problems),
    }
