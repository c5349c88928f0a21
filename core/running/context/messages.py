"""Define a trial's request, updates and verdict. All are data, so a trial can run anywhere."""

from __future__ import annotations

import enum
from collections.abc import Callable
from dataclasses import dataclass

import msgspec

from passgrid.core.input.settings.schema import AgentSettings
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
    REFLECT = "reflect"  # Attempt again after a fail, with the reason in the task's input.
    TRY_OUT = "try-out"  # Only see that what the agent needs can be started.


class TrialRequest(msgspec.Struct, frozen=True):
    task: Task
    attempt: int  # Attempts count from 1.
    condition: str
    seed: int
    retry: int = 0
    action: TrialAction = TrialAction.ATTEMPT
    stored: TrialDetail | None = None  # An earlier try left this, for `TrialAction.GRADE`.
    keep_in: str | None = None  # Scratch folders that are to be kept go here.
    recording: str | None = None  # No copy of a template may hold the file at this path.
    timeout: float | None = None  # This overrides the settings, once the user has changed it.
    branch: Branch | None = None  # A branch has replies to play back.
    stand_in: AgentSettings | None = None  # This agent runs in place of the condition's own.
    needs_set_up: bool = False  # No earlier try has set up the trial whose answer is `stored`.

    @property
    def names(self) -> tuple[str, int, str]:
        """Return the trial as events name it."""
        return self.task.id, self.attempt, self.condition


class TrialResult(msgspec.Struct, frozen=True):
    """A result holds a verdict, and what the trial did and used on the way to it."""

    verdict: Verdict
    detail: TrialDetail | None = None  # This is None if it was lost with the trial's process.
    duration: float | None = None
    usage: Usage = NO_USAGE
    user_usage: Usage = NO_USAGE  # The model that played the user used this.
    judge_usage: Usage = NO_USAGE  # This is the judge's share of `usage`.
    first_reply_id: str = ""  # The agent's provider gave this id.


class _Update(msgspec.Struct, frozen=True, tag=True):
    """In JSON, the key `type` holds the name of the update's class."""


class Concluded(_Update, frozen=True):
    """The trial has its result. This update comes once, before the tear-down."""

    result: TrialResult


class GradingBegan(_Update, frozen=True):
    """If its process hangs or dies from here on, the agent is not to blame, and has an answer."""


class GradingRetried(_Update, frozen=True):
    """The grader broke, and is about to try the same answer again."""

    result: TrialResult


class Probed(_Update, frozen=True):
    """A trial that has concluded has had a reflection or a second grading."""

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


class Cause(enum.StrEnum):
    """A cause is what failed, other than the agent. Every error has one as its mode."""

    PROVIDER = "provider"  # A provider failed, or the way to the agent's endpoint did.
    USER = "user"  # The model that plays the user failed.
    SET_UP = "set-up"
    GRADER = "grader"
    HARNESS = "harness"  # The machine, a tool's server or passgrid itself failed.
    PROCESS = "process died"  # Trials shared the process, or a signal came from elsewhere.
    WORKER = "worker"  # A cluster's worker died.
    CACHE = "cache"  # A cache answered in the model's place.
    DIVERGED = "diverged"  # A branch of `bisect` asked for something that is not on its tape.
    TAPE_ENDED = "tape ended"
    BY_HAND = ENDED_BY_HAND


class Part(enum.StrEnum):
    """Each part of a campaign has to be seen working before its fails are believed."""

    AGENT = "agent"
    GRADER = "grader"
    STEPS = "steps"  # This is whatever reports or captures the agent's calls.


@dataclass(frozen=True, slots=True)
class Doubt:
    """A doubt marks a verdict that a broken part would give too. `engine/halts.py` settles it."""

    part: Part
    signature: str  # It is equal for trials that went wrong in the same way.
    # Something was not there at all, such as a program. Then one task is experiment enough.
    is_absence: bool = False


@dataclass(frozen=True, slots=True)
class Verdict:
    """A verdict says how one try came out. `running/verdicts.py` has the rules that decide it."""

    outcome: Outcome
    mode: str = ""  # It names the kind of failure or error, in a word or two.
    reason: str = ""
    score: float | None = None
    retryable: bool = True  # If true, an error may be tried again.
    doubt: Doubt | None = None
    halt: str = ""  # It says why no further trial can succeed.
    was_rate_limited: bool = False  # Then the campaign slows down.


PASSED = Verdict(Outcome.PASS)


def failed(
    mode: str, reason: str, *, doubt: Doubt | None = None, score: float | None = None
) -> Verdict:
    return Verdict(Outcome.FAIL, mode, reason, score, doubt=doubt)


def no_verdict(cause: Cause, reason: str, *, retryable: bool = True, halt: str = "") -> Verdict:
    """Return an error, which says that something other than the agent broke."""
    return Verdict(Outcome.ERROR, cause.value, reason, retryable=retryable, halt=halt)
