"""Rows from files as people save them. Content, not the file's name, decides the format."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

from passgrid.core.base.errors import PassgridError
from passgrid.core.input.files import delimited, json_rows, yaml_rows
from passgrid.core.input.files.decoding import read_text, unfenced
from passgrid.core.input.files.row import Row

__all__ = ["Row", "read_rows", "read_text"]

_TABLE_SUFFIXES = {".csv", ".tsv", ".tab"}


def read_rows(path: Path, known: Collection[str]) -> list[Row]:
    """The file's rows. `known` holds the `name_key` of each column that could mark a header."""
    text = unfenced(read_text(path))
    suffix = path.suffix.lower()
    try:
        if (rows := json_rows.read(text, suffix, known)) is not None:
            return rows
        if (rows := yaml_rows.read(text, suffix, known)) is not None:
            return rows
        if (rows := delimited.read(text, known, certain=suffix in _TABLE_SUFFIXES)) is not None:
            return rows
    except PassgridError as error:
        raise error.at(path) from None
    except RecursionError:
        raise PassgridError("it is nested too deeply", "Flatten it.", file=path) from None
    lines = enumerate(text.split("\n"), 1)
    return [Row(number, line.strip()) for number, line in lines if line.strip()]
