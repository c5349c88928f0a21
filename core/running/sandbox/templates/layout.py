"""Describe what a trial's copy of a template is to hold. A survey fills the layout in."""

from __future__ import annotations

import enum
import os
from collections import defaultdict
from dataclasses import dataclass, field

from passgrid.core.running.sandbox.templates.files import is_within

# This folder holds a trial's own copies of what links lead to outside the template.
LINKED_FOLDER = ".passgrid-links"


class IsolationWarning(enum.Enum):
    """A copy differs or is not isolated in one of these ways. The value is the caveat's text."""

    SPECIAL = "Sockets, pipes and devices in the template are not copied: {}."
    UNREADABLE = "Parts of the template cannot be read, so no trial gets them: {}."
    COPIED_LINK = (
        "Links lead out of the template: {}. Each trial gets its own copy of what they lead to, "
        "and changes to that are not in its diff."
    )
    SHARED_LINK = (
        "Links lead out of the template to what cannot be copied: {}. All trials share it, and a "
        "trial that writes there changes the original."
    )
    BROKEN_LINK = (
        "Relative links lead out of the template to what cannot be copied, so trials will not "
        "find it: {}. Make a link absolute to have all trials share the original."
    )
    BROKEN_GIT = "A .git leads to no repository, so git will fail there: {}."
    LOCAL_REMOTE = "A trial that runs `git push` would change a repository on this machine: {}."
    CONDA = (
        "A conda environment cannot be moved, so trials may use and change the original: {}. "
        "Make it in --setup instead."
    )
    CODE_OUTSIDE = (
        "A virtual environment in the template imports code from outside it, which all trials "
        "share: {}."
    )
    ORIGINAL_CODE = (
        "The active virtual environment imports code from the template itself, so trials may test "
        "that and not their own copy: {}. Put the environment inside the template."
    )


@dataclass
class TemplateLayout:
    """A place is a path relative to the trial's folder. A source is a real, absolute path."""

    template: str
    # This maps each source that is copied whole to its place.
    roots: dict[str, str] = field(default_factory=dict)
    # These map a place to its source. A folder comes before what it holds.
    folders: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    # This maps a link's place to where it leads.
    links: dict[str, str] = field(default_factory=dict)
    # The links at these places led out of the copy, and now lead into it.
    redirected: list[str] = field(default_factory=list)
    # This maps a place to the text that its file holds instead of its source's.
    texts: dict[str, str] = field(default_factory=dict)
    # Git's file at each of these places holds the absolute path of the `.git` that it maps to.
    worktrees: dict[str, str] = field(default_factory=dict)
    # Virtual environments are at these places.
    environments: list[str] = field(default_factory=list)
    warnings: defaultdict[IsolationWarning, list[str]] = field(
        default_factory=lambda: defaultdict(list)
    )

    def place_of(self, source: str) -> str | None:
        """Return where a source is in the copy, or None if it is outside all that is copied."""
        root = source
        while root not in self.roots:
            if root == "/":
                return None
            root = os.path.dirname(root)
        return os.path.normpath(os.path.join(self.roots[root], os.path.relpath(source, root)))

    def warn(self, warning: IsolationWarning, path: str) -> None:
        if is_within(path, self.template):
            path = os.path.relpath(path, self.template)
        self.warnings[warning].append(path)


def way_from(folder: str, place: str) -> str:
    """Return the relative path from one place to another."""
    return os.path.relpath(f"/{place}", f"/{folder}")
