"""A live campaign: an engine, its recording, and a thread that no display can disturb."""

from __future__ import annotations

import asyncio
import contextlib
import random
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import anyio
import msgspec

from passgrid.core.reading.recording import library
from passgrid.core.reading.recording.reader import Recording
from passgrid.core.reading.recording.writer import Writer
from passgrid.core.running.execution.local import Executor
from passgrid.core.running.runner.engine import Engine
from passgrid.core.running.runner.journal import Journal
from passgrid.core.running.runner.plan import Plan
from passgrid.core.running.trial.detail import detail_of
from passgrid.core.vocabulary import events
from passgrid.core.vocabulary.events import Slot, StopReason, TrialDetail
from passgrid.core.vocabulary.state import ERROR, State


def recorded_settings(plan: Plan) -> dict[str, Any]:
    settings: dict[str, Any] = plan.secrets.mask_data(msgspec.to_builtins(plan.settings))
    return {key: value for key, value in settings.items() if key != "record"}


class Session:
    """Its commands may be called from any thread."""

    def __init__(self, plan: Plan, writer: Writer, state: State) -> None:
        self.plan, self.path, self.state = plan, writer.path, state
        self.fault: BaseException | None = None
        self.notices_before = len(state.notices)
        self.problems: list[str] = []  # Met while reading the recording that it carries on.
        self._attended = True
        self._writer = writer
        self._reader = Recording(writer.path)
        self.journal = Journal(state, writer, plan.secrets, plan.usage_of)
        executor: Executor = plan.executor
        if plan.settings.dask:
            from passgrid.core.running.cluster.executor import ClusterExecutor

            executor = ClusterExecutor(plan.executor, plan.jobs, self.journal.emit)
        self.engine = Engine(
            self.journal, executor, plan.settings, self.stored_detail, plan.most_jobs
        )
        if plan.settings.keep_failed:
            plan.executor.keep_in = self.path.with_name(f"{library.stem(self.path)}.kept")
        self._loop: asyncio.AbstractEventLoop | None = None
        self._idle = threading.Event()
        self._idle.set()

    @classmethod
    def create(cls, plan: Plan, *, simulated: bool = False) -> Session:
        settings = plan.settings
        header = events.Header(
            format=events.FORMAT,
            id=library.new_id(),
            name=plan.name,
            created=library.now(),
            tasks=plan.tasks,
            conditions=list(plan.executor.agents),
            rule=settings.rule,
            seed=random.SystemRandom().randrange(2**31) if settings.seed is None else settings.seed,
            confidence=settings.confidence,
            jobs=plan.jobs,
            agent=plan.agent_label,
            simulated=simulated,
            suite_size=plan.suite_size if plan.suite_size > len(plan.tasks) else None,
            baseline=plan.baseline,
            settings=recorded_settings(plan),
            fingerprint=plan.fingerprint(),
        )
        path = (
            Path(settings.record) if settings.record else library.place_for(header.id, header.name)
        )
        session = cls(plan, Writer.create(path, header), State(header))
        if settings.record:
            library.remember(path, header.id, header.name)
        for text in plan.advice:
            session.journal.emit(events.Notice(text, lasting=False))
        for text in plan.caveats:
            session.journal.emit(events.Notice(text))
        return session

    def start(self) -> None:
        """Run the engine in the background, until it stops."""
        ready = threading.Event()
        self._idle.clear()

        async def run() -> None:
            self._loop = asyncio.get_running_loop()
            ready.set()
            await self.engine.run()

        def work() -> None:
            try:
                anyio.run(run)
            except BaseException as fault:
                self.fault = fault
            finally:
                ready.set()
                self._idle.set()

        threading.Thread(target=work, name="passgrid-engine", daemon=True).start()
        ready.wait()

    def wait(self, timeout: float | None = None) -> bool:
        """Whether the engine has stopped."""
        return self._idle.wait(timeout)

    @property
    def worth_watching(self) -> bool:
        """False once nobody is there to look, or the recording can no longer tell the story."""
        return self._attended and not (self.fault or self.journal.failure)

    def close(self) -> None:
        self._reader.close()
        self._writer.close()

    def pause(self, paused: bool) -> None:
        self._tell(lambda: self.engine.pause(paused))

    def unattended(self) -> None:
        """Nobody is left to end a pause."""
        self._attended = False
        self.pause(False)

    def set_jobs(self, jobs: int) -> None:
        self._tell(lambda: self.engine.set_jobs(jobs))

    def stop(self, *, kill: bool, interrupted: bool = False) -> None:
        self._tell(lambda: self.engine.stop(kill=kill, interrupted=interrupted))

    def stop_at_round_end(self) -> None:
        self._tell(self.engine.stop_at_round_end)

    def retry_errors(self) -> None:
        if (self.state.status == ERROR).any():
            self._carry_on(self.engine.retry_errors, only_owed=True)

    def add_rounds(self, rounds: int) -> None:
        """After a stop, all of these run, even if the stop rule is met already."""
        rule = self.state.rule
        total = (len(self.state.plans) if self.state.stop else rule.attempts) + rounds
        least = total if self.state.stop else rule.min_attempts
        longer = msgspec.structs.replace(rule, attempts=total, min_attempts=least)
        self._carry_on(lambda: self.engine.change_rule(longer))

    def peek(self, slot: Slot) -> TrialDetail | None:
        worker = self.engine.workers.get(slot)
        return detail_of(worker.log, self.plan.secrets) if worker else None

    def latest(self, slots: list[Slot]) -> list[str]:
        workers = map(self.engine.workers.get, slots)
        return [self.plan.secrets.mask(worker.log.latest()) if worker else "" for worker in workers]

    def _carry_on(self, command: Callable[[], object], only_owed: bool = False) -> None:
        if (stop := self.state.stop) is None:
            return self._tell(command)
        self.wait()
        self.engine.reopen(events.Resumed(library.now()))
        if only_owed and stop.reason == StopReason.USER:
            self.engine.stop_at_round_end()
        command()
        self.start()

    def _tell(self, command: Callable[[], object]) -> None:
        """Run a command on the engine's loop. An agent may block that, so wait only briefly."""
        done = threading.Event()
        if self._loop is None or self.wait(0):
            return
        with contextlib.suppress(RuntimeError):  # The engine has stopped since.
            self._loop.call_soon_threadsafe(command)
            self._loop.call_soon_threadsafe(done.set)
            done.wait(0.25)

    def stored_detail(self, slot: Slot) -> TrialDetail | None:
        return self._reader.detail_at(int(self.state.slots["detail"][slot]))
