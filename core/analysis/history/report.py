"""Write a history as a document, as JSON and as CSV."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

from msgspec.structs import asdict

from passgrid.core.analysis.history.history import ALPHA, STATUS_TITLES, STATUSES, History
from passgrid.core.analysis.history.summary import Summary
from passgrid.core.analysis.history.trend import Estimate
from passgrid.core.analysis.reports.document import (
    MOST_ROWS,
    Block,
    Column,
    Document,
    Item,
    Items,
    Moment,
    Outcomes,
    Outside,
    Paragraph,
    Section,
    Table,
    Text,
    TrendPlot,
    plain,
)
from passgrid.core.analysis.reports.exports import csv_text, text_cell
from passgrid.core.analysis.reports.json_form import SCHEMA, estimate_dict
from passgrid.core.analysis.reports.phrases import note_list
from passgrid.core.analysis.stats.change_points import Change
from passgrid.core.base.text import count
from passgrid.core.base.units import duration, money, percent, short_span

_LEGEND = (
    "A task has one sign for each campaign, the oldest first: that of a pass or a fail if all its "
    "attempts went so, and otherwise its pass rate in tenths."
)


def document(history: History) -> Document:
    title: Text = [Outside(history.name, 80), f": {headline(history)}"]
    size = f"{count(len(history.campaigns), 'campaign')} · {tally_of_tasks(history)}"
    if history.simulated:
        size += " · simulated"
    blocks: list[Block] = [Paragraph(history.trend.sentence), *_campaigns(history)]
    blocks += [*_tasks(history), Paragraph(_LEGEND)]
    blocks += [Items([Item(text, "Quarantine") for text in releases(history)])]
    return Document(title, size, [*blocks, note_list(history.warnings)], recap=title)


def headline(history: History) -> str:
    changed = Counter(
        group.status for group in history.groups for row in group.rows if row not in history.retired
    )
    parts = [f"{count(changed['broke'], 'task')} broke"] if changed["broke"] else []
    if changed["fixed"]:
        parts.append(f"{count(changed['fixed'], 'task was', 'tasks were')} fixed")
    comparison = history.trend.comparison
    if not parts and comparison and comparison.verdict != "undecided":
        return f"the pass rate {'rose' if comparison.verdict == 'better' else 'fell'}"
    return " and ".join(parts) or "no task changed beyond chance"


def tally_of_tasks(history: History) -> str:
    parts = [count(len(history.tasks) - len(history.retired), "task")]
    for status in STATUSES[2:]:
        if rows := history.unchanged(status):
            parts.append(f"{len(rows):,} {STATUS_TITLES[status].lower()}")
    if quarantined := history.quarantined - history.retired:
        parts.append(f"{len(quarantined):,} quarantined")
    return " · ".join(parts)


def releases(history: History) -> list[str]:
    return [
        f"{history.tasks[row].id} has become steady, with {passes:,} passes in a row."
        for row, passes in history.become_steady.items()
    ]


def sections(history: History) -> Iterator[tuple[str, str, list[int]]]:
    """Yield each group of rows with its status and its title, those that changed first."""
    for group in history.groups:
        if rows := [row for row in group.rows if row not in history.retired]:
            yield group.status, f"{group.status.capitalize()} {history.where(group)}", rows
    for status in STATUSES[2:]:
        if rows := history.unchanged(status):
            yield status, STATUS_TITLES[status], rows
    if history.retired:
        yield "retired", "Removed or edited since", sorted(history.retired)


def remarks_on(history: History, column: int) -> list[str]:
    """Return what sets a campaign apart from a whole one with the grader of the one before."""
    campaign = history.campaigns[column]
    remarks = [] if campaign.standing == "done" else [campaign.standing]
    return remarks + ["new grader"] * (column in history.new_graders)


def score_of(history: History, row: int) -> str:
    """Return a task's passes and verdicts, on each side of its latest change if it has one."""
    if change := history.judged[row].standing_change:
        return change.scores
    return "{}/{}".format(*history.judged[row].score)


def change_in_words(history: History, change: Change) -> str:
    at = "at" if history.is_one_commit(change.first, change.last) else "by"
    return f"{change.status} {at} {history.campaigns[change.column].title}"


def _remarks_on_task(history: History, row: int) -> str:
    verdict = history.judged[row]
    earlier = [each for each in verdict.changes if each is not verdict.standing_change]
    remarks = [change_in_words(history, change) for change in earlier[-2:]]
    remarks += ["only errors now"] * (row in history.without_verdicts)
    return ", ".join(remarks + ["quarantined"] * (row in history.quarantined))


def when(campaign: Summary) -> str:
    if campaign.started is None:
        return ""
    return f"{datetime.fromtimestamp(campaign.started):%Y-%m-%d %H:%M}"


def _shown_columns(history: History) -> range:
    return range(len(history.campaigns))[-MOST_ROWS:]


def _campaigns(history: History) -> Iterator[Block]:
    trend = history.trend
    moments = [
        Moment(campaign.caption, point.rate, point.all_of_k)
        for campaign, point in zip(history.campaigns, trend.points, strict=True)
    ]
    yield TrendPlot(moments, trend.k)
    cells: dict[str, list[Text]] = {}
    for column in _shown_columns(history):
        campaign, point = history.campaigns[column], trend.points[column]
        row: dict[str, Text] = {
            "Campaign": Outside(campaign.id, 24, is_id=True),
            "Commit": Outside(campaign.revision.short_commit),
            "Pass rate": with_interval(point.rate),
            f"All of {trend.k}": with_interval(point.all_of_k),
            "Cost": "" if point.cost is None else money(point.cost),
            "Time": "" if point.seconds is None else duration(point.seconds),
            "": ", ".join(remarks_on(history, column)),
            "Label": Outside(campaign.revision.label or "", 60),
        }
        for title, cell in row.items():
            cells.setdefault(title, []).append(cell)
    used = {title: each for title, each in cells.items() if any(map(plain, each))}
    columns = [Column(title, is_numeric=title in ("Cost", "Time")) for title in used]
    yield Table(columns, list(zip(*used.values(), strict=True)))
    if earlier := _shown_columns(history).start:
        yield Paragraph(f"JSON and CSV also have the {count(earlier, 'campaign')} before these.")


def with_interval(estimate: Estimate) -> str:
    if estimate.value is None:
        return ""
    return f"{percent(estimate.value, 0)} ({short_span(estimate.interval)})"


def _tasks(history: History) -> Iterator[Block]:
    columns = [Column("Task", terminal_width=32), Column("Campaigns"), Column("Passed"), Column()]
    is_small = len(history.tasks) <= MOST_ROWS
    for status, title, rows in sections(history):
        has_changed = status in STATUSES[:2]
        table: list[list[Text]] = [
            [
                Outside(history.tasks[row].id, 80, is_id=True),
                Outcomes(
                    "".join(_sign(history, row, each) for each in _shown_columns(history)), 99
                ),
                score_of(history, row),
                _remarks_on_task(history, row),
            ]
            for row in rows
        ]
        total = None if is_small or (has_changed and len(rows) <= MOST_ROWS) else len(rows)
        heading = f"{title}: {count(len(rows), 'task')}"
        yield Section(heading, [Table(columns, table, total, False)], is_folded=not has_changed)


def _sign(history: History, row: int, column: int) -> str:
    passes, verdicts = history.passes.item(row, column), history.verdicts.item(row, column)
    if not verdicts:
        return "E" if history.errors[row, column] else "-"
    if 0 < passes < verdicts:
        return str(min(max(round(10 * passes / verdicts), 1), 9))
    return "P" if passes else "F"


def as_dict(history: History) -> dict[str, Any]:
    ids = [campaign.id for campaign in history.campaigns]
    comparison = history.trend.comparison
    overall = None
    if comparison and history.trend.ends:
        overall = {
            "from": ids[history.trend.ends[0]],
            "to": ids[history.trend.ends[1]],
            "rounds": comparison.rounds,
            "verdict": comparison.verdict,
            "difference": estimate_dict(comparison.value, comparison.interval),
        }
    return {
        "schema": SCHEMA,
        "name": history.name,
        "simulated": history.simulated,
        "confidence": 1 - ALPHA,
        "shared_tasks": history.trend.tasks,
        "k": history.trend.k,
        "trend": overall,
        "campaigns": [_campaign(history, column) for column in range(len(ids))],
        "changes": [
            {
                "status": group.status,
                "since": ids[group.column],
                "range": ids[group.first : group.last + 1],
                "after_commit": history.campaigns[group.first - 1].revision.commit,
                "by_commit": history.campaigns[group.last].revision.commit,
                "tasks": [history.tasks[row].id for row in group.rows],
            }
            for group in history.groups
        ],
        "tasks": [_task(history, row, ids) for row in range(len(history.tasks))],
        "warnings": history.warnings,
    }


def _campaign(history: History, column: int) -> dict[str, Any]:
    campaign, point = history.campaigns[column], history.trend.points[column]
    started = campaign.started
    return {
        "id": campaign.id,
        **asdict(campaign.revision),
        "created": started and datetime.fromtimestamp(started, UTC).isoformat(timespec="seconds"),
        "path": campaign.places[0].path,
        "status": campaign.standing,
        "rounds": campaign.rounds,
        "new_grader": column in history.new_graders,
        "pass_rate": estimate_dict(*point.rate),
        "pass_all": estimate_dict(*point.all_of_k),
        "cost": point.cost,
        "seconds": point.seconds,
    }


def _task(history: History, row: int, ids: list[str]) -> dict[str, Any]:
    group = history.group_of.get(row)
    change = history.judged[row].standing_change
    return {
        "id": history.tasks[row].id,
        "status": history.judged[row].status,
        "since": group and ids[group.column],
        "range": change and ids[change.first : change.last + 1],
        "changes": [
            {
                "status": each.status,
                "since": ids[each.column],
                "range": ids[each.first : each.last + 1],
            }
            for each in history.judged[row].changes
        ],
        "retired": row in history.retired,
        "quarantined": row in history.quarantined,
        "become_steady": row in history.become_steady,
        "runs": history.runs(row),
    }


def as_csv(history: History) -> str:
    """Return a row for each task in each campaign that has it."""
    return csv_text(_csv_rows(history))


def _csv_rows(history: History) -> Iterator[Sequence[str | float]]:
    of_a_campaign = "campaign", "commit", "label", "created", "campaign_pass_rate"
    yield "task", "status", "since", *of_a_campaign, "outcomes", "passes", "verdicts"
    campaigns = []
    for column in range(len(history.campaigns)):
        each = _campaign(history, column)
        texts = [text_cell(each[key] or "") for key in ("id", "commit", "label", "created")]
        rate = each["pass_rate"]["value"]
        campaigns.append([*texts, "" if rate is None else rate])
    for row, task in enumerate(history.tasks):
        group = history.group_of.get(row)
        since = campaigns[group.column][0] if group else ""
        first_cells = text_cell(task.id), history.judged[row].status, since
        counts = zip(history.passes[row].tolist(), history.verdicts[row].tolist(), strict=True)
        for campaign, outcomes, both in zip(campaigns, history.runs(row), counts, strict=True):
            if outcomes is not None:
                yield *first_cells, *campaign, text_cell(outcomes), *both
