"""What an answer costs, and how often the interval ever misses: the real engine, simulated trials.

It takes about an hour of one core. Name `cost` or `misses` to run only that part.
"""

import sys
from pathlib import Path
from typing import Any

import anyio
import numpy as np

from passgrid.core.input.settings.schema import Settings
from passgrid.core.running.engine.controls import Change
from passgrid.core.running.engine.engine import Engine

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
from support.simulation import Simulation, population


def usual_seconds(chance: np.random.Generator, passed: bool) -> float:
    return chance.uniform(0.5, 1.5)


def cost() -> None:
    print("Trials run, in rounds; 8 at once                campaigns   mean   standard error")
    for label, tasks, campaigns, options in (
        ("±3, 50 typical tasks", 50, 300, {"precision": 0.03}),
        ("the same, --interval proven", 50, 100, {"precision": 0.03, "interval": "proven"}),
        ("±1.5, 500 typical tasks", 500, 150, {"precision": 0.015}),
        ("the same, --interval proven", 500, 20, {"precision": 0.015, "interval": "proven"}),
        ("a gate 8 points below the rate, -n 1000", 50, 600, {"attempts": 1000}),
        ("the same, -n 30", 50, 600, {"attempts": 30}),
    ):
        rounds = []
        for seed in range(campaigns):
            rates = population(tasks, seed)
            gate = {} if "precision" in options else {"min_rate": float(rates.mean()) - 0.08}
            settings = Settings(**{"attempts": 100, "jobs": 8} | options | gate)
            rounds.append(
                Simulation(rates, settings, seed, usual_seconds).run().state.settled / tasks
            )
        error = np.std(rounds) / campaigns**0.5
        print(f"{label:<48}{campaigns:>9}{np.mean(rounds):>7.2f}{error:>8.2f}", flush=True)


def slow_failures(chance: np.random.Generator, passed: bool) -> float:
    return chance.uniform(0.5, 1.5) * (1 if passed else 5)


def stalling_failures(chance: np.random.Generator, passed: bool) -> float:
    """About three trials of a campaign stall, and end some rounds later."""
    if not passed and chance.random() < 0.01:
        return 12.0
    return chance.uniform(0.5, 1.5)


async def tighten(engine: Engine) -> None:
    """The user looks after five rounds, and asks for more."""
    while engine.state.prefix(0).rounds < 5 and engine.state.stop is None:
        await anyio.sleep(1)
    engine.handle(Change(precision=0.04))


def misses() -> None:
    print("\nLooking after every trial, at most 30 rounds    campaigns   ever missed")
    halves = np.full(50, 0.5)
    rows: list[tuple[str, Any, float, dict[str, Any], dict[str, Any]]] = [
        ("50 at 0.5, ±4", halves, 0.04, {}, {}),
        (
            "  a hundredth of failures stall",
            halves,
            0.04,
            {"seconds": stalling_failures, "tick": 1.0},
            {},
        ),
        ("  ±5, changed to ±4 after round 5", halves, 0.05, {}, {"meanwhile": tighten}),
        ("  ±5, then resumed to 30 rounds", halves, 0.05, {}, {"extended_to": 30}),
        ("  failures take five times as long", halves, 0.04, {"seconds": slow_failures}, {}),
        ("50 typical, ±3", None, 0.03, {}, {}),
        ("50 typical, 3% errors not retried, ±4", None, 0.04, {"error_rate": 0.03}, {}),
        ("50 at 0.96, ±2", np.full(50, 0.96), 0.02, {}, {}),
        ("50 at 0.995, ±0.5", np.full(50, 0.995), 0.005, {}, {}),
        ("50 at 0.02, ±1", np.full(50, 0.02), 0.01, {}, {}),
        ("19 at 1 and one at 0.5, ±2", np.array([1] * 19 + [0.5]), 0.02, {}, {}),
        ("One task at 0.8, ±25 (proven)", np.array([0.8]), 0.25, {}, {}),
    ]
    for label, rates, precision, world, steering in rows:
        settings = Settings(attempts=30, precision=precision, jobs=32, retries=0)
        missed = stalls = 0
        # Steered campaigns come nearest to 5%, so more are needed to tell that they stay under.
        campaigns = 3000 if steering else 600
        for seed in range(campaigns):
            own = population(50, seed) if rates is None else rates
            run = Simulation(own, settings, seed, **{"seconds": usual_seconds} | world).run(
                **steering
            )
            missed += run.ever_misses()
            stalls += int(run.state.slots["stalled"].sum())
        remark = f"   ({stalls / campaigns:.1f} stalls a campaign)" if stalls else ""
        print(f"{label:<48}{campaigns:>9}{missed / campaigns:>14.1%}{remark}", flush=True)


if __name__ == "__main__":
    for part in (cost, misses):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
