"""Report two campaigns side by side, as a document and as JSON."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from passgrid.core.analysis.diagnosis.mode_changes import ModeChange
from passgrid.core.analysis.reports.caveats import ONE_ROUND_ONLY
from passgrid.core.analysis.reports.document import (
    MOST_ROWS,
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
from passgrid.core.analysis.reports.findings import Findings, turned_by_overruling
from passgrid.core.analysis.reports.gradings import Gradings, grade_the_same_answers
from passgrid.core.analysis.reports.json_form import SCHEMA, difference_dict, estimate_dict
from passgrid.core.analysis.reports.phrases import gate_list, id_list, note_list
from passgrid.core.analysis.stats.comparison import (
    PICKED_BY_LUCK,
    Comparison,
    Side,
    did_pick,
    is_baseline_of,
)
from passgrid.core.analysis.stats.decisions import (
    ReferenceComparison,
    comparison_gates,
    comparison_warnings,
)
from passgrid.core.analysis.stats.figures import tally
from passgrid.core.analysis.stats.gates import Gate
from passgrid.core.analysis.stats.repeats import Repeats
from passgrid.core.analysis.stats.tasks import mean_of
from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import count, first_lines, listing, one_line
from passgrid.core.base.units import duration, how_sure, money, percent
from passgrid.core.input import provenance
from passgrid.core.input.identity import Identity, ids_among, knows_its_tasks
from passgrid.core.records.events import StopRule
from passgrid.core.records.state import State

_HEADLINES = {
    "better": "B is better than A",
    "worse": "B is worse than A",
    "undecided": "Undecided",
}
_ALL_EDITED = "every task was edited between the two, and an edited task is a new one"
_MOST_MODES = 8
_MOST_CHANGES = 40


class ComparedFigure(NamedTuple):
    """A compared figure has a value for each side."""

    key: str  # This is its key in the JSON report.
    label: str
    a: float | None
    b: float | None
    format_value: Callable[[float], str] = percent

    @property
    def shown(self) -> list[str]:
        """Return the label, A and B as a table's row."""
        return [self.label, self._cell(self.a), self._cell(self.b)]

    def _cell(self, value: float | None) -> str:
        return "unknown" if value is None else self.format_value(value)


@dataclass(frozen=True)
class ComparisonReport:
    a: Findings
    b: Findings
    names: tuple[str, str]
    rule: StopRule
    alpha: float
    modes: Sequence[ModeChange] = ()

    @cached_property
    def ids_of_a(self) -> list[str]:
        return ids_in_b(self.a.state, self.b.state)

    @cached_property
    def comparison(self) -> Comparison:
        a = Side.of(self.a.state).renamed(self.ids_of_a)
        b = Side.of(self.b.state, with_reruns=is_baseline_of(self.b.state, a))
        comparison = Comparison.of(a, b, self.alpha)
        if not comparison.ids:
            none = "no task outside their quarantines" if comparison.quarantined else "no task"
            raise PassgridError(
                f"they share {none}: A has {listing(a.ids, 3)}, and B has {listing(b.ids, 3)}",
                "Tasks pair by id and content.",
            )
        return replace(comparison, invalid=_why_not_comparable(self.a.state, self.b.state))

    @cached_property
    def gradings(self) -> Gradings | None:
        """Return how the graders agree, if the two sides are gradings of the same answers."""
        return Gradings.of(self.a.state, self.b.state)

    @property
    def _versus(self) -> ReferenceComparison:
        return ReferenceComparison(name="B", against="A", condition=0, comparison=self.comparison)

    @cached_property
    def gates(self) -> list[Gate]:
        return comparison_gates(self.rule, self._versus)

    @property
    def headline(self) -> str:
        if self.gradings:
            return self.gradings.headline
        sure = how_sure(1 - self.alpha)
        return f"{_HEADLINES[self.comparison.verdict]}: B − A is {self._versus.difference}, {sure}."

    @property
    def outlook(self) -> str:
        """Return what was paired and, while there is no verdict, what it would take to get one."""
        if self.gradings:
            return self.gradings.outlook
        comparison = self.comparison
        tasks = count(len(comparison.ids), "task")
        paired = f"{tasks} × {count(comparison.rounds, 'round')} paired."
        if comparison.verdict != "undecided" or comparison.invalid:
            return paired
        more_rounds = comparison.more_rounds()
        if more_rounds is None:
            return f"{paired} So far there is no gap for more rounds to confirm."
        needed = count(more_rounds, "more round")
        return f"{paired} If the gap holds, about {needed} of both would settle it."

    @cached_property
    def measures(self) -> list[ComparedFigure]:
        comparison = self.comparison
        rate_a, rate_b = comparison.rates()
        measures = [ComparedFigure("pass_rate", "Pass rate", rate_a, rate_b)]
        k = comparison.rounds
        if k > 1:
            all_of_a = _all_of(k, comparison.a, self.alpha)
            all_of_b = _all_of(k, comparison.b, self.alpha)
            measures.append(ComparedFigure("pass_all", f"All of {k}", all_of_a, all_of_b))
        cost_a, cost_b = self._means("cost")
        measures.append(ComparedFigure("cost", "Cost a trial", cost_a, cost_b, money))
        seconds_a, seconds_b = self._means("duration")
        measures.append(ComparedFigure("seconds", "Time a trial", seconds_a, seconds_b, duration))
        return measures

    def _means(self, field: str) -> list[float | None]:
        """Return A's and B's mean of a slot's field, over the tasks that both have."""
        means = []
        shared = set(self.comparison.ids)
        ids_of_b = [task.id for task in self.b.state.tasks]
        for side, ids in ((self.a, self.ids_of_a), (self.b, ids_of_b)):
            tasks = [row for row, task_id in enumerate(ids) if task_id in shared]
            means.append(mean_of(side.state, field, tasks))
        return means

    @cached_property
    def harness_changes(self) -> list[str]:
        """Return what differs between the two set-ups. An import has only its agent's name."""
        a = self.a.state
        b = self.b.state
        if a.origin.is_import or b.origin.is_import:
            return provenance.differences(_agent_of(a), _agent_of(b))
        changes = Identity.of(a).changes_to(Identity.of(b))
        unmatched = set(self.comparison.unmatched)
        edited = [task.id for task in b.tasks if task.id in unmatched]
        edited = [task_id for task_id in edited if a.find_task(task_id) is not None]
        if edited:
            changes.append(f"tasks edited: {listing(edited, 4)}")
        return changes

    @property
    def first_changes(self) -> list[str]:
        """Return as many of `harness_changes` as a person will read."""
        return first_lines(self.harness_changes, _MOST_CHANGES)

    @cached_property
    def warnings(self) -> list[str]:
        sides = {"A": self.a, "B": self.b}
        warnings = []
        for label, side in sides.items():
            # A comparison needs no second round.
            warnings += [f"{label}: {text}" for text in side.warnings if text != ONE_ROUND_ONLY]
        for label, side in sides.items():
            if side.first.figures.rounds > self.comparison.rounds:
                warnings.append(f"{label}: rounds after {self.comparison.rounds} have no partner.")
            if len(side.state.conditions) > 1:
                warnings.append(f"{label}: its first condition is used; SOURCE#name picks another.")
        if self.gradings:  # The rest is about a difference between agents.
            return warnings
        if self.a.state.overruled or self.b.state.overruled:
            graded = replace(self, a=self.a.as_graded, b=self.b.as_graded)
            warnings.append(f"As graded, {graded._versus.statement}.")
            warnings += turned_by_overruling(self.gates, graded.gates)
        warnings += comparison_warnings(self._versus)
        if not self.comparison.rounds:
            warnings.append(
                "Only whole rounds are paired, and one side has none. Resume it with -n 1."
            )
        if self.comparison.doubt:
            warnings.append(f"Take care: {self.comparison.doubt}.")
        return warnings

    @property
    def mode_rows(self) -> list[list[str]]:
        """Return each failure mode's name, its rates in A and B, and a remark if it changed."""
        if len(self.modes) < 2:  # A single mode would only repeat the pass rate.
            return []
        rows = []
        for change in self.modes[:_MOST_MODES]:
            rate_a, rate_b = change.paired.rates()
            remark = "" if change.verdict == "undecided" else f"{change.verdict} beyond chance"
            rows.append([one_line(change.mode, 40), percent(rate_a), percent(rate_b), remark])
        return rows


def _all_of(k: int, grid: NDArray[np.int8], alpha: float) -> float | None:
    passes, fails, errors = tally(grid)
    return Repeats(passes, fails, errors, alpha).all_of(k).value


def _agent_of(state: State) -> dict[str, Any]:
    return {"agent": state.header.agent or "unknown"}


def ids_in_b(a: State, b: State) -> list[str]:
    """Return the ids that A's tasks have in B.

    If every task was edited, they are still shown side by side, though that decides nothing.
    """
    paired = _paired_ids(a, b)
    return [task.id for task in a.tasks] if _has_none_of(paired, b) else paired


def _paired_ids(a: State, b: State) -> list[str]:
    return ids_among(a, b.tasks, knows_its_tasks(b))


def _has_none_of(ids: list[str], state: State) -> bool:
    return all(state.find_task(task) is None for task in ids)


def _why_not_comparable(a: State, b: State) -> str:
    if grade_the_same_answers(a, b):
        return "the two are gradings of the same answers"
    if _has_none_of(_paired_ids(a, b), b):
        return _ALL_EDITED
    for one, other in ((a, b), (b, a)):
        picked = other.header.picked_in, other.header.picked_for
        if other.header.id != one.header.id and did_pick(one, *picked):
            return PICKED_BY_LUCK
    if a.origin.is_import or b.origin.is_import:
        return ""
    return Identity.of(a).why_graded_otherwise(Identity.of(b))


def as_dict(report: ComparisonReport) -> dict[str, Any]:
    name_a, name_b = report.names
    return {
        "schema": SCHEMA,
        "a": name_a,
        "b": name_b,
        **difference_dict(report.comparison),
        "quarantined": list(report.comparison.quarantined),
        **(report.gradings.as_dict() if report.gradings else {}),
        **{measure.key: {"a": measure.a, "b": measure.b} for measure in report.measures},
        "modes": [_mode_dict(change) for change in report.modes],
        "harness_changes": report.harness_changes,
        "gates": [gate._asdict() for gate in report.gates],
        "warnings": report.warnings,
    }


def _mode_dict(change: ModeChange) -> dict[str, Any]:
    rate_a, rate_b = change.paired.rates()
    return {
        "mode": change.mode,
        "a": rate_a,
        "b": rate_b,
        "difference": estimate_dict(change.paired.value, change.paired.interval),
        "verdict": change.verdict,
    }


def document(report: ComparisonReport) -> Document:
    name_a, name_b = report.names
    sides = [Column("A", is_numeric=True), Column("B", is_numeric=True)]
    mode_rows: list[list[Text]] = [[Outside(mode), *cells] for mode, *cells in report.mode_rows]
    differences: list[Block]
    if report.gradings:
        differences = report.gradings.blocks()
    else:
        differences = [
            Table([Column(), *sides], [measure.shown for measure in report.measures]),
            Table([Column("Failure mode"), *sides, Column()], mode_rows),
            _moved_tasks(report, up=False),
            _moved_tasks(report, up=True),
        ]
    blocks: list[Block] = [
        Items([Item(Outside(name_a), "A"), Item(Outside(name_b), "B")]),
        *differences,
        Items(list(_remarks(report))),
        note_list(report.warnings),
        gate_list(report.gates),
    ]
    return Document(report.headline, report.outlook, blocks)


def _moved_tasks(report: ComparisonReport, up: bool) -> Block:
    """Return the tasks whose rate rose, or those whose rate fell. The surest come first."""
    comparison = report.comparison
    row_of = {task: row for row, task in enumerate(comparison.ids)}
    beyond_chance = set(comparison.beyond_chance)
    tasks = sorted(comparison.moved(up), key=lambda task: task not in beyond_chance)
    rows: list[list[Text]] = []
    for task in tasks[:MOST_ROWS]:
        row = row_of[task]
        change = f"{_score(comparison.a[row])} → {_score(comparison.b[row])}"
        remark = ""
        if task in beyond_chance:  # That test also uses the attempts that have no partner.
            change = "{}/{} → {}/{}".format(*comparison.each_task.counts_of(row))
            remark = "beyond chance"
        rows.append([Outside(task, 50, is_id=True), change, remark])
        if not up:
            reason = report.b.first.commonest_failure(report.b.state.find_task(task) or 0)
            rows[-1].append(Outside(reason, 120))
    columns = [Column("Task", terminal_width=32), Column("A → B"), Column()]
    if not up:
        columns.append(Column("Commonest failure in B"))
    table = Table(columns, rows, total=len(tasks), needs_titles=False)
    title = f"{'Up' if up else 'Down'}: {count(len(tasks), 'task')}"
    is_a_regression = comparison.verdict == "worse" or bool(comparison.each_task.broken)
    return Section(title, [table], is_folded=up or not is_a_regression)


def _score(outcomes: NDArray[np.int8]) -> str:
    passes, fails, _ = tally(outcomes)
    return f"{passes}/{passes + fails}"


def _remarks(report: ComparisonReport) -> Iterator[Item]:
    comparison = report.comparison
    any_moved = comparison.moved(up=True) or comparison.moved(up=False)
    if any_moved and not comparison.beyond_chance and not report.gradings:
        yield Item("No one task changed by more than chance could explain.")
    if comparison.unmatched:
        yield Item(id_list(comparison.unmatched, 8), "Unmatched")
    if quarantined := comparison.quarantined:
        how_many = f"{count(len(quarantined), 'task')}, left out of both sides ("
        yield Item([how_many, *id_list(quarantined, 8), ")"], "Quarantined")
    for change in report.first_changes:
        yield Item(Outside(change, 600), "Differs")
