"""Runs from a growing table of outcomes."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import listing, name_key, one_line
from passgrid.core.input.chat.messages import parse_arguments
from passgrid.core.input.files import Row
from passgrid.core.input.files.lines import Lines
from passgrid.core.input.files.records import Records
from passgrid.core.input.settings.schema import ImportOptions
from passgrid.core.reading.importers.base import read_verdict
from passgrid.core.reading.importers.outcome_table import (
    SCORE_NAMES,
    SUMS,
    TASK_NAMES,
    VERDICT_NAMES,
    task_id,
)
from passgrid.core.running.monitor.runs import ALL_RUNS, Recent, Run
from passgrid.core.vocabulary.events import NO_USAGE, Outcome, Step
from passgrid.core.vocabulary.steps import amount, step_from, usage_from
from passgrid.core.vocabulary.values import as_text

_NAMES = {
    # In a stream an id names one run, not a kind of task.
    "kind": "kind tasktype taskkind category " + TASK_NAMES.replace(" id ", " "),
    "id": "traceid requestid runid id",
    "mode": "mode failuremode",
    "reason": "reason error message",
    "steps": "steps tools toolcalls actions",
    "duration": "duration seconds",
    "cost": "cost costusd",
}
_MOST_TOLD = 5
_QUOTE_PATIENCE_SECONDS = 2.0
_read_simple_verdict = lru_cache(maxsize=1024, typed=True)(read_verdict)


class _Columns(NamedTuple):
    outcomes: list[str]
    named: dict[str, str]  # By role.


class TableSource:
    def __init__(
        self,
        path: Path | None,
        follow: bool,
        import_options: ImportOptions,
        tell: Callable[[str], None],
    ) -> None:
        self.label = path.name if path else "standard input"
        self.left_out = 0
        self._path, self._import_options, self._tell = path, import_options, tell
        self._lines, self._records = (
            Lines(path, follow, tell),
            Records(self._known_names, self._refuse),
        )
        self._columns = lru_cache(maxsize=64)(self._find_columns)
        self._seen = Recent[bool]()
        self._heard_at = time.monotonic()

    @property
    def ended(self) -> bool:
        return self._lines.ended

    def read(self) -> list[Run] | None:
        try:
            if (lines := self._lines.read()) is None:
                idle = time.monotonic() - self._heard_at > _QUOTE_PATIENCE_SECONDS
                return (self._runs(self._records.flush()) or None) if idle else None
            self._heard_at = time.monotonic()
            runs = self._runs(self._records.feed(lines))
            if self.ended:
                self._records.check_found_a_table()
            return runs
        except PassgridError as error:
            raise error.at(self._path or self.label) from None

    def close(self) -> list[Run]:
        self._lines.close()
        runs = self._runs(self._records.flush())
        try:
            self._records.check_found_a_table()
        except PassgridError as error:
            self._tell(f"The last lines are left out: {error}")
        if self.left_out > _MOST_TOLD:
            self._tell(f"In all, {self.left_out:,} lines were left out.")
        return runs

    def _refuse(self, line: int, why: str) -> None:
        self.left_out += 1
        if self.left_out <= _MOST_TOLD:
            self._tell(f"Line {line:,} is left out: {why}.")
        elif str(self.left_out).rstrip("0") == "1":
            self._tell(
                f"{self.left_out:,} lines are left out so far. The latest, line {line:,}: {why}."
            )

    def _known_names(self, names: Sequence[str]) -> int:
        """None count unless they are enough to make a run of."""
        columns = self._columns(tuple(names))
        return (len(columns.outcomes) + len(columns.named)) * self._suffice(columns)

    def _suffice(self, columns: _Columns) -> bool:
        asked = self._import_options.outcome_column or self._import_options.scorer
        return bool(columns.outcomes or ("steps" in columns.named and not asked))

    def _find_columns(self, names: tuple[str, ...]) -> _Columns:
        keys, chosen = {name_key(name): name for name in reversed(names)}, self._import_options

        def among(usual: str, given: str | None) -> list[str]:
            return [
                keys[key] for key in ([name_key(given)] if given else usual.split()) if key in keys
            ]

        outcomes = among(f"{VERDICT_NAMES} {SCORE_NAMES}", chosen.outcome_column or chosen.scorer)
        roles = {
            role: among(usual, chosen.task_column if role == "kind" else None)
            for role, usual in _NAMES.items()
        }
        return _Columns(outcomes, {role: found[0] for role, found in roles.items() if found})

    def _runs(self, rows: Iterable[Row]) -> list[Run]:
        runs: list[Run] = []
        for line, cells, _ in rows:
            try:
                runs += filter(None, [self._run(cells)])
            except PassgridError as error:
                self._refuse(line, error.cause)
        return runs

    def _run(self, cells: dict[str, Any]) -> Run | None:
        outcomes, named = columns = self._columns(tuple(cells))
        if not self._suffice(columns):
            raise PassgridError(f"none of {listing(cells)} is an outcome; see --outcome-column")
        if self._import_options.task_column and "kind" not in named:
            raise PassgridError(
                f"it has no '{self._import_options.task_column}', only {listing(cells)}"
            )
        outcome, score = self._outcome([cells[name] for name in outcomes])
        run = Run(ALL_RUNS, outcome, score=score)
        given = {role: cells[name] for role, name in named.items()}
        if given.get("id") not in (None, "") and named["id"] != named.get("kind"):
            if self._seen.get(key := hash(repr(cells))):
                return None
            self._seen.put(key, True)
        run.kind = one_line(task_id(given.get("kind")), 80) or ALL_RUNS
        if (
            outcome is Outcome.ERROR
            and "kind" in given
            and name_key(as_text(given["kind"])) in ("", *SUMS)
        ):
            raise PassgridError("it has no verdict, and names no kind of task")
        if run.outcome is not Outcome.PASS:
            run.mode, run.reason = as_text(given.get("mode")), as_text(given.get("reason"))
        if len(given) > 1 or "kind" not in given:
            run.steps, run.duration = _steps(given.get("steps")), amount(given.get("duration"))
            cost = as_text(given.get("cost")).lstrip("$").replace(",", ".")
            run.usage = usage_from({"cost": cost}) if cost else NO_USAGE
        return run

    def _outcome(self, values: list[Any]) -> tuple[Outcome, float | None]:
        """From the first column that holds a verdict, since a `result` may be the answer."""
        for value in values:
            found = None if isinstance(value, list | dict) else _read_simple_verdict(value)
            if isinstance(found, Outcome):
                return found, None
            if found is not None and (found <= 1 or self._import_options.threshold is not None):
                return self._import_options.outcome_of(found), found
        if values:
            shown = one_line(as_text(values[0]), 40)
            raise PassgridError(f"'{shown}' is not a verdict; see --outcome-column and --threshold")
        return Outcome.SKIPPED, None


def _steps(written: Any) -> list[Step]:
    """A list of tools' names or of step records, or in a cell, names with anything between."""
    if isinstance(written, str):
        written = (
            parse_arguments(written) if written[:1] == "[" else re.findall(r"[\w./:-]*\w", written)
        )
    records = (
        each if isinstance(each, dict) else {"tool": each}
        for each in (written if isinstance(written, list) else ())
    )
    steps = (step_from({"kind": "tool"} | each if "name" in each else each, 0) for each in records)
    return [step for step in steps if step]
