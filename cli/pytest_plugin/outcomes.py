"""A test's attempts: judged as they come, and kept in a table that becomes the recording."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from passgrid.core.analysis.recording import library
from passgrid.core.analysis.recording.writer import RecordingFailed, Writer
from passgrid.core.analysis.stats import gates
from passgrid.core.analysis.stats.figures import Tracker
from passgrid.core.analysis.stats.methods import method_for
from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import aligned, command_line, count, one_line
from passgrid.core.base.units import percent
from passgrid.core.records import events
from passgrid.core.records.events import Notice, Outcome, StopRule
from passgrid.core.records.state import State

_STOPPED_EARLY = (
    "Some tests stopped early because of their results. Each test's own interval allows for that, "
    "and the suite's does not."
)


def _table_of(run_id: str) -> Path:
    return Path(tempfile.gettempdir(), f"passgrid-pytest-{run_id}", "pytest.jsonl")


class AttemptTable:
    def __init__(self, run_id: str) -> None:
        self._path = _table_of(run_id)
        self._path.parent.mkdir(mode=0o700, exist_ok=True)

    def append(self, row: dict[str, Any]) -> None:
        with self._path.open("ab", buffering=0) as table:  # One write, so that none interleave.
            table.write(json.dumps(row).encode() + b"\n")


def record_a_crash(run_id: str, test: str, is_rerun: bool) -> bool:
    """Add a failed attempt, if the test `is_rerun` or has attempts already. Return whether so."""
    table = _table_of(run_id)
    rows = table.read_bytes().splitlines() if table.exists() else []
    start = json.dumps({"task": test})[:-1].encode() + b","  # Others may be in mid-write.
    attempts = sum(row.startswith(start) for row in rows)
    if not (is_rerun or attempts):
        return False
    row = {"task": test, "attempt": attempts + 1, "outcome": "fail", "reason": "its worker crashed"}
    AttemptTable(run_id).append(row)
    return True


def make_recording(run_id: str, path: Path | None, stopped_early: bool) -> str:
    """Return a line that says where it is."""
    table = _table_of(run_id)
    if not table.exists():
        shutil.rmtree(table.parent, ignore_errors=True)
        return ""
    try:
        path = _convert(table, path, stopped_early)
    except (PassgridError, OSError, RecordingFailed) as error:
        return f"No recording could be made ({error}). The attempts are in {table}"
    shutil.rmtree(table.parent, ignore_errors=True)
    return f"Replay: {command_line('passgrid', 'replay', os.fspath(path))}"


def _convert(table: Path, path: Path | None, stopped_early: bool) -> Path:
    from passgrid.core.analysis.sources.opening import open_source

    with open_source(table) as imported:
        header = imported.state.header
        header = replace(header, id=library.new_id(), created=library.now(), imported_from="pytest")
        place = path or library.place_for(header.id, header.name)
        with contextlib.closing(Writer.create(place, header)) as writer:
            for entry in imported.entries():
                writer.append(*filter(None, [imported.detail_at(entry.detail), entry.event]))
            if stopped_early:
                writer.append(Notice(_STOPPED_EARLY))
    if path:
        library.remember(path, header.id, header.name)
    return place


# One test's attempts so far, judged as a campaign of one task is.

_TASK = events.Task("test")
_CONFIDENCE = 0.95
_MOST_ERRORS_IN_A_ROW = 3


class Rate:
    def __init__(self, rule: StopRule) -> None:
        self.outcomes: list[Outcome] = []
        self.cut_short_by = ""  # What ended the attempts before their rule did.
        self._rule = rule
        conditions = [events.DEFAULT_CONDITION]
        header = events.Header(events.FORMAT, "", "", "", [_TASK], conditions, rule, 0, _CONFIDENCE)
        self._tracker = Tracker(State(header))
        self._tracker.state.method = method_for(rule, None, tasks=1)

    def add(self, outcome: Outcome) -> None:
        self.outcomes.append(outcome)
        attempt = len(self.outcomes)
        result = events.TrialFinished(_TASK.id, attempt, events.DEFAULT_CONDITION, outcome)
        self._tracker.state.apply(result)

    @property
    def needs_more(self) -> bool:
        is_broken = (
            self.outcomes[-_MOST_ERRORS_IN_A_ROW:] == [Outcome.ERROR] * _MOST_ERRORS_IN_A_ROW
        )
        if is_broken or self.cut_short_by or len(self.outcomes) == self._rule.attempts:
            return False
        return self._tracker.figures().stop_reason(self._rule) is None

    def _advice(self) -> str:
        if self._rule.min_rate == 1:
            return " No number of attempts shows 100%; without min_rate, every attempt must pass."
        return f" Give it more than {count(self._rule.attempts, 'attempt')}."

    def summary(self) -> dict[str, Any]:
        """Plain data, which xdist can send."""
        figures = self._tracker.figures()
        counts = Counter(self.outcomes)
        verdicts = counts[Outcome.PASS] + counts[Outcome.FAIL]
        passed = counts[Outcome.PASS] == len(self.outcomes)
        remark = ""
        for gate in gates.judge(self._rule, self._tracker.state, lambda _: figures):
            passed = gate.verdict == "pass"
            remark = gate.sentence
            if gate.verdict == "undecided" and len(self.outcomes) == self._rule.attempts:
                remark += self._advice()
        if self.cut_short_by:
            passed = False
            remark = f"{self.cut_short_by} ended it. {remark}"
        if counts[Outcome.ERROR]:
            remark = f"{count(counts[Outcome.ERROR], 'error')}. {remark}".strip()
        return {
            "passed": passed,
            "stopped_early": len(self.outcomes) < self._rule.attempts,
            "score": f"{counts[Outcome.PASS]}/{verdicts}",
            "rate": figures.headline,
            "interval": f"{percent(figures.interval.low)} to {percent(figures.interval.high)}",
            "remark": remark,
        }


def in_words(summary: Mapping[str, Any]) -> str:
    return "{score} attempts passed: {rate} ({interval}). {remark}".format(**summary).strip()


def table_of(summaries: Mapping[str, Mapping[str, Any]]) -> list[tuple[str, bool]]:
    """Each line, and whether it is free of bad news."""
    if not summaries:
        return []
    rows = [["Test", "Passed", "Rate", f"{_CONFIDENCE:.0%} interval", ""]]
    passed = [True]
    for name, summary in sorted(summaries.items()):
        rows.append(
            [one_line(name), *[summary[key] for key in ("score", "rate", "interval", "remark")]]
        )
        passed.append(summary["passed"])
    return [(line.rstrip(), is_good) for line, is_good in zip(aligned(rows), passed, strict=True)]
