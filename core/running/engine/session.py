"""Run a campaign's engine and its recording on a thread that no display can disturb."""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from datetime import datetime
from pathlib import Path
from typing import Any

import anyio
import msgspec

from passgrid.core.analysis.recording import library
from passgrid.core.analysis.recording.reader import Recording
from passgrid.core.analysis.recording.writer import Writer
from passgrid.core.analysis.reports import json_form
from passgrid.core.analysis.sources.opening import findings_of, open_source
from passgrid.core.base.errors import PassgridError, os_cause
from passgrid.core.base.text import count, first_lines
from passgrid.core.input import git, provenance
from passgrid.core.input.tasks import field_keys_of
from passgrid.core.records import events
from passgrid.core.records.events import FileDigests, Notice, Slot, TrialDetail
from passgrid.core.records.fingerprint import COMMIT, GIT_REFUSED
from passgrid.core.records.state import State
from passgrid.core.running.context.event_loops import run_on_spare_loop
from passgrid.core.running.engine.control_socket import ControlServer
from passgrid.core.running.engine.controls import (
    AddReview,
    Command,
    ControlReply,
    Extension,
    Ping,
    Query,
)
from passgrid.core.running.engine.engine import Engine
from passgrid.core.running.engine.journal import Journal
from passgrid.core.running.engine.plan import Plan, seed_of
from passgrid.core.running.engine.preflight import check_ids_hold_no_key
from passgrid.core.running.execution.executor import Executor
from passgrid.core.running.sandbox.processes import run_hook
from passgrid.core.running.sandbox.templates.files import is_within
from passgrid.core.running.sandbox.templates.paths import shared_folder

_HANDLING_SECONDS = 2.0
_ON_END_SECONDS = 600
_LOOK_SECONDS = 1.0
_MOST_CHANGES = 8
_GIT_REFUSED = (
    "git does not read this checkout, so a change to its files will go unnoticed. `git status` "
    "says why. If another user owns it, set safe.directory."
)
_STOPPED = ControlReply(error="The campaign has stopped. `passgrid resume` carries it on.")


def recorded_settings(plan: Plan) -> dict[str, Any]:
    """Return the settings as a recording holds them, without secrets or the recording's path."""
    settings: dict[str, Any] = plan.secrets.mask_data(msgspec.to_builtins(plan.settings))
    settings.pop("record", None)
    settings.pop("sandbox_spec", None)
    return settings


def _new_header(plan: Plan, simulated: bool) -> events.Header:
    settings = plan.settings
    fingerprint = plan.fingerprint
    is_subset = plan.suite_size > len(plan.tasks)
    header = events.Header(
        format=events.FORMAT,
        id=library.new_id(),
        name=plan.name,
        created=library.now(),
        tasks=plan.tasks,
        conditions=plan.conditions,
        rule=settings.rule,
        seed=seed_of(settings),
        confidence=settings.confidence,
        jobs=plan.jobs,
        agent=plan.agent_label,
        simulated=simulated,
        suite_size=plan.suite_size if is_subset else None,
        baseline=plan.baseline.outcomes,
        baseline_doubt=plan.baseline_doubt,
        settings=recorded_settings(plan),
        fingerprint=fingerprint.facts,
        files=fingerprint.files,
        method=plan.method,
        picked_for=plan.picked.outcomes,
        picked_in=plan.picked.campaign_id,
        quarantined=plan.quarantined,
    )
    return provenance.with_its_commit(
        header, Path(settings.folder), settings.label, plan.secrets.mask
    )


class Session:
    """A session runs the engine on a thread, and serves as the engine's `Controls`."""

    def __init__(self, plan: Plan, writer: Writer, state: State) -> None:
        self.plan = plan
        self.path = writer.path
        self.state = state
        self.fault: BaseException | None = None  # This is set if a bug ended the engine.
        self.notices_before = len(state.notices)  # Earlier runs left this many.
        self.problems: list[str] = []  # Reading a resumed recording may give warnings.
        self.concluded = threading.Event()  # This is set after the stop and `--on-end`.
        self._is_held_open = False
        self._is_closed = False
        self._restarting = threading.Lock()
        self._server: ControlServer | None = None
        self._writer = writer
        writer.on_rewritten = self._follow_the_recording
        self._code_watch = _CodeWatch(plan, state)
        self._reader = Recording(writer.path)
        keep_in = None
        if plan.settings.keep:
            keep_in = library.kept_folder_of(self.path.absolute())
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
        self._inbox: deque[tuple[Command, Future[ControlReply]]] = deque()
        self._idle = threading.Event()
        self._idle.set()

    @classmethod
    def create(cls, plan: Plan, *, simulated: bool = False) -> Session:
        """Begin a new recording for the plan."""
        check_ids_hold_no_key(plan.tasks, plan.secrets)
        header = plan.secrets.mask_data(_new_header(plan, simulated))
        writer = Writer.in_library(header, plan.settings.record)
        session = cls(plan, writer, State(header))
        for text in plan.advice:
            session.journal.emit(events.Notice(text, lasting=False))
        for text in plan.caveats + [_GIT_REFUSED] * (GIT_REFUSED in plan.fingerprint.facts):
            session.journal.emit(events.Notice(text))
        return session

    def listen(self) -> None:
        """Take commands from other processes, if a socket can be had."""
        if self._server:
            return
        try:
            self._server = ControlServer(self.path, self)
        except OSError as error:
            text = f"`watch` and `ctl` cannot steer this campaign: {os_cause(error)}."
            self.journal.emit(events.Notice(text, lasting=False))

    def _follow_the_recording(self) -> None:
        """Move the socket, which is named after the file, when the recording is written anew."""
        if self.path != self._writer.path:
            self.path = self._writer.path
            library.remember(self.path, self.state.header.id, self.state.header.name)
        if self._server:
            self._server.close()
            with contextlib.suppress(OSError):
                self._server = ControlServer(self.path, self)

    @property
    def is_listening(self) -> bool:
        return self._server is not None

    def start(self) -> None:
        """Run the engine in the background, until it stops."""
        self.listen()
        self._idle.clear()
        self.concluded.clear()
        threading.Thread(target=self._run_in_thread, name="passgrid-engine", daemon=True).start()

    async def run(self) -> None:
        """Run the engine on the caller's loop, until it stops."""
        self.listen()
        self._loop = asyncio.get_running_loop()
        watching = asyncio.create_task(self._code_watch.keep_looking(self.journal.emit))
        try:
            self._read_inbox()
            await self.engine.run()
            await self._code_watch.look(self.journal.emit)
        finally:
            watching.cancel()
            self._loop = None  # It may go on to serve another campaign.
            self._read_inbox()  # What came too late must not reach a later run.
            if self.plan.settings.on_end:
                with anyio.CancelScope(shield=True):
                    await anyio.to_thread.run_sync(self._run_on_end, self.plan.settings.on_end)
            self.concluded.set()

    def wait(self, timeout: float | None = None) -> bool:
        """Wait for the engine to stop, and return whether it has."""
        return self._idle.wait(timeout)

    @contextlib.contextmanager
    def held_open(self) -> Iterator[None]:
        """Within this block, let a command restart the campaign after it has stopped."""
        self._is_held_open = True
        try:
            yield
        finally:
            with self._restarting:
                self._is_held_open = False

    def close(self) -> None:
        if self._server:
            self._server.close()
        with self._restarting:  # A review may be on its way to the file.
            self._reader.close()
            self._writer.close()
            self._is_closed = True
        if self.plan.preparation:
            self.plan.preparation.close()

    @property
    def available(self) -> bool:
        """Return whether the session is open, and the recording still shows the campaign."""
        return not (self._is_closed or self.fault or self.journal.failure)

    def send(self, command: Command) -> ControlReply:
        """Get a command to the engine, from any thread."""
        if isinstance(command, Ping):
            return ControlReply(is_over=self._is_held_open and self.concluded.is_set())
        if isinstance(command, Query):
            return self.engine.handle(command)
        if self.state.stop is None:
            return self._send_to_the_loop(command)
        if isinstance(command, Extension):
            return self._extend(command)
        if isinstance(command, AddReview):
            with self._restarting:
                if self.state.stop is not None and self.concluded.is_set() and self.available:
                    return self.engine.handle(command)
        return _STOPPED

    def _extend(self, command: Extension) -> ControlReply:
        with self._restarting:
            if not self._is_held_open or self.state.stop is None:
                return _STOPPED
            if not self.wait(_HANDLING_SECONDS):
                return ControlReply(
                    error="The campaign is still winding up. Try again in a moment."
                )
            reply = self.engine.handle(command)
            if self.state.stop is None:
                self.start()
            return reply

    def _send_to_the_loop(self, command: Command) -> ControlReply:
        reply: Future[ControlReply] = Future()
        self._inbox.append((command, reply))
        loop = self._loop
        if loop is None:
            return ControlReply()  # The engine reads its inbox as it starts.
        try:
            loop.call_soon_threadsafe(self._read_inbox)
            return reply.result(_HANDLING_SECONDS)
        except RuntimeError:  # The loop has closed.
            return _STOPPED
        except TimeoutError:  # An agent is blocking the loop. The command is carried out after it.
            return ControlReply()

    def _read_inbox(self) -> None:
        while self._inbox:
            command, reply = self._inbox.popleft()
            reply.set_result(_STOPPED if self.state.stop else self.engine.handle(command))

    def _run_in_thread(self) -> None:
        try:
            run_on_spare_loop(self.run)
        except BaseException as fault:
            self.fault = fault
        finally:
            self._idle.set()

    def _run_on_end(self, command: str) -> None:
        try:
            with open_source(self.path) as recording:
                report = json.dumps(json_form.as_dict(findings_of(recording)))
        except PassgridError as error:
            problem = f"as there is no report: {error}"
        else:
            variables = {"PASSGRID_RECORDING": str(self.path.absolute())}
            folder = self.plan.settings.folder
            problem = run_hook(command, report, variables, _ON_END_SECONDS, folder)
        if problem:
            self.journal.emit(events.Notice(f"The --on-end command failed, {problem}"))

    def _executor(self) -> Executor:
        plan = self.plan
        if not plan.settings.dask:
            return plan.executor
        from passgrid.core.running.workers.dask import ClusterExecutor

        return ClusterExecutor(
            plan.settings,
            field_keys_of(plan.tasks),
            plan.executor.regrades,
            plan.jobs,
            self.journal.emit,
        )

    def _stored_detail(self, slot: Slot) -> TrialDetail | None:
        return self._reader.detail_at(int(self.state.slots["detail"][slot]))


class _CodeWatch:
    """A watch names code that changes mid-campaign, since later trials measure other code."""

    def __init__(self, plan: Plan, state: State) -> None:
        self._plan = plan
        self._state = state
        self._folder = Path(plan.settings.folder)
        self._fingerprint = plan.fingerprint
        files = self._fingerprint.files or FileDigests()
        root = git.root_of(self._folder) if COMMIT in self._fingerprint.facts else None
        top = os.path.realpath(root or self._folder)
        names = files.scripts | files.committed | files.changed
        paths = [os.path.normpath(f"{top}/{name}") for name in names]
        if template := plan.settings.template:  # It is frozen, so its edits reach no trial.
            frozen = os.path.realpath(shared_folder(template))
            if not is_within(os.path.realpath(self._folder), frozen):
                paths = [path for path in paths if not is_within(path, frozen)]
        self._written_at = {path: _written_at(path) for path in paths}
        self._named: set[str] = set()

    async def keep_looking(self, emit: Callable[[Notice], None]) -> None:
        while True:
            await anyio.sleep(_LOOK_SECONDS)
            await self.look(emit)

    async def look(self, emit: Callable[[Notice], None]) -> None:
        """Emit a notice of any change. Files are read only if a modification time has moved."""
        now = {path: _written_at(path) for path in self._written_at}
        moved = [path for path in now if now[path] != self._written_at[path]]
        if not moved:
            return
        trials = count(self._state.settled, "trial")
        latest = await anyio.to_thread.run_sync(self._plan.take_fingerprint)
        changes = provenance.changes(self._fingerprint, latest, self._folder)
        self._written_at, self._fingerprint = now, latest
        # A file that the trials themselves keep writing is named once.
        changes = [change for change in changes if change not in self._named]
        self._named.update(changes)
        if changes:
            written = max(now[path] for path in moved)
            when = datetime.fromtimestamp(written) if written else datetime.now()
            what = "; ".join(first_lines(changes, _MOST_CHANGES))
            text = f"The code changed at {when:%H:%M:%S}, after about {trials}: {what}."
            emit(Notice(f"{text} The figures may mix two set-ups."))


def _written_at(path: str) -> float:
    try:
        return os.stat(path).st_mtime
    except (OSError, ValueError):
        return 0.0
