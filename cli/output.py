"""The result goes to standard output, and everything else to standard error."""

from __future__ import annotations

import errno
import os
import shutil
import stat
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from passgrid.core.base.errors import PassgridError, os_cause
from passgrid.core.base.text import printable

if TYPE_CHECKING:
    from passgrid.core.reading.recording.reader import Recording
    from passgrid.core.reading.reports.findings import Findings

FORMATS = ("text", "json", "markdown", "html", "junit", "csv")


_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def say(text: str) -> None:
    _write(printable(text), sys.stderr)


def show(text: str) -> None:
    _write(printable(text), sys.stdout)


def _write(text: str, stream: TextIO, must_fit: bool = False) -> None:
    """A reader that has gone away, such as `head` or a closed terminal, is no reason to stop."""
    try:
        # An unbuffered stream drops what a full disk did not take, and fails only the next write.
        stream.writelines([text, "\n"] if must_fit else [text + "\n"])
        stream.flush()
    except (OSError, ValueError) as error:
        silence(stream)
        if must_fit and isinstance(error, OSError) and error.errno in _FULL:
            cause = f"the report cannot be written ({os_cause(error)})"
            raise PassgridError(cause, "Make room; no recording is affected.") from None


def silence(stream: TextIO) -> None:
    try:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())
    except (OSError, ValueError):
        pass


def silence_terminal() -> None:
    """After a hang-up. Files and pipes still get what is written."""
    for stream in (sys.__stdout__, sys.__stderr__):
        if stream and stat.S_ISCHR(os.fstat(stream.fileno()).st_mode):
            silence(stream)


def width() -> int:
    return min(max(shutil.get_terminal_size((100, 24)).columns, 60), 120)


def as_json(data: object) -> str:
    import json

    # ASCII escapes keep controls in agents' text from acting on a terminal.
    return json.dumps(data, indent=2, allow_nan=False).replace("\x7f", "\\u007f")


def protect(output: Path | None, sources: Iterable[str]) -> None:
    if output and output.exists() and any(map(output.samefile, filter(os.path.exists, sources))):
        raise PassgridError("it is one of the sources", "Give -o another path.", file=output)


def deliver(text: str, file: Path | None) -> None:
    if file is None or str(file) == "-":
        return _write(text, sys.stdout, must_fit=True)
    try:
        if file.is_file():
            with file.open("rb") as existing:
                start = existing.read(18)
            if start == b'{"type":"campaign"' or file.name.endswith(".jsonl.gz"):
                raise PassgridError("it is a recording", "Give -o another path.", file=file)
        file.parent.mkdir(parents=True, exist_ok=True)
        # Excel reads a CSV file as UTF-8 only if it starts with the mark.
        marked = file.suffix == ".csv" and not text.isascii()
        file.write_text(text + "\n", encoding="utf-8-sig" if marked else "utf-8")
    except OSError as error:
        cause = f"it cannot be written ({os_cause(error)})"
        raise PassgridError(cause, "Give -o another path.", file=file) from None


def print_recording(recording: Recording, form: str, file: Path | None = None) -> None:
    """A campaign's report, or a monitor's summary."""
    from passgrid.core.reading.sources.opening import findings_of
    from passgrid.core.reading.stats.monitor_state import as_monitor

    if not recording.state.origin.is_monitor:
        return print_report(findings_of(recording), form, file)
    from passgrid.cli.monitoring import print_summary

    recording.catch_up()
    print_summary(
        as_monitor(recording.state), recording.warnings(), recording.source_path, form, file
    )


def print_report(findings: Findings, form: str, file: Path | None = None) -> None:
    from passgrid.core.reading.reports import exports, json_form, markdown, text

    def as_html(findings: Findings) -> str:
        from passgrid.core.reading.reports import html

        return html.as_html(findings)

    writers: dict[str, Callable[[Findings], str]] = {
        "text": lambda found: text.as_text(found, width()),
        "json": lambda found: as_json(json_form.as_dict(found)),
        "markdown": markdown.as_markdown,
        "html": as_html,
        "junit": exports.as_junit,
        "csv": exports.as_csv,
    }
    deliver(writers[form](findings), file)
