"""Fold a monitor's events into figures whose size does not grow with the runs."""

from __future__ import annotations

import math
from collections import Counter, deque
from dataclasses import dataclass, replace
from statistics import pstdev
from typing import Literal, NamedTuple

from passgrid.core.analysis.stats.gauges import RUNS_BETWEEN_FALSE_ALARMS, Gauge, Outages, Rolling
from passgrid.core.analysis.stats.intervals import one_task
from passgrid.core.base.text import one_line
from passgrid.core.base.units import percent
from passgrid.core.records import events
from passgrid.core.records.events import Outcome, TrialFinished
from passgrid.core.records.state import CODES, NO_DETAIL, State

VERDICTS_TO_LEARN = 500
_PAIRS_TO_LEARN = 200
_MOST_KINDS = 200
_MOST_MODES = 20
_KIND_WINDOW = 100
# This holds for all the modes' detectors together, and separately for that of consistency.
_RUNS_BETWEEN_OTHER_FALSE_ALARMS = 10 * RUNS_BETWEEN_FALSE_ALARMS
_MOST_KEPT = 100  # This many alarms are kept, and as many failures.
_MOST_HISTORY_POINTS = 240
_UNSEEN_MODE = ""  # The bound under this key serves every mode that has none of its own.

AlarmSubject = Literal["rate", "mode", "consistency", "errors", "verdicts"]


class Alarm(NamedTuple):
    run: int
    what: AlarmSubject
    text: str
    t: float


class HistoryPoint(NamedTuple):
    """A point holds the rolling window as it was after some number of runs."""

    runs: int
    passes: int
    verdicts: int


class Failure(NamedTuple):
    result: TrialFinished
    detail: int  # This is the offset of its detail line in the recording.


@dataclass
class RunKind:
    """The runs of one kind of task are summed up together."""

    passes: Rolling
    codes: bytes = b""  # These are the status codes of its latest runs.
    runs: int = 0
    unpaired: list[str] | None = None  # A run's tools wait here to be compared with the next run's.


class MonitorState(State):
    def __init__(self, header: events.Header) -> None:
        super().__init__(header)
        assert header.watch
        self.watch = header.watch
        self.alpha = 1 - header.confidence
        self.runs = 0
        self.outcomes: Counter[Outcome] = Counter()
        self.passes = Gauge(self.watch.window)
        self.consistency = Gauge(_PAIRS_TO_LEARN)
        self.outages = Outages(self.watch.window, self.alpha)
        # A gauge watches for a fall, so each mode's counts the verdicts that do not show the mode.
        self.free_of: dict[str, Gauge] = {}
        self.kinds: dict[str, RunKind] = {}  # The least recently seen kind comes first.
        self.alarms: deque[Alarm] = deque(maxlen=_MOST_KEPT)
        self.alarm_count = 0
        self.first_alarm: int | None = None  # This is the number of the run that raised it.
        self.failures: deque[Failure] = deque(maxlen=_MOST_KEPT)
        self.history: list[HistoryPoint] = []
        self._verdicts_a_point = 5
        self._mode_bounds = self.watch.baseline_modes
        level = max(self.watch.min_rate or 0, self.watch.baseline_rate or 0)
        if level:
            self.passes.hold_to(level, RUNS_BETWEEN_FALSE_ALARMS)

    @property
    def nbytes(self) -> int:
        windows = len(self.free_of) + 3
        return 8 * self.watch.window * windows + 2_000 * len(self.kinds) + 20_000

    @property
    def ringing(self) -> bool:
        """Return whether anything has raised an alarm and not yet recovered."""
        gauges = [self.passes, self.consistency, *self.free_of.values()]
        return self.outages.ringing or any(gauge.ringing for gauge in gauges)

    @property
    def mostly_errors(self) -> bool:
        """Return whether the latest runs say too little for all to be well, alarm or not."""
        return self.outages.error_rate > 0.5

    @property
    def burn_rate(self) -> float | None:
        """Return how fast the window spends the error budget, where 1 is just as fast as it
        accrues.
        """
        objective = self.watch.min_rate
        rate = self.passes.mean
        if objective is None or rate is None:
            return None
        return (1 - rate) / (1 - objective)

    @property
    def budget_left(self) -> float | None:
        """Return the share of the failures allowed so far that has not been used. It can be
        negative.
        """
        if self.watch.min_rate is None or not self.passes.count:
            return None
        allowed = self.passes.count * (1 - self.watch.min_rate)
        return 1 - self.outcomes[Outcome.FAIL] / allowed

    def alarms_after(self, earlier: int) -> list[Alarm]:
        """Return the alarms raised since `alarm_count` was `earlier`, as far as they are still
        kept.
        """
        new = self.alarm_count - earlier
        if new <= 0:
            return []
        return list(self.alarms)[-new:]

    def find_slot(self, event: events.TrialEvent) -> None:
        """Return no slot, since a monitor has no grid."""
        return None

    def apply(self, event: events.Event, detail: int = NO_DETAIL) -> None:
        if isinstance(event, TrialFinished):
            self._count(event, detail)
            if event.t > self.clock:
                self.clock = event.t
            self.version += 1
        elif not isinstance(event, events.TrialEvent):
            super().apply(event)

    def copy(self) -> MonitorState:
        twin = super().copy()
        assert isinstance(twin, MonitorState)
        twin.outcomes = self.outcomes.copy()
        twin.passes = self.passes.copy()
        twin.consistency = self.consistency.copy()
        twin.outages = self.outages.copy()
        twin.alarms = self.alarms.copy()
        twin.failures = self.failures.copy()
        twin.history = self.history.copy()
        twin.free_of = {mode: gauge.copy() for mode, gauge in self.free_of.items()}
        twin.kinds = {
            name: replace(kind, passes=kind.passes.copy()) for name, kind in self.kinds.items()
        }
        return twin

    def _count(self, event: TrialFinished, detail: int) -> None:
        # Taking the kind out and putting it back marks it as the most recently seen.
        kind = self.kinds.pop(event.task, None)
        if kind is None:
            kind = RunKind(Rolling(_KIND_WINDOW))
        self.kinds[event.task] = kind
        if len(self.kinds) > _MOST_KINDS:
            del self.kinds[next(iter(self.kinds))]

        outcome = event.outcome
        if event.attempt <= self.runs:  # This verdict is for a run that was counted without one.
            self.outcomes[Outcome.SKIPPED] -= 1
        else:
            self.runs = event.attempt
            self.settled += 1
            kind.runs += 1
            kind.codes = kind.codes[1 - _KIND_WINDOW :] + bytes((CODES[outcome],))
            self._spend(event.usage)
            if text := self.outages.observe_run(outcome):
                self._alarm(event, "verdicts", text)
        self.outcomes[outcome] += 1
        if outcome is not Outcome.SKIPPED:
            self._count_error(event)
        if outcome is Outcome.PASS:
            self._count_verdict(kind, event, passed=True)
        elif outcome is Outcome.FAIL:
            self.failures.append(Failure(event, detail))
            self._count_verdict(kind, event, passed=False)
        if event.calls:
            self._compare_calls(kind, event)

    def _count_error(self, event: TrialFinished) -> None:
        text = self.outages.observe_error(event.outcome is Outcome.ERROR)
        if text and event.reason:
            text += f"; the latest: {one_line(event.reason, 80).rstrip('.')}"
        if text:
            self._alarm(event, "errors", text)

    def _count_verdict(self, kind: RunKind, event: TrialFinished, passed: bool) -> None:
        passes = self.passes
        mode = "" if passed else event.mode
        if mode and mode not in self.free_of and len(self.free_of) < _MOST_MODES:
            self._add_mode(mode)
        kind.passes.add(passed)
        alarmed = passes.observe(passed)
        if alarmed and passes.detector:
            level = percent(passes.detector.level)
            self._alarm(event, "rate", f"The pass rate has fallen below {level}")
        text = self.outages.observe_verdict(passed)
        if text and not passes.ringing:
            self._alarm(event, "rate", text)
        for name, gauge in self.free_of.items():
            alarmed = gauge.observe(name != mode)
            if alarmed and gauge.detector:
                usual = percent(1 - gauge.detector.level)
                self._alarm(event, "mode", f"The mode '{name}' has risen above {usual} of runs")
        if passes.count == VERDICTS_TO_LEARN:
            self._learn_levels()
        if passes.count % self._verdicts_a_point == 0:
            self._add_history_point()

    def _add_history_point(self) -> None:
        """Add a point. A full history drops every other point, and then fills half as fast."""
        self.history.append(HistoryPoint(self.runs, self.passes.hits, len(self.passes.recent)))
        if len(self.history) == _MOST_HISTORY_POINTS:
            self.history = self.history[1::2]
            self._verdicts_a_point *= 2

    def _add_mode(self, mode: str) -> None:
        """Start a gauge for a new mode. Every earlier verdict was free of it."""
        gauge = Gauge(self.watch.window)
        for _ in self.passes.recent:
            gauge.add(True)
        gauge.count = self.passes.count
        gauge.total = float(gauge.count)
        self.free_of[mode] = gauge
        self._hold_mode_to_its_bound(mode)

    def _hold_mode_to_its_bound(self, mode: str) -> None:
        bound = self._mode_bounds.get(mode, self._mode_bounds.get(_UNSEEN_MODE))
        if bound is not None:
            self.free_of[mode].hold_to(1 - bound, _MOST_MODES * _RUNS_BETWEEN_OTHER_FALSE_ALARMS)

    def _learn_levels(self) -> None:
        """Set the levels that the user did not, from the first verdicts.

        Each is the far end of its interval, so that a lucky start raises no alarm later.
        """

        def lowest_rate(hits: float) -> float:
            return one_task(hits, VERDICTS_TO_LEARN - hits, 0, self.alpha).low

        if self.passes.detector is None:
            self.passes.hold_to(lowest_rate(self.passes.total), RUNS_BETWEEN_FALSE_ALARMS)
        if not self._mode_bounds:
            self._mode_bounds = {
                mode: 1 - lowest_rate(gauge.total) for mode, gauge in self.free_of.items()
            }
            self._mode_bounds[_UNSEEN_MODE] = 1 - lowest_rate(VERDICTS_TO_LEARN)
            for mode in self.free_of:
                self._hold_mode_to_its_bound(mode)

    def _compare_calls(self, kind: RunKind, event: TrialFinished) -> None:
        """Compare a run's tools with those of the previous run of its kind.

        No run is in two pairs, since the detector needs independent values.
        """
        if not kind.unpaired:
            kind.unpaired = event.calls
            return
        # The import is late because every reader of a recording loads this module, and few of
        # them need rapidfuzz.
        from passgrid.core.analysis.stats.likeness import likeness

        gauge = self.consistency
        alarmed = gauge.observe(likeness(kind.unpaired, event.calls))
        kind.unpaired = None
        if alarmed and gauge.detector:
            level = gauge.detector.level
            self._alarm(event, "consistency", f"Consistency has fallen below {level:.2f}")
        if gauge.count == _PAIRS_TO_LEARN:
            three_standard_errors = 3 * pstdev(gauge.recent) / math.sqrt(_PAIRS_TO_LEARN)
            margin = max(three_standard_errors, 0.02)
            gauge.hold_to((gauge.mean or 0) - margin, _RUNS_BETWEEN_OTHER_FALSE_ALARMS)

    def _alarm(self, event: TrialFinished, what: AlarmSubject, text: str) -> None:
        self.alarms.append(Alarm(self.runs, what, text, event.t))
        self.alarm_count += 1
        if self.first_alarm is None:
            self.first_alarm = self.runs


def as_monitor(state: State) -> MonitorState:
    """Return the state of a recording whose origin is a monitor, with its own type."""
    assert isinstance(state, MonitorState)
    return state
