"""The report for a pull request comment or a CI step summary."""

from __future__ import annotations

import re

import numpy as np

from passgrid.core.base.text import count, one_line
from passgrid.core.base.units import percent
from passgrid.core.reading.reports.findings import Findings
from passgrid.core.reading.reports.text import headline, rate_rows, span
from passgrid.core.reading.stats.tasks import letters
from passgrid.core.vocabulary.state import ERROR, FAIL

# Keeps the whole well under a comment's 65,536 characters.
_MOST_ROWS = 40
_GLYPHS = str.maketrans("PFE-", "✓✗!·")


def code(text: str, limit: int = 120) -> str:
    """Inside a code span nothing is markup, a link or a mention. Only a table's bar still acts."""
    shown = one_line(text, limit).replace("|", "¦")
    fence = "`" * (max(map(len, re.findall("`+", shown)), default=0) + 1)
    return f"{fence} {shown} {fence}" if "`" in shown else f"`{shown}`" if shown else ""


def as_markdown(findings: Findings) -> str:
    first, header = findings.first, findings.state.header
    simulated = " (simulated agent and costs)" if header.simulated else ""
    lines = [
        f"### {code(header.name)}: {percent(first.figures.rate)} passed{simulated}",
        "",
        headline(findings),
        "",
    ]
    lines += markdown_table(["", "Value", "Interval", ""], [list(row) for row in rate_rows(first)])
    if len(findings.conditions) > 1:
        rows = [
            [code(c.name), percent(c.figures.rate), span(c.figures.interval)]
            for c in findings.conditions
        ]
        lines += markdown_table(["Condition", "Pass rate", "Interval"], rows[:_MOST_ROWS])
    lines += [
        f"- {code(each.name)} against {code(each.against)}: {each.summary}"
        for each in findings.comparisons
    ]
    lines += [f"- **Gate {gate.verdict}**: {code(gate.reason, 600)}" for gate in findings.gates]
    lines += [f"- Note: {code(text, 600)}" for text in findings.warnings[:10]]
    if first.errors or first.retried:
        lines.append(
            f"- {count(first.errors, 'trial')} without a verdict; {first.retried:,} retried."
        )
        lines += [f"  - {times:,} × {code(why)}" for times, why in first.reasons(ERROR, 3)]
    lines += [
        f"- {code(findings.why_it_stopped(), 400)}"
        if findings.state.stop and findings.state.stop.message
        else f"- {findings.why_it_stopped()}",
        "",
    ]
    counts = first.counts
    for title, which in (("Flaky", counts.flaky), ("Never passed", counts.never_passed)):
        if not (tasks := np.flatnonzero(which).tolist()):
            continue
        tasks.sort(
            key=lambda task: counts.passes[task] / (counts.passes[task] + counts.fails[task])
        )
        rows = [
            [
                code(findings.state.tasks[task].id, 80),
                f"{counts.passes[task]}/{counts.passes[task] + counts.fails[task]}",
                code(letters(first.status[task]).translate(_GLYPHS), 30),
                code(first.reasons(FAIL, 1, task)[0][1]),
            ]
            for task in tasks[:_MOST_ROWS]
        ]
        lines += [f"<details><summary>{title}: {count(len(tasks), 'task')}</summary>", ""]
        lines += markdown_table(["Task", "Passed", "Attempts", "Commonest failure"], rows)
        lines += [f"and {len(tasks) - _MOST_ROWS:,} more", ""] * (len(tasks) > _MOST_ROWS) + [
            "</details>",
            "",
        ]
    return "\n".join(lines).rstrip()


def markdown_table(titles: list[str], rows: list[list[str]]) -> list[str]:
    return [f"| {' | '.join(row)} |" for row in (titles, ["---"] * len(titles), *rows)] + [""]
