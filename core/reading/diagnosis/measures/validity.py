"""Whether the tests, not the agent, are at fault."""

from __future__ import annotations

from collections import Counter

from passgrid.core.base.text import count, listing
from passgrid.core.reading.diagnosis.measures.base import (
    Finding,
    Measure,
    Pointer,
    Subject,
    out_of,
    pointers,
    share,
)
from passgrid.core.vocabulary.events import Outcome

_FEWEST_TRIES = 3


def hopeless(subject: Subject) -> list[int]:
    """The tasks that fail every time, in a campaign where others pass."""
    failures = Counter(facts.slot.task for facts in subject.failing)
    if len(subject.failing) == len(subject.trials):
        return []
    return [t for t, n in failures.items() if n == len(subject.tasks[t].trials) >= _FEWEST_TRIES]


def validity(subject: Subject) -> Measure:
    never = [
        task for task, found in subject.tasks.items() if not any(f.passed for f in found.trials)
    ]
    flipped = [facts for facts, differs in subject.regraded if differs]
    probed = subject.checks.empty or {}
    lenient = [task for task, outcome in probed.items() if outcome is Outcome.PASS]
    graded = sum(outcome is not Outcome.ERROR for outcome in probed.values())
    sentences = [
        f"Graded again, {out_of(len(flipped), len(subject.regraded))} verdicts changed."
        if subject.regraded
        else "--regrade tries the grader on the same answers again.",
        f"An empty answer passes {len(lenient):,} of {count(graded, 'task')}."
        if graded
        else "--probe-empty tries it on empty ones.",
        f"Tasks with no passing trial: {len(never):,} of {len(subject.tasks):,}.",
    ]
    regrade = {"trials": len(subject.regraded), "changed": len(flipped)}
    data = {
        "regrade": regrade | {"value": share(len(flipped), len(subject.regraded))}
        if subject.regraded
        else None,
        "empty_passes": [subject.name(task) for task in lenient] if graded else None,
        "never_passed": [subject.name(task) for task in never],
    }
    measure = Measure("validity", "Test validity", " ".join(sentences), data)
    measure.table = [
        ["Task", "Doubt"],
        *([subject.name(task), "an empty answer passes"] for task in lenient),
        *(
            [subject.name(f.slot.task), f"#{f.slot.attempt + 1} changed its verdict"]
            for f in flipped
        ),
        *([subject.name(task), "no trial passed"] for task in never),
    ]
    if flipped:
        lost = sum(not facts.passed for facts in flipped)
        text = "The grader disagrees with itself, so some flips are not the agent's."
        measure.findings.append(Finding(text, sentences[0], pointers(flipped), lost, True))
    if lenient:
        named = f"{listing(map(subject.name, lenient), 5)}: a pass there says nothing of the agent."
        where = [
            Pointer(f.slot)
            for t in lenient
            if t in subject.tasks
            for f in subject.tasks[t].trials[:1]
        ]
        measure.findings.append(Finding(sentences[1], named, where, 0, True))
    if tried := hopeless(subject):
        failures = sum(len(subject.tasks[task].trials) for task in tried)
        tasks = count(len(tried), "task")
        text = f"{count(failures, 'failure')} came from {tasks} that no trial passed."
        advice = "Either they are beyond the agent, or their expected answers are wrong."
        where = [Pointer(subject.tasks[task].trials[0].slot) for task in tried]
        measure.findings.append(Finding(text, advice, where, failures))
    return measure
