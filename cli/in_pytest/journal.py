"""Each attempt goes to a table as it ends, from any process. That then becomes a recording."""

from __future__ import annotations

import json
import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import command_line
from passgrid.core.reading.recording import library
from passgrid.core.vocabulary.events import Notice

_STOPPED_EARLY = (
    "Some tests stopped early because of their results. Each test's own interval allows for that, "
    "and the suite's does not."
)


def _table_of(run_id: str) -> Path:
    return Path(tempfile.gettempdir(), f"passgrid-pytest-{run_id}", "pytest.jsonl")


class Journal:
    def __init__(self, run_id: str) -> None:
        self._path = _table_of(run_id)
        self._path.parent.mkdir(mode=0o700, exist_ok=True)

    def append(self, row: dict[str, Any]) -> None:
        with self._path.open("ab", buffering=0) as table:  # One write, so that none interleave.
            table.write(json.dumps(row).encode() + b"\n")


def make_recording(run_id: str, path: Path | None, stopped_early: bool) -> str:
    """Return a line that says where it is."""
    from passgrid.core.reading.sources.opening import open_source

    table = _table_of(run_id)
    if not table.exists():
        shutil.rmtree(table.parent, ignore_errors=True)
        return ""
    try:
        with open_source(table) as recording:
            if stopped_early:
                recording.extend([Notice(_STOPPED_EARLY)])
            campaign_id = recording.state.header.id or library.new_id()
            if path is None:
                path = library.place_for(campaign_id, "pytest")
                recording.save_as(path)
            else:
                recording.save_as(path)
                library.remember(path, campaign_id, "pytest")
    except (PassgridError, OSError) as error:
        return f"No recording could be made ({error}). The attempts are in {table}"
    shutil.rmtree(table.parent, ignore_errors=True)
    return f"Replay: {command_line('passgrid', 'replay', os.fspath(path))}"
