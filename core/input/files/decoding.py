"""Bytes to text, whichever editor or spreadsheet wrote them."""

from __future__ import annotations

import codecs
import re
from pathlib import Path

from passgrid.core.base.errors import PassgridError, os_cause

MOST_BYTES = 512 * 2**20
_SAVE_AGAIN = "Save it again as UTF-8."
# UTF-32 comes first because its little-endian mark starts with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
_NOT_TEXT = {
    b"PK\x03\x04": ("a workbook or zip archive", "Save the sheet as CSV."),
    b"\xd0\xcf\x11\xe0": ("an Excel workbook", "Save the sheet as CSV."),
    b"PAR1\x15": ("a Parquet file", "Export it as CSV or JSON Lines."),
    b"\x1f\x8b": ("compressed", "Unpack it with gunzip."),
    b"%PDF-": ("a PDF", "Use CSV, JSON or YAML."),
    b"{\\rtf": ("rich text", "Save it as plain text."),
}
_UTF8_LETTER = re.compile(rb"[\xc2-\xc5][\x80-\xbf]|[\xe2-\xef][\x80-\xbf]{2}")
# Western text has an accent here and there. A run of them is another alphabet, misread.
_ANOTHER_ALPHABET = re.compile(rb"[\x80-\x9f\xa1-\xff]{4}|[\x81\x8d\x8f\x90\x9d]")


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = b"" if path.stat().st_size > MOST_BYTES else file.read(MOST_BYTES + 1)
            too_large = bool(file.read(1))
    except OSError as error:
        raise PassgridError(os_cause(error), "Check the path.", file=path) from None
    if too_large:
        raise PassgridError(f"it is over {MOST_BYTES >> 20} MB", "Split it.", file=path)
    try:
        return decode(data)
    except PassgridError as error:
        raise error.at(path) from None


def encoding_of(data: bytes) -> str | None:
    """What the start of a file shows of its encoding, if anything."""
    for magic, (kind, remedy) in _NOT_TEXT.items():
        if data.startswith(magic):
            raise PassgridError(f"it is {kind}, not text", remedy)
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), None)
    return encoding or _unmarked_utf16(data)


def decode(data: bytes) -> str:
    """Text with `\\n` line ends and no byte-order marks."""
    encoding = encoding_of(data)
    try:
        text = data.decode(encoding or "utf-8")
    except UnicodeDecodeError as error:
        if encoding or _UTF8_LETTER.search(data) or _ANOTHER_ALPHABET.search(data):
            cause = f"it is not valid {encoding}" if encoding else "its encoding is unclear"
            line = data.count(b"\n", 0, error.start) + 1
            raise PassgridError(cause, _SAVE_AGAIN, line=line) from None
        text = data.decode("cp1252")
    # Files joined with cat have a mark at each seam, and DOS tools end theirs with Ctrl+Z.
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    text = text.lstrip("\ufeff").replace("\n\ufeff", "\n").rstrip("\x1a\x00")
    if (nul := text.find("\x00")) >= 0:
        line = text.count("\n", 0, nul) + 1
        raise PassgridError("it holds a NUL byte, so it is not text", _SAVE_AGAIN, line=line)
    return text


def unfenced(text: str) -> str:
    """A table pasted from a chat comes inside a code fence. Line numbers stay as they are."""
    fenced = re.fullmatch(r"(\s*)```\w*[ \t]*(\n.*\n)```\s*", text, re.DOTALL)
    return fenced[1] + fenced[2] if fenced else text


def _unmarked_utf16(data: bytes) -> str | None:
    start = data[:4096].rstrip(b"\x00")
    even, odd = start[0::2].count(0), start[1::2].count(0)
    if max(even, odd) * 8 < max(len(start), 1) or min(even, odd) * 4 > max(even, odd):
        return None
    return "utf-16-le" if odd > even else "utf-16-be"
