"""A campaign's report."""

from __future__ import annotations

from typing import TYPE_CHECKING

from passgrid.cli.writers.common import json_text, text_width

if TYPE_CHECKING:
    from passgrid.core.reading.reports.findings import Findings


def as_text(findings: Findings) -> str:
    from passgrid.core.reading.reports import text

    return text.as_text(findings, text_width())


def as_json(findings: Findings) -> str:
    from passgrid.core.reading.reports import json_form

    return json_text(json_form.as_dict(findings))


def as_markdown(findings: Findings) -> str:
    from passgrid.core.reading.reports import markdown

    return markdown.as_markdown(findings)


def as_html(findings: Findings) -> str:
    from passgrid.core.reading.reports import html

    return html.as_html(findings)


def as_junit(findings: Findings) -> str:
    from passgrid.core.reading.reports import exports

    return exports.as_junit(findings)


def as_csv(findings: Findings) -> str:
    from passgrid.core.reading.reports import exports

    return exports.as_csv(findings)
