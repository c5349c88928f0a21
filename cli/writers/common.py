"""What the writers share."""

from __future__ import annotations

import shutil
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from passgrid.core.base.text import aligned

if TYPE_CHECKING:
    from passgrid.core.reading.reports.document import Document

_Subject = TypeVar("_Subject")


def document_writers(
    build: Callable[[_Subject], Document], as_json: Callable[[_Subject], str]
) -> dict[str, Callable[[_Subject], str]]:
    """Return the JSON writer, and those that render the document which `build` makes."""

    def as_text(subject: _Subject) -> str:
        from passgrid.core.reading.reports import render_text

        return render_text.as_text(build(subject), text_width())

    def as_markdown(subject: _Subject) -> str:
        from passgrid.core.reading.reports import render_markdown

        return render_markdown.as_markdown(build(subject))

    def as_html(subject: _Subject) -> str:
        from passgrid.core.reading.reports import render_html

        return render_html.as_html(build(subject))

    return {"text": as_text, "json": as_json, "markdown": as_markdown, "html": as_html}


def text_width() -> int:
    """Return the terminal's width, kept to what reads well."""
    columns = shutil.get_terminal_size(fallback=(100, 24)).columns
    return min(max(columns, 60), 120)


def table_lines(rows: list[list[str]], gap: int = 2) -> list[str]:
    return [line.rstrip() for line in aligned(rows, gap)]


def json_text(data: object) -> str:
    import json

    # ASCII escapes keep controls in agents' text from acting on a terminal.
    return json.dumps(data, indent=2, allow_nan=False).replace("\x7f", "\\u007f")
