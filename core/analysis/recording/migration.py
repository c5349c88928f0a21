"""Bring the events of an earlier format up to date as they are read. This is the one migration.

The file itself is never rewritten. A resume raises the format that the header states, so each
step goes by what an event lacks, and leaves a current one as it is.
"""

from __future__ import annotations

from typing import Any, TypeVar

from msgspec.structs import replace

from passgrid.core.records.events import FileDigests, Header, Resumed
from passgrid.core.records.fingerprint import ALL_CHANGED, DIRTY, SANDBOX, UNREAD

_SetUp = TypeVar("_SetUp", Header, Resumed)
_SCRIPT_PREFIX = "file "  # Formats 1 and 2 gave each script's digest under such a key.


def migrate(event: _SetUp, header: Header) -> _SetUp:
    """Return an event that describes the set-up in today's terms. `header` is as it was written."""
    if event.settings:
        event = replace(event, settings=_migrate_settings(event.settings, header))
    if event.fingerprint:
        event = _migrate_fingerprint(event)
    return event


def _migrate_settings(recorded: dict[str, Any], header: Header) -> dict[str, Any]:
    """Spell out what was the default then, so that a resume measures what the start measured."""
    implied: dict[str, Any] = {}
    if recorded.get("keep_failed"):
        implied["keep"] = "failed"
    if recorded.get("template") and SANDBOX not in header.fingerprint:
        implied["restore"] = ["none"]  # Formats 1 and 2 put no tests back.
    if recorded.get("tasks") and header.files is None:
        # Format 1 did not look for inputs and answers under the names that data sets give them.
        if not any(task.input for task in header.tasks):
            implied["input_column"] = "none"
        if all(task.expected is None for task in header.tasks):
            implied["expected_column"] = "none"

    settings = implied | recorded
    settings.pop("keep_failed", None)
    settings.pop("ignores_newer_fields", None)
    if implied:  # Like flags, these must win when the campaign file is read again.
        settings["overridden"] = list(dict.fromkeys([*recorded.get("overridden", []), *implied]))
    return settings


def _migrate_fingerprint(event: _SetUp) -> _SetUp:
    facts = dict(event.fingerprint)
    keys = [key for key in facts if key.startswith(_SCRIPT_PREFIX)]
    scripts = {key.removeprefix(_SCRIPT_PREFIX): str(facts.pop(key)) for key in keys}
    # Format 1 recorded that files were uncommitted, but not which.
    changed = {ALL_CHANGED: UNREAD} if facts.get(DIRTY) else {}
    files = event.files or FileDigests(scripts=scripts, changed=changed)
    return replace(event, fingerprint=facts, files=files)
