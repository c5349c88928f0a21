"""Making other people's text safe to store and to show."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Sequence

_SURROGATE = re.compile("[\ud800-\udfff]")
# Colour and cursor sequences carry no text, so they are dropped. Any other control is spelled out.
_STYLING = re.compile(r"\x1b\[[0-9;:?]{0,64}[A-Za-z]")
_UNSAFE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2066-\u2069"
    "\ud800-\udfff\ufeff\ufff9-\ufffb\U000e0000-\U000e007f]"
)
_CUT_MARK = re.compile(r"\n\[… ([0-9][0-9,]{0,20}) \w+ cut …\]\n")
_DIGITS = re.compile(r"([0-9]{1,18})")


def storable(text: str) -> str:
    """Text that UTF-8 can hold: lone surrogates become U+FFFD."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def printable(text: str) -> str:
    """Text that cannot command a terminal. Every path to one goes through here."""
    if text.isascii() and text.isprintable():
        return text
    text = _STYLING.sub("", text).replace("\r\n", "\n").replace("\r", "\n")
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text).expandtabs(4)


def one_line(text: str, limit: int = 200) -> str:
    """A printable single line of at most `limit` characters."""
    if len(text) <= limit and text.isascii() and (text.isidentifier() or not text):
        return text
    shown = " ".join(printable(text[: limit * 8]).split())
    if len(shown) > limit or len(text) > limit * 8:
        return shown[: limit - 1] + "…"
    return shown


def last_line(text: str, limit: int = 200) -> str:
    """The last line that is not blank."""
    lines = text.rstrip()[-limit * 8 :].splitlines()
    return one_line(lines[-1], limit) if lines else ""


def cut_mark(count: int, unit: str) -> str:
    return f"\n[… {count:,} {unit} cut …]\n"


def head_and_tail(text: str, limit: int) -> str:
    """At most about `limit` characters, with the middle cut and the cut marked."""
    if len(text) <= limit:
        return text
    half = limit // 2
    cut = len(text) - 2 * half
    # Text that was cut before keeps its true count.
    if earlier := _CUT_MARK.search(text, half, len(text) - half):
        cut += int(earlier[1].replace(",", "")) - len(earlier[0])
    return text[:half] + cut_mark(cut, "characters") + text[-half:]


def name_key(name: str) -> str:
    """What is left of a field's name when case, spacing and punctuation do not count."""
    return "".join(filter(str.isalnum, name.casefold()))


def natural_key(text: str) -> list[tuple[int, int, str]]:
    """Sorts 2 before 10."""
    parts = _DIGITS.split(text)
    return [(0, int(p), p) if i % 2 else (1, 0, p) for i, p in enumerate(parts) if p]


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listing(names: Iterable[str], most: int = 8) -> str:
    """Names joined by commas, with the ones past `most` counted instead."""
    every = list(names)
    shown = ", ".join(one_line(name, 60) for name in every[:most])
    return shown if len(every) <= most else f"{shown} and {len(every) - most:,} more"


def aligned(rows: Sequence[Sequence[str]], gap: int = 2) -> list[str]:
    """Rows of cells as lines in which the columns line up, wide characters included."""

    def cells(text: str) -> int:
        return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in text)

    widths = [max(map(cells, column)) + gap for column in zip(*rows, strict=True)]
    return [
        "".join(text + " " * (width - cells(text)) for text, width in zip(row, widths, strict=True))
        for row in rows
    ]
