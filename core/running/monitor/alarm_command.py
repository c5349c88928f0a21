"""Running the user's command for an alarm, without holding up the runs."""

from __future__ import annotations

import contextlib
import json
import os
import queue
import signal
import subprocess
import tempfile
import threading

from passgrid.core.reading.stats.monitor_state import Alarm
from passgrid.core.running.agents.command import describe_exit

_MOST_SECONDS = 60


class AlarmCommand:
    """An alarm may quote runs' own text, so it travels only in variables and on standard input."""

    def __init__(self, command: str, recording: str) -> None:
        self._command, self._recording = command, recording
        self.problems: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._alarms: queue.SimpleQueue[Alarm | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def run(self, alarm: Alarm) -> None:
        self._alarms.put(alarm)

    def wait(self) -> None:
        self._alarms.put(None)
        self._thread.join()

    def _serve(self) -> None:
        while alarm := self._alarms.get():
            try:
                problem = self._run(alarm)
            except OSError as error:
                problem = str(error)
            if problem:
                self.problems.put(
                    f"The command for the alarm at run {alarm.run:,} failed, {problem}"
                )

    def _run(self, alarm: Alarm) -> str:
        env = {**os.environ, "PASSGRID_ALARM": alarm.text, "PASSGRID_RECORDING": self._recording}
        env["PASSGRID_ALARM_AT"] = str(alarm.run)
        given = json.dumps({"run": alarm.run, "what": alarm.what, "text": alarm.text}) + "\n"
        with tempfile.TemporaryFile() as said:
            process = subprocess.Popen(
                self._command,
                shell=True,
                env=env,
                stdin=subprocess.PIPE,
                stdout=said,
                stderr=said,
                start_new_session=True,
            )
            try:
                process.communicate(given.encode(), _MOST_SECONDS)
            except subprocess.TimeoutExpired:
                with contextlib.suppress(OSError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
                return f"as it had not ended after {_MOST_SECONDS} s"
            said.seek(max(said.seek(0, os.SEEK_END) - 2000, 0))
            code = process.returncode
            return describe_exit(code, said.read().decode(errors="replace")) if code else ""
