"""The trial processes of a campaign.

By default all trials share one process, and so one copy of the user's module. With `--isolate`,
each process runs one trial at a time, and is replaced when that trial times out.
"""

from __future__ import annotations

import contextlib
import os
import sys
import tempfile
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence

import anyio
from msgspec.structs import replace

from passgrid.core.base.errors import PassgridError
from passgrid.core.input.settings.schema import Settings
from passgrid.core.running.execution.profile import Profile, Workload
from passgrid.core.running.process.supervisor import Supervisor
from passgrid.core.running.trial.log import TrialLog
from passgrid.core.running.trial.messages import (
    Concluded,
    Emit,
    TrialRequest,
    TrialResult,
    TrialUpdate,
)
from passgrid.core.running.trial.results import ResultMaker
from passgrid.core.running.trial.verdict import no_verdict
from passgrid.core.running.workers import protocol
from passgrid.core.running.workers.trial_process import PROCESS_LOST, TrialProcess

_MOST_RETRIES_ALONE_AT_ONCE = 8
Conditions = tuple[str, ...]  # Those that one process can serve.


class ProcessPool:
    def __init__(
        self,
        settings: Settings,
        field_keys: set[str],
        conditions: Sequence[str] | None = None,
        import_path: Sequence[str] = (),
    ) -> None:
        """`conditions` are those whose agents are needed: by default all, and none for grading."""
        self.results = ResultMaker.of(settings)
        self.regrades = False  # Until `check` has seen the grader.
        self.shows_output = True  # What the user's code prints outside any trial.
        if settings.rpm:
            self._pace_file = tempfile.NamedTemporaryFile(prefix="passgrid-pace-")  # noqa: SIM115
            settings = replace(settings, pace_file=self._pace_file.name)
        self._settings = settings
        self._field_keys = field_keys
        self._import_path = list(import_path)
        if conditions is None:
            conditions = list(settings.agents())
        self._groups = _groups_of(settings, conditions)
        self._supervisor = Supervisor()
        self._guardian: contextlib.ExitStack | None = None  # From the first process to the end.
        self._processes: list[TrialProcess] = []
        self._not_yet_connected: list[tuple[Conditions, TrialProcess]] = []
        self._idle: defaultdict[Conditions, list[TrialProcess]] = defaultdict(list)
        self._shared: TrialProcess | None = None
        self._lost_once: set[tuple[str, int, str]] = set()
        self._one_process_only = False

    def check(self, workload: Workload) -> Profile:
        """Import the user's code, and check it. The processes that did so stay for the trials."""
        self._start_guardian()
        try:
            started = [(group, self._start(group, workload)) for group in self._groups]
            profiles = [self._load(process) for _, process in started]
        except BaseException:
            self.dismiss()
            raise
        self._not_yet_connected = started
        profile = Profile.joined([profile for profile in profiles if profile])
        self.regrades = not profile.needs_surroundings
        return profile

    def dismiss(self) -> None:
        """End the processes that `check` started, where no trial will run in them."""
        for process in self._processes:
            process.kill()
        self._processes.clear()
        self._not_yet_connected.clear()
        self._end_guardian()

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self._starting_shared = anyio.Lock(fast_acquire=True)
        self._retries_alone = anyio.Semaphore(_MOST_RETRIES_ALONE_AT_ONCE)
        self._start_guardian()
        try:
            while self._not_yet_connected:
                group, process = self._not_yet_connected.pop()
                await process.connect()
                self._idle[group].append(process)
            yield
        finally:
            try:
                await self._close_all()
            finally:
                self._end_guardian()

    async def execute(self, request: TrialRequest, emit: Emit, log: TrialLog) -> None:
        try:
            reflection = await self._run(request, emit, log)
        except PassgridError as error:
            halt = f"A new process cannot run the agent: {error}"
            emit(Concluded(TrialResult(no_verdict("set-up", str(error), halt=halt))))
            return
        if reflection:
            # If no process can be had, the next trial says so.
            with contextlib.suppress(PassgridError):
                await self._run(reflection, emit, TrialLog.of(reflection))

    async def _run(self, request: TrialRequest, emit: Emit, log: TrialLog) -> TrialRequest | None:
        if self._settings.isolate:
            return await self._run_alone(request, emit, log)
        if not self._one_process_only:
            try:
                if request.names not in self._lost_once:
                    return await self._run_shared(request, emit, log)
                # If it is this trial that ends its process, it now takes no other with it.
                async with self._retries_alone:
                    return await self._run_alone(request, emit, log)
            except PassgridError:
                # The import may take what only one process can have, such as a port or a lock.
                self._one_process_only = True
        return await self._run_shared(request, emit, log)

    async def _run_shared(
        self, request: TrialRequest, emit: Emit, log: TrialLog
    ) -> TrialRequest | None:
        def noting_losses(update: TrialUpdate) -> None:
            if isinstance(update, Concluded) and update.result.verdict.mode == PROCESS_LOST:
                self._lost_once.add(request.names)
            emit(update)

        async with self._starting_shared:
            if self._shared is None or not self._shared.is_alive:
                if self._shared:
                    await self._retire(self._shared)
                    self._shared = None
                while self._one_process_only and self._has_retries_alone():
                    await anyio.sleep(0.05)
                self._shared = await self._take(self._groups[0])
            process = self._shared
        return await process.run(request, noting_losses, log)

    async def _run_alone(
        self, request: TrialRequest, emit: Emit, log: TrialLog
    ) -> TrialRequest | None:
        group = self._group_of(request.condition)
        process = await self._take(group)
        try:
            return await process.run(request, emit, log)
        finally:
            if process.is_alive and not process.has_abandoned_code:
                self._idle[group].append(process)
            else:
                await self._retire(process)

    def _has_retries_alone(self) -> bool:
        return self._retries_alone.value < _MOST_RETRIES_ALONE_AT_ONCE

    def _group_of(self, condition: str) -> Conditions:
        for group in self._groups:
            if condition in group:
                return group
        return self._groups[0]  # The one that has no agent, and only grades.

    async def _take(self, group: Conditions) -> TrialProcess:
        """A warm process, or else a new one."""
        while self._idle[group]:
            process = self._idle[group].pop()
            if process.is_alive:
                return process
            await self._retire(process)
        process = self._start(group, None)
        try:
            await anyio.to_thread.run_sync(self._load, process, abandon_on_cancel=True)
            await process.connect()
        except BaseException:
            process.kill()
            self._forget(process)
            raise
        return process

    def _start(self, group: Conditions, workload: Workload | None) -> TrialProcess:
        load = protocol.Load(
            self._settings, self._field_keys, list(group), self._import_path, workload
        )
        process = TrialProcess(load, self._supervisor.mark, self._show)
        self._supervisor.add_group(process.group)
        self._processes.append(process)
        return process

    def _load(self, process: TrialProcess) -> Profile | None:
        loaded = process.load()
        for name, value in loaded.secrets:
            self.results.secrets.add(name, value)
        return loaded.profile

    def _start_guardian(self) -> None:
        if self._guardian is None:
            guardian = contextlib.ExitStack()
            guardian.enter_context(self._supervisor.guarded())
            self._guardian = guardian

    def _end_guardian(self) -> None:
        if self._guardian is not None:
            self._guardian.close()
            self._guardian = None

    async def _retire(self, process: TrialProcess) -> None:
        await process.close(at_once=True)
        self._forget(process)

    def _forget(self, process: TrialProcess) -> None:
        self._supervisor.remove_group(process.group)
        self._processes.remove(process)

    async def _close_all(self) -> None:
        with anyio.CancelScope(shield=True):
            async with anyio.create_task_group() as group:
                for process in self._processes:
                    group.start_soon(process.close)
        self._processes.clear()
        self._idle.clear()
        self._shared = None

    def _show(self, output: bytes) -> None:
        """It goes to standard error, where it cannot spoil a report."""
        if self.shows_output and sys.__stderr__:
            with contextlib.suppress(OSError, ValueError):
                os.write(sys.__stderr__.fileno(), output)


def _groups_of(settings: Settings, conditions: Sequence[str]) -> list[Conditions]:
    """Under `--isolate`, conditions share processes only if their imports would be the same."""
    if not settings.isolate or not conditions:
        return [tuple(conditions)]
    agents = settings.agents()
    groups: dict[object, list[str]] = {}
    for name in conditions:
        agent = agents[name]
        key = (agent.python, agent.tools, frozenset(agent.env.items()))
        groups.setdefault(key, []).append(name)
    return [tuple(group) for group in groups.values()]
