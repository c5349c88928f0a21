"""Deciding whether an answer is right."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from passgrid.core import user_code
from passgrid.core.errors import PassgridError, suggest
from passgrid.core.graders.base import Grader
from passgrid.core.graders.check import CheckGrader
from passgrid.core.graders.matching import MATCHERS, MatchGrader
from passgrid.core.graders.python import PythonGrader
from passgrid.core.settings import Settings


def build_grader(settings: Settings, provided: Mapping[str, user_code.Function]) -> Grader:
    name = settings.grader
    if settings.check and name:
        raise PassgridError("both --grader and --check are given", "Keep one.")
    if settings.check:
        return CheckGrader(settings.check, settings)
    if name is None or name in MATCHERS:
        return MatchGrader(name)
    try:
        found = provided.get("grader") or user_code.find(name, Path(settings.folder), "grader")
    except PassgridError:
        if ":" in name:
            raise
        raise PassgridError(
            f"there is no grader '{name}'",
            f"{suggest(name, MATCHERS)}Use {', '.join(MATCHERS)} or MODULE:FUNCTION.",
        ) from None
    return PythonGrader(name, found)
