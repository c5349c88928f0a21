from __future__ import annotations

from pathlib import Path
from typing import Protocol

from passgrid.core.running.sandbox import Sandbox
from passgrid.core.running.trial.log import Verdict


class Agent(Protocol):
    label: str  # How the agent is named to the user.
    scripts: list[Path]  # Its source files, for the fingerprint.
    fields: list[str]  # The task fields that it is handed by name.
    reads_any_field: bool
    judges_itself: bool  # Whether a trial can have a verdict with no grader.

    async def run(self, sandbox: Sandbox) -> Verdict | None:
        """Leave the answer in the log, and return None for it to be graded, or else a verdict.

        Raises `NoVerdict` when something other than the agent broke.
        """
