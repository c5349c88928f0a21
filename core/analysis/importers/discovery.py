"""Recognise files and folders by their content, and read them into batches."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from passgrid.core.analysis.importers import (
    deepeval,
    harbor,
    inspect_log,
    junit,
    outcome_table,
    own,
    promptfoo,
    swe_bench,
    tau2,
    tau_bench,
    terminal_bench,
)
from passgrid.core.analysis.importers.base import Batch, CaseStore
from passgrid.core.analysis.importers.outcome_table import NoSuchColumn, NotATable
from passgrid.core.base.errors import PassgridError, os_cause
from passgrid.core.base.text import listing, natural_key
from passgrid.core.input.files import sheets
from passgrid.core.input.files.decoding import format_suffix, ignore_warning, stream_text, unpacked
from passgrid.core.input.files.json_stream import pieces
from passgrid.core.input.files.recordings import is_recording
from passgrid.core.input.files.rows import Broken
from passgrid.core.input.settings.schema import ImportOptions
from passgrid.core.records.events import Case

_KNOWN_FORMATS = (
    "passgrid reads its own recordings, Inspect logs, Harbor jobs, Terminal-Bench, tau-bench, "
    "tau2-bench, SWE-bench reports, promptfoo, deepeval, JUnit XML, and tables of outcomes."
)
_JSON_FORMATS = (
    inspect_log,
    harbor,
    terminal_bench,
    tau_bench,
    tau2,
    swe_bench,
    promptfoo,
    deepeval,
)
_SUFFIXES = (".eval", ".json", ".xml", ".csv", ".tsv", ".jsonl", ".ndjson", *sheets.SUFFIXES)
_SHEETS = (".csv", ".tsv", *sheets.SUFFIXES)
_OPENING_CHARACTERS = 4096
_MOST_PROBLEMS_SHOWN = 5
Reader = Callable[[Batch], None]


class NothingYet(PassgridError):
    """No result can be read. One may still be on its way."""


class Importer:
    """An importer reads sources, and remembers them so as to reread only what has changed."""

    def __init__(
        self,
        import_options: ImportOptions,
        newer_than: float = 0.0,
        one_attempt: bool = False,
        may_span_campaigns: bool = False,
    ) -> None:
        self.import_options = import_options
        self._newer_than = newer_than
        self._one_attempt = one_attempt
        self._may_span_campaigns = may_span_campaigns
        self._store = CaseStore()
        # Each batch is kept with the modification time and the size that its file had.
        self._earlier: dict[Path, tuple[tuple[int, int], Batch]] = {}

    def close(self) -> None:
        self._store.close()

    def whole(self, case: Case) -> Case:
        """Return one of a batch's cases with its texts and steps."""
        return self._store.whole(case)

    def read(self, path: Path) -> tuple[list[Batch], list[str]]:
        """Return a source's batches, and warnings about files in it that could not be read."""
        if not path.is_dir():
            return [self._batch(path)], []
        batches: list[Batch] = []
        problems: list[PassgridError] = []
        for entry in self.walk(path):
            try:
                if batch := self.read_in_folder(entry):
                    batches.append(batch)
            except (Broken, NothingYet) as problem:
                problems.append(problem)
        if batches:
            return _without_logs(batches, problems)
        if problems:
            raise problems[0]
        raise NothingYet("it holds no results", _KNOWN_FORMATS, file=path)

    def read_in_folder(self, entry: Path) -> Batch | None:
        """Read what `walk` found, or return None if it was never meant to hold results."""
        try:
            return self._batch(entry)
        except NotATable as problem:
            # Tools leave all kinds of JSON and XML about, but a sheet may be a run.
            if isinstance(problem, NoSuchColumn) or format_suffix(entry) in _SHEETS:
                raise NothingYet(problem.cause, problem.remedy, file=entry) from None
        return None

    def walk(self, folder: Path) -> Iterator[Path]:
        """Yield each Harbor job, and each other file that may hold results."""
        if harbor.is_job(folder):
            yield folder
            return
        entries = [entry for entry in folder.iterdir() if not entry.name.startswith((".", "~$"))]
        entries.sort(key=lambda entry: natural_key(entry.name))
        for entry in entries:
            if _may_hold_results(entry) and entry.stat().st_mtime >= self._newer_than:
                yield entry
        for entry in entries:
            if entry.is_dir() and not (entry.is_symlink() or tau2.holds_simulations(entry)):
                yield from self.walk(entry)

    def _batch(self, path: Path) -> Batch:
        try:
            status = path.stat()
            stamp = (status.st_mtime_ns, status.st_size)
            if path in self._earlier:
                earlier_stamp, batch = self._earlier[path]
                if earlier_stamp == stamp:
                    return batch
            reader = _reader_for(path)
            batch = self._read_batch(path, reader)
        except NotATable as problem:
            problem.remedy = problem.remedy or _KNOWN_FORMATS
            raise problem.at(path) from None
        except PassgridError as problem:
            raise problem.at(path) from None
        except RecursionError:
            raise Broken("it is nested too deeply", "Export it again.", file=path) from None
        except OSError as error:
            raise NothingYet(os_cause(error), "Check the path.", file=path) from None
        # A Harbor job gains trials while its own file and folder stay the same.
        if reader is not harbor.read:
            self._earlier[path] = (stamp, batch)
        return batch

    def _read_batch(self, path: Path, reader: Reader) -> Batch:
        batch = Batch(
            path, self.import_options, self._store, self._one_attempt, self._may_span_campaigns
        )
        try:
            reader(batch)
        except Broken as problem:
            if not batch.cases:
                raise
            batch.warnings.append(
                f"Only the first {len(batch.cases):,} results were read. {problem.at(path.name)}"
            )
            batch.finished = False
        if not batch.cases and not batch.planned_tasks:
            raise NothingYet(
                f"this {batch.tool} file holds no results", "Check that its run got that far."
            )
        return batch


def _without_logs(
    batches: list[Batch], problems: list[PassgridError]
) -> tuple[list[Batch], list[str]]:
    """Return a folder's batches and warnings. Beside real verdicts, a mere status is a log's."""
    warnings = [f"Left out: {problem}" for problem in problems[:_MOST_PROBLEMS_SHOWN]]
    if len(problems) > _MOST_PROBLEMS_SHOWN:
        warnings.append(f"In all, {len(problems):,} files are left out.")
    results = [batch for batch in batches if not batch.may_be_a_log]
    logs = [batch.path.name for batch in batches if batch.may_be_a_log]
    if not (results and logs):
        return batches, warnings
    warnings.append(f"Left out, as having a status and no verdict: {listing(logs, 4)}.")
    return results, warnings


def _may_hold_results(entry: Path) -> bool:
    # mini-swe-agent's trajectories are read with the report that they belong to.
    if entry.name.endswith(".traj.json"):
        return False
    return format_suffix(entry) in _SUFFIXES and entry.is_file()


def _reader_for(path: Path) -> Reader:
    if path.is_dir():
        return harbor.read
    if is_recording(path):
        return own.read
    with unpacked(path) as file:
        first_bytes = file.read(len(sheets.PARQUET))
        file.seek(0)
        if first_bytes.startswith(sheets.PARQUET) or sheets.is_workbook(file):
            return outcome_table.read
    if first_bytes.startswith(b"PK"):
        return inspect_log.read_archive
    opening = next(stream_text(path, ignore_warning), "")[:_OPENING_CHARACTERS].strip()
    if not opening:
        raise NothingYet("it is empty", _KNOWN_FORMATS)
    if opening.lstrip("\ufeff").startswith("<"):
        if not any(word in opening for word in ("testsuite", "testcase", "<!DOCTYPE")):
            raise NotATable("it is XML, but not JUnit's")
        return junit.read
    return _json_or_table_reader(path)


def _json_or_table_reader(path: Path) -> Reader:
    """Read only as far as it takes for a format to recognise the members so far."""
    top: dict[str, Any] = {}
    try:
        for name, value in pieces(path, ignore_warning):
            if name in top:
                continue  # A list's first item is enough.
            top[name] = value
            for json_format in _JSON_FORMATS:
                if json_format.recognises(top):
                    reader: Reader = json_format.read
                    return reader
    except Broken as problem:
        # Several documents are JSON Lines, and a bracket may just start a CSV cell.
        if problem.line and format_suffix(path) == ".json":
            raise
        return outcome_table.read
    has_rows = any(name.endswith("[]") and isinstance(item, dict) for name, item in top.items())
    if top and not has_rows and format_suffix(path) == ".json":
        raise NotATable("it is JSON, but not of a kind that passgrid knows")
    return outcome_table.read
