"""A campaign's report."""

from __future__ import annotations

from typing import TYPE_CHECKING

from passgrid.cli.writers.common import json_text

if TYPE_CHECKING:
    from passgrid.core.reading.reports.document import Document
    from passgrid.core.reading.reports.findings import Findings


def document(findings: Findings) -> Document:
    from passgrid.core.reading.reports import campaign

    return campaign.document(findings)


def as_json(findings: Findings) -> str:
    from passgrid.core.reading.reports import json_form

    return json_text(json_form.as_dict(findings))


def as_html(findings: Findings) -> str:
    from passgrid.core.reading.reports import campaign_page

    return campaign_page.as_html(findings)


def as_junit(findings: Findings) -> str:
    from passgrid.core.reading.reports import exports

    return exports.as_junit(findings)


def as_csv(findings: Findings) -> str:
    from passgrid.core.reading.reports import exports

    return exports.as_csv(findings)
