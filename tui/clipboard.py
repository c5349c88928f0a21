"""The system's clipboard, for terminals that ignore the escape code that sets it."""

from __future__ import annotations

import contextlib
import os
import shutil
import subprocess
import sys


def copy(text: str) -> None:
    """Put `text` on the clipboard. Do nothing if no program for that is installed, or it fails."""
    command = _copy_command()
    if command is None:
        return
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        subprocess.run(
            command,
            input=text.encode(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=1,
            check=False,
        )


def _copy_command() -> list[str] | None:
    if sys.platform == "darwin" and shutil.which("pbcopy"):
        return ["pbcopy"]
    if "WAYLAND_DISPLAY" in os.environ and shutil.which("wl-copy"):
        return ["wl-copy"]
    if "DISPLAY" in os.environ and shutil.which("xclip"):
        return ["xclip", "-selection", "clipboard"]
    return None
