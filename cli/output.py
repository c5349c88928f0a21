"""The result goes to standard output, and everything else to standard error."""

from __future__ import annotations

import contextlib
import errno
import os
import stat
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from passgrid.cli import formats
from passgrid.core.base.errors import PassgridError, os_cause
from passgrid.core.base.text import printable

if TYPE_CHECKING:
    from passgrid.core.analysis.recording.reader import Recording


_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_ANOTHER_PATH = "Give -o another path."


def say(text: str) -> None:
    """Print to standard error."""
    _print_if_possible(text, sys.stderr)


def show(text: str) -> None:
    """Print to standard output."""
    _print_if_possible(text, sys.stdout)


def _print_if_possible(text: str, stream: TextIO) -> None:
    """Print, and carry on if the reader, such as `head` or a terminal, has gone away."""
    try:
        stream.write(printable(text) + "\n")
        stream.flush()
    except (OSError, ValueError):
        silence(stream)


def silence(stream: TextIO) -> None:
    """Discard whatever is written to the stream from now on."""
    with contextlib.suppress(OSError, ValueError), open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


def silence_terminal() -> None:
    """Stop writing to a terminal that has hung up. Files and pipes still get what is written."""
    for stream in (sys.__stdout__, sys.__stderr__):
        if stream and stat.S_ISCHR(os.fstat(stream.fileno()).st_mode):
            silence(stream)


def check_not_a_source(output: Path | None, sources: Iterable[str]) -> None:
    """Refuse an output file that the command is about to read."""
    if output is None or not output.exists():
        return
    for source in sources:
        if os.path.exists(source) and output.samefile(source):
            raise PassgridError("it is one of the sources", _ANOTHER_PATH, file=output)


def deliver(result: str, file: Path | None = None) -> None:
    """Put what a writer returned in the file, or else on standard output."""
    if file is None or str(file) == "-":
        _print_result(result)
    else:
        _save_result(result, file)


def _print_result(result: str) -> None:
    try:
        # An unbuffered stream drops what a full disk did not take, and fails only the next write.
        sys.stdout.write(result)
        sys.stdout.write("\n")
        sys.stdout.flush()
    except (OSError, ValueError) as error:
        silence(sys.stdout)
        if isinstance(error, OSError) and error.errno in _NO_ROOM:
            cause = f"the report cannot be written ({os_cause(error)})"
            raise PassgridError(cause, "Make room; no recording is affected.") from None


def _save_result(result: str, file: Path) -> None:
    from passgrid.core.input.files.recordings import is_recording

    encoding = "utf-8"
    if file.suffix == ".csv" and not result.isascii():
        encoding = "utf-8-sig"  # Excel reads a CSV file as UTF-8 only if it starts with the mark.
    try:
        if is_recording(file):
            raise PassgridError("it is a recording", _ANOTHER_PATH, file=file)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(result + "\n", encoding=encoding)
    except OSError as error:
        cause = f"it cannot be written ({os_cause(error)})"
        raise PassgridError(cause, _ANOTHER_PATH, file=file) from None


def print_recording(recording: Recording, format_name: str, file: Path | None = None) -> None:
    """Deliver a campaign's report or a monitor's summary, whichever the recording holds."""
    from passgrid.core.analysis.sources.opening import findings_of
    from passgrid.core.analysis.stats.monitor_state import as_monitor

    if not recording.state.origin.is_monitor:
        deliver(formats.CAMPAIGN[format_name](findings_of(recording)), file)
        return
    if format_name not in formats.MONITOR:
        raise PassgridError(
            f"a monitor's recording has no {format_name} report",
            f"Use one of these formats: {', '.join(formats.MONITOR)}.",
            file=recording.source_path,
        )
    recording.catch_up()
    state = as_monitor(recording.state)
    deliver(formats.MONITOR[format_name](state, recording.source_path, recording.warnings()), file)
