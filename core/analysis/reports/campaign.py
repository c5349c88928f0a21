"""Build a campaign's report for people. It is short, and the main figure comes first.

To add a section, write a function that yields its blocks, and name it in `document`.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from passgrid.core.analysis.reports import audit, leaderboard
from passgrid.core.analysis.reports.baseline import BaselineFindings, FallenTask
from passgrid.core.analysis.reports.condition_findings import ConditionFindings, unfinished_trials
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
from passgrid.core.analysis.stats.decisions import ReferenceComparison
from passgrid.core.analysis.stats.repeats import Repeat
from passgrid.core.analysis.stats.tasks import CountedReason, letters
from passgrid.core.base.text import count, one_line
from passgrid.core.base.units import duration, how_sure, money, percent, points
from passgrid.core.records.fingerprint import SANDBOX
from passgrid.core.records.revision import Revision
from passgrid.core.records.state import ERROR, FAIL, TrialRecord, has_result

_RATE_COLUMNS = (Column("Pass rate", is_numeric=True), Column("Interval"))
_TASK_COLUMNS = (
    Column("Task", terminal_width=32),
    Column("Passed", is_numeric=True),
    Column("Attempts", terminal_width=20),
    Column("Commonest failure"),
)
_MOST_OTHERS_WITH_ERRORS = 4
_REMARKS_ON_FALLS = {"broke": "broke", "suspect": "suspect", "fell": "may be chance"}


def document(findings: Findings) -> Document:
    sections = (
        leaderboard.blocks,
        _fallen_tasks,
        _rates,
        audit.blocks,
        _since_the_previous,
        _comparisons,
        _groups,
        _tasks,
        _quarantined,
        _reviews,
        _errors,
        _notes_and_gates,
        _ending,
    )
    blocks = [block for section in sections for block in section(findings)]
    return Document(_title(findings), _size_and_cost(findings), blocks, _recap(findings))


def _title(findings: Findings) -> Text:
    header = findings.state.header
    condition = findings.featured
    title: list[Span] = [Outside(header.name, 80)]
    if condition.figures.rate is not None:
        name = Outside(condition.name, 80, is_id=True)
        rate = f"{condition.figures.headline} passed"
        if findings.is_race:
            verb = "wins" if findings.leaderboard.best else "leads"
            title += [": ", name, f" {verb}, with {rate}"]
        elif len(findings.conditions) > 1:
            title += [f": {rate} in ", name]
        else:
            title.append(f": {rate}")
        title += [_against_the_baseline(findings), audit.clause(condition.audit)]
    return [*title, simulated_label(header)]


def _against_the_baseline(findings: Findings) -> str:
    baseline = findings.baseline
    if baseline is None or baseline.rate is None:
        return ""
    against = f", against {percent(baseline.rate)} in the baseline"
    if (rate := baseline.run_rate_on_shared_tasks) is None:
        return against
    return f", and {percent(rate)} on {count(baseline.tasks, 'shared task')}{against}"


def _recap(findings: Findings) -> str:
    """Return the answer in one line. A report of several conditions already ends with its own."""
    figures = findings.featured.figures
    if len(findings.conditions) > 1 or figures.rate is None:
        return ""
    rate = f"{figures.headline} passed ({span(figures.interval)})"
    return f"In short, {rate}{_against_the_baseline(findings)}{audit.clause(findings.first.audit)}."


def _size_and_cost(findings: Findings) -> Text:
    """Return the campaign's size, time, cost and commit in one line."""
    state = findings.state
    featured = findings.featured
    size = count(len(featured.state.tasks), "task")
    if featured.is_within_round_one:
        size = f"{np.count_nonzero(featured.counts.attempts):,} of {size}"
    else:
        size += f" × {_rounds_run(findings)}"
    if len(findings.conditions) > 1:
        size += f" × {count(len(findings.conditions), 'condition')}"
    if state.quarantined:
        size += f", and {len(state.quarantined):,} quarantined"
    trials = count(int(np.count_nonzero(has_result(state.status))), "trial")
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
    if revision := Revision.of(state.header).text:
        return [" · ".join(parts), " · ", Outside(revision)]
    return " · ".join(parts)


def _rounds_run(findings: Findings) -> str:
    if not findings.state.dropped:
        return count(findings.featured.figures.rounds, "round")
    return f"up to {count(max(each.figures.rounds for each in findings.conditions), 'round')}"


def _fallen_tasks(findings: Findings) -> Iterator[Block]:
    baseline = findings.baseline
    if baseline is None:
        return
    # When the whole suite is worse, the small falls are what it is made of.
    is_worse = baseline.comparison.verdict == "worse"
    notable = [task for task in baseline.fallen if task.is_notable or is_worse]
    yield Section(f"Fell from the baseline: {count(len(notable), 'task')}", [_falls(notable)])
    rest = baseline.fallen[len(notable) :]
    title = f"Lower than in the baseline, but within chance: {count(len(rest), 'task')}"
    yield Section(title, [_falls(rest)], is_folded=True, in_terminal=False)


def _falls(tasks: list[FallenTask]) -> Table:
    columns = [
        Column("Task", terminal_width=32),
        Column("Baseline → now"),
        Column(),
        Column("Commonest failure"),
    ]
    rows: list[list[Text]] = [
        [
            Outside(task.id, 80, is_id=True),
            " → ".join(task.scores),
            _REMARKS_ON_FALLS.get(task.status, ""),
            Outside(task.reason, 120),
        ]
        for task in tasks[:MOST_ROWS]
    ]
    return Table(columns, rows, total=len(tasks), needs_titles=False)


def _rates(findings: Findings) -> Iterator[Block]:
    condition = findings.featured
    title: Text = ""
    if len(findings.conditions) > 1:
        title = ["Details of ", Outside(condition.name, 80, is_id=True)]
    yield Section(title, [rates_table(condition, findings.baseline)])
    yield Section("", [Paragraph(condition.method_sentence)], in_terminal=False)


def rates_table(condition: ConditionFindings, baseline: BaselineFindings | None = None) -> Table:
    """Return the table of a condition's headline figures."""
    columns = [Column(), Column("Value", is_numeric=True), Column("Interval"), Column()]
    rows = list(_rate_rows(condition))
    if baseline and baseline.rate is not None:
        remark = f"over {count(baseline.rounds, 'round')}"
        if baseline.comparison.unmatched:
            remark += f" of {count(baseline.tasks, 'shared task')}"
        rows.insert(1, ["In the baseline", percent(baseline.rate), "", remark])
    return Table(columns, rows, needs_titles=False, as_cards=True)


def _rate_rows(condition: ConditionFindings) -> Iterator[list[str]]:
    figures = condition.figures
    tasks = len(figures.passes)
    remark = f"{how_sure(1 - figures.alpha)}, {points(figures.interval.half_width)}"
    if condition.state.method == "planned":  # A terminal has no room for the method's sentence.
        remark += ", planned"
    if figures.has_no_single_rate:
        remark = f"errors as fails, and as passes; {how_sure(1 - figures.alpha)}"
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
    if condition.audit:
        yield audit.rate_row(condition.audit)
    if tasks == 1 or figures.rate is None:
        return
    k = figures.rounds
    if k > 1:
        yield _repeat_row("Passed every time", figures.all_of(k), f"all of {k}", tasks)
        yield _repeat_row("Passed at least once", figures.any_of(k), f"any of {k}", tasks)
    if figures.similar_tasks is not None:
        yield ["On similar tasks", figures.headline, span(figures.similar_tasks), "if drawn afresh"]


def _repeat_row(label: str, repeat: Repeat, remark: str, tasks: int) -> list[str]:
    if repeat.value is None:
        return [label, "", "not enough trials", remark]
    if repeat.tasks < tasks:
        remark += f", from {repeat.tasks:,} of {tasks:,} tasks"
    return [label, percent(repeat.value), span(repeat.interval), remark]


def _since_the_previous(findings: Findings) -> Iterator[Block]:
    yield Items(findings.since_the_previous)


def _comparisons(findings: Findings) -> Iterator[Block]:
    items = []
    for versus in findings.shown_comparisons:
        comparison = versus.comparison
        text: list[Span] = [Outside(versus.name), " against ", Outside(versus.against)]
        text.append(f": {versus.summary}.{_what_is_paired(findings, versus)}")
        is_answered = versus.may_pass_early or comparison.each_task.broken
        if not is_answered and (more_rounds := comparison.more_rounds()):
            text.append(f" About {count(more_rounds, 'more round')} would settle it.")
        if comparison.beyond_chance:
            text += [" Changed beyond chance: ", *id_list(comparison.beyond_chance, 4), "."]
        if comparison.unmatched:
            text += [" Unmatched: ", *id_list(comparison.unmatched, 4), "."]
        items.append(Item(text))
    if reruns := findings.first.reruns:
        how_many = count(reruns, "trial was a rerun", "trials were reruns")
        items.append(Item(f"{how_many} of suspect tasks. The pass rate leaves reruns out."))
    yield Items(items)


def _what_is_paired(findings: Findings, versus: ReferenceComparison) -> str:
    """Give the two rates of a difference, if they are not those that the report shows."""
    comparison = versus.comparison
    reference = findings.first.figures.rate
    if findings.baseline and not versus.condition:
        reference = findings.baseline.rate
    shown = reference, findings.conditions[versus.condition].figures.rate
    before, after = map(percent, comparison.rates())
    if not comparison.rounds or [before, after] == list(map(percent, shown)):
        return ""
    return f" That is {after} against {before}, in {count(comparison.rounds, 'paired round')}."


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
    remark = f"each interval is {how_sure(findings.state.header.confidence)} by itself"
    table = Table([Column(field), Column("Tasks"), *_RATE_COLUMNS], rows, needs_titles=False)
    yield Section(["By ", field, f" ({remark})"], [table])


def _tasks(findings: Findings) -> Iterator[Block]:
    condition = findings.featured
    counts = condition.counts
    if not counts.verdicts.any():
        return
    if len(condition.state.tasks) == 1:
        yield _only_task(condition)
        return
    if condition.is_within_round_one and not counts.flaky.any():
        ran = count(int(np.count_nonzero(counts.attempts)), "task")
        title = f"Failed: {int(counts.never_passed.sum()):,} of the {ran} that ran"
        yield Section(title, [_task_table(condition, counts.never_passed)], is_folded=True)
        return
    title = f"Flaky: {count(int(counts.flaky.sum()), 'task')}"
    if not condition.reruns:
        title += f", {count(len(condition.flips.task), 'flip')}"
    elif condition.state.rounds_begun > 1:
        title += f", {count(len(condition.flips.task), 'flip')} without the reruns"
    yield Section(title, [_task_table(condition, counts.flaky)], is_folded=True)
    yield Items(list(_tasks_that_never_flipped(condition)))
    # One failure does not show that a task never passes.
    has_repeats = (counts.verdicts[counts.never_passed] > 1).all()
    title = "Never passed: " if has_repeats else "No pass: "
    title += count(int(counts.never_passed.sum()), "task")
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
    return Table(_TASK_COLUMNS, rows, total=len(tasks), needs_titles=False)


def _quarantined(findings: Findings) -> Iterator[Block]:
    tasks = findings.featured.quarantined
    rows: list[list[Text]] = []
    for task in tasks[:MOST_ROWS]:
        passes, fails, _ = task.tally
        name = Outside(task.id, 80, is_id=True)
        score = f"{passes}/{passes + fails}"
        rows.append([name, score, Outcomes(task.outcomes), Outside(task.reason, 120)])
    title = f"Quarantined, outside the rate and the gates: {count(len(tasks), 'task')}"
    yield Section(title, [Table(_TASK_COLUMNS, rows, total=len(tasks), needs_titles=False)])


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
            audit.verdict_in_words(trial),
            Outside(" · ".join(trial.notes), 400),
        ]
        # An audit's many labels that agree must not crowd out the rest.
        for slot, trial in sorted(findings.reviewed.items(), key=lambda each: _only_agrees(each[1]))
    ]
    table = Table(columns, rows, total=len(rows), needs_titles=False)
    yield Section(f"Reviewed: {count(len(rows), 'trial')}", [table], is_folded=True)


def _only_agrees(trial: TrialRecord) -> bool:
    return not (trial.graded or trial.notes)


def _errors(findings: Findings) -> Iterator[Block]:
    condition = findings.featured
    items = []
    if condition.errors or condition.retried:
        errors = count(condition.errors, "trial")
        text = f"{errors} without a verdict; {condition.retried:,} retried."
        if condition.figures.rate is not None:
            strict_rate = percent(condition.tracker.errors_as_failures())
            text += f" With every error as a failure, {strict_rate}."
        items.append(Item(text, "Errors", _reason_texts(condition.reasons(ERROR, 3))))
    others = [each for each in findings.conditions if each.errors and each is not condition]
    others.sort(key=lambda each: -each.errors)
    for other in others[:_MOST_OTHERS_WITH_ERRORS]:
        how_many = f"{count(other.errors, 'trial')} without a verdict in "
        reasons = _reason_texts(other.reasons(ERROR, 1))
        items.append(Item([how_many, Outside(other.name, 60, is_id=True), "."], "Errors", reasons))
    if rest := [each.name for each in others[_MOST_OTHERS_WITH_ERRORS:]]:
        items.append(Item(["Also in ", *id_list(rest, 4), "."], "Errors"))
    if cut_off := condition.state.cut_off:
        text = count(cut_off, "trial")
        unfinished = sum(
            unfinished_trials(findings.state, each.index) for each in findings.conditions
        )
        if cut_off > unfinished:
            text += f", {cut_off - unfinished:,} since run again"
        items.append(Item(f"{text}.", "Cut off"))
    yield Items(items)


def _notes_and_gates(findings: Findings) -> Iterator[Block]:
    yield note_list(findings.warnings)
    yield gate_list(findings.gates)


def _ending(findings: Findings) -> Iterator[Block]:
    steps = [Item(Command(step.command), step.label) for step in findings.next_steps()]
    yield Items([Item(findings.why_it_stopped()), *steps])
    if len(findings.conditions) > 1:
        yield Paragraph(leaderboard.conclusion(findings))
