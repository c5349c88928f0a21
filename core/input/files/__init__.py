"""Text and rows from other people's files, whole or still growing."""

from passgrid.core.input.files.decoding import read_text
from passgrid.core.input.files.row import Row
from passgrid.core.input.files.whole import read_rows

__all__ = ["Row", "read_rows", "read_text"]
