"""Write a campaign's HTML page: its report, the charts, the grid and a panel for each trial.

This module gathers the values for those, and campaign_page.html lays them out.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from importlib import resources
from typing import Any, NamedTuple

import jinja2
import numpy as np

from passgrid.core.analysis.diagnosis.diagnoser import Diagnoser
from passgrid.core.analysis.diagnosis.explanation import Explanation
from passgrid.core.analysis.reports import campaign, render_html
from passgrid.core.analysis.reports.condition_findings import ConditionFindings
from passgrid.core.analysis.reports.document import Block, Paragraph, Section
from passgrid.core.analysis.reports.explanation import (
    breakdown_sections,
    breakdowns,
    finding_list,
    flips_sentence,
)
from passgrid.core.analysis.reports.findings import Findings
from passgrid.core.analysis.reports.trial import calls_in_words, fullest_reason
from passgrid.core.analysis.stats import intervals
from passgrid.core.analysis.stats.intervals import Interval
from passgrid.core.analysis.stats.repeats import repeat_sizes
from passgrid.core.base.text import head_and_tail, printable, trial_label
from passgrid.core.base.units import duration, money
from passgrid.core.records.events import Slot, Task, TrialDetail
from passgrid.core.records.state import (
    ERROR,
    FAIL,
    NAMES,
    PASS,
    State,
    TrialRecord,
    has_result,
    slots_where,
)
from passgrid.core.records.steps import arguments_text

_MOST_DETAIL_CHARACTERS = 40_000_000  # This limit is for all trials together.
_MOST_TEXT_CHARACTERS = 6_000
_MARKUP_CHARACTERS = 80  # The tags around one text take about this many.
_MOST_FLIPS = 500
_MOST_CHART_POINTS = 150
# The chart macro in campaign_page.html draws its axes for this size.
_CHART_WIDTH = 440
_CHART_HEIGHT = 150


class _RateChart(NamedTuple):
    band: str  # These are the points of an SVG polygon.
    line: str
    first_trials: int
    last_trials: int


class _RepeatsChart(NamedTuple):
    all_of: str  # These are the points of an SVG polyline.
    any_of: str
    largest_k: int


class _Cell(NamedTuple):
    outcome: str
    anchor: str
    is_rerun: bool


class _TaskRow(NamedTuple):
    task_id: str
    cells: list[_Cell | None]  # An attempt that has not finished is None.
    score: str
    baseline_score: str
    interval: Interval


class _Flip(NamedTuple):
    label: str
    outcome: str
    anchor: str
    reason: str  # It comes from whichever of the two trials failed.


class _TrialPanel(NamedTuple):
    anchor: str
    label: str
    task: Task
    record: TrialRecord
    facts: str
    reason: str
    detail: TrialDetail | None
    page_is_full: bool
    suspects: dict[int, str]  # This maps a step's number to why it is suspect.


def as_html(findings: Findings) -> str:
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, finalize=_shown
    )
    environment.filters["arguments"] = arguments_text
    environment.filters["calls"] = calls_in_words
    environment.filters["fragment"] = render_html.fragment
    page = resources.files(__package__).joinpath("campaign_page.html").read_text("utf-8")
    diagnosis = Diagnoser(findings.trials).whole()
    explanations = [Explanation(diagnosis, condition.index) for condition in findings.conditions]
    order = [0]
    if len(findings.conditions) > 1:
        order = [standing.condition for standing in findings.leaderboard.standings]
        order.sort(key=lambda index: index != findings.featured.index)
    conditions = [_condition_values(findings, index, explanations[index]) for index in order]
    appendix = environment.from_string(page).generate(
        conditions=conditions, trials=_trial_panels(findings, explanations)
    )
    return render_html.as_html(campaign.document(findings), appendix)


def _shown(value: object) -> object:
    """Cut and clean every string that the page prints. The page's own markup is a subclass."""
    if type(value) is str:
        return printable(head_and_tail(value, _MOST_TEXT_CHARACTERS))
    return value


def _anchor(condition: int, task: int, attempt: int) -> str:
    return f"t{condition}-{task}-{attempt}"


def _condition_values(findings: Findings, index: int, explanation: Explanation) -> dict[str, Any]:
    condition = findings.conditions[index]
    baseline = findings.baseline.scores if findings.baseline and not index else {}
    tasks = condition.listed_tasks
    attempts = condition.attempts_shown
    odd_rounds = condition.figures.round_check.odd_rounds
    return {
        "name": condition.name,
        "rates": campaign.rates_table(condition),
        "rate_chart": _rate_chart(condition),
        "repeats_chart": _repeats_chart(condition),
        "rounds": [(attempt + 1, attempt in odd_rounds) for attempt in range(attempts)],
        "rows": [_task_row(findings, index, task, attempts, baseline) for task in tasks],
        "quarantined": [
            _task_row(findings, index, task, attempts, {}) for task in findings.state.quarantined
        ],
        "unlisted": len(condition.state.tasks) - len(tasks),
        "has_baseline": bool(baseline),
        "has_reruns": bool(condition.reruns),
        "flips": _flips(condition),
        "flip_count": len(condition.flips.task),
        "why": _why_it_fails(explanation),
    }


def _svg_points(xs: Sequence[float], rates: Sequence[float]) -> str:
    """Scale the values to fill a chart's width, with the rate 1 at its top."""
    left = min(xs, default=0)
    extent = max(xs, default=0) - left or 1
    points = []
    for x, rate in zip(xs, rates, strict=True):
        across = (x - left) / extent * _CHART_WIDTH
        down = (1 - rate) * _CHART_HEIGHT
        points.append(f"{across:.0f},{down:.1f}")
    return " ".join(points)


def _rate_chart(condition: ConditionFindings) -> _RateChart:
    history = [moment for moment in condition.tracker.history() if moment.rate is not None]
    if not history:
        return _RateChart(band="", line="", first_trials=0, last_trials=0)
    spacing = len(history) // _MOST_CHART_POINTS + 1
    moments = [*history[::spacing], history[-1]]
    trials = [moment.trials for moment in moments]
    highs = [moment.interval.high for moment in moments]
    lows = [moment.interval.low for moment in moments]
    return _RateChart(
        # The outline goes out along the upper bounds, and back along the lower.
        band=_svg_points(trials + trials[::-1], highs + lows[::-1]),
        line=_svg_points(trials, [moment.rate or 0 for moment in moments]),
        first_trials=trials[0],
        last_trials=trials[-1],
    )


def _repeats_chart(condition: ConditionFindings) -> _RepeatsChart:
    figures = condition.figures
    sizes = [k for k in repeat_sizes(figures.rounds) if figures.all_of(k).value is not None]
    return _RepeatsChart(
        all_of=_svg_points(sizes, [figures.all_of(k).value or 0 for k in sizes]),
        any_of=_svg_points(sizes, [figures.any_of(k).value or 0 for k in sizes]),
        largest_k=max(sizes, default=0),
    )


def _task_row(
    findings: Findings,
    condition: int,
    task: int,
    attempts: int,
    baseline: dict[str, tuple[int, int]],
) -> _TaskRow:
    state = findings.state
    codes = state.status[condition, task].tolist()
    cells: list[_Cell | None] = []
    for attempt, code in enumerate(codes[:attempts]):
        slot = Slot(condition, task, attempt)
        is_rerun = state.is_rerun(slot)
        cells.append(_Cell(NAMES[code], _anchor(*slot), is_rerun) if has_result(code) else None)
    passes, fails, errors = map(codes.count, (PASS, FAIL, ERROR))
    interval = intervals.one_task(passes, fails, errors, 1 - state.header.confidence)
    task_id = state.tasks[task].id
    baseline_score = "{}/{}".format(*baseline[task_id]) if task_id in baseline else ""
    return _TaskRow(task_id, cells, f"{passes}/{passes + fails}", baseline_score, interval)


def _flips(condition: ConditionFindings) -> list[_Flip]:
    state = condition.state
    flips = []
    for task, attempt, previous in np.column_stack(condition.flips)[:_MOST_FLIPS].tolist():
        code = condition.status[task, attempt]
        failed_attempt = attempt if code == FAIL else previous
        flip = _Flip(
            label=trial_label(state.tasks[task].id, attempt + 1),
            outcome=NAMES[code],
            anchor=_anchor(condition.index, task, attempt),
            reason=state.note(Slot(condition.index, task, failed_attempt)).reason,
        )
        flips.append(flip)
    return flips


def _why_it_fails(explanation: Explanation) -> Section:
    tables = list(breakdown_sections(breakdowns(explanation)))
    blocks: list[Block] = [
        finding_list(explanation, lambda slot: _anchor(*slot)),
        Paragraph(flips_sentence(explanation)),
        Section("Every table", tables, is_folded=True),
    ]
    return Section("Why it fails", blocks)


def _trial_panels(findings: Findings, explanations: list[Explanation]) -> Iterator[_TrialPanel]:
    state = findings.state
    suspects = {}
    for explanation in explanations:
        suspects.update(explanation.suspects)
    room = _MOST_DETAIL_CHARACTERS
    for slot in _slots_with_passes_last(state):
        task = state.tasks[slot.task]
        page_is_full = room <= 0
        detail = None if page_is_full else findings.trials.detail(slot)
        room -= _size_on_page(task, detail)
        record = state.trial(slot)
        yield _TrialPanel(
            anchor=_anchor(*slot),
            label=state.label(slot, limit=200),
            task=task,
            record=record,
            facts=_facts(record, findings.trials.modes(slot)),
            reason=fullest_reason(state, slot, detail) or record.mode,
            detail=detail,
            page_is_full=page_is_full,
            suspects={suspect.step: suspect.why for suspect in suspects.get(slot, ())},
        )


def _slots_with_passes_last(state: State) -> Iterator[Slot]:
    """Yield the finished slots. Passes come last, so they lose their detail if room runs out."""
    not_passed = has_result(state.status) & (state.status != PASS)
    passed = state.status == PASS
    yield from slots_where(not_passed)
    yield from slots_where(passed)


def _size_on_page(task: Task, detail: TrialDetail | None) -> int:
    texts = [task.input]
    if detail is not None:
        texts += [detail.answer or "", detail.stdout, detail.stderr]
        texts += [step.text for step in detail.steps]
    return sum(min(len(text), _MOST_TEXT_CHARACTERS) + _MARKUP_CHARACTERS for text in texts)


def _facts(trial: TrialRecord, modes: Sequence[str]) -> str:
    facts = [", ".join(modes)] if modes else []
    if trial.seconds is not None:
        facts.append(duration(trial.seconds))
    if trial.cost is not None:
        facts.append(money(trial.cost))
    return " · ".join(facts)
