"""This module writes what `list` prints."""

from __future__ import annotations

import shutil
import sys
import time
from typing import TYPE_CHECKING

from passgrid.core.base.text import json_text, one_line, printable, screen_width, table_lines
from passgrid.core.base.units import percent

if TYPE_CHECKING:
    from passgrid.core.analysis.sources.catalogue import Listed

_NAME_WIDTH = 28
_LONGEST_TEXT = 70
_NARROWEST_NAME = 20
_SIMULATED = " (simulated)"
_FIGURES = ["SIZE", "RATE", "INTERVAL", "ALL OF K"]
_LEAST_NEEDED_FIRST = ("ALL OF K", "SIZE", "STARTED", "INTERVAL")


def as_json(entries: list[Listed]) -> str:
    import msgspec

    return json_text(msgspec.to_builtins(entries))


def as_text(entries: list[Listed]) -> str:
    # A pipe has no width, and gets every column.
    width = shutil.get_terminal_size(fallback=(sys.maxsize, 0)).columns
    sections = []
    if own := [entry for entry in entries if not entry.bundled]:
        titles = ["ID", "NAME", "STARTED", *_FIGURES, "STATUS"]
        if any(entry.revision.text for entry in own):
            titles.append("COMMIT")
        sections.append(_table(own, titles, width))
    # A bundled recording's id is its name, and would widen the other table for nothing.
    if bundled := [entry for entry in entries if entry.bundled]:
        sections.append(_table(bundled, ["BUNDLED", *_FIGURES], width))
    return printable("\n\n".join("\n".join(lines) for lines in sections))


def _table(entries: list[Listed], titles: list[str], width: int) -> list[str]:
    """Return a table that fits. Names are shortened first, and then columns are left out."""

    def lines(name_width: int) -> list[str]:
        rows = [_cells(entry, name_width) for entry in entries]
        return table_lines([titles, *([row[title] for title in titles] for row in rows)])

    def spare_width() -> int:
        return width - max(map(screen_width, lines(_NARROWEST_NAME)))

    for least_needed in _LEAST_NEEDED_FIRST:
        if spare_width() >= 0:
            break
        titles = [title for title in titles if title != least_needed]
    # Names and labels share the room that is left.
    name_width = min(_NARROWEST_NAME + spare_width(), _LONGEST_TEXT)
    while name_width > _NARROWEST_NAME and max(map(screen_width, lines(name_width))) > width:
        name_width = (name_width + _NARROWEST_NAME) // 2
    return lines(name_width)


def _cells(entry: Listed, name_width: int) -> dict[str, str]:
    label = _SIMULATED if entry.simulated else ""
    size = interval = all_of_k = ""
    if entry.tasks:
        size = f"{entry.tasks} × {entry.rounds or '<1'}"
    if entry.rate is not None:
        interval = f"{percent(entry.low).removesuffix('%')}–{percent(entry.high)}"
    k = len(entry.pass_all)
    if k > 1:
        all_of_k = f"{percent(entry.pass_all[k])}, k = {k}"
    return {
        "ID": one_line(entry.id, 60),
        "BUNDLED": entry.id + label,
        "NAME": _shortened(entry.name, min(name_width - len(label), _NAME_WIDTH)) + label,
        "STARTED": _started(entry),
        "SIZE": size,
        "RATE": entry.headline,
        "INTERVAL": interval,
        "ALL OF K": all_of_k,
        "STATUS": entry.standing,
        "COMMIT": _shortened(entry.revision.text, name_width),
    }


def _shortened(name: str, width: int) -> str:
    name = one_line(name, _LONGEST_TEXT)
    while screen_width(name) > max(width, 1):
        name = f"{name.removesuffix('…')[:-1]}…"
    return name


def _started(entry: Listed) -> str:
    """Return the day and the time, or for another year the date, as `ls -l` does."""
    created = one_line(entry.created or "")
    try:
        moment = time.strptime(created[:16], "%Y-%m-%dT%H:%M")
    except ValueError:
        return created[:10]
    is_this_year = moment.tm_year == time.localtime().tm_year
    return time.strftime("%b %d %H:%M" if is_this_year else "%Y-%m-%d", moment)
