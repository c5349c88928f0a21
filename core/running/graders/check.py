"""Grade by a command, which accepts an answer by exiting with 0."""

from __future__ import annotations

from pathlib import Path

from passgrid.core.base.errors import NoVerdict
from passgrid.core.base.regexes import lazy_regex
from passgrid.core.input import placeholders
from passgrid.core.input.settings.schema import Hook, Settings
from passgrid.core.records.events import Task
from passgrid.core.running import verdicts
from passgrid.core.running.agents.locating import locate_hook
from passgrid.core.running.context.crashes import EXAMINED_BYTES
from passgrid.core.running.context.messages import PASSED, Verdict
from passgrid.core.running.context.output import ErrorPatterns, OutputBuffer
from passgrid.core.running.graders.base import Grader
from passgrid.core.running.sandbox.sandbox import Sandbox

_REPORT_NAME = lazy_regex(r"""(?<![^\s='"])[^\s='"]{1,500}\.(?:xml|json)\b""")
# Linux refuses any one variable of 128 kB.
_MOST_VARIABLE_CHARACTERS = 30_000


class CheckGrader(Grader):
    needs_workspace = True
    sees_thinking = True

    def __init__(self, command: Hook, settings: Settings) -> None:
        self.commands = [command]
        self._command = locate_hook(command, settings)
        self._error_codes = settings.error_exit
        self._error_patterns = ErrorPatterns(settings.error_pattern)
        self.label = f"check: {command if isinstance(command, str) else ' '.join(command)}"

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
        if line := self._error_patterns.matching_line(stderr):
            raise NoVerdict(f"the check's standard error matched --error-pattern: {line}")
        sandbox.log.failed_checks = _failed_checks(reports, stdout.text() + stderr.text())
        error_body = stderr.ending(EXAMINED_BYTES)
        return verdicts.of_check_exit(code, error_body, stdout.text(), self._error_codes)


def _reports_named_in(command: Hook, sandbox: Sandbox) -> dict[Path, int | None]:
    """Return the files that may become test reports, and when each was last written."""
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
    from passgrid.core.analysis.importers import failed_checks

    rewritten = [path for path, before in reports.items() if _written_at(path) != before]
    return failed_checks.in_reports(rewritten) or failed_checks.in_output(output)
