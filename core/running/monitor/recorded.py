"""Read single runs back from a monitor's recording. Its state holds only the latest failures."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from passgrid.core.analysis.recording.reader import Recording
from passgrid.core.analysis.reports.trial import TrialReport
from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import one_line, short_id
from passgrid.core.records.events import Outcome, Task, TrialDetail, TrialFinished
from passgrid.core.records.state import TrialRecord

RecordedRun = tuple[TrialFinished, TrialDetail]


def failing_runs(recording: Recording) -> Iterator[RecordedRun]:
    return _runs(recording, number=None)


def _runs(recording: Recording, number: int | None) -> Iterator[RecordedRun]:
    """Yield the results of the run with this number, or else of every run that failed."""
    for entry in recording.entries(from_the_start=True):
        result = entry.event
        if not isinstance(result, TrialFinished):
            continue
        if result.attempt == number or (number is None and result.outcome is Outcome.FAIL):
            detail = recording.detail_at(entry.detail)
            yield result, detail or TrialDetail(result.task, result.attempt, result.condition)


def report_of_run(recording: Recording, name: str | None, number: int | None) -> TrialReport:
    """Report the run with this number, or else the latest failure. `name` is a kind or trace id."""
    found = None
    for result, detail in _runs(recording, number):
        if name in (None, result.task, detail.trace_id):
            found = result, detail
    if found is None:
        wanted = f"run {number:,}" if number else "failing run"
        if name is not None:
            wanted += f" with the kind or trace id '{one_line(name)}'"
        raise PassgridError(
            f"the monitor's recording has no {wanted}",
            "Runs are numbered over all kinds. Without options, `show` prints the latest failure.",
            file=recording.source_path,
        )
    result, detail = found
    # A verdict that came late is recorded apart from the run's steps, time and usage.
    first, first_detail = next(_runs(recording, result.attempt))
    trial = TrialRecord(
        *(result.task, result.attempt, result.condition),
        *(result.outcome.value, result.mode, result.reason),
        seconds=first.duration,
        cost=first.usage.cost,
        tokens=first.usage.tokens,
        score=result.score,
        seed=None,
        retried=False,
        notes=(),
        graded=None,
    )
    return TrialReport(
        label=f"{short_id(result.task, 200)}, run {result.attempt:,}",
        task=Task(result.task, detail.input, detail.expected or None),
        trial=trial,
        detail=replace(detail, steps=first_detail.steps),
        simulated=recording.state.header.simulated,
        warnings=list(recording.warnings()),
        tested=None,
    )
