"""A grader that is a command: exit 0 accepts."""

from __future__ import annotations

import re
from pathlib import Path

from passgrid.core.base.errors import NoVerdict
from passgrid.core.base.text import last_line
from passgrid.core.input import placeholders
from passgrid.core.input.settings.schema import Hook, Settings
from passgrid.core.running.agents.command import locate
from passgrid.core.running.graders.base import Grader
from passgrid.core.running.process.exit_status import NO_VERDICT_CODES, describe_exit
from passgrid.core.running.process.output_buffer import OutputBuffer
from passgrid.core.running.sandbox import Sandbox
from passgrid.core.running.trial.verdict import PASSED, Verdict, failed
from passgrid.core.vocabulary.events import Task

_PYTHON_CRASH = "Traceback (most recent call last):"
_REPORT_NAME = re.compile(r"""(?<![^\s='"])[^\s='"]{1,500}\.(?:xml|json)\b""")
# Linux refuses any one variable of 128 kB.
_MOST_VARIABLE_CHARACTERS = 30_000


class CheckGrader(Grader):
    needs_surroundings = True
    sees_thinking = True

    def __init__(self, command: Hook, settings: Settings) -> None:
        self.commands = [command]
        self._command = command
        if isinstance(command, str):
            self.label = f"check: {command}"
        else:
            self.label = f"check: {' '.join(command)}"
            self._command = locate(command, settings)

    async def grade(self, answer: str, task: Task, sandbox: Sandbox) -> Verdict:
        expected = task.expected or ""

        def lookup(name: str) -> str | None:
            if name == "expected":
                return expected
            value = sandbox.lookup(name)
            if value is None and name in ("answer", "output"):
                return answer.strip()
            return value

        env = {}
        if len(expected) <= _MOST_VARIABLE_CHARACTERS and "\0" not in expected:
            env["PASSGRID_EXPECTED"] = expected
        stdout, stderr = OutputBuffer(), OutputBuffer()
        reports = _reports_named_in(self._command, sandbox)
        code = await sandbox.run(
            self._command, (stdout, stderr), stdin=answer, extra_env=env, lookup=lookup
        )
        if code == 0:
            return PASSED
        output = stdout.text() + stderr.text()
        if code < 0 or code in NO_VERDICT_CODES or _crashed(code, stderr.text()):
            raise NoVerdict(f"the check broke, {describe_exit(code, output)}")
        sandbox.log.failed_checks = _failed_checks(reports, output)
        reason = f"the check said no, {describe_exit(code, output)}"
        if "\n" in output.strip():
            reason += f"\n\n{output}"
        return failed("failed check", reason)


def _reports_named_in(command: Hook, sandbox: Sandbox) -> dict[Path, int | None]:
    """The files that may become test reports, and when each was last written."""
    written = _REPORT_NAME.findall(command if isinstance(command, str) else " ".join(command))
    names = [placeholders.fill(name, sandbox.lookup) for name in written]
    names = [name.replace("$PASSGRID_DIR", str(sandbox.folder())) for name in names]
    paths = [Path(sandbox.working_folder(), name) for name in names]
    return {path: _written_at(path) for path in paths}


def _written_at(path: Path) -> int | None:
    try:
        return path.stat().st_mtime_ns
    except (OSError, ValueError):
        return None


def _failed_checks(reports: dict[Path, int | None], output: str) -> list[str]:
    # It brings in an XML parser, which a passing check need not wait for.
    from passgrid.core.reading.importers import failed_checks

    rewritten = [path for path, before in reports.items() if _written_at(path) != before]
    return failed_checks.in_reports(rewritten) or failed_checks.in_output(output)


def _crashed(code: int, stderr: str) -> bool:
    """Python exits 1 both for a failed assert, which is a verdict, and for a bug, which is not."""
    if _PYTHON_CRASH in stderr:
        ending = stderr.rpartition(_PYTHON_CRASH)[2]
        # unittest prints tracebacks of the code under test, and then its own verdict.
        return "\nAssertionError" not in ending and "\nFAILED (" not in ending
    line = last_line(stderr)
    return line.startswith("SyntaxError") or (code == 2 and "can't open file" in line)
