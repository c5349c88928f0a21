"""A monitor's events, folded into figures whose size does not grow with the runs. No I/O."""

from __future__ import annotations

import math
from collections import Counter, deque
from dataclasses import dataclass, replace
from statistics import pstdev
from typing import NamedTuple

from passgrid.core.base.units import percent
from passgrid.core.reading.stats.drift import RUNS_BETWEEN_FALSE_ALARMS
from passgrid.core.reading.stats.gauges import Gauge, Rolling
from passgrid.core.reading.stats.intervals import one_task
from passgrid.core.vocabulary import events
from passgrid.core.vocabulary.events import Outcome, TrialFinished
from passgrid.core.vocabulary.state import CODES, NO_DETAIL, State

MOST_KINDS, MOST_MODES = 200, 20
KIND_WINDOW = 100
VERDICTS_TO_LEARN, PAIRS_TO_LEARN = 500, 200
# Together the modes' detectors, and apart from them that of consistency, cry wolf this seldom.
RUNS_BETWEEN_OTHER_FALSE_ALARMS = 10 * RUNS_BETWEEN_FALSE_ALARMS
_MOST_KEPT = 100
_MOST_POINTS = 240


class Alarm(NamedTuple):
    run: int
    what: str  # "rate", "mode" or "consistency".
    text: str
    t: float


class Failure(NamedTuple):
    result: TrialFinished
    detail: int


@dataclass
class Kind:
    passes: Rolling
    codes: bytes = b""  # Of its latest runs, as the grid has them.
    runs: int = 0
    unpaired: list[str] | None = None  # A run's tools, until the next run is compared with them.


class MonitorState(State):
    def __init__(self, header: events.Header) -> None:
        super().__init__(header)
        assert header.watch
        self.watch = watch = header.watch
        self.alpha = 1 - header.confidence
        self.runs = 0
        self.outcomes: Counter[Outcome] = Counter()
        self.passes, self.consistency = Gauge(watch.window), Gauge(PAIRS_TO_LEARN)
        self.free_of: dict[str, Gauge] = {}  # For each mode, the verdicts that do not show it.
        self.kinds: dict[str, Kind] = {}  # The least recently seen first.
        self.alarms: deque[Alarm] = deque(maxlen=_MOST_KEPT)
        self.alarm_count = 0
        self.first_alarm: int | None = None
        self.failures: deque[Failure] = deque(maxlen=_MOST_KEPT)
        self.history: list[tuple[int, int, int]] = []  # Runs, and the window's passes and size.
        self._every = 5
        self._mode_bounds = watch.baseline_modes
        if level := max(watch.min_rate or 0, watch.baseline_rate or 0):
            self.passes.hold_to(level, RUNS_BETWEEN_FALSE_ALARMS)

    @property
    def nbytes(self) -> int:
        return 8 * self.watch.window * (len(self.free_of) + 1) + 2_000 * len(self.kinds) + 20_000

    @property
    def burn_rate(self) -> float | None:
        """How fast the window spends the error budget, where 1 is just as fast as it accrues."""
        objective, rate = self.watch.min_rate, self.passes.mean
        return None if objective is None or rate is None else (1 - rate) / (1 - objective)

    @property
    def budget_left(self) -> float | None:
        """The share of the failures allowed so far that has not been used. It can be negative."""
        if self.watch.min_rate is None or not self.passes.count:
            return None
        return 1 - self.outcomes[Outcome.FAIL] / (self.passes.count * (1 - self.watch.min_rate))

    def alarms_after(self, earlier: int) -> list[Alarm]:
        """Those raised since `alarm_count` was that, as far as they are still kept."""
        new = self.alarm_count - earlier
        return list(self.alarms)[-new:] if new > 0 else []

    def find_slot(self, event: events.TrialEvent) -> None:
        return None

    def apply(self, event: events.Event, detail: int = NO_DETAIL) -> None:
        if isinstance(event, TrialFinished):
            self._count(event, detail)
            self.clock, self.version = max(self.clock, event.t), self.version + 1
        elif not isinstance(event, events.TrialEvent):
            super().apply(event)

    def copy(self) -> MonitorState:
        twin = super().copy()
        assert isinstance(twin, MonitorState)
        for name in ("outcomes", "passes", "consistency", "alarms", "failures", "history"):
            setattr(twin, name, getattr(self, name).copy())
        twin.free_of = {mode: gauge.copy() for mode, gauge in self.free_of.items()}
        twin.kinds = {n: replace(k, passes=k.passes.copy()) for n, k in self.kinds.items()}
        return twin

    def _count(self, event: TrialFinished, detail: int) -> None:
        kind = self.kinds.pop(event.task, None) or Kind(Rolling(KIND_WINDOW))
        self.kinds[event.task] = kind
        if len(self.kinds) > MOST_KINDS:
            del self.kinds[next(iter(self.kinds))]
        if event.attempt <= self.runs:  # The verdict on a run that was counted without one.
            self.outcomes[Outcome.SKIPPED] -= 1
        else:
            self.runs, kind.runs = event.attempt, kind.runs + 1
            self.settled += 1
            kind.codes = kind.codes[1 - KIND_WINDOW :] + bytes((CODES[event.outcome],))
            self._spend(event.usage)
        self.outcomes[event.outcome] += 1
        if event.outcome is Outcome.FAIL:
            self.failures.append(Failure(event, detail))
        if event.outcome is Outcome.PASS or event.outcome is Outcome.FAIL:
            kind.passes.add(event.outcome is Outcome.PASS)
            self._verdict(event)
        if event.calls:
            self._compare(kind, event)

    def _verdict(self, event: TrialFinished) -> None:
        passes, passed = self.passes, event.outcome is Outcome.PASS
        mode = "" if passed else event.mode
        if mode and mode not in self.free_of and len(self.free_of) < MOST_MODES:
            self._track(mode)
        if passes.observe(passed) and passes.detector:
            self._alarm(
                event, "rate", f"The pass rate has fallen below {percent(passes.detector.level)}"
            )
        for name, gauge in self.free_of.items():
            if gauge.observe(name != mode) and gauge.detector:
                usual = percent(1 - gauge.detector.level)
                self._alarm(event, "mode", f"The mode '{name}' has risen above {usual} of runs")
        if passes.count == VERDICTS_TO_LEARN:
            self._learn()
        if passes.count % self._every == 0:
            self.history.append((self.runs, passes.hits, len(passes.recent)))
            if len(self.history) == _MOST_POINTS:
                self.history, self._every = self.history[1::2], 2 * self._every

    def _track(self, mode: str) -> None:
        self.free_of[mode] = gauge = Gauge(self.watch.window)
        for _ in self.passes.recent:
            gauge.add(True)
        gauge.count = self.passes.count
        gauge.total = float(gauge.count)
        self._hold_mode(mode)

    def _hold_mode(self, mode: str) -> None:
        if (most := self._mode_bounds.get(mode, self._mode_bounds.get(""))) is not None:
            self.free_of[mode].hold_to(1 - most, MOST_MODES * RUNS_BETWEEN_OTHER_FALSE_ALARMS)

    def _learn(self) -> None:
        """The far end of each interval becomes the level, so that luck so far raises no alarm."""

        def least(hits: float) -> float:
            return one_task(hits, VERDICTS_TO_LEARN - hits, 0, self.alpha).low

        if self.passes.detector is None:
            self.passes.hold_to(least(self.passes.total), RUNS_BETWEEN_FALSE_ALARMS)
        if not self._mode_bounds:
            self._mode_bounds = {
                mode: 1 - least(gauge.total) for mode, gauge in self.free_of.items()
            }
            self._mode_bounds[""] = 1 - least(VERDICTS_TO_LEARN)
            for mode in self.free_of:
                self._hold_mode(mode)

    def _compare(self, kind: Kind, event: TrialFinished) -> None:
        """No run is in two pairs, since the detector needs independent values."""
        from passgrid.core.reading.stats.consistency import likeness

        earlier, kind.unpaired = kind.unpaired, None if kind.unpaired else event.calls
        if not earlier:
            return
        gauge = self.consistency
        if gauge.observe(likeness(earlier, event.calls)) and gauge.detector:
            self._alarm(
                event, "consistency", f"Consistency has fallen below {gauge.detector.level:.2f}"
            )
        if gauge.count == PAIRS_TO_LEARN:
            margin = max(3 * pstdev(gauge.recent) / math.sqrt(PAIRS_TO_LEARN), 0.02)
            gauge.hold_to((gauge.mean or 0) - margin, RUNS_BETWEEN_OTHER_FALSE_ALARMS)

    def _alarm(self, event: TrialFinished, what: str, text: str) -> None:
        self.alarms.append(Alarm(self.runs, what, text, event.t))
        self.alarm_count += 1
        self.first_alarm = self.first_alarm or self.runs


def as_monitor(state: State) -> MonitorState:
    """The state of a recording whose origin is a monitor, with its own type."""
    assert isinstance(state, MonitorState)
    return state
