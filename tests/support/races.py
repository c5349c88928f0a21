"""Recordings of a support agent's race and of its gate, from the real engine on a simulated clock."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from msgspec.structs import replace

from passgrid.core.records.events import Task, Usage

from support.recordings import record
from support.simulation import gated, raced

KINDS = ["refund-outside-window", "refund-inside-window", "cancel-after-shipping", "change-address"]
# Each condition has its name, its rate, and a trial's price and seconds.
FIELD = [
    ("small-current", 0.55, 0.002, 2),
    ("large-step-by-step", 0.92, 0.04, 14),
    ("mid-step-by-step", 0.9, 0.008, 8),
    ("mid-current", 0.72, 0.006, 5),
    ("large-current", 0.8, 0.03, 9),
    *[
        (f"acme/frontier-{word}-2026-08-instruct", 0.5 + number / 10, 0.011 * (1 + number), 6)
        for number, word in enumerate(["nano", "mini", "pro"])
    ],
    *[(f"acme/frontier-max-2026-08-instruct-v{n}", 0.8, 0.05 * n, 20) for n in (1, 2)],
]


def race(field=FIELD[:5], tasks=24, priced=True, **options):
    hardness = np.linspace(0.1, 2.2, tasks)[np.random.default_rng(0).permutation(tasks)]
    rates = np.array([rate**hardness for _, rate, _, _ in field])
    run = _in_a_thread(raced, rates, options={"attempts": 10} | options, seconds=_seconds)
    return _recorded(run, field, priced)


def gate(broken=(2,), tasks=24):
    """Record `--fail-if-worse` against ten rounds, in which the `broken` tasks always passed."""
    before = np.where(np.arange(tasks) % 5 == 4, 0.6, 1.0)
    after = before.copy()
    after[list(broken)] = 0
    return _recorded(
        _in_a_thread(gated, before, after, seconds=_seconds), [("default", 0, 0.01, 5)], True
    )


def _in_a_thread(simulate, *arguments, **options):
    """A simulation needs an event loop of its own, and a test of the screen is inside one."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(simulate, *arguments, **options).result()


def _seconds(chance, passed):
    return chance.uniform(0.5, 1.5)


def _task_id(number):
    return f"{KINDS[int(number) % 4]}-{1000 + int(number) // 4}"


def _recorded(run, field, priced):
    """Write the run with real names, prices and times in place of the simulation's numbers."""
    head = run.state.header
    of_condition = dict(zip(head.conditions, field, strict=True))
    stream = [
        replace(
            head,
            tasks=[Task(_task_id(t.id), fields={"kind": KINDS[int(t.id) % 4]}) for t in head.tasks],
            conditions=[name for name, *_ in field],
            baseline={_task_id(task): row for task, row in head.baseline.items()},
        )
    ]
    for event in run.events:
        changes = {}
        if hasattr(event, "task"):
            changes["task"] = _task_id(event.task)
        if hasattr(event, "condition"):
            changes["condition"], _, price, seconds = of_condition[event.condition]
            if hasattr(event, "outcome"):
                changes["duration"] = event.duration * seconds
                changes["usage"] = Usage(cost=price if priced else None)
        stream.append(replace(event, **changes))
    return record(stream)
