"""Walk a template, to lay out a copy from which no path leads back to the user's files."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections import deque
from collections.abc import Collection
from functools import lru_cache
from pathlib import Path

from passgrid.core.analysis.recording import library
from passgrid.core.base.errors import PassgridError, os_cause
from passgrid.core.base.regexes import lazy_regex
from passgrid.core.input.files.recordings import is_recording
from passgrid.core.running.sandbox.templates import repositories, venvs
from passgrid.core.running.sandbox.templates.files import (
    entries_of,
    is_within,
    read_start,
)
from passgrid.core.running.sandbox.templates.layout import (
    LINKED_FOLDER,
    IsolationWarning,
    TemplateLayout,
    way_from,
)

# What a link leads to outside the template is copied only up to these limits.
MOST_LINKED_FILES = 10_000
MOST_LINKED_BYTES = 100_000_000
_SCRATCH_ROOT = lazy_regex(r"passgrid-[0-9a-f]{12}")


def survey(template: str, recording: str | None) -> TemplateLayout:
    """Return the layout of a copy. Raise `PassgridError` if none can be read or made safe."""
    return _Survey(os.path.realpath(template), recording).run()


@lru_cache(maxsize=64)
def survey_of_frozen(folder: str) -> TemplateLayout:
    """Return the layout of a frozen template, which never changes and whose links are safe."""
    return _Survey(os.path.realpath(folder), None, keeps_links=True).run()


class _Survey:
    def __init__(self, template: str, recording: str | None, keeps_links: bool = False) -> None:
        self._keeps_links = keeps_links
        self._layout = TemplateLayout(template, roots={template: ""})
        self._temporary = os.path.realpath(tempfile.gettempdir())
        self._left_out: set[str] = set()
        if recording:
            self._leave_out(recording)
        # Each of these holds sources with their places. They wait until more of the copy is known.
        self._dot_gits: deque[tuple[str, str]] = deque()
        self._links: deque[tuple[str, str]] = deque()
        self._git_folders: set[str] = set()

    def run(self) -> TemplateLayout:
        template = self._layout.template
        try:
            entries_of(template)
        except OSError as error:
            cause = f"the template cannot be read: {os_cause(error)}"
            raise PassgridError(cause, "Check its permissions.", file=template) from None
        self._add_contents(template, "")
        while self._dot_gits or self._links:
            if self._dot_gits:
                self._add_dot_git(*self._dot_gits.popleft())
            else:
                self._add_link(*self._links.popleft())
        for place in self._git_folders:
            repositories.untie(self._layout, place)
        return self._layout

    # These methods add folders and files.

    def _add_contents(self, source: str, place: str, only: Collection[str] | None = None) -> None:
        """Add all that a folder holds, or `only` some of its own entries and all under them."""
        layout = self._layout
        pending = deque([(source, place)])
        while pending:
            source, place = pending.popleft()
            try:
                entries = entries_of(source)
            except OSError:
                layout.warn(IsolationWarning.UNREADABLE, source)
                continue
            if place:
                layout.folders[place] = source
            self._recognise(source, place, entries)
            prefix = f"{place}/" if place else ""
            for entry in entries:
                if entry.path in self._left_out or (only is not None and entry.name not in only):
                    continue
                entry_place = prefix + entry.name
                if entry.is_dir(follow_symlinks=False):
                    if not repositories.is_foreign_worktree(entry.path, layout.template):
                        pending.append((entry.path, entry_place))
                elif entry.name == ".git":
                    self._dot_gits.append((entry.path, entry_place))
                elif entry.is_file(follow_symlinks=False):
                    layout.files[entry_place] = entry.path
                elif entry.is_symlink():
                    self._links.append((entry.path, entry_place))
                else:
                    layout.warn(IsolationWarning.SPECIAL, entry.path)
            only = None

    def _recognise(self, source: str, place: str, entries: list[os.DirEntry[str]]) -> None:
        """Note what kind of folder this is, and which of its entries are passgrid's own."""
        names = {entry.name for entry in entries}
        if venvs.MARKER in names:
            self._layout.environments.append(place)
        if "conda-meta" in names:
            self._layout.warn(IsolationWarning.CONDA, source)
        if "HEAD" in names and ("objects" in names or "commondir" in names):
            self._git_folders.add(place)
        for entry in entries:
            # A recording would show a trial the answers, and the work of other trials.
            if is_recording(entry.path, any_name=False):
                self._leave_out(entry.path)
            elif source == self._temporary and _SCRATCH_ROOT.fullmatch(entry.name):
                self._left_out.add(entry.path)

    def _leave_out(self, recording: str) -> None:
        for path in (recording, library.kept_folder_of(Path(recording))):
            self._left_out.add(os.path.realpath(path))

    # These methods add git's repositories.

    def _add_dot_git(self, source: str, place: str) -> None:
        """Add a `.git` that is not a folder, so that it leads to a repository in the copy."""
        layout = self._layout
        git_folder = repositories.git_folder_named_by(source)
        if git_folder is None or not os.path.exists(f"{git_folder}/HEAD"):
            layout.warn(IsolationWarning.BROKEN_GIT, source)
            if os.path.isfile(source):
                layout.files[place] = os.path.realpath(source)
            return
        main = repositories.path_in(f"{git_folder}/commondir")
        git_place = layout.place_of(git_folder)
        main_place = layout.place_of(main or git_folder)
        if git_place not in layout.folders or main_place not in layout.folders:
            self._add_own_repository(git_folder, main, place)
            return
        assert git_place is not None and main_place is not None
        layout.texts[place] = f"gitdir: {way_from(os.path.dirname(place), git_place)}\n"
        if main:
            layout.texts[f"{git_place}/commondir"] = f"{way_from(git_place, main_place)}\n"
            layout.worktrees[f"{git_place}/gitdir"] = place

    def _add_own_repository(self, git_folder: str, main: str | None, place: str) -> None:
        """Make a whole repository at `place` of a git folder that is outside the copy."""
        self._layout.roots[git_folder] = place
        self._git_folders.add(place)
        if main is None:
            self._add_contents(git_folder, place)
            return
        if os.path.exists(f"{main}/reftable"):
            raise PassgridError(
                "a git worktree of a repository in the reftable format cannot be isolated",
                "Give --template a full clone.",
                file=os.path.join(self._layout.template, place),
            )
        self._add_contents(main, place, only=repositories.SHARED_PARTS)
        own_parts = set(os.listdir(git_folder)).difference(repositories.WORKTREE_TIES)
        self._add_contents(git_folder, place, only=own_parts)

    # These methods add links.

    def _add_link(self, source: str, place: str) -> None:
        layout = self._layout
        try:
            text = os.readlink(source)
        except OSError:
            return  # The link has just been removed.
        layout.links[place] = text
        if self._keeps_links or self._stays_in_its_root(source, text):
            return
        folder, name = os.path.split(os.path.join(os.path.dirname(source), text))
        next_step = os.path.normpath(os.path.join(os.path.realpath(folder), name))
        target = os.path.realpath(source)
        target_place = layout.place_of(next_step) or layout.place_of(target)
        if target_place is None and self._can_copy(target):
            target_place = self._add_linked(target)
            layout.warn(IsolationWarning.COPIED_LINK, source)
        if target_place is not None:
            layout.links[place] = way_from(os.path.dirname(place), target_place)
            layout.redirected.append(place)
        elif target == os.devnull or self._is_interpreter(place):
            layout.links[place] = next_step
        elif os.path.isabs(text):
            layout.warn(IsolationWarning.SHARED_LINK, source)
        else:
            layout.warn(IsolationWarning.BROKEN_LINK, source)

    def _stays_in_its_root(self, source: str, text: str) -> bool:
        """Return whether a link is relative, and never climbs out of what is copied with it."""
        if os.path.isabs(text):
            return False
        folder = os.path.dirname(source)
        for part in text.split("/")[:-1]:
            if part == ".." and folder in self._layout.roots:
                return False
            folder = os.path.realpath(os.path.join(folder, part))
        if os.path.basename(text) == ".." and folder in self._layout.roots:
            return False
        return self._layout.place_of(folder) is not None

    def _is_interpreter(self, place: str) -> bool:
        folder, name = os.path.split(place)
        in_environment = os.path.dirname(folder) in self._layout.environments
        return in_environment and name.startswith(("python", "pypy"))

    def _can_copy(self, target: str) -> bool:
        if os.path.isfile(target):
            return os.path.getsize(target) <= MOST_LINKED_BYTES and not _is_program(target)
        holds_the_copies = is_within(self._temporary, target)
        if holds_the_copies or is_within(self._layout.template, target):
            return False
        return os.path.isdir(target) and self._is_small(target)

    def _is_small(self, folder: str) -> bool:
        files = 0
        size = 0
        for parent, folders, names in os.walk(folder):
            files += len(folders) + len(names)
            if files > MOST_LINKED_FILES:
                return False
            for name in names:
                with contextlib.suppress(OSError):
                    size += os.lstat(f"{parent}/{name}").st_size
            if size > MOST_LINKED_BYTES:
                return False
        return True

    def _add_linked(self, target: str) -> str:
        """Add what a link leads to outside the template, and return its place."""
        layout = self._layout
        layout.folders.setdefault(LINKED_FOLDER, layout.template)
        layout.texts[f"{LINKED_FOLDER}/.gitignore"] = "*\n"
        place = f"{LINKED_FOLDER}/{len(layout.roots)}-{os.path.basename(target)[-40:]}"
        layout.roots[target] = place
        if os.path.isdir(target):
            self._add_contents(target, place)
        else:
            layout.files[place] = target
        return place


def _is_program(path: str) -> bool:
    """Return whether a file is a compiled program, a copy of which may not find its libraries."""
    try:
        return os.access(path, os.X_OK) and b"\0" in read_start(path, 1024)
    except OSError:
        return True
