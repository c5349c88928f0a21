"""How a search stands. A view reads this from another thread, so it never changes."""

from __future__ import annotations

from typing import NamedTuple

from passgrid.core.vocabulary.events import NO_USAGE, Bisection, Branches, Usage


class Progress(NamedTuple):
    curve: list[Branches]
    running: list[int]  # The k of each branch in flight. A control's is the number of calls.
    chances: list[float]  # That of no single step, and then that of each call.
    trials: int = 0
    usage: Usage = NO_USAGE
    latest: str = ""  # The last thing that happened, in a line.
    notices: tuple[str, ...] = ()
    result: Bisection | None = None
