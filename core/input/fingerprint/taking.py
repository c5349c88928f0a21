"""What a campaign ran on, so that two of them can be told apart."""

from __future__ import annotations

import hashlib
import platform
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from passgrid.core.base.version import VERSION

_SCRIPT_SUFFIXES = {".py", ".sh", ".bash", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl"}


def is_script(word: str, folder: Path) -> bool:
    """Whether a command's argument names a program's source, as opposed to data."""
    try:
        return Path(word).suffix in _SCRIPT_SUFFIXES and (folder / word).is_file()
    except (OSError, ValueError):
        return False


def take(folder: Path, scripts: Iterable[Path]) -> dict[str, Any]:
    """The versions, the system, the folder's git commit, and a digest of each readable script."""
    fingerprint: dict[str, Any] = {
        "passgrid": VERSION,
        "python": platform.python_version(),
        "system": f"{platform.system()} {platform.machine()}",
    }
    fingerprint |= _git_status(folder)
    for script in scripts:
        try:
            digest = hashlib.sha256(script.read_bytes()).hexdigest()[:12]
        except OSError:
            continue
        fingerprint[f"file {script.name}"] = digest
    return fingerprint


def differences(before: dict[str, Any], after: dict[str, Any]) -> list[str]:
    """Describe each entry in which two fingerprints differ."""
    return [
        f"{key}: {before.get(key, 'none')} → {after.get(key, 'none')}"
        for key in before | after
        if before.get(key) != after.get(key)
    ]


def _git_status(folder: Path) -> dict[str, Any]:
    """The commit, and whether tracked files have changed. Empty if git cannot say."""
    command = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "-uno"]
    try:
        status = subprocess.run(
            command,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=5,
            check=True,
        )
    except (OSError, subprocess.SubprocessError):
        return {}
    commit = ""
    dirty = False
    for line in status.stdout.decode(errors="replace").splitlines():
        if line.startswith("# branch.oid"):
            commit = line.split()[2]
        elif not line.startswith("#"):
            dirty = True
    return {"git commit": commit[:12], "git dirty": dirty}
