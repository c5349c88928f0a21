"""Collect what a trial produces as it runs: its answer, output, steps and usage."""

from __future__ import annotations

import contextlib
import json
import os
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from passgrid.core.base.text import last_line
from passgrid.core.input.tasks import timeout_of
from passgrid.core.records import steps
from passgrid.core.records.events import (
    NO_USAGE,
    Branch,
    Case,
    Step,
    StepKind,
    Task,
    TrialDetail,
    Usage,
)
from passgrid.core.records.faults import Faults
from passgrid.core.records.steps import gap
from passgrid.core.running.context.messages import TrialRequest
from passgrid.core.running.context.output import OutputBuffer

if TYPE_CHECKING:
    from passgrid.core.running.context.cassette import Cassette


MOST_STEPS = 10_000
OnDiff = Callable[[str], None]
_MOST_STEP_LINE_BYTES = 16 * 2**20


class TrialIsOver(BaseException):
    """This is raised in code that has outlived its trial. `except Exception` does not catch it."""


@dataclass(eq=False)
class TrialLog:
    """A log holds what a running trial has produced so far. Other threads may read it."""

    task: Task
    attempt: int
    condition: str
    seed: int
    retry: int = 0
    timeout: float | None = None
    answer: str | None = None
    exit_code: int | None = None
    duration: float | None = None
    kept: str = ""
    diff: str | None = None  # It is masked and cut to size already.
    usage: Usage = NO_USAGE
    grading: Usage = NO_USAGE  # This is the judge's usage, which has prices of its own.
    user_usage: Usage = NO_USAGE  # The model that plays the user has used this.
    conversation: Conversation | None = None
    steps: list[Step] = field(default_factory=list)
    traced: list[Step] = field(default_factory=list)  # These may change until the last span is in.
    # These tool calls have not returned yet. Each is a step's record, under its `id()`.
    open_calls: dict[int, Mapping[str, Any]] = field(default_factory=dict)
    first_reply_id: str = ""
    was_graded: bool = False
    left_files: bool = False
    cases: list[Case] = field(default_factory=list)
    failed_checks: list[str] = field(default_factory=list)  # The grader sets these.
    stdout: OutputBuffer = field(default_factory=OutputBuffer)
    stderr: OutputBuffer = field(default_factory=OutputBuffer)
    began: float = field(default_factory=time.monotonic)
    faults: Faults | None = None
    branch: Branch | None = None
    cassette: Cassette | None = None  # Only `--tape` and branches have one.
    poll: Callable[[], None] | None = None  # It fetches steps that arrive by a file.
    take_diff: Callable[[OnDiff], object] | None = None  # This is set while files may change.
    on_usage: Callable[[], None] | None = None  # Any thread calls it when the agent spends.
    on_new_timeout: Callable[[], None] | None = None  # The current deadline sets this.
    blocking_seconds: float = 0.0  # Its code has held up the other trials for this long.
    call_cpu_seconds: float = 0.0  # The latest call of a blocking function used this much.
    has_abandoned_code: bool = False  # A call was cut off, and may still be running.
    is_over: bool = False  # Such code is stopped when it next reports a step.
    # Only these fields and the usage are known of a trial that runs in another process.
    remote_activity: str = ""
    remote_detail: TrialDetail | None = None
    ask_for_detail: Callable[[], None] | None = None  # `remote_detail` follows a moment later.
    # There was this much when `latest` last looked.
    _steps_seen: int = 0
    _stderr_seen: int = 0
    _stdout_seen: int = 0
    _latest: str = ""

    @classmethod
    def of(cls, request: TrialRequest) -> TrialLog:
        """Return the log at the start of a try."""
        log = cls(request.task, request.attempt, request.condition, request.seed, request.retry)
        log.timeout = timeout_of(request.task) or request.timeout
        log.branch = request.branch
        if request.stored is not None:
            log.answer = request.stored.answer
            log.diff = request.stored.diff
            log.steps = request.stored.steps
            log.exit_code = request.stored.exit_code
            log.stderr.write(request.stored.stderr.encode())
            if request.stored.messages:
                log.conversation = Conversation()
                log.conversation.messages = request.stored.messages
        return log

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.began

    @property
    def last_call_met_a_fault(self) -> bool:
        """Return whether the last tool call ended in an error that passgrid injected."""
        for step in reversed(self.steps):
            if step.kind is StepKind.TOOL:
                return bool(step.fault and step.error)
        return False

    @property
    def messages(self) -> list[dict[str, str]]:
        """Return a copy of the conversation so far, or else the task's input as one message."""
        if self.conversation is None:
            return [{"role": "user", "content": self.task.input}]
        return [dict(message) for message in self.conversation.messages]

    def unfinished_steps(self) -> list[Step]:
        """Return the calls that hang or broke off, since they too may have broken a bound."""
        calls = [{**call, "result": "(no result)"} for call in list(self.open_calls.values())]
        return [step for call in calls if (step := steps.step_from(call, self.elapsed))]

    def ask_for_diff(self, on_diff: OnDiff) -> None:
        """Have `on_diff` called with the diff so far, on any thread. This does not wait for it."""
        if take_diff := self.take_diff:
            take_diff(on_diff)
        else:
            on_diff(self.diff or "")  # The agent has finished, or has not begun.

    def change_timeout(self, seconds: float) -> None:
        self.timeout = seconds
        if self.on_new_timeout:
            self.on_new_timeout()

    def report(self, record: Mapping[str, Any]) -> None:
        """Add a step, or just usage, in the form in which agents write it."""
        step = steps.step_from(record, self.elapsed)
        if step is None:
            self._spend(steps.usage_from(record))
        else:
            self.add(step)
        if self.is_over:
            raise TrialIsOver

    def add(self, step: Step) -> None:
        if len(self.steps) < MOST_STEPS:
            self.steps.append(step)
        elif len(self.steps) == MOST_STEPS:
            self.steps.append(gap(f"Only {MOST_STEPS:,} steps are kept."))
        if step.usage != NO_USAGE:
            self._spend(step.usage)

    def _spend(self, usage: Usage) -> None:
        self.usage += usage
        if self.on_usage:
            self.on_usage()

    def take_news(self, activity: str, usage: Usage, detail: TrialDetail | None) -> None:
        """Note what the trial's own process says of it."""
        self.remote_activity = activity
        self.usage = usage
        if detail is not None:
            self.remote_detail = detail

    def forget_usage(self) -> None:
        """Forget the usage so far, which a result has counted."""
        self.usage = NO_USAGE
        self.grading = NO_USAGE
        self.user_usage = NO_USAGE

    def latest(self) -> str:
        """Return the trial's latest step or line of output. Any thread may ask."""
        if len(self.steps) > self._steps_seen:
            self._latest = steps.summary(self.steps[-1])
        elif self.stderr.size > self._stderr_seen:
            self._latest = last_line(self.stderr.ending())
        elif self.stdout.size > self._stdout_seen:
            self._latest = last_line(self.stdout.ending())
        self._steps_seen = len(self.steps)
        self._stderr_seen = self.stderr.size
        self._stdout_seen = self.stdout.size
        traced = self.traced
        if not self._latest and traced:
            return steps.summary(traced[-1])
        return self._latest or self.remote_activity


class Conversation:
    """A conversation holds what the user and the agent have said to each other in one trial."""

    def __init__(self) -> None:
        self.id = str(uuid.uuid4())
        self.messages: list[dict[str, str]] = []  # They have the form of Chat Completions.
        self.user_has_left = False  # The agent still answers what the user said in parting.

    def add(self, role: str, text: str) -> None:
        self.messages.append({"role": role, "content": text})

    @property
    def turns(self) -> int:
        """Return how many messages the user has sent."""
        return (len(self.messages) + 1) // 2

    @property
    def fields(self) -> dict[str, Any]:
        """Return the placeholders that a conversation adds."""
        latest = self.messages[-1]["content"] if self.messages else ""
        return {"messages": self.messages, "message": latest, "conversation_id": self.id}


@contextlib.contextmanager
def following_steps(path: str, log: TrialLog) -> Iterator[None]:
    """Let the log poll the file while the agent runs, and read the rest of it afterwards."""
    file = _StepsFile(path, log)
    log.poll = file.read
    try:
        yield
    finally:
        log.poll = None
        file.read(to_the_end=True)


class _StepsFile:
    """An agent appends its steps as JSON lines to this file, which `PASSGRID_STEPS` names."""

    def __init__(self, path: str, log: TrialLog) -> None:
        self._path = path
        self._log = log
        self._offset = 0

    def read(self, to_the_end: bool = False) -> None:
        if not os.path.isfile(self._path):
            return
        try:
            with open(self._path, "rb") as file:
                file.seek(self._offset)
                while line := file.readline(_MOST_STEP_LINE_BYTES):
                    if not (line.endswith(b"\n") or to_the_end):
                        return
                    self._offset += len(line)
                    if line.strip():
                        self._log.report(_step_record(line))
        except OSError:
            return


def _step_record(line: bytes) -> dict[str, object]:
    """Parse a line. One that is not a JSON object is kept as a message, and not lost."""
    text = line.decode("utf-8-sig", errors="replace").strip()
    try:
        record = json.loads(text)
    except (ValueError, RecursionError):
        record = None
    if isinstance(record, dict):
        return record
    return {"role": "log", "text": text}
