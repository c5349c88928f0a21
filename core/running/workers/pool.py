"""Start, reuse and replace the trial processes of a campaign.

By default, trials share one process for each set of variables, and so one copy of the user's
module. With `--isolate`, each process runs one trial at a time, and is replaced at a timeout.
In a sandbox, a Python agent's process is started inside it, for that one trial.
"""

from __future__ import annotations

import contextlib
import os
import sys
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence

import anyio
from msgspec.structs import replace

from passgrid.core.base.errors import NoVerdict, PassgridError
from passgrid.core.base.stages import stage
from passgrid.core.input.settings.schema import Settings
from passgrid.core.running.agents.base import agent_class
from passgrid.core.running.context.log import TrialLog
from passgrid.core.running.context.messages import (
    Cause,
    Concluded,
    Emit,
    TrialRequest,
    TrialResult,
    TrialUpdate,
    no_verdict,
)
from passgrid.core.running.context.results import ResultMaker
from passgrid.core.running.execution.profile import Profile, Workload
from passgrid.core.running.sandbox.guardian import MARK_VARIABLE
from passgrid.core.running.sandbox.mounts import Mount
from passgrid.core.running.sandbox.sandbox import Sandbox, SharedResources
from passgrid.core.running.sandbox.templates.paths import template_of
from passgrid.core.running.workers import protocol
from passgrid.core.running.workers.process import TrialProcess

_MOST_ALONE_AT_ONCE = 32
_MOST_SHARED_PROCESSES = 32
Conditions = tuple[str, ...]  # One process can serve all of these.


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
        self.regrades = False  # `check` sets this once it has seen the grader.
        self.shows_output = True
        self._shared_resources = SharedResources(settings, field_keys, self.results.secrets)
        self._shared_folder = str(self._shared_resources.root / "shared")
        self._settings = replace(settings, shared_folder=self._shared_folder)
        self._field_keys = field_keys
        self._import_path = list(import_path)
        if conditions is None:
            conditions = list(settings.agents())
        self._groups = process_groups(settings, conditions)
        self._group_of = {name: group for group in self._groups for name in group}
        self._supervisor = self._shared_resources.supervisor
        agents = settings.agents()
        self.sandboxes_python = settings.sandbox_spec.kind in ("folder", "bubblewrap") and any(
            agents[name].python or agents[name].tools for name in conditions
        )
        self._guardian: contextlib.ExitStack | None = None  # It starts with the first process.
        self._processes: list[TrialProcess] = []
        self._not_yet_connected: list[tuple[Conditions, TrialProcess]] = []
        self._idle: defaultdict[Conditions, list[TrialProcess]] = defaultdict(list)
        self._shared: dict[Conditions, TrialProcess] = {}
        self._has_lost_a_process = False
        self._one_process_only = False

    @stage("Importing your Python code")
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
        if self.sandboxes_python:
            self.dismiss()
        profile = Profile.joined([profile for profile in profiles if profile])
        self.regrades = not profile.needs_workspace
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
        self._alone = anyio.Semaphore(_MOST_ALONE_AT_ONCE)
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
            emit(Concluded(TrialResult(no_verdict(Cause.SET_UP, str(error), halt=halt))))
            return
        if reflection:
            # If no process can be had, the next trial says so.
            with contextlib.suppress(PassgridError):
                await self._run(reflection, emit, TrialLog.of(reflection))

    async def _run(self, request: TrialRequest, emit: Emit, log: TrialLog) -> TrialRequest | None:
        if self.sandboxes_python:
            return await self._run_sandboxed(request, emit, log)
        if self._settings.isolate:
            return await self._run_alone(request, emit, log)
        if not self._one_process_only:
            try:
                if not self._has_lost_a_process:
                    return await self._run_shared(request, emit, log)
                # Only a trial that is alone in its process can be blamed for the end of it.
                async with self._alone:
                    return await self._run_alone(request, emit, log)
            except PassgridError:
                # The import may take what only one process can have, such as a port or a lock.
                self._one_process_only = True
        return await self._run_shared(request, emit, log)

    async def _run_shared(
        self, request: TrialRequest, emit: Emit, log: TrialLog
    ) -> TrialRequest | None:
        def noting_losses(update: TrialUpdate) -> None:
            if isinstance(update, Concluded) and update.result.verdict.mode == Cause.PROCESS:
                self._has_lost_a_process = True
            emit(update)

        group = self._group_for(request)
        async with self._starting_shared:
            if group in self._shared and not self._shared[group].is_alive:
                await self._retire(self._shared.pop(group))
            if group not in self._shared:
                while self._one_process_only and self._alone.value < _MOST_ALONE_AT_ONCE:
                    await anyio.sleep(0.05)
                self._shared[group] = await self._take(group)
            process = self._shared[group]
        return await process.run(request, noting_losses, log)

    async def _run_alone(
        self, request: TrialRequest, emit: Emit, log: TrialLog
    ) -> TrialRequest | None:
        group = self._group_for(request)
        process = await self._take(group)
        try:
            return await process.run(request, emit, log)
        finally:
            is_sound = process.is_alive and not process.has_abandoned_code
            if is_sound and not process.serves_once:
                self._idle[group].append(process)
            else:
                await self._retire(process, at_once=not is_sound)

    async def _run_sandboxed(
        self, request: TrialRequest, emit: Emit, log: TrialLog
    ) -> TrialRequest | None:
        """Make a sandbox, have a process inside fill it and run the trial, and then remove it."""
        env = self._settings.agents()[request.condition].env
        sandbox = Sandbox(self._shared_resources, TrialLog.of(request), env, emit)

        def noting_where_to_keep(update: TrialUpdate) -> None:
            if isinstance(update, Concluded) and update.result.detail:
                sandbox.log.kept = update.result.detail.kept
            emit(update)

        try:
            try:
                await sandbox.open(request.task, request.recording, self._mounts_for(request))
            except (NoVerdict, OSError) as error:
                verdict = no_verdict(Cause.SET_UP, f"the set-up failed, {error}")
                emit(Concluded(TrialResult(verdict)))
                return None
            process = await self._new_process(self._group_for(request), sandbox)
            try:
                return await process.run(request, noting_where_to_keep, log)
            finally:
                await self._retire(process, at_once=process.has_abandoned_code)
        finally:
            await sandbox.close()

    def _mounts_for(self, request: TrialRequest) -> list[Mount]:
        """Return the mounts that passgrid's own code needs inside the sandbox."""
        os.makedirs(self._shared_folder, exist_ok=True)
        mounts = [Mount(self._shared_folder, self._shared_folder, is_writable=True)]
        if self._settings.template:
            template = template_of(self._settings.template, request.task)
            frozen = os.path.dirname(self._settings.sandbox_spec.templates[template].folder)
            mounts.append(Mount(frozen, frozen))
        return mounts

    def _group_for(self, request: TrialRequest) -> Conditions:
        # A pool that only grades has one group, with no agent.
        return self._group_of.get(request.condition, self._groups[0])

    async def _take(self, group: Conditions) -> TrialProcess:
        """Return an idle process, or else a new one."""
        while self._idle[group]:
            process = self._idle[group].pop()
            if process.is_alive:
                return process
            await self._retire(process)
        return await self._new_process(group)

    async def _new_process(self, group: Conditions, sandbox: Sandbox | None = None) -> TrialProcess:
        process = self._start(group, None, sandbox)
        try:
            await anyio.to_thread.run_sync(self._load, process, abandon_on_cancel=True)
            await process.connect()
        except BaseException:
            process.kill()
            self._forget(process)
            raise
        return process

    def _start(
        self, group: Conditions, workload: Workload | None, sandbox: Sandbox | None = None
    ) -> TrialProcess:
        settings = self._settings
        if sandbox:
            settings = replace(
                settings, sandbox_spec=replace(settings.sandbox_spec, base=sandbox.base)
            )
        load = protocol.Load(settings, self._field_keys, list(group), self._import_path, workload)
        process = TrialProcess(load, sandbox.start_of if sandbox else self._start_of, self._show)
        self._supervisor.add_group(process.group)
        self._processes.append(process)
        return process

    def _start_of(self, argv: list[str]) -> tuple[list[str], dict[str, str]]:
        return argv, {**os.environ, MARK_VARIABLE: self._supervisor.mark}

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

    async def _retire(self, process: TrialProcess, at_once: bool = True) -> None:
        await process.close(at_once)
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
        self._shared.clear()

    def _show(self, output: bytes) -> None:
        """Show a process's output on standard error, where it cannot spoil a report."""
        if self.shows_output and sys.__stderr__:
            with contextlib.suppress(OSError, ValueError):
                os.write(sys.__stderr__.fileno(), output)


def process_groups(settings: Settings, conditions: Sequence[str]) -> list[Conditions]:
    """Group the conditions by their variables, since a module may keep a value that it has read.

    A sweep may have thousands of groups. They share one process, under `AgentVariables`' watch.
    """
    agents = settings.agents()
    groups: dict[object, list[str]] = {}
    for name in conditions:
        agent = agents[name]
        calls_user_code = agent_class(agent, settings).calls_user_code(agent)
        variables = frozenset(agent.env.items()) if calls_user_code else None
        code = (agent.python, agent.tools) if settings.isolate else None
        groups.setdefault((variables, code), []).append(name)
    if not groups or (len(groups) > _MOST_SHARED_PROCESSES and not settings.isolate):
        return [tuple(conditions)]
    return [tuple(group) for group in groups.values()]
