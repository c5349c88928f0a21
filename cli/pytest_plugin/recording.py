"""Every worker adds its attempts to one table, which becomes the recording at the end."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from passgrid.core.analysis.recording import library
from passgrid.core.analysis.recording.writer import RecordingFailed, Writer
from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import command_line
from passgrid.core.records.events import Notice

_STOPPED_EARLY = (
    "Some tests stopped early because of their results. Each test's own interval allows for that, "
    "and the suite's does not."
)


def _table_path(run_id: str) -> Path:
    return Path(tempfile.gettempdir(), f"passgrid-pytest-{run_id}", "pytest.jsonl")


class AttemptTable:
    def __init__(self, run_id: str) -> None:
        self._path = _table_path(run_id)
        self._path.parent.mkdir(mode=0o700, exist_ok=True)

    def append(self, row: dict[str, Any]) -> None:
        with self._path.open("ab", buffering=0) as table:  # Single writes never interleave.
            table.write(json.dumps(row).encode() + b"\n")


def record_a_crash(run_id: str, test: str, is_rerun: bool) -> bool:
    """Add a failed attempt if the test `is_rerun` or has attempts. Return whether it was added."""
    table = _table_path(run_id)
    rows = table.read_bytes().splitlines() if table.exists() else []
    start = json.dumps({"task": test})[:-1].encode() + b","  # Others may be in mid-write.
    attempts = sum(row.startswith(start) for row in rows)
    if not (is_rerun or attempts):
        return False
    row = {"task": test, "attempt": attempts + 1, "outcome": "fail", "reason": "its worker crashed"}
    AttemptTable(run_id).append(row)
    return True


def make_recording(run_id: str, folder: Path, path: Path | None, stopped_early: bool) -> str:
    """Turn the table into a recording, and return a line that says where it is."""
    table = _table_path(run_id)
    if not table.exists():
        shutil.rmtree(table.parent, ignore_errors=True)
        return ""
    try:
        path = _convert(table, folder, path, stopped_early)
    except (PassgridError, OSError, RecordingFailed) as error:
        return f"No recording could be made ({error}). The attempts are in {table}"
    shutil.rmtree(table.parent, ignore_errors=True)
    return f"Replay: {command_line('passgrid', 'replay', os.fspath(path))}"


def _convert(table: Path, folder: Path, path: Path | None, stopped_early: bool) -> Path:
    from passgrid.core.analysis.sources.opening import open_source
    from passgrid.core.input import provenance
    from passgrid.core.input.secrets import Secrets

    with open_source(table) as imported:
        header = imported.state.header
        header = replace(header, id=library.new_id(), created=library.now(), imported_from="pytest")
        facts, files = provenance.take(folder, (), ())
        header = replace(header, fingerprint=facts, files=files)
        header = provenance.with_its_commit(header, folder, None, Secrets(os.environ.items()).mask)
        with contextlib.closing(Writer.in_library(header, path)) as writer:
            for entry in imported.entries():
                writer.append(*filter(None, [imported.detail_at(entry.detail), entry.event]))
            if stopped_early:
                writer.append(Notice(_STOPPED_EARLY))
    return writer.path
