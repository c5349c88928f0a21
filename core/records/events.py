"""Events are what can happen in a campaign. Each event is one line of a recording.

These classes are the recording's format: keep their tags, and their fields' names and order.
"""

from __future__ import annotations

import enum
import math
from typing import Annotated, Any, Literal, NamedTuple, Self

import msgspec
from msgspec.structs import astuple

from passgrid.core.base.text import count

FORMAT = 3
MIN_TRIALS = 500  # By default, a campaign may stop after three rounds or this many trials.
DEFAULT_CONDITION = "default"
ENDED_BY_HAND = "ended by hand"  # This is the mode of a try that the user ended.
GRADER_CRASHED = "grader crashed"  # In this mode the grader said neither yes nor no.

Positive = Annotated[int, msgspec.Meta(ge=1)]
Seconds = Annotated[float, msgspec.Meta(ge=0, le=1e10)]
Tokens = Annotated[int, msgspec.Meta(ge=0, le=10**15)]
Dollars = Annotated[float, msgspec.Meta(ge=0, le=1e12)]
Rate = Annotated[float, msgspec.Meta(ge=0, le=1)]
# A ruling is a reviewer's verdict. "graded" takes an earlier one back, and "" leaves it as it is.
Ruling = Literal["", "pass", "fail", "graded"]
# The method gives the pass rate its interval. "gate" is proven too, with bets that suit any -n.
# "subset" is the planned method of a suite so large that a part of one round gives the precision.
Method = Literal["proven", "gate", "planned", "subset"]
TapeCaveat = Literal["temperature 0", "provider state"]  # These may spoil a branch.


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
    """A later passgrid may add words to such an enum, and its recordings must still open here."""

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
    PROVIDER = "provider"  # The provider sent an error, such as a rate limit.


CALL_KINDS = (StepKind.TOOL, StepKind.HANDOFF)


class ProbeKind(OpenEnum):
    REGRADE = "regrade"  # The same answer is graded a second time.
    REFLECTION = "reflection"  # The task is run again, after the agent was told why it failed.


class StopReason(OpenEnum):
    ATTEMPTS = "attempts"
    PRECISION = "precision"
    GATE = "gate"
    RACE = "race"
    USER = "user"
    BUDGET = "budget"
    ERRORS = "errors"

    @property
    def is_early(self) -> bool:
        """Return whether the stop rule was met before the attempts ran out."""
        return self in (StopReason.PRECISION, StopReason.GATE, StopReason.RACE)

    @property
    def is_complete(self) -> bool:
        """Return whether the campaign did all that was asked of it."""
        return self is StopReason.ATTEMPTS or self.is_early

    @property
    def is_halt(self) -> bool:
        """Return whether passgrid had to give up before it had the answer."""
        return self in (StopReason.BUDGET, StopReason.ERRORS)


class Stopping(OpenEnum):
    """A campaign that is still running may have been told to end in one of these ways."""

    NO = ""
    ROUND = "round"  # It ends when the rounds that have begun are complete.
    FINISH = "finish"  # It ends when the running trials have finished.
    KILL = "kill"


class Slot(NamedTuple):
    """A slot is a cell of the grid. Its indices count from 0; events use names and count from 1."""

    condition: int
    task: int
    attempt: int


class Value(msgspec.Struct, frozen=True, omit_defaults=True):
    """This is the base class of the records that events hold."""


class Choices(Value, frozen=True):
    """These are the options of a multiple-choice task."""

    texts: dict[str, str]  # The keys are labels, such as "A".
    right: str  # This is the label of the right option.
    columns: list[str]  # The task file has the options in these columns.


class Task(Value, frozen=True):
    id: str
    input: str = ""
    expected: str | None = None
    fields: dict[str, Any] = {}
    # This maps the file's own names to standard fields, as in {"question": "input"}.
    aliases: dict[str, str] = {}
    choices: Choices | None = None


class StopRule(Value, frozen=True):
    """The rule ends a campaign by its attempts, precision, gates, comparisons and budgets."""

    attempts: Positive
    precision: Rate | None = None
    min_attempts: Positive = 3
    min_rate: Rate | None = None
    min_task_rate: Rate | None = None
    min_pass_all: tuple[Positive, Rate] | None = None  # The pair is k and the least pass^k.
    fail_if_worse: bool = False
    require_within: Rate | None = None
    until_decided: bool = False
    difference_precision: Rate | None = None
    max_cost: Dollars | None = None
    max_tokens: Tokens | None = None
    max_time: Seconds | None = None
    race: bool = False
    # So many trials stand in for `min_attempts` rounds. It is None if the user chose those.
    min_trials: Positive | None = None
    # A task that seems to have fallen from the baseline is rerun, and tested at this many attempts.
    suspect_attempts: Positive | None = None

    @property
    def has_gates_on_difference(self) -> bool:
        return self.fail_if_worse or self.require_within is not None

    @property
    def compares(self) -> bool:
        """Return whether the rule asks about a difference from a baseline or a condition."""
        return self.has_gates_on_difference or self.until_decided or bool(self.difference_precision)

    @property
    def asks_about_the_rate(self) -> bool:
        """Return whether the rule has a precision or a gate on the campaign's own rates."""
        return self.precision is not None or self.has_gates_on_rates

    @property
    def has_gates_on_rates(self) -> bool:
        gates = (self.min_rate, self.min_task_rate, self.min_pass_all)
        return any(gate is not None for gate in gates)

    def without_comparisons(self) -> StopRule:
        """Return the part of the rule that is about the pass rate itself, without the budgets."""
        return StopRule(
            attempts=self.attempts,
            precision=self.precision,
            min_attempts=self.min_attempts,
            min_rate=self.min_rate,
            min_task_rate=self.min_task_rate,
            min_pass_all=self.min_pass_all,
            min_trials=self.min_trials,
        )

    @property
    def stops_on_gate(self) -> bool:
        """Return whether deciding `min_rate` ends the campaign.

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
        return self.precision is not None or self.stops_on_gate or self.compares or self.race

    @property
    def asked_rounds(self) -> int:
        """Return the rounds that the user wants run in any case, which is one by default."""
        return 1 if self.min_trials else self.min_attempts

    def allows_a_drop_after(self, rounds: int) -> bool:
        """Return whether a condition of a race has had the rounds that the user asked for."""
        return self.min_trials is not None or rounds >= self.min_attempts

    def trials_before_a_stop(self, tasks: int) -> int:
        """Return the fewest trials of a condition on which an interval may stop the campaign."""
        if self.min_pass_all is not None:
            return max(self.min_attempts, self.min_pass_all[0]) * tasks
        if self.min_trials is None or self.min_task_rate is not None:
            return self.min_attempts * tasks
        return min(self.min_attempts * tasks, self.min_trials)

    def earliest_stop(self, tasks: int) -> int:
        """Return the round in which those trials are reached."""
        return max(math.ceil(self.trials_before_a_stop(tasks) / max(tasks, 1)), 1)


class Usage(Value, frozen=True):
    """Usage is counted in tokens and dollars. None means unknown, which is not zero."""

    input_tokens: Tokens | None = None  # This includes the tokens read from or written to a cache.
    output_tokens: Tokens | None = None  # This includes the tokens spent on reasoning.
    cached_tokens: Tokens | None = None
    cost: Dollars | None = None
    cache_write_tokens: Tokens | None = None
    hour_cache_write_tokens: Tokens | None = None  # These cache writes last for an hour.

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
    """A step is one message, model call or tool call, whatever it was captured from."""

    kind: StepKind
    name: str = ""  # This is the role, the model, the tool, or the agent that takes over.
    text: str = ""  # This is what was said, or what the tool returned.
    arguments: Any = None
    error: str = ""
    at: Seconds | None = None  # The step ended this long after the trial began.
    duration: Seconds | None = None
    usage: Usage = NO_USAGE
    tools: list[str] = []  # These tools were offered to a model call.
    schemas: list[str] = []  # These are digests of the offered tools' parameters, if known.
    message: int | None = None  # This is the step's index in an imported list of messages.
    agent: str = ""  # This agent took the step, if there are several.
    writes: bool | None = None  # It is True if the tool is declared to change state.
    fault: str = ""  # This fault was injected into the result.


class TapedCall(Value, frozen=True):
    """A taped call has enough of its request to know it again, and the reply as it came."""

    reply: str
    step: int  # This is the index of the reply among the trial's steps.
    api: str  # The API is named as for `--provider`.
    texts: list[tuple[int, int]]  # These ranges of the tape's texts make up the request.
    caveats: list[TapeCaveat] = []
    was_played: bool = False  # The reply came from another tape, and cost nothing.


class Tape(Value, frozen=True):
    """Each request repeats the one before it, so the calls share their texts."""

    calls: list[TapedCall] = []
    texts: list[str] = []


class Branch(Value, frozen=True):
    """A branch is a run that plays back the first `k` replies of a tape."""

    tape: Tape
    k: int
    # The salt changes the seeds of the requests that follow. With None, no request may follow.
    salt: int | None = None
    ignored: list[str] = []  # Requests may differ from the tape's where these patterns match.


class Branches(Value, frozen=True):
    """So many branches played back `k` replies of a trial and got a verdict."""

    k: int
    branches: int
    passes: int


class Bisection(Value, frozen=True):
    """This is what `bisect` found. It changes no verdict, rate or cost of the campaign."""

    conclusion: str
    call: Positive | None = None  # The pass rate falls at this model call, if at any.
    step: Positive | None = None  # This is that call's number among all of the trial's steps.
    confidence: Rate = 0.0
    trials: int = 0  # This counts all branches, with a verdict or without.
    curve: list[Branches] = []
    reply: str = ""  # The model said this in that call.
    instead: str = ""  # The model said this there in a branch that passed.
    usage: Usage = NO_USAGE
    control_passed: bool = False  # With all of its replies played back, the trial passed.


class Case(Value, frozen=True):
    """A case is one result as another tool reported it."""

    task: str
    outcome: Outcome
    condition: str = ""
    attempt: float | None = None  # The attempt keeps the tool's own numbering.
    rerun: bool = False  # The case ran only because an earlier attempt failed.
    started: float | None = None  # The time is in seconds since 1970.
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
    stored_at: int = 0  # An importer put the text here, to keep it out of memory.
    notes: list[str] = []  # Only passgrid's own recordings have reviewers' notes.
    ruling: Ruling = ""
    failed_checks: list[str] = []
    quarantined: bool = False


class MonitorSettings(Value, frozen=True):
    """A monitor raises alarms at these levels. It learns unset ones from the first runs."""

    window: Annotated[int, msgspec.Meta(ge=10, le=100_000)] = 500
    min_rate: Annotated[float, msgspec.Meta(gt=0, lt=1)] | None = None
    # This is the lower bound of the baseline's pass rate.
    baseline_rate: Annotated[float, msgspec.Meta(gt=0, lt=1)] | None = None
    # These bound each failure mode's rate in the baseline from above. The key "" is for unseen
    # modes.
    baseline_modes: dict[str, Rate] = {}


class FileDigests(Value, frozen=True):
    """Files' digests are kept by path, from the top of the checkout or the campaign's folder."""

    scripts: dict[str, str] = {}  # Trials run these files, tracked or not.
    committed: dict[str, str] = {}  # This is empty if there are too many files.
    changed: dict[str, str] = {}  # These files are tracked, and differ from the commit.
    graders: dict[str, str] = {}  # Only the grader runs these scripts. The keys are bare names.
    # The templates' files are keyed by path from their common folder. None means not recorded.
    templates: dict[str, str] | None = None


class Fingerprint(NamedTuple):
    """A fingerprint says what a campaign ran on. The header holds one, and so may a resume."""

    facts: dict[str, Any]
    files: FileDigests | None  # An import has None, since it ran no code here.


class Worker(Value, frozen=True):
    name: str
    threads: int
    running: int = 0


class Event(msgspec.Struct, frozen=True, omit_defaults=True, kw_only=True, tag_field="type"):
    # The campaign's clock never jumps and stands still while nothing writes the recording.
    t: Seconds = 0.0


class Header(Event, frozen=True, tag="campaign"):
    """The first line holds all that is needed to resume the campaign and to trust it."""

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
    suite_size: int | None = None  # This is set when the tasks are a subset of a suite.
    imported_from: str = ""
    unshuffled: bool = False  # Another tool chose the order, so only whole rounds are fair samples.
    first_attempts_only: bool = False
    skipped: int = 0  # This counts the trials of tasks that were skipped every time.
    baseline: dict[str, str] = {}  # These are each task's outcomes in the baseline.
    settings: dict[str, Any] = {}
    fingerprint: dict[str, Any] = {}
    # A monitor sets this. Then a trial's `task` is its kind, and its `attempt` counts every run.
    watch: MonitorSettings | None = None
    files: FileDigests | None = None  # This is the rest of the fingerprint.
    method: Method = "proven"
    unfinished: bool = False  # The imported run had not ended.
    # `--flaky-in` stores each task's outcomes in the campaign that picked it, and that one's id.
    picked_for: dict[str, str] = {}
    picked_in: str = ""
    baseline_doubt: str = ""  # This says why the baseline's verdicts are not comparable.
    regraded_from: str = ""  # The campaign with this id really ran the trials.
    label: str = ""  # This tells the campaign from others of its name, as a commit's subject does.
    parents: list[str] = []  # These commits are the parents of the one in the fingerprint.
    quarantined: list[str] = []  # These tasks run, and count toward no rate and no gate.


class RoundPlanned(Event, frozen=True, tag="round"):
    """A round's order and its interval's tuning are fixed before any of its trials runs."""

    attempt: Positive
    order: list[int]
    target: Rate  # The interval is tuned for this precision, unless it is 0.
    horizon: Positive  # The interval is tuned for this many rounds.


class TrialEvent(Event, frozen=True):
    task: str
    attempt: Positive
    condition: str


class TrialStarted(TrialEvent, frozen=True, tag="start"):
    seed: Annotated[int, msgspec.Meta(ge=-1, lt=2**31)] = -1  # An unknown seed is -1.


class TrialProgress(TrialEvent, frozen=True, tag="progress"):
    """A slow trial reports the latest thing that it did."""

    text: str


class TrialStalled(TrialEvent, frozen=True, tag="stall"):
    """The figures go on without a running trial, until it has a result."""

    why: str  # This is empty once the trial no longer seems stalled.


class TrialDetail(TrialEvent, frozen=True, tag="detail"):
    """A trial's answer, output and steps precede its result, and are read only on demand."""

    answer: str | None = None
    stdout: str = ""  # This is empty when the output is the answer.
    stderr: str = ""
    reason: str = ""  # This is the full reason, if the result holds only its start.
    steps: list[Step] = []
    exit_code: int | None = None
    kept: str = ""  # The scratch folder was kept at this path.
    gradable: bool = False  # The answer is whole, and only its grading failed.
    diff: str | None = None  # This unified diff shows what the agent changed in its template.
    cases: list[Case] = []  # One execution of a whole suite reported these cases.
    failed_checks: list[str] = []  # These tests or weighted checks did not hold.
    tape: Tape | None = None  # Only `--tape` records one.
    messages: list[dict[str, str]] = []  # Each turn of a conversation has a `role` and `content`.
    was_graded: bool | None = None  # Format 1 does not say whether a trial reached a grader.
    left_files: bool = False  # Its scratch folder held something when the agent ended.
    # A monitor has no tasks, so it keeps these three with each run that fails.
    input: str = ""
    expected: str = ""
    trace_id: str = ""


class TrialFinished(TrialEvent, frozen=True, tag="result"):
    outcome: Outcome
    duration: Seconds | None = None
    mode: str = ""  # The mode names the kind of failure or error, in a word or two.
    reason: str = ""
    score: float | None = None
    usage: Usage = NO_USAGE
    retrying: bool = False  # The slot is about to be tried again after this error.
    calls: list[str] = []  # A monitored run called these tools, in this order.
    user_usage: Usage = NO_USAGE  # The simulated user's usage is not part of `usage`.
    judge_usage: Usage = NO_USAGE  # This is part of `usage`, whose cost lacks it if unpriced.


class TrialSpent(TrialEvent, frozen=True, tag="spent"):
    """Code that outlived a trial reported usage after the trial's result."""

    usage: Usage


class TrialProbed(TrialEvent, frozen=True, tag="probe"):
    """A probe took a second look at a trial. It changes no verdict and no rate."""

    kind: ProbeKind  # A reflection's own detail is in the line before it.
    outcome: Outcome
    reason: str = ""
    usage: Usage = NO_USAGE


class TrialReviewed(TrialEvent, frozen=True, tag="review"):
    """A reviewer added a note, a verdict or a bisection. The event's `t` means nothing."""

    text: str = ""
    verdict: Ruling = ""
    when: str = ""
    bisection: Bisection | None = None
    as_of: Seconds | None = None  # An audit drew from the trials that had finished by this time.


class ConditionDropped(Event, frozen=True, tag="drop"):
    """No more trials of a condition start. Those that are running finish, and count."""

    condition: str
    after: Annotated[int, msgspec.Meta(ge=0)]  # It had this many whole rounds.
    by_hand: bool = False  # Otherwise it was beaten in a race.

    @property
    def when(self) -> str:
        return f"after {count(self.after, 'round')}" if self.after else "in round 1"


class RuleChanged(Event, frozen=True, tag="rule"):
    rule: StopRule


class TimeoutChanged(Event, frozen=True, tag="timeout"):
    seconds: Seconds


class PaceChanged(Event, frozen=True, tag="pace"):
    jobs: int
    paused: bool = False
    stopping: Stopping = Stopping.NO
    why: str = ""  # This is set when passgrid, not the user, lowered the concurrency.


class WorkersChanged(Event, frozen=True, tag="workers"):
    """The workers of the cluster that runs the trials have changed."""

    workers: list[Worker]


class Notice(Event, frozen=True, tag="notice"):
    """A notice says something that whoever reads the figures should know."""

    text: str
    lasting: bool = True  # This is False for advice that is stale once the campaign has ended.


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
    files: FileDigests | None = None  # This goes with `fingerprint`, which is empty if unchanged.
    only: list[str] = []  # Only these tasks get more attempts, if any are named.
    conditions: list[str] = []  # Only these run, if any are named, even if they were dropped.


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
    | ConditionDropped
    | RuleChanged
    | TimeoutChanged
    | PaceChanged
    | WorkersChanged
    | Notice
    | Stopped
    | Resumed
)
