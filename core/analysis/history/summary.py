"""Reduce a campaign to what its column in a history needs, which is little enough to cache."""

from __future__ import annotations

from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from passgrid.core.analysis.recording import library
from passgrid.core.analysis.reports.findings import Findings
from passgrid.core.analysis.sources.catalogue import status_of
from passgrid.core.analysis.stats.decisions import has_passed_early
from passgrid.core.analysis.stats.intervals import Interval
from passgrid.core.base.text import one_line
from passgrid.core.input.git import digest_of
from passgrid.core.input.identity import Identity, knows_its_tasks
from passgrid.core.records.revision import Revision, has_changed_midway
from passgrid.core.records.state import PENDING, State, has_result


class Place(NamedTuple):
    """A place says where a campaign's results are, so that they can be opened again."""

    path: str
    part: int | None = None  # Another tool's file may hold several campaigns. Ours has None.
    condition: str = ""


class Summary(msgspec.Struct, frozen=True):
    """Arrays are kept as bytes, with a row or a value for each task."""

    places: list[Place]  # A run of another tool may have a file for each shard.
    id: str
    name: str
    folder: str  # The trials ran in this folder, which is unknown for another tool's.
    revision: Revision
    parents: list[str]
    conditions: list[str]  # The first is the one that is summed up.
    seed: int | None
    is_a_part: bool  # It ran only some of its suite's tasks.
    started: float | None
    simulated: bool
    standing: str  # This is its status in `list`, or "passed early".
    trials_of: str  # Copies, regraded ones and another tool's retries have this in common.
    grader: Identity | None  # Another tool's grader is unknown.
    task_ids: list[str]
    suite: str  # This digest of the tasks' content is "" if only their ids are known.
    quarantined: list[str]
    rounds: int  # This counts the whole rounds.
    interval: Interval  # This is the interval of its own report.
    outcomes: bytes
    counted: bytes  # The rate uses so many of each task's first attempts.
    are_all_fair: bool  # Attempts beyond the counted ones are a fair sample of their own task.
    amounts: bytes  # These are the mean cost and the mean time of each task's trials.
    warnings: list[str]
    tool_suite: str = ""  # Another tool's ids, such as 1 and 2, may recur in each of its suites.

    @classmethod
    def of(cls, findings: Findings, places: list[Place]) -> Summary:
        state = findings.state
        header = state.header
        figures = findings.first.figures
        return cls(
            places=places,
            id=header.id,
            name=header.name,
            folder=str(state.settings.get("folder", "")),
            revision=_last_revision(state),
            parents=[] if has_changed_midway(state.header, state.fingerprint) else header.parents,
            conditions=state.conditions,
            seed=header.seed if state.origin.has_seed else None,
            is_a_part=header.suite_size is not None,
            started=library.time_of(header.created) or None,
            simulated=header.simulated,
            standing="passed early" if has_passed_early(state) else status_of(findings),
            trials_of=header.regraded_from or header.id,
            grader=Identity.of(state).of_the_grader if state.settings else None,
            task_ids=[task.id for task in state.tasks],
            suite=suite_digest(state),
            quarantined=state.quarantined_ids,
            rounds=figures.rounds,
            interval=figures.interval,
            outcomes=state.status[0].tobytes(),
            counted=_counted_attempts(state).tobytes(),
            # Where trials are still open, the slow failures are among them.
            are_all_fair=state.is_complete and not state.origin.first_attempts_only,
            amounts=np.stack([_means(state, "cost"), _means(state, "duration")]).tobytes(),
            warnings=[*findings.problems, *_remarks(state)],
        )

    @property
    def is_running(self) -> bool:
        return self.standing == "running"

    @property
    def title(self) -> str:
        """Return the few characters that head its column."""
        return self.revision.short_commit or one_line(self.id, 40)

    @property
    def caption(self) -> str:
        return f"{self.title} {one_line(self.revision.label or '', 60)}".strip()

    @property
    def status(self) -> NDArray[np.int8]:
        """Return the codes of its tasks × attempts."""
        codes = np.frombuffer(self.outcomes, np.int8)
        return codes.reshape(len(self.task_ids), len(codes) // max(len(self.task_ids), 1))

    @property
    def counted_status(self) -> NDArray[np.int8]:
        """Return the codes that count toward the rate, with every other slot as pending."""
        status = self.status
        lengths = np.frombuffer(self.counted, np.int32)[:, np.newaxis]
        return np.where(np.arange(status.shape[1]) < lengths, status, np.int8(PENDING))

    @property
    def costs_and_seconds(self) -> NDArray[np.float32]:
        return np.frombuffer(self.amounts, np.float32).reshape(2, -1)


def suite_digest(state: State) -> str:
    return digest_of(msgspec.json.encode(state.tasks)) if knows_its_tasks(state) else ""


def _counted_attempts(state: State) -> NDArray[np.int32]:
    if state.origin.is_import:
        attempts = 1 if state.origin.first_attempts_only else len(state.plans)
        return np.full(len(state.tasks), attempts, np.int32)
    rounds, extra = state.prefix(0)
    lengths = np.full(len(state.tasks), rounds, np.int32)
    if extra:
        lengths[state.plans[rounds].order[:extra]] += 1
    return lengths


def _means(state: State, field: str) -> NDArray[np.float32]:
    """Return each task's mean cost or time, which is NaN where none is known."""
    values = state.slots[field][0]
    is_known = has_result(state.status[0]) & ~np.isnan(values)
    known = is_known.sum(axis=1)
    totals = np.where(is_known, values, 0).sum(axis=1)
    return np.asarray(totals / np.where(known > 0, known, np.nan), np.float32)


def _last_revision(state: State) -> Revision:
    """Return the code that it ended on, so that a change is not blamed on the commit before."""
    if not has_changed_midway(state.header, state.fingerprint):
        return Revision.of(state.header)
    return Revision.from_parts(*state.fingerprint, "Resumed on other code")


def _remarks(state: State) -> list[str]:
    remarks = []
    if has_changed_midway(state.header, state.fingerprint):
        remarks.append(f"It began at {Revision.of(state.header).text}, and so mixes two versions.")
    if len(state.conditions) > 1:
        remarks.append(
            f"Its condition {state.conditions[0]} is shown. NAME#condition picks another."
        )
    return remarks
