"""Make the copy that a layout describes."""

from __future__ import annotations

import os
import shutil

from passgrid.core.running.sandbox.templates import repositories, venvs
from passgrid.core.running.sandbox.templates.files import Checkpoint, copy_file
from passgrid.core.running.sandbox.templates.layout import LINKED_FOLDER, TemplateLayout


def make_copy(layout: TemplateLayout, folder: str, checkpoint: Checkpoint) -> dict[str, str]:
    """Fill an empty folder. Return, by place, the original of each file that was copied as is."""
    texts = layout.texts | venvs.moved_texts(layout, folder)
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
            copy_file(source, f"{folder}/{place}", checkpoint)
            originals[place] = source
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
