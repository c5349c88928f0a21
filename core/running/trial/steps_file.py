"""The file in `PASSGRID_STEPS`, to which an agent appends its steps as JSON lines."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Iterator

from passgrid.core.running.trial.log import TrialLog

_MOST_STEP_LINE_BYTES = 16 * 2**20


@contextlib.contextmanager
def following_steps(path: str, log: TrialLog) -> Iterator[None]:
    """Let the log poll the file while the agent runs, and read the rest of it afterwards."""
    file = _StepsFile(path, log)
    log.poll = file.read
    try:
        yield
    finally:
        log.poll = None
        file.read(to_the_end=True)


class _StepsFile:
    """Reads what the agent has appended to `PASSGRID_STEPS` since the last look."""

    def __init__(self, path: str, log: TrialLog) -> None:
        self._path = path
        self._log = log
        self._offset = 0

    def read(self, to_the_end: bool = False) -> None:
        if not os.path.isfile(self._path):
            return
        try:
            with open(self._path, "rb") as file:
                file.seek(self._offset)
                while line := file.readline(_MOST_STEP_LINE_BYTES):
                    if not (line.endswith(b"\n") or to_the_end):
                        return
                    self._offset += len(line)
                    if line.strip():
                        self._log.report(_step_record(line))
        except OSError:
            return


def _step_record(line: bytes) -> dict[str, object]:
    """A line that is not a JSON object is kept as a message, not lost."""
    text = line.decode("utf-8-sig", errors="replace").strip()
    try:
        record = json.loads(text)
    except (ValueError, RecursionError):
        record = None
    if isinstance(record, dict):
        return record
    return {"role": "log", "text": text}
