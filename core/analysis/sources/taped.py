"""Find a trial that has a tape, and estimate what running branches of it would take."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec

from passgrid.core.analysis.recording.reader import Recording
from passgrid.core.analysis.reports.trial import slot_named
from passgrid.core.analysis.sources.opening import open_source
from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import count
from passgrid.core.base.units import money
from passgrid.core.input.prices import priced_trial
from passgrid.core.input.settings.schema import Price
from passgrid.core.records.events import NO_USAGE, Branches, Slot, Step, Tape, TrialDetail, Usage
from passgrid.core.records.state import FAIL, NAMES, PASS, State

USUAL_BRANCHES = 40
_CAVEATS = {
    "temperature 0": "It asks for temperature 0, so its branches may all be alike.",
    "provider state": (
        "Its requests point at state that the provider holds, so a branch may fail once it is live."
    ),
}
_SIDE_EFFECTS = "Tools really run again, so any effect outside the scratch folder is repeated."


@dataclass(frozen=True)
class TapedTrial:
    path: Path
    state: State
    slot: Slot
    detail: TrialDetail
    tape: Tape

    @classmethod
    def of(cls, recording: Recording, slot: Slot) -> TapedTrial:
        state = recording.state
        detail = recording.detail(slot)
        if recording.own_path is None or detail is None or detail.tape is None:
            how = "`passgrid run --tape`, and --model or --capture proxy"
            if state.header.simulated:
                how = "`passgrid demo --tape`"
            raise PassgridError(f"{state.label(slot)} has no tape", f"Record one with {how}.")
        if not detail.tape.calls:
            remedy = "Have the agent use $OPENAI_BASE_URL or $ANTHROPIC_BASE_URL."
            raise PassgridError(f"the tape of {state.label(slot)} has no model call", remedy)
        if any(call.step >= len(detail.steps) for call in detail.tape.calls):
            cause = f"{state.label(slot)} has more steps than are kept"
            raise PassgridError(cause, "Choose a shorter trial.")
        return cls(recording.own_path, state, slot, detail, detail.tape)

    @property
    def label(self) -> str:
        return self.state.label(self.slot)

    @property
    def calls(self) -> int:
        return len(self.tape.calls)

    def check_failed(self) -> None:
        """Refuse a trial that was not graded as a fail, since the same grader judges branches."""
        status = self.state.review(self.slot).graded or self.state.status_of(self.slot)
        if status != FAIL:
            cause = f"{self.label} was not graded as a fail ({NAMES[status]})"
            raise PassgridError(cause, "Choose a trial that failed.")

    @cached_property
    def other_trials(self) -> tuple[int, int]:
        """Return the passes and fails of the task's other trials. Each is a branch at k = 0."""
        row = self.state.as_graded().status[self.slot.condition, self.slot.task]
        return int((row == PASS).sum()), max(int((row == FAIL).sum()) - 1, 0)

    @property
    def known_branches(self) -> list[Branches]:
        """Return what the campaign shows already: the task's trials, and this one played whole."""
        passes, fails = self.other_trials
        return [Branches(0, passes + fails, passes), Branches(self.calls, 1, 0)]

    def usage_after(self, k: int) -> Usage:
        """Estimate a branch at k by what the trial's own calls used from there on."""
        return self.priced([self.detail.steps[call.step] for call in self.tape.calls[k:]])

    def priced(self, steps: list[Step]) -> Usage:
        settings = self.state.settings
        prices = msgspec.convert(settings.get("prices", {}), dict[str, Price])
        total = sum((step.usage for step in steps), NO_USAGE)
        return priced_trial(total, steps, prices, settings.get("agent", {}).get("model"))

    def warnings(self, most_branches: int) -> list[str]:
        """Return what the user should know before anything is spent."""
        whole = self.usage_after(0)
        cost = "Its model calls reported no usage, so the cost is unknown."
        if whole.tokens or whole.cost is not None:
            typical = _usage_in_words(self.usage_after(self.calls // 2), most_branches)
            dearest = _usage_in_words(whole, most_branches)
            cost = f"Together they cost about {typical}, or {dearest} if the step is an early one."
        caveats = {caveat: None for call in self.tape.calls for caveat in call.caveats}
        return [
            f"Up to {count(most_branches, 'branch', 'branches')}, budgets allowing. {cost}",
            _SIDE_EFFECTS,
            *[_CAVEATS[caveat] for caveat in caveats],
        ]


def taped_trial(path: Path, task_id: str, attempt: int, condition: str | None) -> TapedTrial:
    with open_source(path) as recording:
        recording.check_is_a_campaign()
        recording.catch_up()
        return TapedTrial.of(recording, slot_named(recording, task_id, attempt, condition))


def _usage_in_words(usage: Usage, times: int) -> str:
    parts = []
    if usage.cost is not None:
        parts.append(money(times * usage.cost))
    if usage.tokens is not None:
        parts.append(count(times * usage.tokens, "token"))
    return " and ".join(parts) or "nothing"
