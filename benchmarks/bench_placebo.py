"""How often `explain` finds fault with trials that passed, and with those that really failed.

Name some sources, or the bundled support desk is used. In each task with three passes or more, one
pass is picked at random and relabelled as a fail, and the real failures are dropped. What is said
of a relabelled trial is false. A few draws can be lucky, so they go on to 1,000 such trials.
"""

import sys
from pathlib import Path

import numpy as np

from passgrid.core.analysis.diagnosis.diagnoser import Diagnoser
from passgrid.core.analysis.diagnosis.explanation import Explanation
from passgrid.core.analysis.diagnosis.trials import Trials
from passgrid.core.analysis.sources.opening import findings_of, open_source
from passgrid.core.records.state import FAIL, PASS, SKIPPED

FEWEST_PASSES = 3
RELABELLED_TRIALS = 1000


def relabelled(trials: Trials, draw: int) -> Trials:
    state = trials.state.copy()
    chance = np.random.default_rng(draw)
    for row in state.status[0]:
        passes = np.flatnonzero(row == PASS)
        row[:] = SKIPPED
        if len(passes) >= FEWEST_PASSES:
            row[passes] = PASS
            row[chance.choice(passes)] = FAIL
    return Trials(state, trials.read)


def named_and_all(trials: Trials) -> tuple[int, int]:
    """Of the failures in tasks with a pass: those that have a suspect or a finding, and all."""
    explanation = Explanation(Diagnoser(trials).whole())
    named = {slot for slot, suspects in explanation.suspects.items() if suspects}
    for finding in explanation.findings:
        if "no step that stands out" not in finding.text:
            named.update(pointer.slot for pointer in finding.trials)
    slots = [
        each.slot for each in explanation.failing if explanation.analyses[each.slot.task].passes
    ]
    return len(named.intersection(slots)), len(slots)


def placebo(trials: Trials) -> tuple[int, int]:
    """The relabelled trials that are named, and all of them."""
    named = total = 0
    for draw in range(RELABELLED_TRIALS):
        named_now, drawn = named_and_all(relabelled(trials, draw))
        named += named_now
        total += drawn
        if total >= RELABELLED_TRIALS or not drawn:
            break
    return named, total


def share(named: int, failures: int) -> str:
    return f"{named} of {failures} ({named / max(failures, 1):.0%})"


def measured(source: str | Path) -> str:
    with open_source(source) as recording:
        trials = findings_of(recording).trials
        return f"placebo {share(*placebo(trials))}; real {share(*named_and_all(trials))}"


if __name__ == "__main__":
    for source in sys.argv[1:] or ["support-desk"]:
        print(f"{source}: {measured(source)}")
