"""The JSON report. Its keys are a contract: add to them, never change them."""

from __future__ import annotations

from typing import Any

from passgrid.core.reading.reports.findings import ConditionFindings, Findings
from passgrid.core.reading.stats import intervals
from passgrid.core.reading.stats.comparison import Comparison
from passgrid.core.reading.stats.repeats import Repeat, repeat_sizes
from passgrid.core.reading.stats.tasks import letters
from passgrid.core.vocabulary.state import ERROR, PASS

SCHEMA = 1


def as_dict(findings: Findings) -> dict[str, Any]:
    state, header = findings.state, findings.state.header
    report = {
        "schema": SCHEMA,
        "recording": None if findings.recording is None else str(findings.recording.absolute()),
        "name": header.name,
        "simulated": header.simulated,
        "stop_reason": state.stop.reason if state.stop else None,
        "stop_message": findings.why_it_stopped(),
        "interrupted": bool(state.stop and state.stop.interrupted),
        "confidence": header.confidence,
        "seed": header.seed if state.origin.has_seed else None,
        "subset_of": header.suite_size,
        "seconds": state.clock if state.origin.has_clock else None,
        "cost": state.cost,
        "tokens": state.tokens,
        "gates": [gate._asdict() for gate in findings.gates],
        "comparisons": [
            {"name": each.name, "against": each.against, **difference_dict(each.comparison)}
            for each in findings.comparisons
        ],
        "saved": findings.saved and dict(zip(("trials", "cost"), findings.saved, strict=True)),
        "warnings": findings.warnings,
        **_figures(findings.first),
    }
    if len(findings.conditions) > 1:
        report["conditions"] = [
            {"name": each.name, **_figures(each)} for each in findings.conditions
        ]
    return report


def difference_dict(found: Comparison) -> dict[str, Any]:
    return {
        "verdict": found.verdict,
        "difference": {"value": found.value, **found.interval._asdict()},
        "tasks": len(found.ids),
        "rounds": found.rounds,
        "more_rounds": found.more_rounds(),
        "regressed": found.moved(up=False),
        "improved": found.moved(up=True),
        "beyond_chance": found.beyond_chance,
        "unmatched": found.unmatched,
    }


def _figures(found: ConditionFindings) -> dict[str, Any]:
    figures, counts, tasks = found.figures, found.counts, found.state.tasks
    similar, flips, sizes = figures.similar_tasks, found.flips, repeat_sizes(figures.rounds)
    to_pass = found.status[flips.task, flips.attempt] == PASS
    return {
        "tasks": len(tasks),
        "rounds": figures.rounds,
        "trials": {
            "passed": int(counts.passes.sum()),
            "failed": int(counts.fails.sum()),
            "errors": found.errors,
            "retried": found.retried,
            "skipped": int(counts.skips.sum()) + found.state.header.skipped,
            "unfinished": found.unfinished,
            "counted": figures.trials,
        },
        "pass_rate": {
            "value": figures.rate,
            **figures.interval._asdict(),
            "errors_as_failures": found.tracker.errors_as_failures(),
        },
        "similar_tasks": similar._asdict() if similar else None,
        "pass_all": {str(k): _repeat(figures.all_of(k)) for k in sizes},
        "pass_any": {str(k): _repeat(figures.any_of(k)) for k in sizes},
        "bad_rounds": [attempt + 1 for attempt in figures.round_check.odd_rounds],
        "excess_variance": figures.round_check.excess_variance,
        "flaky": [tasks[index].id for index in counts.flaky.nonzero()[0]],
        "flips": [
            {"task": tasks[task].id, "attempt": attempt + 1, "to": "pass" if passed else "fail"}
            for task, attempt, passed in zip(
                flips.task.tolist(), flips.attempt.tolist(), to_pass.tolist(), strict=True
            )
        ],
        "error_reasons": [{"reason": why, "trials": n} for n, why in found.reasons(ERROR, 10)],
        "per_task": [_task(found, index) for index in range(len(tasks))],
    }


def _repeat(repeat: Repeat) -> dict[str, Any]:
    return {"value": repeat.value, **repeat.interval._asdict(), "tasks": repeat.tasks}


def _task(found: ConditionFindings, index: int) -> dict[str, Any]:
    figures = found.figures
    passes, fails = int(figures.passes[index]), int(figures.fails[index])
    interval = intervals.one_task(passes, fails, int(figures.errors[index]), figures.alpha)
    return {
        "id": found.state.tasks[index].id,
        "outcomes": letters(found.status[index]),
        "value": passes / (passes + fails) if passes + fails else None,
        **interval._asdict(),
    }
