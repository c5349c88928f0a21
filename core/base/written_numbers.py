"""The one reader of numbers in people's tables, where a comma may group digits or mark decimals."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Iterable

from passgrid.core.base.errors import PassgridError

_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}[,.]\d{3}")
_SPACING = re.compile(r"(?<=\d)[ '’](?=\d{3})")
# Each decimal mark has its own form of number. The groups of two digits are India's.
_FORMS = {
    ".": re.compile(r"[-+]?(?:[1-9]\d{0,2}(?:,\d{2,3})*,\d{3}|\d*)(?:\.\d*)?(?:[eE][-+]?\d+)?"),
    ",": re.compile(r"[-+]?(?:[1-9]\d{0,2}(?:\.\d{3})+|\d*)(?:,\d*)?(?:[eE][-+]?\d+)?"),
}


class AmbiguousNumber(PassgridError):
    """A text such as 1,250 could be either of two numbers."""


class NumberColumn:
    """A column of numbers, whose clear cells settle the decimal mark of the ambiguous ones."""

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
