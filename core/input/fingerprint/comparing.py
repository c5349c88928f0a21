"""Saying how two fingerprints differ."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from passgrid.core.base.text import one_line
from passgrid.core.input.fingerprint import checkout
from passgrid.core.input.fingerprint.checkout import ABSENT
from passgrid.core.input.fingerprint.entries import (
    ALL_CHANGED,
    COMMIT,
    DIRTY,
    UNREAD,
    as_recorded,
)
from passgrid.core.vocabulary.events import FileDigests, Fingerprint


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


def shortened(lines: list[str], most: int) -> list[str]:
    """The first few changes, and a line that counts the rest."""
    if len(lines) <= most:
        return lines
    return [*lines[:most], f"and {len(lines) - most:,} more"]


def _surroundings(fingerprint: Fingerprint, names_the_files: bool) -> dict[str, Any]:
    """The entries that are not about one file."""
    entries = dict(fingerprint.facts)
    if names_the_files:
        entries.pop(DIRTY, None)  # It would add nothing, and a recording can make a tree dirty.
    return entries


def _tracked_changes(
    before: Fingerprint, after: Fingerprint, folder: Path
) -> tuple[dict[str, str] | None, str]:
    """How each tracked file differs, or None if that is unknown; and what is left in doubt."""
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

    root = checkout.root_of(folder)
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
        changed = {
            name: changed[name] for name in changed if not checkout.is_own_output(root, name)
        }
    return changed, doubt


def _files_of(fingerprint: Fingerprint) -> FileDigests:
    return fingerprint.files or FileDigests()


def _ask_git(root: Path | None, commit: object) -> dict[str, str] | None:
    files = checkout.files_in_commit(root, str(commit)) if root else None
    if files is None:
        return None
    return {as_recorded(name): digest for name, digest in files.items()}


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
