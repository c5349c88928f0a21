"""How often `history` names a change wrongly or misses one, and what its cache saves.

The histories are simulated. Name `statuses`, `gates` or `opening` to run only that part.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from generated import write_recording
from measuring import measure, present, row

from passgrid.core.analysis.history.history import History
from passgrid.core.analysis.history.summary import Place, Summary
from passgrid.core.analysis.reports.findings import Findings
from passgrid.core.analysis.stats.change_points import judge_tasks

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
from support.simulation import gated, population

HISTORIES, TASKS, CAMPAIGNS, ATTEMPTS = 2000, 50, 20, 5


def show(label: str, outcomes: list[float], target: str = "") -> None:
    print(f"{label:<62}{len(outcomes):>7,}{np.mean(outcomes):>8.1%}   {target}", flush=True)


def judged(rates: np.ndarray, seed: int) -> list:
    passes = np.random.default_rng(seed).binomial(ATTEMPTS, rates)
    return judge_tasks(passes, np.full(rates.shape, ATTEMPTS), np.zeros(CAMPAIGNS), 0.05)


def steady(seed: int) -> np.ndarray:
    return np.repeat(population(TASKS, seed)[:, np.newaxis], CAMPAIGNS, axis=1)


def statuses() -> None:
    seeds = range(HISTORIES)
    alarms = [any(each.changes for each in judged(steady(seed), seed)) for seed in seeds]
    show("Nothing changes: any task is called broken or fixed", alarms, "under 5%")
    even = np.full((TASKS, CAMPAIGNS), 0.5)
    alarms = [any(each.changes for each in judged(even, seed)) for seed in seeds]
    show("  with every task at 50%", alarms)
    for label, places, target in (
        ("One task from 0.95 to 0.1: named, with the commit in range", range(2, 19), "95%"),
        ("  with only two campaigns before it", [2], ""),
        ("  with only two campaigns after it", [18], ""),
    ):
        named, exact = [], []
        for seed in seeds:
            rates, place = steady(seed), places[seed % len(places)]
            rates[0, :place], rates[0, place:] = 0.95, 0.1
            verdict = judged(rates, seed)[0]
            change = verdict.standing_change
            named.append(verdict.status == "broke" and change.first <= place <= change.last)
            exact.append(named[-1] and change.first == change.last)
        show(label, named, target)
        show("    and the range is that one commit", exact)


def gates() -> None:
    """Gated campaigns pass early and rerun their suspects, so their luck decides their size."""
    alarms = []
    for seed in range(100):
        rates = population(TASKS, seed)
        states = [gated(rates, rates, 100 * seed + each).state for each in range(CAMPAIGNS)]
        summaries = [Summary.of(Findings(state), [Place("")]) for state in states]
        alarms.append(bool(History(summaries, lambda _, state=states[0]: state.tasks).groups))
    show("Nothing changes, in 20 gated campaigns of the real engine", alarms, "under 5%")


def opening() -> None:
    passgrid = present() / "passgrid"
    with tempfile.TemporaryDirectory() as home:
        os.environ["XDG_CACHE_HOME"] = f"{home}/cache"
        runs = Path(home, "runs")
        runs.mkdir()
        for number in range(500):
            write_recording(runs / f"{number}.jsonl", 500, 10, seed=number)
        for form in ("text", "json"):
            shutil.rmtree(f"{home}/cache", ignore_errors=True)
            afresh, again = (measure(passgrid, "history", runs, "--format", form) for _ in range(2))
            work = f"500 campaigns of 500 × 10, {form}"
            row(work, again.cpu, "reading all afresh", afresh.cpu, "CPU s", 0.1)
            row(work, max(again.megabytes, afresh.megabytes), "the limit", 300, "MB", 1)


if __name__ == "__main__":
    for part in (statuses, gates, opening):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
