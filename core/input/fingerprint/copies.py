"""Telling that a folder is another copy of the one that a campaign ran in."""

from __future__ import annotations

import os
from pathlib import Path

from passgrid.core.input.fingerprint import checkout
from passgrid.core.input.fingerprint.entries import (
    COMMIT,
)
from passgrid.core.vocabulary.events import Fingerprint


def copy_at(place: Path, folder: Path, fingerprint: Fingerprint, files: list[Path]) -> Path | None:
    """The other checkout or copy of a campaign's `folder` that `place` lies in, if there is one.

    `files` are the campaign's own, by which a copy is known where no commit is shared.
    """
    place = place.resolve()
    folder = folder.resolve()
    root = checkout.root_of(folder) or folder
    other_root = checkout.root_of(place) or place
    if other_root == root:
        return None
    if checkout.has_commit(other_root, str(fingerprint.facts.get(COMMIT))):
        return other_root
    for file in map(Path.resolve, files):
        for top, other_top in ((root, other_root), (folder, place)):
            if file.is_relative_to(top) and os.path.isfile(other_top / file.relative_to(top)):
                return other_top
    return None
