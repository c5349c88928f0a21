"""One self-contained page. It has no script, and its policy forbids every request."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from importlib import resources
from typing import Any

import jinja2
import numpy as np

from passgrid.core.base.text import head_and_tail, printable
from passgrid.core.base.units import duration, money
from passgrid.core.reading.diagnosis.diagnoser import Diagnoser
from passgrid.core.reading.diagnosis.explanation import Explanation
from passgrid.core.reading.reports.explanation import flips_sentence, sections
from passgrid.core.reading.reports.findings import ConditionFindings, Findings
from passgrid.core.reading.reports.text import headline, rate_rows
from passgrid.core.reading.stats import intervals
from passgrid.core.reading.stats.repeats import repeat_sizes
from passgrid.core.vocabulary.events import Slot
from passgrid.core.vocabulary.state import FAIL, MISSING, NAMES, PASS
from passgrid.core.vocabulary.steps import arguments_text

MOST_DETAIL_CHARACTERS = 40_000_000
_MOST_TEXT_CHARACTERS = 6_000
_MOST_FLIPS = 500
_MOST_EXAMPLES = 5
_CHART = (440, 150)


def as_html(findings: Findings) -> str:
    def shown(value: object) -> object:
        return (
            printable(head_and_tail(value, _MOST_TEXT_CHARACTERS)) if type(value) is str else value
        )

    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, finalize=shown
    )
    environment.filters |= {"arguments": arguments_text}
    template = environment.from_string(
        resources.files(__package__).joinpath("page.html").read_text("utf-8")
    )
    diagnosis = Diagnoser(findings.trials).whole()
    explained = [Explanation(diagnosis, index) for index in range(len(findings.conditions))]
    return template.render(
        findings=findings,
        header=findings.state.header,
        headline=headline(findings),
        conditions=[
            _condition(each, index) | _why(explained[index])
            for index, each in enumerate(findings.conditions)
        ],
        trials=_trials(findings, explained),
    )


def _anchor(slot: Sequence[int]) -> str:
    return "t" + "-".join(map(str, slot))


def _points(xs: Sequence[float], ys: Sequence[float]) -> str:
    first, reach = min(xs, default=0), (max(xs, default=0) - min(xs, default=0)) or 1
    return " ".join(
        f"{(x - first) / reach * _CHART[0]:.0f},{(1 - y) * _CHART[1]:.1f}"
        for x, y in zip(xs, ys, strict=True)
    )


def _condition(found: ConditionFindings, index: int) -> dict[str, Any]:
    figures, state, counts = found.figures, found.state, found.counts
    history = [moment for moment in found.tracker.history() if moment.rate is not None]
    history = [*history[:: len(history) // 150 + 1], *history[-1:]]
    trials = [moment.trials for moment in history]
    edges = [m.interval.high for m in history] + [m.interval.low for m in reversed(history)]
    sizes = [k for k in repeat_sizes(figures.rounds) if figures.all_of(k).value is not None]
    rows = []
    for task in range(len(state.tasks)):
        passes, fails = int(counts.passes[task]), int(counts.fails[task])
        cells = [
            (NAMES[code], _anchor((index, task, at)), PASS <= code < MISSING)
            for at, code in enumerate(found.status[task].tolist())
        ]
        interval = intervals.one_task(passes, fails, int(counts.errors[task]), figures.alpha)
        rows.append((state.tasks[task].id, cells, passes, passes + fails, interval))
    flips = [
        (
            state.tasks[task].id,
            attempt + 1,
            NAMES[found.status[task, attempt]],
            _anchor((index, task, attempt)),
            state.note(
                Slot(index, task, attempt if found.status[task, attempt] == FAIL else previous)
            ).reason,
        )
        for task, attempt, previous in np.column_stack(found.flips)[:_MOST_FLIPS].tolist()
    ]
    return {
        "name": found.name,
        "rates": rate_rows(found),
        "band": _points(trials + trials[::-1], edges),
        "rate": _points(trials, [moment.rate or 0 for moment in history]),
        "trial_range": (trials[0], trials[-1]) if trials else (0, 0),
        "all_of": _points(sizes, [figures.all_of(k).value or 0 for k in sizes]),
        "any_of": _points(sizes, [figures.any_of(k).value or 0 for k in sizes]),
        "most_k": max(sizes, default=0),
        "rounds": [
            (attempt + 1, attempt in figures.round_check.odd_rounds)
            for attempt in range(len(state.plans))
        ],
        "rows": rows,
        "flips": flips,
        "flip_count": len(found.flips.task),
    }


def _why(found: Explanation) -> dict[str, Any]:
    findings = [
        (each, [(_anchor(at.slot), found.label(*at)) for at in each.trials[:_MOST_EXAMPLES]])
        for each in found.findings
    ]
    return {"findings": findings, "blame": flips_sentence(found), "sections": sections(found)}


def _trials(findings: Findings, explained: list[Explanation]) -> Iterator[dict[str, Any]]:
    """Those that did not pass come first, so that they keep their detail when room runs out."""
    state, room = findings.state, MOST_DETAIL_CHARACTERS
    suspects = {slot: found for each in explained for slot, found in each.suspects.items()}
    for wanted in ((state.status > PASS) & (state.status < MISSING), state.status == PASS):
        for slot in map(Slot._make, np.argwhere(wanted).tolist()):
            detail, task = (
                findings.trials.detail(slot) if room > 0 else None,
                state.tasks[slot.task],
            )
            texts = [
                task.input,
                *(
                    [
                        detail.answer or "",
                        detail.stdout,
                        detail.stderr,
                        *(s.text for s in detail.steps),
                    ]
                    if detail
                    else []
                ),
            ]
            cut, record = room <= 0, state.slots[slot]
            room -= sum(min(len(text), _MOST_TEXT_CHARACTERS) + 80 for text in texts)
            amounts = (
                (float(record[name]), show)
                for name, show in (("duration", duration), ("cost", money))
            )
            yield {
                "anchor": _anchor(slot),
                "task": task,
                "attempt": slot.attempt + 1,
                "outcome": NAMES[state.status_of(slot)],
                "facts": " · ".join(
                    show(value) for value, show in amounts if not math.isnan(value)
                ),
                "reason": (detail and detail.reason)
                or state.note(slot).reason
                or state.note(slot).mode,
                "detail": detail,
                "cut": cut,
                "modes": ", ".join(findings.trials.modes(slot)),
                "suspects": {each.step: each.why for each in suspects.get(slot, ())},
            }
