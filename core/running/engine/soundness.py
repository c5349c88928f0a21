"""Decide whether a task is sound, from its verdicts on doing nothing and on its reference."""

from __future__ import annotations

from dataclasses import dataclass, field

from passgrid.core.analysis.reports.check import Soundness, TaskCheck
from passgrid.core.base.text import head_and_tail, one_line
from passgrid.core.records.events import GRADER_CRASHED, Outcome
from passgrid.core.running.context.messages import Verdict
from passgrid.core.running.graders.references import Reference

GRADINGS = 2  # Doing nothing and the reference are each graded this often.
_MOST_OUTPUT_CHARACTERS = 4000


@dataclass
class Evidence:
    """The evidence on one task grows as its verdicts come in."""

    task_id: str
    reference: Reference
    on_nothing: list[Verdict] = field(default_factory=list)
    on_reference: list[Verdict] = field(default_factory=list)

    def conclusion(self) -> TaskCheck:
        """Return the task's status. It is sound only if every check ran and gave a verdict."""
        problems, errors, gaps = self._problems(), self._errors(), self._gaps()
        if problems:
            status = Soundness.UNSOUND
        elif errors:
            status = Soundness.ERROR
        else:
            status = Soundness.PARTIAL if gaps else Soundness.SOUND
        verdicts = self.on_reference + self.on_nothing
        failure = _first(self.on_reference, Outcome.FAIL) or _first(verdicts, Outcome.ERROR)
        return TaskCheck(
            self.task_id,
            status,
            # An error counts as a problem, so that no script takes its task for a sound one.
            problem=" ".join(problems or errors[:1]) or None,
            unchecked=errors + gaps,
            doing_nothing=[verdict.outcome for verdict in self.on_nothing],
            reference=[verdict.outcome for verdict in self.on_reference],
            only_forbids_calls=self.reference.only_forbids_calls,
            output=head_and_tail(failure.reason, _MOST_OUTPUT_CHARACTERS) if failure else None,
        )

    def _problems(self) -> list[str]:
        if self.reference.refusal:
            return [self.reference.refusal]
        problems = []
        if _first(self.on_nothing, Outcome.PASS):
            if _first(self.on_nothing, Outcome.FAIL):
                problems.append("The grader is unsteady: doing nothing passed, and also failed.")
            elif not self.reference.only_forbids_calls:
                problems.append("Doing nothing passes.")
        if failure := _first(self.on_reference, Outcome.FAIL):
            if _first(self.on_reference, Outcome.PASS):
                opening = "The grader is unsteady: the reference passed, and also failed"
                problems.append(f"{opening}: {_why(failure)}")
            elif not self._is_excused(failure):
                problems.append(f"The reference fails: {_why(failure)}")
        return problems

    def _errors(self) -> list[str]:
        if self.reference.refusal:
            return []
        tried = {"Doing nothing": self.on_nothing}
        if self.reference.answer is not None:
            tried["The reference"] = self.on_reference
        errors = []
        for name, verdicts in tried.items():
            if verdicts and not verdicts[-1].outcome.is_verdict:
                errors.append(f"{name} got no verdict: {_why(verdicts[-1])}")
            elif len(verdicts) < GRADINGS:
                errors.append(f"{name} was not graded {'twice' if verdicts else 'at all'}.")
        return errors

    def _gaps(self) -> list[str]:
        """Return what could not be checked for want of a reference."""
        failure = _first(self.on_reference, Outcome.FAIL)
        is_untried = self.reference.answer is None or (failure and self._is_excused(failure))
        if not is_untried or self.reference.refusal or _first(self.on_reference, Outcome.PASS):
            return []
        gaps = [f"Nothing shows that it can be passed. {self.reference.doubt}"]
        # A crash on an empty answer is a fail, but a grader that never works would give it too.
        if crash := next((each for each in self.on_nothing if each.mode == GRADER_CRASHED), None):
            gaps.append(f"The grader was not seen to work: {_why(crash)}")
        return gaps

    def _is_excused(self, failure: Verdict) -> bool:
        # However good the answer, no trial passes if the expected calls themselves are wrong.
        return bool(self.reference.doubt) and failure.mode != "wrong call"


def _first(verdicts: list[Verdict], outcome: Outcome) -> Verdict | None:
    return next((verdict for verdict in verdicts if verdict.outcome is outcome), None)


def _why(verdict: Verdict) -> str:
    reason = verdict.reason.partition("\n\n")[0] or verdict.mode
    # A tool's error tends to open with its command line, and to end on the cause.
    return one_line(head_and_tail(reason, 300), 400).rstrip(".") + "."
