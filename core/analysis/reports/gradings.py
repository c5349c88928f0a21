"""Report how two gradings of the same answers agree. Neither can show a better agent."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from passgrid.core.analysis.reports.document import (
    MOST_ROWS,
    Block,
    Column,
    Outside,
    Section,
    Table,
    Text,
)
from passgrid.core.base.text import count
from passgrid.core.base.units import percent
from passgrid.core.records.events import Slot
from passgrid.core.records.state import FAIL, PASS, State, slots_where


def grade_the_same_answers(a: State, b: State) -> bool:
    """Return whether one is a regraded copy of the other, or both are copies of a third."""
    if not (a.header.regraded_from or b.header.regraded_from):
        return False
    run_a, run_b = (each.header.regraded_from or each.header.id for each in (a, b))
    return (run_a, a.conditions[0], len(a.tasks)) == (run_b, b.conditions[0], len(b.tasks))


@dataclass(frozen=True)
class Gradings:
    """The gradings hold the graders' own verdicts, since both copies have the same reviews."""

    a: State
    b: State
    both_passed: int
    both_failed: int
    only_a_passed: list[Slot]
    only_b_passed: list[Slot]

    @classmethod
    def of(cls, a: State, b: State) -> Gradings | None:
        if not grade_the_same_answers(a, b):
            return None
        a, b = (each.as_graded().without_quarantined() for each in (a, b))
        shared = np.s_[:1, : min(len(a.tasks), len(b.tasks)), : min(len(a.plans), len(b.plans))]
        # A copy keeps each trial's time. One that a resume has run since is another answer.
        is_same = a.slots["finished_at"][shared] == b.slots["finished_at"][shared]

        def trials(in_a: int, in_b: int) -> list[Slot]:
            found = is_same & (a.status[shared] == in_a) & (b.status[shared] == in_b)
            return list(slots_where(found))

        agreed = len(trials(PASS, PASS)), len(trials(FAIL, FAIL))
        return cls(a, b, *agreed, trials(PASS, FAIL), trials(FAIL, PASS))

    @property
    def answers(self) -> int:
        disputed = len(self.only_a_passed) + len(self.only_b_passed)
        return self.both_passed + self.both_failed + disputed

    @property
    def agreement(self) -> float | None:
        return (self.both_passed + self.both_failed) / self.answers if self.answers else None

    @property
    def headline(self) -> str:
        if not self.answers:
            return "These are two gradings of one run, and no answer has a verdict in both."
        answers = count(self.answers, "answer")
        return f"Two gradings of the same {answers}: {percent(self.agreement)} agreement."

    @property
    def outlook(self) -> str:
        return "The agent is the same. `passgrid audit` shows which grader is right."

    def as_dict(self) -> dict[str, Any]:
        counts = {
            "answers": self.answers,
            "both_passed": self.both_passed,
            "both_failed": self.both_failed,
            "only_a_passed": len(self.only_a_passed),
            "only_b_passed": len(self.only_b_passed),
        }
        # The answers are the same, so no task got better or worse.
        return {"agreement": self.agreement, "gradings": counts, "regressed": [], "improved": []}

    def blocks(self) -> list[Block]:
        columns = [
            Column(),
            *(Column(title, is_numeric=True) for title in ("B passed", "B failed")),
        ]
        rows = [
            ["A passed", f"{self.both_passed:,}", f"{len(self.only_a_passed):,}"],
            ["A failed", f"{len(self.only_b_passed):,}", f"{self.both_failed:,}"],
        ]
        return [
            Table(columns, rows),
            _disputed("Only A passed", self.only_a_passed, self.b),
            _disputed("Only B passed", self.only_b_passed, self.a),
        ]


def _disputed(title: str, slots: list[Slot], failed_in: State) -> Block:
    rows: list[list[Text]] = [
        [Outside(failed_in.label(slot), is_id=True), Outside(failed_in.note(slot).reason, 120)]
        for slot in slots[:MOST_ROWS]
    ]
    columns = [Column("Trial", terminal_width=40), Column("Why the other failed it")]
    table = Table(columns, rows, total=len(slots), needs_titles=False)
    return Section(f"{title}: {count(len(slots), 'answer')}", [table], is_folded=True)
