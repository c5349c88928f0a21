"""Run a trial's commands in one of three back ends: a plain folder, bubblewrap or a container."""

from __future__ import annotations

import contextlib
import csv
import io
import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path

import anyio

from passgrid.core.base.errors import NoVerdict, os_cause
from passgrid.core.base.regexes import lazy_regex
from passgrid.core.base.text import last_line
from passgrid.core.input.sandbox_spec import HOME, TEMPORARY, WORK, SandboxSpec
from passgrid.core.running.sandbox import guardian
from passgrid.core.running.sandbox.guardian import MARK_VARIABLE
from passgrid.core.running.sandbox.mounts import Mount
from passgrid.core.running.sandbox.processes import Supervisor, watch_exit
from passgrid.core.running.sandbox.templates.files import read_small_text

# `--dev` would nest a second user namespace, from which `nsenter` cannot reach the others.
_BWRAP_ROOT = ("--ro-bind", "/", "/", "--dev-bind", "/dev", "/dev", "--proc", "/proc")
_BWRAP_ISOLATION = ("--tmpfs", "/dev/shm", "--unshare-pid", "--unshare-ipc", "--die-with-parent")

# A container inherits these variables. Any other goes in only by `--env`.
_INHERITED = ("OPENAI_", "ANTHROPIC_")
_READ_BY_THE_ENGINE = ("PATH", "HOME", "TMP", "TEMP", "XDG_", "DOCKER_", "CONTAINER")

# `cat` echoes a line once the sandbox is ready, and ends with its input, even after a `kill -9`.
_WAIT_FOR_THE_END = "cat"
_SECONDS_TO_END = 30.0

_RESOLVERS = "/etc/resolv.conf"
# systemd's resolver is on loopback. A trial has its own loopback, so pasta must relay its queries.
_LOOPBACK_RESOLVER = lazy_regex(r"^nameserver\s+127\.", re.MULTILINE)
_RESOLVER = lazy_regex(r"^nameserver\s.*", re.MULTILINE)
_RELAY = "169.254.1.1"  # Any unused address will do.


class Backend:
    """This base class is the plain folder.

    A back end lasts for a whole trial, so a server from the set-up is there for the agent too.
    """

    def __init__(self, base: Path, spec: SandboxSpec, supervisor: Supervisor) -> None:
        self.base = base
        self.sandbox_spec = spec
        self.supervisor = supervisor

    async def open(self, mounts: Sequence[Mount]) -> None:
        """Start the sandbox, or raise `NoVerdict`. Call `close` in any case."""

    def entering(
        self, argv: list[str], inherited: Mapping[str, str], own: Mapping[str, str]
    ) -> tuple[list[str], dict[str, str]]:
        """Return the arguments and the environment that run a command inside.

        `inherited` are passgrid's variables, and `own` are those of the trial.
        """
        return argv, {**inherited, **own}

    async def interrupt(self) -> None:
        """End whatever the signal to a cut-off command's process group did not reach."""

    async def close(self) -> None:
        """End all that still runs inside."""


class _Bubblewrap(Backend):
    """_Bubblewrap starts once, and `nsenter` runs each command inside it."""

    _holders: Sequence[_Holder] = ()
    _first_process = 0

    async def open(self, mounts: Sequence[Mount]) -> None:
        options = [*_BWRAP_ROOT, *_BWRAP_ISOLATION, "--chdir", str(self.base / WORK)]
        for mount in mounts:
            options += _option_for(mount)
        if self.sandbox_spec.has_own_ports:
            options.append("--unshare-net")
            if os.path.exists(place := os.path.realpath(_RESOLVERS)):
                options += ["--ro-bind", _resolvers_for(self.base), place]
        reading_end, writing_end = os.pipe()
        with open(reading_end, "rb", buffering=0) as information:
            try:
                argv = ["bwrap", *options, "--info-fd", str(writing_end), _WAIT_FOR_THE_END]
                holder = _Holder(argv, os.environ, [writing_end])
            finally:
                os.close(writing_end)
            await self._hold(holder)
            self._first_process = json.loads(information.read(2**16))["child-pid"]
        if self.sandbox_spec.has_own_ports:
            await self._hold(_connect_network(self._first_process))

    def entering(
        self, argv: list[str], inherited: Mapping[str, str], own: Mapping[str, str]
    ) -> tuple[list[str], dict[str, str]]:
        options = ["--target", str(self._first_process), "--mount", "--pid", "--ipc", "--root"]
        if self.sandbox_spec.has_own_ports:
            options.append("--net")
        if os.geteuid() != 0:
            options += ["--user", "--preserve-credentials"]
        return super().entering([_nsenter(), *options, "--wd", "--", *argv], inherited, own)

    async def close(self) -> None:
        for holder in self._holders:
            await holder.release()
            self.supervisor.remove_group(holder.group)

    async def _hold(self, holder: _Holder) -> None:
        self._holders = [*self._holders, holder]
        self.supervisor.add_group(holder.group)
        await holder.ready()


@cache
def _nsenter() -> str:
    """Find `nsenter` by passgrid's own PATH, since a condition may set another."""
    return shutil.which("nsenter") or "nsenter"


def _option_for(mount: Mount) -> list[str]:
    if mount.source is None:
        return ["--tmpfs", mount.place]
    return ["--bind" if mount.is_writable else "--ro-bind", mount.source, mount.place]


class _Container(Backend):
    """This back end runs a container of `--image`, through podman or docker."""

    def __init__(self, base: Path, spec: SandboxSpec, supervisor: Supervisor) -> None:
        super().__init__(base, spec, supervisor)
        self._holder: _Holder | None = None
        self._network: _Holder | None = None
        # Users' Python later gets the trial's home, where the engine would find no container.
        self._engine_env = _unmarked(os.environ)

    async def open(self, mounts: Sequence[Mount]) -> None:
        engine = self.sandbox_spec.engine
        options = ["--rm", "--interactive", "--name", self._name, "--security-opt", "label=disable"]
        options += ["--workdir", str(self.base / WORK), "--entrypoint", _WAIT_FOR_THE_END]
        # Its files must belong to the user. In podman, root stands for whoever runs it.
        options += ["--user", "0" if engine == "podman" else f"{os.getuid()}:{os.getgid()}"]
        for number, mount in enumerate(mounts):
            options += ["--mount", self._described(mount, number)]
        process_file = self.base / "container.pid"
        if self.sandbox_spec.has_own_ports:
            resolvers = Mount(_RESOLVERS, _resolvers_for(self.base))
            options += ["--mount", self._described(resolvers, len(mounts))]
            options += ["--network", "none", "--pidfile", str(process_file)]
        else:
            options += ["--network", "host"]
        self.supervisor.add_clean_up(self._name, self._removal)
        argv = [engine, "run", *options, "--", self.sandbox_spec.image]
        self._holder = _Holder(argv, self._engine_env)
        await self._holder.ready()
        if self.sandbox_spec.has_own_ports:
            self._network = _connect_network(int(process_file.read_text()))
            self.supervisor.add_group(self._network.group)
            await self._network.ready()

    def entering(
        self, argv: list[str], inherited: Mapping[str, str], own: Mapping[str, str]
    ) -> tuple[list[str], dict[str, str]]:
        passed = {name: value for name, value in inherited.items() if name.startswith(_INHERITED)}
        env = dict(self._engine_env)
        options = ["--interactive"]
        for name, value in _unmarked({**passed, **own}).items():
            if name.startswith(_READ_BY_THE_ENGINE):
                options += ["--env", f"{name}={value}"]
            else:  # Other users can read a command's words, and this may be a key.
                options += ["--env", name]
                env[name] = value
        return [self.sandbox_spec.engine, "exec", *options, self._name, *argv], env

    async def interrupt(self) -> None:
        kill_all = ["sh", "-c", "kill -s KILL -- -1"]
        await self._run([self.sandbox_spec.engine, "exec", self._name, *kill_all])

    async def close(self) -> None:
        if self._network:
            await self._network.release()
            self.supervisor.remove_group(self._network.group)
        if self._holder and not await self._holder.release(_SECONDS_TO_END):
            await self._run(self._removal)
        self.supervisor.remove_clean_up(self._name)

    async def _run(self, argv: list[str]) -> None:
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            await run_briefly(argv, self._engine_env)

    @cached_property
    def _name(self) -> str:
        return f"passgrid-{os.urandom(8).hex()}"

    @property
    def _removal(self) -> list[str]:
        return [self.sandbox_spec.engine, "rm", "--force", self._name]

    def _described(self, mount: Mount, number: int) -> str:
        source = mount.source
        if source is None:  # podman's own tmpfs would start as a copy of what it covers.
            source = str(self.base / f"empty-{number}")
            os.mkdir(source)
        fields = ["type=bind", f"source={source}", f"target={mount.place}"]
        if mount.source and not mount.is_writable:
            fields.append("readonly")
        line = io.StringIO()
        csv.writer(line, lineterminator="").writerow(fields)  # A path may hold a comma.
        return line.getvalue()


def _unmarked(env: Mapping[str, str]) -> dict[str, str]:
    """Drop the mark, or the guardian would kill the engine's helpers before they cleaned up."""
    return {name: value for name, value in env.items() if name != MARK_VARIABLE}


class _Holder:
    """A holder is a process that keeps a sandbox, or its network, alive."""

    def __init__(
        self, argv: Sequence[str], env: Mapping[str, str], pass_fds: Sequence[int] = ()
    ) -> None:
        self._name = os.path.basename(argv[0])
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115 (it is closed once it is read)
        self._exited = anyio.Event()
        try:
            self._process = subprocess.Popen(
                argv,
                bufsize=0,
                cwd="/",
                env=env,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._stderr,
                pass_fds=pass_fds,
                start_new_session=True,
            )
        except OSError as error:
            self._stderr.close()
            raise NoVerdict(f"cannot start {self._name}: {os_cause(error)}") from None
        self.group = self._process.pid
        watch_exit(self._process, self._exited.set)

    async def ready(self) -> None:
        """Wait until the process prints something. Raise `NoVerdict` if it ends first."""
        assert self._process.stdin and self._process.stdout
        with self._stderr, self._process.stdout as output:
            with contextlib.suppress(BrokenPipeError):
                self._process.stdin.write(b"\n")
            await anyio.wait_readable(output)
            if output.read(64):
                return
            self._stderr.seek(0)
            message = last_line(self._stderr.read().decode(errors="replace"))
        raise NoVerdict(f"{self._name} did not start: {message or 'it gave no reason'}")

    async def release(self, seconds: float = 0) -> bool:
        """Close the process's input, kill it after `seconds`, and say if it ended by itself."""
        assert self._process.stdin
        self._process.stdin.close()
        with anyio.move_on_after(seconds, shield=True):
            await self._exited.wait()
        if self._exited.is_set():
            return True
        guardian.send(signal.SIGKILL, [self.group], ())
        with anyio.move_on_after(guardian.GRACE_SECONDS, shield=True):
            await self._exited.wait()
        return False


async def run_briefly(
    argv: Sequence[str], env: Mapping[str, str], folder: str = "/"
) -> subprocess.CompletedProcess[bytes]:
    """Run a command to its end, even in a trial that is being cancelled."""

    def run() -> subprocess.CompletedProcess[bytes]:
        return subprocess.run(
            argv, cwd=folder, env=env, input=b"", capture_output=True, timeout=_SECONDS_TO_END
        )

    with anyio.CancelScope(shield=True):
        done = await anyio.to_thread.run_sync(run)
    return done


# A trial may have ports of its own. pasta then joins its empty network to this machine's.


def _resolvers_for(base: Path) -> str:
    """Write the file to put in place of `_RESOLVERS`, and return its path."""
    file = base / "resolv.conf"
    text = _resolvers()
    if _LOOPBACK_RESOLVER.search(text):
        text = _RESOLVER.sub(f"nameserver {_RELAY}", text)
    file.write_text(text, errors="replace")
    return str(file)


def _resolvers() -> str:
    return read_small_text(os.path.realpath(_RESOLVERS))


def _connect_network(process: int) -> _Holder:
    """Serve the network of that process. Servers on this machine's loopback stay reachable."""
    target = [str(process)]
    if os.geteuid() == 0:  # Root's sandbox has no user namespace, and pasta would become `nobody`.
        target = ["--runas", "0", "--netns-only", "--netns", f"/proc/{process}/ns/net"]
    options = ["--quiet", "--foreground", "--config-net", "--no-map-gw"]
    if _LOOPBACK_RESOLVER.search(_resolvers()):
        options += ["--dns-forward", _RELAY]
    ports = ["--tcp-ports", "none", "--udp-ports", "none", "--tcp-ns", "auto", "--udp-ns", "none"]
    # pasta writes its process id once it is ready.
    return _Holder(["pasta", *options, *ports, "--pid", "/dev/stdout", *target], os.environ)


_KINDS = {"folder": Backend, "bubblewrap": _Bubblewrap, "image": _Container}


def backend_at(base: Path, spec: SandboxSpec, supervisor: Supervisor) -> Backend:
    """Make a trial's folders, and return the back end that the spec names."""
    for name in (WORK, HOME, TEMPORARY):
        (base / name).mkdir(parents=True, exist_ok=True)
    return _KINDS[spec.kind](base, spec, supervisor)
