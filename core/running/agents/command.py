"""An agent that is a program: input on standard input, the answer on standard output."""

from __future__ import annotations

import json
import os
import shlex
import shutil
import signal
from pathlib import Path

from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import last_line
from passgrid.core.input import fingerprint, placeholders
from passgrid.core.input.settings.schema import Settings
from passgrid.core.running.sandbox import Sandbox
from passgrid.core.running.trial.log import TrialLog, Verdict, failed, no_verdict

NO_VERDICT_CODES = frozenset({125, 126, 127, -signal.SIGKILL, -signal.SIGTERM, -signal.SIGHUP})
_MOST_STEP_LINE_BYTES = 16 * 2**20


def describe_exit(code: int, output: str) -> str:
    if code >= 0:
        ending = f"exit {code}"
    else:
        known = -code in set(signal.Signals)
        ending = f"killed by {signal.Signals(-code).name if known else f'signal {-code}'}"
    return f"{ending}: {line}" if (line := last_line(output)) else ending


def locate(command: list[str], settings: Settings) -> list[str]:
    """The command, checked. From a scratch folder, the user's scripts need their full paths."""
    folder, program = Path(settings.folder), command[0]
    if placeholders.names_in([program]) and " " not in program.partition("{")[0]:
        return command
    if settings.in_scratch:

        def is_users(word: str) -> bool:
            in_template = settings.template and os.path.lexists(Path(settings.template, word))
            is_program = word is program and "/" in word and (folder / word).is_file()
            return (is_program or fingerprint.is_script(word, folder)) and not in_template

        command = [str(folder / word) if is_users(word) else word for word in command]
    made_later = "/" in program and (settings.in_scratch or settings.setup)
    path = settings.agent.env.get("PATH")
    if made_later or shutil.which(folder / program if "/" in program else program, path=path):
        return command
    if os.path.isfile(folder / program):
        spelled = "" if "/" in program else f", and write ./{program}"
        remedy = f"Run it with its interpreter, or `chmod +x {program}`{spelled}."
        raise PassgridError(f"'{program}' cannot be run as a command", remedy)
    if " " in program:
        remedy = "Give each argument separately, without quotes around the whole command."
    else:
        remedy = "Check its spelling and your PATH."
    raise PassgridError(f"the command '{program}' cannot be found", remedy)


class CommandAgent:
    reads_any_field = False
    judges_itself = True

    def __init__(self, command: list[str], settings: Settings) -> None:
        folder = Path(settings.folder)
        self.command = locate(command, settings)
        self.label = shlex.join(command)
        self.scripts = [folder / word for word in command if fingerprint.is_script(word, folder)]
        self.fields = placeholders.names_in(command)
        self._error_codes = NO_VERDICT_CODES | set(settings.error_exit)

    async def run(self, sandbox: Sandbox) -> Verdict | None:
        log = sandbox.log
        steps = _StepsFile(sandbox.steps_file, log)
        log.poll = steps.read
        try:
            outputs = (log.stdout, log.stderr)
            log.exit_code = code = await sandbox.run(self.command, outputs, stdin=log.task.input)
        finally:
            log.poll = None
            steps.read(to_the_end=True)
        log.answer = log.stdout.text()
        if code == 0:
            return None
        stderr = log.stderr.ending()
        reason = describe_exit(code, stderr if stderr.strip() else log.stdout.ending())
        if code in self._error_codes:
            return no_verdict("harness", reason)
        crash = last_line(stderr)
        return failed("crash" if crash or code < 0 else "exit code", reason, crash=crash)


class _StepsFile:
    """Reads what the agent has appended to `PASSGRID_STEPS` since the last look."""

    def __init__(self, path: str, log: TrialLog) -> None:
        self._path, self._log = path, log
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
                        self._log.report(_record(line))
        except OSError:
            return


def _record(line: bytes) -> dict[str, object]:
    """A line that is not a JSON object is kept as a message, not lost."""
    text = line.decode(errors="replace").strip().removeprefix("\ufeff")
    try:
        record = json.loads(text)
    except (ValueError, RecursionError):
        record = None
    return record if isinstance(record, dict) else {"role": "log", "text": text}
