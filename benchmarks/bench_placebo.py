"""How often `explain` finds fault with trials that passed, and with those that really failed.

Name some sources, or the bundled support desk is used. In each task with three passes or more, one
pass is relabelled as a fail and the real failures are dropped. That is done three times, each time
with another pass. Whatever is said of a relabelled trial is false.
"""

import sys
from pathlib import Path

import numpy as np

from passgrid.core.reading.diagnosis.diagnoser import Diagnoser
from passgrid.core.reading.diagnosis.explanation import Explanation
from passgrid.core.reading.diagnosis.trials import Trials
from passgrid.core.reading.sources.opening import findings_of, open_source
from passgrid.core.vocabulary.state import FAIL, PASS, SKIPPED

DRAWS = 3


def relabelled(trials: Trials, draw: int) -> Trials:
    state = trials.state.copy()
    for task, row in enumerate(state.status[0]):
        passes = np.flatnonzero(row == PASS)
        row[:] = SKIPPED
        if len(passes) >= DRAWS:
            row[passes] = PASS
            row[passes[(task + draw) % len(passes)]] = FAIL
    return Trials(state, trials.read)


def named_and_all(trials: Trials) -> tuple[int, int]:
    """Of the failures in tasks with a pass: those that have a suspect or a finding, and all."""
    explanation = Explanation(Diagnoser(trials).whole())
    named = {slot for slot, suspects in explanation.suspects.items() if suspects}
    for finding in explanation.findings:
        if "no step that stands out" not in finding.text:
            named.update(pointer.slot for pointer in finding.trials)
    slots = [
        each.slot for each in explanation.failing if explanation.studies[each.slot.task].passes
    ]
    return len(named.intersection(slots)), len(slots)


def share(named: int, failures: int) -> str:
    return f"{named} of {failures} ({named / max(failures, 1):.0%})"


def measured(source: str | Path) -> str:
    with open_source(source) as recording:
        trials = findings_of(recording).trials
        draws = [named_and_all(relabelled(trials, draw)) for draw in range(DRAWS)]
        return f"placebo {share(*np.sum(draws, axis=0))}; real {share(*named_and_all(trials))}"


if __name__ == "__main__":
    for source in sys.argv[1:] or ["support-desk"]:
        print(f"{source}: {measured(source)}")
