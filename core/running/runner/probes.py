"""Running a recording's grader, or a judge, on what it stored. Only ever done when asked."""

from __future__ import annotations

import contextlib
from collections.abc import Awaitable, Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

import anyio
from msgspec.structs import replace

from passgrid.core.base.errors import NoVerdict, PassgridError
from passgrid.core.base.text import count, name_key, one_line
from passgrid.core.input.recorded_settings import current_settings
from passgrid.core.input.settings.schema import Settings
from passgrid.core.reading.diagnosis import mast
from passgrid.core.reading.diagnosis.measures.base import Checks
from passgrid.core.reading.diagnosis.trials import Trials
from passgrid.core.running.execution.local import LocalExecutor
from passgrid.core.running.graders import build_grader
from passgrid.core.running.sandbox import Sandbox, SandboxOwner
from passgrid.core.running.trial.log import PASSED, Reporter, TrialLog, Verdict
from passgrid.core.running.trial.user_code import restoring_prints
from passgrid.core.vocabulary.events import Outcome, Slot, TrialDetail
from passgrid.core.vocabulary.state import FAIL, PASS
from passgrid.core.vocabulary.values import json_in

Item = TypeVar("Item")
_UNGRADED = ("crash", "exit code", "timeout", "step limit", "context overflow", "reported failure")
_JUDGED_AT_ONCE = 4


class Prober:
    """Its results go into `checks`. The recording stays as it is."""

    def __init__(self, trials: Trials, tell: Callable[[str], None]) -> None:
        self.checks = Checks()
        self._trials, self._state, self._tell = trials, trials.state, tell
        self._report = Reporter(lambda verdict: None, lambda verdict: None, self._note)

    def regrade(self) -> None:
        executor, verdicts = self._executor(), dict[Slot, Verdict]()
        passing = list(self._trials.slots(PASS, 0))
        failing = [
            s for s in self._trials.slots(FAIL, 0) if self._state.note(s).mode not in _UNGRADED
        ]

        async def grade(slot: Slot) -> None:
            detail = self._trials.detail(slot)
            if detail and detail.answer is not None and detail.task in executor.graded:
                verdicts[slot] = await executor.grade_again(
                    self._log(slot, detail.answer), self._report
                )

        self._tell(f"Grading the answers again: {executor.grader.label}")
        self._grade_all(executor, grade, passing + failing, verdicts.values())
        again = [verdicts[slot].outcome for slot in passing if slot in verdicts]
        if executor.grader.needs_surroundings and again and Outcome.PASS not in again:
            self._note(
                "No pass passed again, so the grader needs what the trials left behind, and the "
                "second grading is left out. `passgrid run --regrade` grades twice on the spot."
            )
        else:
            self.checks.regraded = {slot: verdict.outcome for slot, verdict in verdicts.items()}

    def try_empty_answers(self) -> None:
        executor, verdicts = self._executor(), dict[int, Verdict]()
        tasks = [n for n, task in enumerate(self._state.tasks) if task.id in executor.graded]

        async def grade(task: int) -> None:
            verdicts[task] = await executor.grade_again(
                self._log(Slot(0, task, 0), ""), self._report
            )

        self._tell(f"Grading {count(len(tasks), 'empty answer')}: {executor.grader.label}")
        self._grade_all(executor, grade, tasks, verdicts.values())
        self.checks.empty = {task: verdicts[task].outcome for task in sorted(verdicts)}

    def label_by_mast(self, settings: Settings, most: int) -> None:
        from passgrid.core.running.graders.judge import Judge

        judge, owner = Judge(settings), SandboxOwner(settings, [])
        # Round by round, so that a cut at `most` spreads over the tasks.
        slots = sorted(self._trials.slots(FAIL, 0), key=lambda slot: slot.attempt)[:most]
        judged, problems, halted = dict[Slot, list[str]](), list[str](), False

        async def label(slot: Slot) -> None:
            nonlocal halted
            detail = self._trials.detail(slot) or TrialDetail(*self._state.names(slot))
            record = mast.record_of(
                self._state.tasks[slot.task], detail, self._state.note(slot).reason
            )
            sandbox = Sandbox(owner, self._log(slot, None), {}, self._report)
            try:
                if not halted:
                    judged[slot] = _mast_modes(
                        await judge.ask(mast.INSTRUCTIONS, record, mast.SCHEMA, sandbox)
                    )
            except NoVerdict as error:
                problems.append(owner.secrets.mask(str(error)))
                hopeless = getattr(error, "verdict", PASSED).halt
                halted = bool(hopeless) or (len(problems) >= 2 * _JUDGED_AT_ONCE and not judged)

        async def run() -> None:
            try:
                await _each(label, slots, _JUDGED_AT_ONCE)
            finally:
                await owner.close()

        self._tell(f"Asking {judge.label} about {count(len(slots), 'failure')}")
        anyio.run(run)
        self.checks.judged, self.checks.judge = judged, settings.judge.model or ""
        if problems:
            self._note(f"The judge left {len(slots) - len(judged):,} unlabelled: {problems[0]}")

    def _note(self, text: str) -> None:
        self.checks.notes += [text] * (text not in self.checks.notes)

    def _executor(self) -> LocalExecutor:
        state = self._state
        if not state.origin.has_own_trials:
            raise PassgridError(
                "these results were graded by another tool, so there is no grader to run",
                "Leave out --regrade and --probe-empty.",
            )
        settings = replace(current_settings(dict(state.settings), {}), capture=None)
        if not Path(settings.folder).is_dir():
            settings = replace(settings, folder=".")
        executor = LocalExecutor(settings, state.tasks, {}, build_grader(settings, state.tasks, {}))
        executor.check(state.tasks)
        if not executor.graded:
            raise PassgridError(
                "the agent gave its own verdicts, so there is no grader to run",
                "Leave out --regrade and --probe-empty.",
            )
        return executor

    def _log(self, slot: Slot, answer: str | None) -> TrialLog:
        _, attempt, condition = self._state.names(slot)
        task, seed = self._state.tasks[slot.task], self._state.seed_of(slot) or 0
        # Marked as a retry, so that a judge is not given the seed that it had the first time.
        return TrialLog(task, attempt, condition, seed, retry=1, answer=answer)

    def _grade_all(
        self,
        executor: LocalExecutor,
        grade: Callable[[Item], Awaitable[None]],
        items: list[Item],
        verdicts: Iterable[Verdict],
    ) -> None:
        async def run() -> None:
            async with executor.running():
                await _each(grade, items, self._state.header.jobs)

        with contextlib.chdir(executor.settings.folder), restoring_prints():
            anyio.run(run)
        if errors := [each.reason for each in verdicts if each.outcome is Outcome.ERROR]:
            why = one_line(executor.owner.secrets.mask(errors[0]).partition("\n")[0])
            self._note(f"The grader gave no verdict {count(len(errors), 'time')}: {why}")


async def _each(work: Callable[[Item], Awaitable[None]], items: list[Item], at_once: int) -> None:
    async def worker(queue: Iterator[Item]) -> None:
        for item in queue:
            await work(item)

    async with anyio.create_task_group() as group:
        for queue in [iter(items)] * min(at_once, len(items)):
            group.start_soon(worker, queue)


def _mast_modes(reply: str) -> list[str]:
    named = next((found.get("modes") for found in json_in(reply) if isinstance(found, dict)), None)
    if not isinstance(named, list):
        raise NoVerdict(f"it gave no list of modes: {one_line(reply, 100)}")
    keys = {name_key(str(name)) for name in named}
    return [mode for mode in mast.MODES if name_key(mode) in keys]
