"""Recognising files and folders by their content, and reading them into batches."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from passgrid.core.base.errors import PassgridError, os_cause
from passgrid.core.base.text import head_and_tail, natural_key, one_line
from passgrid.core.input.files.json_stream import Broken, pieces
from passgrid.core.input.settings.schema import ImportOptions
from passgrid.core.reading.importers import (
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
from passgrid.core.reading.importers.base import Batch
from passgrid.core.reading.importers.outcome_table import NotATable
from passgrid.core.reading.recording.reader import is_recording
from passgrid.core.reading.recording.writer import encode
from passgrid.core.vocabulary.events import Case

UNDERSTOOD = (
    "passgrid reads its own recordings, Inspect logs, Harbor jobs, Terminal-Bench, tau-bench, "
    "tau2-bench, SWE-bench reports, promptfoo JSON, JUnit XML, and tables of outcomes."
)
_JSON_FORMATS = (inspect_log, harbor, terminal_bench, tau_bench, tau2, swe_bench, promptfoo)
_SUFFIXES = (".eval", ".json", ".xml", ".csv", ".tsv", ".jsonl", ".ndjson", ".jsonl.gz")
_MOST_CHARACTERS = 256_000
Reader = Callable[[Batch], None]


class NothingYet(PassgridError):
    """No result can be read. One may still be on its way."""


class Importer:
    """Cases stay in memory without their transcripts, which wait in a temporary file."""

    def __init__(
        self, import_options: ImportOptions, newer_than: float = 0.0, one_attempt: bool = False
    ) -> None:
        self._one_attempt = one_attempt
        self.import_options, self._newer_than = import_options, newer_than
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the importer)
        self._kept: dict[object, Case] = {}
        self._batches: dict[Path, tuple[object, Batch]] = {}

    def close(self) -> None:
        self._spool.close()

    def read(self, path: Path) -> tuple[list[Batch], list[str]]:
        """A source's batches, and warnings about files in it that could not be read."""
        if not path.is_dir():
            return [self._batch(path, _reader_for(path))], []
        batches: list[Batch] = []
        problems: list[PassgridError] = []
        for each, reader in self._walk(path):
            try:
                batches.append(self._batch(each, reader or _reader_for(each)))
            except NotATable:
                continue
            except (Broken, NothingYet) as problem:
                problems.append(problem)
        if not batches:
            raise (
                problems[0]
                if problems
                else NothingYet("it holds no results", UNDERSTOOD, file=path)
            )
        return batches, [f"Left out: {problem}" for problem in problems[:5]]

    def whole(self, case: Case) -> Case:
        self._spool.seek(case.stored_at)
        return replace(
            msgspec.json.decode(self._spool.readline(), type=Case), condition=case.condition
        )

    def _keep(self, read: Callable[[], Case], key: object) -> Case:
        if key is not None and key in self._kept:
            return self._kept[key]
        case = read()
        if not case.task:
            raise Broken("a result in it names no task", "Export it again.")
        long = {
            name: getattr(case, name)
            for name in ("input", "expected", "answer", "output", "reason")
        }
        case = replace(
            case,
            **{name: head_and_tail(text, _MOST_CHARACTERS) for name, text in long.items() if text},
        )
        at = self._spool.seek(0, os.SEEK_END)
        self._spool.write(encode(case))
        short = one_line(case.reason.partition("\n\n")[0])
        light = replace(
            case,
            stored_at=at,
            reason=short,
            input="",
            expected=None,
            answer=None,
            output="",
            steps=[],
        )
        if key is not None:
            self._kept[key] = light
        return light

    def _batch(self, path: Path, reader: Reader) -> Batch:
        try:
            status = path.stat()
            stamp = (
                None
                if path.is_dir() or reader is harbor.read
                else (status.st_mtime_ns, status.st_size)
            )
            if stamp and (known := self._batches.get(path)) and known[0] == stamp:
                return known[1]
            batch = Batch(path, self.import_options, self._keep, self._one_attempt)
            reader(batch)
        except Broken as problem:
            if not batch.cases:
                raise problem.at(path) from None
            batch.warnings.append(
                f"Only the first {len(batch.cases):,} results were read. {problem.at(path.name)}"
            )
            batch.finished = False
        except NotATable as problem:
            raise NotATable(problem.cause, problem.remedy or UNDERSTOOD, file=path) from None
        except PassgridError as problem:
            raise problem.at(path) from None
        except RecursionError:
            raise Broken("it is nested too deeply", "Export it again.", file=path) from None
        except OSError as error:
            raise NothingYet(os_cause(error), "Check the path.", file=path) from None
        if not (batch.cases or batch.planned_tasks):
            raise NothingYet(
                f"this {batch.tool} file holds no results",
                "Check that its run got that far.",
                file=path,
            )
        self._batches[path] = stamp, batch
        return batch

    def _walk(self, folder: Path) -> Iterator[tuple[Path, Reader | None]]:
        if harbor.is_job(folder):
            yield folder, harbor.read
            return
        entries = sorted(
            (e for e in folder.iterdir() if not e.name.startswith((".", "~$"))),
            key=lambda e: natural_key(e.name),
        )
        for entry in entries:
            wanted = entry.name.lower().endswith(_SUFFIXES) and not entry.name.endswith(
                ".traj.json"
            )
            if wanted and entry.is_file() and entry.stat().st_mtime >= self._newer_than:
                yield entry, None
        for entry in entries:
            if entry.is_dir() and not entry.is_symlink():
                yield from self._walk(entry)


def _reader_for(path: Path) -> Reader:
    try:
        with path.open("rb") as file:
            opening = file.read(4096).replace(b"\0", b"")
        if is_recording(path):
            return own.read
        if opening.startswith(b"PK"):
            return inspect_log.read_archive
        if not opening.strip():
            raise NothingYet("it is empty", UNDERSTOOD, file=path)
        if opening.lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n").startswith(b"<"):
            if (
                b"testsuite" not in opening
                and b"<!DOCTYPE" not in opening
                and b"testcase" not in opening
            ):
                raise NotATable("it is XML, but not JUnit's", UNDERSTOOD, file=path)
            return junit.read
        return _json_reader(path)
    except OSError as error:
        raise NothingYet(os_cause(error), "Check the path.", file=path) from None


def _json_reader(path: Path) -> Reader:
    top: dict[str, Any] = {}
    try:
        for name, value in pieces(path):
            if name not in top:
                top[name] = value
                if found := next((each for each in _JSON_FORMATS if each.recognises(top)), None):
                    return found.read  # type: ignore[no-any-return]
    except Broken as problem:
        # Several documents are JSON Lines, and a bracket may just start a CSV cell.
        if problem.line and path.suffix.lower() == ".json":
            raise problem.at(path) from None
        return outcome_table.read
    if (
        top
        and not any(name.endswith("[]") and isinstance(top[name], dict) for name in top)
        and path.suffix == ".json"
    ):
        raise NotATable("it is JSON, but not of a kind that passgrid knows", UNDERSTOOD, file=path)
    return outcome_table.read
