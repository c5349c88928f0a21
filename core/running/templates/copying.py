"""Making the copy that a layout describes."""

from __future__ import annotations

import os
import shutil
from typing import NamedTuple

from passgrid.core.running.templates import environments, repositories
from passgrid.core.running.templates.files import Checkpoint, Stamp, copy_file
from passgrid.core.running.templates.layout import LINKED_FOLDER, Layout


class Original(NamedTuple):
    """Where a file's earlier contents are, for as long as that has this stamp."""

    path: str
    stamp: Stamp


def make_copy(layout: Layout, folder: str, checkpoint: Checkpoint) -> dict[str, Original]:
    """Fill an empty folder. Return, by place, the original of each file that was copied as is."""
    texts = layout.texts | environments.moved_texts(layout, folder)
    for place, dot_git in layout.worktrees.items():
        texts[place] = f"{folder}/{dot_git}\n"

    for place in layout.folders:
        checkpoint()
        os.mkdir(f"{folder}/{place}")
    for place, text in texts.items():
        with open(f"{folder}/{place}", "xb") as file:
            file.write(os.fsencode(text))
        if place in layout.files:
            shutil.copymode(layout.files[place], f"{folder}/{place}")
    originals = {}
    for place, source in layout.files.items():
        checkpoint()
        if place in texts:
            continue
        try:
            originals[place] = Original(source, copy_file(source, f"{folder}/{place}", checkpoint))
        except (PermissionError, FileNotFoundError) as error:
            if error.filename != source:
                raise
    # Links come after the files, so that nothing is ever written through one.
    for place, target in layout.links.items():
        checkpoint()
        if place not in texts:
            os.symlink(target, f"{folder}/{place}")
    repositories.pin_redirected_links(layout, folder)
    # Modes come last, since a folder may be read-only.
    for place, source in reversed(layout.folders.items()):
        if place != LINKED_FOLDER:
            shutil.copystat(source, f"{folder}/{place}")
    return originals
