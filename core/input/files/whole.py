"""Read the rows of a whole file, in whichever format people saved it."""

from __future__ import annotations

import io
import json
import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from passgrid.core.base.errors import PassgridError
from passgrid.core.base.regexes import lazy_regex
from passgrid.core.input.files import documents, sheets
from passgrid.core.input.files.decoding import (
    decode_text,
    format_suffix,
    ignore_warning,
    log_warning,
    read_bytes,
    read_text,
)
from passgrid.core.input.files.delimited import RowReader, find_header
from passgrid.core.input.files.rows import BadRow, Row, Warn

_WORKBOOK = "workbook"
_TABLE_SUFFIXES = {".csv", ".tsv", ".tab", _WORKBOOK}
_FENCED = lazy_regex(r"(\s*)```\w*[ \t]*(\n.*\n)```\s*", re.DOTALL)


def read_rows(path: Path, known: Collection[str], warn: Warn = log_warning) -> list[Row]:
    """Return the file's rows, or raise at its first bad one.

    `known` holds the `name_key` of each column that could mark a header.
    """
    data = read_bytes(path)
    rows = []
    try:
        if data.startswith(sheets.PARQUET):
            return sheets.parquet_rows(data)
        if sheets.is_workbook(io.BytesIO(data)):
            text, suffix = sheets.workbook_as_csv(data, known), _WORKBOOK
        else:
            text, suffix = _without_fence(decode_text(data, path, warn)), format_suffix(path)
        del data
        for row in _rows_in(text, suffix, known):
            if isinstance(row, BadRow):
                raise row.as_error()
            rows.append(row)
    except PassgridError as error:
        raise error.at(path) from None
    except RecursionError:
        raise PassgridError("it is nested too deeply", "Flatten it.", file=path) from None
    return rows


def read_document(path: Path) -> Any:
    """Return a JSON or YAML file as one value, or None. `read_rows` says what is wrong with it."""
    text = _without_fence(read_text(path, ignore_warning))
    try:
        return json.loads(text) if format_suffix(path) == ".json" else documents.document(text)
    except (ValueError, RecursionError):
        return None


def _rows_in(text: str, suffix: str, known: Collection[str]) -> Iterable[Row | BadRow]:
    """Read the text as JSON, YAML or a table. Failing those, each line is a row."""
    for read in () if suffix == _WORKBOOK else (documents.json_rows, documents.yaml_rows):
        rows = read(text, suffix, known)
        if rows is not None:
            return rows
    lines = text.split("\n")
    header = find_header(lines, known, is_table=suffix in _TABLE_SUFFIXES)
    if header is not None:
        return RowReader(header).read(lines[header.line :], final=True)
    return [Row(number, line.strip()) for number, line in enumerate(lines, 1) if line.strip()]


def _without_fence(text: str) -> str:
    """Remove the code fence around a table pasted from a chat. Line numbers stay as they are."""
    fenced = _FENCED.fullmatch(text)
    return fenced[1] + fenced[2] if fenced else text
