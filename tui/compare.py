"""This app shows two campaigns on the campaign's screen, as its conditions A and B."""

from __future__ import annotations

from collections.abc import Callable
from typing import ClassVar

from textual.app import ComposeResult

from passgrid.core.analysis.reports.comparison import ComparisonReport
from passgrid.core.analysis.sources.pairing import Paired
from passgrid.core.base.text import count, one_line
from passgrid.tui.app import CampaignApp
from passgrid.tui.host import OpenBeside, OpenTrial
from passgrid.tui.lines import Line, clip_name, fit, joined, on, wrapped
from passgrid.tui.screens.overview import Overview
from passgrid.tui.widgets.bars import BADGE, HeaderBar
from passgrid.tui.widgets.cards import VERDICT_COLOURS, Card

Reporter = Callable[[], ComparisonReport]  # A review on the screen changes the report.


class _Title(HeaderBar):
    def __init__(self, names: tuple[str, str]) -> None:
        super().__init__()
        self._names = names

    def draw(self, width: int, height: int) -> list[Line]:
        label = "  simulated" if self.board.state.header.simulated else ""
        name_width = (width - 20 - len(label)) // 2
        a, b = (clip_name(one_line(name), name_width).rstrip() for name in self._names)
        line = [*BADGE, ("A ", "bold accent"), (a, ""), ("  B ", "bold accent"), (b, "")]
        return [on(fit([*line, (label, "flaky")], width), "surface")]


class _Summary(Card):
    def __init__(self, report: Reporter) -> None:
        super().__init__()
        self._report = report

    def body(self, width: int, height: int) -> list[Line]:
        report = self._report()
        colour = VERDICT_COLOURS[report.comparison.verdict]
        lines = wrapped(report.headline, width, f"bold {colour}")
        lines += wrapped(report.outlook, width)
        measures = self._measures()
        if width >= 130:
            lines.append(joined(measures))
        else:
            lines += [joined(measures[:2]), joined(measures[2:])]
        lines += [[(one_line(remark, width), "muted")] for remark in self._remarks()]
        return lines

    def _measures(self) -> list[Line]:
        parts: list[Line] = []
        for measure in self._report().measures:
            if measure.a is not None or measure.b is not None:
                label, a, b = measure.shown
                parts.append([(f"{label} ", "muted"), (f"{a} → {b}", "")])
        return parts

    def _remarks(self) -> list[str]:
        report = self._report()
        remarks = [gate.sentence for gate in report.gates]
        if overruled := len(self.board.state.overruled):
            remarks.append(f"These figures use {count(overruled, 'overruled verdict')}.")
        if report.mode_rows and (report.modes[0].paired.value or 0) > 0:
            mode, a, b, verdict = report.mode_rows[0]
            remark = f"Rose most: {mode}, {a} → {b}"
            if verdict:
                remark += ", beyond chance"
            remarks.append(remark)
        remarks += report.first_changes
        remarks += report.warnings
        return remarks


class _Comparison(Overview):
    DEFAULT_CSS = "_Comparison _Summary { height: 8; } _Comparison #side { display: none; }"

    def __init__(self, report: Reporter) -> None:
        super().__init__()
        self._report = report

    def compose_cards(self) -> ComposeResult:
        yield _Summary(self._report)

    def on_mount(self) -> None:
        self.grid.rows.order = "change"
        self.grid.rearrange()

    def size_cards(self, width: int, height: int) -> None:
        """Do nothing, since the summary has one size."""

    def size_side(self, width: int, height: int) -> None:
        """Do nothing, since the grid takes the whole width."""


class CompareApp(CampaignApp):
    figures_explained: ClassVar[dict[str, str]] = {
        "B − A": "The difference in pass rate, from trials paired by task and round.",
        "Undecided": "The interval still allows no difference. That is not proof of none.",
        "Change": "A task's rate in B less its rate in A, in points, over all its trials.",
        "Beyond chance": "This task's change survives a correction for looking at every task.",
    }

    def __init__(self, feed: Paired, report: Reporter) -> None:
        self._report = report
        super().__init__(feed, is_guest=True)
        # Two gradings have the same answers, so chance has no part in how they differ.
        self.board.marks_changes = report().gradings is None
        self.board.show_condition(1)  # B is the candidate, so its failures explain a regression.

    def make_overview(self) -> Overview:
        return _Comparison(self._report)

    def header(self) -> HeaderBar:
        return _Title(self._report().names)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "leaderboard":  # The summary compares the two sides.
            return False
        if action == "show":  # Each side's own rates are in its own report.
            return parameters == ("diagnosis",)
        return super().check_action(action, parameters)

    def on_open_trial(self, message: OpenTrial) -> None:
        """Open A's trial beside B's, if the request comes from the grid."""
        if isinstance(self.screen, _Comparison):
            message.prevent_default()
            slot = message.slot
            self.post_message(OpenBeside(slot._replace(condition=0), slot._replace(condition=1)))
