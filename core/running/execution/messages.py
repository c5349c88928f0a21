"""What passes between the coordinator and a runner."""

from __future__ import annotations

import msgspec

from passgrid.core.input.settings.schema import Settings
from passgrid.core.running.trial.log import Verdict
from passgrid.core.vocabulary.events import NO_USAGE, Task, TrialDetail, Usage


class TrialRequest(msgspec.Struct):
    campaign: str  # A runner serves one campaign only.
    settings: Settings
    field_keys: set[str]
    task: Task
    attempt: int
    condition: str
    seed: int
    retry: int
    answer: str | None  # Set when only the grading is to be repeated.


class TrialUpdate(msgspec.Struct):
    """One call of the runner's `Reporter`, with the trial as it then stood."""

    kind: str  # "verdict", "regrading", "notice", "end", or the kind of a second look.
    verdict: Verdict | None = None
    text: str = ""
    detail: TrialDetail | None = None
    duration: float | None = None
    usage: Usage = NO_USAGE
    grading: Usage = NO_USAGE
    retry: int = 0
    spent: bool = False  # The runner is leaving, to take a thread that passed its deadline along.
