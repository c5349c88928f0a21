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
from passgrid.core.running.process.exit_status import describe_exit

_MOST_SECONDS = 60


class AlarmCommand:
    """An alarm may quote runs' own text, so it travels only in variables and on standard input."""

    def __init__(self, command: str, recording: str) -> None:
        self._command = command
        self._recording = recording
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
        """Run the command, and return what went wrong, if anything did."""
        env = {
            **os.environ,
            "PASSGRID_ALARM": alarm.text,
            "PASSGRID_ALARM_AT": str(alarm.run),
            "PASSGRID_RECORDING": self._recording,
        }
        alarm_json = json.dumps({"run": alarm.run, "what": alarm.what, "text": alarm.text}) + "\n"
        # Unlike a trial's command, it may leave a job behind, which a closed pipe would kill.
        with tempfile.TemporaryFile() as output:
            process = subprocess.Popen(
                self._command,
                shell=True,
                env=env,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
            try:
                process.communicate(alarm_json.encode(), _MOST_SECONDS)
            except subprocess.TimeoutExpired:
                with contextlib.suppress(OSError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
                return f"as it had not ended after {_MOST_SECONDS} s"
            if process.returncode == 0:
                return ""
            size = output.seek(0, os.SEEK_END)
            output.seek(max(size - 2000, 0))
            return describe_exit(process.returncode, output.read().decode(errors="replace"))
