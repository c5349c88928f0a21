"""This module judges a test's attempts as they come, and words the result."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any

from passgrid.core.analysis.stats import gates
from passgrid.core.analysis.stats.figures import Tracker
from passgrid.core.analysis.stats.methods import method_for
from passgrid.core.base.text import count, one_line, table_lines
from passgrid.core.base.units import percent
from passgrid.core.records import events
from passgrid.core.records.events import Outcome, StopRule
from passgrid.core.records.state import State

_TASK = events.Task("test")
_CONFIDENCE = 0.95
_MOST_ERRORS_IN_A_ROW = 3


class RateSoFar:
    """One test's attempts so far are judged as a campaign of one task would be."""

    def __init__(self, rule: StopRule) -> None:
        self.outcomes: list[Outcome] = []
        self.cut_short_by = ""  # This ended the attempts before their rule did.
        self._rule = rule
        conditions = [events.DEFAULT_CONDITION]
        header = events.Header(events.FORMAT, "", "", "", [_TASK], conditions, rule, 0, _CONFIDENCE)
        self._tracker = Tracker(State(header))
        self._tracker.state.method = method_for(rule, None, tasks=1)

    def add(self, outcome: Outcome) -> None:
        self.outcomes.append(outcome)
        attempt = len(self.outcomes)
        result = events.TrialFinished(_TASK.id, attempt, events.DEFAULT_CONDITION, outcome)
        self._tracker.state.apply(result)

    @property
    def needs_more(self) -> bool:
        latest = self.outcomes[-_MOST_ERRORS_IN_A_ROW:]
        is_broken = latest.count(Outcome.ERROR) == _MOST_ERRORS_IN_A_ROW
        if is_broken or self.cut_short_by or len(self.outcomes) == self._rule.attempts:
            return False
        return self._tracker.figures().stop_reason(self._rule) is None

    def _advice(self) -> str:
        if self._rule.min_rate == 1:
            return " No number of attempts shows 100%; without min_rate, every attempt must pass."
        return f" Give it more than {count(self._rule.attempts, 'attempt')}."

    def summary(self) -> dict[str, Any]:
        """Return the result as plain data, which xdist can send."""
        figures = self._tracker.figures()
        counts = Counter(self.outcomes)
        verdicts = counts[Outcome.PASS] + counts[Outcome.FAIL]
        passed = counts[Outcome.PASS] == len(self.outcomes)
        remark = ""
        for gate in gates.judge(self._rule, self._tracker.state, lambda _: figures):
            passed = gate.verdict == "pass"
            remark = gate.sentence
            if gate.verdict == "undecided" and len(self.outcomes) == self._rule.attempts:
                remark += self._advice()
        if self.cut_short_by:
            passed = False
            remark = f"{self.cut_short_by} ended it. {remark}"
        if counts[Outcome.ERROR]:
            remark = f"{count(counts[Outcome.ERROR], 'error')}. {remark}".strip()
        return {
            "passed": passed,
            "stopped_early": len(self.outcomes) < self._rule.attempts,
            "score": f"{counts[Outcome.PASS]}/{verdicts}",
            "rate": figures.headline,
            "interval": f"{percent(figures.interval.low)} to {percent(figures.interval.high)}",
            "remark": remark,
        }


def in_words(summary: Mapping[str, Any]) -> str:
    return "{score} attempts passed: {rate} ({interval}). {remark}".format(**summary).strip()


def table_of(summaries: Mapping[str, Mapping[str, Any]]) -> list[tuple[str, bool]]:
    """Return each line of the summary table, and whether it is free of bad news."""
    if not summaries:
        return []
    rows = [["Test", "Passed", "Rate", f"{_CONFIDENCE:.0%} interval", ""]]
    passed = [True]
    for name, summary in sorted(summaries.items()):
        cells = [summary[key] for key in ("score", "rate", "interval", "remark")]
        rows.append([one_line(name), *cells])
        passed.append(summary["passed"])
    return list(zip(table_lines(rows), passed, strict=True))
