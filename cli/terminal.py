"""Keeping the terminal and the report apart from whatever an in-process agent writes."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def private_streams(keep_stray_output: bool) -> Iterator[None]:
    """Give Python's streams descriptors of their own, and point 1 and 2 elsewhere.

    A Python agent's subprocesses and C libraries write straight to those two. That would corrupt
    a JSON report or the screen, so it goes to standard error, or under the screen, nowhere.
    """
    with ExitStack() as undo:
        for name, number in (("stdout", 1), ("stderr", 2)):
            shared = getattr(sys, name)
            shared.flush()
            saved = os.dup(number)
            private = open(saved, "w", encoding=shared.encoding, errors="replace", closefd=False)  # noqa: SIM115
            undo.callback(os.close, saved)
            undo.callback(os.dup2, saved, number)
            for attribute in (name, f"__{name}__"):
                undo.callback(setattr, sys, attribute, getattr(sys, attribute))
                setattr(sys, attribute, private)
        if not keep_stray_output:
            with open(os.devnull, "w") as nowhere:
                os.dup2(nowhere.fileno(), 2)
        os.dup2(2, 1)
        yield
