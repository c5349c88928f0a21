"""Two campaigns side by side, in text, JSON and Markdown."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import aligned, count, listing, one_line, printable
from passgrid.core.base.units import duration, money, percent
from passgrid.core.input import fingerprint
from passgrid.core.input.settings.schema import MEASURED_KEYS, flattened
from passgrid.core.reading.diagnosis.mode_changes import ModeChange
from passgrid.core.reading.reports.findings import Findings
from passgrid.core.reading.reports.json_form import SCHEMA, difference_dict
from passgrid.core.reading.reports.markdown import code, markdown_table
from passgrid.core.reading.reports.text import wrapped
from passgrid.core.reading.stats.comparison import Comparison, Side
from passgrid.core.reading.stats.decisions import Versus, comparison_gates
from passgrid.core.reading.stats.figures import tally
from passgrid.core.reading.stats.gates import Gate
from passgrid.core.reading.stats.repeats import Repeats
from passgrid.core.reading.stats.tasks import mean_of
from passgrid.core.vocabulary.events import StopRule
from passgrid.core.vocabulary.state import State

_HEADLINES = {
    "better": "B is better than A",
    "worse": "B is worse than A",
    "undecided": "Undecided",
}
_MOST_TASKS = 8


class Measure(NamedTuple):
    key: str
    label: str
    a: float | None
    b: float | None

    @property
    def shown(self) -> list[str]:
        show = {"cost": money, "seconds": duration}.get(self.key, percent)
        return [
            self.label,
            *("unknown" if value is None else show(value) for value in (self.a, self.b)),
        ]


@dataclass(frozen=True)
class ComparisonReport:
    a: Findings
    b: Findings
    names: tuple[str, str]
    rule: StopRule
    alpha: float
    modes: Sequence[ModeChange] = ()

    @cached_property
    def comparison(self) -> Comparison:
        sides = Side.of(self.a.state), Side.of(self.b.state)
        found = Comparison.of(*sides, self.alpha)
        if not found.ids:
            raise PassgridError(
                f"they share no task: A has {listing(sides[0].ids, 3)}, "
                f"and B has {listing(sides[1].ids, 3)}",
                "Tasks are paired by id, so give them the same ids.",
            )
        return found

    @cached_property
    def gates(self) -> list[Gate]:
        return comparison_gates(self.rule, Versus("B", "A", 0, self.comparison))

    @property
    def headline(self) -> str:
        summary = Versus("B", "A", 0, self.comparison).summary.rpartition(",")[0]
        sure = f"{100 * (1 - self.alpha):g}% sure"
        return f"{_HEADLINES[self.comparison.verdict]}: B − A is {summary}, {sure}."

    @property
    def outlook(self) -> str:
        found = self.comparison
        paired = f"{count(len(found.ids), 'task')} × {count(found.rounds, 'round')} paired."
        if found.verdict != "undecided":
            return paired
        if (more := found.more_rounds()) is None:
            return f"{paired} So far there is no gap for more rounds to confirm."
        return (
            f"{paired} If the gap holds, about {count(more, 'more round')} of both would settle it."
        )

    @cached_property
    def measures(self) -> list[Measure]:
        found, k = self.comparison, self.comparison.rounds
        measures = [Measure("pass_rate", "Pass rate", *found.rates())]
        if k > 1:
            counts = map(tally, (found.a, found.b))
            repeats = (Repeats(p, f, e, self.alpha).all_of(k).value for p, f, e in counts)
            measures.append(Measure("pass_all", f"All of {k}", *repeats))
        for key, label, field in (
            ("cost", "Cost a trial", "cost"),
            ("seconds", "Time a trial", "duration"),
        ):
            measures.append(
                Measure(
                    key, label, *(_mean(side.state, found.ids, field) for side in (self.a, self.b))
                )
            )
        return measures

    @cached_property
    def harness_changes(self) -> list[str]:
        """Only passgrid's own recordings carry a fingerprint."""
        states = self.a.state, self.b.state
        own = not any(state.origin.is_import for state in states)
        changes = fingerprint.differences(*(_harness(state, own) for state in states))
        before = {task.id: task for task in states[0].tasks}
        edited = [task.id for task in states[1].tasks if own and before.get(task.id, task) != task]
        return changes + [f"tasks edited: {listing(edited, 4)}"] * bool(edited)

    @cached_property
    def warnings(self) -> list[str]:
        found = [
            f"{label}: {text}"
            for label, side in zip("AB", (self.a, self.b), strict=True)
            for text in side.warnings
        ]
        for label, side in zip("AB", (self.a, self.b), strict=True):
            if side.first.figures.rounds > self.comparison.rounds:
                found.append(f"{label}: rounds after {self.comparison.rounds} have no partner.")
            if len(side.state.conditions) > 1:
                found.append(f"{label}: its first condition is used; SOURCE#name picks another.")
        doubt = self.comparison.doubt
        return [text for text in found if "cannot show flakiness" not in text] + [
            f"Take care: {doubt}."
        ] * bool(doubt)

    @property
    def mode_rows(self) -> list[list[str]]:
        """One mode alone is only the pass rate upside down."""
        return [
            [
                one_line(each.mode, 40),
                *map(percent, each.paired.rates()),
                "" if each.verdict == "undecided" else f"{each.verdict} beyond chance",
            ]
            for each in (self.modes[:_MOST_TASKS] if len(self.modes) > 1 else ())
        ]

    def task_rows(self, up: bool, most: int) -> list[list[str]]:
        found = self.comparison
        rows = {name: row for row, name in enumerate(found.ids)}
        names = sorted(found.moved(up), key=lambda name: name not in found.beyond_chance)[:most]

        def fraction(grid: np.ndarray, name: str) -> str:
            passes, fails, _ = tally(grid[rows[name]])
            return f"{passes}/{passes + fails}"

        return [
            [
                one_line(name, 50),
                f"{fraction(found.a, name)} → {fraction(found.b, name)}",
                "beyond chance" * (name in found.beyond_chance),
            ]
            for name in names
        ]


def _mean(state: State, ids: list[str], field: str) -> float | None:
    return mean_of(state, field, [state.find_task(name) or 0 for name in ids])


def _harness(state: State, own: bool) -> dict[str, Any]:
    if not own:
        return {"agent": state.header.agent or "unknown"}
    measured = {key: state.settings.get(key) for key in MEASURED_KEYS if key != "conditions"}
    varied = state.settings.get("conditions", {}).get(state.conditions[0], {})
    return flattened(measured) | flattened(varied) | state.fingerprint


def as_dict(contrast: ComparisonReport) -> dict[str, Any]:
    return {
        "schema": SCHEMA,
        "a": contrast.names[0],
        "b": contrast.names[1],
        **difference_dict(contrast.comparison),
        **{measure.key: {"a": measure.a, "b": measure.b} for measure in contrast.measures},
        "modes": [
            {
                "mode": each.mode,
                **dict(zip("ab", each.paired.rates(), strict=True)),
                "difference": {"value": each.paired.value, **each.paired.interval._asdict()},
                "verdict": each.verdict,
            }
            for each in contrast.modes
        ],
        "harness_changes": contrast.harness_changes,
        "gates": [gate._asdict() for gate in contrast.gates],
        "warnings": contrast.warnings,
    }


def _moved(contrast: ComparisonReport, most: int) -> Iterator[tuple[str, list[list[str]], int]]:
    for title, up in (("Down", False), ("Up", True)):
        if total := len(contrast.comparison.moved(up)):
            yield (
                f"{title}: {count(total, 'task')}",
                contrast.task_rows(up, most),
                max(total - most, 0),
            )


def _chance_remark(found: Comparison) -> str:
    if found.beyond_chance or not (found.moved(True) or found.moved(False)):
        return ""
    return "No one task changed by more than chance could explain."


def as_text(contrast: ComparisonReport, width: int = 100) -> str:
    found = contrast.comparison
    lines = [f"{label}  {one_line(name)}" for label, name in zip("AB", contrast.names, strict=True)]
    lines += ["", *wrapped(contrast.headline, width), *wrapped(contrast.outlook, width), ""]
    lines += [
        f"  {line}" for line in aligned([["", "A", "B"], *(m.shown for m in contrast.measures)], 3)
    ]
    if rows := contrast.mode_rows:
        lines += [
            "",
            *(f"  {line}" for line in aligned([["Failure mode", "A", "B", ""], *rows], 3)),
        ]
    for title, rows, left in _moved(contrast, _MOST_TASKS):
        lines += [
            "",
            title,
            *(f"  {line}" for line in aligned(rows)),
            *[f"  and {left:,} more"] * bool(left),
        ]
    closing = [
        _chance_remark(found),
        f"Unmatched: {listing(found.unmatched)}" * bool(found.unmatched),
    ]
    closing += [f"Differs: {change}" for change in contrast.harness_changes]
    closing += [
        *(f"Note: {text}" for text in contrast.warnings),
        *(gate.sentence for gate in contrast.gates),
    ]
    lines += ["", *(line for text in closing for line in wrapped(text, width))]
    return printable("\n".join(line.rstrip() for line in lines).rstrip())


def as_markdown(contrast: ComparisonReport) -> str:
    found, (a, b) = contrast.comparison, map(code, contrast.names)
    lines = [
        f"### {contrast.headline}",
        "",
        f"{contrast.outlook} {_chance_remark(found)}".strip(),
        "",
    ]
    lines += markdown_table(
        ["", f"A {a}", f"B {b}"], [measure.shown for measure in contrast.measures]
    )
    if rows := [[code(mode), *rest] for mode, *rest in contrast.mode_rows]:
        lines += markdown_table(["Failure mode", "A", "B", ""], rows)
    lines += [f"- **Gate {gate.verdict}**: {gate.reason}" for gate in contrast.gates]
    lines += [f"- Unmatched: {code(listing(found.unmatched), 600)}"] * bool(found.unmatched)
    lines += [f"- Differs: {code(change, 300)}" for change in contrast.harness_changes[:20]]
    lines += [*(f"- Note: {code(text, 600)}" for text in contrast.warnings[:10]), ""]
    for title, rows, left in _moved(contrast, 40):
        lines += [f"<details><summary>{title}</summary>", ""]
        lines += markdown_table(
            ["Task", "A → B", ""], [[code(name), *rest] for name, *rest in rows]
        )
        lines += [*[f"and {left:,} more", ""] * bool(left), "</details>", ""]
    return "\n".join(lines).rstrip()
