"""Build a campaign's report for people. It is short, and the main figure comes first.

To add a section, write a function that yields its blocks, and name it in `document`.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from passgrid.core.analysis.reports.condition_findings import ConditionFindings
from passgrid.core.analysis.reports.document import (
    MOST_ROWS,
    Block,
    Column,
    Command,
    Document,
    Item,
    Items,
    Outcomes,
    Outside,
    Paragraph,
    Section,
    Span,
    Table,
    Text,
)
from passgrid.core.analysis.reports.findings import Findings
from passgrid.core.analysis.reports.phrases import (
    gate_list,
    id_list,
    note_list,
    simulated_label,
    span,
)
from passgrid.core.analysis.stats.repeats import Repeat
from passgrid.core.analysis.stats.tasks import CountedReason, letters
from passgrid.core.base.text import count, one_line
from passgrid.core.base.units import duration, money, percent, points
from passgrid.core.records.fingerprint import SANDBOX
from passgrid.core.records.state import ERROR, FAIL

_RATE_COLUMNS = (Column("Pass rate", is_numeric=True), Column("Interval"))


def document(findings: Findings) -> Document:
    sections = (
        _rates,
        _conditions,
        _comparisons,
        _groups,
        _tasks,
        _reviews,
        _errors,
        _notes_and_gates,
        _ending,
    )
    blocks = [block for section in sections for block in section(findings)]
    return Document(_title(findings), _size_and_cost(findings), blocks)


def _title(findings: Findings) -> Text:
    header = findings.state.header
    figures = findings.first.figures
    rate = "" if figures.rate is None else f": {figures.headline} passed"
    return [Outside(header.name, 80), rate + simulated_label(header)]


def _size_and_cost(findings: Findings) -> str:
    """Return the campaign's size, time and cost in one line."""
    state = findings.state
    size = f"{count(len(state.tasks), 'task')} × {count(findings.first.figures.rounds, 'round')}"
    trials = count(sum(condition.counts.finished for condition in findings.conditions), "trial")
    if state.origin.has_clock:
        trials += f" in {duration(state.clock)}"
    parts = [size, trials]
    if state.cost is not None:
        cost = money(state.cost)
        if findings.unpriced:
            cost += f" and {findings.unpriced:,} of unknown cost"
        if state.has_an_unpriced_judge:
            cost += " without the judge"
        parts.append(cost)
    elif state.tokens:
        parts.append(f"{count(state.tokens, 'token')}, cost unknown")
    elif state.tokens == 0 or state.rule.max_cost:
        parts.append("cost unknown")
    if state.user_usage.cost is not None:
        parts.append(f"{money(state.user_usage.cost)} more for the user's model")
    elif state.user_usage.tokens is not None:
        parts.append(f"{count(state.user_usage.tokens, 'token')} more for the user's model")
    if (sandbox := state.fingerprint.facts.get(SANDBOX, "none")) != "none":
        parts.append(f"sandbox: {one_line(str(sandbox), 20)}")
    return " · ".join(parts)


def _rates(findings: Findings) -> Iterator[Block]:
    yield Section("", [rates_table(findings.first), Paragraph(findings.first.method_sentence)])


def rates_table(condition: ConditionFindings) -> Table:
    """Return the table of a condition's headline figures."""
    columns = [Column(), Column("Value", is_numeric=True), Column("Interval"), Column()]
    return Table(columns, list(_rate_rows(condition)), needs_titles=False, as_cards=True)


def _rate_rows(condition: ConditionFindings) -> Iterator[list[str]]:
    figures = condition.figures
    tasks = len(figures.passes)
    remark = f"{100 * (1 - figures.alpha):g}% sure, {points(figures.interval.half_width)}"
    if figures.has_no_single_rate:
        remark = f"errors as fails, and as passes; {100 * (1 - figures.alpha):g}% sure"
    elif tasks == 1 or figures.errors.any():
        verdicts = int(figures.passes.sum() + figures.fails.sum())
        remark += f", from {count(verdicts, 'verdict')}"
    yield ["Pass rate", figures.headline, span(figures.interval), remark]
    if figures.has_no_single_rate:
        remark = f"without the {count(int(figures.errors.sum()), 'error')}"
        yield ["Of the verdicts", percent(figures.rate), "", remark]
    if condition.overruled:
        graded = condition.as_graded
        remark = f"before {count(condition.overruled, 'verdict was', 'verdicts were')} overruled"
        yield ["As graded", percent(graded.rate), span(graded.interval), remark]
    if tasks == 1 or figures.rate is None:
        return
    k = figures.rounds
    if k > 1:
        yield _repeat_row("Passed every time", figures.all_of(k), f"all of {k}", tasks)
        yield _repeat_row("Passed at least once", figures.any_of(k), f"any of {k}", tasks)
    if figures.similar_tasks is not None:
        yield ["On similar tasks", "", span(figures.similar_tasks), ""]


def _repeat_row(label: str, repeat: Repeat, remark: str, tasks: int) -> list[str]:
    if repeat.value is None:
        return [label, "", "not enough trials", remark]
    if repeat.tasks < tasks:
        remark += f", from {repeat.tasks:,} of {tasks:,} tasks"
    return [label, percent(repeat.value), span(repeat.interval), remark]


def _conditions(findings: Findings) -> Iterator[Block]:
    if len(findings.conditions) == 1:
        return
    rows: list[list[Text]] = [
        [Outside(condition.name, 64), condition.figures.headline, span(condition.figures.interval)]
        for condition in findings.conditions
    ]
    table = Table([Column("Condition"), *_RATE_COLUMNS], rows, needs_titles=False)
    yield Section("Conditions (the other figures are for the first)", [table])


def _comparisons(findings: Findings) -> Iterator[Block]:
    items = []
    for versus in findings.comparisons:
        comparison = versus.comparison
        text: list[Span] = [Outside(versus.name), " against ", Outside(versus.against)]
        text.append(f": {versus.summary}.")
        if more_rounds := comparison.more_rounds():
            text.append(f" About {count(more_rounds, 'more round')} would settle it.")
        if comparison.beyond_chance:
            text += [" Changed beyond chance: ", *id_list(comparison.beyond_chance, 4), "."]
        if comparison.unmatched:
            text += [" Unmatched: ", *id_list(comparison.unmatched, 4), "."]
        items.append(Item(text))
    yield Items(items)


def _groups(findings: Findings) -> Iterator[Block]:
    if not findings.by:
        return
    rows: list[list[Text]] = []
    # A group's conditions stand together, so that they are easy to compare.
    for groups in zip(*(condition.groups for condition in findings.conditions), strict=True):
        for condition, (name, tasks, figures) in zip(findings.conditions, groups, strict=True):
            label: list[Span] = [Outside(name, 40, is_id=True)]
            if len(findings.conditions) > 1:
                label += [" in ", Outside(condition.name, 30)]
            rows.append([label, count(tasks, "task"), figures.headline, span(figures.interval)])
    field = Outside(findings.by, 40)
    remark = f"each interval is {100 * findings.state.header.confidence:g}% sure by itself"
    table = Table([Column(field), Column("Tasks"), *_RATE_COLUMNS], rows, needs_titles=False)
    yield Section(["By ", field, f" ({remark})"], [table])


def _tasks(findings: Findings) -> Iterator[Block]:
    condition = findings.first
    counts = condition.counts
    if not counts.verdicts.any():
        return
    if len(condition.state.tasks) == 1:
        yield _only_task(condition)
        return
    flaky = count(int(counts.flaky.sum()), "task")
    title = f"Flaky: {flaky}, {count(len(condition.flips.task), 'flip')}"
    yield Section(title, [_task_table(condition, counts.flaky)], is_folded=True)
    yield Items(list(_tasks_that_never_flipped(condition)))
    title = f"Never passed: {count(int(counts.never_passed.sum()), 'task')}"
    table = _task_table(condition, counts.never_passed)
    yield Section(title, [table], is_folded=True, in_terminal=False)


def _only_task(condition: ConditionFindings) -> Section:
    counts = condition.counts
    if counts.flaky[0]:
        title = f"Flaky: {count(len(condition.flips.task), 'flip')}"
    elif counts.never_failed[0]:
        title = f"No failure in {counts.verdicts[0]:,}"
    else:
        title = f"No pass in {counts.verdicts[0]:,}"
    columns = [Column("Task", terminal_width=20), Column("Passed"), Column("Attempts")]
    task = Outside(condition.state.tasks[0].id, 80, is_id=True)
    row: list[Text] = [task, condition.score(0), Outcomes(letters(condition.status[0]), 120)]
    reasons = [Item(text) for text in _reason_texts(condition.reasons(FAIL, 3))]
    return Section(title, [Table(columns, [row], needs_titles=False), Items(reasons)])


def _task_table(condition: ConditionFindings, chosen: NDArray[np.bool_]) -> Table:
    """Return a table of the chosen tasks, the worst first. Each must have a failure."""
    columns = [
        Column("Task", terminal_width=32),
        Column("Passed", is_numeric=True),
        Column("Attempts", terminal_width=20),
        Column("Commonest failure"),
    ]
    tasks = condition.counts.worst_first(chosen)
    rows: list[list[Text]] = [
        [
            Outside(condition.state.tasks[task].id, 80, is_id=True),
            condition.score(task),
            Outcomes(letters(condition.status[task])),
            Outside(condition.commonest_failure(task), 120),
        ]
        for task in tasks[:MOST_ROWS]
    ]
    return Table(columns, rows, total=len(tasks), needs_titles=False)


def _tasks_that_never_flipped(condition: ConditionFindings) -> Iterator[Item]:
    counts = condition.counts
    if counts.never_passed.any():
        ids = [condition.state.tasks[task].id for task in np.flatnonzero(counts.never_passed)]
        reasons = condition.reasons(FAIL, 3, counts.never_passed)
        details = _reason_texts(reasons)
        fails = int(counts.fails[counts.never_passed].sum())
        if other_fails := fails - sum(reason.times for reason in reasons):
            details.append(f"and {count(other_fails, 'other failure')}")
        label = f"No pass in {_verdict_range(condition, counts.never_passed)}"
        yield Item([f"{count(len(ids), 'task')} (", *id_list(ids, 4), ")"], label, details)
    if counts.never_failed.any():
        label = f"No failure in {_verdict_range(condition, counts.never_failed)}"
        yield Item(count(int(counts.never_failed.sum()), "task"), label)


def _verdict_range(condition: ConditionFindings, tasks: NDArray[np.bool_]) -> str:
    """Say how many verdicts each of these tasks has, such as `10` or `8 to 10`."""
    verdicts = condition.counts.verdicts[tasks]
    fewest, most = int(verdicts.min()), int(verdicts.max())
    return f"{most:,}" if fewest == most else f"{fewest:,} to {most:,}"


def _reason_texts(reasons: list[CountedReason]) -> list[Text]:
    return [[f"{times:,} × ", Outside(text, 120)] for times, text in reasons if text]


def _reviews(findings: Findings) -> Iterator[Block]:
    columns = [Column("Trial", terminal_width=40), Column("Verdict"), Column("Notes")]
    rows: list[list[Text]] = [
        [
            Outside(findings.state.label(slot), 120, is_id=True),
            f"{trial.outcome}, graded {trial.graded}" if trial.graded else trial.outcome,
            Outside(" · ".join(trial.notes), 400),
        ]
        for slot, trial in findings.reviewed.items()
    ]
    table = Table(columns, rows, total=len(rows), needs_titles=False)
    yield Section(f"Reviewed: {count(len(rows), 'trial')}", [table], is_folded=True)


def _errors(findings: Findings) -> Iterator[Block]:
    condition = findings.first
    items = []
    if condition.errors or condition.retried:
        errors = count(condition.errors, "trial")
        text = f"{errors} without a verdict; {condition.retried:,} retried."
        if condition.figures.rate is not None:
            strict_rate = percent(condition.tracker.errors_as_failures())
            text += f" With every error as a failure, {strict_rate}."
        items.append(Item(text, "Errors", _reason_texts(condition.reasons(ERROR, 3))))
    if cut_off := condition.state.cut_off:
        text = count(cut_off, "trial")
        if cut_off > condition.unfinished:
            text += f", {cut_off - condition.unfinished:,} since run again"
        items.append(Item(f"{text}.", "Cut off"))
    yield Items(items)


def _notes_and_gates(findings: Findings) -> Iterator[Block]:
    yield note_list(findings.warnings)
    yield gate_list(findings.gates)


def _ending(findings: Findings) -> Iterator[Block]:
    steps = [Item(Command(step.command), step.label) for step in findings.next_steps()]
    yield Items([Item(findings.why_it_stopped()), *steps])
