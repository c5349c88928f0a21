"""Combine graders: all that apply to a task must pass, and its checks count by weight."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import msgspec

from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import one_line
from passgrid.core.input import placeholders
from passgrid.core.input.settings.schema import Check, Settings
from passgrid.core.input.tasks import field_of, field_text
from passgrid.core.records.events import Outcome, Task
from passgrid.core.records.values import as_text
from passgrid.core.running.context.messages import PASSED, Verdict, failed
from passgrid.core.running.graders.base import Grader
from passgrid.core.running.graders.matching import MATCHERS, MatchGrader
from passgrid.core.running.sandbox.sandbox import Sandbox


class AllOf(Grader):
    sees_thinking = True  # Each grader decides for itself.

    def __init__(
        self,
        settings: Settings,
        main: Grader,
        calls: Grader | None,
        checks: WeightedGrader | None,
        judge: Grader | None,
    ) -> None:
        """Combine graders. `main` is the named or default grader, and `judge` is for rubrics."""
        self._is_main_named = bool(settings.grader or settings.check or settings.rubric)
        self._has_a_played_user = bool(settings.user.model)
        self._main = main
        self._calls = calls
        self._checks = checks
        self._judge = judge
        self._graders_of: dict[str, list[Grader]] = {}  # The key is the task's id.
        graders = [each for each in (calls, None if settings.checks else main, checks) if each]
        self.label = ", then ".join(grader.label for grader in graders)
        self.may_hang = judge is not None or any(grader.may_hang for grader in graders)
        self.needs_workspace = any(grader.needs_workspace for grader in graders)
        self.scripts = [script for grader in graders for script in grader.scripts]
        self.commands = [command for grader in graders for command in grader.commands]
        self.code_digests = [digest for grader in graders for digest in grader.code_digests]
        self.caveats: list[str] = []

    def applies_to(self, task: Task) -> bool:
        graders = self._graders_of[task.id] = self._graders_for(task)
        for grader in graders:
            self.caveats += [caveat for caveat in grader.caveats if caveat not in self.caveats]
        return bool(graders)

    def label_for(self, task: Task) -> str:
        return ", then ".join(grader.label for grader in self._graders_of[task.id])

    def parts_for(self, task: Task) -> list[tuple[Grader, Task]]:
        return [part for grader in self._graders_of[task.id] for part in grader.parts_for(task)]

    def check_rubric(self, task: Task) -> None:
        """Refuse a rubric that nothing applies. A grader that the user named may read it."""
        if self._is_main_named or not field_of(task, "rubric"):
            return
        if _has_unread_rubric(task, self._graders_for(task)):
            raise PassgridError(
                f"the task '{one_line(task.id)}' has a rubric, and there is no judge to apply it",
                "Give --judge-model, or name another grader with --grader or --check.",
            )

    async def grade(self, answer: str, task: Task, sandbox: Sandbox) -> Verdict:
        whole = PASSED
        for grader in self._graders_of.get(task.id) or self._graders_for(task):
            verdict = await self._verdict_of(grader, answer, task, sandbox)
            if verdict.outcome is not Outcome.PASS:
                return verdict
            whole = replace(verdict, doubt=verdict.doubt or whole.doubt)
        return whole

    def _graders_for(self, task: Task) -> list[Grader]:
        """Return the task's graders, cheapest first, since the first fail settles it."""
        graders: list[Grader] = []
        if self._calls and self._calls.applies_to(task):
            graders.append(self._calls)
        checks = self._checks if self._checks and self._checks.applies_to(task) else None
        # A task's checks may use its expected answer, which then need not be matched as well.
        is_left_to_checks = checks is not None and (
            self._main.lacks_a_basis_in(task)
            or (not self._is_main_named and checks.reads_expected_of(task))
        )
        if not is_left_to_checks and self._main.applies_to(task):
            graders.append(self._main)
        if checks:
            graders.append(checks)
        if self._judge and _has_unread_rubric(task, graders):
            graders.append(self._judge)
        return graders

    async def _verdict_of(
        self, grader: Grader, answer: str, task: Task, sandbox: Sandbox
    ) -> Verdict:
        verdict = await grader.verdict_on(answer, task, sandbox)
        is_played = self._has_a_played_user and field_of(task, "user")
        if verdict.outcome is Outcome.FAIL and is_played and isinstance(grader, MatchGrader):
            # A played user may thank the agent, and then the last reply is only a goodbye.
            for message in sandbox.log.messages:
                if message["role"] == "assistant":
                    earlier = await grader.verdict_on(message["content"], task, sandbox)
                    if earlier.outcome is Outcome.PASS:
                        return earlier
        return verdict


def _has_unread_rubric(task: Task, graders: list[Grader]) -> bool:
    return bool(field_of(task, "rubric")) and not any(grader.reads_rubric for grader in graders)


class _Part(NamedTuple):
    check: Check
    grader: Grader


class WeightedGrader(Grader):
    """This grader scores an answer by the campaign's weighted checks and the task's own."""

    sees_thinking = True  # Each check decides for itself.

    def __init__(self, settings: Settings, build: Callable[[Check], Grader]) -> None:
        self._build = build
        self._pass_score = settings.pass_score
        self._shared = [_Part(check, build(check)) for check in settings.checks]
        self._built: dict[str, Grader] = {}
        self._own: dict[str, list[_Part]] = {}
        graders = [part.grader for part in self._shared]
        self.label = ", ".join(grader.label for grader in graders) or "each task's checks"
        self.reads_rubric = any(grader.reads_rubric for grader in graders)
        self.needs_workspace = any(grader.needs_workspace for grader in graders)
        self.caveats: list[str] = []
        self.scripts = [script for grader in graders for script in grader.scripts]
        self.commands = [command for grader in graders for command in grader.commands]
        self.code_digests = [digest for grader in graders for digest in grader.code_digests]

    def applies_to(self, task: Task) -> bool:
        self._own[task.id] = [_Part(check, self._grader_for(check)) for check in _own_checks(task)]
        parts = self._shared + self._own[task.id]
        for check, grader in parts:
            grader.applies_to(_as_seen_by(check, task))
            self.caveats += [caveat for caveat in grader.caveats if caveat not in self.caveats]
        return bool(parts)

    def parts_for(self, task: Task) -> list[tuple[Grader, Task]]:
        parts = self._shared + self._own[task.id]
        return [(grader, _as_seen_by(check, task)) for check, grader in parts]

    def reads_expected_of(self, task: Task) -> bool:
        """Return whether any check gets the task's expected answer. Call `applies_to` first."""
        checks = [part.check for part in self._shared + self._own[task.id]]
        return any(
            check.expected is None or "{expected}" in as_text(check.expected) for check in checks
        )

    async def grade(self, answer: str, task: Task, sandbox: Sandbox) -> Verdict:
        parts = self._shared + self._own[task.id]
        doubt = None
        missed_weight = 0.0
        complaints = []
        missed_names = []
        for check, grader in parts:
            verdict = await grader.verdict_on(answer, _as_seen_by(check, task), sandbox)
            if verdict.outcome is Outcome.ERROR:
                return verdict
            if verdict.outcome is not Outcome.PASS:
                doubt = doubt or verdict.doubt
                missed_weight += check.weight
                name = check.name or grader.label
                missed_names.append(one_line(name))
                complaints.append(f"{name}: {verdict.reason}")
        sandbox.log.failed_checks = missed_names
        score = 1 - missed_weight / sum(part.check.weight for part in parts)
        if not complaints:
            return Verdict(Outcome.PASS, score=score)
        reason = "; ".join([f"scored {score:.0%}", *complaints])
        if score >= self._pass_score - 1e-9:
            return Verdict(Outcome.PASS, reason=reason, score=score)
        return failed("failed check", reason, doubt=doubt, score=score)

    def _grader_for(self, check: Check) -> Grader:
        key = f"{check.grader} {check.rubric}"
        if key not in self._built:
            self._built[key] = self._build(check)
        return self._built[key]


def _as_seen_by(check: Check, task: Task) -> Task:
    """Return the task, with the check's own expected answer if it has one."""
    if check.expected is None:
        return task
    expected = placeholders.fill(as_text(check.expected), lambda name: field_text(task, name))
    return msgspec.structs.replace(task, expected=expected, choices=None)


def _own_checks(task: Task) -> list[Check]:
    written = field_of(task, "checks") or []
    try:
        if isinstance(written, str):
            written = json.loads(written)
        checks = msgspec.convert(written, list[Check], strict=False)
    except ValueError as error:
        raise PassgridError(
            f"the checks of the task '{one_line(task.id)}' cannot be read ({error})",
            'Write them like [{"grader": "contains", "expected": "Paris", "weight": 2}].',
        ) from None
    if any(check.check or check.grader not in (None, "judge", *MATCHERS) for check in checks):
        raise PassgridError(
            f"the checks of the task '{one_line(task.id)}' name code to run",
            "A task file is only data: put such checks in the campaign file.",
        )
    return checks
