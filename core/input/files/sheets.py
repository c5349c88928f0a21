"""Read the tables that are not text: workbooks and Parquet."""

from __future__ import annotations

import csv
import io
import math
from collections.abc import Collection
from typing import Any

import msgspec

from passgrid.core.base.errors import PassgridError
from passgrid.core.base.regexes import lazy_regex
from passgrid.core.base.text import listing, one_line
from passgrid.core.input.files.decoding import MOST_BYTES
from passgrid.core.input.files.delimited import MOST_SEARCHED_LINES
from passgrid.core.input.files.rows import Broken, Row, names_a_column

SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods", ".parquet")
PARQUET = b"PAR1\x15"
_ZIP, _OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_SHEET_PART = lazy_regex(r"xl/worksheets/[^/]+\.xml")
_FARTHEST_CELL = lazy_regex(rb'<dimension ref="(?:\w+:)?([A-Z]+)(\d+)"')
_MOST_CELLS = 20_000_000
_SAVE_AS_CSV = "Save the sheet as CSV."


def is_workbook(file: io.BufferedIOBase) -> bool:
    start = file.read(len(_ZIP))
    if start != _ZIP:
        return start == _OLD_EXCEL
    import zipfile

    try:
        return not _WORKBOOK_PARTS.isdisjoint(zipfile.ZipFile(file).namelist())
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        return False


def workbook_as_csv(data: bytes, known: Collection[str]) -> str:
    """Return the one sheet with rows as CSV, so that its header is found as in any table."""
    import python_calamine as calamine

    try:
        _check_size(data)
        workbook = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheets = {
            sheet.name: workbook.get_sheet_by_name(sheet.name, load_merged_cells=False).to_python(
                skip_empty_area=False
            )
            for sheet in workbook.sheets_metadata
            if sheet.visible == calamine.SheetVisibleEnum.Visible
            and sheet.typ == calamine.SheetTypeEnum.WorkSheet
        }
    except PassgridError:
        raise
    except Exception as error:  # Its parts are read by several libraries, each with its own errors.
        raise Broken(f"the workbook cannot be read: {one_line(str(error))}", _SAVE_AS_CSV) from None
    filled = [name for name in sheets if sheets[name]]
    chosen = [name for name in filled if _has_a_header(sheets[name], known)] or filled
    if len(chosen) > 1:
        cause = f"several of its sheets have rows ({listing(chosen)})"
        raise PassgridError(cause, "Save the one that you mean as a file of its own.")
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_ALL)
    writer.writerows(map(_as_shown, row) for name in chosen for row in sheets[name])
    return text.getvalue()


def _check_size(data: bytes) -> None:
    """Refuse a huge sheet, as calamine fills in every cell and ends the process if it cannot."""
    if not data.startswith(_ZIP):
        return
    import zipfile

    archive = zipfile.ZipFile(io.BytesIO(data))
    if sum(part.file_size for part in archive.infolist()) > MOST_BYTES:
        raise PassgridError(f"it unpacks to over {MOST_BYTES >> 20} MB", "Split it.")
    for name in filter(_SHEET_PART.fullmatch, archive.namelist()):
        if farthest := _FARTHEST_CELL.search(archive.open(name).read(4096)):
            letters = reversed(farthest[1])
            columns = sum((letter - 64) * 26**power for power, letter in enumerate(letters))
            if columns * int(farthest[2]) > _MOST_CELLS:
                cause = f"a sheet reaches as far as {(farthest[1] + farthest[2]).decode()}"
                raise PassgridError(cause, "Delete its empty rows and columns.")


def _has_a_header(rows: list[list[Any]], known: Collection[str]) -> bool:
    return any(names_a_column(map(str, row), known) for row in rows[:MOST_SEARCHED_LINES])


def _as_shown(cell: object) -> str:
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, float):
        return f"{cell:.15g}"  # Excel shows 15 digits, and 7 rather than 7.0.
    return str(cell).replace("\r\n", "\n")


def parquet_rows(data: bytes) -> list[Row]:
    try:
        from pyarrow import ArrowException, BufferReader, parquet
    except ImportError:
        remedy = "Install the extra, as in pip install '.[parquet]', or export it as JSON Lines."
        raise PassgridError("it is a Parquet file, which needs pyarrow", remedy) from None
    try:
        file = parquet.ParquetFile(BufferReader(data))
        about = file.metadata
        size = sum(about.row_group(n).total_byte_size for n in range(about.num_row_groups))
        if size > MOST_BYTES or about.num_rows * about.num_columns > _MOST_CELLS:
            raise PassgridError(f"it unpacks to over {MOST_BYTES >> 20} MB", "Split it.")
        records = msgspec.to_builtins(file.read().to_pylist(), enc_hook=str)
    except (ArrowException, OSError, ValueError, OverflowError) as error:
        cause = f"the Parquet file cannot be read: {one_line(str(error))}"
        raise Broken(cause, "Export it again.") from None
    return [Row(number, _without_gaps(record)) for number, record in enumerate(records, 1)]


def _without_gaps(record: dict[str, Any]) -> dict[str, Any]:
    """Return the record with None for each NaN, which is how pandas writes an empty cell."""
    return {
        name: None if isinstance(cell, float) and math.isnan(cell) else cell
        for name, cell in record.items()
    }
