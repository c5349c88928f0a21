"""Two campaigns' grids side by side, the tasks that fell most on top."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.screen import Screen

from passgrid.core.base.text import count, one_line
from passgrid.core.reading.reports.comparison import ComparisonReport
from passgrid.core.vocabulary.state import NAMES
from passgrid.tui.base_app import BaseApp
from passgrid.tui.cells import Standing, cell_style
from passgrid.tui.keys import key
from passgrid.tui.lines import Line, Span, clamp, clip, clip_name, fit, joined, on, wrapped
from passgrid.tui.widgets.bars import BADGE, Footer
from passgrid.tui.widgets.canvas import Canvas, Panel
from passgrid.tui.widgets.cards import VERDICT_COLOURS
from passgrid.tui.widgets.scroller import Chooser, Scroller


class _Title(Canvas):
    def __init__(self, report: ComparisonReport) -> None:
        super().__init__()
        self._names = report.names

    def draw(self, width: int, height: int) -> list[Line]:
        name_width = (width - 20) // 2
        a, b = (clip_name(one_line(name), name_width).rstrip() for name in self._names)
        line = [*BADGE, ("A ", "bold accent"), (a, ""), ("  B ", "bold accent"), (b, "")]
        return [on(fit(line, width), "surface")]


class _Summary(Panel):
    def __init__(self, report: ComparisonReport) -> None:
        super().__init__()
        self._report = report

    def body(self, width: int, height: int) -> list[Line]:
        report = self._report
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
        for measure in self._report.measures:
            if measure.a is not None or measure.b is not None:
                label, a, b = measure.shown
                parts.append([(f"{label} ", "muted"), (f"{a} → {b}", "")])
        return parts

    def _remarks(self) -> list[str]:
        report = self._report
        remarks = [gate.sentence for gate in report.gates]
        if report.mode_rows and (report.modes[0].paired.value or 0) > 0:
            mode, a, b, verdict = report.mode_rows[0]
            remark = f"Rose most: {mode}, {a} → {b}"
            if verdict:
                remark += ", beyond chance"
            remarks.append(remark)
        remarks += report.first_changes
        remarks += report.warnings
        return remarks


class _Columns(NamedTuple):
    name_width: int
    cells: int  # The attempts shown on each side.
    cell_width: int


class _Grids(Chooser[int], inherit_bindings=False):
    """A row for each task that both campaigns have. An item is the task's index."""

    BINDINGS: ClassVar[list[BindingType]] = [
        *Scroller.BINDINGS,
        key("f", "only_changed", "Show only the tasks that changed, or all", "changed"),
    ]

    def __init__(self, report: ComparisonReport) -> None:
        super().__init__()
        self._comparison = report.comparison
        self._only_changed = False
        self._changes: list[float] = np.nan_to_num(self._comparison.changes).tolist()
        by_size = sorted(range(len(self._changes)), key=lambda task: -abs(self._changes[task]))
        fell = [task for task in by_size if self._changes[task] < 0]
        rose = [task for task in by_size if self._changes[task] > 0]
        stayed = [task for task in by_size if self._changes[task] == 0]
        self._changed_tasks = fell + rose
        self._all_tasks = fell + rose + stayed
        self._longest_id = max(map(len, self._comparison.ids), default=0)
        self._digits = len(str(self._comparison.rounds))
        self._fraction_width = 2 * self._digits + 5  # With the gaps on both sides.

    def heading(self) -> Line:
        parts: list[Line] = [
            [(count(len(self.items()), "task"), "bold")],
            [(f"{len(self._comparison.moved(False))} down", "fail")],
            [(f"{len(self._comparison.moved(True))} up", "pass")],
        ]
        return joined(parts)

    def note(self) -> Line:
        return [("* beyond chance", "muted")]

    def items(self) -> Sequence[int]:
        if self._only_changed:
            return self._changed_tasks
        return self._all_tasks

    def columns(self, width: int) -> Line:
        name_width, cells, cell_width = self._fit_columns(width)
        side = cells * cell_width + self._fraction_width
        return [(f"{clip('task', name_width)} {'A':<{side}}{'B':<{side}}change", "muted")]

    def draw_item(self, item: int, width: int) -> list[Line]:
        comparison = self._comparison
        name_width, cells, cell_width = self._fit_columns(width)
        line: Line = [(clip_name(one_line(comparison.ids[item]), name_width) + " ", "")]
        for side in (comparison.a, comparison.b):
            codes = side[item].tobytes()
            for code in codes[:cells]:
                line.append((self.look.glyphs[NAMES[code]].center(cell_width), cell_style(code)))
            line += [(" ", ""), *Standing.of(codes).fraction(self._digits), ("   ", "")]
        if self._changes[item]:
            line.append(self._change(item))
        return [line]

    def open(self, item: int) -> None:
        """Do nothing: a row already shows all that the comparison knows of its task."""

    def action_only_changed(self) -> None:
        self._only_changed = not self._only_changed
        self.repaint()

    def _change(self, task: int) -> Span:
        change = self._changes[task]
        text = f"{100 * change:+4.0f}"
        colour = "pass" if change > 0 else "fail"
        if self._comparison.ids[task] in self._comparison.beyond_chance:
            return f"{text} *", f"bold {colour}"
        return text, colour

    def _fit_columns(self, width: int) -> _Columns:
        rounds = self._comparison.rounds
        name_width = clamp(self._longest_id + 1, 5, min(width // 3, 48))
        room = (width - name_width - 7) // 2 - self._fraction_width  # The change takes 7.
        cell_width = 3 if 3 * rounds <= room else 1
        return _Columns(name_width, clamp(room // cell_width, 0, rounds), cell_width)


class _SideBySide(Screen[None], inherit_bindings=False):
    AUTO_FOCUS = "_Grids"
    DEFAULT_CSS = """
    _SideBySide _Title { height: 1; }
    _SideBySide _Summary { height: 8; }
    _SideBySide _Grids { height: 1fr; }
    """

    def __init__(self, report: ComparisonReport) -> None:
        super().__init__()
        self._report = report

    def compose(self) -> ComposeResult:
        yield _Title(self._report)
        yield _Summary(self._report)
        yield _Grids(self._report)
        yield Footer()


class CompareApp(BaseApp):
    figures_explained: ClassVar[dict[str, str]] = {
        "B − A": "The difference in pass rate, from trials paired by task and round.",
        "Undecided": "The interval still allows no difference. That is not proof of none.",
        "Beyond chance": "This task's change survives a correction for looking at every task.",
    }

    def __init__(self, report: ComparisonReport) -> None:
        super().__init__()
        self._report = report

    def get_default_screen(self) -> Screen[None]:
        return _SideBySide(self._report)
