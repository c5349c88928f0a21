"""A line of the screen is a list of (text, style key). No text is ever parsed as markup."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import lru_cache

from rich import cells

from passgrid.core.reading.stats.intervals import Interval

Span = tuple[str, str]
Line = list[Span]


_measured = lru_cache(maxsize=4096)(cells.cell_len)


def cell_len(text: str) -> int:
    return len(text) if text.isascii() else _measured(text)


def width_of(line: Iterable[Span]) -> int:
    return sum(cell_len(text) for text, _ in line)


def clip(text: str, width: int) -> str:
    """Exactly `width` cells: padded, or cut with an ellipsis."""
    if width <= 0:
        return ""
    length = cell_len(text)
    return (
        text + " " * (width - length)
        if length <= width
        else cells.set_cell_size(text, width - 1) + "…"
    )


def clip_name(name: str, width: int) -> str:
    """Ids tend to differ at their ends, so a long one loses its middle."""
    if len(name) <= width or width < 8 or not name.isascii():
        return clip(name, width)
    tail = (width - 1) // 2
    return f"{name[: width - 1 - tail]}…{name[-tail:]}"


def fit(line: Line, width: int, fill: str = "") -> Line:
    """Exactly `width` cells."""
    fitted: Line = []
    for text, style in line:
        length = cell_len(text)
        if length > width:
            return [*fitted, (clip(text, width), style)]
        fitted.append((text, style))
        width -= length
    return [*fitted, (" " * width, fill)] if width else fitted


def spread(left: Line, right: Line, width: int) -> Line:
    """`right` flush with the edge. `left` gives way to it."""
    return fit([*fit(left, max(width - width_of(right), 0)), *right], width)


def on(line: Line, background: str) -> Line:
    return [(text, f"{style} on {background}") for text, style in line]


def joined(parts: Iterable[Line], separator: Span = (" · ", "faint")) -> Line:
    line: Line = []
    for part in parts:
        line += [separator, *part] if line else part
    return line


def beside(left: Sequence[Line], right: Sequence[Line], left_width: int) -> list[Line]:
    rows = range(max(len(left), len(right)))
    return [
        [*fit(left[y] if y < len(left) else [], left_width), *(right[y] if y < len(right) else [])]
        for y in rows
    ]


def wrap_points(text: str, width: int) -> list[tuple[int, int]]:
    """Where each row of a wrapped line starts and ends. It breaks at spaces where it can."""
    rows: list[tuple[int, int]] = []
    start, width = 0, max(width, 2)
    while True:
        end = min(start + width, len(text))
        while (excess := cell_len(text[start:end]) - width) > 0:
            end -= (excess + 1) // 2
        if end >= len(text):
            return [*rows, (start, len(text))]
        space = text.rfind(" ", start + width // 3, end + 1)
        end = space if space > 0 else end
        rows.append((start, end))
        start = end + (space > 0)


def wrapped(text: str, width: int, style: str = "") -> list[Line]:
    return [[(text[start:end], style)] for start, end in wrap_points(text, width)]


def interval_bar(rate: float | None, interval: Interval, width: int, colour: str) -> Line:
    """0% to 100%, with the interval drawn thick and the rate as a dot."""
    if rate is None:
        return [("─" * width, "border")]
    low, at, high = (
        min(int(value * width), width - 1) for value in (interval.low, rate, interval.high)
    )
    return [
        ("─" * low, "border"),
        ("━" * (at - low), f"{colour}/45"),
        ("●", colour),
        ("━" * (high - at), f"{colour}/45"),
        ("─" * (width - high - 1), "border"),
    ]


def meter(share: float, width: int, colour: str) -> Line:
    done = round(min(max(share, 0), 1) * width)
    return [("━" * done, colour), ("─" * (width - done), "border")]


def short_span(interval: Interval) -> str:
    return f"{100 * interval.low:.0f}–{100 * interval.high:.0f}"
