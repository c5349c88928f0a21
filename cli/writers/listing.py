"""This module writes what `list` prints."""

from __future__ import annotations

from typing import TYPE_CHECKING

from passgrid.core.base.text import json_text, one_line, printable, table_lines
from passgrid.core.base.units import percent

if TYPE_CHECKING:
    from passgrid.core.analysis.sources.catalogue import Listed

_NAME_WIDTH = 28


def as_json(entries: list[Listed]) -> str:
    import msgspec

    return json_text(msgspec.to_builtins(entries))


def as_text(entries: list[Listed]) -> str:
    rows = [["ID", "NAME", "STARTED", "SIZE", "RATE", "INTERVAL", "ALL OF K", "STATUS"]]
    rows += [_row(entry) for entry in entries]
    lines = table_lines(rows)
    if trend_rows := _trend_rows(entries):
        lines += ["", "Trends, the oldest first"]
        lines += [f"  {line}".rstrip() for line in table_lines(trend_rows)]
    return printable("\n".join(lines))


def _row(entry: Listed) -> list[str]:
    name = one_line(entry.name, _NAME_WIDTH)
    if entry.simulated:
        name += " (simulated)"
    size = interval = all_of_k = ""
    if entry.tasks:
        size = f"{entry.tasks} × {entry.rounds}"
    if entry.rate is not None:
        interval = f"{percent(entry.low)} to {percent(entry.high)}"
    k = len(entry.pass_all)
    if k > 1:
        all_of_k = f"{percent(entry.pass_all[k])}, k = {k}"
    short_id = one_line(entry.id, 60)
    rate = entry.headline
    return [short_id, name, entry.started, size, rate, interval, all_of_k, entry.standing]


def _trend_rows(entries: list[Listed]) -> list[list[str]]:
    from passgrid.core.analysis.sources.trends import trends

    rows = []
    for trend in trends(entries).values():
        name = one_line(trend.name, _NAME_WIDTH)
        for cells in trend.rows():
            rows.append([name, *cells])
            name = ""  # Only a trend's first row is named.
    return rows
