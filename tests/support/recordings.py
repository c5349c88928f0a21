"""Small recordings with known contents."""

from pathlib import Path

import msgspec

from passgrid.core.analysis.recording import library
from passgrid.core.analysis.recording.writer import encode
from passgrid.core.records import events
from passgrid.core.records.events import Outcome, Step, StopRule, Task, Usage
from passgrid.core.records.state import State

OUTCOMES = {"P": Outcome.PASS, "F": Outcome.FAIL, "E": Outcome.ERROR}


def header(tasks, rule, conditions=("default",), **more):
    """A task may be just its id. `more` has further fields of the header."""
    fields = {"format": events.FORMAT, "id": "abcd1234", "name": "sample", "seed": 0, "jobs": 2}
    fields |= {"created": "2026-01-02T03:04:05+00:00", "confidence": 0.95}
    fields |= more
    tasks = [_as_task(task) for task in tasks]
    return events.Header(tasks=tasks, conditions=list(conditions), rule=rule, **fields)


def _as_task(task):
    if isinstance(task, Task):
        return task
    return Task(task, f"do {task}", "right")


def campaign(rows, rule=None, stop="attempts", tasks=None, answer=None, **more):
    """Events for `{"task": "PFE"}`: a trial each second, in the order given, half a second long."""
    rounds = max(map(len, rows.values()))
    rule = rule or StopRule(rounds)
    head = header(tasks or rows, rule, **more)
    yield head
    clock = 0.0
    for attempt in range(1, rounds + 1):
        order = list(range(len(rows)))
        yield events.RoundPlanned(attempt, order, rule.precision or 0, rule.attempts, t=clock)
        for task, row in rows.items():
            if attempt > len(row):
                continue
            for condition in head.conditions:
                yield from trial((task, attempt, condition), row[attempt - 1], clock, answer)
                clock += 1
    if stop:
        yield events.Stopped(events.StopReason(stop), t=clock)


def trial(names, letter, clock, answer=None):
    """Events of one trial. `names` is its task, attempt and condition; the letter "-" never ends."""
    _, attempt, _ = names
    yield events.TrialStarted(*names, seed=1000 + attempt, t=clock)
    if letter == "-":
        return
    if not answer:
        answer = "right" if letter == "P" else "wrong"
    steps = [
        Step("tool", "look", "a shelf", {"at": "shelf"}, at=0.1),
        Step("tool", "pick", "done", {"which": answer}, at=0.4),
    ]
    mode, reason = {
        "P": ("", ""),
        "F": ("wrong answer", f"got {answer}"[:200]),
        "E": ("harness", "down"),
    }[letter]
    yield events.TrialDetail(*names, answer=answer, stderr="thinking", steps=steps)
    yield events.TrialFinished(
        *names, OUTCOMES[letter], 0.5, mode, reason, usage=Usage(10, 5, cost=0.01), t=clock + 0.5
    )


def record(stream, name="sample.jsonl"):
    Path(name).write_bytes(b"".join(map(encode, stream)))
    return Path(name)


def history(columns, folder=None, **more):
    """Record a campaign for each `{"task": "PFE"}`, a day and a commit apart, in the library.

    A column may also be a pair of that and further arguments of `campaign`.
    """
    paths = []
    for number, column in enumerate(columns):
        rows, own = column if isinstance(column, tuple) else (column, {})
        fields = {"id": f"{number:08x}", "name": "nightly", "label": f"Change {number}"}
        fields["created"] = f"2026-01-{number + 1:02}T03:00:00+00:00"
        fields["fingerprint"] = {"git commit": f"{number:x}c0ffee".ljust(12, "0")}
        fields |= {"parents": [f"{number - 1:x}c0ffee".ljust(12, "0")], "seed": number}
        fields |= more | own
        path = library.place_for(fields["id"], fields["name"])
        path = Path(folder, path.name) if folder else path
        path.parent.mkdir(parents=True, exist_ok=True)
        paths.append(record(campaign(rows, **fields), path))
    return paths


def fold(stream):
    first, *rest = stream
    state = State(first)
    for event in rest:
        state.apply(event)
    return state


def details_in(path):
    lines = Path(path).read_bytes().split(b"\n")
    details = [line for line in lines if line.startswith(b'{"type":"detail"')]
    return [msgspec.json.decode(line, type=events.TrialDetail) for line in details]


def steps_in(report):
    """The steps of a campaign's last trial, each as (kind, name, arguments, text or error)."""
    steps = details_in(report["recording"])[-1].steps
    return [(step.kind, step.name, step.arguments, step.error or step.text) for step in steps]
