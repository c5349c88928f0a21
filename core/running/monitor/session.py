"""A monitor at work: runs go from their source to the recording, and then into the figures."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import one_line
from passgrid.core.input.secrets import Secrets
from passgrid.core.reading.recording import library
from passgrid.core.reading.recording.writer import RecordingFailed, Writer
from passgrid.core.reading.reports.findings import Findings
from passgrid.core.reading.stats.intervals import one_task
from passgrid.core.reading.stats.monitor_state import MonitorState
from passgrid.core.running.monitor.alarm_command import AlarmCommand
from passgrid.core.running.monitor.runs import Run, Source
from passgrid.core.running.trial.detail import masked_step
from passgrid.core.vocabulary import events
from passgrid.core.vocabulary.events import (
    DEFAULT_CONDITION,
    MonitorSettings,
    Outcome,
    StepKind,
    StopReason,
)
from passgrid.core.vocabulary.state import FAIL, NO_DETAIL

_IDLE_SECONDS = 0.05
_MOST_CALLS = 200


def held_to(baseline: Findings, watch: MonitorSettings) -> MonitorSettings:
    """The far ends of its intervals, so that its luck raises no alarm."""
    figures, trials = baseline.first.figures, baseline.trials
    if figures.rate is None or not figures.interval.low:
        raise PassgridError(
            "the baseline is too small, or passes too seldom, to hold anything to",
            "Give it more rounds, or use --min-rate.",
            file=baseline.recording,
        )
    failing = list(trials.slots(FAIL, 0))
    verdicts = len(failing) + int(baseline.first.counts.passes.sum())
    modes = Counter({"": 0} | Counter(mode for slot in failing for mode in trials.modes(slot)))
    bounds = {mode: one_task(n, verdicts - n, 0, figures.alpha).high for mode, n in modes.items()}
    # A baseline that names no mode says nothing of them, and they are learned instead.
    named = any(baseline.state.note(slot).mode for slot in failing)
    return replace(
        watch, baseline_rate=figures.interval.low, baseline_modes=bounds if named else {}
    )


class Monitor:
    def __init__(
        self,
        open_source: Callable[[Callable[[str], None]], Source],
        watch: MonitorSettings,
        name: str | None,
        record: Path | None,
        on_alarm: str | None,
    ) -> None:
        """`open_source` is handed the way to say what the source left out."""
        self._notices: list[str] = []
        self.source = open_source(self._notices.append)
        header = events.Header(
            format=events.FORMAT,
            id=library.new_id(),
            name=one_line(name or self.source.label, 80),
            created=library.now(),
            tasks=[],
            conditions=[DEFAULT_CONDITION],
            rule=events.StopRule(1),
            seed=0,
            confidence=0.95,
            watch=watch,
        )
        self.path = record or library.place_for(header.id, header.name)
        self._writer, self.state = Writer.create(self.path, header), MonitorState(header)
        if record:
            library.remember(record, header.id, header.name)
        self._command = AlarmCommand(on_alarm, str(self.path.absolute())) if on_alarm else None
        self._secrets, self._began = Secrets(os.environ.items()), time.monotonic()
        self.stopping = threading.Event()

    def run(self, changed: Callable[[], None] = lambda: None) -> None:
        """Until the source ends or `stopping` is set."""
        ending = events.Stopped(StopReason.USER)
        try:
            try:
                while not (self.source.ended or self.stopping.is_set()):
                    self._record((runs := self.source.read()) or [])
                    changed()
                    if runs is None:
                        self.stopping.wait(_IDLE_SECONDS)
            finally:
                self._record(self.source.close())
                if self._command:
                    self._command.wait()
                    self._record([])
        except RecordingFailed as failure:
            ending = events.Stopped(
                StopReason.ERRORS, f"The recording cannot be written: {failure}. Make room for it."
            )
        except PassgridError as error:
            ending = events.Stopped(StopReason.ERRORS, str(error))
            raise
        finally:
            self._end(ending)
            changed()

    def check_it_could_judge(self) -> None:
        """A source that was read to its end and misunderstood must not pass for a healthy one."""
        state, label = self.state, self.source.label
        if not self.source.ended or (state.stop and state.stop.message):
            return
        if state.notices and not state.runs:
            raise PassgridError(f"no line of it is a run. {state.notices[0].text}", file=label)
        if state.passes.detector and 0 < state.runs == state.outcomes[Outcome.SKIPPED]:
            remedy = "Name the column of verdicts with --outcome-column."
            raise PassgridError("no run has a verdict to hold to the rate", remedy, file=label)

    def discard_if_empty(self) -> None:
        if not self.state.runs:
            self.path.unlink(missing_ok=True)

    def _end(self, ending: events.Stopped) -> None:
        ending = replace(ending, t=self._now)
        with contextlib.suppress(RecordingFailed):  # The recording opens without it.
            self._writer.append(ending)
        self.state.apply(ending)
        self._writer.close()

    @property
    def _now(self) -> float:
        return round(time.monotonic() - self._began, 3)

    def _record(self, runs: list[Run]) -> None:
        while self._command and not self._command.problems.empty():
            self._notices.append(self._command.problems.get())
        state, now, last = self.state, self._now, self.state.runs
        batch: list[events.Event] = [
            events.Notice(self._secrets.mask(text), t=now) for text in self._notices
        ]
        self._notices.clear()
        for run in runs:
            last += not run.number
            run.number = run.number or last
            batch += self._events(run, now)
        if batch:
            self._writer.append(*batch)
        for event in batch:
            before = state.alarm_count
            state.apply(event, NO_DETAIL)
            if self._command:
                for alarm in state.alarms_after(before):
                    self._command.run(alarm)

    def _events(self, run: Run, now: float) -> list[events.Event]:
        mask, failed = self._secrets.mask, run.outcome is not Outcome.PASS
        names = mask(run.kind), run.number, DEFAULT_CONDITION
        mode, reason = (mask(run.telling_mode()), mask(run.reason)) if failed else ("", "")
        result = events.TrialFinished(
            *(*names, run.outcome, run.duration, one_line(mode, 40), one_line(reason)),
            *(run.score, run.usage),
            calls=[mask(step.name) for step in run.steps if step.kind == StepKind.TOOL][
                :_MOST_CALLS
            ],
            t=now,
        )
        steps, run.steps, run.reason = run.steps, (), ""  # A source may remember the run.
        if not steps:
            return [result]
        return [
            events.TrialDetail(*names, steps=[masked_step(s, self._secrets) for s in steps]),
            result,
        ]
