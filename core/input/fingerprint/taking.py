"""Taking a fingerprint."""

from __future__ import annotations

import os
import platform
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from passgrid.core.base.version import VERSION
from passgrid.core.input.fingerprint import checkout
from passgrid.core.input.fingerprint.checkout import MOST_FILES, UNREAD
from passgrid.core.input.fingerprint.entries import (
    ALL_CHANGED,
    COMMIT,
    DIRTY,
    FILES_LISTED,
    SCRIPT_BY_NAME,
    Files,
    as_recorded,
)

_SCRIPT_SUFFIXES = {".py", ".sh", ".bash", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl"}


def is_script(word: str, folder: Path) -> bool:
    """Whether a command's argument names a program's source, as opposed to data."""
    try:
        return Path(word).suffix in _SCRIPT_SUFFIXES and (folder / word).is_file()
    except (OSError, ValueError):
        return False


def take(folder: Path, scripts: Iterable[Path]) -> dict[str, Any]:
    """The versions, the system, the git commit, and digests of the scripts and tracked files."""
    fingerprint: dict[str, Any] = {
        "passgrid": VERSION,
        "python": platform.python_version(),
        "system": f"{platform.system()} {platform.machine()}",
    }
    root = checkout.root_of(folder)
    status = checkout.status_of(root) if root else None
    files = Files()
    if root and status:
        fingerprint[COMMIT] = status.commit[: checkout.DIGEST_LENGTH]
        fingerprint[DIRTY] = bool(status.dirty)
        fingerprint[FILES_LISTED] = None
        files.committed = _committed_files(root, status)
        files.changed = _changed_files(root, status)

    reader = checkout.Reader()
    top = os.path.realpath(root or folder)
    for script in list(dict.fromkeys(scripts))[-MOST_FILES:]:
        contents = reader.read(script)
        digest = checkout.stamp_of(script) if contents is None else checkout.digest_of(contents)
        real_place = os.path.join(os.path.realpath(script.parent), script.name)
        files.script[os.path.relpath(real_place, top)] = digest
        fingerprint[SCRIPT_BY_NAME + as_recorded(script.name)] = digest
    return fingerprint | files.entries()


def _committed_files(root: Path, status: checkout.Status) -> dict[str, str]:
    files = checkout.files_in_commit(root, status.commit)
    if files is None or len(files) > MOST_FILES:
        return {}
    return {name: files[name] for name in files if not checkout.is_own_output(root, name)}


def _changed_files(root: Path, status: checkout.Status) -> dict[str, str]:
    changed = checkout.changed_files(root, status, checkout.Reader())
    if len(changed) > MOST_FILES:
        return {ALL_CHANGED: UNREAD + checkout.digest_of(ascii(changed).encode())}
    return changed
