"""A campaign's diagnosis, kept up to date task by task, in slices of time if need be."""

from __future__ import annotations

import gc
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from passgrid.core.reading.diagnosis.facts import Facts
from passgrid.core.reading.diagnosis.study import Study, study
from passgrid.core.reading.diagnosis.suspects import Evidence, Ranker, Suspect
from passgrid.core.reading.diagnosis.trials import Trials
from passgrid.core.vocabulary.events import Slot
from passgrid.core.vocabulary.state import FAIL, PASS, State


@dataclass(frozen=True)
class Diagnosis:
    """Every study, by condition and task."""

    trials: Trials
    studies: dict[tuple[int, int], Study]

    @property
    def state(self) -> State:
        return self.trials.state

    def of(self, condition: int) -> dict[int, Study]:
        return {task: found for (c, task), found in self.studies.items() if c == condition}

    def suspects(self, facts: Facts) -> list[Suspect]:
        references = self.studies[facts.slot[:2]].references
        return self._ranker.rank(facts.deviations, references, facts.places)

    def suspects_at(self, slot: Slot) -> list[Suspect]:
        found = self.studies.get(slot[:2], Study())
        return next((self.suspects(facts) for facts in found.trials if facts.slot == slot), [])

    @cached_property
    def _ranker(self) -> Ranker:
        evidence = Evidence()
        for found in self.studies.values():
            evidence.add(found.evidence)
        return Ranker(evidence)


class Diagnoser:
    def __init__(self, trials: Trials) -> None:
        self.trials = trials
        self._studies: dict[tuple[int, int], tuple[object, Study]] = {}
        self._pass: Iterator[None] | None = None
        self._pass_over: State | None = None

    def whole(self) -> Diagnosis:
        # Steps hold no cycles, and looking for some in all that is kept would take half the time.
        collecting = gc.isenabled()
        gc.disable()
        try:
            for _ in self._go_over_all():
                pass
        finally:
            if collecting:
                gc.enable()
        return self._so_far()

    def work(self, seconds: float) -> Diagnosis | None:
        """Carry on for about that long. None until a pass over every task has ended."""
        if self._pass is None or self._pass_over is not self.trials.state:
            self._pass, self._pass_over = self._go_over_all(), self.trials.state
        deadline = time.monotonic() + seconds
        for _ in self._pass:
            if time.monotonic() > deadline:
                return None
        self._pass = None
        return self._so_far()

    def suspects(self, slot: Slot, seconds: float) -> list[Suspect]:
        """Weighed by as much of the campaign as can be read in that time."""
        self.work(seconds)
        for _ in self._renew(slot.condition, slot.task):
            pass
        return self._so_far().suspects_at(slot)

    def _so_far(self) -> Diagnosis:
        studies = sorted(self._studies.items())
        return Diagnosis(self.trials, {key: found for key, (_, found) in studies if found.trials})

    def _go_over_all(self) -> Iterator[None]:
        for condition, task in np.ndindex(self.trials.state.status.shape[:2]):
            yield from self._renew(condition, task)
            yield

    def _renew(self, condition: int, task: int) -> Iterator[None]:
        state = self.trials.state
        status = state.status[:, task]
        judged = (status == PASS) | (status == FAIL)
        if (status[condition] == PASS).any():
            judged[np.arange(len(status)) != condition] = False
        details = state.slots["detail"][:, task][judged].tobytes()
        stamp = details, status[judged].tobytes(), len(state.probes)
        if self._studies.get((condition, task), (None,))[0] != stamp:
            yield from study(self.trials, condition, task, found := Study())
            self._studies[condition, task] = stamp, found
