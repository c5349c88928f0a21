"""The slow stages of a start name themselves here, so that a command can report them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

# An observer gets a stage's description, and returns a context that lasts as long as the stage.
StageObserver = Callable[[str], AbstractContextManager[object]]

_observer: StageObserver = nullcontext


def observe_stages(observer: StageObserver) -> None:
    global _observer
    _observer = observer


@contextmanager
def stage(description: str) -> Iterator[None]:
    """Mark a block or a function as a stage, such as "Copying the template"."""
    with _observer(description):
        yield
