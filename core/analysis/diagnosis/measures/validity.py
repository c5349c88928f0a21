"""Measure whether the tests, and not the agent, are at fault."""

from __future__ import annotations

from passgrid.core.analysis.diagnosis.features import TrialFeatures
from passgrid.core.analysis.diagnosis.measures.base import (
    Finding,
    Measure,
    Pointer,
    Subject,
    count_failures,
    out_of,
    pointers,
)
from passgrid.core.base.text import count, listing
from passgrid.core.records.events import Outcome

_FEWEST_TRIES = 3


def validity(subject: Subject) -> Measure:
    """Look for signs of a bad test: an unsteady or lenient grader, or a task never passed."""
    measure = Measure("validity", "Test validity", summary="")
    overturned = [regrade.features for regrade in subject.regrades if regrade.differs]
    empty_outcomes = subject.probes.empty or {}
    graded_empty = sum(outcome is not Outcome.ERROR for outcome in empty_outcomes.values())
    lenient = [task for task, outcome in empty_outcomes.items() if outcome is Outcome.PASS]
    never_passed = [task for task, analysis in subject.analyses.items() if not analysis.passes]
    measure.data = {
        "regrade": None,
        "empty_passes": None,
        "never_passed": [subject.task_id(task) for task in never_passed],
    }

    on_regrades = "--regrade tries the grader on the same answers again."
    if regraded := len(subject.regrades):
        on_regrades = f"Graded again, {out_of(len(overturned), regraded)} verdicts changed."
        measure.data["regrade"] = {
            "trials": regraded,
            "changed": len(overturned),
            "value": len(overturned) / regraded,
        }
    on_empty_answers = "--probe-empty tries it on empty ones."
    if graded_empty:
        tasks = count(graded_empty, "task")
        on_empty_answers = f"An empty answer passes {len(lenient):,} of {tasks}."
        measure.data["empty_passes"] = [subject.task_id(task) for task in lenient]
    on_tasks = f"Tasks with no passing trial: {len(never_passed):,} of {len(subject.analyses):,}."
    measure.summary = f"{on_regrades} {on_empty_answers} {on_tasks}"

    measure.table = [["Task", "Doubt"]]
    for task in lenient:
        measure.table.append([subject.task_id(task), "an empty answer passes"])
    for features in overturned:
        doubt = f"#{features.slot.attempt + 1} changed its verdict"
        measure.table.append([subject.task_id(features.slot.task), doubt])
    for task in never_passed:
        measure.table.append([subject.task_id(task), "no trial passed"])

    if overturned:
        measure.findings.append(_unsteady_grader_finding(overturned, evidence=on_regrades))
    if lenient:
        measure.findings.append(_lenient_grader_finding(subject, lenient, text=on_empty_answers))
    if hopeless := hopeless_tasks(subject):
        measure.findings.append(_hopeless_tasks_finding(subject, hopeless))
    return measure


def hopeless_tasks(subject: Subject) -> list[int]:
    """Return the tasks that failed every one of several tries, in a campaign where others pass."""
    if len(subject.failing) == len(subject.trials):
        return []
    return [
        task
        for task, analysis in subject.analyses.items()
        if len(analysis.trials) >= _FEWEST_TRIES and not analysis.passes
    ]


def _unsteady_grader_finding(overturned: list[TrialFeatures], evidence: str) -> Finding:
    return Finding(
        text="The grader disagrees with itself, so some flips are not the agent's.",
        evidence=evidence,
        trials=pointers(overturned),
        failures=count_failures(overturned),
        urgent=True,
    )


def _lenient_grader_finding(subject: Subject, tasks: list[int], text: str) -> Finding:
    names = listing([subject.task_id(task) for task in tasks], 5)
    evidence = f"{names}: a pass there says nothing of the agent."
    return Finding(text, evidence, _first_trials(subject, tasks), urgent=True)


def _hopeless_tasks_finding(subject: Subject, tasks: list[int]) -> Finding:
    failures = sum(len(subject.analyses[task].trials) for task in tasks)
    how_many = count(len(tasks), "task")
    return Finding(
        text=f"{count(failures, 'failure')} came from {how_many} that no trial passed.",
        evidence="Either they are beyond the agent, or their expected answers are wrong.",
        trials=_first_trials(subject, tasks),
        failures=failures,
    )


def _first_trials(subject: Subject, tasks: list[int]) -> list[Pointer]:
    return pointers(subject.analyses[task].trials[0] for task in tasks if task in subject.analyses)
