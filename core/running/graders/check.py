"""A grader that is a command: exit 0 accepts."""

from __future__ import annotations

from passgrid.core.base.errors import NoVerdict
from passgrid.core.base.text import last_line
from passgrid.core.input.settings.schema import Hook, Settings
from passgrid.core.running.agents.command import NO_VERDICT_CODES, describe_exit, locate
from passgrid.core.running.process.output_buffer import OutputBuffer
from passgrid.core.running.sandbox import Sandbox
from passgrid.core.running.trial.log import PASSED, Verdict, failed
from passgrid.core.vocabulary.events import Task

_PYTHON_CRASH = "Traceback (most recent call last):"
# Linux refuses any one variable of 128 kB.
_MOST_VARIABLE_CHARACTERS = 30_000


class CheckGrader:
    needs_surroundings = True

    def __init__(self, command: Hook, settings: Settings) -> None:
        self._command = command if isinstance(command, str) else locate(command, settings)
        self.label = f"check: {command if isinstance(command, str) else ' '.join(command)}"

    def applies_to(self, task: Task) -> bool:
        return True

    async def grade(self, answer: str, task: Task, sandbox: Sandbox) -> Verdict:
        def lookup(name: str) -> str | None:
            found = (task.expected or "") if name == "expected" else sandbox.lookup(name)
            return answer.strip() if found is None and name in ("answer", "output") else found

        expected = task.expected or ""
        fits = len(expected) <= _MOST_VARIABLE_CHARACTERS and "\0" not in expected
        stdout, stderr = OutputBuffer(), OutputBuffer()
        code = await sandbox.run(
            self._command,
            (stdout, stderr),
            stdin=answer,
            extra={"PASSGRID_EXPECTED": expected} if fits else {},
            lookup=lookup,
        )
        if code == 0:
            return PASSED
        said = stdout.text() + stderr.text()
        if code < 0 or code in NO_VERDICT_CODES or _crashed(code, stderr.text()):
            raise NoVerdict(f"the check broke, {describe_exit(code, said)}")
        summary = f"the check said no, {describe_exit(code, said)}"
        return failed("failed check", f"{summary}\n\n{said}" if "\n" in said.strip() else summary)


def _crashed(code: int, stderr: str) -> bool:
    """Python exits 1 both for a failed assert, which is a verdict, and for a bug, which is not."""
    ending = stderr.rpartition(_PYTHON_CRASH)[2]
    if _PYTHON_CRASH in stderr:
        # unittest prints tracebacks of the code under test, and then its own verdict.
        return "\nAssertionError" not in ending and "\nFAILED (" not in ending
    line = last_line(stderr)
    return line.startswith("SyntaxError") or (code == 2 and "can't open file" in line)
