"""Deciding whether an answer is right."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from passgrid.core.base.errors import PassgridError, suggest
from passgrid.core.input.settings.schema import Check, Settings
from passgrid.core.input.tasks import field_of
from passgrid.core.running.graders.base import Grader
from passgrid.core.running.graders.check import CheckGrader
from passgrid.core.running.graders.matching import MATCHERS, MatchGrader
from passgrid.core.running.graders.python import PythonGrader
from passgrid.core.running.graders.weighted import WeightedGrader
from passgrid.core.running.trial import user_code
from passgrid.core.vocabulary.events import Task


def build_grader(
    settings: Settings, tasks: list[Task], provided: Mapping[str, user_code.Function]
) -> Grader:
    def build(check: Check) -> Grader:
        if not (check.grader or check.check or check.rubric):
            check = replace(check, grader="exact")
        return _build_one(check, settings, {})

    judged = settings.judge.model and not (settings.grader or settings.check or settings.checks)
    chosen = Check(
        grader="judge" if judged else settings.grader, check=settings.check, rubric=settings.rubric
    )
    usual = _build_one(chosen, settings, provided)
    if settings.checks and chosen != Check():
        raise PassgridError(
            "both [[checks]] and a single grader are given", "Make it one of the checks."
        )
    if settings.checks or any(field_of(task, "checks") for task in tasks):
        return WeightedGrader(settings, build, usual)
    return usual


def _build_one(
    check: Check, settings: Settings, provided: Mapping[str, user_code.Function]
) -> Grader:
    name = check.grader or ("judge" if check.rubric else None)
    if check.check and name:
        raise PassgridError("both a grader and --check are given", "Keep one, or use [[checks]].")
    if check.rubric and name != "judge":
        raise PassgridError(f"a rubric is for the judge, not for {name}", "Leave one out.")
    if check.check:
        return CheckGrader(check.check, settings)
    if name == "judge":
        from passgrid.core.running.graders.judge import JudgeGrader

        return JudgeGrader(settings, check.rubric)
    if name is None or name in MATCHERS:
        return MatchGrader(name)
    try:
        found = provided.get("grader") or user_code.find(name, Path(settings.folder), "grader")
    except PassgridError:
        if ":" in name:
            raise
        raise PassgridError(
            f"there is no grader '{name}'",
            f"{suggest(name, MATCHERS)}Use {', '.join(MATCHERS)}, judge or MODULE:FUNCTION.",
        ) from None
    return PythonGrader(name, found)
