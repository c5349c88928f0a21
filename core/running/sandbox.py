"""A trial's surroundings: its scratch folder, its environment and its processes."""

from __future__ import annotations

import contextlib
import errno
import itertools
import os
import shutil
import stat
import tempfile
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import anyio

from passgrid.core.base.errors import NoVerdict, describe, os_cause
from passgrid.core.base.text import name_key
from passgrid.core.input import placeholders
from passgrid.core.input.secrets import Secrets
from passgrid.core.input.settings.schema import Hook, Settings
from passgrid.core.input.tasks import field_of
from passgrid.core.running.process.guardian import MARK
from passgrid.core.running.process.output_buffer import OutputBuffer
from passgrid.core.running.process.supervisor import Child, Supervisor
from passgrid.core.running.trial.log import Reporter, Trial, TrialLog
from passgrid.core.vocabulary.events import Task
from passgrid.core.vocabulary.values import as_text

if TYPE_CHECKING:
    from passgrid.core.running.net.connections import Connections
    from passgrid.core.running.net.provider_errors import ProviderError

_RELEASE_SECONDS = 10.0


class SandboxOwner:
    """What the trials of a campaign share."""

    def __init__(self, settings: Settings, tasks: list[Task]) -> None:
        self.settings, self.secrets = settings, Secrets.of(settings)
        self.root = Path(tempfile.gettempdir()) / f"passgrid-{os.urandom(6).hex()}"
        self.supervisor = Supervisor(str(self.root))
        self.environment = dict(os.environb)
        # A field that some task has is empty for the rest, not left in braces.
        self.field_keys = {name_key(name) for task in tasks for name in task.fields}
        self.field_keys |= {"expected"}
        self.numbers = itertools.count(1)
        self._made = False

    @cached_property
    def connections(self) -> Connections:
        from passgrid.core.running.net.connections import Connections

        return Connections(self.settings.request_timeout)

    def make_root(self) -> Path:
        if not self._made:
            self.supervisor.guard()
            self.root.mkdir(mode=0o700, exist_ok=True)
            self._made = True
        return self.root

    def adopt_own_children(self) -> None:
        """Have the guardian also end what code inside this process starts."""
        os.environ[MARK] = self.supervisor.mark
        self.supervisor.guard()

    async def close(self) -> None:
        self.supervisor.close()
        self._made = False
        if "connections" in vars(self):
            with anyio.CancelScope(shield=True):
                await self.connections.close()


class Sandbox:
    def __init__(
        self, owner: SandboxOwner, log: TrialLog, env: dict[str, str], report: Reporter
    ) -> None:
        self.owner, self.log, self.env = owner, log, env
        self.notice, self.rate_limited = report.notice, report.rate_limited
        self.tools: object = None
        self.on_close: list[Callable[[], Awaitable[object]]] = []
        self.deadline: anyio.CancelScope | None = None
        self.provider_error: ProviderError | None = (
            None  # The provider's, if no call has succeeded since.
        )
        self._number = next(owner.numbers)
        self._mark = f"{owner.supervisor.mark}{self._number}."
        self._folder: Path | None = None
        self._services: list[Child] = []

    def trial(self) -> Trial:
        return Trial(self.log, self.env, self.folder, self.tools)

    def limited(self) -> AbstractContextManager[object]:
        """The trial's deadline, for one stage of it."""
        timeout = self.owner.settings.timeout
        self.deadline = anyio.move_on_after(timeout) if timeout else None
        return self.deadline or contextlib.nullcontext()

    async def wait_off_the_clock(self, seconds: float) -> None:
        """Waiting for a provider is not the agent's time."""
        if self.deadline:
            self.deadline.deadline += seconds
        await anyio.sleep(seconds)

    def folder(self) -> Path:
        """Made when first needed, since many Python agents never ask."""
        if self._folder is None:
            folder = self.owner.make_root() / str(self._number)
            folder.mkdir(exist_ok=True)
            self._folder = folder
        return self._folder

    @cached_property
    def steps_file(self) -> str:
        return f"{self.folder()}.steps.jsonl"

    async def copy_template(self, template: str) -> None:
        def copy() -> None:
            shutil.copytree(template, self.folder(), symlinks=True, dirs_exist_ok=True)

        await anyio.to_thread.run_sync(copy)

    def lookup(self, name: str) -> str | None:
        key = name_key(name)
        if key == "dir":
            return str(self.folder())
        if key in ("attempt", "seed"):
            return str(getattr(self.log, key))
        value = field_of(self.log.task, name)
        return as_text(value) if value is not None or key in self.owner.field_keys else None

    async def run(
        self,
        command: Hook,
        outputs: tuple[OutputBuffer, OutputBuffer],
        *,
        stdin: str = "",
        extra: Mapping[str, str] = {},
        lookup: placeholders.Lookup | None = None,
        leave_running: bool = False,
    ) -> int:
        """Run a command to its end. With `leave_running`, what it started lasts the trial."""
        settings, supervisor = self.owner.settings, self.owner.supervisor
        argv = placeholders.to_argv(command, lookup or self.lookup)
        folder = str(self.folder()) if settings.in_scratch else settings.folder
        mark = f"{self._mark}{next(self.owner.numbers)}."
        try:
            env = self._environment({"PWD": folder, MARK: mark, **extra})
            child = supervisor.spawn(
                [*map(_to_bytes, argv)], folder, env, stdin.encode(errors="replace"), outputs
            )
        except OSError as error:
            hint = "; read long input from standard input" if error.errno == errno.E2BIG else ""
            raise NoVerdict(f"cannot start {argv[0]}: {os_cause(error)}{hint}") from None
        except ValueError:
            raise NoVerdict("an argument holds a NUL; read it from standard input") from None
        try:
            code = await child.wait()
            await child.drain()
        finally:
            if leave_running and child.exited:
                self._services.append(child)
            else:
                await supervisor.end(child, mark)
        return code

    async def close(self, keep_at: Path | None) -> None:
        for release in self.on_close:
            with anyio.move_on_after(_RELEASE_SECONDS, shield=True):
                try:
                    await release()
                except Exception as error:
                    self.notice(f"Closing the tools raised {describe(error)}")
        for child in self._services:
            await self.owner.supervisor.end(child, self._mark)
        if (folder := self._folder) is None:
            return None
        with contextlib.suppress(OSError):
            os.unlink(self.steps_file)
        if keep_at is None:
            with contextlib.suppress(OSError):
                return folder.rmdir()
        with anyio.CancelScope(shield=True):
            await anyio.to_thread.run_sync(_clear_away, folder, keep_at)

    def _environment(self, extra: Mapping[str, str]) -> dict[bytes, bytes]:
        log = self.log
        added = {
            **self.env,
            "PASSGRID_TASK": log.task.id,
            "PASSGRID_ATTEMPT": str(log.attempt),
            "PASSGRID_RETRY": str(log.retry),
            "PASSGRID_CONDITION": log.condition,
            "PASSGRID_SEED": str(log.seed),
            "PASSGRID_DIR": str(self.folder()),
            "PASSGRID_STEPS": self.steps_file,
            **extra,
        }
        return self.owner.environment | {_to_bytes(k): _to_bytes(v) for k, v in added.items()}


def _to_bytes(text: str) -> bytes:
    """UTF-8 whatever the locale, which in containers is often ASCII."""
    return text.encode(errors="surrogateescape")


def _clear_away(folder: Path, keep_at: Path | None) -> None:
    if keep_at is not None:
        keep_at.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(folder, keep_at)
        return
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():  # An agent left read-only folders, as Go's module cache does.
        with contextlib.suppress(OSError):
            folder.chmod(stat.S_IRWXU)
            for parent, names, _ in os.walk(folder):
                for path in (Path(parent, name) for name in names):
                    if not path.is_symlink():
                        path.chmod(stat.S_IRWXU)
        shutil.rmtree(folder, ignore_errors=True)
