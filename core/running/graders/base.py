"""Define what every kind of grader provides."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

from passgrid.core.input.settings.schema import Hook
from passgrid.core.records.answers import mentions_thinking, without_thinking
from passgrid.core.records.events import Task
from passgrid.core.running.context.messages import Verdict, failed
from passgrid.core.running.sandbox.sandbox import Sandbox


class Grader(ABC):
    label: str
    # It may look at what the trial left behind, so a stored answer is not enough.
    needs_workspace = False
    may_hang = True  # It runs a command, the user's code or a model, and so needs a deadline.
    sees_thinking = False  # The user's own code gets the whole answer, thinking blocks included.
    sees_steps = False  # The user's own code, or a judge, is shown the trial's steps.
    reads_rubric = False  # The grader applies a task's own rubric.
    caveats: Sequence[str] = ()  # A reader of its verdicts should know these.
    # These source files and commands go into the fingerprint.
    scripts: Sequence[Path] = ()
    commands: Sequence[Hook] = ()
    code_digests: Sequence[str] = ()  # Each of the user's functions has one.

    def applies_to(self, task: Task) -> bool:
        """Return whether this grader decides the task. Raise `PassgridError` if it cannot."""
        return True

    def lacks_a_basis_in(self, task: Task) -> bool:
        """Return whether the task lacks what this grader needs, such as an expected answer."""
        return False

    def parts_for(self, task: Task) -> list[tuple[Grader, Task]]:
        """Return each single grader that decides the task, with the task as that one sees it."""
        return [(self, task)]

    async def verdict_on(self, answer: str, task: Task, sandbox: Sandbox) -> Verdict:
        """Grade the part of the answer that this grader is meant to see."""
        if self.sees_thinking or mentions_thinking(task.expected or ""):
            return await self.grade(answer, task, sandbox)
        said = without_thinking(answer)
        if answer.strip() and not said.strip():
            return failed("only thinking", "the reply is all thinking, and gives no answer")
        return await self.grade(said, task, sandbox)

    @abstractmethod
    async def grade(self, answer: str, task: Task, sandbox: Sandbox) -> Verdict:
        """Raise `NoVerdict` on evidence that the grader, and not the answer, is at fault."""
