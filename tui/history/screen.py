"""This app shows a history. To open a campaign, it exits with a request, and is started again."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import Hashable
from pathlib import Path
from typing import ClassVar, NamedTuple, cast

import numpy as np
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.screen import Screen

from passgrid.core.analysis.history.gathering import Campaigns
from passgrid.core.analysis.history.report import (
    change_in_words,
    headline,
    releases,
    remarks_on,
    tally_of_tasks,
    when,
    with_interval,
)
from passgrid.core.analysis.history.summary import Summary
from passgrid.core.analysis.reports.comparison import ComparisonReport
from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import count, one_line, short_id
from passgrid.core.base.units import duration, money
from passgrid.core.input import git
from passgrid.core.input.secrets import Secrets
from passgrid.core.input.settings.schema import Settings
from passgrid.core.records.events import Slot
from passgrid.core.records.state import FAIL
from passgrid.tui.base_app import BaseApp
from passgrid.tui.documents.sections import files_document
from passgrid.tui.history.grid import HistoryGrid
from passgrid.tui.history.view import View
from passgrid.tui.host import Host
from passgrid.tui.keys import key
from passgrid.tui.lines import Line, fit, joined, on, spread, wrapped
from passgrid.tui.paragraphs import Fixed, PagerDocument, PagerPart, as_column, paragraphs, section
from passgrid.tui.widgets.bars import BADGE, Footer, Prompt
from passgrid.tui.widgets.canvas import Canvas
from passgrid.tui.widgets.pager import Pager

_LEAST_SECONDS_BETWEEN_LOOKS = 0.5
_MOST_ATTEMPTS_SHOWN = 30
_GLYPH_NAMES = {"P": "pass", "F": "fail", "E": "error", "-": "pending"}


class OpenCampaign(NamedTuple):
    """This asks for a campaign at one of its trials, or for its grid beside another's."""

    campaign: Summary
    slot: Slot | None = None
    against: Summary | None = None


class _Title(Canvas):
    def __init__(self, view: View) -> None:
        super().__init__()
        self._view = view

    def depends_on(self) -> object:
        return self._view.history

    def draw(self, width: int, height: int) -> list[Line]:
        history = self._view.history
        has_broken = any(group.status == "broke" for group in history.groups)
        left = [*BADGE, (one_line(history.name, 30), "bold")]
        left.append(("  simulated" * history.simulated, "flaky"))
        left.append((f"  {headline(history)}", "bold fail" if has_broken else "muted"))
        size = f" {count(len(history.campaigns), 'campaign')} "
        if width >= 140:
            size += f"· {tally_of_tasks(history)} "
        return [on(spread(left, [(size, "muted")] if width >= 100 else [], width), "surface")]


class _Details(Canvas):
    """These lines say in full what the cursor is on, and then what the whole history shows."""

    def __init__(self, view: View) -> None:
        super().__init__()
        self._view = view

    def depends_on(self) -> object:
        return self._view.history, self._view.row, self._view.column

    def draw(self, width: int, height: int) -> list[Line]:
        history = self._view.history
        lines = [self._campaign_line(), self._task_line()]
        if remarks := [*releases(history), *history.warnings]:
            more = f"{len(remarks)} notes, under n: " if len(remarks) > 1 else ""
            lines.append([(one_line(more + remarks[0], width), "flaky")])
        lines += wrapped(history.trend.sentence, width - 2, "muted")
        return [fit([(" ", ""), *line], width) for line in lines]

    def _campaign_line(self) -> Line:
        history, column = self._view.history, self._view.column
        campaign, point = history.campaigns[column], history.trend.points[column]
        facts = remarks_on(history, column)
        facts.append(with_interval(point.rate))
        if all_of_k := with_interval(point.all_of_k):
            facts.append(f"all of {history.trend.k} {all_of_k}")
        if point.cost is not None:
            facts.append(money(point.cost))
        if point.seconds is not None:
            facts.append(duration(point.seconds))
        facts += [when(campaign), one_line(campaign.id, 40)]
        parts: list[Line] = [[(fact, "muted")] for fact in facts if fact]
        return joined([[(campaign.caption, "bold accent")], *parts])

    def _task_line(self) -> Line:
        history, row, column = self._view.history, self._view.row, self._view.column
        if row is None:
            return []
        line: Line = [(f"{short_id(history.tasks[row].id, self.size.width // 2)} ", "bold")]
        letters = history.runs(row)[column]
        if letters is None:
            return [*line, ("is not in this campaign", "muted")]
        for letter in letters[:_MOST_ATTEMPTS_SHOWN]:
            name = _GLYPH_NAMES[letter]
            line.append((self.look.glyphs[name], "faint" if letter == "-" else name))
        for change in history.judged[row].changes[::-1]:
            text = f"{change_in_words(history, change)}, {change.scores}"
            line += [(" · ", "faint"), (text, "muted")]
        return line


class _Page(Screen[None], inherit_bindings=False):
    AUTO_FOCUS = "Pager"
    DEFAULT_CSS = "_Page Pager { height: 1fr; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        key("escape", "app.pop_screen", "Back", "back"),
        key("enter", "both_grids", "Show both campaigns' grids, and their trials", "both grids"),
    ]

    def __init__(
        self, title: str, document: PagerDocument, both: OpenCampaign | None = None
    ) -> None:
        super().__init__()
        self._pager = Pager()
        self._pager.title = [(title, "bold")]
        self._pager.load(document)
        self._both = both

    def compose(self) -> ComposeResult:
        yield self._pager
        yield Footer()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "both_grids" or self._both is not None

    def action_both_grids(self) -> None:
        self.app.exit(self._both)


def _differences(report: ComparisonReport, before: Summary, after: Summary) -> PagerDocument:
    """Return the difference in the rate, in the tasks and in the set-up, and then git's diff."""
    comparison = report.comparison
    each_task = comparison.each_task
    lines = section("The pass rate") + paragraphs(f"{report.headline} {report.outlook}", indent=2)
    lines += paragraphs(
        " · ".join("{} {} → {}".format(*each.shown) for each in report.measures), "muted", 2
    )
    if comparison.invalid:
        lines += paragraphs(f"They cannot be compared, since {comparison.invalid}.", "flaky", 2)
    changes = np.nan_to_num(comparison.changes)
    for title, sign in (("Fell", -1), ("Rose", 1)):
        rows = [
            row for row in np.argsort(-sign * changes, kind="stable") if sign * changes[row] > 0
        ]
        if rows and not comparison.invalid:
            sure = set(rows) & {*each_task.broken, *each_task.improved}
            lines += section(
                title, f"{len(sure):,} of {len(rows):,} beyond chance in these two alone"
            )
            lines += paragraphs(comparison.describe_tasks(rows), indent=2)
    lines += section("The set-up")
    lines += paragraphs(
        "\n".join(report.first_changes) or "Nothing that was recorded differs.", indent=2
    )
    commits = before.revision.commit, after.revision.commit
    diff = None
    remark = "There is no diff, since a campaign has no commit."
    if commits[0] and commits[1]:
        # Git runs in the user's own folder, and never in one that a recording names.
        diff = git.diff_between(Path(), commits[0], commits[1])
        remark = "There is no diff, since this folder's checkout lacks one of the commits."
    if diff is not None:
        remark = (
            f"This is git's diff from {before.title} to {after.title}."
            if diff
            else "The commits have the same files."
        )
        if before.revision.dirty or after.revision.dirty:
            remark += " Uncommitted changes (+) are named above, and are not in git."
    lines += section("The files") + paragraphs(remark, "muted", 2)
    parts: dict[Hashable, PagerPart] = {"summary": Fixed(as_column(lines))}
    if diff:
        files = files_document(Secrets.of(Settings()).mask(diff))
        parts |= {number: files.part(number) for number in files.keys}
    return PagerDocument.of(parts)


class _Overview(Screen[None], inherit_bindings=False):
    AUTO_FOCUS = "HistoryGrid"
    DEFAULT_CSS = """
    _Overview _Title { height: 1; }
    _Overview HistoryGrid { height: 1fr; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        key("enter", "open", "Open this campaign at this task", "open"),
        key("c", "compare", "Compare with the marked campaign, or the one before", "compare"),
        key("m,space", "mark", "Mark this campaign, to compare another with it", "mark"),
        key("slash", "filter", "Filter by text, field:value or is:broke", "filter"),
        key("escape", "clear", "Clear the filter and the mark"),
        key("n", "notes", "Read the notes in full"),
    ]

    def __init__(self, campaigns: Campaigns, view: View) -> None:
        super().__init__()
        self._campaigns = campaigns
        self._view = view
        self._details = _Details(view)

    def compose(self) -> ComposeResult:
        yield _Title(self._view)
        yield HistoryGrid(self._view)
        yield self._details
        yield Prompt("text, field:value, is:broke, is:fixed, is:flaky, is:never", self._filter)
        yield Footer()

    def on_resize(self) -> None:
        self._details.styles.height = (
            2 if self.size.height < 24 else 3 if self.size.height < 36 else 4
        )

    def _say(self, text: str) -> None:
        cast(Host, self.app).say(text)

    def action_open(self) -> None:
        view = self._view
        campaign = view.history.campaigns[view.column]
        slot = None
        if view.row is not None and view.history.runs(view.row)[view.column]:
            task = int(view.history.own_rows[view.row, view.column])
            slot = Slot(0, task, int((campaign.status[task] == FAIL).argmax()))
        self.app.exit(OpenCampaign(campaign, slot))

    def action_mark(self) -> None:
        view = self._view
        view.marked = (
            None if view.marked_column == view.column else view.history.campaigns[view.column].id
        )
        if view.marked:
            self._say("Marked. Go to another campaign, and press c.")

    def action_compare(self) -> None:
        view = self._view
        other = view.column - 1 if view.marked_column in (None, view.column) else view.marked_column
        if other is None or other < 0:
            self._say("This is the first campaign. Mark another with m, or go to a later one.")
            return
        before, after = (view.history.campaigns[each] for each in sorted((other, view.column)))
        try:
            with self._campaigns.compared(before, after) as compared:
                document = _differences(compared.report(), before, after)
        except PassgridError as error:
            self._say(str(error))
            return
        title = f"A {one_line(before.caption, 32)} → B {one_line(after.caption, 32)}"
        self.app.push_screen(_Page(title, document, OpenCampaign(after, against=before)))

    def action_notes(self) -> None:
        history = self._view.history
        notes = filter(None, [history.trend.sentence, *releases(history), *history.warnings])
        text = "\n\n".join(notes) or "There are none."
        self.app.push_screen(_Page("Notes", PagerDocument.plain(paragraphs(text))))

    def action_filter(self) -> None:
        self.query_one(Prompt).open(self._view.query)

    def action_clear(self) -> None:
        self._view.marked = None
        if self._view.query:
            self._filter("")

    def _filter(self, text: str) -> None:
        self._view.query = text.strip()
        self._view.arrange()


class HistoryApp(BaseApp):
    figures_explained: ClassVar[dict[str, str]] = {
        "A cell": "The task's pass rate in that campaign. ▶ marks the first one after a change.",
        "Broke, fixed": "The change is beyond chance, allowing for all tasks and campaigns.",
        "A range": "The change came after one commit, and no later than another.",
        "Flaky": "The task both passes and fails, and no change is shown.",
        "Shared tasks": "The figures above the grid leave out added, edited and quarantined tasks.",
        "All of k": "The chance that a task passes all of k tries, also called pass^k.",
        "A vertical line": "The grader changed there. No change is named across it.",
        "+ and Q": "The campaign had uncommitted changes. The task is quarantined.",
    }

    def __init__(self, campaigns: Campaigns, view: View, message: str = "") -> None:
        super().__init__()
        self._campaigns = campaigns
        self._view = view
        if message:
            self.say(message)

    def get_default_screen(self) -> Screen[None]:
        return _Overview(self._campaigns, self._view)

    def on_mount(self) -> None:
        self.run_worker(self._follow_the_campaigns())

    async def _follow_the_campaigns(self) -> None:
        """Look for news, so that a live campaign fills in. A large history looks less often."""
        spent = 0.0
        while True:
            await asyncio.sleep(max(_LEAST_SECONDS_BETWEEN_LOOKS, 5 * spent))
            began = time.monotonic()
            with contextlib.suppress(PassgridError):  # The screen keeps what it has.
                if await asyncio.to_thread(self._campaigns.refresh):
                    self._view.follow(await asyncio.to_thread(self._campaigns.history))
            spent = time.monotonic() - began
