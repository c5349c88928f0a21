"""Build a campaign's grader from its settings."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

from msgspec.structs import replace

from passgrid.core.base.errors import PassgridError, suggest
from passgrid.core.base.text import name_key
from passgrid.core.input.settings.schema import BUILT_IN_GRADERS, Check, Settings
from passgrid.core.records import expected_calls
from passgrid.core.running.agents.base import Provided
from passgrid.core.running.context import user_code
from passgrid.core.running.graders.base import Grader
from passgrid.core.running.graders.calls import CallsGrader
from passgrid.core.running.graders.check import CheckGrader
from passgrid.core.running.graders.combined import AllOf, WeightedGrader
from passgrid.core.running.graders.matching import MATCHERS, MatchGrader
from passgrid.core.running.graders.python import PythonGrader


def build_grader(settings: Settings, field_keys: Collection[str], provided: Provided) -> AllOf:
    """Build the grader. With `checks` among the tasks' `field_keys`, a task can bring its own."""

    def build_check(check: Check) -> Grader:
        if not (check.grader or check.check or check.rubric):
            check = replace(check, grader="exact")
        return _build_one(check, settings, {})

    if settings.judge_sees_steps and not settings.judge.model:
        raise PassgridError("--judge-sees-steps needs a judge", "Give --judge-model.")
    name = settings.grader
    if settings.judge.model and not (settings.grader or settings.check or settings.checks):
        name = "judge"
    single = Check(grader=name, check=settings.check, rubric=settings.rubric)
    grader = _build_one(single, settings, provided)
    if settings.checks and single != Check():
        raise PassgridError(
            "both [[checks]] and a single grader are given", "Make it one of the checks."
        )
    checks = None
    if settings.checks or "checks" in field_keys:
        checks = WeightedGrader(settings, build_check)
    judge = None
    if settings.judge.model and "rubric" in field_keys:
        judge = _build_one(Check(grader="judge"), settings, {})
    calls = None
    if any(name_key(field) in field_keys for field in expected_calls.FIELDS):
        calls = CallsGrader(settings.calls_in_order)
    elif settings.calls_in_order:
        raise PassgridError("--calls-in-order needs tasks with expected_calls", "Leave it out.")
    return AllOf(settings, grader, calls, checks, judge)


def _build_one(check: Check, settings: Settings, provided: Provided) -> Grader:
    name = check.grader
    if check.rubric and not name:
        name = "judge"
    if check.check and name:
        raise PassgridError("both a grader and --check are given", "Keep one, or use [[checks]].")
    if check.rubric and name != "judge":
        raise PassgridError(f"a rubric is for the judge, not for {name}", "Leave one out.")
    if check.check:
        return CheckGrader(check.check, settings)
    if name == "judge":
        # httpx is loaded only for the campaigns that need it.
        from passgrid.core.running.graders.judge import JudgeGrader

        return JudgeGrader(settings, check.rubric)
    if name is None or name in MATCHERS:
        return MatchGrader(name)
    try:
        function = provided.get("grader") or user_code.find(name, Path(settings.folder), "grader")
    except PassgridError:
        if ":" in name:
            raise
        raise PassgridError(
            f"there is no grader '{name}'",
            f"{suggest(name, BUILT_IN_GRADERS)}Use {', '.join(BUILT_IN_GRADERS)} or "
            "MODULE:FUNCTION.",
        ) from None
    return PythonGrader(name, function, settings)
