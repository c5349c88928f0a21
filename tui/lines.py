"""A line of the screen is a list of (text, style key). No text is ever parsed as markup.

`Theme.style` explains the style keys. Widths are in terminal cells, of which a wide character
takes two.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import zip_longest
from typing import NamedTuple

from rich import cells

from passgrid.core.analysis.stats import intervals
from passgrid.core.analysis.stats.intervals import Interval
from passgrid.core.records.state import (
    ERROR,
    FAIL,
    MISSING,
    PASS,
    PENDING,
    REVIVED,
    RUNNING,
    SKIPPED,
    STALLED,
)

# These are plain tuples, since a frame makes thousands of them.
Span = tuple[str, str]
Line = list[Span]

_cached_cell_len = lru_cache(maxsize=4096)(cells.cell_len)
_CELL_STYLES = {
    PENDING: "faint",
    RUNNING: "running",
    REVIVED: "running",
    STALLED: "bold flaky on flaky/24",
    PASS: "pass on pass/11",
    FAIL: "bold fail on fail/24",
    ERROR: "bold error on error/24",
}


def cell_len(text: str) -> int:
    if text.isascii():
        return len(text)
    return _cached_cell_len(text)


def width_of(line: Iterable[Span]) -> int:
    return sum(cell_len(text) for text, _ in line)


def clip(text: str, width: int) -> str:
    """Make `text` exactly `width` cells wide: pad it, or cut it with an ellipsis."""
    if width <= 0:
        return ""
    length = cell_len(text)
    if length <= width:
        return text + " " * (width - length)
    return cells.set_cell_size(text, width - 1) + "…"


def clip_name(name: str, width: int) -> str:
    """Clip a name by cutting out its middle, since ids tend to differ at their ends."""
    if len(name) <= width or width < 8 or not name.isascii():
        return clip(name, width)
    tail = (width - 1) // 2
    head = width - 1 - tail
    return f"{name[:head]}…{name[-tail:]}"


def fit(line: Line, width: int) -> Line:
    """Make `line` exactly `width` cells wide: pad it, or cut it with an ellipsis."""
    fitted: Line = []
    room = width
    for text, style in line:
        length = cell_len(text)
        if length > room:
            if not room and fitted and text.strip():  # The ellipsis needs a cell of the last span.
                last, style = fitted.pop()
                text, room = last + text, cell_len(last)
            fitted.append((clip(text, room), style))
            return fitted
        fitted.append((text, style))
        room -= length
    if room:
        fitted.append((" " * room, ""))
    return fitted


def spread(left: Line, right: Line, width: int) -> Line:
    """Put `right` at the right edge. If both do not fit, cut `left`."""
    left_width = max(width - width_of(right), 0)
    return fit(fit(left, left_width) + right, width)


def on(line: Line, background: str) -> Line:
    """Give a background to every span that has none."""
    return [(text, f"{style} on {background}") for text, style in line]


def joined(parts: Iterable[Line], separator: Span = (" · ", "faint")) -> Line:
    line: Line = []
    for part in parts:
        if line:
            line.append(separator)
        line += part
    return line


def padded(lines: list[Line], height: int) -> list[Line]:
    """Add blank lines until there are at least `height`."""
    return lines + [[]] * (height - len(lines))


def beside(left: Sequence[Line], right: Sequence[Line], left_width: int) -> list[Line]:
    """Set two columns of lines side by side."""
    blank: Line = []
    return [
        fit(left_line, left_width) + right_line
        for left_line, right_line in zip_longest(left, right, fillvalue=blank)
    ]


def wrap_points(text: str, width: int) -> list[tuple[int, int]]:
    """Return where each row of a wrapped line starts and ends. It breaks at spaces if it can."""
    width = max(width, 2)  # A wide character must fit.
    rows: list[tuple[int, int]] = []
    start = 0
    while True:
        end = min(start + width, len(text))
        excess = cell_len(text[start:end]) - width
        while excess > 0:  # Some of the characters are wide.
            end -= (excess + 1) // 2
            excess = cell_len(text[start:end]) - width
        if end >= len(text):
            rows.append((start, len(text)))
            return rows
        # A space in the row's first third would leave the row too short.
        space = text.rfind(" ", start + width // 3, end + 1)
        if space > 0:
            rows.append((start, space))
            start = space + 1
        else:
            rows.append((start, end))
            start = end


def wrapped(text: str, width: int, style: str = "") -> list[Line]:
    return [[(text[start:end], style)] for start, end in wrap_points(text, width)]


def interval_bar(rate: float | None, interval: Interval, width: int, colour: str) -> Line:
    """Draw a scale from 0% to 100%, with the interval drawn thick and the rate as a dot."""
    if rate is None:
        return [("─" * width, "border")]
    last = width - 1
    low = min(int(interval.low * width), last)
    dot = min(int(rate * width), last)
    high = min(int(interval.high * width), last)
    return [
        ("─" * low, "border"),
        ("━" * (dot - low), f"{colour}/45"),
        ("●", colour),
        ("━" * (high - dot), f"{colour}/45"),
        ("─" * (last - high), "border"),
    ]


def meter(share: float, width: int, colour: str) -> Line:
    """Draw a bar that is filled to `share`, from 0 to 1."""
    filled = round(min(max(share, 0), 1) * width)
    return [("━" * filled, colour), ("─" * (width - filled), "border")]


def cell_style(code: int) -> str:
    return _CELL_STYLES.get(code, "muted")


class Standing(NamedTuple):
    """A standing counts how some finished attempts of one task went."""

    passes: int
    fails: int
    errors: int

    @classmethod
    def of(cls, codes: bytes) -> Standing:
        """Count the status codes, of which there is one for each attempt."""
        errors = codes.count(ERROR) + codes.count(SKIPPED) + codes.count(MISSING)
        return cls(codes.count(PASS), codes.count(FAIL), errors)

    @property
    def rate(self) -> float | None:
        return intervals.observed_rate(self.passes, self.fails)

    @property
    def kind(self) -> str:
        """Return the name of the task's colour, which is also the name of its glyph."""
        if self.passes and self.fails:
            return "flaky"
        if self.passes:
            return "pass"
        if self.fails:
            return "fail"
        return "error"

    def interval(self, alpha: float) -> Interval:
        return intervals.one_task(self.passes, self.fails, self.errors, alpha)

    def fraction(self, digits: int) -> Line:
        """Return passes over verdicts, such as `3/5`, with room for `digits` on each side."""
        if self.rate is None:
            return [(" " * (2 * digits + 1), "")]
        return [
            (f"{self.passes:>{digits}}", self.kind),
            (f"/{self.passes + self.fails:<{digits}}", "muted"),
        ]
