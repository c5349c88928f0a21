"""The commands that steer a live campaign. They are data, so they can cross to another process."""

from __future__ import annotations

from typing import Protocol

import msgspec

from passgrid.core.vocabulary.events import Positive, Slot, TrialDetail


class _Command(msgspec.Struct, frozen=True, tag=True, forbid_unknown_fields=True):
    """In JSON, the key `type` holds the name of the command's class."""


class Pause(_Command, frozen=True):
    """While paused, running trials finish and no more start."""

    paused: bool


class SetJobs(_Command, frozen=True):
    jobs: int


class Stop(_Command, frozen=True):
    """Start nothing more. Running trials finish and count, unless they are killed."""

    kill: bool
    interrupted: bool = False  # By Ctrl+C or a signal, which the exit code reports.


class StopAtRoundEnd(_Command, frozen=True):
    pass


class CancelTrial(_Command, frozen=True):
    """End one running trial. It fails, as it would at a timeout."""

    slot: Slot


class RetryErrors(_Command, frozen=True):
    pass


class AddRounds(_Command, frozen=True):
    """After a stop, all of these run, even if the stop rule is met already."""

    rounds: Positive


class Peek(_Command, frozen=True):
    """Ask for everything that a running trial has produced so far."""

    slot: Slot


class LatestActivity(_Command, frozen=True):
    """Ask for the last thing that each of these running trials did."""

    slots: list[Slot]


# These change nothing, so any thread may handle them.
Query = Peek | LatestActivity
# These start a campaign again if it has stopped.
Extension = RetryErrors | AddRounds
Command = Pause | SetJobs | Stop | StopAtRoundEnd | CancelTrial | Extension | Query


class Reply(msgspec.Struct, frozen=True, omit_defaults=True):
    detail: TrialDetail | None = None  # For `Peek`.
    activity: list[str] = []  # For `LatestActivity`.
    error: str = ""  # Why the command could not be read.


class Controls(Protocol):
    """A live campaign, as a screen holds it."""

    @property
    def available(self) -> bool:
        """False once the campaign no longer wants a screen."""

    def send(self, command: Command) -> Reply: ...
