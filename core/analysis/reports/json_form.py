"""Build a campaign's JSON report. Its keys are a contract: add to them, and never change them."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from passgrid.core.analysis.reports import audit
from passgrid.core.analysis.reports.baseline import BaselineFindings
from passgrid.core.analysis.reports.condition_findings import ConditionFindings, QuarantinedTask
from passgrid.core.analysis.reports.findings import Findings
from passgrid.core.analysis.stats import intervals
from passgrid.core.analysis.stats.comparison import Comparison
from passgrid.core.analysis.stats.intervals import Interval
from passgrid.core.analysis.stats.methods import family_of
from passgrid.core.analysis.stats.race import Standing
from passgrid.core.analysis.stats.repeats import Repeat, repeat_sizes
from passgrid.core.analysis.stats.tasks import letters
from passgrid.core.records.fingerprint import SANDBOX
from passgrid.core.records.revision import Revision
from passgrid.core.records.state import ERROR, NAMES, TrialRecord

SCHEMA = 1


def estimate_dict(value: float | None, interval: Interval) -> dict[str, Any]:
    return {"value": value, "low": interval.low, "high": interval.high}


def absolute_path(path: Path | None) -> str | None:
    return None if path is None else str(path.absolute())


def as_dict(findings: Findings) -> dict[str, Any]:
    state = findings.state
    header = state.header
    stop_reason = state.stop.reason if state.stop else None
    seed = header.seed if state.origin.has_seed else None
    seconds = state.clock if state.origin.has_clock else None
    saved = findings.saved._asdict() if findings.saved else None
    report = {
        "schema": SCHEMA,
        "recording": absolute_path(findings.recording),
        "name": header.name,
        **asdict(Revision.of(header)),
        "simulated": header.simulated,
        "stop_reason": stop_reason,
        "stop_message": findings.why_it_stopped(),
        "interrupted": state.stop is not None and state.stop.interrupted,
        "confidence": header.confidence,
        "interval": family_of(state.method),
        "seed": seed,
        "sandbox": state.fingerprint.facts.get(SANDBOX, "none" if state.origin.has_seed else None),
        "subset_of": header.suite_size,
        "quarantined": state.quarantined_ids,
        "seconds": seconds,
        "cost": state.cost,
        "tokens": state.tokens,
        "judge_cost": None if state.has_an_unpriced_judge else state.judge_usage.cost,
        "judge_tokens": state.judge_usage.tokens,
        "user_cost": state.user_usage.cost,
        "user_tokens": state.user_usage.tokens,
        "gates": [gate._asdict() for gate in findings.gates],
        "comparisons": [
            {"name": versus.name, "against": versus.against, **difference_dict(versus.comparison)}
            for versus in findings.comparisons
        ],
        "baseline": findings.baseline and _baseline(findings.baseline),
        "best": None,
        "saved": saved,
        "ended_by_hand": state.ended_by_hand._asdict(),
        "warnings": findings.warnings,
        **_figures(findings.first),
        "overruled": len(state.overruled),  # This counts all conditions.
        "reviews": [_review(trial) for trial in findings.reviewed.values()],
    }
    if len(findings.conditions) > 1:
        board = findings.leaderboard
        standings = {
            standing.condition: _standing(rank, standing, findings)
            for rank, standing in enumerate(board.standings, 1)
        }
        report["conditions"] = [
            {"name": condition.name, **_figures(condition), **standings[condition.index]}
            for condition in findings.conditions
        ]
        report["best"] = board.best and board.best.name
    return report


def _standing(rank: int, standing: Standing, findings: Findings) -> dict[str, Any]:
    return {
        "rank": rank,
        **standing.spending._asdict(),
        "efficient": standing.is_efficient,
        "beaten_by": standing.defeat and findings.state.conditions[standing.defeat.by],
        "dropped_after": standing.dropped and standing.dropped.after,
    }


def _baseline(baseline: BaselineFindings) -> dict[str, Any]:
    return {
        "pass_rate": baseline.rate,
        "tasks": baseline.tasks,
        "rounds": baseline.rounds,
        "fallen": [task._asdict() for task in baseline.fallen],
    }


def difference_dict(comparison: Comparison) -> dict[str, Any]:
    return {
        "verdict": comparison.verdict,
        "difference": estimate_dict(comparison.value, comparison.interval),
        "tasks": len(comparison.ids),
        "rounds": comparison.rounds,
        "more_rounds": comparison.more_rounds(),
        "regressed": comparison.moved(up=False),
        "improved": comparison.moved(up=True),
        "beyond_chance": comparison.beyond_chance,
        "unmatched": comparison.unmatched,
    }


def _review(trial: TrialRecord) -> dict[str, Any]:
    return {
        "task": trial.task,
        "attempt": trial.attempt,
        "condition": trial.condition,
        "outcome": trial.outcome,
        "graded": trial.graded,
        "label": trial.label,
        "notes": list(trial.notes),
    }


def _figures(condition: ConditionFindings) -> dict[str, Any]:
    figures = condition.figures
    counts = condition.counts
    tasks = condition.state.tasks
    sizes = repeat_sizes(figures.rounds)
    similar_tasks = figures.similar_tasks._asdict() if figures.similar_tasks else None
    return {
        "tasks": len(tasks),
        "rounds": figures.rounds,
        "trials": {
            "passed": int(counts.passes.sum()),
            "failed": int(counts.fails.sum()),
            "errors": condition.errors,
            "retried": condition.retried,
            "skipped": int(counts.skips.sum()) + condition.state.header.skipped,
            "unfinished": condition.unfinished,
            "stalled": len(condition.stalled),
            "counted": figures.trials,
            "reruns": condition.reruns,
        },
        "pass_rate": {
            **estimate_dict(figures.rate, figures.interval),
            "errors_as_failures": condition.tracker.errors_as_failures(),
            "errors_as_passes": figures.ends.high if figures.trials else None,
        },
        **_as_graded(condition),
        **({"audit": audit.as_dict(condition.audit)} if condition.audit else {}),
        **_groups(condition),
        "similar_tasks": similar_tasks,
        "pass_all": {str(k): _repeat(figures.all_of(k)) for k in sizes},
        "pass_any": {str(k): _repeat(figures.any_of(k)) for k in sizes},
        "bad_rounds": [attempt + 1 for attempt in figures.round_check.odd_rounds],
        "excess_variance": figures.round_check.excess_variance,
        "flaky": [tasks[task].id for task in counts.flaky.nonzero()[0]],
        "flips": _flips(condition),
        "error_reasons": [
            {"reason": reason.text, "trials": reason.times}
            for reason in condition.reasons(ERROR, 10)
        ],
        "per_task": [_task(condition, task) for task in condition.listed_tasks]
        + [_quarantined_task(task, figures.alpha) for task in condition.quarantined],
    }


def _as_graded(condition: ConditionFindings) -> dict[str, Any]:
    if not condition.state.overruled:
        return {"overruled": 0}
    graded = condition.as_graded
    return {
        "overruled": condition.overruled,
        "pass_rate_as_graded": estimate_dict(graded.rate, graded.interval),
    }


def _groups(condition: ConditionFindings) -> dict[str, Any]:
    if not condition.groups:
        return {}
    groups = [
        {"name": name, "tasks": tasks, "pass_rate": estimate_dict(figures.rate, figures.interval)}
        for name, tasks, figures in condition.groups
    ]
    return {"groups": groups}


def _repeat(repeat: Repeat) -> dict[str, Any]:
    return {**estimate_dict(repeat.value, repeat.interval), "tasks": repeat.tasks}


def _flips(condition: ConditionFindings) -> list[dict[str, Any]]:
    tasks = condition.flips.task.tolist()
    attempts = condition.flips.attempt.tolist()
    codes = condition.status[condition.flips.task, condition.flips.attempt].tolist()
    return [
        {"task": condition.state.tasks[task].id, "attempt": attempt + 1, "to": NAMES[code]}
        for task, attempt, code in zip(tasks, attempts, codes, strict=True)
    ]


def _task(condition: ConditionFindings, task: int) -> dict[str, Any]:
    figures = condition.figures
    passes = int(figures.passes[task])
    fails = int(figures.fails[task])
    errors = int(figures.errors[task])
    state = condition.state
    if state.tasks[task].id in state.extended or condition.reruns:
        counts = condition.counts  # Its further attempts are in no whole round.
        passes, fails = int(counts.passes[task]), int(counts.fails[task])
        errors = int(counts.attempts[task]) - passes - fails
    return {
        "id": condition.state.tasks[task].id,
        "outcomes": letters(condition.status[task]),
        **_rate_of_a_task(passes, fails, errors, figures.alpha),
    }


def _quarantined_task(task: QuarantinedTask, alpha: float) -> dict[str, Any]:
    estimate = _rate_of_a_task(*task.tally, alpha)
    return {"id": task.id, "outcomes": task.outcomes, **estimate, "quarantined": True}


def _rate_of_a_task(passes: int, fails: int, errors: int, alpha: float) -> dict[str, Any]:
    interval = intervals.one_task(passes, fails, errors, alpha)
    return estimate_dict(intervals.observed_rate(passes, fails), interval)
