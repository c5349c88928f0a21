"""Run a grader or a judge on what a recording holds, for the probes of `explain`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from msgspec.structs import replace

from passgrid.core.analysis.diagnosis.mast import INSTRUCTIONS, MODES, SCHEMA, record_of
from passgrid.core.analysis.diagnosis.measures.base import ProbeResults
from passgrid.core.analysis.diagnosis.trials import Trials
from passgrid.core.base.errors import NoVerdict, PassgridError
from passgrid.core.base.text import count, name_key, one_line
from passgrid.core.input.identity import current_settings, in_its_sandbox
from passgrid.core.input.settings.schema import Settings
from passgrid.core.records.answers import json_in
from passgrid.core.records.events import Outcome, Slot, Task, TrialDetail
from passgrid.core.records.state import FAIL, PASS
from passgrid.core.running.context.messages import Verdict
from passgrid.core.running.engine.answer_grading import Answer, AnswerGrader, is_for_a_grader
from passgrid.core.running.graders.base import Grader
from passgrid.core.running.graders.judge import Judge
from passgrid.core.running.sandbox.sandbox import Sandbox

_JUDGED_AT_ONCE = 4
_CONDITION = 0  # Only the first condition is probed.
_LEAVE_THEM_OUT = "Leave out --regrade and --probe-empty."


class Prober:
    """A prober collects its results in `probes`. The recording stays as it is."""

    def __init__(self, trials: Trials, tell: Callable[[str], None]) -> None:
        self.probes = ProbeResults()
        self._trials = trials
        self._state = trials.state
        self._tell = tell

    def regrade(self) -> None:
        """Grade each stored answer a second time."""
        passing = list(self._trials.slots(PASS, _CONDITION))
        failing = list(self._trials.slots(FAIL, _CONDITION))
        with self._recorded_grader() as grader:
            answers = self._stored_answers(passing + failing, _graded_tasks(grader))
            self._tell(f"Grading the answers again: {grader.profile.grader_label}")
            outcomes = self._outcomes(grader, answers)
        of_passes = [outcomes[slot] for slot in passing if slot in outcomes]
        if grader.profile.needs_workspace and of_passes and Outcome.PASS not in of_passes:
            self._note(
                "No pass passed again, so the grader needs what the trials left behind, and the "
                "second grading is left out. `passgrid run --regrade` grades twice on the spot."
            )
        else:
            self.probes.regraded = outcomes

    def try_empty_answers(self) -> None:
        """Grade an empty answer to each task that doing nothing should fail."""
        with self._recorded_grader(wants_references=True) as grader:
            graded, references = _graded_tasks(grader), grader.profile.references
            slots = (Slot(_CONDITION, index, 0) for index in range(len(self._state.tasks)))
            answers = [
                Answer.made_up(slot, task, self._state.trial(slot).seed or 0)
                for slot, task in zip(slots, self._state.tasks, strict=True)
                if task.id in graded and not references[task.id].only_forbids_calls
            ]
            label = grader.profile.grader_label
            self._tell(f"Grading {count(len(answers), 'empty answer')}: {label}")
            outcomes = self._outcomes(grader, answers)
        self.probes.empty = {slot.task: outcomes[slot] for slot in sorted(outcomes)}

    def label_by_mast(self, settings: Settings, most: int) -> None:
        """Have the judge name the MAST modes of up to `most` failures."""
        labeller = _MastLabeller(settings)
        # The failures go round by round, so that a cut at `most` spreads over the tasks.
        slots = sorted(self._trials.slots(FAIL, _CONDITION), key=lambda slot: slot.attempt)[:most]
        records = (self._answer(slot, self._record_of(slot)) for slot in slots)
        self._tell(f"Asking {labeller.label} about {count(len(slots), 'failure')}")
        with AnswerGrader(replace(settings, retries=0), self._state.tasks, labeller) as grader:
            verdicts = grader.verdicts(records, _JUDGED_AT_ONCE)
        self._note(*grader.notices)
        labels = {
            slot: verdict.reason.splitlines()
            for slot, verdict in verdicts.items()
            if verdict.outcome is not Outcome.ERROR
        }
        self.probes.judged = labels
        self.probes.judge = settings.judge.model or ""
        if errors := _errors_among(verdicts.values()):
            why = grader.secrets.mask(errors[0].reason)
            self._note(f"The judge left {len(slots) - len(labels):,} unlabelled: {why}")

    def _recorded_grader(self, wants_references: bool = False) -> AnswerGrader:
        state = self._state
        if not state.origin.has_own_trials:
            cause = "these results were graded by another tool, so there is no grader to run"
            raise PassgridError(cause, _LEAVE_THEM_OUT)
        settings = replace(current_settings(dict(state.settings), {}), retries=0)
        if not Path(settings.folder).is_dir():
            settings = replace(settings, folder=".")
        settings = in_its_sandbox(settings, state)
        return AnswerGrader(settings, state.tasks, wants_references=wants_references)

    def _stored_answers(self, slots: list[Slot], graded: set[str]) -> Iterator[Answer]:
        for slot in slots:
            detail = self._trials.detail(slot)
            if detail is None or detail.answer is None:
                continue
            has_a_grader = self._state.tasks[slot.task].id in graded
            if has_a_grader and is_for_a_grader(detail, self._state.note(slot).mode):
                yield self._answer(slot, detail)

    def _record_of(self, slot: Slot) -> str:
        detail = self._trials.detail(slot) or TrialDetail(*self._state.names(slot))
        return record_of(self._state.tasks[slot.task], detail, self._state.note(slot).reason)

    def _answer(self, slot: Slot, content: str | TrialDetail) -> Answer:
        # With the seed of the first grading, an unsteady judge would look steady.
        seed = self._state.trial(slot).seed or 0
        return Answer(slot, self._state.tasks[slot.task], content, seed, retry=1)

    def _outcomes(self, grader: AnswerGrader, answers: Iterable[Answer]) -> dict[Slot, Outcome]:
        verdicts = grader.verdicts(answers, self._state.header.jobs)
        self._note(*grader.notices)
        if errors := _errors_among(verdicts.values()):
            why = one_line(grader.secrets.mask(errors[0].reason).partition("\n")[0])
            self._note(f"The grader gave no verdict {count(len(errors), 'time')}: {why}")
        if grader.halt:
            self._note("The errors ended the grading, so any further answers are left out.")
        return {slot: verdict.outcome for slot, verdict in verdicts.items()}

    def _note(self, *texts: str) -> None:
        self.probes.notes += [text for text in texts if text not in self.probes.notes]


class _MastLabeller(Grader):
    """The labeller takes a failure's record as its answer, and lists the modes as its reason."""

    def __init__(self, settings: Settings) -> None:
        self._judge = Judge(settings)
        self.label = self._judge.label

    async def grade(self, answer: str, task: Task, sandbox: Sandbox) -> Verdict:
        reply = await self._judge.ask(INSTRUCTIONS, answer, SCHEMA, sandbox)
        ruling = next((value for value in json_in(reply) if isinstance(value, dict)), {})
        names = ruling.get("modes")
        if not isinstance(names, list):
            raise NoVerdict(f"it gave no list of modes: {one_line(reply, 100)}")
        keys = {name_key(str(name)) for name in names}
        modes = [mode for mode in MODES if name_key(mode) in keys]
        return Verdict(Outcome.FAIL, reason="\n".join(modes))


def _graded_tasks(grader: AnswerGrader) -> set[str]:
    if not grader.profile.graded:
        cause = "the agent gave its own verdicts, so there is no grader to run"
        raise PassgridError(cause, _LEAVE_THEM_OUT)
    return grader.profile.graded


def _errors_among(verdicts: Iterable[Verdict]) -> list[Verdict]:
    return [verdict for verdict in verdicts if verdict.outcome is Outcome.ERROR]
