"""A live campaign: an engine, its recording, and a thread that no display can disturb."""

from __future__ import annotations

import asyncio
import random
import threading
from collections import deque
from pathlib import Path
from typing import Any

import msgspec

from passgrid.core.reading.recording import library
from passgrid.core.reading.recording.reader import Recording
from passgrid.core.reading.recording.writer import Writer
from passgrid.core.running.execution.harness import field_keys_of
from passgrid.core.running.execution.local import Executor
from passgrid.core.running.runner.checks import check_ids_hold_no_key
from passgrid.core.running.runner.controls import Command, Extension, Pause, Query, Reply
from passgrid.core.running.runner.engine import Engine
from passgrid.core.running.runner.journal import Journal
from passgrid.core.running.runner.plan import Plan
from passgrid.core.running.templates.survey import kept_folder_of
from passgrid.core.running.trial.event_loops import run_on_spare_loop
from passgrid.core.vocabulary import events
from passgrid.core.vocabulary.events import Slot, TrialDetail
from passgrid.core.vocabulary.state import State

_HANDLING_SECONDS = 0.25


def recorded_settings(plan: Plan) -> dict[str, Any]:
    """The settings as a recording holds them: without secrets, and without its own path."""
    settings: dict[str, Any] = plan.secrets.mask_data(msgspec.to_builtins(plan.settings))
    settings.pop("record", None)
    return settings


def _new_header(plan: Plan, simulated: bool) -> events.Header:
    settings = plan.settings
    seed = settings.seed
    if seed is None:
        seed = random.SystemRandom().randrange(2**31)
    fingerprint = plan.fingerprint()
    is_subset = plan.suite_size > len(plan.tasks)
    return events.Header(
        format=events.FORMAT,
        id=library.new_id(),
        name=plan.name,
        created=library.now(),
        tasks=plan.tasks,
        conditions=plan.conditions,
        rule=settings.rule,
        seed=seed,
        confidence=settings.confidence,
        jobs=plan.jobs,
        agent=plan.agent_label,
        simulated=simulated,
        suite_size=plan.suite_size if is_subset else None,
        baseline=plan.baseline,
        settings=recorded_settings(plan),
        fingerprint=fingerprint.facts,
        files=fingerprint.files,
    )


class Session:
    """Runs the engine in a thread, and is the `Controls` of it."""

    def __init__(self, plan: Plan, writer: Writer, state: State) -> None:
        self.plan = plan
        self.path = writer.path
        self.state = state
        self.fault: BaseException | None = None  # What ended the engine, if it was a bug.
        self.notices_before = len(state.notices)  # Those of earlier runs.
        self.problems: list[str] = []  # Met while reading the recording that it carries on.
        self._attended = True
        self._writer = writer
        self._reader = Recording(writer.path)
        keep_in = None
        if plan.settings.keep or plan.settings.keep_failed:
            keep_in = kept_folder_of(self.path.absolute())
        self.journal = Journal(state, writer, plan.executor.results)
        self.engine = Engine(
            self.journal,
            self._executor(),
            plan.settings,
            plan.tasks,
            self._stored_detail,
            plan.most_jobs,
            keep_in,
            self.path.absolute(),
        )
        self._loop: asyncio.AbstractEventLoop | None = None
        self._inbox: deque[tuple[Command, threading.Event]] = deque()
        self._idle = threading.Event()
        self._idle.set()

    @classmethod
    def create(cls, plan: Plan, *, simulated: bool = False) -> Session:
        """Begin a new recording for the plan."""
        check_ids_hold_no_key(plan.tasks, plan.secrets)
        header = plan.secrets.mask_data(_new_header(plan, simulated))
        if plan.settings.record:
            writer = Writer.create(Path(plan.settings.record), header)
            library.remember(writer.path, header.id, header.name)
        else:
            writer = Writer.create(library.place_for(header.id, header.name), header)
        session = cls(plan, writer, State(header))
        for text in plan.advice:
            session.journal.emit(events.Notice(text, lasting=False))
        for text in plan.caveats:
            session.journal.emit(events.Notice(text))
        return session

    def start(self) -> None:
        """Run the engine in the background, until it stops."""
        self._idle.clear()
        threading.Thread(target=self._run_engine, name="passgrid-engine", daemon=True).start()

    def wait(self, timeout: float | None = None) -> bool:
        """Wait for the engine to stop, and return whether it has."""
        return self._idle.wait(timeout)

    def close(self) -> None:
        self._reader.close()
        self._writer.close()

    @property
    def available(self) -> bool:
        """False once nobody is there to look, or the recording no longer shows the campaign."""
        return self._attended and not (self.fault or self.journal.failure)

    def unattended(self) -> None:
        """The screen is gone, so nobody is left to end a pause."""
        self._attended = False
        self.send(Pause(False))

    def send(self, command: Command) -> Reply:
        """Get a command to the engine, from any thread or from a signal handler."""
        if isinstance(command, Query):
            return self.engine.handle(command)
        if self.state.stop is None:
            self._send_to_the_loop(command)
        elif isinstance(command, Extension):
            self.wait()
            self.engine.handle(command)
            if self.state.stop is None:
                self.start()
        return Reply()

    def _send_to_the_loop(self, command: Command) -> None:
        handled = threading.Event()
        self._inbox.append((command, handled))
        loop = self._loop
        if loop is None:
            return  # The engine reads its inbox as it starts.
        try:
            loop.call_soon_threadsafe(self._read_inbox)
        except RuntimeError:
            return  # The loop has closed.
        # The sender likes to see the effect at once, but an agent may be blocking the loop.
        handled.wait(_HANDLING_SECONDS)

    def _read_inbox(self) -> None:
        while self._inbox:
            command, handled = self._inbox.popleft()
            if self.state.stop is None:
                self.engine.handle(command)
            handled.set()

    def _run_engine(self) -> None:
        async def run() -> None:
            self._loop = asyncio.get_running_loop()
            self._read_inbox()
            await self.engine.run()

        try:
            run_on_spare_loop(run)
        except BaseException as fault:
            self.fault = fault
        finally:
            self._loop = None  # It may go on to serve another campaign.
            self._inbox.clear()  # What came too late must not reach a later run.
            self._idle.set()

    def _executor(self) -> Executor:
        plan = self.plan
        if not plan.settings.dask:
            return plan.executor
        from passgrid.core.running.cluster.executor import ClusterExecutor

        return ClusterExecutor(
            plan.settings,
            field_keys_of(plan.tasks),
            plan.executor.regrades,
            plan.jobs,
            self.journal.emit,
        )

    def _stored_detail(self, slot: Slot) -> TrialDetail | None:
        return self._reader.detail_at(int(self.state.slots["detail"][slot]))
