"""The report that people read: short, with the figure that matters first."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator

import numpy as np

from passgrid.core.base.text import aligned, count, listing, one_line, printable
from passgrid.core.base.units import duration, money, percent, points
from passgrid.core.reading.reports.findings import ConditionFindings, Findings
from passgrid.core.reading.stats.intervals import Interval
from passgrid.core.reading.stats.repeats import Repeat
from passgrid.core.reading.stats.tasks import letters
from passgrid.core.vocabulary.state import ERROR, FAIL

_MOST_TASKS = 8
_MOST_LETTERS = 20


def as_text(findings: Findings, width: int = 100) -> str:
    blocks = [
        _heading(findings),
        _rates(findings.first),
        _conditions(findings),
        _comparisons(findings, width),
        _tasks(findings.first, width),
        _errors(findings.first, width),
        (line for text in findings.warnings for line in wrapped(f"Note: {text}", width)),
        (line for gate in findings.gates for line in wrapped(gate.sentence, width)),
        _ending(findings, width),
    ]
    return printable("\n\n".join(text for block in blocks if (text := "\n".join(block))))


def headline(findings: Findings) -> str:
    state, figures = findings.state, findings.first.figures
    trials = sum(each.counts.finished for each in findings.conditions)
    parts = [f"{count(len(state.tasks), 'task')} × {count(figures.rounds, 'round')}"]
    timed = f" in {duration(state.clock)}" if state.origin.has_clock else ""
    parts.append(count(trials, "trial") + timed)
    if state.cost is not None:
        unknown = f" and {findings.unpriced:,} of unknown cost" if findings.unpriced else ""
        parts.append(money(state.cost) + unknown)
    elif state.tokens is not None or state.rule.max_cost:
        parts.append(
            f"{count(state.tokens, 'token')}, cost unknown" if state.tokens else "cost unknown"
        )
    return " · ".join(parts)


def span(interval: Interval) -> str:
    return f"{percent(interval.low)} to {percent(interval.high)}"


def wrapped(text: str, width: int) -> list[str]:
    return textwrap.wrap(
        one_line(text, 2000), width, subsequent_indent="  ", break_on_hyphens=False
    )


def _heading(findings: Findings) -> Iterator[str]:
    header = findings.state.header
    yield one_line(header.name, 80) + (" (simulated agent and costs)" if header.simulated else "")
    yield headline(findings)


def _rates(found: ConditionFindings) -> Iterator[str]:
    for label, value, interval, remark in rate_rows(found):
        yield f"  {label:<22}{value:>7}   {interval:<17} {remark}".rstrip()


def rate_rows(found: ConditionFindings) -> Iterator[tuple[str, str, str, str]]:
    """The headline figures: each with its label, value, interval and a remark."""
    figures = found.figures
    tasks = len(figures.passes)

    def row(
        label: str, value: float | None, interval: Interval, remark: str
    ) -> tuple[str, str, str, str]:
        return label, percent(value), span(interval), remark

    def repeat_row(label: str, repeat: Repeat, remark: str) -> tuple[str, str, str, str]:
        if repeat.value is None:
            return label, "", "not enough trials", remark
        among = f", from {repeat.tasks:,} of {tasks:,} tasks" if repeat.tasks < tasks else ""
        return row(label, repeat.value, repeat.interval, remark + among)

    verdicts = int(figures.passes.sum() + figures.fails.sum())
    confidence = f"{100 * (1 - figures.alpha):g}% sure, {points(figures.interval.half_width)}"
    if tasks == 1 or figures.errors.any():
        confidence += f", from {count(verdicts, 'verdict')}"
    yield row("Pass rate", figures.rate, figures.interval, confidence)
    if tasks == 1 or figures.rate is None:
        return
    if (k := figures.rounds) > 1:
        yield repeat_row("Passed every time", figures.all_of(k), f"all of {k}")
        yield repeat_row("Passed at least once", figures.any_of(k), f"any of {k}")
    if similar := figures.similar_tasks:
        yield "On similar tasks", "", span(similar), ""


def _conditions(findings: Findings) -> Iterator[str]:
    if len(findings.conditions) == 1:
        return
    yield "Conditions (the other figures are for the first)"
    rows = [
        [one_line(each.name, 30), f"{percent(each.figures.rate):>6}", span(each.figures.interval)]
        for each in findings.conditions
    ]
    yield from (f"  {line}".rstrip() for line in aligned(rows, 3))


def _comparisons(findings: Findings, width: int) -> Iterator[str]:
    for each in findings.comparisons:
        found = each.comparison
        text = f"{each.name} against {each.against}: {each.summary}."
        text += (
            f" About {count(more, 'more round')} would settle it."
            if (more := found.more_rounds())
            else ""
        )
        text += (
            f" Changed beyond chance: {listing(found.beyond_chance, 4)}."
            if found.beyond_chance
            else ""
        )
        yield from wrapped(
            text + f" Unmatched: {listing(found.unmatched, 4)}." * bool(found.unmatched), width
        )


def _tasks(found: ConditionFindings, width: int) -> Iterator[str]:
    counts, tasks = found.counts, found.state.tasks
    verdicts = counts.passes + counts.fails
    if not verdicts.any():
        return

    def in_how_many(which: np.ndarray) -> str:
        least, most = int(verdicts[which].min()), int(verdicts[which].max())
        return f"{most:,}" if least == most else f"{least:,} to {most:,}"

    flaky = np.flatnonzero(counts.flaky)
    if len(tasks) == 1:
        outcomes = letters(found.status[0])
        verdict = f"No {'failure' if counts.passes[0] else 'pass'} in {verdicts[0]:,}"
        yield f"Flaky: {count(len(found.flips.task), 'flip')}" if flaky.size else verdict
        yield f"  {outcomes if len(outcomes) <= width - 2 else outcomes[: width - 3] + '…'}"
        yield from _reason_lines(found.reasons(FAIL, 3), width)
        return
    if flaky.size:
        yield f"Flaky: {count(flaky.size, 'task')}, {count(len(found.flips.task), 'flip')}"
        shown = flaky[np.argsort(counts.passes[flaky] / verdicts[flaky], kind="stable")][
            :_MOST_TASKS
        ]
        yield from _flaky_rows(found, shown.tolist(), width)
        if flaky.size > len(shown):
            yield f"  and {flaky.size - len(shown):,} more"
    if (never := counts.never_passed).any():
        names = listing((tasks[index].id for index in np.flatnonzero(never)), 4)
        summary = f"No pass in {in_how_many(never)}: {count(int(never.sum()), 'task')} ({names})"
        yield from wrapped(summary, width)
        reasons = found.reasons(FAIL, 3, never)
        yield from _reason_lines(reasons, width)
        if others := int(counts.fails[never].sum()) - sum(times for times, _ in reasons):
            yield f"  and {count(others, 'other failure')}"
    if (always := counts.never_failed).any():
        yield f"No failure in {in_how_many(always)}: {count(int(always.sum()), 'task')}"


def _reason_lines(reasons: list[tuple[int, str]], width: int) -> list[str]:
    return [f"  {times:,} × {one_line(why, width - 10)}" for times, why in reasons if why]


def _flaky_rows(found: ConditionFindings, shown: list[int], width: int) -> Iterator[str]:
    counts = found.counts
    rows = [
        [
            one_line(found.state.tasks[index].id, 32),
            f"{counts.passes[index]}/{counts.passes[index] + counts.fails[index]}",
            one_line(letters(found.status[index]), _MOST_LETTERS),
        ]
        for index in shown
    ]
    for index, start in zip(shown, aligned(rows), strict=True):
        why = found.reasons(FAIL, 1, index)[0][1]
        yield f"  {start}{one_line(why, max(width - 2 - len(start), 12))}".rstrip()


def _errors(found: ConditionFindings, width: int) -> Iterator[str]:
    if found.errors or found.retried:
        summary = (
            f"Errors: {count(found.errors, 'trial')} without a verdict; {found.retried:,} retried."
        )
        if found.figures.rate is not None:
            strict = percent(found.tracker.errors_as_failures())
            summary += f" With every error as a failure, {strict}."
        yield from wrapped(summary, width)
        yield from _reason_lines(found.reasons(ERROR, 3), width)
    if cut_off := found.state.cut_off:
        again = (
            f", {cut_off - found.unfinished:,} since run again"
            if cut_off > found.unfinished
            else ""
        )
        yield f"Cut off: {count(cut_off, 'trial')}{again}."


def _ending(findings: Findings, width: int) -> Iterator[str]:
    yield from wrapped(findings.why_it_stopped(), width)
    yield from (f"{label}: {command}" for label, command in findings.next_steps())
