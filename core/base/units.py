"""This module reads and formats numbers, rates, durations and money as people write them."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Iterable
from typing import TypeVar

from passgrid.core.base.errors import PassgridError
from passgrid.core.base.regexes import lazy_regex

_Number = TypeVar("_Number", int, float)
_SECONDS = {"ms": 0.001, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_DURATION_PART = r"(\d+(?:\.\d*)?|\.\d+)\s*(ms|min|sec|s|m|h|d)\s*"
_AMBIGUOUS = lazy_regex(r"[-+]?[1-9]\d{0,2}[,.]\d{3}")
_SPACING = lazy_regex(r"(?<=\d)[ '’](?=\d{3})")
# In people's tables a comma may group digits or mark decimals, so each decimal mark has its own
# form of number. The groups of two digits are India's.
_FORMS = {
    ".": lazy_regex(r"[-+]?(?:[1-9]\d{0,2}(?:,\d{2,3})*,\d{3}|\d*)(?:\.\d*)?(?:[eE][-+]?\d+)?"),
    ",": lazy_regex(r"[-+]?(?:[1-9]\d{0,2}(?:\.\d{3})+|\d*)(?:,\d*)?(?:[eE][-+]?\d+)?"),
}


def parse_rate(value: object, name: str) -> float:
    """Read `3%` or `0.03` as a fraction. A bare `3` is refused, since it could mean either."""
    text = str(value).strip().removeprefix("±")
    in_percent = text.endswith("%")
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        raise PassgridError(f"{name} '{value}' is not a rate", "Write 3% or 0.03.") from None
    if not in_percent and 1 < number <= 100:
        raise PassgridError(
            f"{name} {text} is more than 1",
            f"For {text} percent write {text}% or {number / 100:g}.",
        )
    rate = round(number / 100, 12) if in_percent else number
    if not 0 <= rate <= 1:
        raise PassgridError(f"{name} {text} is out of range", "Give a rate from 0% to 100%.")
    return rate


def parse_duration(value: object, name: str) -> float:
    """Read `90`, `90s`, `5m` or `1h30m` as seconds."""
    text = str(value).strip().lower()
    if re.fullmatch(f"(?:{_DURATION_PART})+", text):
        parts = re.findall(_DURATION_PART, text)
        seconds = sum(float(number) * _SECONDS[unit] for number, unit in parts)
    else:
        try:
            seconds = float(text)
        except ValueError:
            seconds = math.nan
    if not 0 < seconds < math.inf:
        raise PassgridError(f"{name} '{value}' is not a length of time", "Write 90, 90s or 5m.")
    return seconds


def clamp(value: _Number, lowest: _Number, highest: _Number) -> _Number:
    """Return the nearest number in the range, or `lowest` if the range is empty."""
    return max(min(value, highest), lowest)


def percent(rate: float | None, digits: int = 1) -> str:
    """Format a rate. Only an exact 0 or 1 is shown as 0% or 100%."""
    if rate is None:
        return "–"
    shown = 100 * rate
    if 1e-9 < rate < 1 - 1e-9:
        step = 10.0**-digits
        shown = min(max(shown, step), 100 - step)
    return f"{shown:.{digits}f}%"


def how_sure(confidence: float) -> str:
    """Format an interval's confidence, such as `95% sure`."""
    return f"{100 * confidence:g}% sure"


def short_span(interval: tuple[float, float]) -> str:
    """Return an interval in whole percentages, such as `71–78`."""
    return f"{100 * interval[0]:.0f}–{100 * interval[1]:.0f}"


def points(half_width: float) -> str:
    """Return half an interval's width in percentage points, such as `±3.0` or `±0.25`."""
    digits = 2 if half_width < 0.00995 else 1
    return f"±{100 * half_width:.{digits}f}"


def signed_points(difference: float | None) -> str:
    """Return a difference of rates in percentage points, such as `+2.5`."""
    if difference is None:
        return "unknown"
    return f"{100 * difference:+.1f}"


def duration(seconds: float) -> str:
    """Format a length of time, such as `250ms`, `2.5s`, `3m05s` or `1h30m`."""
    if seconds < 0.9995:
        return f"{1000 * seconds:.0f}ms"
    if seconds < 9.95:
        return f"{seconds:.1f}s"
    minutes, rest = divmod(round(seconds), 60)
    if not minutes:
        return f"{rest}s"
    if minutes < 60:
        return f"{minutes}m{rest:02}s"
    return f"{minutes // 60}h{minutes % 60:02}m"


def clock(seconds: float) -> str:
    """Format elapsed time, such as `3:05` or `1:30:00`."""
    minutes, rest = divmod(int(seconds), 60)
    if minutes < 60:
        return f"{minutes}:{rest:02}"
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}"


def money(dollars: float | None) -> str:
    if dollars is None:
        return "unknown"
    if 0 < dollars < 0.1:
        return f"${dollars:.4f}"
    return f"${dollars:,.2f}"


class AmbiguousNumber(PassgridError):
    """A text such as 1,250 could be either of two numbers."""


class NumberColumn:
    """In a column of numbers, the clear cells settle the decimal mark of the ambiguous ones."""

    def __init__(self) -> None:
        self._marks: set[str] = set()

    def learn(self, cells: Iterable[str]) -> None:
        """Note each decimal mark that is the only way to read one of the cells."""
        for cell in cells:
            if "." in self._marks and "," not in cell and cell.count(".") < 2:
                continue  # Most cells are like this, and can show nothing new.
            text = _bare(cell)
            fitting = [mark for mark, form in _FORMS.items() if form.fullmatch(text)]
            if len(fitting) == 1:
                self._marks.add(fitting[0])

    def read(self, cell: str) -> float | None:
        """Read a cell as `number_in` does, with the column's decimal mark if it has only one."""
        return number_in(cell, next(iter(self._marks)) if len(self._marks) == 1 else None)


def number_in(cell: str, decimal_mark: str | None = None) -> float | None:
    """Return the number that a cell holds, or None if it holds none.

    Raise `AmbiguousNumber` for a comma that neither `decimal_mark` nor a dollar sign settles.
    """
    text = _bare(cell)
    if decimal_mark is None and _AMBIGUOUS.fullmatch(text):
        if "," in text and not cell.lstrip().startswith("$"):
            raise AmbiguousNumber(
                f"the comma in '{text}' may mark decimals or thousands",
                "Save the numbers without grouping, or with a point for decimals.",
            )
        decimal_mark = "."
    for mark in (decimal_mark or ".", *_FORMS):
        if _FORMS[mark].fullmatch(text):
            try:
                number = float(text.replace("," if mark == "." else ".", "").replace(mark, "."))
            except ValueError:
                return None
            return number if math.isfinite(number) else None
    return None


def _bare(cell: str) -> str:
    """Return the cell without a dollar sign, or spaces and apostrophes between its digits."""
    return _SPACING.sub("", unicodedata.normalize("NFKC", cell).strip("$ \t").replace("−", "-"))
