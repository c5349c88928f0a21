"""These commands steer a live campaign. They are data, so they can cross to another process."""

from __future__ import annotations

from typing import Annotated, Protocol

import msgspec
from msgspec import Meta

from passgrid.core.records.events import Positive, Slot, TrialDetail, TrialReviewed


class _Command(msgspec.Struct, frozen=True, tag=True, forbid_unknown_fields=True):
    """In JSON, the key `type` holds the name of the command's class."""


class Pause(_Command, frozen=True):
    """While paused, running trials finish and no more start."""

    paused: bool


class Change(_Command, frozen=True, omit_defaults=True):
    """Set these, and leave the others as they are. Nothing changes unless all can."""

    jobs: Positive | None = None
    attempts: Positive | None = None
    precision: Annotated[float, Meta(gt=0, lt=0.5)] | None = None
    timeout: Annotated[float, Meta(gt=0, le=1e10)] | None = None
    max_cost: Annotated[float, Meta(gt=0, le=1e9)] | None = None
    max_tokens: Annotated[int, Meta(gt=0, le=10**15)] | None = None
    max_time: Annotated[float, Meta(gt=0, le=1e10)] | None = None


class Stop(_Command, frozen=True):
    """Start nothing more. Running trials finish and count, unless they are killed."""

    kill: bool
    interrupted: bool = False  # Ctrl+C or a signal asked for it, and the exit code says so.


class StopAtRoundEnd(_Command, frozen=True):
    pass


class EndTrial(_Command, frozen=True):
    """End one running trial. It fails, as at a timeout, or else is an error and runs again."""

    task: str
    attempt: Positive
    condition: str | None = None  # It is needed only if the trial runs under several.
    retry: bool = False


class DropCondition(_Command, frozen=True):
    """Start no more trials of a condition. Those that are running finish."""

    condition: str


class RetryErrors(_Command, frozen=True):
    pass


class RunRounds(_Command, frozen=True):
    """Run at least this many rounds in all, even if the stop rule is met before."""

    total: Positive


class AddReview(_Command, frozen=True):
    """Record a note or a ruling. It is taken even after the campaign has stopped."""

    review: TrialReviewed


class Peek(_Command, frozen=True):
    """Ask for everything that a running trial has produced so far."""

    slot: Slot


class PeekAtDiff(_Command, frozen=True):
    """Ask for a running trial's diff so far. Repeat it, without `afresh`, until that is ready."""

    slot: Slot
    afresh: bool


class LatestActivity(_Command, frozen=True):
    """Ask for the last thing that each of these running trials did."""

    slots: list[Slot]


class Ping(_Command, frozen=True):
    pass


# These change nothing, so any thread may handle them.
Query = Peek | PeekAtDiff | LatestActivity | Ping
# These start a campaign again if it has stopped.
Extension = RetryErrors | RunRounds
Command = (
    Pause
    | Change
    | Stop
    | StopAtRoundEnd
    | EndTrial
    | DropCondition
    | AddReview
    | Extension
    | Query
)


class ControlReply(msgspec.Struct, frozen=True, omit_defaults=True):
    detail: TrialDetail | None = None  # This answers `Peek`.
    diff: str | None = None  # This answers `PeekAtDiff`, once the diff is ready.
    activity: list[str] = []  # This answers `LatestActivity`.
    is_over: bool = False  # This tells `Ping` that all is done, and only a screen is left.
    error: str = ""  # This sentence says why the command was not carried out.


class Controls(Protocol):
    """A screen steers a live campaign through its controls."""

    @property
    def available(self) -> bool:
        """Return False once the campaign has gone, or no longer wants this screen."""

    def send(self, command: Command) -> ControlReply: ...
