"""What can happen in a campaign. Each event is one line of a recording.

These classes are the recording's format: keep their tags, and their fields' names and order.
"""

from __future__ import annotations

import enum
from typing import Annotated, Any, Literal, NamedTuple, Self

import msgspec
from msgspec.structs import astuple

FORMAT = 3
DEFAULT_CONDITION = "default"
ENDED_BY_HAND = "ended by hand"  # The mode of a try that the user ended.
GRADER_CRASHED = "grader crashed"  # The mode of a fail on which the grader said neither yes nor no.

Positive = Annotated[int, msgspec.Meta(ge=1)]
Seconds = Annotated[float, msgspec.Meta(ge=0, le=1e10)]
Tokens = Annotated[int, msgspec.Meta(ge=0, le=10**15)]
Dollars = Annotated[float, msgspec.Meta(ge=0, le=1e12)]
Rate = Annotated[float, msgspec.Meta(ge=0, le=1)]
# A reviewer's verdict. "graded" takes an earlier one back, and "" leaves it as it is.
Ruling = Literal["", "pass", "fail", "graded"]
# What gives the pass rate its interval. "gate" is proven too, with bets that suit any -n.
Method = Literal["proven", "gate", "planned"]
TapeCaveat = Literal["temperature 0", "provider state"]  # What in a request may spoil a branch.


class Outcome(enum.StrEnum):
    PASS = "pass"
    FAIL = "fail"
    ERROR = "error"
    UNFINISHED = "unfinished"
    SKIPPED = "skipped"
    MISSING = "missing"  # An import has no result here, though most of its tasks do.

    @property
    def is_verdict(self) -> bool:
        return self in (Outcome.PASS, Outcome.FAIL)


class OpenEnum(enum.StrEnum):
    """A set of words that a later passgrid may add to. Its recordings must still open here."""

    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        if not isinstance(value, str):
            return None
        unknown = str.__new__(cls, value)
        unknown._name_ = value
        unknown._value_ = value
        return unknown


class StepKind(OpenEnum):
    MESSAGE = "message"
    MODEL = "model"
    TOOL = "tool"
    HANDOFF = "handoff"
    PROVIDER = "provider"  # A provider's error, such as a rate limit.


class ProbeKind(OpenEnum):
    REGRADE = "regrade"  # The same answer, graded a second time.
    REFLECTION = "reflection"  # The task again, after the agent was told why it failed.


class StopReason(OpenEnum):
    ATTEMPTS = "attempts"
    PRECISION = "precision"
    GATE = "gate"
    USER = "user"
    BUDGET = "budget"
    ERRORS = "errors"

    @property
    def is_early(self) -> bool:
        """Whether the stop rule was met before the attempts ran out."""
        return self in (StopReason.PRECISION, StopReason.GATE)

    @property
    def is_complete(self) -> bool:
        """Whether the campaign did all that was asked of it."""
        return self is StopReason.ATTEMPTS or self.is_early

    @property
    def is_halt(self) -> bool:
        """Whether passgrid had to give up before it had the answer."""
        return self in (StopReason.BUDGET, StopReason.ERRORS)


class Stopping(OpenEnum):
    """How a campaign that is still running has been told to end."""

    NO = ""
    ROUND = "round"  # When the rounds that have begun are complete.
    FINISH = "finish"  # When the running trials have finished.
    KILL = "kill"


class Slot(NamedTuple):
    """A cell of the grid. All three are indices from 0; events use names and count from 1."""

    condition: int
    task: int
    attempt: int


class Value(msgspec.Struct, frozen=True, omit_defaults=True):
    """Base of the records that events hold."""


class Choices(Value, frozen=True):
    """The options of a multiple-choice task."""

    texts: dict[str, str]  # By label, such as "A".
    right: str  # A label.
    columns: list[str]  # Where the task file has them.


class Task(Value, frozen=True):
    id: str
    input: str = ""
    expected: str | None = None
    fields: dict[str, Any] = {}
    # The file's own name for a standard field, such as {"question": "input"}.
    aliases: dict[str, str] = {}
    choices: Choices | None = None


class StopRule(Value, frozen=True):
    """When a campaign ends: its attempts, precision, gates, comparisons and budgets."""

    attempts: Positive
    precision: Rate | None = None
    min_attempts: Positive = 3
    min_rate: Rate | None = None
    min_task_rate: Rate | None = None
    min_pass_all: tuple[Positive, Rate] | None = None  # k, and the least pass^k.
    fail_if_worse: bool = False
    require_within: Rate | None = None
    until_decided: bool = False
    difference_precision: Rate | None = None
    max_cost: Dollars | None = None
    max_tokens: Tokens | None = None
    max_time: Seconds | None = None

    @property
    def compares(self) -> bool:
        """Whether it asks anything about the difference from a baseline or a condition."""
        return (
            self.fail_if_worse
            or self.until_decided
            or bool(self.difference_precision)
            or self.require_within is not None
        )

    @property
    def asks_about_the_rate(self) -> bool:
        """Whether it has a precision or a gate on the campaign's own rates."""
        return self.precision is not None or self.has_gates_on_rates

    @property
    def has_gates_on_rates(self) -> bool:
        gates = (self.min_rate, self.min_task_rate, self.min_pass_all)
        return any(gate is not None for gate in gates)

    def without_comparisons(self) -> StopRule:
        """The part of the rule that is about the pass rate itself. Budgets are left out too."""
        return StopRule(
            attempts=self.attempts,
            precision=self.precision,
            min_attempts=self.min_attempts,
            min_rate=self.min_rate,
            min_task_rate=self.min_task_rate,
            min_pass_all=self.min_pass_all,
        )

    @property
    def stops_on_gate(self) -> bool:
        """Whether deciding `min_rate` ends the campaign.

        It does not if a precision or another gate is also asked, since those need more rounds.
        """
        return (
            self.min_rate is not None
            and self.precision is None
            and self.min_task_rate is None
            and self.min_pass_all is None
        )

    @property
    def may_stop_early(self) -> bool:
        return self.precision is not None or self.stops_on_gate or self.compares

    @property
    def earliest_stop(self) -> int:
        """The fewest rounds after which the campaign may stop early."""
        if self.min_pass_all is None:
            return max(self.min_attempts, 1)
        k, _ = self.min_pass_all
        return max(self.min_attempts, k)


class Usage(Value, frozen=True):
    """What something consumed. None is unknown, which is not zero."""

    input_tokens: Tokens | None = None  # With those read from a cache, or written to one.
    output_tokens: Tokens | None = None  # With those spent on reasoning.
    cached_tokens: Tokens | None = None
    cost: Dollars | None = None
    cache_write_tokens: Tokens | None = None
    hour_cache_write_tokens: Tokens | None = None  # Those of the writes that last for an hour.

    def __add__(self, other: Usage) -> Usage:
        return Usage(*map(_sum_of_known, astuple(self), astuple(other)))

    def unless_in(self, total: Usage) -> Usage:
        """Merge two accounts of the same work. `total` wins wherever it has a figure."""
        return Usage(*map(_first_known, astuple(total), astuple(self)))

    @property
    def tokens(self) -> int | None:
        if self.input_tokens is None and self.output_tokens is None:
            return None
        return (self.input_tokens or 0) + (self.output_tokens or 0)


NO_USAGE = Usage()


def _sum_of_known(first: Any, second: Any) -> Any:
    if first is None:
        return second
    if second is None:
        return first
    return first + second


def _first_known(first: Any, second: Any) -> Any:
    return second if first is None else first


class Step(Value, frozen=True):
    """One message, model call or tool call, whatever it was captured from."""

    kind: StepKind
    name: str = ""  # The role, the model, the tool, or the agent that takes over.
    text: str = ""  # What was said, or what the tool returned.
    arguments: Any = None
    error: str = ""
    at: Seconds | None = None  # When it ended, from the start of the trial.
    duration: Seconds | None = None
    usage: Usage = NO_USAGE
    tools: list[str] = []  # Offered to a model call.
    schemas: list[str] = []  # A digest of each offered tool's parameters, where they are known.
    message: int | None = None  # Its place in an imported list of messages.
    agent: str = ""  # Who took it, where there are several.
    writes: bool | None = None  # Whether the tool is declared to change state.
    fault: str = ""  # What passgrid did to the result on purpose.


class TapedCall(Value, frozen=True):
    """A model call: enough of its request to know it again, and its reply as it came."""

    reply: str
    step: int  # The index of the reply among the trial's steps.
    api: str  # As `--provider` names it.
    texts: list[tuple[int, int]]  # The request, as ranges of the tape's texts.
    caveats: list[TapeCaveat] = []
    was_played: bool = False  # It came from another tape, and cost nothing.


class Tape(Value, frozen=True):
    """Each request repeats the one before it, so the calls share their texts."""

    calls: list[TapedCall] = []
    texts: list[str] = []


class Branch(Value, frozen=True):
    """A run that plays back the first `k` replies of a tape."""

    tape: Tape
    k: int
    # It changes the seeds of the requests that follow. If it is None, no request may follow.
    salt: int | None = None
    ignored: list[str] = []  # Patterns of text in which its requests may differ from the tape's.


class Branches(Value, frozen=True):
    """The branches that played back a trial's first `k` replies, and had a verdict."""

    k: int
    branches: int
    passes: int


class Bisection(Value, frozen=True):
    """What `bisect` found. It changes no verdict, rate or cost of the campaign."""

    conclusion: str
    call: Positive | None = None  # The model call at which the pass rate falls, if there is one.
    step: Positive | None = None  # The same among all of the trial's steps.
    confidence: Rate = 0.0
    trials: int = 0  # The branches that were run, with a verdict or without.
    curve: list[Branches] = []
    reply: str = ""  # What the model said in that call.
    instead: str = ""  # What it said there in a branch that passed.
    usage: Usage = NO_USAGE
    control_passed: bool = False  # With all of its replies played back, the trial passed.


class Case(Value, frozen=True):
    """One result as another tool reported it."""

    task: str
    outcome: Outcome
    condition: str = ""
    attempt: float | None = None  # In the tool's own numbering.
    rerun: bool = False  # It ran only because an earlier attempt failed.
    started: float | None = None  # Seconds since 1970.
    duration: Seconds | None = None
    usage: Usage = NO_USAGE
    score: float | None = None
    mode: str = ""
    reason: str = ""
    input: str = ""
    expected: str | None = None
    fields: dict[str, Any] = {}
    answer: str | None = None
    output: str = ""
    steps: list[Step] = []
    stored_at: int = 0  # Where an importer put its text, to keep that out of memory.
    notes: list[str] = []  # A reviewer's, in a recording of passgrid's own.
    ruling: Ruling = ""
    failed_checks: list[str] = []


class MonitorSettings(Value, frozen=True):
    """The levels at which a monitor raises alarms. It learns unset ones from the first runs."""

    window: Annotated[int, msgspec.Meta(ge=10, le=100_000)] = 500
    min_rate: Annotated[float, msgspec.Meta(gt=0, lt=1)] | None = None
    # The lower bound of the baseline's pass rate.
    baseline_rate: Annotated[float, msgspec.Meta(gt=0, lt=1)] | None = None
    # The upper bound of each failure mode's rate in the baseline. The key "" is for unseen modes.
    baseline_modes: dict[str, Rate] = {}


class FileDigests(Value, frozen=True):
    """Digests by path, from the top of the checkout or else from the campaign's folder."""

    scripts: dict[str, str] = {}  # Run by trials, tracked or not.
    committed: dict[str, str] = {}  # Empty if there are too many.
    changed: dict[str, str] = {}  # Tracked, and not as committed.
    graders: dict[str, str] = {}  # The scripts that only the grader runs, by their names alone.
    # The templates' files, by path from the folder of them all. None if they were not recorded.
    templates: dict[str, str] | None = None


class Fingerprint(NamedTuple):
    """What a campaign ran on. The header holds its two parts, and so may a resume."""

    facts: dict[str, Any]
    files: FileDigests | None  # None for an import, which ran no code here.


class Worker(Value, frozen=True):
    name: str
    threads: int
    running: int = 0


class Event(msgspec.Struct, frozen=True, omit_defaults=True, kw_only=True, tag_field="type"):
    # The campaign's clock, which never jumps and stands still while nothing writes the recording.
    t: Seconds = 0.0


class Header(Event, frozen=True, tag="campaign"):
    """Line one: all that is needed to resume the campaign and to trust it."""

    format: int
    id: str
    name: str
    created: str
    tasks: list[Task]
    conditions: Annotated[list[str], msgspec.Meta(min_length=1)]
    rule: StopRule
    seed: int
    confidence: Annotated[float, msgspec.Meta(gt=0, lt=1)]
    jobs: int = 1
    agent: str = ""
    simulated: bool = False
    suite_size: int | None = None  # Set when the tasks are a subset of a suite.
    imported_from: str = ""
    unshuffled: bool = False  # Another tool chose the order, so only whole rounds are fair samples.
    first_attempts_only: bool = False
    skipped: int = 0  # Trials of tasks that are left out, as skipped every time.
    baseline: dict[str, str] = {}  # Each task's outcomes in the campaign to compare with.
    settings: dict[str, Any] = {}
    fingerprint: dict[str, Any] = {}
    # Set by a monitor. Then a trial's `task` is its kind, and its `attempt` counts every run.
    watch: MonitorSettings | None = None
    files: FileDigests | None = None  # The rest of the fingerprint.
    method: Method = "proven"
    unfinished: bool = False  # An import of a run that had not ended.
    # With `--flaky-in`: each task's outcomes in the campaign that picked it, and that one's id.
    picked_for: dict[str, str] = {}
    picked_in: str = ""
    baseline_doubt: str = ""  # Why the baseline's verdicts cannot be set against these.
    regraded_from: str = ""  # The id of the campaign that really ran the trials.


class RoundPlanned(Event, frozen=True, tag="round"):
    """A round's order and its interval tuning, fixed before any of its trials runs."""

    attempt: Positive
    order: list[int]
    target: Rate  # The precision that the interval is tuned for, or 0.
    horizon: Positive  # The number of rounds that it is tuned for.


class TrialEvent(Event, frozen=True):
    task: str
    attempt: Positive
    condition: str


class TrialStarted(TrialEvent, frozen=True, tag="start"):
    seed: Annotated[int, msgspec.Meta(ge=-1, lt=2**31)] = -1  # -1 if it is unknown.


class TrialProgress(TrialEvent, frozen=True, tag="progress"):
    """The latest thing a slow trial did."""

    text: str


class TrialStalled(TrialEvent, frozen=True, tag="stall"):
    """The figures go on without a running trial, until it has a result."""

    why: str  # Empty once it no longer seems stalled.


class TrialDetail(TrialEvent, frozen=True, tag="detail"):
    """A trial's answer, output and steps. It precedes its result, and is read only on demand."""

    answer: str | None = None
    stdout: str = ""  # Empty when it is the answer.
    stderr: str = ""
    reason: str = ""  # In full, where the result holds only its start.
    steps: list[Step] = []
    exit_code: int | None = None
    kept: str = ""  # Where the scratch folder went.
    gradable: bool = False  # The answer is whole, and only its grading failed.
    diff: str | None = None  # What the agent changed in its template, as a unified diff.
    cases: list[Case] = []  # What one execution of a whole suite reported.
    failed_checks: list[str] = []  # The names of the tests or weighted checks that did not hold.
    tape: Tape | None = None  # With `--tape`.
    messages: list[dict[str, str]] = []  # Of a conversation: each `role` and `content`.
    was_graded: bool | None = None  # Whether it reached a grader. Format 1 does not say.
    left_files: bool = False  # Its scratch folder held something when the agent ended.


class TrialFinished(TrialEvent, frozen=True, tag="result"):
    outcome: Outcome
    duration: Seconds | None = None
    mode: str = ""  # The kind of failure or error, in a word or two.
    reason: str = ""
    score: float | None = None
    usage: Usage = NO_USAGE
    retrying: bool = False  # An error that the slot is about to try again.
    calls: list[str] = []  # A monitored run's tools, in order.
    user_usage: Usage = NO_USAGE  # That of the model which played the user. It is not in `usage`.
    judge_usage: Usage = NO_USAGE  # The judge's share of `usage`, whose cost lacks it if unpriced.


class TrialSpent(TrialEvent, frozen=True, tag="spent"):
    """Usage that was reported after the trial's result, by code that had outlived it."""

    usage: Usage


class TrialProbed(TrialEvent, frozen=True, tag="probe"):
    """A second look at a trial. It changes no verdict and no rate."""

    kind: ProbeKind  # A reflection's own detail is in the line before it.
    outcome: Outcome
    reason: str = ""
    usage: Usage = NO_USAGE


class TrialReviewed(TrialEvent, frozen=True, tag="review"):
    """A note, a verdict in place of the grader's, or a bisection. Its `t` means nothing."""

    text: str = ""
    verdict: Ruling = ""
    when: str = ""
    bisection: Bisection | None = None


class RuleChanged(Event, frozen=True, tag="rule"):
    rule: StopRule


class TimeoutChanged(Event, frozen=True, tag="timeout"):
    seconds: Seconds


class PaceChanged(Event, frozen=True, tag="pace"):
    jobs: int
    paused: bool = False
    stopping: Stopping = Stopping.NO
    why: str = ""  # Set when passgrid, not the user, lowered the concurrency.


class WorkersChanged(Event, frozen=True, tag="workers"):
    """The cluster's workers, where trials run on one."""

    workers: list[Worker]


class Notice(Event, frozen=True, tag="notice"):
    """Something that whoever reads the figures should know."""

    text: str
    lasting: bool = True  # False for advice that is stale once the campaign has ended.


class Stopped(Event, frozen=True, tag="stop"):
    reason: StopReason
    message: str = ""
    interrupted: bool = False


class Resumed(Event, frozen=True, tag="resume"):
    """The campaign goes on. Settings and tasks appear only when a forced resume changed them."""

    when: str
    fingerprint: dict[str, Any] = {}
    settings: dict[str, Any] | None = None
    tasks: list[Task] = []
    files: FileDigests | None = None  # Goes with `fingerprint`, which is empty if unchanged.
    only: list[str] = []  # The tasks that get more attempts, if not all do.


AnyEvent = (
    RoundPlanned
    | TrialStarted
    | TrialProgress
    | TrialStalled
    | TrialDetail
    | TrialFinished
    | TrialSpent
    | TrialProbed
    | TrialReviewed
    | RuleChanged
    | TimeoutChanged
    | PaceChanged
    | WorkersChanged
    | Notice
    | Stopped
    | Resumed
)
