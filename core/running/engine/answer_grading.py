"""Grade answers outside a campaign. The campaign's agent never runs, and nothing is recorded."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple, Self

from msgspec.structs import replace

from passgrid.core.base.text import was_cut
from passgrid.core.input.settings.schema import AgentSettings, Settings
from passgrid.core.input.tasks import field_keys_of
from passgrid.core.records.events import ENDED_BY_HAND, Slot, Task, TrialDetail
from passgrid.core.running.context.messages import (
    Cause,
    TrialAction,
    TrialRequest,
    TrialResult,
    Verdict,
    no_verdict,
)
from passgrid.core.running.engine.halts import Halt, Halts
from passgrid.core.running.execution.executor import LocalExecutor, MachineExecutor, run_requests
from passgrid.core.running.execution.harness import Harness
from passgrid.core.running.execution.profile import Profile, Workload
from passgrid.core.running.execution.run_trial import CHANGED_PROTECTED_FILE
from passgrid.core.running.graders.base import Grader
from passgrid.core.running.graders.combined import AllOf
from passgrid.core.running.sandbox.preparation import Preparation
from passgrid.core.running.workers.choice import executor_for

WAS_CUT = no_verdict(Cause.GRADER, "the stored answer is cut short, so it cannot be graded again")
# Where a recording does not say, trials that failed in these ways never reached the grader.
_UNGRADED_MODES = (
    "crash",
    "exit code",
    "timeout",
    "step limit",
    "context overflow",
    "reported failure",
    "cut off",
    "refused",
    "gave up",
    "asked for input",
    "assertion",
    CHANGED_PROTECTED_FILE,
    ENDED_BY_HAND,
)

Content = str | TrialDetail | AgentSettings


class Answer(NamedTuple):
    """An answer to grade is a text, a trial with its steps and diff, or the work of a stand-in."""

    slot: Slot  # The slot tells the answers apart, and gives the grader the attempt's number.
    task: Task
    content: Content
    seed: int = 0
    retry: int = 0  # A judge gets another seed for each retry.
    needs_set_up: bool = False  # No trial gave this answer, so none has run the set-up for it.

    @classmethod
    def made_up(cls, slot: Slot, task: Task, seed: int, content: Content = "") -> Answer:
        """Return an answer that tests the task itself. By default, it is that of doing nothing."""
        return cls(slot, task, content, seed, needs_set_up=True)


def is_for_a_grader(detail: TrialDetail, mode: str) -> bool:
    """Return whether a trial with a verdict reached a grader, or would have reached one."""
    if detail.was_graded is None:
        return mode not in _UNGRADED_MODES
    return detail.was_graded or not mode  # Only a pass has no mode.


class AnswerGrader:
    """An answer grader runs the settings' grader on one list of answers. Use it in a `with` block.

    A grader that looks at files gets the settings' sandbox, template and set-up for each answer.
    """

    def __init__(
        self,
        settings: Settings,
        tasks: Sequence[Task],
        grader: Grader | None = None,
        *,
        wants_references: bool = False,
        lines: dict[str, int] | None = None,
    ) -> None:
        """A given `grader` replaces the one that the settings name. `Workload` has the rest."""
        self.halt: Halt | None = None  # This says why the grading ended early, if it did.
        self.notices: dict[str, None] = {}  # The keys are in order, and each is there once.
        self._tasks = list(tasks)
        self._workload = Workload(self._tasks, lines=lines, wants_references=wants_references)
        # These settings serve the campaign's own agent.
        settings = replace(
            settings, capture=None, dask=None, tape=False, reflect=False, regrade=False
        )
        self.preparation = Preparation.of(settings, tasks)
        self._settings = settings = self.preparation.settings
        self._executor: MachineExecutor
        if grader:
            only_it = AllOf(settings, grader, calls=None, checks=None, judge=None)
            self._executor = LocalExecutor(Harness(settings, set(), {}, only_it))
        else:
            self._executor = executor_for(
                settings, field_keys_of(self._tasks), {}, in_child_process=True, conditions=[]
            )
        self.secrets = self._executor.results.secrets

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._executor.dismiss()
        self.preparation.close()

    @cached_property
    def profile(self) -> Profile:
        """Load the grader and describe it. Raises `PassgridError` if it cannot grade the tasks."""
        return self._executor.check(self._workload)

    def verdicts(self, answers: Iterable[Answer], at_once: int) -> dict[Slot, Verdict]:
        """Return the verdict on each answer that was graded, in the order in which they came."""
        verdicts = {}

        def keep(answer: Answer, result: TrialResult) -> None:
            verdicts[answer.slot] = result.verdict

        self.grade(([answer] for answer in answers), keep, at_once)
        return verdicts

    def grade(
        self,
        series: Iterable[Iterable[Answer]],
        on_result: Callable[[Answer, TrialResult], None],
        at_once: int,
        halts_if_broken: bool = False,
    ) -> None:
        """Hand over each result as it comes. Answers are read only as fast as they are graded.

        Those of one series are graded one after another.

        A streak of errors or a refused key ends the grading early, and sets `halt`. With
        `halts_if_broken`, so does a grader that crashes in the same way on every answer.
        """
        halts = Halts(len(self._tasks), has_verdicts=not halts_if_broken)
        being_graded: dict[int, Answer] = {}  # The keys are the ids of the requests.

        def requests(answers: Iterable[Answer]) -> Iterator[TrialRequest]:
            for answer in answers:
                if isinstance(answer.content, TrialDetail) and was_cut(answer.content.answer or ""):
                    on_result(answer, TrialResult(WAS_CUT))
                    continue
                request = self._request_for(answer)
                being_graded[id(request)] = answer
                halts.started(answer.slot)
                yield request
                if self.halt:
                    return

        def conclude(request: TrialRequest, result: TrialResult) -> None:
            answer = being_graded.pop(id(request))
            verdict = halts.corrected(result.verdict)
            result = replace(result, verdict=verdict)
            halt = Halt(verdict.halt) if verdict.halt else halts.finished(answer.slot, result)
            self.halt = self.halt or halt
            on_result(answer, result)

        waiting = map(requests, takewhile(lambda _: not self.halt, series))
        run_requests(self._executor, waiting, conclude, self.notices.setdefault, at_once)
        self.halt = self.halt or halts.at_the_end()

    def _request_for(self, answer: Answer) -> TrialRequest:
        conditions = list(self._settings.agents())
        attempt = answer.slot.attempt + 1
        stored = answer.content
        if isinstance(stored, AgentSettings):
            return TrialRequest(answer.task, attempt, conditions[0], answer.seed, stand_in=stored)
        if isinstance(stored, str):
            stored = TrialDetail(answer.task.id, attempt, conditions[0], answer=stored)
        # Each condition has a prompt of its own. An import's conditions are in no settings.
        condition = stored.condition if stored.condition in conditions else conditions[0]
        return TrialRequest(
            answer.task,
            attempt,
            condition,
            answer.seed,
            answer.retry,
            action=TrialAction.GRADE,
            stored=replace(stored, tape=None),
            needs_set_up=answer.needs_set_up,
        )
