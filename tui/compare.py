"""Two campaigns' grids side by side, the tasks that fell most on top."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.screen import Screen

from passgrid.core.base.text import count, one_line
from passgrid.core.reading.reports.comparison import ComparisonReport
from passgrid.core.vocabulary.state import NAMES
from passgrid.tui.base_app import BaseApp
from passgrid.tui.grid.layout import CELL_STYLES, Standing
from passgrid.tui.keys import key
from passgrid.tui.lines import Line, clip, clip_name, fit, joined, on, wrapped
from passgrid.tui.widgets.bars import BADGE, Footer
from passgrid.tui.widgets.canvas import Canvas, Panel
from passgrid.tui.widgets.scroller import Chooser, Scroller

VERDICT_COLOURS = {"better": "pass", "worse": "fail", "undecided": "flaky"}


class _Title(Canvas):
    def __init__(self, contrast: ComparisonReport) -> None:
        super().__init__()
        self._names = contrast.names

    def draw(self, width: int, height: int) -> list[Line]:
        names = [clip_name(one_line(name), (width - 20) // 2).rstrip() for name in self._names]
        line = [
            *BADGE,
            ("A ", "bold accent"),
            (names[0], ""),
            ("  B ", "bold accent"),
            (names[1], ""),
        ]
        return [on(fit(line, width), "surface")]


class _Summary(Panel):
    def __init__(self, contrast: ComparisonReport) -> None:
        super().__init__()
        self._contrast = contrast

    def body(self, width: int, height: int) -> list[Line]:
        contrast = self._contrast
        known = [
            measure.shown
            for measure in contrast.measures
            if measure.a is not None or measure.b is not None
        ]
        parts: list[Line] = [[(f"{label} ", "muted"), (f"{a} → {b}", "")] for label, a, b in known]
        remarks = [
            *(gate.sentence for gate in contrast.gates),
            *(
                f"Rose most: {mode}, {a} → {b}" + ", beyond chance" * bool(clear)
                for mode, a, b, clear in contrast.mode_rows[:1]
                if (contrast.modes[0].paired.value or 0) > 0
            ),
            *contrast.harness_changes,
            *contrast.warnings,
        ]
        return [
            *wrapped(
                contrast.headline, width, f"bold {VERDICT_COLOURS[contrast.comparison.verdict]}"
            ),
            *wrapped(contrast.outlook, width),
            *([joined(parts)] if width >= 130 else [joined(parts[:2]), joined(parts[2:])]),
            *([(one_line(text, width), "muted")] for text in remarks),
        ]


class _Grids(Chooser[int], inherit_bindings=False):
    BINDINGS: ClassVar[list[BindingType]] = [
        *Scroller.BINDINGS,
        key("f", "only_changed", "Show only the tasks that changed, or all", "changed"),
    ]

    def __init__(self, contrast: ComparisonReport) -> None:
        super().__init__()
        self._found, self._only_changed = contrast.comparison, False
        changes = np.nan_to_num(self._found.changes)
        # What fell, then what rose, then the rest.
        self._order = np.lexsort(
            (-np.abs(changes), np.where(changes < 0, 0, np.where(changes > 0, 1, 2)))
        ).tolist()
        self._changed = int(np.count_nonzero(changes))

    def heading(self) -> Line:
        down, up = (len(self._found.moved(direction)) for direction in (False, True))
        return joined(
            [
                [(count(len(self.items()), "task"), "bold")],
                [(f"{down} down", "fail")],
                [(f"{up} up", "pass")],
            ]
        )

    def note(self) -> Line:
        return [("* beyond chance", "muted")]

    def items(self) -> Sequence[int]:
        return self._order[: self._changed] if self._only_changed else self._order  # type: ignore[no-any-return]

    def columns(self, width: int) -> Line:
        name, cells, size = self._shape(width)
        side = cells * size + 2 * len(str(self._found.rounds)) + 5
        return [(f"{clip('task', name)} {'A':<{side}}{'B':<{side}}change", "muted")]

    def draw_item(self, item: int, width: int) -> list[Line]:
        found, (name, cells, size) = self._found, self._shape(width)
        line: Line = [(clip_name(one_line(found.ids[item]), name) + " ", "")]
        for row in (found.a[item], found.b[item]):
            line += [
                (self.look.glyphs[NAMES[code]].center(size), CELL_STYLES.get(code, "muted"))
                for code in row[:cells].tolist()
            ]
            line += [
                (" ", ""),
                *Standing.of(row.tobytes()).fraction(len(str(found.rounds))),
                ("   ", ""),
            ]
        if change := float(np.nan_to_num(found.changes[item])):
            notable = found.ids[item] in found.beyond_chance
            line.append(
                (
                    f"{100 * change:+4.0f}" + " *" * notable,
                    "bold " * notable + ("pass" if change > 0 else "fail"),
                )
            )
        return [line]

    def open(self, item: int) -> None:
        """A row already shows all that the comparison knows of its task."""

    def action_only_changed(self) -> None:
        self._only_changed = not self._only_changed
        self.repaint()

    def _shape(self, width: int) -> tuple[int, int, int]:
        name = min(max(map(len, self._found.ids)) + 1, width // 3, 48)
        name, rounds = max(name, 5), self._found.rounds
        room = (width - name - 7) // 2 - 2 * len(str(rounds)) - 5
        size = 3 if 3 * rounds <= room else 1
        return name, max(min(rounds, room // size), 0), size


class _Both(Screen[None], inherit_bindings=False):
    AUTO_FOCUS = "_Grids"
    DEFAULT_CSS = """
    _Both _Title { height: 1; }
    _Both _Summary { height: 8; }
    _Both _Grids { height: 1fr; }
    """

    def __init__(self, contrast: ComparisonReport) -> None:
        super().__init__()
        self._contrast = contrast

    def compose(self) -> ComposeResult:
        yield from (part(self._contrast) for part in (_Title, _Summary, _Grids))
        yield Footer()


class CompareApp(BaseApp):
    figures_explained: ClassVar[dict[str, str]] = {
        "B − A": "The difference in pass rate, from trials paired by task and round.",
        "Undecided": "The interval still allows no difference. That is not proof of none.",
        "Beyond chance": "This task's change survives a correction for looking at every task.",
    }

    def __init__(self, contrast: ComparisonReport) -> None:
        super().__init__()
        self._contrast = contrast

    def get_default_screen(self) -> Screen[None]:
        return _Both(self._contrast)
