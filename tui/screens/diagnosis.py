"""Why it fails: the findings, the trials behind each, the modes, and every table."""

from __future__ import annotations

import time
from collections.abc import Hashable, Sequence
from typing import ClassVar

import numpy as np
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal, Vertical
from textual.message import Message

from passgrid.core.base.text import aligned, count, one_line
from passgrid.core.base.units import percent
from passgrid.core.reading.diagnosis.explanation import Explanation, ModeRate
from passgrid.core.reading.diagnosis.measures.base import Finding, Pointer
from passgrid.core.reading.reports.explanation import Section, flips_sentence, sections
from passgrid.core.vocabulary.events import Slot
from passgrid.core.vocabulary.state import FAIL, PASS
from passgrid.tui.keys import key
from passgrid.tui.lines import Line, clip, fit, meter, short_span, wrapped
from passgrid.tui.screens.base import InnerScreen
from passgrid.tui.screens.trial import ReadingScreen
from passgrid.tui.widgets.canvas import Canvas
from passgrid.tui.widgets.flips import OpenFlip
from passgrid.tui.widgets.pager import Paragraph, paragraphs, section
from passgrid.tui.widgets.running import OpenTrial
from passgrid.tui.widgets.scroller import Chooser, Item

_SECONDS_A_FRAME = 0.02


class FilterByMode(Message):
    def __init__(self, mode: str) -> None:
        super().__init__()
        self.mode = mode


class _Part(Chooser[Item]):
    found: Explanation | None = None

    def depends_on(self) -> object:
        return id(self.found)

    def show_trial(self, slot: Slot) -> None:
        """A failure is best read beside a pass."""
        state = self.board.state
        passes = np.flatnonzero(state.status[slot.condition, slot.task] == PASS)
        if state.status_of(slot) == FAIL and passes.size:
            self.post_message(OpenFlip(slot, slot._replace(attempt=int(passes[0]))))
        else:
            self.post_message(OpenTrial(slot))


class FindingList(_Part[Finding]):
    lines_an_item = 5

    def heading(self) -> Line:
        return [("What costs the most passes", "bold")]

    def note(self) -> Line:
        return [(count(len(self.found.failing), "failure"), "fail")] if self.found else []

    def items(self) -> Sequence[Finding]:
        return self.found.findings if self.found else ()

    def identity(self, item: Finding) -> Hashable:
        return "".join(filter(str.isalpha, item.text))

    def when_empty(self, width: int) -> list[Line]:
        return wrapped("No failure so far." if self.found else "Reading the steps…", width, "muted")

    def draw_item(self, item: Finding, width: int) -> list[Line]:
        assert self.found
        text = wrapped(one_line(item.text.replace("`", ""), 2 * width - 24), width - 7, "bold")[:2]
        room = (4 - len(text)) * (width - 12)
        text += wrapped(one_line(item.evidence, room), width - 7, "muted")[: 4 - len(text)]
        share = item.failures / max(len(self.found.failing), item.failures, 1)
        margin: list[Line] = [[(f"{item.failures:>5,}", "bold fail")], meter(share, 5, "fail")]
        margin = [[("    !", "bold flaky")]] if item.urgent else margin
        margin += [[]] * 4
        return [
            [*fit(left, 7), *right] for left, right in zip(margin, [*text, *[[]] * 4], strict=False)
        ][:5]

    def open(self, item: Finding) -> None:
        for pointer in item.trials[:1]:
            self.show_trial(pointer.slot)


class TrialList(_Part[Pointer]):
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
        return self._findings.chosen.trials if self._findings.chosen else ()

    def draw_item(self, item: Pointer, width: int) -> list[Line]:
        step = f" step {item.step}" if item.step else ""
        why = one_line(self.board.state.note(item.slot).reason, width)
        return [[(self.board.label(item.slot), ""), (step, "flaky"), (f"  {why}", "muted")]]

    def open(self, item: Pointer) -> None:
        self.show_trial(item.slot)

    @property
    def slot(self) -> Slot | None:
        return self.chosen.slot if self.chosen else None


class ModeList(_Part[ModeRate]):
    def heading(self) -> Line:
        return [("Failure modes", "bold")]

    def note(self) -> Line:
        return [("share of trials", "muted")]

    def items(self) -> Sequence[ModeRate]:
        return self.found.modes if self.found else ()

    def identity(self, item: ModeRate) -> Hashable:
        return item.mode

    def draw_item(self, item: ModeRate, width: int) -> list[Line]:
        bar = max(width - 42, 0)
        colour = "error" if item.group == "measurement" else "flaky"
        return [
            [
                (clip(one_line(item.mode), width - bar - 15), ""),
                *meter(item.rate / max(each.rate for each in self.items()), bar, colour),
                (f"{percent(item.rate):>7}", f"bold {colour}"),
                (f"{short_span(item.interval):>7}%", "muted"),
            ]
        ]

    def open(self, item: ModeRate) -> None:
        self.post_message(FilterByMode("" if item.group == "measurement" else item.mode))


class BlameLine(Canvas):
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
        self._findings, self._modes, self._blame = FindingList(), ModeList(), BlameLine()
        self._read_for: object = None
        self._reading: object = None
        self._due = 0.0

    def compose_body(self) -> ComposeResult:
        with Horizontal(id="both"):
            yield self._findings
            with Vertical(id="beside"):
                yield self._modes
                yield TrialList(self._findings)
        yield self._blame

    def update(self) -> None:
        """The work is done in slices, and only while this screen is in front."""
        board, began = self.board, time.monotonic()
        self._blame.styles.height = 1 if self.app.size.width >= 120 else 2
        self.query_one("#beside").display = self.app.size.width >= 76
        moment = id(board.state), board.state.settled, len(board.state.probes), board.condition
        if self._reading is None and (moment == self._read_for or began < self._due):
            return
        self._reading = self._reading or moment
        if diagnosis := board.diagnoser.work(_SECONDS_A_FRAME):
            found = self._findings.found = self._modes.found = Explanation(
                diagnosis, board.condition
            )
            self._blame.text, _ = flips_sentence(found), found.findings
            self._read_for, self._reading = self._reading, None
            self._due = began + max(1.0, 10 * (time.monotonic() - began))

    def action_tables(self) -> None:
        if found := self._findings.found:
            self.app.push_screen(TablesScreen(sections(found)))


class TablesScreen(ReadingScreen):
    def __init__(self, shown: list[Section]) -> None:
        super().__init__()
        self._sections = sorted(shown, key=lambda each: not each.known)

    def update(self) -> None:
        if self.loaded_for is not None:
            return
        self.loaded_for, body = self._sections, list[Paragraph]()
        for each in self._sections:
            body += section(each.title, "" if each.known else "not measured")
            body += paragraphs(one_line(each.summary, 1000), "" if each.known else "muted", 2)
            for number, line in enumerate(aligned(each.rows)):
                body += paragraphs(line.rstrip(), "" if number else "muted", 4)
        self.pager.title = [("Every table", "bold")]
        self.pager.load([[body[1:]]])
