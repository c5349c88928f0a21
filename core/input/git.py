"""Ask git about a folder. A file's digest here is the start of git's own id for it."""

from __future__ import annotations

import hashlib
import os
import stat
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from passgrid.core.base.regexes import lazy_regex
from passgrid.core.input.files.recordings import is_recording
from passgrid.core.records.fingerprint import UNREAD

DIGEST_LENGTH = 12
ABSENT = "absent"  # This stands in for the digest of a file that was deleted.
MOST_FILES = 1000

_MOST_BYTES = 128 * 2**20
_GIT_SECONDS = 5
_MOST_ANCESTORS = 10_000
_COMMIT = lazy_regex("[0-9a-f]{7,64}")
_SHA256_LENGTH = 64
# In `git status --porcelain=v2`, a line's first word tells how many fields precede the path.
_FIELDS_BEFORE_PATH = {"1": 8, "u": 10}
_COMMITTED_ID_FIELD = 6


class GitStatus(NamedTuple):
    commit: str
    # Git calls these tracked files changed. Each has the digest that the commit has for it.
    dirty: dict[str, str]


class BoundedReader:
    """This class reads files up to a total size, so that a huge one cannot hold up the start."""

    def __init__(self) -> None:
        self._bytes_left = _MOST_BYTES

    def read(self, path: Path) -> bytes | None:
        """Return the contents, or None if the file is too large, unreadable or no regular file."""
        try:
            info = path.stat()
            if not stat.S_ISREG(info.st_mode) or info.st_size > self._bytes_left:
                return None
            self._bytes_left -= info.st_size
            with path.open("rb") as file:
                return file.read(info.st_size)
        except OSError:
            return None


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:DIGEST_LENGTH]


def digest_of_all(digests: Mapping[str, str]) -> str:
    """Return one digest for many files, from the digest of each by its path."""
    return digest_of(ascii(sorted(digests.items())).encode())


def stamp_of(path: Path) -> str:
    """Return what stands in for the digest of a file that is not read."""
    try:
        info = path.lstat()
    except OSError:
        return ABSENT
    return UNREAD + digest_of(f"{info.st_size} {info.st_mtime_ns}".encode())


def root_of(folder: Path) -> Path | None:
    """Return the top of the checkout that holds the folder."""
    output = git(folder, "rev-parse", "--show-toplevel")
    return Path(output.removesuffix("\n")) if output else None


def has_commit(folder: Path, commit: str) -> bool:
    if not _COMMIT.fullmatch(commit):
        return False
    return git(folder, "cat-file", "-e", f"{commit}^{{commit}}") is not None


def describe(folder: Path, commit: str) -> tuple[str, list[str]]:
    """Return a commit's subject and its parents, which are empty if the checkout lacks it."""
    if not _COMMIT.fullmatch(commit):
        return "", []
    output = git(folder, "log", "-1", "--no-show-signature", "--format=%P%n%s", commit) or ""
    parents, _, subject = output.partition("\n")
    return subject.strip(), [parent[:DIGEST_LENGTH] for parent in parents.split()]


def commit_named(folder: Path, name: str) -> str | None:
    """Return the commit that a branch, a tag or any other of git's names stands for."""
    output = git(folder, "rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")
    return output.strip() if output else None


def parents_by_commit(folder: Path, *tips: str) -> dict[str, list[str]]:
    """Map the commits that lead to `tips` to their parents. Each comes before its parents."""
    output = git(
        folder, "rev-list", "--topo-order", "--parents", f"-{_MOST_ANCESTORS}", *tips, "--"
    )
    lines = (
        [each[:DIGEST_LENGTH] for each in line.split()] for line in (output or "").splitlines()
    )
    return {commit: parents for commit, *parents in lines}


def diff_between(folder: Path, before: str, after: str) -> str | None:
    """Return the patch from one commit to another, or None if the checkout lacks either."""
    if not (has_commit(folder, before) and has_commit(folder, after)):
        return None
    plain = "--no-color", "--no-ext-diff", "--no-textconv", "--src-prefix=a/", "--dst-prefix=b/"
    return git(folder, "diff", *plain, "--no-relative", before, after, "--")


def status_of(root: Path) -> GitStatus | None:
    output = git(root, "status", "--porcelain=v2", "--branch", "-uno", "--no-renames", "-z")
    if output is None:
        return None
    commit = ""
    dirty = {}
    for line in output.split("\0"):
        kind = line.partition(" ")[0]
        if line.startswith("# branch.oid "):
            commit = line.split()[2]
        elif kind in _FIELDS_BEFORE_PATH:
            *fields, name = line.split(" ", _FIELDS_BEFORE_PATH[kind])
            dirty[name] = fields[_COMMITTED_ID_FIELD][:DIGEST_LENGTH]
    return GitStatus(commit, dirty)


def files_in_commit(root: Path, commit: str) -> dict[str, str] | None:
    """Return each file's digest, or None if this checkout lacks the commit."""
    # A commit may come from a recording, and must not be an option.
    if not _COMMIT.fullmatch(commit):
        return None
    output = git(root, "ls-tree", "-r", "-z", "--full-tree", commit)
    if output is None:
        return None
    files = {}
    for line in filter(None, output.split("\0")):
        description, _, name = line.partition("\t")
        files[name] = description.split()[2][:DIGEST_LENGTH]
    return files


def changed_files(root: Path, status: GitStatus, reader: BoundedReader) -> dict[str, str]:
    """Return the digest of each tracked file that differs from the commit.

    Where there are more than `MOST_FILES`, none is read.
    """
    look_inside = len(status.dirty) <= MOST_FILES
    names = [name for name in status.dirty if not is_own_output(root, name, look_inside)]
    if len(names) > MOST_FILES:
        return {name: stamp_of(root / name) for name in names}
    changed = {}
    for name in names:
        digest = _digest_as_git(root / name, status, reader)
        if digest != status.dirty[name]:  # Git also lists a file whose mode alone has changed.
            changed[name] = digest
    return changed


def is_own_output(root: Path, name: str, look_inside: bool = True) -> bool:
    """Return whether a file is a recording, or lies in the folders that are kept beside one.

    Without `look_inside`, only a file with a recording's usual ending is opened.
    """
    return ".kept/" in name or is_recording(root / name, any_name=look_inside)


def _digest_as_git(path: Path, status: GitStatus, reader: BoundedReader) -> str:
    """Return git's id for a file, so that its digest stays the same when it is committed."""
    contents: bytes | None
    if os.path.islink(path):
        contents = os.fsencode(os.readlink(path))
    elif os.path.exists(path / ".git"):
        return _digest_of_submodule(path, reader)
    else:
        contents = reader.read(path)
    if contents is None:
        return stamp_of(path)
    algorithm = "sha256" if len(status.commit) == _SHA256_LENGTH else "sha1"
    blob = hashlib.new(algorithm, b"blob %d\0" % len(contents), usedforsecurity=False)
    blob.update(contents)
    return blob.hexdigest()[:DIGEST_LENGTH]


def _digest_of_submodule(path: Path, reader: BoundedReader) -> str:
    status = status_of(path)
    if status is None:
        return stamp_of(path)
    changed = changed_files(path, status, reader)
    if not changed:
        return status.commit[:DIGEST_LENGTH]
    return digest_of(ascii((status.commit, changed)).encode())


def git(
    folder: str | Path,
    *arguments: str,
    in_a_copy: bool = False,
    stdin: str = "",
    seconds: float | None = _GIT_SECONDS,
) -> str | None:
    """Return what git printed, or None if it is missing, failed or was slow.

    With `in_a_copy`, git sees only the folder's own `.git`, and never the user's repository.
    """
    options = ["--no-optional-locks"]
    env = dict(os.environ)
    if in_a_copy:
        options += ["--git-dir=.git", "-c", "core.fsmonitor="]
        # GIT_INDEX_FILE and its like would lead back to the user's repository.
        env = {name: value for name, value in env.items() if not name.startswith("GIT_")}
    try:
        done = subprocess.run(
            ["git", *options, *arguments],
            cwd=folder,
            # A partial clone would fetch what it lacks.
            env=env | {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "none"},
            input=os.fsencode(stdin),
            capture_output=True,
            timeout=seconds,
            check=True,
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return os.fsdecode(done.stdout)
