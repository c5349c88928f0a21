"""Campaigns made of hand-written steps, and their explanations."""

import sys

from passgrid.core.analysis.diagnosis.diagnoser import Diagnoser
from passgrid.core.analysis.diagnosis.explanation import Explanation
from passgrid.core.analysis.reports.explanation import as_dict
from passgrid.core.analysis.sources.opening import findings_of, open_source
from passgrid.core.records import events
from passgrid.core.records.events import Outcome, Step, StopRule, Task, Usage

from support import ROOT
from support.recordings import header, record

sys.path.append(str(ROOT / "benchmarks"))
import planted

__all__ = ["call", "explained", "planted", "recorded", "trial"]


def call(tool, result="ok", error="", tokens=None, **arguments):
    return Step("tool", tool, "" if error else result, arguments, error, usage=Usage(tokens))


def trial(passed, *steps, answer=None, **result):
    """A step may be just a tool's name. `result` has more fields of the result event."""
    steps = [call(step) if isinstance(step, str) else step for step in steps]
    return passed, steps, answer, result


def recorded(tasks, fields=None, name="sample.jsonl", **settings):
    """`tasks` maps each id to its trials."""
    rounds = max(map(len, tasks.values()))
    described = [Task(task, "do it", fields=(fields or {}).get(task, {})) for task in tasks]
    stream = [header(described, StopRule(rounds), settings=settings)]
    for attempt in range(1, rounds + 1):
        stream.append(events.RoundPlanned(attempt, list(range(len(tasks))), 0, rounds))
        for task, trials in tasks.items():
            for passed, steps, answer, result in trials[attempt - 1 : attempt]:
                names, outcome = (
                    (task, attempt, "default"),
                    Outcome.PASS if passed else Outcome.FAIL,
                )
                result = {"mode": "" if passed else "wrong answer"} | result
                stream.append(events.TrialDetail(*names, answer, steps=steps))
                stream.append(events.TrialFinished(*names, outcome, **result))
    return record([*stream, events.Stopped("attempts")], name)


def explained(source, fields=None, **settings):
    """The JSON of `explain`, for a path or for what `recorded` takes."""
    path = recorded(source, fields, **settings) if isinstance(source, dict) else source
    with open_source(path) as recording:
        found = Explanation(Diagnoser(findings_of(recording).trials).whole())
    return as_dict(found, [], [])
