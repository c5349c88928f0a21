"""These screens show the findings, the trials behind each, the failure modes and every table."""

from __future__ import annotations

import time
from collections.abc import Hashable, Sequence
from typing import ClassVar

import numpy as np
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal, Vertical

from passgrid.core.analysis.diagnosis.explanation import Explanation, ModeRate
from passgrid.core.analysis.diagnosis.measures.base import Finding, Pointer
from passgrid.core.analysis.reports.explanation import Breakdown, breakdowns, flips_sentence
from passgrid.core.base.text import aligned, count, one_line
from passgrid.core.base.units import percent, short_span
from passgrid.core.records.events import Slot
from passgrid.core.records.state import FAIL, PASS
from passgrid.tui.host import FilterByMode, OpenBeside, OpenTrial
from passgrid.tui.keys import key
from passgrid.tui.lines import Line, beside, clip, meter, padded, wrapped
from passgrid.tui.paragraphs import PagerDocument, PagerParagraph, as_column, paragraphs, section
from passgrid.tui.screens.base import InnerScreen, ReadingScreen
from passgrid.tui.widgets.canvas import Canvas
from passgrid.tui.widgets.scroller import Chooser, Item

_SECONDS_A_FRAME = 0.02
_MARGIN_WIDTH = 7


class _DiagnosisList(Chooser[Item]):
    explanation: Explanation | None = None  # It is None until the steps have been read once.

    def depends_on(self) -> object:
        return id(self.explanation)

    def open_trial(self, slot: Slot) -> None:
        """Open a trial. A failure opens beside a pass of the same task, if there is one."""
        state = self.board.state
        passes = np.flatnonzero(state.status[slot.condition, slot.task] == PASS)
        if state.status_of(slot) == FAIL and passes.size:
            self.post_message(OpenBeside(slot, slot._replace(attempt=int(passes[0]))))
        else:
            self.post_message(OpenTrial(slot))


class FindingList(_DiagnosisList[Finding]):
    lines_an_item = 5  # An item has four lines of text and a blank one.

    def heading(self) -> Line:
        return [("What costs the most passes", "bold"), *self.board.scope()]

    def note(self) -> Line:
        if self.explanation is None:
            return []
        return [(count(len(self.explanation.failing), "failure"), "fail")]

    def items(self) -> Sequence[Finding]:
        return () if self.explanation is None else self.explanation.findings

    def identity(self, item: Finding) -> Hashable:
        """Return only the letters, since the numbers in a finding change as results arrive."""
        return "".join(filter(str.isalpha, item.text))

    def when_empty(self, width: int) -> list[Line]:
        if self.explanation is None:
            return wrapped("Reading the steps…", width, "muted")
        return wrapped("No failure so far.", width, "muted")

    def draw_item(self, item: Finding, width: int) -> list[Line]:
        # Wrapping wastes a few cells of each line, so the texts are cut to five fewer.
        text_width = width - _MARGIN_WIDTH
        characters_a_line = text_width - 5
        claim = one_line(item.text.replace("`", ""), 2 * characters_a_line)
        lines = wrapped(claim, text_width, "bold")[:2]
        lines_left = self.lines_an_item - 1 - len(lines)
        evidence = one_line(item.evidence, lines_left * characters_a_line)
        lines += wrapped(evidence, text_width, "muted")[:lines_left]
        return beside(self._margin(item), padded(lines, self.lines_an_item), _MARGIN_WIDTH)

    def open(self, item: Finding) -> None:
        if item.trials:
            self.open_trial(item.trials[0].slot)

    def _margin(self, finding: Finding) -> list[Line]:
        """Return the failures that a finding accounts for, as a number and as a share of all."""
        if finding.urgent:
            return [[("    !", "bold flaky")]]
        assert self.explanation
        share = finding.failures / max(len(self.explanation.failing), finding.failures, 1)
        return [[(f"{finding.failures:>5,}", "bold fail")], meter(share, 5, "fail")]


class TrialList(_DiagnosisList[Pointer]):
    """This list shows the trials behind the chosen finding."""

    def __init__(self, findings: FindingList) -> None:
        super().__init__()
        self._findings = findings

    def depends_on(self) -> object:
        return id(self._findings.chosen)

    def heading(self) -> Line:
        return [("The trials behind it", "bold")]

    def note(self) -> Line:
        return [(f"{len(self.items()):,}", "muted")]

    def items(self) -> Sequence[Pointer]:
        finding = self._findings.chosen
        return () if finding is None else finding.trials

    def draw_item(self, item: Pointer, width: int) -> list[Line]:
        line: Line = [(self.board.label(item.slot), "")]
        if item.step:
            line.append((f" step {item.step}", "flaky"))
        reason = self.board.state.note(item.slot).reason
        line.append((f"  {one_line(reason, width)}", "muted"))
        return [line]

    def open(self, item: Pointer) -> None:
        self.open_trial(item.slot)

    @property
    def slot(self) -> Slot | None:
        return None if self.chosen is None else self.chosen.slot


class ModeList(_DiagnosisList[ModeRate]):
    def heading(self) -> Line:
        return [("Failure modes", "bold")]

    def note(self) -> Line:
        return [("share of trials", "muted")]

    def items(self) -> Sequence[ModeRate]:
        return () if self.explanation is None else self.explanation.modes

    def identity(self, item: ModeRate) -> Hashable:
        return item.mode

    def draw_item(self, item: ModeRate, width: int) -> list[Line]:
        bar_width = max(width - 42, 0)
        colour = "error" if _is_error(item) else "flaky"
        highest_rate = max(mode.rate for mode in self.items())
        line: Line = [
            (clip(one_line(item.mode), width - bar_width - 15), ""),
            *meter(item.rate / highest_rate, bar_width, colour),
            (f"{percent(item.rate):>7}", f"bold {colour}"),
            (f"{short_span(item.interval):>7}%", "muted"),
        ]
        return [line]

    def open(self, item: ModeRate) -> None:
        mode = "" if _is_error(item) else item.mode
        self.post_message(FilterByMode(mode))


def _is_error(mode: ModeRate) -> bool:
    """Return whether trials of this mode got no verdict, as opposed to failing."""
    return mode.group == "measurement"


class BlameLine(Canvas):
    """This line says what the evidence blames for the flips."""

    text = ""

    def depends_on(self) -> object:
        return self.text

    def draw(self, width: int, height: int) -> list[Line]:
        return [[("  ", ""), *line] for line in wrapped(self.text, width - 3, "muted")]


class DiagnosisScreen(InnerScreen):
    AUTO_FOCUS = "FindingList"
    DEFAULT_CSS = """
    DiagnosisScreen #both { height: 1fr; }
    DiagnosisScreen FindingList { width: 3fr; height: 100%; }
    DiagnosisScreen #beside { width: 2fr; height: 100%; }
    DiagnosisScreen ModeList, DiagnosisScreen TrialList { height: 1fr; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [key("f", "tables", "Show every table", "all tables")]

    def __init__(self) -> None:
        super().__init__()
        self._findings = FindingList()
        self._modes = ModeList()
        self._blame = BlameLine()
        # These hold the campaign's progress when the current pass began, and when the last one did.
        self._reading_for: object = None
        self._read_for: object = None
        self._next_pass_due = 0.0

    def compose_body(self) -> ComposeResult:
        with Horizontal(id="both"):
            yield self._findings
            with Vertical(id="beside"):
                yield self._modes
                yield TrialList(self._findings)
        yield self._blame

    def update(self) -> None:
        width = self.app.size.width
        self._blame.styles.height = 1 if width >= 120 else 2
        self.query_one("#beside").display = width >= 76
        self._read_on()

    def action_tables(self) -> None:
        if explanation := self._findings.explanation:
            self.app.push_screen(TablesScreen(breakdowns(explanation)))

    def _read_on(self) -> None:
        """Do one frame's share of a pass over the trials. Start a pass if there are new results."""
        board = self.board
        began = time.monotonic()
        if self._reading_for is None:
            state = board.state
            progress = (
                id(state),
                state.settled,
                state.revision,
                len(state.probes),
                board.condition,
            )
            if progress == self._read_for or began < self._next_pass_due:
                return
            self._reading_for = progress
        diagnosis = board.diagnoser.work(_SECONDS_A_FRAME)
        if diagnosis is None:
            return
        explanation = Explanation(diagnosis, board.condition)
        self._findings.explanation = explanation
        self._modes.explanation = explanation
        self._blame.text = flips_sentence(explanation)
        self._read_for = self._reading_for
        self._reading_for = None
        # Work out the findings now, so that their cost counts towards the wait for the next pass.
        self._findings.items()
        self._next_pass_due = began + max(1.0, 10 * (time.monotonic() - began))


class TablesScreen(ReadingScreen):
    def __init__(self, tables: list[Breakdown]) -> None:
        super().__init__()
        self._tables = sorted(tables, key=lambda table: not table.known)  # Measured tables lead.

    def on_mount(self) -> None:
        body: list[PagerParagraph] = []
        for table in self._tables:
            body += _table_paragraphs(table)
        self.pager.title = [("Every table", "bold")]
        self.pager.load(PagerDocument.plain(as_column(body)))


def _table_paragraphs(table: Breakdown) -> list[PagerParagraph]:
    summary = one_line(table.summary, 1000)
    if table.known:
        body = section(table.title) + paragraphs(summary, indent=2)
    else:
        body = section(table.title, "not measured") + paragraphs(summary, "muted", indent=2)
    for number, row in enumerate(aligned(table.rows)):
        style = "muted" if number == 0 else ""  # The first row holds the column titles.
        body += paragraphs(row.rstrip(), style, indent=4)
    return body
