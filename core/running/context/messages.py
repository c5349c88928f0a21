"""What a trial is asked to do, and what it reports back. All is data, so it can run anywhere."""

from __future__ import annotations

import enum
from collections.abc import Callable
from dataclasses import dataclass

import msgspec

from passgrid.core.records.events import (
    ENDED_BY_HAND,
    NO_USAGE,
    Branch,
    Outcome,
    ProbeKind,
    Task,
    TrialDetail,
    Usage,
)


class TrialAction(enum.StrEnum):
    ATTEMPT = "attempt"  # Run the agent, and grade its answer.
    GRADE = "grade"  # Only grade the answer that the request holds.
    REFLECT = "reflect"  # Like an attempt, after a fail, with the reason in the task's input.
    TRY_OUT = "try-out"  # Only see that what the agent needs can be started.


class TrialRequest(msgspec.Struct, frozen=True):
    task: Task
    attempt: int  # From 1.
    condition: str
    seed: int
    retry: int = 0
    action: TrialAction = TrialAction.ATTEMPT
    stored: TrialDetail | None = None  # What an earlier try left, for `TrialAction.GRADE`.
    keep_in: str | None = None  # Where scratch folders go that are to be kept.
    recording: str | None = None  # Its path, so that no copy of a template holds it.
    timeout: float | None = None  # In place of the settings', once the user has changed it.
    branch: Branch | None = None  # Replies to play back.

    @property
    def names(self) -> tuple[str, int, str]:
        """The trial as events name it."""
        return self.task.id, self.attempt, self.condition


class TrialResult(msgspec.Struct, frozen=True):
    """A verdict, with what the trial did and used on the way to it."""

    verdict: Verdict
    detail: TrialDetail | None = None  # None if it was lost with the process that ran the trial.
    duration: float | None = None
    usage: Usage = NO_USAGE
    user_usage: Usage = NO_USAGE  # That of the model which played the user.
    judge_usage: Usage = NO_USAGE  # The judge's share of `usage`.
    first_reply_id: str = ""  # As the agent's provider gave it.


class _Update(msgspec.Struct, frozen=True, tag=True):
    """In JSON, the key `type` holds the name of the update's class."""


class Concluded(_Update, frozen=True):
    """The trial's own result. It comes once, before the tear-down."""

    result: TrialResult


class GradingBegan(_Update, frozen=True):
    """If its process hangs or dies from here on, the agent is not to blame, and has an answer."""


class GradingRetried(_Update, frozen=True):
    """The grader broke, and is about to try the same answer again."""

    result: TrialResult


class Probed(_Update, frozen=True):
    """A second look at a trial that has concluded."""

    kind: ProbeKind
    result: TrialResult


class SpentLate(_Update, frozen=True):
    """Code that outlived the trial has reported more usage."""

    usage: Usage


class Noticed(_Update, frozen=True):
    text: str


class RateLimited(_Update, frozen=True):
    pass


TrialUpdate = Concluded | GradingBegan | GradingRetried | Probed | SpentLate | Noticed | RateLimited
Emit = Callable[[TrialUpdate], None]


# How one try of a trial came out. `running/verdicts.py` has the rules that decide it.


class Cause(enum.StrEnum):
    """What failed, other than the agent. Every error names one, and has it as its mode."""

    PROVIDER = "provider"  # A model's provider, or the way to the agent's endpoint.
    USER = "user"  # The model that plays the user.
    SET_UP = "set-up"
    GRADER = "grader"
    HARNESS = "harness"  # The machine, a tool's server, or passgrid itself.
    PROCESS = "process died"  # Under trials that shared it, or by a signal from elsewhere.
    WORKER = "worker"  # One of a cluster.
    CACHE = "cache"  # It answered in the model's place.
    DIVERGED = "diverged"  # A branch of `bisect` asked for something that is not on its tape.
    TAPE_ENDED = "tape ended"
    BY_HAND = ENDED_BY_HAND


class Part(enum.StrEnum):
    """A part of a campaign that has to be seen working before its fails are believed."""

    AGENT = "agent"
    GRADER = "grader"
    STEPS = "steps"  # Whatever reports or captures the agent's calls.


@dataclass(frozen=True, slots=True)
class Doubt:
    """A verdict that a broken part would give too. `engine/halts.py` settles it by experiment."""

    part: Part
    signature: str  # Equal for trials that went wrong in the same way.
    # Something was not there at all, such as a program. Then one task is experiment enough.
    is_absence: bool = False


@dataclass(frozen=True, slots=True)
class Verdict:
    outcome: Outcome
    mode: str = ""  # The kind of failure or error, in a word or two.
    reason: str = ""
    score: float | None = None
    retryable: bool = True  # Whether an error may be tried again.
    doubt: Doubt | None = None
    halt: str = ""  # Why no further trial can succeed.
    was_rate_limited: bool = False  # Then the campaign slows down.


PASSED = Verdict(Outcome.PASS)


def failed(
    mode: str, reason: str, *, doubt: Doubt | None = None, score: float | None = None
) -> Verdict:
    return Verdict(Outcome.FAIL, mode, reason, score, doubt=doubt)


def no_verdict(cause: Cause, reason: str, *, retryable: bool = True, halt: str = "") -> Verdict:
    """An error: something other than the agent broke."""
    return Verdict(Outcome.ERROR, cause.value, reason, retryable=retryable, halt=halt)
