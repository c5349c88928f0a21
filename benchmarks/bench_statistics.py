"""How often the interval ever misses, beside a Wilson interval checked as often.

Every campaign here is simulated.
"""

import sys
from pathlib import Path

import numpy as np

from passgrid.core.analysis.stats.figures import Tracker
from passgrid.core.input.settings.schema import Settings
from passgrid.core.records.events import TrialFinished

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
from support import decisions
from support.simulation import Simulation, population


def wilson_ever_misses(run: Simulation) -> bool:
    """Checked after each result from the 20th on, in the order that they arrive."""
    passed = np.array([event.outcome == "pass" for event in run.of_kind(TrialFinished)])
    trials, truth = np.arange(1, len(passed) + 1), run.rates.mean()
    errors = abs(passed.cumsum() / trials - truth) / np.sqrt(truth * (1 - truth) / trials)
    return bool((errors[19:] > 1.96).any())


def ours_ever_misses(run: Simulation) -> bool:
    truth = run.rates.mean()
    return any(not low <= truth <= high for *_, (low, high) in Tracker(run.state).history())


def misses() -> None:
    print("Ever missed, 400 campaigns of 50 tasks × 10, 64 at once   passgrid   Wilson")
    for slower in (1, 5):

        def seconds(chance: np.random.Generator, passed: bool, slower: int = slower) -> float:
            return chance.uniform(0.5, 1.5) * (1 if passed else slower)

        settings = Settings(attempts=10, jobs=64)
        runs = (Simulation(population(50, n), settings, n, seconds).run() for n in range(400))
        ours, wilson = np.mean([(ours_ever_misses(r), wilson_ever_misses(r)) for r in runs], axis=0)
        print(f"{f'failures take {slower}× as long':<58}{ours:>8.1%}{wilson:>9.1%}")


def busy() -> None:
    def seconds(chance: np.random.Generator, passed: bool) -> float:
        return 10 * 180 ** chance.random()

    print("\nWorkers busy until the last needed dispatch; 50 tasks, ±3, trials of 10 s to 30 min")
    for jobs in (8, 32, 128):
        shares = []
        for seed in range(20):
            settings = Settings(attempts=100, precision=0.03, jobs=jobs)
            shares.append(
                Simulation(population(50, seed), settings, seed, seconds).run().busy_share()
            )
        label = f"{jobs} at once: mean and worst of 20"
        print(f"{label:<58}{np.mean(shares):>8.1%}{min(shares):>9.1%}")


def verdicts() -> None:
    print("\nWrong verdicts under constant looking; 1,000 campaigns of 50 tasks × 30")
    for label, share in decisions.wrong_verdicts(1000, 30).items():
        print(f"{label:<58}{share:>8.1%}")
    print("\nRounds needed: the mean of 200 campaigns of 50 tasks          simulated     plan")
    for question in decisions.QUESTIONS:
        simulated, planned = decisions.need_and_plan(*question, campaigns=200)
        print(f"{'{} {}'.format(*question):<62}{simulated:>9.1f}{planned:>9}")


if __name__ == "__main__":
    misses()
    busy()
    verdicts()
