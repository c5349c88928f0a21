"""Large simulated recordings for the benchmarks."""

from pathlib import Path
from typing import Any

import numpy as np

from passgrid.core.analysis.recording.writer import encode
from passgrid.core.base.seeds import round_order
from passgrid.core.records import events


def write_recording(
    path: Path,
    tasks: int,
    rounds: int,
    attempts: int = 0,
    settings: dict[str, Any] | None = None,
    seed: int = 0,
) -> None:
    chance = np.random.default_rng(0)
    rates = chance.beta(0.664, 0.352, tasks)
    chance = np.random.default_rng(seed) if seed else chance  # Every seed has the same rates.
    ids = [f"task-{number:05}" for number in range(tasks)]
    rule = events.StopRule(attempts or rounds)
    header = events.Header(
        *(events.FORMAT, f"{seed:08x}", "benchmark", "", [events.Task(i, "input") for i in ids]),
        *(["default"], rule, 0, 0.95),
        simulated=True,
        settings=settings or {},
    )
    with path.open("wb") as file:
        file.write(encode(header))
        for attempt in range(1, rounds + 1):
            order, passed = round_order(0, attempt - 1, tasks), chance.random(tasks) < rates
            clock = (attempt - 1) * tasks / 1000
            file.write(encode(events.RoundPlanned(attempt, order, 0, rule.attempts, t=clock)))
            for task in order:
                names, clock = (ids[task], attempt, "default"), round(clock + 0.001, 3)
                outcome = events.Outcome.PASS if passed[task] else events.Outcome.FAIL
                file.write(encode(events.TrialStarted(*names, t=clock)))
                file.write(encode(events.TrialDetail(*names, answer="an answer")))
                file.write(encode(events.TrialFinished(*names, outcome, 0.1, t=clock)))
