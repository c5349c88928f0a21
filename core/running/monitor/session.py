"""Run a monitor: runs go from their source to the recording, and then into the figures."""

from __future__ import annotations

import contextlib
import json
import os
import queue
import threading
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from passgrid.core.analysis.recording import library
from passgrid.core.analysis.recording.writer import RecordingFailed, Writer
from passgrid.core.analysis.reports.findings import Findings
from passgrid.core.analysis.stats.intervals import one_task
from passgrid.core.analysis.stats.monitor_state import Alarm, MonitorState
from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import one_line
from passgrid.core.input.files.rows import Warn
from passgrid.core.input.secrets import Secrets
from passgrid.core.records import events
from passgrid.core.records.events import (
    DEFAULT_CONDITION,
    MonitorSettings,
    Outcome,
    StepKind,
    StopReason,
)
from passgrid.core.records.state import FAIL, NO_DETAIL, is_verdict, slots_where
from passgrid.core.records.steps import gap, kept_text
from passgrid.core.running.monitor.runs import Run, RunSource, request_in
from passgrid.core.running.sandbox.processes import run_hook

_IDLE_SECONDS = 0.05
_MOST_CALLS = 200
_MOST_STEPS = 1_000

_ALARM_COMMAND_SECONDS = 60


def held_to(baseline: Findings, settings: MonitorSettings) -> MonitorSettings:
    """Return the settings with the levels that a baseline campaign sets.

    They are the far ends of its intervals, so that a lucky baseline raises no alarm.
    """
    figures = baseline.first.figures
    if figures.rate is None or not figures.interval.low:
        raise PassgridError(
            "the baseline is too small, or passes too seldom, to hold anything to",
            "Give it more rounds, or use --min-rate.",
            file=baseline.recording,
        )
    return replace(
        settings, baseline_rate=figures.interval.low, baseline_modes=_mode_bounds(baseline)
    )


def _mode_bounds(baseline: Findings) -> dict[str, float]:
    """Return the upper bound of each mode's rate. The key "" stands for any unseen mode."""
    state = baseline.state
    # Reruns are left out, since only a failing task gets them.
    status = state.status_in_rate[:1, :, : state.rounds_begun]
    failing = list(slots_where(status == FAIL))
    # A baseline that names no mode says nothing of them, and they are learned instead.
    if not any(state.note(slot).mode for slot in failing):
        return {}
    verdicts = int(is_verdict(status).sum())
    mode_counts = Counter({"": 0})
    for slot in failing:
        mode_counts.update(baseline.trials.modes(slot))
    alpha = baseline.first.figures.alpha
    return {
        mode: one_task(times, verdicts - times, 0, alpha).high
        for mode, times in mode_counts.items()
    }


class Monitor:
    def __init__(
        self,
        open_source: Callable[[Warn], RunSource],
        watch: MonitorSettings,
        name: str | None,
        record: Path | None,
        on_alarm: str | None,
    ) -> None:
        """Open the source and the recording. `open_source` gets a function to warn with."""
        self._notices: list[str] = []
        self.source = open_source(self._notices.append)
        self._secrets = Secrets(os.environ.items())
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
        header = self._secrets.mask_data(header)
        self._writer = Writer.in_library(header, record)
        self.path = self._writer.path
        self.state = MonitorState(header)
        self._command: _AlarmCommand | None = None
        if on_alarm:
            self._command = _AlarmCommand(on_alarm, str(self.path.absolute()))
        self._began = time.monotonic()
        self.stopping = threading.Event()

    def run(self, changed: Callable[[], None] = lambda: None) -> None:
        """Record runs until the source ends or `stopping` is set."""
        ending = events.Stopped(StopReason.USER)
        try:
            self._follow_source(changed)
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

    def _follow_source(self, changed: Callable[[], None]) -> None:
        try:
            while not self.source.ended and not self.stopping.is_set():
                runs = self.source.read()
                self._record(runs or [])
                changed()
                if runs is None:
                    self.stopping.wait(_IDLE_SECONDS)
        finally:
            self._record(self.source.close())
            if self._command:
                self._command.wait()
                self._record([])  # This records any problem that the command had.

    def check_it_could_judge(self) -> None:
        """Raise if the source was read to its end and misunderstood, lest it pass for healthy."""
        state = self.state
        label = self.source.label
        if not self.source.ended or (state.stop and state.stop.message):
            return
        if state.notices and not state.runs:
            raise PassgridError(f"no line of it is a run. {state.notices[0].text}", file=label)
        all_unjudged = state.runs > 0 and state.outcomes[Outcome.SKIPPED] == state.runs
        if state.passes.detector and all_unjudged:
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
        """Write the waiting notices and the runs, and only then count them."""
        now = self._now
        batch = self._take_notices(now)
        last_number = self.state.runs
        for run in runs:
            if not run.number:
                last_number += 1
                run.number = last_number
            batch += self._events(run, now)
        if batch:
            batch = self._secrets.mask_data(batch)
            self._writer.append(*batch)
        for event in batch:
            alarms_before = self.state.alarm_count
            self.state.apply(event, NO_DETAIL)
            if self._command:
                for alarm in self.state.alarms_after(alarms_before):
                    self._command.run(alarm)

    def _take_notices(self, now: float) -> list[events.Event]:
        while self._command and not self._command.problems.empty():
            self._notices.append(self._command.problems.get())
        notices: list[events.Event] = [events.Notice(text, t=now) for text in self._notices]
        self._notices.clear()
        return notices

    def _events(self, run: Run, now: float) -> list[events.Event]:
        # A text is masked before it is cut, or a part of a secret could be left.
        mask = self._secrets.mask
        kind = mask(run.kind)
        mode = ""
        reason = ""
        if run.outcome is not Outcome.PASS:
            mode = one_line(mask(run.diagnosed_mode()), 40)
            reason = one_line(mask(run.reason))
        steps = run.steps
        calls = [step.name for step in steps if step.kind == StepKind.TOOL]
        result = events.TrialFinished(
            task=kind,
            attempt=run.number,
            condition=DEFAULT_CONDITION,
            outcome=run.outcome,
            duration=run.duration,
            mode=mode,
            reason=reason,
            score=run.score,
            usage=run.usage,
            calls=calls[:_MOST_CALLS],
            t=now,
        )
        detail = self._detail(run, kind)
        # A source may remember the run, so free its bulk.
        run.steps = ()
        run.reason = ""
        run.input = None
        return [detail, result] if detail else [result]

    def _detail(self, run: Run, kind: str) -> events.TrialDetail | None:
        """Return what is kept of a run beside its result, or None if there is nothing."""
        has_failed = run.outcome is Outcome.FAIL
        if not (run.steps or (has_failed and (run.input or run.trace_id))):
            return None
        steps = list(run.steps[:_MOST_STEPS])
        if len(run.steps) > _MOST_STEPS:
            steps.append(gap(f"Only {_MOST_STEPS:,} steps are kept."))
        detail = events.TrialDetail(kind, run.number, DEFAULT_CONDITION, steps=steps)
        if not has_failed:  # Inputs are customers' own words, so no more are kept than needed.
            return detail
        mask = self._secrets.mask
        return replace(
            detail,
            input=kept_text(mask(request_in(run.input))),
            expected=kept_text(mask(run.expected)),
            trace_id=one_line(mask(run.trace_id)),
        )


class _AlarmCommand:
    """This class runs the user's command for each alarm, without holding up the runs."""

    def __init__(self, command: str, recording: str) -> None:
        self._command = command
        self._recording = recording
        self.problems: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._alarms: queue.SimpleQueue[Alarm | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def run(self, alarm: Alarm) -> None:
        self._alarms.put(alarm)

    def wait(self) -> None:
        self._alarms.put(None)
        self._thread.join()

    def _serve(self) -> None:
        while alarm := self._alarms.get():
            if problem := self._run(alarm):
                self.problems.put(
                    f"The command for the alarm at run {alarm.run:,} failed, {problem}"
                )

    def _run(self, alarm: Alarm) -> str:
        """Run the command, and return what went wrong, if anything did."""
        variables = {
            "PASSGRID_ALARM": alarm.text,
            "PASSGRID_ALARM_AT": str(alarm.run),
            "PASSGRID_RECORDING": self._recording,
        }
        news = json.dumps({"run": alarm.run, "what": alarm.what, "text": alarm.text})
        return run_hook(self._command, news, variables, _ALARM_COMMAND_SECONDS)
