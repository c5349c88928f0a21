"""Small recordings of campaigns that did not run every trial."""

from msgspec.structs import replace

from passgrid.core.records.events import (
    ConditionDropped,
    RoundPlanned,
    Stopped,
    StopReason,
    StopRule,
    TrialFinished,
    Usage,
)

from support.recordings import header, trial

# Each racer has its failing tasks of 12, its cost a trial, and its rounds.
RACERS = {
    "tiny": (11, 0.001, 1),
    "provider/model-2025-01-01-preview-a-instruct": (2, 0.01, 3),
    "provider/model-2025-01-01-preview-b-instruct": (1, 0.05, 3),
    "dear-and-weak": (7, 0.08, 2),
}


def race(racers=RACERS, stop="attempts"):
    """A race of three rounds. A racer with fewer is dropped after them."""
    tasks = [f"task-{number}" for number in range(12)]
    yield header(tasks, StopRule(3, race=True, min_trials=500), racers)
    for attempt in (1, 2, 3):
        yield RoundPlanned(attempt, list(range(12)), 0, 3)
        for name, (failing, cost, rounds) in racers.items():
            for number, task in enumerate(tasks if attempt <= rounds else ()):
                letter = "F" if number < failing else "P"
                for event in trial((task, attempt, name), letter, attempt):
                    if isinstance(event, TrialFinished):
                        seconds = 1 + 100 * cost + number
                        event = replace(event, usage=Usage(cost=cost), duration=seconds)
                    yield event
        for name, (_, _, rounds) in racers.items():
            if attempt == rounds < 3:
                yield ConditionDropped(name, attempt)
    yield Stopped(StopReason(stop), t=4)


def gate(rows, baseline):
    """`--fail-if-worse`, stopped after one round. A row's further letters are reruns."""
    rule = StopRule(10, fail_if_worse=True, suspect_attempts=20, min_trials=500)
    yield header(rows, rule, baseline=baseline)
    yield RoundPlanned(1, list(range(len(rows))), 0, 10)
    for attempt in range(1, 21):
        for task, row in rows.items():
            if attempt <= len(row):
                yield from trial((task, attempt, "default"), row[attempt - 1], attempt)
    yield Stopped(StopReason.GATE, t=21)


def gate_with_a_broken_task():
    baseline = {f"steady-{number}": "P" * 10 for number in range(5)}
    baseline |= {"flaky": "PF" * 5, "unlucky": "P" * 10, "refund": "P" * 10}
    rows = dict.fromkeys(baseline, "P") | {"flaky": "F", "unlucky": "FPP", "refund": "F" * 20}
    return gate(rows, baseline)


def part_of_a_suite(tasks=3000, ran=600):
    """`--min-rate`, decided within round one. One task in four fails."""
    ids = [f"task-{number}" for number in range(tasks)]
    yield header(ids, StopRule(10, min_rate=0.5, min_trials=500))
    yield RoundPlanned(1, list(range(tasks)), 0, 10)
    for number in range(ran):
        yield from trial((ids[number], 1, "default"), "FPPP"[number % 4], number)
    yield Stopped(StopReason.GATE, t=ran)
