"""Choose a back end and freeze the templates, once for all of a campaign's sandboxes."""

from __future__ import annotations

import contextlib
import os
import shutil
import subprocess
import weakref
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import anyio
from anyio.from_thread import start_blocking_portal
from msgspec.structs import replace

from passgrid.core.base.errors import NoVerdict, PassgridError, os_cause
from passgrid.core.base.stages import stage
from passgrid.core.base.text import last_line, listing
from passgrid.core.input.sandbox_spec import SandboxSpec
from passgrid.core.input.settings.schema import Settings
from passgrid.core.records.events import Task
from passgrid.core.records.fingerprint import as_recorded
from passgrid.core.running.sandbox import mounts
from passgrid.core.running.sandbox.backends import backend_at, run_briefly
from passgrid.core.running.sandbox.mounts import Mount
from passgrid.core.running.sandbox.processes import Supervisor, new_scratch_root
from passgrid.core.running.sandbox.templates.files import remove_folder
from passgrid.core.running.sandbox.templates.freezing import freeze
from passgrid.core.running.sandbox.templates.paths import answer_files_of, shared_folder
from passgrid.core.running.sandbox.templates.preflight import (
    TemplateCaveats,
    templates_of,
)
from passgrid.core.running.sandbox.templates.restoring import digest_of_tests
from passgrid.core.running.sandbox.templates.survey import survey

_SECONDS_TO_START = 20.0
_PYTHON_IS_OUTSIDE = "Your Python code runs outside it, and finds the trial's files in trial.dir."


class Preparation:
    """A preparation's folder lasts until `close`, or else as long as the object and its process."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings  # These gain their `sandbox_spec` once it is known.
        self.digests: dict[str, str] = {}  # This maps each template file's path to its digest.
        # This maps a name for each template's tests to their digest.
        self.tests: dict[str, str] = {}
        self.caveats: list[str] = []
        self._root = new_scratch_root()
        self._supervisor = Supervisor(str(self._root))
        self._held = contextlib.ExitStack()
        self.close = weakref.finalize(self, _release, self._held, os.getpid())

    @classmethod
    def of(cls, settings: Settings, tasks: Sequence[Task]) -> Preparation:
        self = cls(settings)
        if not (settings.template or settings.wants_a_sandbox):
            return self
        templates = templates_of(settings.template, tasks) if settings.template else []
        answers = {path for task in tasks for path in answer_files_of(task, settings)}
        with self._closed_if_it_fails():
            chosen = _choose(settings, self._root, self._supervisor)
            if chosen.kind != "none":
                chosen = replace(chosen, git_identity=mounts.git_identity(settings.folder))
                chosen = replace(chosen, answers=sorted(map(os.path.realpath, answers)))
            if chosen.kind in ("bubblewrap", "image"):
                needed = mounts.needed_paths(settings, chosen.kind == "bubblewrap")
                secret = mounts.secret_paths(settings, has_answers=bool(answers))
                chosen = replace(chosen, needed=needed, secret=secret)
            self.settings = replace(settings, sandbox_spec=chosen)
            self._freeze(templates)
        return self

    @classmethod
    def on_this_machine(cls, settings: Settings) -> Preparation:
        """Prepare a cluster's worker, which may lack the templates that were frozen elsewhere."""
        self = cls(settings)
        theirs = settings.sandbox_spec.templates
        if all(os.path.isdir(frozen.folder) for frozen in theirs.values()):
            return self
        with self._closed_if_it_fails():
            self._freeze(theirs)
            for template, frozen in self.settings.sandbox_spec.templates.items():
                if frozen.digest != theirs[template].digest:
                    cause = "on a worker, the template is not what it was at the start"
                    raise PassgridError(cause, "Give every worker the same one.", file=template)
        return self

    @stage("Copying the template")
    def _freeze(self, templates: Iterable[str]) -> None:
        frozen = {}
        caveats = TemplateCaveats(self.settings)
        for number, template in enumerate(templates):
            name = os.path.relpath(template, shared_folder(self.settings.template or template))
            layout = survey(template, self.settings.record)
            caveats.add(name, layout)
            result = freeze(layout, self._root / str(number), self.settings)
            frozen[template] = result.template
            for path, digest in result.digests.items():
                self.digests[as_recorded(os.path.normpath(f"{name}/{path}"))] = digest
            whose = "the template's" if name == "." else f"{as_recorded(name)}'s"
            self.tests[f"{whose} tests"] = digest_of_tests(result.digests, self.settings)
            self.caveats += result.caveats
        self.caveats[:0] = caveats.in_words()
        spec = replace(self.settings.sandbox_spec, templates=frozen)
        self.settings = replace(self.settings, sandbox_spec=spec)

    @contextlib.contextmanager
    def _closed_if_it_fails(self) -> Iterator[None]:
        try:
            self._held.enter_context(self._supervisor.guarded())
            self._held.callback(remove_folder, self._root)
            self._root.mkdir(mode=0o700)
            yield
        except OSError as error:
            self.close()
            cause = f"the template cannot be copied: {os_cause(error)}"
            remedy = "Make room there, or set TMPDIR to another folder."
            raise PassgridError(cause, remedy, file=self._root.parent) from None
        except BaseException:
            self.close()
            raise


def _release(held: contextlib.ExitStack, owner: int) -> None:
    if os.getpid() == owner:  # A fork must leave its parent's folder alone.
        held.close()


@stage("Starting a sandbox")
def _choose(settings: Settings, scratch: Path, supervisor: Supervisor) -> SandboxSpec:
    """Return the best back end that works, or raise `PassgridError` if the one asked for fails.

    Each candidate is really started, since a program may be installed and still not work.
    """
    if not settings.wants_a_sandbox:
        return SandboxSpec()
    problems: dict[str, str] = {}  # Each program keeps the problem of its last and plainest try.
    for number, candidate in enumerate(_candidates(settings)):
        if candidate.kind == "folder":
            return candidate
        with start_blocking_portal() as portal:  # The caller's thread may have an event loop.
            problem = portal.call(_start_failure, candidate, scratch / f"try-{number}", supervisor)
        if not problem:
            return candidate
        problems[candidate.engine] = problem
    why = "; ".join(problems.values())
    if settings.image:
        raise PassgridError(
            f"no container of {settings.image} starts: {why or 'there is no podman or docker'}",
            f"See that `podman run {settings.image} sh` works, or the same with docker.",
        )
    raise PassgridError(
        f"bubblewrap does not work here: {why or 'bwrap is not installed'}",
        "It needs Linux, the package bubblewrap, and leave to make user namespaces. "
        "Otherwise use --sandbox folder or --image.",
    )


def summary(settings: Settings, is_python_outside: bool) -> str:
    """Return one line that says which sandbox it is, and what trials still share."""
    spec = settings.sandbox_spec
    name: str = spec.kind
    if spec.kind == "image":
        name = f"{spec.image}, in {spec.engine}"
    if spec.kind == "folder":
        shared = "Trials share /tmp and ports, and can read and change all that you can."
        if settings.sandbox == "auto":
            shared += " bubblewrap would confine them, but does not work here."
    elif spec.has_own_ports:
        shared = "Trials share the servers that they call."
    elif _is_served_from_inside(settings):
        shared = "Trials share ports, so that passgrid can reach what --setup starts."
    elif spec.engine == "docker":
        shared = "Trials share ports."
    else:
        shared = "Trials share ports, since pasta (the package passt) does not work here."
    if settings.share:
        shared += f" They all write to {listing(settings.share, 3)}."
    parts = [f"Sandbox: {name}.", shared, _PYTHON_IS_OUTSIDE if is_python_outside else ""]
    return " ".join(filter(None, parts))


def _candidates(settings: Settings) -> Iterator[SandboxSpec]:
    may_have_ports = shutil.which("pasta") and not _is_served_from_inside(settings)
    kinds = []
    if settings.image:
        engines = filter(shutil.which, ("podman", "docker"))
        kinds = [SandboxSpec("image", engine, settings.image) for engine in engines]
    elif settings.sandbox != "folder" and shutil.which("bwrap"):
        kinds = [SandboxSpec("bubblewrap")]
    for kind in kinds:
        if may_have_ports and kind.engine != "docker":  # Its containers belong to its daemon.
            yield replace(kind, has_own_ports=True)
        yield kind
    if not settings.image and settings.sandbox != "bubblewrap":
        yield SandboxSpec("folder")


def _is_served_from_inside(settings: Settings) -> bool:
    """Return whether something outside the sandbox may call a server that the set-up starts."""
    if not settings.setup:
        return False
    for agent in settings.agents().values():
        is_python = agent.python or agent.tools
        if is_python and not settings.image:
            continue  # Its whole trial runs inside.
        is_called = agent.url or agent.a2a or agent.calls_mcp_over_http
        if is_called or is_python or settings.has_python_grader:
            return True
    return False


async def _start_failure(candidate: SandboxSpec, base: Path, supervisor: Supervisor) -> str:
    """Return why no command runs in such a sandbox, or "" if one does."""
    backend = backend_at(base, candidate, supervisor)
    try:
        with anyio.fail_after(None if candidate.image else _SECONDS_TO_START):  # It may be pulled.
            await backend.open([Mount(str(base), str(base), is_writable=True)])
            argv, env = backend.entering(["sh", "-c", ": > written"], os.environ, {})
            done = await run_briefly(argv, env, str(base))
    except (TimeoutError, subprocess.TimeoutExpired):
        return "it did not start in time"
    except NoVerdict as error:
        return str(error)
    except OSError as error:
        return f"{error.filename}: {os_cause(error)}"
    finally:
        with anyio.CancelScope(shield=True):
            await backend.close()
    if done.returncode == 0:
        return ""
    return last_line(done.stderr.decode(errors="replace")) or f"exit {done.returncode}"
