"""What every kind of grader provides."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

from passgrid.core.input.settings.schema import Hook
from passgrid.core.running.sandbox import Sandbox
from passgrid.core.running.trial.verdict import Verdict
from passgrid.core.vocabulary.events import Task


class Grader(ABC):
    label: str
    # It may look at what the trial left behind, so a stored answer is not enough.
    needs_surroundings = False
    caveats: Sequence[str] = ()  # What a reader of its verdicts should know.
    # For the fingerprint: its source files, and the commands that it runs.
    scripts: Sequence[Path] = ()
    commands: Sequence[Hook] = ()

    def applies_to(self, task: Task) -> bool:
        """Whether it decides this task. Raise `PassgridError` if it is asked to, and cannot."""
        return True

    @abstractmethod
    async def grade(self, answer: str, task: Task, sandbox: Sandbox) -> Verdict:
        """Raise `NoVerdict` when the grader itself broke."""
