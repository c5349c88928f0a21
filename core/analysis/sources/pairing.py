"""Join two campaigns as the conditions A and B of one, so that one screen can show both."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from passgrid.core.analysis.diagnosis.mode_changes import mode_changes
from passgrid.core.analysis.recording.feeds import Feed
from passgrid.core.analysis.recording.reader import Recording
from passgrid.core.analysis.reports.comparison import ComparisonReport, ids_in_b
from passgrid.core.analysis.reports.gradings import grade_the_same_answers
from passgrid.core.analysis.sources.opening import findings_of
from passgrid.core.records import events
from passgrid.core.records.events import Event, Slot, TrialReviewed, Usage
from passgrid.core.records.state import CODES, STALLED, is_counted

_NAMES = ("A", "B")
_OUTCOMES = {code: outcome for outcome, code in CODES.items()} | {STALLED: events.Outcome.MISSING}


@dataclass
class Compared:
    """Two open sources are compared under a rule, at a level of confidence."""

    a: Recording
    b: Recording
    names: tuple[str, str]
    rule: events.StopRule
    alpha: float
    _latest: tuple[object, ComparisonReport] | None = None

    def report(self) -> ComparisonReport:
        """Return the report. It is made afresh once either side has changed, as by a review."""
        if self._latest is None or self._latest[0] != self._revisions():
            a = findings_of(self.a)
            b = findings_of(self.b)
            modes = []
            if not grade_the_same_answers(a.state, b.state):  # No mode differs between gradings.
                modes = mode_changes(a.trials, b.trials, ids_in_b(a.state, b.state), self.alpha)
            report = ComparisonReport(a, b, self.names, self.rule, self.alpha, modes)
            self._latest = self._revisions(), report
        return self._latest[1]

    def _revisions(self) -> object:
        return self.a.state.revision, self.b.state.revision


class Paired(Feed):
    """The feed has the tasks that two folded recordings share, under each one's first condition."""

    def __init__(self, a: Recording, b: Recording, confidence: float) -> None:
        self._sides = a, b
        rows_in_b = map(b.state.find_task, ids_in_b(a.state, b.state))
        self._rows = [(row, other) for row, other in enumerate(rows_in_b) if other is not None]
        # A state puts its quarantined tasks last, and these rows must be in step with it.
        self._rows.sort(key=self._is_quarantined)
        self._tasks = [b.state.tasks[other] for _, other in self._rows]
        recording = Recording.of(self._events(confidence))
        recording.catch_up()
        super().__init__(recording)

    def _is_quarantined(self, rows: tuple[int, int]) -> bool:
        a, b = self._sides
        return rows[0] in a.state.quarantined or rows[1] in b.state.quarantined

    def source_of(self, slot: Slot) -> tuple[Recording, Slot]:
        side = self._sides[slot.condition]
        return side, Slot(0, self._rows[slot.task][slot.condition], slot.attempt)

    def show_review(self, slot: Slot, review: TrialReviewed) -> None:
        self._sides[slot.condition].state.apply(review)
        self.state.apply(
            replace(review, task=self._tasks[slot.task].id, condition=_NAMES[slot.condition])
        )

    def _events(self, confidence: float) -> Iterator[Event]:
        states = [side.state for side in self._sides]
        rounds = max(1, *(len(state.plans) for state in states))
        yield events.Header(
            format=events.FORMAT,
            id="",
            name="A and B",
            created="",
            tasks=self._tasks,
            conditions=list(_NAMES),
            rule=events.StopRule(rounds),
            seed=0,
            confidence=confidence,
            simulated=any(state.header.simulated for state in states),
            imported_from="two campaigns",
            unshuffled=True,
            quarantined=[
                states[1].tasks[rows[1]].id for rows in filter(self._is_quarantined, self._rows)
            ],
            first_attempts_only=any(state.origin.first_attempts_only for state in states),
        )
        for attempt in range(rounds):
            yield events.RoundPlanned(attempt + 1, list(range(len(self._tasks))), 0.0, rounds)
            for task in range(len(self._tasks)):
                for condition in range(len(_NAMES)):
                    yield from self._trial_events(Slot(condition, task, attempt))

    def _trial_events(self, slot: Slot) -> Iterator[Event]:
        side, own = self.source_of(slot)
        state = side.state
        task = self._tasks[slot.task].id
        name = _NAMES[slot.condition]
        review = state.review(own)
        code = review.graded or state.status_of(own)
        if not is_counted(code):
            return
        if detail := side.detail(own):
            yield replace(detail, task=task, condition=name)
        note = state.note(own) if review.graded is None else state.note_at(review.graded_note)
        trial = state.trial(own)
        usage = Usage(input_tokens=trial.tokens, cost=trial.cost)
        outcome = _OUTCOMES[min(code, STALLED)]
        yield events.TrialFinished(
            task, slot.attempt + 1, name, outcome, trial.seconds, *note, usage=usage
        )
        if own in state.reviews:
            for event in state.review_events(own):
                yield replace(event, task=task, condition=name)
