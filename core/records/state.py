"""The state folds events into arrays of condition × task × attempt. It does no I/O."""

from __future__ import annotations

import copy
import math
from collections.abc import Collection, Iterator, Sequence
from typing import Any, Final, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from passgrid.core.base.errors import PassgridError
from passgrid.core.base.seeds import round_order
from passgrid.core.base.text import listing, one_line, trial_label
from passgrid.core.records import events
from passgrid.core.records.events import Outcome, Slot
from passgrid.core.records.origin import Origin

# These are the codes of a slot's status. `is_counted`, `has_result` and `lacks_verdict` rely on
# their order.
PENDING: Final = 0
RUNNING: Final = 1
UNFINISHED: Final = 2
PASS: Final = 3
FAIL: Final = 4
ERROR: Final = 5
SKIPPED: Final = 6
MISSING: Final = 7
STALLED: Final = 8  # It is still running, or it was cut off after it had stalled.
REVIVED: Final = 9  # It had stalled, and is at work again. The figures still do not wait for it.
CODES: Final = {
    Outcome.PASS: PASS,
    Outcome.FAIL: FAIL,
    Outcome.ERROR: ERROR,
    Outcome.UNFINISHED: UNFINISHED,
    Outcome.SKIPPED: SKIPPED,
    Outcome.MISSING: MISSING,
}
NAMES: tuple[str, ...] = (  # A status code is the index.
    "pending",
    "running",
    "unfinished",
    "pass",
    "fail",
    "error",
    "skipped",
    "missing",
    "stalled",
    "running",
)

# This is what is kept about each slot besides its status. An unknown amount is NaN.
SLOT: Final = np.dtype(
    [
        ("retried", "?"),
        ("seed", "i4"),
        ("note", "i4"),  # This is an index for `State.note_at`.
        ("finished_at", "f8"),
        ("duration", "f4"),
        ("cost", "f4"),
        ("tokens", "f4"),
        ("detail", "i8"),  # This is the offset of the detail line in the recording.
        ("score", "f4"),
        ("held_for", "f4"),  # This runs from the last start to the result, with set-up and grading.
        ("stalled", "?"),  # The trial stalled at some time.
    ]
)
NO_DETAIL: Final = -1
_NO_SEED: Final = -1
_NO_NOTE: Final = 0
_EMPTY_SLOT: Final = np.array(
    (False, _NO_SEED, _NO_NOTE, 0.0, np.nan, np.nan, np.nan, NO_DETAIL, np.nan, np.nan, False),
    dtype=SLOT,
)
# Past this many distinct reasons only the mode is kept, so memory follows the grid's size.
_MOST_NOTES: Final = 50_000
_MOST_LOST_ROUNDS: Final = 10_000
_LARGEST_SCORE: Final = 1e30  # A 32-bit float cannot hold much more.


def is_counted(status: Any) -> Any:
    """Return whether the figures go on past a slot. Each of these takes a code or an array."""
    return status >= PASS


def has_result(status: Any) -> Any:
    """Return whether a slot's trial has ended in a verdict, an error or a skip."""
    return (status >= PASS) & (status < MISSING)


def is_verdict(status: Any) -> Any:
    """Return whether a slot is a pass or a fail."""
    return (status == PASS) | (status == FAIL)


def lacks_verdict(status: Any) -> Any:
    """Return whether a slot is counted, and is neither a pass nor a fail."""
    return status >= ERROR


def slots_where(is_chosen: NDArray[np.bool_]) -> Iterator[Slot]:
    """Yield the slots that a mask of condition × task × attempt marks, in the grid's order."""
    return (Slot(*index) for index in np.argwhere(is_chosen).tolist())


class InconsistentEvent(ValueError):
    """An event does not fit the campaign, as in a damaged recording."""


class Note(NamedTuple):
    """A note says why a trial failed or has no verdict."""

    mode: str
    reason: str

    @property
    def agent_broke_off(self) -> bool:
        """Return whether the agent crashed, or exited with a failure and a message."""
        return self.mode == "crash" or (self.mode == "exit code" and ": " in self.reason)

    @property
    def was_ended_for_it(self) -> bool:
        """Return whether a deadline or the user ended the trial, and not the agent."""
        return self.mode in ("timeout", events.ENDED_BY_HAND)


class Probe(NamedTuple):
    kind: events.ProbeKind
    outcome: Outcome
    detail: int = NO_DETAIL


class Review(NamedTuple):
    """A review holds what reviewers have added to a trial."""

    notes: tuple[str, ...] = ()
    graded: int | None = None  # The grader gave this status, which is now overruled.
    graded_note: int = _NO_NOTE
    bisection: events.Bisection | None = None
    label: events.Ruling = ""  # This is the reviewer's verdict, even if the grader's is the same.
    as_of: float | None = None  # An audit drew from the trials that had finished by this time.


class TrialRecord(NamedTuple):
    """A record has what is known of one trial, as plain values. An unknown amount is None."""

    task: str
    attempt: int  # It counts from 1.
    condition: str
    outcome: str  # The outcome is one of `NAMES`.
    mode: str
    reason: str
    seconds: float | None
    cost: float | None
    tokens: int | None
    score: float | None
    seed: int | None
    retried: bool
    notes: tuple[str, ...]  # Reviewers wrote these notes.
    graded: str | None  # This is the grader's outcome, if a reviewer has overruled it.
    label: str | None = None  # This is a reviewer's verdict, whether or not it overrules.


class RoundPlan(NamedTuple):
    """A round's plan is what `events.RoundPlanned` fixed for one round."""

    order: NDArray[np.int32]  # It lacks the quarantined tasks, so no figure waits for one.
    target: float
    horizon: int


class Prefix(NamedTuple):
    """The counted trials are whole rounds, then the first few of the next in dispatch order."""

    rounds: int
    extra: int


class Running(msgspec.Struct, frozen=True, gc=False):
    since: float
    latest: str = ""  # This is the trial's latest progress text.
    stalled: str = ""  # This says why the trial seems stalled, if it does.


class ByHand(NamedTuple):
    """The user has ended so many tries by hand."""

    failed: int = 0
    retried: int = 0


def _known(amount: float) -> float | None:
    """Round to the seven digits of a 32-bit float, so that 0.01 does not become 0.00999."""
    return float(f"{amount:.7g}") if math.isfinite(amount) else None


def quarantined_last(
    tasks: Sequence[events.Task], quarantined: Collection[str]
) -> tuple[list[events.Task], range]:
    """Return the tasks with the quarantined ones moved to the end, and the rows that those take.

    A quarantine of every task is void, since it would let a gate pass on nothing.
    """
    ids = set(quarantined)
    others = [task for task in tasks if task.id not in ids] or list(tasks)
    last = [task for task in tasks if task.id in ids] if len(others) < len(tasks) else []
    return others + last, range(len(others), len(tasks))


class State:
    """This is a campaign at one moment. Live runs, replays and reports all build it by `apply`."""

    def __init__(self, header: events.Header) -> None:
        self.header = header
        # The quarantined tasks come last, so that the others have the same rows without them.
        self.tasks, self.quarantined = quarantined_last(header.tasks, header.quarantined)
        self.conditions = list(header.conditions)
        self.settings = header.settings
        self.fingerprint = events.Fingerprint(header.fingerprint, header.files)
        self.origin = Origin.of(header, header.settings)
        self.rule = header.rule
        self.method = header.method  # A report may ask for another.
        self.pace = events.PaceChanged(jobs=header.jobs)
        self.workers: list[events.Worker] | None = None  # It is None without a cluster.
        self.stop: events.Stopped | None = None
        self.notices: list[events.Notice] = []
        self.plans: list[RoundPlan] = []
        self._rerun_rounds = 0  # The last so many plans hold only reruns, and have not begun.
        self.dropped: dict[int, events.ConditionDropped] = {}  # The key is the condition.
        self.running: dict[Slot, Running] = {}
        self.probes: dict[Slot, tuple[Probe, ...]] = {}
        self.reviews: dict[Slot, Review] = {}
        # A `--results` campaign knows only its executions. These wait for it to be unfolded.
        self.reviews_of_cases: tuple[events.TrialReviewed, ...] = ()
        self.clock = 0.0
        self.cost: float | None = None
        self.tokens: int | None = None
        self.user_usage = events.NO_USAGE  # The simulated user consumed this.
        self.judge_usage = events.NO_USAGE  # This is the judge's share of `cost` and `tokens`.
        self.judge_costs = [0.0] * len(self.conditions)  # Each condition has its own.
        self.has_an_unpriced_judge = False  # Then `cost` lacks that share.
        self.extended: frozenset[str] = frozenset()  # These tasks got extra attempts.
        self.settled = 0  # This counts the slots with a verdict or an error.
        self.cut_off = 0  # This counts the trials ever left unfinished, even if rerun since.
        self.ended_by_hand = ByHand()
        self.version = 0  # The version rises with every event.
        self.revision = 0  # It rises when a settled slot changes, so figures are folded again.
        self._status = np.zeros((len(self.conditions), len(self.tasks), 0), np.int8)
        self._slots = np.zeros(self._status.shape, SLOT)
        self._prefixes = [Prefix(0, 0)] * len(self.conditions)
        self._task_index = {task.id: index for index, task in enumerate(self.tasks)}
        self._header_rows = np.array([self._task_index[task.id] for task in header.tasks], np.int32)
        self._condition_index = {name: index for index, name in enumerate(self.conditions)}
        self._notes = [Note("", "")]
        self._note_index = {self._notes[_NO_NOTE]: _NO_NOTE}

    @property
    def status(self) -> NDArray[np.int8]:
        """Return each slot's code, for the rounds planned so far."""
        return self._status[:, :, : len(self.plans)]

    @property
    def slots(self) -> NDArray[Any]:
        """Return each slot's `SLOT` record, in the shape of `status`."""
        return self._slots[:, :, : len(self.plans)]

    @property
    def rounds_begun(self) -> int:
        """Return how many rounds have been opened. Only reruns lie in the later ones."""
        return len(self.plans) - self._rerun_rounds

    def is_rerun(self, slot: Slot) -> bool:
        """Return whether a slot lies ahead of the rounds, where only a suspect task is run."""
        return self.rounds_begun <= slot.attempt < len(self.plans)

    @property
    def active_conditions(self) -> list[int]:
        return [index for index in range(len(self.conditions)) if index not in self.dropped]

    @property
    def busy(self) -> int:
        """Return how many jobs are taken. One execution of a suite runs all of its cases."""
        if self.origin.wraps_suite:
            return len(self.running) // len(self.tasks)
        return len(self.running)

    @property
    def stalled(self) -> list[Slot]:
        """Return the running trials that seem stalled, the oldest first."""
        slots = [slot for slot, running in self.running.items() if running.stalled]
        return sorted(slots, key=lambda slot: self.running[slot].since)

    @property
    def has_verdicts(self) -> bool:
        return bool(is_verdict(self.status).any())

    @property
    def is_complete(self) -> bool:
        """Return whether the campaign has run all that it was meant to."""
        if self.origin.is_import:
            return not self.header.unfinished
        return self.stop is not None and self.stop.reason.is_complete

    @property
    def nbytes(self) -> int:
        """Return about how much memory a copy takes."""
        return self.slots.nbytes

    def status_of(self, slot: Slot) -> int:
        if slot.attempt >= len(self.plans):
            return PENDING
        return int(self._status.item(slot))

    def note(self, slot: Slot) -> Note:
        """Return why a slot failed or has no verdict."""
        if slot.attempt >= len(self.plans):
            return self.note_at(_NO_NOTE)
        return self.note_at(self._slots[slot]["note"])

    def review(self, slot: Slot) -> Review:
        return self.reviews.get(slot, Review())

    @property
    def overruled(self) -> list[Slot]:
        return [slot for slot, review in self.reviews.items() if review.graded is not None]

    def review_events(self, slot: Slot) -> Iterator[events.TrialReviewed]:
        """Yield events that give a trial its present review, whatever it had before."""
        review = self.review(slot)
        for text in review.notes:
            yield events.TrialReviewed(*self.names(slot), text)
        yield events.TrialReviewed(
            *self.names(slot),
            verdict=review.label or "graded",
            bisection=review.bisection,
            as_of=review.as_of,
        )

    def note_at(self, index: int) -> Note:
        return self._notes[index]

    def find_task(self, task_id: str) -> int | None:
        row = self._task_index.get(task_id)
        return row if row is not None and row < len(self.tasks) else None

    def condition_named(self, name: str) -> int:
        """Return the index of a condition that the user has named, or raise `PassgridError`."""
        if name not in self._condition_index:
            remedy = f"The conditions are {listing(self.conditions, 20)}."
            raise PassgridError(f"there is no condition '{one_line(name)}'", remedy)
        return self._condition_index[name]

    def find_slot(self, event: events.TrialEvent) -> Slot | None:
        try:
            return self._locate(event)
        except InconsistentEvent:
            return None

    def names(self, slot: Slot) -> tuple[str, int, str]:
        """Return the task's id, the attempt from 1 and the condition, as events give them."""
        return self.tasks[slot.task].id, slot.attempt + 1, self.conditions[slot.condition]

    def label(self, slot: Slot, limit: int = 60) -> str:
        """Return the trial's name for people. It names the condition only if there are several."""
        task, attempt, condition = self.names(slot)
        return trial_label(task, attempt, condition if len(self.conditions) > 1 else "", limit)

    def options(self, slot: Slot) -> list[str]:
        """Return the options that name the trial to a command, such as `rerun` or `note`."""
        task, attempt, condition = self.names(slot)
        # With `=`, an id that starts with a dash does not look like an option.
        words = [f"--task={task}", f"--attempt={attempt}"]
        if self.conditions != [events.DEFAULT_CONDITION]:
            words.append(f"--condition={condition}")
        return words

    def trial(self, slot: Slot) -> TrialRecord:
        """Return all that is known about one trial. To read many trials at once, use `slots`."""
        is_planned = slot.attempt < len(self.plans)
        record: Any = self._slots.item(slot) if is_planned else _EMPTY_SLOT.item()
        retried, seed, note, _, seconds, cost, tokens, _, score, _, _ = record
        review = self.review(slot)
        return TrialRecord(
            *self.names(slot),
            NAMES[self.status_of(slot)],
            *self.note_at(note),
            seconds=_known(seconds),
            cost=_known(cost),
            tokens=int(tokens) if math.isfinite(tokens) else None,
            score=_known(score),
            seed=None if seed < 0 else seed,
            retried=retried,
            notes=review.notes,
            graded=None if review.graded is None else NAMES[review.graded],
            label=review.label or None,
        )

    def prefix(self, condition: int) -> Prefix:
        """Return the longest run of trials, in dispatch order, that have finished or stalled."""
        rounds, extra = self._prefixes[condition]
        while rounds < len(self.plans) - self._rerun_rounds and self.tasks:
            column = self._status[condition, :, rounds]
            order = self.plans[rounds].order
            if not is_counted(column[order[extra]]):  # This usual case is cheap to test.
                break
            still_open = np.flatnonzero(~is_counted(column[order[extra:]]))
            if still_open.size:
                extra += int(still_open[0])
                break
            rounds += 1
            extra = 0
        prefix = Prefix(rounds, extra)
        self._prefixes[condition] = prefix
        return prefix

    def apply(self, event: events.Event, detail: int = NO_DETAIL) -> None:
        """Fold one event in. `detail` is where a result's detail line lies in the recording."""
        match event:
            case events.TrialFinished():
                self._finish(event, detail)
            case events.TrialStarted():
                self._start(event)
            case events.TrialProgress():
                slot = self._locate(event)
                if slot in self.running:
                    self.running[slot] = replace(self.running[slot], latest=event.text)
            case events.TrialStalled():
                self._stall(event)
            case events.TrialSpent():
                self._spend_late(event)
            case events.TrialProbed():
                self._probe(event, detail)
            case events.TrialReviewed():
                self._review(event)
                self.version += 1
                return  # A review may come long after the end, so it does not move the clock.
            case events.RoundPlanned():
                self._plan(event)
            case events.ConditionDropped():
                self._drop(event)
            case events.RuleChanged():
                self.rule = event.rule
            case events.TimeoutChanged():
                self._change_timeout(event.seconds)
            case events.PaceChanged():
                self.pace = event
            case events.WorkersChanged():
                self.workers = event.workers
            case events.Notice():
                self.notices.append(event)
            case events.Stopped():
                self._stop(event)
            case events.Resumed():
                self._resume(event)
        if event.t > self.clock:
            self.clock = event.t
        self.version += 1

    def abandon(self) -> None:
        """Mark the running trials as unfinished, because their writer is gone."""
        for slot in self.running:
            self._status[slot] = self._when_cut_off(slot)
        self.cut_off += len(self.running)
        self.running.clear()
        self.version += 1

    def copy(self) -> State:
        """Return an independent state. The table of notes only grows, so copies share it."""
        twin = copy.copy(self)
        twin.tasks = self.tasks.copy()
        twin.notices = self.notices.copy()
        twin.plans = self.plans.copy()
        twin.dropped = self.dropped.copy()
        twin.judge_costs = self.judge_costs.copy()
        twin.running = self.running.copy()
        twin.probes = self.probes.copy()
        twin.reviews = self.reviews.copy()
        twin._status = self._status.copy()
        twin._slots = self._slots.copy()
        twin._prefixes = self._prefixes.copy()
        return twin

    def as_graded(self) -> State:
        """Return a copy in which no verdict is overruled."""
        twin = self.copy()
        for slot in self.overruled:
            twin._overrule(slot, "graded")
        return twin

    def without_quarantined(self) -> State:
        """Return the campaign that every figure and gate is about: that of the other tasks.

        It shares this state's arrays, so it is only for reading, and only until the next event.
        Totals such as `cost` stay those of the whole campaign.
        """
        if not self.quarantined:
            return self
        tasks = self.tasks_in_rate
        view = copy.copy(self)
        view.tasks = self.tasks[:tasks]
        view.quarantined = range(tasks, tasks)
        view._status = self._status[:, :tasks]
        view._slots = self._slots[:, :tasks]
        view.running = {slot: each for slot, each in self.running.items() if slot.task < tasks}
        view.reviews = {slot: each for slot, each in self.reviews.items() if slot.task < tasks}
        return view

    @property
    def tasks_in_rate(self) -> int:
        """Return how many tasks are not quarantined. They take the first rows."""
        return self.quarantined.start

    @property
    def status_in_rate(self) -> NDArray[np.int8]:
        """Return `status` without the quarantined tasks."""
        return self.status[:, : self.tasks_in_rate]

    @property
    def quarantined_ids(self) -> list[str]:
        return [self.tasks[row].id for row in self.quarantined]

    def only(self, condition: int, tasks: list[int]) -> State:
        """Return the counted trials of some tasks, in rising order, as a campaign of its own."""
        header = replace(
            self.header,
            tasks=[self.tasks[task] for task in tasks],
            conditions=[self.conditions[condition]],
            quarantined=[],
        )
        part = State(header)
        part.method = "proven" if self.method == "subset" else self.method  # It lacks the looks.
        part._status = self.status[[condition]][:, tasks]
        part._slots = self.slots[condition, tasks][np.newaxis]
        new_index = np.full(len(self.tasks), -1, np.int32)
        new_index[tasks] = np.arange(len(tasks))
        for plan in self.plans:
            order = new_index[np.append(np.array(self.quarantined, np.int32), plan.order)]
            part.plans.append(plan._replace(order=order[order >= 0]))
        rounds, extra = self.prefix(condition)
        if self.origin.is_shuffled and rounds < len(self.plans):
            not_counted = new_index[self.plans[rounds].order[extra:]]
            part._status[0, not_counted[not_counted >= 0], rounds] = PENDING
            part._status[0, :, rounds + 1 :] = PENDING
        return part

    def _locate(self, event: events.TrialEvent) -> Slot:
        try:
            condition = self._condition_index[event.condition]
            task = self._task_index[event.task]
        except KeyError as unknown:
            raise InconsistentEvent(f"it names {unknown}, which the campaign lacks") from None
        if event.attempt > len(self.plans):
            begun = self.rounds_begun
            self._replan_lost_rounds(event.attempt)
            if self.rule.suspect_attempts:  # It is a rerun, whose round has no event yet.
                self._rerun_rounds = len(self.plans) - begun
        return Slot(condition, task, event.attempt - 1)

    def _start(self, event: events.TrialStarted) -> None:
        slot = self._locate(event)
        has_stalled = self._status.item(slot) >= STALLED
        self._set_status(slot, REVIVED if has_stalled else RUNNING)
        self._slots["seed"][slot] = event.seed
        self.running[slot] = Running(event.t)

    def _stall(self, event: events.TrialStalled) -> None:
        slot = self._locate(event)
        if slot in self.running:
            self._set_status(slot, STALLED if event.why else REVIVED)
            self._slots["stalled"][slot] = True
            self.running[slot] = replace(self.running[slot], stalled=event.why)

    def _when_cut_off(self, slot: Slot) -> int:
        """Return the status of a trial without a result. The figures must not fall back."""
        return STALLED if self._status.item(slot) >= STALLED else UNFINISHED

    def _change_timeout(self, seconds: float) -> None:
        """Record the timeout as a flag that the campaign ran with, so that a resume keeps it."""
        overridden = [*self.settings.get("overridden", ()), "timeout"]
        self.settings = self.settings | {"timeout": seconds, "overridden": overridden}

    def _set_status(self, slot: Slot, code: int) -> None:
        before = self._status.item(slot)
        is_still_open = before >= STALLED and code >= STALLED
        if is_counted(before) and not is_still_open:
            self._reopen(slot, before)
        if has_result(code):
            self.settled += 1
        self._status[slot] = code

    def _reopen(self, slot: Slot, before: int) -> None:
        """Take back a settled slot's result, so that a later one can replace it."""
        if before < MISSING:
            self.settled -= 1
        if before == ERROR:
            self._slots[slot]["retried"] = True
        if slot in self.reviews:  # A ruling was about the earlier result.
            self.reviews[slot] = Review(self.reviews[slot].notes)
        self.reviews_of_cases = tuple(
            review
            for review in self.reviews_of_cases
            if (review.attempt, review.condition) != self.names(slot)[1:]
        )
        self.revision += 1
        start_of_round = Prefix(slot.attempt, 0)
        self._prefixes[slot.condition] = min(self._prefixes[slot.condition], start_of_round)

    def _finish(self, event: events.TrialFinished, detail: int) -> None:
        slot = self._locate(event)
        held_for = math.nan
        if not event.retrying:
            code = CODES[event.outcome]
            if code == UNFINISHED:
                code = self._when_cut_off(slot)
                self.cut_off += 1
            self._set_status(slot, code)
            if running := self.running.pop(slot, None):
                held_for = event.t - running.since
        if event.mode == events.ENDED_BY_HAND:
            failed, retried = self.ended_by_hand
            if event.outcome is Outcome.FAIL:
                self.ended_by_hand = ByHand(failed + 1, retried)
            else:
                self.ended_by_hand = ByHand(failed, retried + 1)
        if event.user_usage is not events.NO_USAGE:
            self.user_usage += event.user_usage
        if event.judge_usage is not events.NO_USAGE:
            self.judge_usage += event.judge_usage
            self.judge_costs[slot.condition] += event.judge_usage.cost or 0.0
            self.has_an_unpriced_judge |= event.judge_usage.cost is None
        self._keep_result(slot, event, detail, held_for)

    def _keep_result(
        self, slot: Slot, event: events.TrialFinished, detail: int, held_for: float
    ) -> None:
        # The record is read and written whole, which is much faster than field by field.
        record = self._slots.item(slot)
        retried, seed, _, _, duration, cost, tokens, earlier_detail, _, _, stalled = record
        if event.retrying:
            retried = True
        note = _NO_NOTE
        if event.mode or event.reason:
            note = self._intern(event.mode, event.reason)
        if event.duration is not None:
            duration = event.duration
        # Money and tokens spent on earlier tries of the slot stay spent.
        new_cost = event.usage.cost
        new_tokens = event.usage.tokens
        if new_cost is not None:
            cost = new_cost if math.isnan(cost) else cost + new_cost
        if new_tokens is not None:
            tokens = new_tokens if math.isnan(tokens) else tokens + new_tokens
        if new_cost is not None or new_tokens is not None:
            self._spend(event.usage)
        if detail == NO_DETAIL:
            detail = earlier_detail
        score = event.score
        if score is None or abs(score) > _LARGEST_SCORE:
            score = math.nan
        amounts = duration, cost, tokens
        self._slots[slot] = retried, seed, note, event.t, *amounts, detail, score, held_for, stalled

    def _spend_late(self, event: events.TrialSpent) -> None:
        slot = self._locate(event)
        for name, amount in (("cost", event.usage.cost), ("tokens", event.usage.tokens)):
            if amount is not None:
                self._slots[name][slot] = np.nansum([self._slots[name][slot], amount])
        self._spend(event.usage)

    def _probe(self, event: events.TrialProbed, detail: int) -> None:
        slot = self._locate(event)
        earlier = self.probes.get(slot, ())
        self.probes[slot] = (*earlier, Probe(event.kind, event.outcome, detail))
        self._spend(event.usage)

    def _review(self, event: events.TrialReviewed) -> None:
        """Apply a review. A repeat changes nothing, so a view may apply one before reading it."""
        if self.origin.wraps_suite and event.task not in self._task_index:
            self.reviews_of_cases += (event,)
            self.revision += 1
            return
        slot = self._locate(event)
        review = self.review(slot)
        if event.text and event.text not in review.notes:
            self.reviews[slot] = review._replace(notes=(*review.notes, event.text))
        # A search that found nothing, as on a small budget, does not undo one that did.
        has_a_step = review.bisection is not None and review.bisection.step is not None
        if event.bisection and (event.bisection.step or not has_a_step):
            self.reviews[slot] = self.review(slot)._replace(bisection=event.bisection)
        if event.verdict and self.status_of(slot) in (PASS, FAIL, ERROR):
            self._overrule(slot, event.verdict, event.as_of)

    def _overrule(self, slot: Slot, verdict: events.Ruling, as_of: float | None = None) -> None:
        notes, graded, graded_note, bisection, label, first_as_of = self.review(slot)
        if verdict == "graded":
            as_of = None
        elif label:  # To mend a label does not change when its trial was drawn for an audit.
            as_of = first_as_of
        label = "" if verdict == "graded" else verdict
        if graded is None:
            graded = self.status_of(slot)
            graded_note = int(self._slots["note"][slot])
        code = {"pass": PASS, "fail": FAIL}.get(verdict, graded)
        self.reviews[slot] = Review(notes, graded, graded_note, bisection, label, as_of)
        if code == graded:
            note = graded_note
            self.reviews[slot] = Review(notes, bisection=bisection, label=label, as_of=as_of)
        elif code == PASS:
            note = _NO_NOTE
        else:
            note = self._intern("overruled", "a reviewer overruled the grader")
        self._slots["note"][slot] = note
        if code != self.status_of(slot):
            self._status[slot] = code
            self.revision += 1

    def _spend(self, usage: events.Usage) -> None:
        if usage.cost is not None:
            self.cost = (self.cost or 0.0) + usage.cost
        tokens = usage.tokens
        if tokens is not None:
            self.tokens = (self.tokens or 0) + tokens

    def _intern(self, mode: str, reason: str) -> int:
        """Return the index of a note, adding it to the table if it is new."""
        note = Note(mode, reason)
        if note not in self._note_index and len(self._notes) >= _MOST_NOTES:
            note = Note(mode, "")
        if note not in self._note_index:
            self._note_index[note] = len(self._notes)
            self._notes.append(note)
        return self._note_index[note]

    def _plan(self, event: events.RoundPlanned) -> None:
        if event.attempt <= self.rounds_begun:
            raise InconsistentEvent(f"it plans round {event.attempt} a second time")
        if sorted(event.order) != list(range(len(self.tasks))):
            raise InconsistentEvent("its order does not hold each task once")
        self._replan_lost_rounds(event.attempt - 1)
        plan = RoundPlan(self._counted_order(event.order), event.target, event.horizon)
        if event.attempt > len(self.plans):
            self.add_round(plan)
        self.plans[event.attempt - 1] = plan
        self._rerun_rounds = len(self.plans) - event.attempt

    def _replan_lost_rounds(self, rounds: int) -> None:
        """Rebuild the plans up to round `rounds` that damage has lost, from the seed and rule."""
        most = max(self.rule.attempts, self.rule.suspect_attempts or 0)
        if rounds > min(most, len(self.plans) + _MOST_LOST_ROUNDS):
            raise InconsistentEvent(f"the campaign has no attempt {rounds}")
        while len(self.plans) < rounds:
            order = round_order(self.header.seed, len(self.plans), len(self.tasks))
            target = self.rule.precision or 0.0
            self.add_round(RoundPlan(self._counted_order(order), target, self.rule.attempts))

    def _counted_order(self, order: list[int]) -> NDArray[np.int32]:
        """Return a round's order without the quarantined tasks. The rest are still shuffled."""
        rows = self._header_rows[order]
        return rows[rows < self.tasks_in_rate]

    def add_round(self, plan: RoundPlan) -> None:
        if len(self.plans) == self._status.shape[2]:
            self._grow()
        self.plans.append(plan)

    def _grow(self) -> None:
        """Double the room for rounds, but not past the attempts allowed. Always add one."""
        conditions, tasks, old_room = self._status.shape
        doubled = min(max(2 * old_room, 16), self.rule.attempts)
        shape = (conditions, tasks, max(doubled, old_room + 1))
        status = np.zeros(shape, np.int8)
        status[:, :, :old_room] = self._status
        self._status = status
        slots = np.full(shape, _EMPTY_SLOT)
        slots[:, :, :old_room] = self._slots
        self._slots = slots

    def _drop(self, event: events.ConditionDropped) -> None:
        condition = self._condition_index.get(event.condition)
        # A view of one condition has the drops of the whole campaign.
        if condition is not None and self.active_conditions != [condition]:
            self.dropped[condition] = event

    def _stop(self, event: events.Stopped) -> None:
        if event.reason is events.StopReason.ERRORS:
            self.abandon()  # A full disk may have had room for the stop, and not for the results.
        # Otherwise every trial gets a result before a stop, so an open one lost it to damage.
        for slot in self.running:
            self._set_status(slot, ERROR)
            self._slots[slot]["note"] = self._intern("harness", "its result line is damaged")
        self.running.clear()
        self.stop = event
        self.pace = events.PaceChanged(jobs=self.pace.jobs)

    def _resume(self, event: events.Resumed) -> None:
        self.abandon()
        self.stop = None
        self.pace = events.PaceChanged(jobs=self.pace.jobs)
        self.extended |= set(event.only)
        for name in event.conditions:
            self.dropped.pop(self._condition_index.get(name, -1), None)
        if event.fingerprint:
            self.fingerprint = events.Fingerprint(event.fingerprint, event.files)
        if event.settings is not None:
            self.settings = event.settings
            self.origin = Origin.of(self.header, event.settings)
        for task in event.tasks:
            if task.id in self._task_index:
                self.tasks[self._task_index[task.id]] = task
