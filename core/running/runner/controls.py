"""What a screen may ask of a live campaign, and how it asks from a process of its own."""

from __future__ import annotations

from multiprocessing.connection import Connection
from typing import Any, Protocol

from passgrid.core.vocabulary.events import Slot, TrialDetail


class Controls(Protocol):
    def pause(self, paused: bool) -> None: ...

    def set_jobs(self, jobs: int) -> None: ...

    def stop(self, *, kill: bool, interrupted: bool = False) -> None: ...

    def stop_at_round_end(self) -> None: ...

    def retry_errors(self) -> None: ...

    def add_rounds(self, rounds: int) -> None: ...

    def peek(self, slot: Slot) -> TrialDetail | None:
        """What a running trial has produced so far."""

    def latest(self, slots: list[Slot]) -> list[str]:
        """The last thing that each running trial did."""


class RemoteControls:
    """Calls `Controls` at the other end of a connection. Once that is gone, calls do nothing."""

    def __init__(self, connection: Connection[Any, Any]) -> None:
        self._connection = connection

    @property
    def gone(self) -> bool:
        """The other end speaks only when asked, so anything to read is the connection's end."""
        return self._connection.poll()

    def __getattr__(self, name: str) -> Any:
        def call(*arguments: Any, **named: Any) -> Any:
            try:
                self._connection.send((name, arguments, named))
                return self._connection.recv()
            except (EOFError, OSError):
                return None

        return call


def answer(connection: Connection[Any, Any], controls: Controls, timeout: float) -> bool:
    """Serve one call if it comes in time. False once the other end has gone."""
    try:
        if connection.poll(timeout):
            name, arguments, named = connection.recv()
            connection.send(getattr(controls, name)(*arguments, **named))
    except (EOFError, OSError):
        return False
    return True
