"""Running the user's command for an alarm, without holding up the runs."""

from __future__ import annotations

import json
import queue
import threading

from passgrid.core.reading.stats.monitor_state import Alarm
from passgrid.core.running.process.hook import run_hook

_MOST_SECONDS = 60


class AlarmCommand:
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
            if problem := self._run(alarm):
                self.problems.put(
                    f"The command for the alarm at run {alarm.run:,} failed, {problem}"
                )

    def _run(self, alarm: Alarm) -> str:
        """Run the command, and return what went wrong, if anything did."""
        variables = {
            "PASSGRID_ALARM": alarm.text,
            "PASSGRID_ALARM_AT": str(alarm.run),
            "PASSGRID_RECORDING": self._recording,
        }
        news = json.dumps({"run": alarm.run, "what": alarm.what, "text": alarm.text})
        return run_hook(self._command, news, variables, _MOST_SECONDS)
