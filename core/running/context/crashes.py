"""Tell a command that crashed from one that chose to fail, and read what it raised."""

from __future__ import annotations

import re
import signal
from typing import NamedTuple

from passgrid.core.base.regexes import lazy_regex

EXAMINED_BYTES = 2**16  # Only this much of the end of standard error is read.
_FATAL_SIGNALS = ("ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "SEGV", "TERM", "SYS")
# A shell or a container exits with these if its command died of such a signal.
_SIGNAL_CODES = frozenset(128 + signal.Signals[f"SIG{name}"] for name in _FATAL_SIGNALS)
_LONGEST_LINE = 500
_COLOUR = lazy_regex(r"\x1b\[[\d;]*m")

_PYTHON_HEADING = "Traceback (most recent call last)"
_PYTHON_FRAME = lazy_regex(r'  File ".*", line \d+')
# Such a line comes before a traceback that the program may survive.
_LOGGED = lazy_regex(r"\b(ERROR|WARNING|WARN)\b|^Exception (ignored|in thread)")
_CRASH_LINE = lazy_regex(
    r"""
      \W*(Exception\ Group\ )?Traceback\ \(most\ recent     # Python, boxed or in a group
    | \S*python[\d.]*:\ (can't\ open\ file|No\ module\ named)
    | \s+at\ .*(\.\w+:\d+\)|:\d+:\d+\)?)(\ \{)?$            # A frame of Java or Node
    | Node\.js\ v\d
    | Exception\ in\ thread\ "
    | Error:\ Could\ not\ find\ or\ load\ main\ class
    | goroutine\ \d+\ .*\[
    | panic:\s
    | thread\ '.*\ panicked\ at                             # Rust
    | \S+:\d+:in\ [`']                                      # Ruby
    | \S+:\ (line\ )?\d+:\ .*                               # A shell
        (not\ found|[Ss]yntax\ error|unbound\ variable|parameter\ not\ set
        |No\ such\ file|Permission\ denied)
    | .*(:\ command\ not\ found|Segmentation\ fault|\(core\ dumped\))
    """,
    re.VERBOSE,
)
_FAILED_ASSERTION = lazy_regex(
    r"""
      (Exception\ in\ thread\ ".*"\ java\.lang\.)?AssertionError\b
    | assertion\ (`.*`\ )?failed                            # Rust
    """,
    re.VERBOSE,
)
_CHAINED = ("During handling of the above exception", "The above exception was the direct cause")
# An exception stands at the margin, unless Python nests it in a group or Node gives it as a cause.
_EXCEPTION = lazy_regex(
    r"(?: *\| | *\[cause\]: )?((?:\w+\.)*\w*(?:[eE]rror|Exception|Timeout|Read|Exhausted"
    r"|Unavailable|Disconnected))(?: \[\w+\])?(?:: (.*))?$"
)
_PLACE = lazy_regex(r'[ |]*File "(?:.*/)?(.*)", line (\d+)')
_MISSING_SCRIPT = lazy_regex(r"^\S*python[\d.]*: (can't open file|No module named)", re.MULTILINE)


class Raised(NamedTuple):
    """These are the parts of an exception that a command printed."""

    name: str  # It includes the module, as in `openai.RateLimitError`.
    message: str
    place: str  # It has the file's name and the line, where Python gives them.


def exceptions_of(code: int, stderr: str) -> list[Raised]:
    """Return the exception that a command ended on, if any, after those that led to it."""
    if not crashed(code, stderr):
        return []
    lines = _lines_of(stderr)
    raised: list[Raised] = []
    place = ""
    for number, line in enumerate(lines):
        following = lines[number + 1] if number + 1 < len(lines) else ""
        starts_a_traceback = "Traceback (most recent" in line and not line.startswith("    |")
        starts_a_stack = not line.startswith(" ") and following.startswith("    at ")
        if starts_a_stack or (starts_a_traceback and not lines[number - 1].startswith(_CHAINED)):
            raised.clear()  # The program outlived those.
        if frame := _PLACE.match(line):
            place = f"{frame[1]}:{frame[2]}"
        elif exception := _EXCEPTION.match(line):
            raised.append(Raised(exception[1], exception[2] or "", place))
    return raised


def lacks_its_script(stderr: str) -> bool:
    """Return whether Python found no file or module to run."""
    return _MISSING_SCRIPT.search(stderr) is not None


def _lines_of(stderr: str) -> list[str]:
    return [line[:_LONGEST_LINE] for line in _COLOUR.sub("", stderr).splitlines() if line.strip()]


def crashed(code: int, stderr: str) -> bool:
    """Return whether a failing command died of a signal or a bug. A failed assertion is neither."""
    if code < 0 or code in _SIGNAL_CODES:
        return True
    lines = _lines_of(stderr)
    frames = [number for number, line in enumerate(lines) if _PYTHON_FRAME.match(line)]
    if frames:
        if _python_crashed(lines, last_frame=frames[-1]):
            return True
        # Python's traceback is accounted for, but a script may have gone on to something else.
        lines = _after_frame(lines, frames[-1])[1:]
    if any(_FAILED_ASSERTION.match(line) for line in lines):
        return False
    return any(_CRASH_LINE.match(line) for line in lines)


def _python_crashed(lines: list[str], last_frame: int) -> bool:
    ending = _after_frame(lines, last_frame)
    if not ending:
        return True
    exception, *later_lines = ending
    if _FAILED_ASSERTION.match(exception):
        return False
    if any(line.startswith("FAILED (") for line in later_lines):
        return False  # unittest shows the tracebacks of its tests, and then its own verdict.
    return not (later_lines and _was_logged(lines[:last_frame]))


def _after_frame(lines: list[str], frame: int) -> list[str]:
    """Return the lines from the exception's own on."""
    for number in range(frame, len(lines)):
        if not lines[number].startswith(" "):
            return lines[number:]
    return []


def _was_logged(lines: list[str]) -> bool:
    """Return whether a log record introduces the last traceback."""
    for number in range(len(lines) - 1, 0, -1):
        if lines[number].startswith(_PYTHON_HEADING):
            return bool(_LOGGED.search(lines[number - 1]))
    return False
