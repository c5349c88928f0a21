"""Run an agent through the `harbor` command, with one Harbor trial for each of passgrid's."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
import sys
from contextlib import closing, suppress
from dataclasses import replace
from functools import cache
from itertools import pairwise
from pathlib import Path

import anyio

from passgrid.core.analysis.importers.discovery import Importer
from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import last_line
from passgrid.core.input import placeholders
from passgrid.core.input.chat.messages import as_object
from passgrid.core.input.files.decoding import ignore_warning
from passgrid.core.input.files.harbor_tasks import harbor_tasks_in
from passgrid.core.input.files.json_stream import whole_if_readable
from passgrid.core.input.settings import parsers
from passgrid.core.input.settings.schema import AgentSettings, Settings
from passgrid.core.records.events import Case
from passgrid.core.running import verdicts
from passgrid.core.running.agents import harbor_stopper
from passgrid.core.running.agents.base import Agent, Provided
from passgrid.core.running.context.messages import Cause, Verdict, no_verdict
from passgrid.core.running.context.output import describe_exit
from passgrid.core.running.sandbox.guardian import MARK_VARIABLE
from passgrid.core.running.sandbox.processes import watch_exit
from passgrid.core.running.sandbox.sandbox import Sandbox

_ENGINES = ("docker", "podman")
# `harbor run` has these short forms, and `harbor trial start` lacks them.
_LONG_FORMS = {"--ak": "--agent-kwarg", "--ek": "--environment-kwarg"}
_SET_BY_PASSGRID = {
    **dict.fromkeys(("-p", "--path", "-d", "--dataset"), "Name the folder of tasks with --tasks."),
    **dict.fromkeys(("-k", "--n-attempts"), "Use passgrid's -n."),
    **dict.fromkeys(("-n", "--n-concurrent"), "Use passgrid's -j."),
    **dict.fromkeys(("--trial-name", "--trials-dir"), "--keep all keeps each trial's folder."),
}
# These options set up one particular agent, and each takes a value.
_OF_THE_AGENT = (
    *("-a", "--agent", "--agent-import-path", "--ak", "--agent-kwarg", "--effort", "-m", "--model"),
    *("--base-url", "--api-key-name", "--api-format", "--mcp-config", "--skill", "--skills"),
    "--load-trajectory",
)
_BAD_USAGE = 2
_ENGINE_SECONDS = 30
_LAST_OUTPUT_BYTES = 2**18


class HarborAgent(Agent):
    judges_itself = True
    reads_any_field = True

    def __init__(self, agent: AgentSettings, settings: Settings, provided: Provided) -> None:
        words = parsers.command(agent.harbor, "--harbor")
        self._arguments = [_LONG_FORMS.get(word, word) for word in words]
        self.label = shlex.join(["harbor", *words])
        self._settings = settings
        _check_fits(self._arguments, settings)
        path = agent.env.get("PATH")
        if not shutil.which("harbor", path=path):
            raise PassgridError(
                "--harbor needs the command `harbor`, which cannot be found",
                "Install it apart from passgrid, with Python 3.12 or later: uv tool install harbor",
            )
        environment = _value_of(("-e", "--env"), self._arguments)
        if environment is None and _value_of(("-c", "--config"), self._arguments) is None:
            environment = "docker"  # This is Harbor's default.
        self._engine = environment if environment in _ENGINES else ""
        if self._engine:
            _check_engine(self._engine)

    async def run(self, sandbox: Sandbox) -> Verdict | None:
        name = f"passgrid-{os.urandom(6).hex()}"
        result_file = sandbox.folder() / name / "result.json"
        try:
            with sandbox.clock.paused():  # A build is not the agent's time. Harbor times the rest.
                code = await self._run_harbor(name, sandbox)
        finally:
            with anyio.CancelScope(shield=True):  # A cancelled trial's spending counts too.
                case = await anyio.to_thread.run_sync(self._read, result_file)
            if isinstance(case, Case):
                log = sandbox.log
                log.steps, log.answer, log.usage = case.steps, case.answer, case.usage
                log.failed_checks = case.failed_checks
        if isinstance(case, PassgridError):
            halt = f"Harbor's result cannot be read: {case.cause}. {case.remedy}"
            return no_verdict(Cause.HARNESS, halt, retryable=False, halt=halt)
        if case is None:
            reason = f"Harbor gave no result, {describe_exit(code, _error_output(sandbox))}"
            halt = f"{reason}. Check --harbor with `harbor trial start --help`."
            halt = halt if code == _BAD_USAGE else ""
            return no_verdict(Cause.HARNESS, reason, retryable=False, halt=halt)
        exception = as_object(whole_if_readable(result_file, ignore_warning).get("exception_info"))
        may_retry = as_object(exception.get("policy")).get("should_retry") is not False
        verdict = verdicts.of_result(case)
        return replace(verdict, retryable=verdict.retryable and may_retry)

    async def _run_harbor(self, name: str, sandbox: Sandbox) -> int:
        log, supervisor = sandbox.log, sandbox.shared.supervisor
        options = ["--path", str(log.task.fields["path"]), "--trial-name", name]
        options += ["--trials-dir", str(sandbox.folder())]
        if log.timeout:
            options += ["--agent-timeout", str(log.timeout)]
        arguments = placeholders.to_argv(self._arguments, sandbox.lookup)
        argv, env = sandbox.start_of(["harbor", "trial", "start", *options, *arguments])
        # The guardian would kill it, and it has to be asked to take its environment down.
        del env[MARK_VARIABLE]
        env.setdefault("HARBOR_TELEMETRY", "0")
        exited = anyio.Event()
        with open(sandbox.folder() / "harbor.log", "a+b") as output:
            process = subprocess.Popen(
                argv,
                cwd=self._settings.folder,
                env=env | {"COLUMNS": "1000"},  # Harbor would otherwise wrap its messages.
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
            stopper = [sys.executable, "-I", "-S", harbor_stopper.__file__]
            stopper += [str(process.pid), name, self._engine]
            supervisor.add_clean_up(name, stopper)
            watch_exit(process, exited.set)
            try:
                await exited.wait()
            finally:
                if process.returncode != 0:
                    with anyio.CancelScope(shield=True):
                        await anyio.to_thread.run_sync(subprocess.run, stopper)
                supervisor.remove_clean_up(name)
                output.seek(max(output.seek(0, os.SEEK_END) - _LAST_OUTPUT_BYTES, 0))
                log.stderr.write(output.read())
        with suppress(OSError):
            log.stdout.write(
                sandbox.folder().joinpath(name, "verifier/test-stdout.txt").read_bytes()
            )
        return process.returncode

    def _read(self, result_file: Path) -> Case | PassgridError | None:
        if not whole_if_readable(result_file, ignore_warning):
            return None
        with closing(Importer(self._settings.import_options)) as importer:
            try:
                batches, _ = importer.read(result_file)
            except PassgridError as error:
                return error
            return importer.whole(batches[0].cases[0])


AGENT = HarborAgent


def with_agent(name: str, arguments: str | None) -> str:
    """Return Harbor's arguments with another agent. The environment and the verifier stay."""
    words = parsers.command(arguments or "", "--harbor")
    kept = [
        word
        for before, word in pairwise(["", *words])
        if before not in _OF_THE_AGENT
        and word.partition("=")[0] not in (*_OF_THE_AGENT, "--resume-trajectory")
    ]
    if not arguments and shutil.which("podman") and not shutil.which("docker"):
        kept = ["-e", "podman"]
    return shlex.join([*kept, "-a", name])  # The last one wins, also over a file of --config.


def _error_output(sandbox: Sandbox) -> str:
    """Return Harbor's error output without the box that Harbor draws around it."""
    lines = (line.strip("│╭╮╰╯─ ") for line in sandbox.log.stderr.ending().splitlines())
    return "\n".join(filter(None, lines))


def _value_of(flags: tuple[str, str], arguments: list[str]) -> str | None:
    words = [part for word in arguments for part in word.split("=", 1)]
    values = [value for flag, value in pairwise(words) if flag in flags]
    return values[-1] if values else None


def _check_fits(arguments: list[str], settings: Settings) -> None:
    if not (settings.tasks and harbor_tasks_in(Path(settings.tasks))):
        raise PassgridError(
            "--harbor needs a folder of Harbor's tasks, each with a task.toml",
            "Get one with `harbor download`, and name it with --tasks.",
            file=settings.tasks,
        )
    for word in arguments:
        flag = word.partition("=")[0]
        if flag in _SET_BY_PASSGRID:
            raise PassgridError(f"--harbor cannot take {flag}", _SET_BY_PASSGRID[flag])
    unfit = [
        name for name in ("template", "image", "capture", "reflect") if getattr(settings, name)
    ]
    if settings.sandbox_spec.kind != "none":
        unfit.append("sandbox")
    if settings.agent.prompt != "{input}":
        unfit.append("prompt")
    if unfit:
        raise PassgridError(
            f"--{unfit[0]} cannot go with --harbor, which runs each task as its folder says",
            "Leave it out.",
        )


@cache
def _check_engine(engine: str) -> None:
    remedy = f"Install and start {engine}, or name another with -e, as in --harbor '-e podman …'."
    if not shutil.which(engine):
        raise PassgridError(f"Harbor needs {engine}, which cannot be found", remedy)
    if problem := _failure_of(engine, "info"):
        raise PassgridError(f"Harbor needs {engine}, which does not answer: {problem}", remedy)
    if not shutil.which(f"{engine}-compose") and _failure_of(engine, "compose", "version"):
        raise PassgridError(f"Harbor needs Compose for {engine}", f"Install {engine}-compose.")


def _failure_of(*argv: str) -> str:
    try:
        done = subprocess.run(argv, input=b"", capture_output=True, timeout=_ENGINE_SECONDS)
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    message = last_line(done.stderr.decode(errors="replace")) or f"exit {done.returncode}"
    return message if done.returncode else ""
