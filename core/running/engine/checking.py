"""Test a suite's tasks with doing nothing and with a reference, in place of the agent."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec.structs import replace

from passgrid.core.analysis.reports.check import CheckReport, Soundness, TaskCheck
from passgrid.core.base.errors import PassgridError
from passgrid.core.base.seeds import trial_seed
from passgrid.core.base.text import count
from passgrid.core.input.datasets.choices import with_options_shown
from passgrid.core.input.files.harbor_tasks import has_a_solution
from passgrid.core.input.selection import Selection
from passgrid.core.input.settings.schema import Settings
from passgrid.core.input.tasks import sampled
from passgrid.core.records.events import NO_USAGE, Slot, Task, TrialDetail
from passgrid.core.running.agents.base import build_agent
from passgrid.core.running.context.messages import TrialResult, Verdict
from passgrid.core.running.engine import preflight
from passgrid.core.running.engine.answer_grading import Answer, AnswerGrader, Content
from passgrid.core.running.engine.earlier_campaign import flaky_tasks
from passgrid.core.running.engine.plan import DEFAULT_JOBS, seed_of, suite_for
from passgrid.core.running.engine.soundness import GRADINGS, Evidence
from passgrid.core.running.engine.stand_ins import StandIns, with_the_reference
from passgrid.core.running.graders.references import Reference

_NOTHING, _REFERENCE = range(2)  # These take the place of the condition in an answer's slot.
_SECONDS_BETWEEN_LINES = 10.0
_UNGRADED = "Nothing grades this task, so any answer would pass. Give it an expected answer."


def check_suite(settings: Settings, tell: Callable[[str], None]) -> CheckReport:
    """Check the tasks that a campaign would run. `tell` gets lines of progress."""
    preflight.check_machine(settings)
    preflight.check_sandbox(settings)
    if settings.results:
        raise PassgridError(
            "a suite with --results has its own tasks and verdicts, so there is nothing to check",
            "Name tasks with --tasks, and their grader with --grader or --check.",
        )
    settings = replace(with_the_reference(settings), seed=seed_of(settings))
    suite = suite_for(settings)
    selection = Selection(suite.tasks, settings)
    notes = [*suite.notes, *selection.check_patterns()]
    tasks = _chosen(suite.tasks, selection, settings)
    with AnswerGrader(settings, tasks, wants_references=True, lines=suite.lines) as grader:
        preflight.check_ids_hold_no_key(tasks, grader.secrets)
        stand_ins = StandIns.of(grader.preparation.settings, tasks)
        report = _Checker(grader, tasks, stand_ins, tell).run()
    report = replace(report, warnings=list(dict.fromkeys([*report.warnings, *notes])))
    return grader.secrets.mask_data(report)


def _chosen(tasks: list[Task], selection: Selection, settings: Settings) -> list[Task]:
    """Return the tasks that the settings pick, as a grader meets them in a trial."""
    if settings.flaky_in:
        tasks, _ = flaky_tasks(tasks, settings.flaky_in, settings)
    tasks = selection.of(tasks)
    if settings.sample:
        tasks = sampled(tasks, settings.sample, seed_of(settings))
    return [with_options_shown(task) if task.choices else task for task in tasks]


class _Checker:
    def __init__(
        self,
        grader: AnswerGrader,
        tasks: list[Task],
        stand_ins: StandIns,
        tell: Callable[[str], None],
    ) -> None:
        self._grader = grader
        self._settings = grader.preparation.settings
        self._tasks = tasks
        self._stand_ins = stand_ins
        self._tell = tell
        self._evidence = [Evidence(task.id, self._reference_of(task)) for task in tasks]
        self._began = self._last_told = time.monotonic()
        self._finished_tasks = 0
        self._in_flight = 0
        self._spent = NO_USAGE
        self._dearest = {"cost": 0.0, "tokens": 0.0}
        self._has_an_unpriced_judge = False
        self._why_it_ended = ""

    def run(self) -> CheckReport:
        grader, settings = self._grader, self._settings
        if all(each.reference.refusal == _UNGRADED for each in self._evidence):
            raise PassgridError(
                "nothing grades the tasks, so there is nothing to check",
                "Give --tasks with expected answers or calls, or --grader, --check or --rubric.",
            )
        for agent in filter(None, (self._stand_ins.nothing, self._stand_ins.reference)):
            build_agent(agent, settings, {})  # This refuses one that cannot be started.
        label = (
            "the tasks' own tests" if self._stand_ins.is_harbors else grader.profile.grader_label
        )
        self._tell(f"Checking {count(len(self._tasks), 'task')}: {label}")
        was_interrupted = False
        if settings.dry_run:
            untried = ["Nothing was graded, because of --dry-run."]
            checks = [TaskCheck(task.id, Soundness.PARTIAL, None, untried) for task in self._tasks]
        else:
            series = map(self._answers_for, range(len(self._tasks)))
            try:
                grader.grade(series, self._take, settings.jobs or DEFAULT_JOBS)
            except KeyboardInterrupt:  # What has been paid for is still reported.
                was_interrupted = True
                self._why_it_ended = "It was interrupted."
            checks = [each.conclusion() for each in self._evidence]
        return CheckReport(
            checks,
            label,
            self._stand_ins.label,
            settings.sandbox_spec.kind,
            replace(self._spent, cost=None) if self._has_an_unpriced_judge else self._spent,
            self._warnings(),
            was_interrupted,
        )

    def _reference_of(self, task: Task) -> Reference:
        if self._stand_ins.is_harbors:
            if has_a_solution(Path(task.fields["path"])):
                return Reference("")
            return Reference(doubt="The task has no solution/solve.sh.")
        profile = self._grader.profile
        reference = profile.references[task.id]
        if task.id not in profile.graded:
            refusal = reference.refusal or _UNGRADED
            return Reference(refusal=refusal[0].upper() + refusal[1:])
        if self._stand_ins.reference:
            return Reference("", only_forbids_calls=reference.only_forbids_calls)
        if reference.doubt:
            return replace(reference, doubt=f"{reference.doubt} Give --reference.")
        return reference

    def _answers_for(self, index: int) -> Iterator[Answer]:
        """Yield a task's answers. Doing nothing is first, since the reference may leave traces."""
        reference = self._evidence[index].reference
        if not reference.refusal:
            yield from self._twice(_NOTHING, index, self._stand_ins.nothing or "")
        if reference.answer is not None:
            task_id = self._tasks[index].id
            expected = TrialDetail(task_id, 1, "", answer=reference.answer, steps=reference.steps)
            yield from self._twice(_REFERENCE, index, self._stand_ins.reference or expected)
        self._finished_tasks += 1
        if time.monotonic() - self._last_told >= _SECONDS_BETWEEN_LINES and not self._why_it_ended:
            self._last_told = time.monotonic()
            self._tell(f"Checked {self._finished_tasks:,} of {len(self._tasks):,}")

    def _twice(self, kind: int, index: int, content: Content) -> Iterator[Answer]:
        for attempt in range(GRADINGS):
            self._why_it_ended = self._why_it_ended or self._spent_budget()
            if self._why_it_ended:
                return
            slot = Slot(kind, index, attempt)
            # With one seed for both gradings, an unsteady judge would look steady.
            seed = trial_seed(seed_of(self._settings), index, attempt, len(self._tasks))
            self._in_flight += 1
            yield Answer.made_up(slot, self._tasks[index], seed, content)
            if not self._verdicts_like(slot)[-1].outcome.is_verdict:
                return

    def _verdicts_like(self, slot: Slot) -> list[Verdict]:
        evidence = self._evidence[slot.task]
        return evidence.on_nothing if slot.condition == _NOTHING else evidence.on_reference

    def _take(self, answer: Answer, result: TrialResult) -> None:
        # A reason is masked before it is shortened, since half a secret would not be recognised.
        verdict = dataclasses.replace(
            result.verdict, reason=self._grader.secrets.mask(result.verdict.reason)
        )
        self._verdicts_like(answer.slot).append(verdict)
        usage = result.usage
        self._in_flight -= 1
        self._spent += usage
        self._has_an_unpriced_judge |= bool(usage.tokens) and usage.cost is None
        for name, dearest in self._dearest.items():
            self._dearest[name] = max(dearest, getattr(usage, name) or 0)

    def _spent_budget(self) -> str:
        """Return which budget has no room for another grading, or "" if all have room."""
        settings = self._settings
        if settings.max_time and time.monotonic() - self._began >= settings.max_time:
            return "--max-time is used up."
        for name, cap in (("cost", settings.max_cost), ("tokens", settings.max_tokens)):
            to_come = (self._in_flight + 1) * self._dearest[name]
            if cap and (getattr(self._spent, name) or 0) + to_come > cap:
                return f"Another grading could pass --max-{name}."
        return ""

    def _warnings(self) -> list[str]:
        grader = self._grader
        warnings = [*grader.preparation.caveats, *grader.profile.caveats, *grader.notices]
        why = grader.halt.message if grader.halt else self._why_it_ended
        return [f"The check ended early. {why}", *warnings] if why else warnings
