"""Take a fingerprint of the code that a campaign runs, and say how two fingerprints differ."""

from __future__ import annotations

import os
import platform
import sys
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from passgrid.core.base.text import one_line
from passgrid.core.base.version import VERSION
from passgrid.core.input import git
from passgrid.core.input.git import ABSENT, MOST_FILES
from passgrid.core.records.events import FileDigests, Fingerprint, Header
from passgrid.core.records.fingerprint import (
    ALL_CHANGED,
    COMMIT,
    DIRTY,
    GIT_REFUSED,
    SANDBOX,
    UNREAD,
    as_recorded,
)

_SCRIPT_SUFFIXES = {".py", ".sh", ".bash", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl"}


def is_script(word: str, folder: Path) -> bool:
    """Return whether a command's argument names a program's source, as opposed to data."""
    try:
        return Path(word).suffix in _SCRIPT_SUFFIXES and (folder / word).is_file()
    except (OSError, ValueError):
        return False


def take(
    folder: Path,
    scripts: Iterable[Path],
    agent_scripts: Collection[Path],
    grader_scripts: Collection[Path] = (),
    grader_code: Collection[str] = (),
) -> Fingerprint:
    """Record the versions, the system, the commit, and digests of scripts and tracked files.

    `agent_scripts` and `grader_scripts` are among the `scripts`. The grader's are also kept by
    name alone, so that a baseline from another folder can be told to have the same grader.
    """
    facts: dict[str, Any] = {
        "passgrid": VERSION,
        "python": platform.python_version(),
        "system": f"{platform.system()} {platform.machine()}",
    }
    root = git.root_of(folder)
    status = git.status_of(root) if root else None
    committed = {}
    changed = {}
    if root and status:
        facts[COMMIT] = status.commit[: git.DIGEST_LENGTH]
        facts[DIRTY] = bool(status.dirty)
        committed = _committed_files(root, status)
        changed = _changed_files(root, status)
    elif any(
        os.path.isfile(each / ".git" / "HEAD") for each in (folder, *folder.absolute().parents)
    ):
        facts[GIT_REFUSED] = True

    reader = git.BoundedReader()
    top = os.path.realpath(root or folder)
    digests = {}
    graders = {}
    for script in list(dict.fromkeys(scripts))[-MOST_FILES:]:
        contents = reader.read(script)
        digest = git.stamp_of(script) if contents is None else git.digest_of(contents)
        real_place = os.path.join(os.path.realpath(script.parent), script.name)
        digests[os.path.relpath(real_place, top)] = digest
        # A file that holds the agent too changes with the agent.
        if script in grader_scripts and script not in agent_scripts:
            graders[script.name] = digest
    if grader_code:  # Compiled code can be compared only within one version of Python.
        name = "the grader's function in Python {}.{}".format(*sys.version_info)
        graders[name] = git.digest_of(ascii(grader_code).encode())
    files = FileDigests(
        _recordable(digests), _recordable(committed), _recordable(changed), _recordable(graders)
    )
    return Fingerprint(facts, files)


def with_its_commit(
    header: Header, folder: Path, label: str | None, mask: Callable[[str], str]
) -> Header:
    """Add the parents of the header's commit, and a label, which by default is its subject."""
    subject, parents = git.describe(folder, str(header.fingerprint.get(COMMIT)))
    label = one_line(mask(subject if label is None else label))
    return replace(header, label=label, parents=parents)


def with_sandbox(
    fingerprint: Fingerprint, kind: str, templates: dict[str, str], tests: dict[str, str]
) -> Fingerprint:
    """Add the sandbox, the digests of the templates' files, and the tests as grader's files."""
    if len(templates) > MOST_FILES:
        templates = {ALL_CHANGED: git.digest_of_all(templates)}
    files = fingerprint.files or FileDigests()
    files = replace(files, templates=templates, graders=files.graders | tests)
    return Fingerprint(fingerprint.facts | {SANDBOX: kind}, files)


def _recordable(digests: dict[str, str]) -> dict[str, str]:
    return {as_recorded(name): digest for name, digest in digests.items()}


def _committed_files(root: Path, status: git.GitStatus) -> dict[str, str]:
    files = git.files_in_commit(root, status.commit)
    if files is None or len(files) > MOST_FILES:
        return {}
    return {name: files[name] for name in files if not git.is_own_output(root, name)}


def _changed_files(root: Path, status: git.GitStatus) -> dict[str, str]:
    changed = git.changed_files(root, status, git.BoundedReader())
    if len(changed) > MOST_FILES:
        return {ALL_CHANGED: UNREAD + git.digest_of(ascii(changed).encode())}
    return changed


# These functions say how two fingerprints differ.


def differences(before: dict[str, Any], after: dict[str, Any]) -> list[str]:
    """Describe each entry in which two flat tables differ."""
    return [
        f"{key}: {before.get(key, 'none')} → {after.get(key, 'none')}"
        for key in before | after
        if before.get(key) != after.get(key)
    ]


def changes(before: Fingerprint, after: Fingerprint, folder: Path) -> list[str]:
    """Describe how two fingerprints differ, file by file. What only one of them knows is left out.

    Where a fingerprint does not list its commit's files, git is asked in `folder`. That must be
    a folder which the user trusts, and so never one that a mere reader finds in a recording.
    """
    if before == after:
        return []
    tracked, doubt = _tracked_changes(before, after, folder)
    # A script that git has only begun to track is no new file, so the scripts' digests decide.
    old_scripts, new_scripts = _files_of(before).scripts, _files_of(after).scripts
    # A script that only one side ran goes with a change of a setting, which is named anyway.
    run_by_both = [path for path in old_scripts if path in new_scripts]
    files = _compared(
        {path: old_scripts[path] for path in run_by_both},
        {path: new_scripts[path] for path in run_by_both},
    )
    files |= {name: how for name, how in (tracked or {}).items() if name not in run_by_both}
    names_the_files = tracked is not None
    lines = differences(
        _surroundings(before, names_the_files), _surroundings(after, names_the_files)
    )
    lines += [f"file {one_line(name)}: {how}" for name, how in files.items()]
    lines += template_changes(before, after)
    if doubt:
        lines.append(f"tracked files: {doubt}")
    return lines


def template_changes(before: Fingerprint, after: Fingerprint) -> list[str]:
    old, new = _files_of(before).templates, _files_of(after).templates
    if old is None or new is None or old == new:
        return []
    if ALL_CHANGED in old or ALL_CHANGED in new:
        return ["the template: changed"]
    return [f"{one_line(name)} of the template: {how}" for name, how in _compared(old, new).items()]


def _surroundings(fingerprint: Fingerprint, names_the_files: bool) -> dict[str, Any]:
    """Return the entries that are not about one file."""
    entries = dict(fingerprint.facts)
    if names_the_files:
        entries.pop(DIRTY, None)  # It would add nothing, and a recording can make a tree dirty.
    return entries


def _tracked_changes(
    before: Fingerprint, after: Fingerprint, folder: Path
) -> tuple[dict[str, str] | None, str]:
    """Return how each tracked file differs, or None if that is unknown, and any caveat."""
    if COMMIT not in before.facts or COMMIT not in after.facts:
        return None, ""
    old = _files_of(before)
    new = _files_of(after)
    same_commit = before.facts[COMMIT] == after.facts[COMMIT]
    if same_commit and old.changed == new.changed:
        return {}, ""
    if ALL_CHANGED in old.changed or ALL_CHANGED in new.changed:
        return {}, "they may differ; the uncommitted ones were too many to name, or not recorded"
    if old.committed and new.committed:
        return _compared(old.committed | old.changed, new.committed | new.changed), ""

    root = git.root_of(folder)
    old_commit = old.committed or _ask_git(root, before.facts[COMMIT])
    new_commit = new.committed or _ask_git(root, after.facts[COMMIT])
    doubt = ""
    if old_commit is not None and new_commit is not None:
        changed = _compared(old_commit | old.changed, new_commit | new.changed)
    elif same_commit:
        committed = dict.fromkeys(old.changed | new.changed, "as committed")
        changed = _compared(committed | old.changed, committed | new.changed)
    else:
        in_both = old.changed.keys() & new.changed.keys()
        changed = _compared(old.changed, new.changed)
        changed = {name: how for name, how in changed.items() if name in in_both}
        doubt = "not compared; only a checkout that has both commits can tell"
    if root:
        changed = {name: changed[name] for name in changed if not git.is_own_output(root, name)}
    return changed, doubt


def _files_of(fingerprint: Fingerprint) -> FileDigests:
    return fingerprint.files or FileDigests()


def _ask_git(root: Path | None, commit: object) -> dict[str, str] | None:
    files = git.files_in_commit(root, str(commit)) if root else None
    return None if files is None else _recordable(files)


def _compared(old: dict[str, str], new: dict[str, str]) -> dict[str, str]:
    changed = {}
    for name in sorted(old | new):
        old_digest = old.get(name, ABSENT)
        new_digest = new.get(name, ABSENT)
        if old_digest != new_digest:
            changed[name] = _how(old_digest, new_digest)
    return changed


def _how(old_digest: str, new_digest: str) -> str:
    if old_digest == ABSENT:
        return "added"
    if new_digest == ABSENT:
        return "removed"
    if old_digest.startswith(UNREAD) or new_digest.startswith(UNREAD):
        return "may have changed (it was too large to read, or unreadable)"
    return "changed"


def copy_at(place: Path, folder: Path, fingerprint: Fingerprint, files: list[Path]) -> Path | None:
    """Return the other checkout or copy of a campaign's `folder` that `place` lies in, if any.

    `files` are the campaign's own, by which a copy is known where no commit is shared.
    """
    place = place.resolve()
    folder = folder.resolve()
    root = git.root_of(folder) or folder
    other_root = git.root_of(place) or place
    if other_root == root:
        return None
    if git.has_commit(other_root, str(fingerprint.facts.get(COMMIT))):
        return other_root
    for file in map(Path.resolve, files):
        for top, other_top in ((root, other_root), (folder, place)):
            if file.is_relative_to(top) and os.path.isfile(other_top / file.relative_to(top)):
                return other_top
    return None
