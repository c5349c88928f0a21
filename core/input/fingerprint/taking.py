"""Taking a fingerprint."""

from __future__ import annotations

import os
import platform
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from passgrid.core.base.version import VERSION
from passgrid.core.input.fingerprint import checkout
from passgrid.core.input.fingerprint.checkout import MOST_FILES
from passgrid.core.input.fingerprint.entries import (
    ALL_CHANGED,
    COMMIT,
    DIRTY,
    GIT_REFUSED,
    SANDBOX,
    UNREAD,
    as_recorded,
)
from passgrid.core.vocabulary.events import FileDigests, Fingerprint

_SCRIPT_SUFFIXES = {".py", ".sh", ".bash", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl"}


def is_script(word: str, folder: Path) -> bool:
    """Whether a command's argument names a program's source, as opposed to data."""
    try:
        return Path(word).suffix in _SCRIPT_SUFFIXES and (folder / word).is_file()
    except (OSError, ValueError):
        return False


def take(
    folder: Path,
    scripts: Iterable[Path],
    agent_scripts: Collection[Path],
    grader_scripts: Collection[Path] = (),
) -> Fingerprint:
    """The versions, the system, the git commit, and digests of the scripts and tracked files.

    `agent_scripts` and `grader_scripts` are among the `scripts`. The grader's are also kept by
    name alone, so that a baseline from another folder can be told to have the same grader.
    """
    facts: dict[str, Any] = {
        "passgrid": VERSION,
        "python": platform.python_version(),
        "system": f"{platform.system()} {platform.machine()}",
    }
    root = checkout.root_of(folder)
    status = checkout.status_of(root) if root else None
    committed = {}
    changed = {}
    if root and status:
        facts[COMMIT] = status.commit[: checkout.DIGEST_LENGTH]
        facts[DIRTY] = bool(status.dirty)
        committed = _committed_files(root, status)
        changed = _changed_files(root, status)
    elif any(
        os.path.isfile(each / ".git" / "HEAD") for each in (folder, *folder.absolute().parents)
    ):
        facts[GIT_REFUSED] = True

    reader = checkout.BoundedReader()
    top = os.path.realpath(root or folder)
    digests = {}
    graders = {}
    for script in list(dict.fromkeys(scripts))[-MOST_FILES:]:
        contents = reader.read(script)
        digest = checkout.stamp_of(script) if contents is None else checkout.digest_of(contents)
        real_place = os.path.join(os.path.realpath(script.parent), script.name)
        digests[os.path.relpath(real_place, top)] = digest
        # A file that holds the agent too changes with the agent.
        if script in grader_scripts and script not in agent_scripts:
            graders[script.name] = digest
    files = FileDigests(
        _recordable(digests), _recordable(committed), _recordable(changed), _recordable(graders)
    )
    return Fingerprint(facts, files)


def with_sandbox(
    fingerprint: Fingerprint, kind: str, templates: dict[str, str], tests: dict[str, str]
) -> Fingerprint:
    """`templates` has a digest for each of their files. `tests` count among the grader's files."""
    if len(templates) > MOST_FILES:
        templates = {ALL_CHANGED: checkout.digest_of_all(templates)}
    files = fingerprint.files or FileDigests()
    files = replace(files, templates=templates, graders=files.graders | tests)
    return Fingerprint(fingerprint.facts | {SANDBOX: kind}, files)


def _recordable(digests: dict[str, str]) -> dict[str, str]:
    return {as_recorded(name): digest for name, digest in digests.items()}


def _committed_files(root: Path, status: checkout.GitStatus) -> dict[str, str]:
    files = checkout.files_in_commit(root, status.commit)
    if files is None or len(files) > MOST_FILES:
        return {}
    return {name: files[name] for name in files if not checkout.is_own_output(root, name)}


def _changed_files(root: Path, status: checkout.GitStatus) -> dict[str, str]:
    changed = checkout.changed_files(root, status, checkout.BoundedReader())
    if len(changed) > MOST_FILES:
        return {ALL_CHANGED: UNREAD + checkout.digest_of(ascii(changed).encode())}
    return changed
