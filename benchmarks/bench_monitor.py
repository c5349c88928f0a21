"""The detectors on simulated streams, and the monitor's memory as a stream grows."""

import json
import os
import random
import tempfile
from pathlib import Path
from statistics import median

from measuring import PASSGRID, measure

from passgrid.core.analysis.stats.gauges import Outages
from passgrid.core.analysis.stats.monitor_state import MonitorState
from passgrid.core.records import events

chance = random.Random(0)


def first_alarm(steady_runs: int, later_runs: int) -> int | None:
    """With every detector at work: the rate's, two modes' and that of consistency."""
    watch = events.MonitorSettings(min_rate=0.9)
    state = MonitorState(
        events.Header(1, "", "", "", [], ["-"], events.StopRule(1), 0, 0.95, watch=watch)
    )
    for run in range(1, steady_runs + later_runs + 1):
        passed = chance.random() < (0.9 if run <= steady_runs else 0.8)
        outcome = events.Outcome.PASS if passed else events.Outcome.FAIL
        mode, calls = chance.choice(("loop", "crash")), ["look", chance.choice("ab")]
        state.apply(events.TrialFinished("kind", run, "-", outcome, mode=mode, calls=calls))
        if state.first_alarm:
            break
    return state.first_alarm


def first_outage_alarm(steady_runs: int, errors: float, later_errors: float = 0) -> int | None:
    """For a stream of which 95% of the verdicts pass. The shares are of runs that are errors."""
    outages = Outages(500, 0.05, raises_alarms=True)
    later_runs = 10_000 if later_errors else 0
    for run in range(1, steady_runs + later_runs + 1):
        is_error = chance.random() < (errors if run <= steady_runs else later_errors)
        outages.observe_run(events.Outcome.ERROR if is_error else events.Outcome.PASS)
        outages.observe_error(is_error)
        if not is_error:
            outages.observe_verdict(chance.random() < 0.95)
        if outages.ringing:
            return run
    return None


def print_outages() -> None:
    for share in (1, 0.5, 0.3, 0.15):
        delay = median((first_outage_alarm(1000, 0.01, share) or 11_000) - 1000 for _ in range(200))
        print(f"A rise in errors from 1% to {share:.0%} is caught after a median of {delay:.0f}")
    for share in (0.05, 0.1):
        false = sum(first_outage_alarm(10_000, share) is not None for _ in range(500))
        print(f"{false} of 500 streams of 10,000 runs with {share:.0%} errors raise an alarm")


if __name__ == "__main__":
    print_outages()
    delays = [at - 1000 for _ in range(500) if (at := first_alarm(1000, 10_000) or 11_000) > 1000]
    print(f"A fall from 90% to 80% is caught after a median of {median(delays):.0f} runs")
    false = sum(first_alarm(10_000, 0) is not None for _ in range(500))
    print(f"{false / 500:.1%} of 500 steady streams of 10,000 runs raise an alarm")
    with tempfile.TemporaryDirectory() as home:
        os.environ["XDG_DATA_HOME"], table = home, Path(home, "runs.jsonl")
        for runs in (100_000, 1_000_000):
            with table.open("w") as file:
                for run in range(runs):
                    row = {"id": run, "task": f"task-{run}", "passed": chance.random() < 0.95}
                    file.write(json.dumps(row) + "\n")
            spent = measure(PASSGRID, "monitor", table, "--once", "--min-rate", "90%")
            print(f"{runs:>9,} runs: {spent.megabytes:.0f} MB, {spent.wall:.0f} s")
