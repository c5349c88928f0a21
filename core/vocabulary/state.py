"""Events folded into arrays of condition × task × attempt. No I/O."""

from __future__ import annotations

import copy
import math
from typing import Any, Final, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from passgrid.core.base.seeds import round_order
from passgrid.core.vocabulary import events
from passgrid.core.vocabulary.events import Outcome, Slot
from passgrid.core.vocabulary.origin import Origin

# What a slot can be. Everything from PASS up is settled; the counted prefix holds only those.
PENDING: Final = 0
RUNNING: Final = 1
UNFINISHED: Final = 2
PASS: Final = 3
FAIL: Final = 4
ERROR: Final = 5
SKIPPED: Final = 6
MISSING: Final = 7

CODES: Final = {
    Outcome.PASS: PASS,
    Outcome.FAIL: FAIL,
    Outcome.ERROR: ERROR,
    Outcome.UNFINISHED: UNFINISHED,
    Outcome.SKIPPED: SKIPPED,
    Outcome.MISSING: MISSING,
}
NAMES: Final = ("pending", "running", "unfinished", "pass", "fail", "error", "skipped", "missing")

SLOT: Final = np.dtype(
    [
        ("retried", "?"),
        ("seed", "i4"),
        ("note", "i4"),
        ("finished_at", "f8"),
        ("duration", "f4"),
        ("cost", "f4"),
        ("tokens", "f4"),
        ("detail", "i8"),
        ("score", "f4"),
    ]
)
NO_DETAIL: Final = -1
_EMPTY_SLOT: Final = np.array(
    (False, -1, 0, 0.0, np.nan, np.nan, np.nan, NO_DETAIL, np.nan), dtype=SLOT
)
# Past this many distinct reasons only the mode is kept, so memory follows the grid's size.
_MOST_NOTES: Final = 50_000


class InconsistentEvent(ValueError):
    """An event that does not fit the campaign, as in a damaged recording."""


class Note(NamedTuple):
    mode: str
    reason: str


class Probe(NamedTuple):
    kind: events.ProbeKind
    outcome: Outcome
    detail: int = NO_DETAIL


class RoundPlan(NamedTuple):
    order: NDArray[np.int32]
    target: float
    horizon: int


class Prefix(NamedTuple):
    """The counted trials: whole rounds, then the first few of the next in dispatch order."""

    rounds: int
    extra: int


class Running(msgspec.Struct, frozen=True, gc=False):
    since: float
    latest: str = ""


class State:
    """A campaign at one moment. Live runs, replays and reports all fold events with `apply`."""

    def __init__(self, header: events.Header) -> None:
        self.header = header
        self.tasks = list(header.tasks)
        self.conditions = list(header.conditions)
        self.settings, self.fingerprint = header.settings, header.fingerprint
        self.origin = Origin.of(header, header.settings)
        self.rule = header.rule
        self.pace = events.PaceChanged(jobs=header.jobs)
        self.workers: list[events.Worker] | None = None  # None where there is no cluster.
        self.stop: events.Stopped | None = None
        self.notices: list[events.Notice] = []
        self.plans: list[RoundPlan] = []
        self.running: dict[Slot, Running] = {}
        self.probes: dict[Slot, tuple[Probe, ...]] = {}
        self.clock = 0.0
        self.cost: float | None = None
        self.tokens: int | None = None
        self.settled = 0  # Slots with a verdict or an error.
        self.cut_off = 0  # Trials left unfinished at some point, whether or not rerun since.
        self.version = 0  # Rises with every event.
        self.revision = 0  # Rises when a settled slot changes, so that figures are folded again.
        self._status = np.zeros((len(self.conditions), len(self.tasks), 0), np.int8)
        self._slots = np.zeros(self._status.shape, SLOT)
        self._prefixes = [Prefix(0, 0)] * len(self.conditions)
        self._task_index = {task.id: index for index, task in enumerate(self.tasks)}
        self._condition_index = {name: index for index, name in enumerate(self.conditions)}
        self._notes = [Note("", "")]
        self._note_index = {self._notes[0]: 0}

    @property
    def status(self) -> NDArray[np.int8]:
        """Each slot's code, for the rounds planned so far."""
        return self._status[:, :, : len(self.plans)]

    @property
    def slots(self) -> NDArray[Any]:
        """Each slot's `SLOT` record, in the shape of `status`."""
        return self._slots[:, :, : len(self.plans)]

    @property
    def busy(self) -> int:
        """How many jobs are taken. One execution of a suite runs all of its cases."""
        return len(self.running) // (len(self.tasks) if self.origin.wraps_suite else 1)

    @property
    def nbytes(self) -> int:
        """About how much a copy takes."""
        return self.slots.nbytes

    def status_of(self, slot: Slot) -> int:
        return int(self._status.item(slot)) if slot.attempt < len(self.plans) else PENDING

    def note(self, slot: Slot) -> Note:
        """Why a slot failed or has no verdict."""
        return self.note_at(self._slots[slot]["note"] if slot.attempt < len(self.plans) else 0)

    def seed_of(self, slot: Slot) -> int | None:
        seed = int(self._slots[slot]["seed"]) if slot.attempt < len(self.plans) else -1
        return None if seed < 0 else seed

    def note_at(self, index: int) -> Note:
        return self._notes[index]

    def find_task(self, task_id: str) -> int | None:
        return self._task_index.get(task_id)

    def find_slot(self, event: events.TrialEvent) -> Slot | None:
        try:
            return self._locate(event)
        except InconsistentEvent:
            return None

    def names(self, slot: Slot) -> tuple[str, int, str]:
        """A slot as events name it."""
        return self.tasks[slot.task].id, slot.attempt + 1, self.conditions[slot.condition]

    def prefix(self, condition: int) -> Prefix:
        """The longest run of trials, in dispatch order, that have all finished."""
        rounds, extra = self._prefixes[condition]
        while rounds < len(self.plans) and self.tasks:
            column, order = self._status[condition, :, rounds], self.plans[rounds].order
            if column[order[extra]] < PASS:
                break
            still_open = np.flatnonzero(column[order[extra:]] < PASS)
            if still_open.size:
                extra += int(still_open[0])
                break
            rounds, extra = rounds + 1, 0
        self._prefixes[condition] = prefix = Prefix(rounds, extra)
        return prefix

    def apply(self, event: events.Event, detail: int = NO_DETAIL) -> None:
        """Fold one event in. `detail` is where a result's detail line lies in the recording."""
        match event:
            case events.TrialFinished():
                self._finish(event, detail)
            case events.TrialStarted():
                slot = self._locate(event)
                self._set_status(slot, RUNNING)
                self._slots["seed"][slot] = event.seed
                self.running[slot] = Running(event.t)
            case events.TrialProgress():
                slot = self._locate(event)
                if slot in self.running:
                    self.running[slot] = Running(self.running[slot].since, event.text)
            case events.TrialProbed():
                self._probe(event, detail)
            case events.RoundPlanned():
                self._plan(event)
            case events.RuleChanged():
                self.rule = event.rule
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
        """The writer is gone, so whatever was running will never finish."""
        for slot in self.running:
            self._status[slot] = UNFINISHED
        self.cut_off += len(self.running)
        self.running.clear()
        self.version += 1

    def copy(self) -> State:
        """An independent state. The table of notes only grows, so copies share it."""
        twin = copy.copy(self)
        arrays = ("_status", "_slots", "_prefixes")
        for name in ("tasks", "notices", "plans", "running", "probes", *arrays):
            setattr(twin, name, getattr(self, name).copy())
        return twin

    def _locate(self, event: events.TrialEvent) -> Slot:
        try:
            condition, task = self._condition_index[event.condition], self._task_index[event.task]
        except KeyError as unknown:
            raise InconsistentEvent(f"it names {unknown}, which the campaign lacks") from None
        if event.attempt > len(self.plans):
            self._replan_lost_rounds(event.attempt)
        return Slot(condition, task, event.attempt - 1)

    def _set_status(self, slot: Slot, code: int) -> None:
        before = self._status.item(slot)
        self.settled += (PASS <= code < MISSING) - (PASS <= before < MISSING)
        if before >= PASS:
            self.revision += 1
            self._prefixes[slot.condition] = min(
                self._prefixes[slot.condition], Prefix(slot.attempt, 0)
            )
            if before == ERROR:
                self._slots[slot]["retried"] = True
        self._status[slot] = code

    def _finish(self, event: events.TrialFinished, detail: int) -> None:
        slot = self._locate(event)
        if not event.retrying:
            self._set_status(slot, CODES[event.outcome])
            self.running.pop(slot, None)
            self.cut_off += event.outcome is Outcome.UNFINISHED
        retried, seed, _, _, took, cost, tokens, earlier_detail, _ = self._slots.item(slot)
        # Money and tokens spent on earlier tries of the slot stay spent.
        if (spent := event.usage.cost) is not None:
            cost = spent if math.isnan(cost) else cost + spent
        if (used := event.usage.tokens) is not None:
            tokens = used if math.isnan(tokens) else tokens + used
        if spent is not None or used is not None:
            self._spend(event.usage)
        self._slots[slot] = (
            retried or event.retrying,
            seed,
            self._intern(event.mode, event.reason) if event.mode or event.reason else 0,
            event.t,
            took if event.duration is None else event.duration,
            cost,
            tokens,
            earlier_detail if detail == NO_DETAIL else detail,
            math.nan if event.score is None or abs(event.score) > 1e30 else event.score,
        )

    def _probe(self, event: events.TrialProbed, detail: int) -> None:
        slot = self._locate(event)
        self.probes[slot] = (*self.probes.get(slot, ()), Probe(event.kind, event.outcome, detail))
        self._spend(event.usage)

    def _spend(self, usage: events.Usage) -> None:
        if usage.cost is not None:
            self.cost = (self.cost or 0.0) + usage.cost
        if (used := usage.tokens) is not None:
            self.tokens = (self.tokens or 0) + used

    def _intern(self, mode: str, reason: str) -> int:
        note = Note(mode, reason)
        if note not in self._note_index and len(self._notes) >= _MOST_NOTES:
            note = Note(mode, "")
        if note not in self._note_index:
            self._note_index[note] = len(self._notes)
            self._notes.append(note)
        return self._note_index[note]

    def _plan(self, event: events.RoundPlanned) -> None:
        if event.attempt <= len(self.plans):
            raise InconsistentEvent(f"it plans round {event.attempt} a second time")
        if sorted(event.order) != list(range(len(self.tasks))):
            raise InconsistentEvent("its order does not hold each task once")
        self._replan_lost_rounds(event.attempt - 1)
        self.add_round(RoundPlan(np.array(event.order, np.int32), event.target, event.horizon))

    def _replan_lost_rounds(self, rounds: int) -> None:
        """A plan lost to damage follows from the seed and the rule."""
        if rounds > min(self.rule.attempts, len(self.plans) + 10_000):
            raise InconsistentEvent(f"the campaign has no attempt {rounds}")
        while len(self.plans) < rounds:
            order = round_order(self.header.seed, len(self.plans), len(self.tasks))
            target = self.rule.precision or 0.0
            self.add_round(RoundPlan(np.array(order, np.int32), target, self.rule.attempts))

    def add_round(self, plan: RoundPlan) -> None:
        held = self._status.shape[2]
        if len(self.plans) == held:
            room = max(held + 1, min(max(2 * held, 16), self.rule.attempts))
            shape = (*self._status.shape[:2], room)
            status, slots = np.zeros(shape, np.int8), np.full(shape, _EMPTY_SLOT)
            status[:, :, :held], slots[:, :, :held] = self._status, self._slots
            self._status, self._slots = status, slots
        self.plans.append(plan)

    def _stop(self, event: events.Stopped) -> None:
        # Every trial gets a result before a stop, so one that is still open lost it to damage.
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
        self.fingerprint = event.fingerprint or self.fingerprint
        if event.settings is not None:
            self.settings = event.settings
            self.origin = Origin.of(self.header, event.settings)
        for task in event.tasks:
            if task.id in self._task_index:
                self.tasks[self._task_index[task.id]] = task
