"""Name the code that changes during a campaign, since later trials then measure other code."""

from __future__ import annotations

import os
from collections.abc import Callable
from datetime import datetime
from pathlib import Path

import anyio

from passgrid.core.base.text import count
from passgrid.core.input import git, provenance
from passgrid.core.records.events import FileDigests, Notice
from passgrid.core.records.fingerprint import COMMIT
from passgrid.core.records.state import State
from passgrid.core.running.engine.plan import Plan
from passgrid.core.running.sandbox.templates.files import is_within
from passgrid.core.running.sandbox.templates.paths import shared_folder

_LOOK_SECONDS = 1.0
_MOST_CHANGES = 8


class CodeWatch:
    def __init__(self, plan: Plan, state: State) -> None:
        self._plan = plan
        self._state = state
        self._folder = Path(plan.settings.folder)
        self._fingerprint = plan.fingerprint
        files = self._fingerprint.files or FileDigests()
        root = git.root_of(self._folder) if COMMIT in self._fingerprint.facts else None
        top = os.path.realpath(root or self._folder)
        names = files.scripts | files.committed | files.changed
        paths = [os.path.normpath(f"{top}/{name}") for name in names]
        if template := plan.settings.template:  # It is frozen, so its edits reach no trial.
            frozen = os.path.realpath(shared_folder(template))
            if not is_within(os.path.realpath(self._folder), frozen):
                paths = [path for path in paths if not is_within(path, frozen)]
        self._written_at = {path: _written_at(path) for path in paths}
        self._named: set[str] = set()

    async def keep_looking(self, emit: Callable[[Notice], None]) -> None:
        while True:
            await anyio.sleep(_LOOK_SECONDS)
            await self.look(emit)

    async def look(self, emit: Callable[[Notice], None]) -> None:
        """Emit a notice of any change. Files are read only if a modification time has moved."""
        now = {path: _written_at(path) for path in self._written_at}
        moved = [path for path in now if now[path] != self._written_at[path]]
        if not moved:
            return
        trials = count(self._state.settled, "trial")
        latest = await anyio.to_thread.run_sync(self._plan.take_fingerprint)
        changes = provenance.changes(self._fingerprint, latest, self._folder)
        self._written_at, self._fingerprint = now, latest
        # A file that the trials themselves keep writing is named once.
        changes = [change for change in changes if change not in self._named]
        self._named.update(changes)
        if changes:
            written = max(now[path] for path in moved)
            when = datetime.fromtimestamp(written) if written else datetime.now()
            what = "; ".join(provenance.shortened(changes, _MOST_CHANGES))
            text = f"The code changed at {when:%H:%M:%S}, after about {trials}: {what}."
            emit(Notice(f"{text} The figures may mix two set-ups."))


def _written_at(path: str) -> float:
    try:
        return os.stat(path).st_mtime
    except (OSError, ValueError):
        return 0.0
