"""How an attempt and a task's count of attempts look, in every kind of grid."""

from __future__ import annotations

from typing import NamedTuple

from passgrid.core.reading.stats import intervals
from passgrid.core.reading.stats.intervals import Interval
from passgrid.core.vocabulary.state import (
    ERROR,
    FAIL,
    MISSING,
    PASS,
    PENDING,
    REVIVED,
    RUNNING,
    SKIPPED,
    STALLED,
)
from passgrid.tui.lines import Line

_CELL_STYLES = {
    PENDING: "faint",
    RUNNING: "running",
    REVIVED: "running",
    STALLED: "bold flaky on flaky/24",
    PASS: "pass on pass/11",
    FAIL: "bold fail on fail/24",
    ERROR: "bold error on error/24",
}


def cell_style(code: int) -> str:
    return _CELL_STYLES.get(code, "muted")


class Standing(NamedTuple):
    """How some finished attempts of one task went."""

    passes: int
    fails: int
    errors: int

    @classmethod
    def of(cls, codes: bytes) -> Standing:
        """Count the status codes, of which there is one for each attempt."""
        errors = codes.count(ERROR) + codes.count(SKIPPED) + codes.count(MISSING)
        return cls(codes.count(PASS), codes.count(FAIL), errors)

    @property
    def rate(self) -> float | None:
        verdicts = self.passes + self.fails
        if not verdicts:
            return None
        return self.passes / verdicts

    @property
    def kind(self) -> str:
        """The name of the task's colour, which is also the name of its glyph."""
        if self.passes and self.fails:
            return "flaky"
        if self.passes:
            return "pass"
        if self.fails:
            return "fail"
        return "error"

    def interval(self, alpha: float) -> Interval:
        return intervals.one_task(self.passes, self.fails, self.errors, alpha)

    def fraction(self, digits: int) -> Line:
        """Passes over verdicts, such as `3/5`, with room for `digits` on each side."""
        if self.rate is None:
            return [(" " * (2 * digits + 1), "")]
        return [
            (f"{self.passes:>{digits}}", self.kind),
            (f"/{self.passes + self.fails:<{digits}}", "muted"),
        ]
