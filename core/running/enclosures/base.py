"""What every back end does. The plainest one only gives a trial folders of its own."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from passgrid.core.input.surroundings import Surroundings
from passgrid.core.running.enclosures.places import Mount
from passgrid.core.running.process.supervisor import Supervisor


class Enclosure:
    """One lasts for a whole trial, so a server from the set-up is there for the agent too."""

    def __init__(self, base: Path, surroundings: Surroundings, supervisor: Supervisor) -> None:
        self.base = base
        self.surroundings = surroundings
        self.supervisor = supervisor

    async def open(self, mounts: Sequence[Mount]) -> None:
        """Raise `NoVerdict` if it cannot be started. Call `close` in any case."""

    def entering(
        self, argv: list[str], inherited: Mapping[str, str], own: Mapping[str, str]
    ) -> tuple[list[str], dict[str, str]]:
        """The words and the environment that run a command inside.

        `inherited` are passgrid's variables, and `own` are those of the trial.
        """
        return argv, {**inherited, **own}

    async def interrupt(self) -> None:
        """A command was cut off. End whatever a signal to its process group did not reach."""

    async def close(self) -> None:
        """End all that still runs inside."""
