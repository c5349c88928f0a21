"""Tell passgrid's own recordings from other files."""

from __future__ import annotations

import os
from pathlib import Path

from passgrid.core.base.regexes import lazy_regex
from passgrid.core.input.files.decoding import unpacked
from passgrid.core.input.files.rows import Broken

_USUAL_ENDINGS = (".jsonl", ".jsonl.gz")
# The second key matters, since a user's own data may well have rows of the type "campaign".
_START = lazy_regex(rb'\W*"type": ?"campaign", ?"format"')


def is_recording(path: str | Path, any_name: bool = True) -> bool:
    """Return whether a file starts as a recording does, once it is unpacked.

    A file whose start cannot be read is no recording. A search through many files turns
    `any_name` off, and then only a file with a recording's usual ending is opened.
    """
    if not (any_name or os.fspath(path).endswith(_USUAL_ENDINGS)):
        return False
    if not os.path.isfile(path):  # Reading a pipe could block, and would use up its contents.
        return False
    try:
        with unpacked(Path(path)) as file:
            return _START.match(file.read(64)) is not None
    except (OSError, Broken):
        return False
