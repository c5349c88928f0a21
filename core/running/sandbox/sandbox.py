"""Give a trial its scratch folder, its environment and its processes."""

from __future__ import annotations

import contextlib
import errno
import itertools
import os
import shutil
import tempfile
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping, Sequence
from functools import cached_property, partial
from operator import methodcaller
from pathlib import Path
from typing import TYPE_CHECKING, Any

import anyio

from passgrid.core.base.errors import NoVerdict, describe, os_cause
from passgrid.core.base.text import name_key
from passgrid.core.input import placeholders
from passgrid.core.input.sandbox_spec import WORK
from passgrid.core.input.secrets import Secrets
from passgrid.core.input.settings.schema import Hook, Settings
from passgrid.core.input.tasks import field_of
from passgrid.core.records.events import Task
from passgrid.core.records.values import as_text
from passgrid.core.running.context.clock import StallWatch, TrialClock
from passgrid.core.running.context.log import TrialLog
from passgrid.core.running.context.messages import Emit, Noticed
from passgrid.core.running.context.output import OutputBuffer
from passgrid.core.running.context.trial import Trial
from passgrid.core.running.providers.access import Network, ProviderAccess
from passgrid.core.running.sandbox.guardian import MARK_VARIABLE
from passgrid.core.running.sandbox.processes import Child, Supervisor, new_scratch_root
from passgrid.core.running.sandbox.templates.files import remove_folder
from passgrid.core.running.sandbox.templates.paths import template_of

if TYPE_CHECKING:
    from passgrid.core.running.sandbox.backends import Backend
    from passgrid.core.running.sandbox.mounts import Mount
    from passgrid.core.running.sandbox.templates.template_copy import TemplateCopy

# The agent may have been meant to build the program, so a list ends as it would in a shell.
_EXIT_OF_A_SHELL = {errno.ENOENT: 127, errno.EACCES: 126, errno.ENOEXEC: 126}
_RELEASE_SECONDS = 10.0
_NUMBERS_A_FORK = 10_000
# Commands get UTF-8 whatever the locale, which in containers is often ASCII.
_to_bytes = methodcaller("encode", "utf-8", "surrogateescape")
_FOLDERS_A_BATCH = 50  # The guardian removes what is left at the end.


class SharedResources:
    """A campaign's sandboxes share a parent folder, a guardian and network connections."""

    def __init__(self, settings: Settings, field_keys: Collection[str], secrets: Secrets) -> None:
        """`field_keys` holds the `name_key` of each field that any task has."""
        self.settings = settings
        self.field_keys = field_keys
        self.secrets = secrets
        self.stalls = StallWatch(is_isolated=settings.isolate)
        self.root = new_scratch_root()
        self.supervisor = Supervisor(str(self.root))
        self.environment = dict(os.environ)
        if settings.template or settings.sandbox_spec.kind != "none":
            from passgrid.core.running.sandbox.templates.repositories import VARIABLES

            for name in VARIABLES:
                self.environment.pop(name, None)
        self.cleared = os.environ.keys() - self.environment.keys()
        self.encoded_environment = _encoded(self.environment)
        self.numbers = itertools.count(1)
        self.network = Network(settings)
        # Trials write to the disks that hold these folders.
        self.disks = (str(self.root.parent), settings.folder)
        self._empty_folders: list[str] = []
        self._start_guardian: Callable[[], object] | None = None

    @contextlib.asynccontextmanager
    async def running(self, ends_own_children: bool) -> AsyncIterator[None]:
        """Let sandboxes be used inside this block, which ends with no process or folder left."""
        try:
            with contextlib.ExitStack() as stack:
                guardian = self.supervisor.guarded(ends_own_children)
                self._start_guardian = partial(stack.enter_context, guardian)
                yield
        finally:
            self._start_guardian = None
            await self.network.close()

    def need_guardian(self) -> None:
        """Start the guardian, before the first process or folder. Mere requests need none."""
        if self._start_guardian:
            self._start_guardian()
            self._start_guardian = None

    def continue_in_a_fork(self, number: int) -> None:
        """Give this fork's folders and marks numbers that no earlier one has used."""
        self.numbers = itertools.count(number * _NUMBERS_A_FORK + 1)

    def remove_later(self, empty_folder: str) -> None:
        """Remove folders in batches and off the event loop, since each can wait for the disk."""
        self._empty_folders.append(empty_folder)
        if len(self._empty_folders) == _FOLDERS_A_BATCH:
            batch, self._empty_folders = self._empty_folders, []
            threading.Thread(target=_remove_all, args=(batch,), daemon=True).start()


class Sandbox:
    def __init__(
        self, shared: SharedResources, log: TrialLog, env: dict[str, str], emit: Emit
    ) -> None:
        self.shared = shared
        self.log = log
        log.timeout = log.timeout or shared.settings.timeout
        self.env = env  # The trial's commands get these variables too.
        self.emit = emit
        self.tools: object = None  # This is the trial's instance of the `--tools` class.
        self.agent_memory: Any = None  # The agent keeps this from one turn to the next.
        self.on_close: list[Callable[[], Awaitable[object]]] = []
        self.clock = TrialClock(log, shared.settings, shared.stalls)
        self.providers = ProviderAccess(shared.network, log, self.clock, emit)
        self.is_asking_a_judge = False
        self._number = next(shared.numbers)
        self._mark = f"{shared.supervisor.mark}{self._number}."
        self._spec = shared.settings.sandbox_spec
        # This folder holds all of the trial's files. Outside a sandbox, it is the scratch folder.
        self.base = self._spec.base or f"{shared.root}/{self._number}"
        self._backend: Backend | None = None
        self._folder: str | None = None
        self._aside: Path | None = None  # It keeps what the set-up wrote, to compare with later.
        self._services: list[Child] = []
        self._closed = False

    def notice(self, text: str) -> None:
        self.emit(Noticed(text))

    def trial(self) -> Trial:
        return Trial(self.log, self.env, self.folder, self.tools)

    def apply_to_this_process(self) -> None:
        """Give Python code the variables and the folder that a command would get.

        They are not changed back. Code that passes its deadline must not find itself in the
        user's own folder, and the next trial in this process sets the same variables.
        """
        os.chdir(self.working_folder())
        for name in self.shared.cleared:
            os.environ.pop(name, None)
        if self._backend:
            tempfile.tempdir = None  # It would still name the folder that all trials share.
        for name, value in self._variables().items():
            if os.environ.get(name) != value:
                os.environ[name] = value

    def folder(self) -> Path:
        """Return the scratch folder. It is made on first use, since many agents never ask."""
        return Path(self._scratch_folder())

    def _scratch_folder(self) -> str:
        if self._folder is not None:
            return self._folder
        folder = self.base if self._spec.kind == "none" else f"{self.base}/{WORK}"
        if not self._closed:  # An abandoned thread may still ask, and nobody would remove it.
            self.shared.need_guardian()
            try:
                os.mkdir(folder)
            except (FileNotFoundError, FileExistsError):
                self.shared.root.mkdir(mode=0o700, exist_ok=True)
                os.makedirs(folder, exist_ok=True)
            self._folder = folder
        return folder

    def holds_files(self) -> bool:
        try:
            return self._folder is not None and bool(os.listdir(self._folder))
        except OSError:  # The agent may have removed its folder.
            return False

    @cached_property
    def steps_file(self) -> str:
        return f"{self._scratch_folder()}.steps.jsonl"

    async def copy_template(self, task: Task) -> TemplateCopy:
        """Fill the scratch folder from the task's template."""
        # Most campaigns have no template, and need not load this.
        from passgrid.core.running.sandbox.templates.template_copy import TemplateCopy

        settings = self.shared.settings
        frozen = self._spec.templates[template_of(settings.template or "", task)]
        self._aside = self.shared.root / f"{self._number}.before"
        template_copy = TemplateCopy(frozen, self._scratch_folder(), str(self._aside))
        moved_variables = await template_copy.fill()
        if settings.works_in_scratch and not settings.image:
            self.env = self.env | moved_variables
        return template_copy

    async def open(self, task: Task, recording: str | None, more: Sequence[Mount] = ()) -> None:
        """Start the trial's sandbox, if it has one. Raise `NoVerdict` if that fails."""
        spec = self._spec
        if spec.kind == "none" or spec.base:  # With a base, this process is inside already.
            return
        from passgrid.core.running.sandbox import backends, mounts

        self.folder()
        settings = self.shared.settings
        base = Path(self.base)
        self._backend = backends.backend_at(base, spec, self.shared.supervisor)
        self.env = mounts.furnish(base, spec.git_identity, settings.share) | self.env
        if spec.kind != "folder":
            await self._backend.open(mounts.mounts_for(settings, task, recording, base, more))

    def lookup(self, name: str) -> str | None:
        """Return the value of the placeholder `{name}`, or None if it names nothing."""
        key = name_key(name)
        if key == "dir":
            return self._scratch_folder()
        if key == "attempt":
            return str(self.log.attempt)
        if key == "seed":
            return str(self.log.seed)
        value = self.value_of(name)
        if value is not None:
            return as_text(value)
        # A field that only other tasks have is empty here, not left in braces.
        if key == "expected" or key in self.shared.field_keys:
            return ""
        return None

    def value_of(self, name: str) -> Any:
        """Return a field of the conversation or the task, or None if neither has it."""
        conversation = self.log.conversation
        if conversation and name in conversation.fields:
            return conversation.fields[name]
        return field_of(self.log.task, name)

    def start_of(self, argv: list[str]) -> tuple[list[str], dict[str, str]]:
        """Return the words and environment for a process that others start, marked as ours."""
        return self._entering(argv, self._variables() | {MARK_VARIABLE: self._mark})

    async def run(
        self,
        command: Hook,
        outputs: tuple[OutputBuffer, OutputBuffer],
        *,
        stdin: str = "",
        extra_env: Mapping[str, str] = {},
        lookup: placeholders.Lookup | None = None,
        leave_running: bool = False,
    ) -> int:
        """Run a command, and return its exit status.

        Whatever it started ends with it or, with `leave_running`, with the trial.
        """
        supervisor = self.shared.supervisor
        argv = placeholders.to_argv(command, lookup or self.lookup)
        folder = self.working_folder()
        mark = f"{self._mark}{next(self.shared.numbers)}."
        try:
            words, env = self._to_spawn(argv, {MARK_VARIABLE: mark, **extra_env})
            child = supervisor.spawn(words, folder, env, stdin.encode(errors="replace"), outputs)
        except OSError as error:
            problem = f"cannot start {argv[0]}: {os_cause(error)}"
            if error.errno in _EXIT_OF_A_SHELL and os.path.isdir(folder):
                outputs[1].write(problem.encode(errors="replace"))
                return _EXIT_OF_A_SHELL[error.errno]
            if error.errno == errno.E2BIG:
                problem += "; read long input from standard input"
            raise NoVerdict(problem) from None
        except ValueError:
            raise NoVerdict("an argument holds a NUL; read it from standard input") from None
        try:
            code = await child.wait()
            await child.drain()
        finally:
            if leave_running and child.exited:
                self._services.append(child)
            else:
                was_cut_off = not child.exited
                await supervisor.end(child, mark)
                if was_cut_off and self._backend:
                    await self._backend.interrupt()
        return code

    async def close(self) -> None:
        """End the trial's processes, and remove its folder or move it to `log.kept`."""
        for release in self.on_close:
            with anyio.move_on_after(_RELEASE_SECONDS, shield=True):
                try:
                    await release()
                except Exception as error:
                    self.notice(f"Closing the tools raised {describe(error)}")
        for child in self._services:
            await self.shared.supervisor.end(child, self._mark)
        if self._backend:
            await self._backend.close()
        self._closed = True
        if self._aside and self._aside.exists():
            await _in_thread_to_the_end(remove_folder, self._aside)
        if self._folder is not None and not self._spec.base:
            await self._dispose_of(self._folder)

    async def _dispose_of(self, folder: str) -> None:
        with contextlib.suppress(OSError):
            os.unlink(self.steps_file)
        if self.log.kept:
            try:
                await _in_thread_to_the_end(_move, Path(folder), Path(self.log.kept))
            except OSError as error:
                self.notice(f"A scratch folder could not be kept: {describe(error)}")
        if _is_empty(self.base):
            self.shared.remove_later(self.base)
        elif os.path.lexists(self.base):
            await _in_thread_to_the_end(remove_folder, Path(self.base))

    def working_folder(self) -> str:
        settings = self.shared.settings
        return self._scratch_folder() if settings.works_in_scratch else settings.folder

    def _variables(self) -> dict[str, str]:
        log = self.log
        return {
            **self.env,
            "PASSGRID_TASK": log.task.id,
            "PASSGRID_ATTEMPT": str(log.attempt),
            "PASSGRID_RETRY": str(log.retry),
            "PASSGRID_CONDITION": log.condition,
            "PASSGRID_SEED": str(log.seed),
            "PASSGRID_DIR": self._scratch_folder(),
            "PASSGRID_STEPS": self.steps_file,
            "PWD": self.working_folder(),
        }

    def _entering(self, argv: list[str], own: dict[str, str]) -> tuple[list[str], dict[str, str]]:
        if self._backend:
            return self._backend.entering(argv, self.shared.environment, own)
        return argv, self.shared.environment | own

    def _to_spawn(
        self, argv: list[str], extra_env: Mapping[str, str]
    ) -> tuple[list[bytes], dict[bytes, bytes]]:
        own = {**self._variables(), **extra_env}
        if self._backend:
            argv, env = self._entering(argv, own)
            return list(map(_to_bytes, argv)), _encoded(env)
        return list(map(_to_bytes, argv)), self.shared.encoded_environment | _encoded(own)


def _encoded(env: Mapping[str, str]) -> dict[bytes, bytes]:
    return dict(zip(map(_to_bytes, env), map(_to_bytes, env.values()), strict=True))


async def _in_thread_to_the_end(work: Callable[..., None], *paths: Path) -> None:
    with anyio.CancelScope(shield=True):
        await anyio.to_thread.run_sync(work, *paths)


def _move(folder: Path, destination: Path) -> None:
    # The files are not masked, so they are as private as the recording.
    destination.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    shutil.move(folder, destination)


def _is_empty(folder: str) -> bool:
    try:
        return not os.listdir(folder)
    except OSError:
        return False


def _remove_all(empty_folders: list[str]) -> None:
    for folder in empty_folders:
        with contextlib.suppress(OSError):
            os.rmdir(folder)
