"""Which sandbox a campaign gets. A trial start decides, since a program may be there in vain."""

from __future__ import annotations

import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import anyio
from anyio.from_thread import start_blocking_portal
from msgspec.structs import replace

from passgrid.core.base.errors import NoVerdict, PassgridError, os_cause
from passgrid.core.base.text import last_line, listing
from passgrid.core.input.settings.schema import Settings
from passgrid.core.input.surroundings import Surroundings
from passgrid.core.running.enclosures.holder import run_briefly
from passgrid.core.running.enclosures.kinds import enclosure_at
from passgrid.core.running.enclosures.places import Mount
from passgrid.core.running.process.supervisor import Supervisor

_SECONDS_TO_START = 20.0
_PYTHON_IS_OUTSIDE = "Your Python code runs outside it, and finds the trial's files in trial.dir."


def wants_a_sandbox(settings: Settings) -> bool:
    if settings.sandbox == "auto":
        return bool(settings.template or settings.image)
    return settings.sandbox != "none"


def choose(settings: Settings, scratch: Path, supervisor: Supervisor) -> Surroundings:
    """The best back end that works. Raises `PassgridError` if the one asked for does not."""
    if not wants_a_sandbox(settings):
        return Surroundings()
    problems: dict[str, str] = {}  # The last of each program, which is that of its plainest try.
    for number, candidate in enumerate(_candidates(settings)):
        if candidate.kind == "folder":
            return candidate
        with start_blocking_portal() as portal:  # The caller's thread may have an event loop.
            problem = portal.call(_why_not, candidate, scratch / f"try-{number}", supervisor)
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
    """One line that says which sandbox it is, and what trials still share."""
    surroundings = settings.surroundings
    name: str = surroundings.kind
    if surroundings.kind == "image":
        name = f"{surroundings.image}, in {surroundings.engine}"
    if surroundings.kind == "folder":
        shared = "Trials share /tmp and ports, and can read and change all that you can."
        if settings.sandbox == "auto":
            shared += " bubblewrap would confine them, but does not work here."
    elif surroundings.has_own_ports:
        shared = "Trials share the servers that they call."
    elif _is_served_from_inside(settings):
        shared = "Trials share ports, so that passgrid can reach what --setup starts."
    elif surroundings.engine == "docker":
        shared = "Trials share ports."
    else:
        shared = "Trials share ports, since pasta (the package passt) does not work here."
    if settings.share:
        shared += f" They all write to {listing(settings.share, 3)}."
    parts = [f"Sandbox: {name}.", shared, _PYTHON_IS_OUTSIDE if is_python_outside else ""]
    return " ".join(filter(None, parts))


def _candidates(settings: Settings) -> Iterator[Surroundings]:
    may_have_ports = shutil.which("pasta") and not _is_served_from_inside(settings)
    kinds = []
    if settings.image:
        engines = filter(shutil.which, ("podman", "docker"))
        kinds = [Surroundings("image", engine, settings.image) for engine in engines]
    elif settings.sandbox != "folder" and shutil.which("bwrap"):
        kinds = [Surroundings("bubblewrap")]
    for kind in kinds:
        if may_have_ports and kind.engine != "docker":  # Its containers belong to its daemon.
            yield replace(kind, has_own_ports=True)
        yield kind
    if not settings.image and settings.sandbox != "bubblewrap":
        yield Surroundings("folder")


def has_python_grader(settings: Settings) -> bool:
    graders = [settings.grader, *(check.grader for check in settings.checks)]
    return any(":" in (grader or "") for grader in graders)


def _is_served_from_inside(settings: Settings) -> bool:
    """Whether something outside the sandbox may call a server that the set-up starts in it."""
    if not settings.setup:
        return False
    for agent in settings.agents().values():
        is_python = agent.python or agent.tools
        if is_python and not settings.image:
            continue  # Its whole trial runs inside.
        is_called = agent.url or agent.a2a or agent.calls_mcp_over_http
        if is_called or is_python or has_python_grader(settings):
            return True
    return False


async def _why_not(candidate: Surroundings, base: Path, supervisor: Supervisor) -> str:
    """Empty if a command runs in such a sandbox."""
    enclosure = enclosure_at(base, candidate, supervisor)
    try:
        with anyio.fail_after(None if candidate.image else _SECONDS_TO_START):  # It may be pulled.
            await enclosure.open([Mount(str(base), str(base), is_writable=True)])
            argv, env = enclosure.entering(["sh", "-c", ": > written"], os.environ, {})
            done = await run_briefly(argv, env, str(base))
    except (TimeoutError, subprocess.TimeoutExpired):
        return "it did not start in time"
    except NoVerdict as error:
        return str(error)
    except OSError as error:
        return f"{error.filename}: {os_cause(error)}"
    finally:
        with anyio.CancelScope(shield=True):
            await enclosure.close()
    if done.returncode == 0:
        return ""
    return last_line(done.stderr.decode(errors="replace")) or f"exit {done.returncode}"
