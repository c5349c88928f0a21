"""The real engine on a simulated clock, with simulated trials and no disk."""

import asyncio
from contextlib import nullcontext
from dataclasses import dataclass, field

import anyio
import numpy as np
from msgspec.structs import replace

from passgrid.core.analysis.stats.figures import Tracker
from passgrid.core.analysis.stats.methods import method_for
from passgrid.core.input.secrets import Secrets
from passgrid.core.input.settings.schema import Condition, Settings
from passgrid.core.records.events import Resumed, Task, TrialFinished, TrialStalled, TrialStarted
from passgrid.core.records.state import State
from passgrid.core.running.context.messages import (
    PASSED,
    Cause,
    Concluded,
    TrialResult,
    failed,
    no_verdict,
)
from passgrid.core.running.context.results import ResultMaker
from passgrid.core.running.engine import engine as engine_module
from passgrid.core.running.engine.controls import RunRounds, Stop
from passgrid.core.running.engine.engine import Engine
from passgrid.core.running.engine.journal import Journal

from support.recordings import header


class _JumpingLoop(asyncio.SelectorEventLoop):
    """Where it would sleep, it moves its clock instead."""

    def __init__(self):
        super().__init__()
        self._now = 0.0

        def jump(timeout):
            assert timeout is not None, "everything waits, so the campaign would hang"
            self._now += timeout
            return []

        self._selector.select = jump

    def time(self):
        return self._now


@dataclass
class Simulation:
    rates: np.ndarray
    settings: Settings
    seed: int = 0
    seconds: object = lambda chance, passed: 1.0
    error_rate: float = 0.0
    scales: dict = field(default_factory=dict)  # Of each task's rate, by condition.
    changed: dict = field(default_factory=dict)  # Rates by condition and task, where they differ.
    rates_of: dict = field(default_factory=dict)  # Each task's rate, by condition.
    events: list = field(default_factory=list)
    baseline: np.ndarray | None = None  # Each task's outcomes in it, as letters.
    outage: tuple = (0, 0)  # Every trial that starts between these two seconds fails.
    tick: float = 3600.0  # How often the engine looks for stalled trials.
    regrades = False

    def run(self, meanwhile=None, extended_to=None, killed_at=None):
        """`extended_to` is the total of rounds that a resume then asks for.

        At the second `killed_at`, its trials are killed and it is resumed.
        """
        self._chance = np.random.default_rng(self.seed)
        tasks = [Task(str(number)) for number in range(len(self.rates))]
        conditions = list(self.settings.agents())
        rule = self.settings.rule
        method = method_for(rule, self.settings.interval, len(tasks))
        head = header(
            tasks, rule, conditions, seed=self.seed, jobs=self.settings.jobs, method=method
        )
        if self.baseline is not None:
            head = replace(
                head, baseline={str(n): "".join(row) for n, row in enumerate(self.baseline)}
            )
        self.state = State(head)
        self.engine = Engine(
            Journal(self.state, self, ResultMaker(Secrets([]))), self, self.settings, tasks
        )

        async def main():
            if killed_at:
                timer = asyncio.get_running_loop().call_later(
                    killed_at, self.engine.handle, Stop(kill=True)
                )
                await self.engine.run()
                timer.cancel()
                if self.state.stop.reason.is_complete:
                    return
                self.engine.reopen(Resumed(""))
            async with anyio.create_task_group() as group:
                if meanwhile:
                    group.start_soon(meanwhile, self.engine)
                await self.engine.run()
            if extended_to and extended_to > self.state.rounds_begun:
                self.engine.handle(RunRounds(extended_to))
                await self.engine.run()

        usual, engine_module.TICK_SECONDS = engine_module.TICK_SECONDS, self.tick
        try:
            anyio.run(main, backend_options={"loop_factory": _JumpingLoop})
        finally:
            engine_module.TICK_SECONDS = usual
        return self

    def of_kind(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    def rounds_needed(self):
        history, precision = Tracker(self.state).history(), self.settings.precision
        return next(m.trials for m in history if m.interval.half_width <= precision) // len(
            self.rates
        )

    def ever_misses(self):
        """Whether the interval left out the true rate after any event, as the screen showed it."""
        state = State(self.state.header)
        tracker = Tracker(state)
        truth = self.rates.mean()
        for event in self.events:
            state.apply(event)
            if isinstance(event, TrialFinished | TrialStalled):
                low, high = tracker.figures().interval
                if not low <= truth <= high:
                    return True
        return False

    def busy_share(self):
        """Of the workers' time, until the last trial that the precision needed was dispatched."""
        needed = self.rounds_needed()
        until = max(e.t for e in self.of_kind(TrialStarted) if e.attempt <= needed)
        begins = {(e.task, e.attempt): e.t for e in self.of_kind(TrialStarted)}
        spans = [(begins[e.task, e.attempt], e.t) for e in self.of_kind(TrialFinished)]
        return sum(max(min(end, until) - begin, 0) for begin, end in spans) / (
            until * self.settings.jobs
        )

    def append(self, *events):
        self.events.append(events[-1])
        return 0

    async def execute(self, request, emit, log):
        rate = self.rates[int(request.task.id)] * self.scales.get(request.condition, 1)
        if request.condition in self.rates_of:
            rate = self.rates_of[request.condition][int(request.task.id)]
        rate = self.changed.get((request.condition, int(request.task.id)), rate)
        passed = self._chance.random() < rate
        passed &= not self.outage[0] <= asyncio.get_running_loop().time() < self.outage[1]
        duration = self.seconds(self._chance, passed)
        await asyncio.sleep(duration)
        verdict = PASSED if passed else failed("wrong answer", "no")
        if self._chance.random() < self.error_rate:
            verdict = no_verdict(Cause.PROVIDER, "overloaded")
        emit(Concluded(TrialResult(verdict, duration=duration)))

    def running(self):
        return nullcontext()


def population(tasks, seed):
    return np.random.default_rng([seed, tasks]).beta(0.664, 0.352, tasks)


def gated(before, after, seed=0, rounds=10, options=None, steering=None, **world):
    """`--fail-if-worse` against a baseline of that many rounds, as `run` sets it up."""
    chance = np.random.default_rng([seed, 1])
    baseline = np.where(chance.random((len(before), rounds)) < before[:, None], "P", "F")
    baseline[chance.random(baseline.shape) < world.get("error_rate", 0)] = "E"
    usual = {
        "attempts": rounds,
        "jobs": 8,
        "retries": 0,
        "fail_if_worse": True,
        "suspect_attempts": 2 * rounds,
    }
    settings = Settings(**usual | (options or {}))
    return Simulation(after, settings, seed, baseline=baseline, **world).run(**steering or {})


def raced(rates, seed=0, options=None, steering=None, **world):
    """A race of one condition for each row of `rates`, named by its number."""
    rates_of = {str(number): row for number, row in enumerate(rates)}
    usual = {
        "jobs": 8,
        "retries": 0,
        "race": True,
        "conditions": dict.fromkeys(rates_of, Condition()),
    }
    settings = Settings(**usual | (options or {}))
    return Simulation(rates[0], settings, seed, rates_of=rates_of, **world).run(**steering or {})
