"""What the writers share."""

from __future__ import annotations

import shutil

from passgrid.core.base.text import aligned


def text_width() -> int:
    """The terminal's width, kept to what reads well."""
    columns = shutil.get_terminal_size(fallback=(100, 24)).columns
    return min(max(columns, 60), 120)


def table_lines(rows: list[list[str]], gap: int = 2) -> list[str]:
    return [line.rstrip() for line in aligned(rows, gap)]


def json_text(data: object) -> str:
    import json

    # ASCII escapes keep controls in agents' text from acting on a terminal.
    return json.dumps(data, indent=2, allow_nan=False).replace("\x7f", "\\u007f")
