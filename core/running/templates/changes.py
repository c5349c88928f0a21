"""Describe what an agent changed in its folder, as a unified diff of bounded size.

Only files whose stamps have changed are read. Their earlier contents come from the template, or
from a copy that was put aside if the set-up wrote them.
"""

from __future__ import annotations

import contextlib
import os
import stat
import time
from collections.abc import Callable
from itertools import zip_longest

from passgrid.core.base.errors import os_cause
from passgrid.core.base.text import count
from passgrid.core.running.templates import noise
from passgrid.core.running.templates.files import (
    Checkpoint,
    Listing,
    Stamp,
    chunks_of,
    copy_file,
    list_folder,
    read_start,
)
from passgrid.core.running.templates.layout import LINKED_FOLDER
from passgrid.core.running.templates.patches import LINK_MODE, Version, patch, quoted

MOST_DIFF_CHARACTERS = 256_000
MOST_FILE_BYTES = 1_000_000
MOST_FILE_LINES = 100_000
_NOTE_CHARACTERS = 16_000  # This part of the diff is set aside for naming what it does not show.
_NOISE = noise.VERSION_CONTROL | noise.CACHES | noise.INSTALLED | {LINKED_FOLDER}
_COARSEST_CLOCK_SECONDS = 2.0

Mask = Callable[[str], str]


class _NotShown(Exception):
    """A file has changed, and gets this line in place of a patch."""


class Changes:
    """Tracks the changes to a folder. Create it when the copy is complete."""

    def __init__(self, folder: str, originals: dict[str, str], checkpoint: Checkpoint) -> None:
        self._folder = folder
        self._originals = originals
        self._checkpoint = checkpoint
        self._before = Listing({}, set(), [])
        self._skipped: set[str] = set()
        self._link_targets: dict[str, str] = {}
        self._start_from(self._list())

    def accept_set_up(self, aside: str) -> None:
        """Take the folder as it is now for the start. `aside` is where to keep earlier contents."""
        listing = self._list()
        for number, (path, stamp) in enumerate(listing.stamps.items()):
            if stamp == self._before.stamps.get(path):
                continue
            self._originals.pop(path, None)
            if stat.S_ISREG(stamp.mode) and stamp.size <= MOST_FILE_BYTES:
                os.makedirs(aside, exist_ok=True)
                saved = f"{aside}/{number}"
                with contextlib.suppress(PermissionError, FileNotFoundError):
                    copy_file(f"{self._folder}/{path}", saved, self._checkpoint)
                    self._originals[path] = saved
        self._start_from(listing)

    def diff(self, mask: Mask) -> str:
        """Return as many whole patches as fit, and then a line for each change that they omit."""
        before = self._before.stamps
        listing = self._list()
        after = listing.stamps
        unreadable = tuple(listing.unreadable)
        notes = [f"The folder {quoted(f'b/{path}')} cannot be read" for path in unreadable]
        touched = [
            path for path in before.keys() | after.keys() if before.get(path) != after.get(path)
        ]
        # Edits get the room first, as generated files could fill it.
        touched.sort(key=lambda path: (path not in before or path not in after, path))
        patches = []
        room = MOST_DIFF_CHARACTERS - _NOTE_CHARACTERS
        for path in touched:
            self._checkpoint()
            if path.startswith(unreadable) or os.path.basename(path) == ".git":
                continue
            try:
                text = self._patch(path, before.get(path), after.get(path), room, mask)
            except _NotShown as note:
                notes.append(str(note))
            except OSError as error:
                notes.append(f"{quoted(f'b/{path}')} cannot be read: {os_cause(error)}")
            else:
                patches.append(text)
                room -= len(text)
        # Git would read a plain patch as the rest of a header that has no patch of its own.
        patches.sort(key=lambda text: text.startswith("diff --git"))
        text = "".join(patches)
        if text and notes:
            text += "\n"
        return text + _fitted([mask(note) for note in notes])

    def _list(self) -> Listing:
        return list_folder(self._folder, self._skips, self._checkpoint)

    def _skips(self, path: str) -> bool:
        if os.path.basename(path) in _NOISE or path in self._skipped:
            return True
        if path in self._before.folders:
            return False  # A marker that is added later hides nothing.
        if any(os.path.lexists(f"{self._folder}/{path}/{name}") for name in noise.MARKERS):
            self._skipped.add(path)
        return path in self._skipped

    def _start_from(self, listing: Listing) -> None:
        self._before = listing
        for path, stamp in listing.stamps.items():
            if stat.S_ISLNK(stamp.mode):
                self._link_targets[path] = os.readlink(f"{self._folder}/{path}")
        # File times advance in ticks, so a write within the same tick could leave a stamp as it is.
        latest = max((stamp.touched for stamp in listing.stamps.values()), default=0)
        give_up_at = time.monotonic() + _COARSEST_CLOCK_SECONDS
        while os.lstat(self._folder).st_ctime_ns <= latest and time.monotonic() < give_up_at:
            self._checkpoint()
            time.sleep(0.001)
            os.utime(self._folder)

    def _patch(self, path: str, old: Stamp | None, new: Stamp | None, room: int, mask: Mask) -> str:
        stamps = [stamp for stamp in (old, new) if stamp]
        old_name = quoted(f"a/{path}") if old else "/dev/null"
        new_name = quoted(f"b/{path}") if new else "/dev/null"
        differ = f"{old_name} and {new_name} differ"
        if not all(stat.S_ISREG(stamp.mode) or stat.S_ISLNK(stamp.mode) for stamp in stamps):
            raise _NotShown(f"Special files {differ}")
        if old and new and self._has_same_contents(path, old, new):
            text = patch(path, Version(_git_mode(old), ""), Version(_git_mode(new), ""))
        elif any(stamp.size > MOST_FILE_BYTES for stamp in stamps):
            raise _NotShown(f"Large files {differ}, and the diff was cut to leave them out")
        else:
            old_version = None
            new_version = None
            if old:
                old_version = _version(old, self._old_contents(path, old), differ, mask)
            if new:
                new_version = _version(new, self._new_contents(path, new), differ, mask)
            text = patch(path, old_version, new_version)
            if not text:
                raise _NotShown(f"Secrets in {differ}")
        text = mask(text)
        if len(text) > room:
            raise _NotShown(f"Files {differ}, and the diff was cut to leave them out")
        return text

    def _has_same_contents(self, path: str, old: Stamp, new: Stamp) -> bool:
        if old.size != new.size or stat.S_IFMT(old.mode) != stat.S_IFMT(new.mode):
            return False
        if stat.S_ISLNK(old.mode):
            return self._old_contents(path, old) == self._new_contents(path, new)
        old_chunks = chunks_of(self._original(path), self._checkpoint)
        new_chunks = chunks_of(f"{self._folder}/{path}", self._checkpoint)
        return all(first == second for first, second in zip_longest(old_chunks, new_chunks))

    def _original(self, path: str) -> str:
        if path in self._originals:
            return self._originals[path]
        raise _NotShown(f"{quoted(f'a/{path}')} was touched, and its earlier contents are unknown")

    def _old_contents(self, path: str, stamp: Stamp) -> bytes:
        if stat.S_ISLNK(stamp.mode):
            return os.fsencode(self._link_targets[path])
        return read_start(self._original(path), MOST_FILE_BYTES)

    def _new_contents(self, path: str, stamp: Stamp) -> bytes:
        if stat.S_ISLNK(stamp.mode):
            return os.fsencode(os.readlink(f"{self._folder}/{path}"))
        return read_start(f"{self._folder}/{path}", MOST_FILE_BYTES)


def _version(stamp: Stamp, contents: bytes, differ: str, mask: Mask) -> Version:
    if b"\0" in contents:
        raise _NotShown(f"Binary files {differ}")
    if contents.count(b"\n") > MOST_FILE_LINES:
        raise _NotShown(f"Large files {differ}, and the diff was cut to leave them out")
    try:
        # The text is masked here, since a secret of several lines is no longer whole in a patch.
        return Version(_git_mode(stamp), mask(contents.decode()))
    except UnicodeDecodeError:
        raise _NotShown(f"Binary files {differ}") from None


def _git_mode(stamp: Stamp) -> str:
    if stat.S_ISLNK(stamp.mode):
        return LINK_MODE
    return "100755" if stamp.mode & stat.S_IXUSR else "100644"


def _fitted(notes: list[str]) -> str:
    text = ""
    for number, note in enumerate(notes):
        if len(text) + len(note) > _NOTE_CHARACTERS - 100:
            rest = count(len(notes) - number, "more file")
            return f"{text}The diff was cut, and leaves out {rest}\n"
        text += f"{note}\n"
    return text
