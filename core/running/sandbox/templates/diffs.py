"""Describe what an agent changed in its folder, as a unified diff of bounded size.

Only files whose stamps have changed are read. Their earlier contents come from the template, or
from a copy that was put aside if the set-up wrote them.
"""

from __future__ import annotations

import contextlib
import copy
import difflib
import os
import stat
import time
from collections.abc import Callable, Iterator
from itertools import zip_longest
from typing import Any, NamedTuple

from passgrid.core.base.errors import os_cause
from passgrid.core.base.regexes import lazy_regex
from passgrid.core.base.text import count
from passgrid.core.running.sandbox.templates import patterns
from passgrid.core.running.sandbox.templates.files import (
    Checkpoint,
    Listing,
    Stamp,
    chunks_of,
    copy_file,
    list_folder,
    never_cancelled,
    read_start,
)
from passgrid.core.running.sandbox.templates.layout import LINKED_FOLDER

MOST_DIFF_CHARACTERS = 256_000
MOST_FILE_BYTES = 1_000_000
MOST_FILE_LINES = 100_000
_NOTE_CHARACTERS = 16_000  # This part of the diff is set aside for naming what it does not show.
_NOISE = patterns.VERSION_CONTROL | patterns.CACHES | patterns.INSTALLED | {LINKED_FOLDER}
_COARSEST_CLOCK_SECONDS = 2.0

Mask = Callable[[str], str]

_LINK_MODE = "120000"
_LINE = lazy_regex(r"[^\n]*\n|[^\n]+")  # `splitlines` would also split at form feeds and the like.
_CONTEXT_LINES = 3
# The best alignment takes a bit of memory for each pair of lines.
_MOST_PAIRS_OF_LINES = 400_000_000


class _NotShown(Exception):
    """A file has changed, and gets this line in place of a patch."""


class Changes:
    """This class tracks the changes to a folder. Create it when the copy is complete."""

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

    def for_a_peek(self) -> Changes:
        """Return a copy that any thread may diff while the agent works."""
        changes = copy.copy(self)
        changes._checkpoint = never_cancelled
        # A marker that is there only for a while must not hide its folder from the final diff.
        changes._skipped = set(self._skipped)
        return changes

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
        if any(os.path.lexists(f"{self._folder}/{path}/{name}") for name in patterns.MARKERS):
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
            old_version = old and _version(old, self._old_contents(path, old), differ, mask)
            new_version = new and _version(new, self._new_contents(path, new), differ, mask)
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
        return _LINK_MODE
    return "100755" if stamp.mode & stat.S_IXUSR else "100644"


def _fitted(notes: list[str]) -> str:
    text = ""
    for number, note in enumerate(notes):
        if len(text) + len(note) > _NOTE_CHARACTERS - 100:
            rest = count(len(notes) - number, "more file")
            return f"{text}The diff was cut, and leaves out {rest}\n"
        text += f"{note}\n"
    return text


# The code below writes one file's change as `git apply` reads it.


class Version(NamedTuple):
    mode: str  # The mode is written as git writes it.
    text: str


def quoted(path: str) -> str:
    """Return the path, in git's quotes if it holds anything but printable characters."""
    if path.isprintable() and '"' not in path and "\\" not in path:
        return path
    characters = []
    for byte in os.fsencode(path):
        if chr(byte) in '"\\':
            characters.append(f"\\{chr(byte)}")
        elif 32 <= byte < 127:
            characters.append(chr(byte))
        else:
            characters.append(f"\\{byte:03o}")
    return f'"{"".join(characters)}"'


def patch(path: str, old: Version | None, new: Version | None) -> str:
    """Return a plain unified diff, with git's extended header for whatever that cannot say."""
    if old and new and (old.mode == _LINK_MODE) != (new.mode == _LINK_MODE):
        return patch(path, old, None) + patch(path, None, new)
    old_name = quoted(f"a/{path}")
    new_name = quoted(f"b/{path}")
    header = f"diff --git {old_name} {new_name}\n"
    if old is None:
        assert new is not None
        header += f"new file mode {new.mode}\n"
        old_name = "/dev/null"
    elif new is None:
        header += f"deleted file mode {old.mode}\n"
        new_name = "/dev/null"
    elif old.mode != new.mode:
        header += f"old mode {old.mode}\nnew mode {new.mode}\n"
    elif old.mode == _LINK_MODE:
        header += f"index 0000000..0000000 {_LINK_MODE}\n"
    else:
        header = ""
    old_text = old.text if old else ""
    new_text = new.text if new else ""
    if old_text == new_text:
        return header
    end = "\t\n" if " " in path else "\n"  # The tab shows where such a name ends.
    hunks = "".join(_hunks(_LINE.findall(old_text), _LINE.findall(new_text)))
    return f"{header}--- {old_name}{end}+++ {new_name}{end}{hunks}"


def _hunks(old: list[str], new: list[str]) -> Iterator[str]:
    for group in _Alignment(old, new).get_grouped_opcodes(_CONTEXT_LINES):
        _, old_start, _, new_start, _ = group[0]
        _, _, old_end, _, new_end = group[-1]
        yield f"@@ -{_span(old_start, old_end)} +{_span(new_start, new_end)} @@\n"
        for kind, old_start, old_end, new_start, new_end in group:
            if kind == "equal":
                yield from _marked(" ", old[old_start:old_end])
            else:
                yield from _marked("-", old[old_start:old_end])
                yield from _marked("+", new[new_start:new_end])


def _span(start: int, end: int) -> str:
    if end == start:
        return f"{start},0"
    if end == start + 1:
        return str(end)
    return f"{start + 1},{end - start}"


def _marked(mark: str, lines: list[str]) -> Iterator[str]:
    for line in lines:
        yield mark + line
        if not line.endswith("\n"):
            yield "\n\\ No newline at end of file\n"


class _Alignment(difflib.SequenceMatcher[str]):
    """This class has difflib group rapidfuzz's alignment, since difflib's own can take minutes."""

    def __init__(self, old: list[str], new: list[str]) -> None:
        super().__init__()
        numbers: dict[str, int] = {}
        self._old = [numbers.setdefault(line, len(numbers)) for line in old]
        self._new = [numbers.setdefault(line, len(numbers)) for line in new]

    def get_opcodes(self) -> list[Any]:
        from rapidfuzz.distance import Indel, Levenshtein

        if len(self._old) * len(self._new) <= _MOST_PAIRS_OF_LINES:
            steps = Indel.opcodes(self._old, self._new)
        else:
            steps = Levenshtein.opcodes(self._old, self._new)
        # Neighbouring edits are joined, so that removed lines come before added ones.
        opcodes: list[tuple[str, int, int, int, int]] = []
        for kind, old_start, old_end, new_start, new_end in steps.as_list():
            if kind != "equal" and opcodes and opcodes[-1][0] != "equal":
                _, old_start, _, new_start, _ = opcodes.pop()
                kind = "replace"
            opcodes.append((kind, old_start, old_end, new_start, new_end))
        return opcodes
