"""The trials in flight, and word of what the slow ones are doing."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection
from dataclasses import dataclass

import anyio

from passgrid.core.running.runner.journal import Journal
from passgrid.core.running.trial.log import TrialLog, Verdict
from passgrid.core.vocabulary.events import Slot

_MOST_LOOKS_A_TICK = 100


@dataclass(eq=False)
class RunningTrial:
    slot: Slot
    scope: anyio.CancelScope
    log: TrialLog
    since: float
    verdict_if_cancelled: Verdict | None = None
    news: str = ""
    news_due: float = 0.0


class ProgressPoller:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._turns: deque[RunningTrial] = deque()

    def gather(self, workers: Collection[RunningTrial], now: float) -> None:
        """Many trials take turns, and one is recorded less often the longer it takes."""
        self._turns = self._turns or deque(workers)
        for _ in range(min(len(self._turns), _MOST_LOOKS_A_TICK)):
            worker = self._turns.popleft()
            running = self._journal.state.running.get(worker.slot)
            if running and worker.log.poll:
                worker.log.poll()
            age = now - worker.since
            if not running or age < 1 or now < worker.news_due:
                continue
            if (news := worker.log.latest()) != worker.news:
                worker.news, worker.news_due = news, now + max(1.0, age / 50)
                self._journal.progress(worker.log, news)
