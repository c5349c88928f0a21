"""This module writes what `bisect` prints."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING, NamedTuple

from passgrid.cli.terminal import text_width
from passgrid.core.base.text import count, json_text, printable, table_lines
from passgrid.core.base.units import money

if TYPE_CHECKING:
    from passgrid.core.analysis.sources.taped import TapedTrial
    from passgrid.core.records.events import Bisection


class BisectionReport(NamedTuple):
    trial: TapedTrial
    result: Bisection
    warnings: list[str]


def as_text(report: BisectionReport) -> str:
    trial, result, warnings = report
    simulated = " (simulated)" if trial.state.header.simulated else ""
    lines = [f"{trial.label}{simulated}, {count(trial.calls, 'model call')}"]
    lines += textwrap.wrap(result.conclusion, text_width())
    replies = {"That reply": result.reply, "A branch that passed said there": result.instead}
    for title, reply in replies.items():
        if reply:
            lines += ["", title, textwrap.indent(printable(reply), "  ")]
    if result.curve:
        rows = [[str(point.k), f"{point.passes} of {point.branches}"] for point in result.curve]
        lines += ["", *table_lines([["Replies played back", "Branches that passed"], *rows])]
    spent = [count(result.trials, "branch", "branches")]
    if result.usage.tokens is not None:
        spent.append(count(result.usage.tokens, "token"))
    if result.usage.cost is not None:
        spent.append(money(result.usage.cost))
    lines += ["", f"Spent: {', '.join(spent)}."]
    if result.call:
        lines.append("From that step it seldom recovers. The mistake behind it may be earlier.")
    return "\n".join(lines + [f"Note: {warning}" for warning in warnings])


def as_json(report: BisectionReport) -> str:
    import msgspec

    from passgrid.core.analysis.reports.json_form import SCHEMA

    trial, result, warnings = report
    task, attempt, condition = trial.state.names(trial.slot)
    return json_text(
        {
            "schema": SCHEMA,
            "task": task,
            "attempt": attempt,
            "condition": condition,
            "simulated": trial.state.header.simulated,
            "step": result.call,
            "trial_step": result.step,
            "calls": trial.calls,
            "confidence": result.confidence,
            "reason": result.conclusion,
            "trials": result.trials,
            "curve": msgspec.to_builtins(result.curve),
            "reply": result.reply or None,
            "instead": result.instead or None,
            "tokens": result.usage.tokens,
            "cost": result.usage.cost,
            "warnings": warnings,
        }
    )
