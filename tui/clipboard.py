"""The system's clipboard, for terminals that ignore the escape code that sets it."""

from __future__ import annotations

import contextlib
import os
import shutil
import subprocess
import sys


def copy(text: str) -> None:
    candidates = [
        (sys.platform == "darwin", ["pbcopy"]),
        ("WAYLAND_DISPLAY" in os.environ, ["wl-copy"]),
        ("DISPLAY" in os.environ, ["xclip", "-selection", "clipboard"]),
    ]
    command = next(
        (argv for applies, argv in candidates if applies and shutil.which(argv[0])), None
    )
    if command:
        with contextlib.suppress(OSError, subprocess.SubprocessError):
            quiet = subprocess.DEVNULL
            subprocess.run(
                command, input=text.encode(), stdout=quiet, stderr=quiet, timeout=1, check=False
            )
