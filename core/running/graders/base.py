from __future__ import annotations

from typing import Protocol

from passgrid.core.running.sandbox import Sandbox
from passgrid.core.running.trial.log import Verdict
from passgrid.core.vocabulary.events import Task


class Grader(Protocol):
    label: str
    # Whether it may look at what the trial left behind, so that a stored answer is not enough.
    needs_surroundings: bool

    def applies_to(self, task: Task) -> bool:
        """Raises `PassgridError` for a task that it was asked to grade and cannot."""

    async def grade(self, answer: str, task: Task, sandbox: Sandbox) -> Verdict:
        """Raises `NoVerdict` when the grader itself broke."""
