"""Running the user's command to tell them of something, such as an alarm or a campaign's end."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import tempfile
from collections.abc import Mapping

from passgrid.core.base.units import duration
from passgrid.core.running.process.exit_status import describe_exit


def run_hook(
    command: str, news: str, variables: Mapping[str, str], seconds: float, folder: str | None = None
) -> str:
    """Run it in a shell with `news` as its input, and return what went wrong, if anything did.

    The news may quote an agent's own text, so it is never part of the command.
    """
    try:
        # Unlike a trial's command, it may leave a job behind, which a closed pipe would kill.
        with tempfile.TemporaryFile() as output:
            process = subprocess.Popen(
                command,
                shell=True,
                cwd=folder,
                env={**os.environ, **variables},
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
            try:
                process.communicate(f"{news}\n".encode(), seconds)
            except subprocess.TimeoutExpired:
                with contextlib.suppress(OSError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
                return f"as it had not ended after {duration(seconds)}"
            if process.returncode == 0:
                return ""
            size = output.seek(0, os.SEEK_END)
            output.seek(max(size - 2000, 0))
            return describe_exit(process.returncode, output.read().decode(errors="replace"))
    except (OSError, ValueError) as error:
        return str(error)
