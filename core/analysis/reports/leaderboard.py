"""Build the part of a report that ranks several conditions, and the sentence that ends it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from passgrid.core.analysis.reports.document import (
    MOST_ROWS,
    Block,
    Column,
    Outside,
    Paragraph,
    Plot,
    Point,
    Span,
    Table,
    Text,
)
from passgrid.core.analysis.reports.findings import Findings
from passgrid.core.analysis.reports.phrases import id_list
from passgrid.core.analysis.stats.race import Leaderboard, Standing
from passgrid.core.base.units import duration, money, percent

_EFFICIENT_MARK = "★"
_UNKNOWN = "–"
_MOST_LEVEL_NAMED = 4
_LONGEST_NAME = 200


class _Figure(NamedTuple):
    """A figure is a column of the leaderboard. It is left out if no condition has a value."""

    title: str
    cell: Callable[[Standing], str | None]


def blocks(findings: Findings) -> Iterator[Block]:
    if len(findings.conditions) == 1:
        return
    board = findings.leaderboard
    yield _table(board)
    yield Paragraph(_legend(board))
    yield _plot(board)


def _table(board: Leaderboard) -> Table:
    figures = [
        _Figure("Rate", lambda each: each.figures.headline),
        _Figure("Interval", _interval),
        _Figure(f"pass^{board.k}", _pass_all),
        _Figure("Per pass", _cost),
        _Figure("Median", lambda each: _time(each.spending.median_seconds)),
        _Figure("p90", lambda each: _time(each.spending.p90_seconds)),
    ]
    figures = [figure for figure in figures if any(map(figure.cell, board.standings))]
    columns = [Column(is_numeric=True), Column("Condition")]
    columns += [Column(figure.title, is_numeric=True) for figure in figures]
    has_drops = any(standing.dropped for standing in board.standings)
    if has_drops:
        columns.append(Column("Dropped"))
    rows: list[list[Text]] = []
    for rank, standing in enumerate(board.standings, 1):
        row: list[Text] = [str(rank), _name(standing)]
        row += [figure.cell(standing) or _UNKNOWN for figure in figures]
        if has_drops:
            row.append(f"round {standing.dropped.after or 1}" if standing.dropped else "")
        rows.append(row)
    total = len(rows) if len(rows) > MOST_ROWS else None
    return Table(columns, rows, total, uncut_column=1)


def _name(standing: Standing) -> Outside:
    return Outside(standing.name, _LONGEST_NAME, is_id=True)


def _interval(standing: Standing) -> str:
    return "–".join(percent(end).removesuffix("%") for end in standing.figures.interval)


def _pass_all(standing: Standing) -> str | None:
    if standing.pass_all is None or standing.pass_all.value is None:
        return None
    return percent(standing.pass_all.value)


def _cost(standing: Standing) -> str | None:
    cost = standing.spending.cost_per_pass
    if cost is None:
        return None
    return f"{_EFFICIENT_MARK if standing.is_efficient else ''}{money(cost)}"


def _time(seconds: float | None) -> str | None:
    return None if seconds is None else duration(seconds)


def _legend(board: Leaderboard) -> Text:
    text: list[Span] = []
    if any(standing.is_efficient and _cost(standing) for standing in board.standings):
        text.append(f"{_EFFICIENT_MARK} No other has both a higher rate and cheaper trials. ")
    dropped = [(each.name, each.dropped.by_hand) for each in board.standings if each.dropped]
    if dropped:
        text.append("A dropped condition's rate leans low, since bad luck ends its run sooner. ")
    if by_hand := [name for name, is_by_hand in dropped if is_by_hand]:
        text += ["Dropped by hand: ", *id_list(by_hand, 4), "."]
    return text


def _plot(board: Leaderboard) -> Plot:
    points = []
    for standing in board.standings[:MOST_ROWS]:
        cost, rate = standing.spending.cost_per_trial, standing.figures.rate
        if cost is not None and rate is not None:
            low, high = standing.figures.interval
            is_out = standing.dropped is not None
            points.append(
                Point(standing.name, cost, rate, low, high, standing.is_efficient, is_out)
            )
    return Plot(points)


def conclusion(findings: Findings) -> Text:
    """Say which condition is best, or which are still level and what each costs."""
    board = findings.leaderboard
    if board.best:
        return _the_best(findings, board.best)
    # A condition without a verdict cannot be beaten, but that does not make it level.
    level = [each for each in board.level if each.figures.rate is not None and not each.dropped]
    if not level:
        return "No condition is shown to be best."
    if len(level) == 1:
        return [*_with_figures(level[0]), " leads, but is not shown to be best."]
    named = level[:_MOST_LEVEL_NAMED]
    text = _with_figures(named[0])
    for standing in named[1:]:
        text += [" and " if standing is level[-1] else ", ", *_with_figures(standing)]
    if len(level) > len(named):
        text.append(f" and {len(level) - len(named):,} more")
    return [*text, " are still level."]


def _the_best(findings: Findings, best: Standing) -> Text:
    text = [*_with_figures(best), " is best."]
    if any(
        versus.condition == best.condition and versus.comparison.verdict == "undecided"
        for versus in findings.shown_comparisons
        if versus.condition
    ):
        text.append(" That test is one-sided, and so decides before the difference does.")
    price = best.spending.cost_per_pass or 0.0
    for standing in findings.leaderboard.standings:
        cost = standing.spending.cost_per_pass
        if standing.is_efficient and cost is not None and cost < price:
            return [*text, " For less money, the next best is ", *_with_figures(standing), "."]
    return text


def _with_figures(standing: Standing) -> list[Span]:
    figures = standing.figures.headline
    if standing.spending.cost_per_pass is not None:
        figures += f", {money(standing.spending.cost_per_pass)} a pass"
    return [_name(standing), f" ({figures})"]
