"""Decide what a trial sees of this machine: its own home, the user's scripts, and no answers."""

from __future__ import annotations

import enum
import os
import site
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from passgrid.core.analysis.recording import library
from passgrid.core.base.regexes import lazy_regex
from passgrid.core.input.files.recordings import is_recording
from passgrid.core.input.git import git
from passgrid.core.input.provenance import is_script
from passgrid.core.input.sandbox_spec import HOME, TEMPORARY
from passgrid.core.input.settings.schema import Settings
from passgrid.core.records.events import Task
from passgrid.core.records.values import as_text
from passgrid.core.running.sandbox.templates import patterns, repositories
from passgrid.core.running.sandbox.templates.files import is_within
from passgrid.core.running.sandbox.templates.paths import (
    answer_files_of,
    shared_folder,
    template_of,
)

_ABSOLUTE_PATH = lazy_regex(r"""(?<![\w.}])/[^\s'";:,|&()]+""")
_UNSEARCHED = patterns.VERSION_CONTROL | patterns.CACHES | patterns.INSTALLED
_MOST_FOLDERS_SEARCHED = 2000  # The campaign's folder may be a whole home.

_XDG_FOLDERS = {
    "XDG_CONFIG_HOME": ".config",
    "XDG_CACHE_HOME": ".cache",
    "XDG_DATA_HOME": ".local/share",
    "XDG_STATE_HOME": ".local/state",
    "XDG_RUNTIME_DIR": ".run",
}


class Mount(NamedTuple):
    place: str
    source: str | None  # None stands for an empty folder.
    is_writable: bool = False


class _Visibility(enum.IntEnum):
    """Where two of these are requested for one place, the higher value holds."""

    SHOWN = 1
    HIDDEN = 2
    REPLACED = 3  # The stand-in is a folder that has what the trial needs, and no more.
    SHARED = 4


def needed_paths(settings: Settings, runs_this_machines_programs: bool) -> list[str]:
    """Return what must stay readable even under /tmp: the user's scripts and their tools."""
    agents = settings.agents().values()
    paths = [settings.folder]
    commands = [settings.setup, settings.teardown, settings.check]
    commands += [check.check for check in settings.checks]
    commands += [part for agent in agents for part in (agent.command, agent.python)]
    commands += [server for agent in agents for server in agent.mcp_servers]
    for path in _ABSOLUTE_PATH.findall(" ".join(map(as_text, commands))):
        is_program = runs_this_machines_programs and os.access(path, os.X_OK)
        if os.path.isfile(path) and (is_program or is_script(path, Path())):
            paths += [path, os.path.dirname(path)]
    if runs_this_machines_programs:
        paths += [sys.prefix, sys.base_prefix, *sys.path, str(Path(__file__).resolve().parents[3])]
        for env in (os.environ, *(agent.env for agent in agents)):
            paths += env.get("PYTHONPATH", "").split(os.pathsep)
            for folder in env.get("PATH", "").split(os.pathsep):
                paths += [folder, os.path.dirname(folder)]  # A program's libraries lie beside it.
    real = _existing(path for path in paths if os.path.isabs(path))
    too_wide = ["/", *_temporary_folders()]
    return [path for path in real if path not in too_wide]


def secret_paths(settings: Settings, has_answers: bool) -> list[str]:
    """Return the paths to hide: tasks, recordings, all tasks' templates, and git's copies."""
    paths = [settings.tasks or "", settings.baseline or ""]
    linked = map(os.path.realpath, library.folder().glob("*.jsonl*"))
    for recording in (*linked, *_recordings_under(settings.folder)):
        paths += _with_kept_folder(recording)
    if settings.template and shared_folder(settings.template) == os.path.dirname(settings.template):
        paths.append(os.path.dirname(settings.template))
    if settings.tasks and has_answers:
        paths += repositories.stores_with(settings.tasks)
    if settings.template and settings.hide:
        paths += repositories.stores_with(shared_folder(settings.template))
    folder = os.path.realpath(settings.folder)
    real = [os.path.realpath(library.folder()), *_existing(paths)]  # The library may be made later.
    return [path for path in real if not is_within(folder, path)]


def mounts_for(
    settings: Settings, task: Task, recording: str | None, base: Path, more: Sequence[Mount]
) -> list[Mount]:
    """Return the mounts in the order in which to make them. `base` is the trial's own folder."""
    spec = settings.sandbox_spec
    shown = [
        *filter(os.path.exists, spec.needed),
        *_existing([as_text(task.fields.get("path"))]),
    ]
    hidden = [
        *filter(os.path.exists, spec.secret),
        *_existing(answer_files_of(task, settings)),
    ]
    hidden += _existing([str(base.parent), *_with_kept_folder(recording)])
    requested = [(_Visibility.SHOWN, Mount(path, path)) for path in shown]
    if settings.template:
        template = template_of(settings.template, task)
        original = os.path.realpath(template)
        if any(is_within(path, original) for path in shown):
            requested.append(
                (_Visibility.REPLACED, Mount(original, spec.templates[template].folder))
            )
        else:
            hidden.append(original)
    requested += [(_Visibility.HIDDEN, _cover_for(path)) for path in hidden]
    sees_the_machine = spec.kind == "bubblewrap"
    if sees_the_machine:
        temporary = str(base / TEMPORARY)
        requested += [
            (_Visibility.HIDDEN, Mount(path, temporary, True)) for path in _temporary_folders()
        ]
    shared = [Mount(path, path, True) for path in _existing([*settings.share, str(base)])]
    requested += [(_Visibility.SHARED, mount) for mount in (*shared, *more)]
    if not sees_the_machine:  # The links on the way to these are not there.
        requested += [
            (_Visibility.SHARED, Mount(path, path, True)) for path in (*settings.share, str(base))
        ]
    return _without_redundant(
        requested, _Visibility.SHOWN if sees_the_machine else _Visibility.HIDDEN
    )


def _without_redundant(
    requested: list[tuple[_Visibility, Mount]], elsewhere: _Visibility
) -> list[Mount]:
    """Leave out the mounts that a folder above them already covers, since each takes time."""
    by_place = {
        mount.place: (visibility, mount)
        for visibility, mount in sorted(requested, key=lambda w: w[0])
    }
    made: dict[str, _Visibility] = {"/": elsewhere}
    mounts = []
    for place in sorted(by_place, key=len):
        visibility, mount = by_place[place]
        above = place
        while above not in made:
            above = os.path.dirname(above)
        if visibility is _Visibility.SHOWN:
            matters = made[above] is _Visibility.HIDDEN
        elif visibility is _Visibility.HIDDEN:
            matters = made[above] in (_Visibility.SHOWN, _Visibility.SHARED)
        else:
            matters = True
        if matters:
            made[place] = visibility
            mounts.append(mount)
    return mounts


def _cover_for(path: str) -> Mount:
    return Mount(path, None if os.path.isdir(path) else os.devnull)


def _temporary_folders() -> list[str]:
    return _existing(["/tmp", "/var/tmp", tempfile.gettempdir()])


def _existing(paths: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(os.path.realpath(path) for path in paths if os.path.exists(path)))


def _with_kept_folder(recording: str | None) -> list[str]:
    return [recording, str(library.kept_folder_of(Path(recording)))] if recording else []


def _recordings_under(folder: str) -> Iterator[str]:
    pending = [folder]
    for parent in islice(pending, _MOST_FOLDERS_SEARCHED):  # The list grows, nearest first.
        _, folders, files = next(os.walk(parent), ("", [], []))
        paths = (os.path.join(parent, name) for name in files)
        yield from (path for path in paths if is_recording(path, any_name=False))
        paths = (os.path.join(parent, name) for name in folders if name not in _UNSEARCHED)
        pending += [path for path in paths if not (os.path.islink(path) or path.endswith(".kept"))]


# These functions set up a trial's own home and temporary folder.


def git_identity(folder: str) -> str:
    """Return the user's name and address as a `.gitconfig`. Without them nothing commits."""
    output = git(folder, "config", "--null", "--get-regexp", r"^user\.(name|email)$") or ""
    lines = []
    # The file is written as UTF-8, so bytes that are not valid in it are replaced.
    for entry in filter(None, os.fsencode(output).decode(errors="replace").split("\0")):
        key, _, value = entry.partition("\n")
        quoted = value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", " ")
        lines.append(f'\t{key.removeprefix("user.")} = "{quoted}"\n')
    return "[user]\n" + "".join(lines) if lines else ""


def furnish(base: Path, identity: str, shared: Sequence[str]) -> dict[str, str]:
    """Fill the home, and return the variables of a trial that lives there."""
    home = base / HOME
    variables = {"HOME": str(home), "GIT_CEILING_DIRECTORIES": str(base)}
    for name in ("TMPDIR", *(name for name in ("TMP", "TEMP") if name in os.environ)):
        variables[name] = str(base / TEMPORARY)
    # This maps each of the user's folders to the trial's own that stands for it.
    folders = {os.path.expanduser("~"): home}
    for name, place in _XDG_FOLDERS.items():
        if os.environ.get(name):
            folders[os.environ[name]] = home / place
            variables[name] = str(home / place)
    for path in sorted(shared, key=len):
        if holders := [folder for folder in folders if is_within(path, folder)]:
            nearest = max(holders, key=len)
            _link(folders[nearest] / os.path.relpath(path, nearest), path, home, variables)
    for folder in folders.values():
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if identity and not os.path.lexists(home / ".gitconfig"):
        (home / ".gitconfig").write_text(identity, encoding="utf-8")
    # What `pip install --user` has installed is part of the machine, and no state of an agent.
    if os.path.isdir(site.getusersitepackages()):
        variables["PYTHONUSERBASE"] = site.getuserbase()
    return variables


def _link(place: Path, shared: str, home: Path, variables: dict[str, str]) -> None:
    if place == home:
        variables["HOME"] = shared
    elif not os.path.lexists(place):  # Otherwise a folder above it is shared already.
        place.parent.mkdir(parents=True, exist_ok=True)
        place.symlink_to(shared)
