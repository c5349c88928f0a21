"""These widgets show how far an audit has come, and what it has found."""

from __future__ import annotations

from passgrid.core.analysis.reports.audit import disagreements
from passgrid.core.analysis.stats.audit import Audit
from passgrid.core.analysis.stats.intervals import Interval
from passgrid.core.base.text import one_line, short_id
from passgrid.core.base.units import how_sure, percent
from passgrid.core.records.events import Slot
from passgrid.core.records.state import State
from passgrid.tui.lines import Line, interval_bar, joined, on, spread, width_of, wrapped
from passgrid.tui.widgets.bars import BADGE
from passgrid.tui.widgets.canvas import Canvas, Panel
from passgrid.tui.widgets.cards import interval_ends

_FIRST_STEPS = (
    "Judge the trial yourself: p for a pass, f for a fail. Each label is saved at once, and "
    "narrows the corrected rate. Stop whenever you like."
)


class AuditTitle(Canvas):
    def __init__(self, state: State) -> None:
        super().__init__()
        self._state = state
        self.last: Slot | None = None  # The user labelled this trial last.

    def depends_on(self) -> object:
        return self.last

    def draw(self, width: int, height: int) -> list[Line]:
        state = self._state
        left = [*BADGE, ("audit  ", "accent"), (one_line(state.header.name), "bold")]
        if state.header.simulated:
            left.append(("  simulated", "flaky"))
        right: Line = []
        if self.last is not None:
            label = state.review(self.last).label
            right = [
                (f"  last label: {short_id(state.label(self.last), width // 4)} ", "muted"),
                (f"{self.look.glyphs[label][0]} {label} ", f"bold {label}"),
            ]
        return [on(spread(left, right, width), "surface")]


class AuditCard(Panel):
    def __init__(self, state: State, audit: Audit) -> None:
        super().__init__()
        self._state = state
        self.audit = audit

    def depends_on(self) -> object:
        return self.audit

    def heading(self) -> Line:
        audit = self.audit
        line = [(f"{audit.labelled:,} labelled", "bold"), (f" of {audit.trials:,}", "muted")]
        if len(self._state.conditions) > 1:
            name = self._state.conditions[audit.order.condition]
            line.append((f" in {one_line(name, 30)}", "accent"))
        return line

    def note(self) -> Line:
        return [(how_sure(self._state.header.confidence), "muted")]

    def body(self, width: int, height: int) -> list[Line]:
        audit = self.audit
        if not audit.labelled:  # The graded rate alone would hint at the verdict.
            return wrapped(_FIRST_STEPS, width, "muted")
        _, rate, interval = audit.corrected
        agreement = [("Agreement ", "muted"), (f"{percent(audit.agreement):>6}  ", "bold")]
        counts = zip(disagreements(audit), (audit.false_pass, audit.false_fail), strict=True)
        return [
            self._rate_line("Corrected", rate, interval, "accent", width),
            self._rate_line("As graded", audit.graded.rate, audit.graded.interval, "muted", width),
            agreement + joined([(text, "flaky" if any_ else "muted")] for text, any_ in counts),
        ]

    def _rate_line(
        self, title: str, rate: float | None, interval: Interval, colour: str, width: int
    ) -> Line:
        ends, style = interval_ends(interval)
        line = [
            (f"{title} ", "muted"),
            (f"{percent(rate):>6}  ", f"bold {colour}"),
            (ends.ljust(14), style),
            (f"{self.points(interval.half_width):<7}", "muted"),
        ]
        return line + interval_bar(rate, interval, width - width_of(line), colour)
