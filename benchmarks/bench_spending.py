"""What a gate, a race and a large suite cost, and how often each is wrong.

The real engine runs simulated trials on a simulated clock, 8 at once. Name `gate`, `race` or
`large` to run only that part. It takes about half an hour of one core, and $SHARE=0.1 a tenth.
"""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from bench_decisions import slow_failures, usual_seconds

from passgrid.core.analysis.reports.findings import Findings
from passgrid.core.input.settings.schema import Settings

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
from support.simulation import Simulation, gated, population, raced

SHARE = float(os.environ.get("SHARE", 1))
# The rates of the 13 systems on Terminal-Bench 1's leaderboard, the a + b of the Beta that fits
# their tasks' rates, and the correlation of the difficulty that they find in a task.
SYSTEMS = np.array([588, 568, 525, 505, 493, 452, 412, 412, 398, 360, 262, 192, 128]) / 1000
POOLING, LIKENESS = 0.41, 0.77


def stalling_failures(chance: np.random.Generator, passed: bool) -> float:
    return 40.0 if not passed and chance.random() < 0.03 else chance.uniform(0.5, 1.5)


def worlds(campaigns: int, killed_at: float) -> Iterator[tuple[str, range, dict[str, Any]]]:
    """Yield the usual world, and then the adverse ones with half as many campaigns each."""
    usual, fewer = {"seconds": usual_seconds}, range(round(SHARE * campaigns / 2))
    yield "", range(round(SHARE * campaigns)), usual
    yield "  with 3% errors", fewer, usual | {"error_rate": 0.03}
    yield "  with 3% of failures stalling", fewer, {"seconds": stalling_failures, "tick": 1.0}
    yield "  with failures five times as slow", fewer, {"seconds": slow_failures}
    yield "  killed and resumed", fewer, usual | {"steering": {"killed_at": killed_at}}


def show(label: str, trials: list[int], wrong: list[bool], target: str = "") -> None:
    figures = f"{len(trials):>9,}{np.mean(trials):>9,.0f}{np.mean(wrong):>9.1%}"
    print(f"{label:<48}{figures}   {target}", flush=True)


def gate() -> None:
    print(f"{'--fail-if-worse, 50 typical tasks':<48}campaigns   trials    fails   target")
    for label, rounds, tasks, before, after, drop, target in (
        ("Nothing changed", 10, 0, 0, 0, 0, "130, under 2.5%"),
        ("One task from always to never", 10, 1, 1, 0, 0, "85, 100%"),
        ("The same, with a baseline of 5", 5, 1, 1, 0, 0, "85, 100%"),
        ("Three tasks from 0.93 to 0.2", 10, 3, 0.93, 0.2, 0, "90%"),
        ("A drop of 10 points", 10, 0, 0, 0, 0.1, ""),
    ):
        for world, seeds, options in worlds(400 if drop else 1000, killed_at=8):
            trials, fails = [], []
            for seed in seeds:
                old = population(50, seed)
                new = old * (1 - drop / old.mean())
                old[:tasks], new[:tasks] = before, after
                state = gated(old, new, seed, rounds, **options).state
                trials.append(state.settled)
                fails.append(Findings(state).gates[0].verdict == "fail")
            show(world or label, trials, fails, "" if world else target)
            if rounds < 10 or drop:
                break


def systems(count: int, seed: int) -> np.ndarray:
    """Return each task's rate for some of the systems, which find much the same tasks hard."""
    chance = np.random.default_rng(seed)
    rates = chance.choice(SYSTEMS, (count, 1), replace=False)
    shared, own = chance.standard_normal(80), chance.standard_normal((count, 80))
    ease = LIKENESS**0.5 * shared + (1 - LIKENESS) ** 0.5 * own
    rising = np.sort(chance.beta(POOLING * rates, POOLING * (1 - rates), (count, 80)))
    return np.take_along_axis(rising, ease.argsort().argsort(), axis=1)


def race() -> None:
    print(f"\n{'--race -n 10':<48}campaigns   trials  best dropped")
    for world, seeds, options in worlds(200, killed_at=60):
        trials, wrong = [], []
        for seed in seeds:
            rates = systems(5, seed)
            state = raced(rates, seed, **options).state
            trials.append(state.settled)
            wrong.append(int(rates.mean(axis=1).argmax()) in state.dropped)
        show(world or "5 real systems, 80 tasks", trials, wrong, "" if world else "1,950, under 5%")
    seeds = range(round(SHARE * 200))
    states = [raced(np.tile(population(50, seed), (5, 1)), seed).state for seed in seeds]
    dropped = [0 in state.dropped for state in states]
    show("5 equal prompts, 50 tasks", [state.settled for state in states], dropped, "under 5%")
    seeds = range(round(SHARE * 40))
    rates = population(5000, 0) * np.array([[1], [0.9], [0.8]])
    states = [raced(rates, seed).state for seed in seeds]
    dropped = [0 in state.dropped for state in states]
    show("3 systems 6.5 points apart, 5,000 tasks", [state.settled for state in states], dropped)


def large() -> None:
    print(f"\n{'5,000 typical tasks':<48}campaigns   trials   missed")
    rates = population(5000, 0)
    outage = "  an outage fails 60 trials", range(round(SHARE * 100)), {"outage": (50, 57.5)}
    for world, seeds, options in (*worlds(400, killed_at=60), outage):
        trials, missed = [], []
        steering = options.pop("steering", {})
        settings = Settings(precision=0.03, jobs=8, retries=0)
        for seed in seeds[: 10 if "errors" in world else None]:  # Those run for whole rounds.
            run = Simulation(rates, settings, seed, **options).run(**steering)
            low, high = Findings(run.state).first.figures.interval
            trials.append(run.state.settled)
            missed.append(not low <= rates.mean() <= high)
        show(world or "±3 points", trials, missed, "" if world else "1,400, under 5%")
    settings = Settings(min_rate=float(rates.mean()) - 0.08, jobs=8)
    states = [Simulation(rates, settings, seed).run().state for seed in range(round(SHARE * 100))]
    wrong = [Findings(state).gates[0].verdict != "pass" for state in states]
    show("--min-rate 8 points below", [state.settled for state in states], wrong)


if __name__ == "__main__":
    for part in (gate, race, large):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
