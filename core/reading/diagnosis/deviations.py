"""The ways in which a step can stand out."""

from __future__ import annotations

import enum
from typing import NamedTuple

from passgrid.core.reading.diagnosis.differences import Difference

NO_STEP = -1


class DeviationKind(enum.StrEnum):
    """The values are the `kind` of a suspect in the JSON, so they must not change."""

    # Found by comparing the trial with others of its task.
    CHANGED_ARGUMENT = "changed"
    SWAPPED_TOOL = "swapped"  # The usual arguments went to another tool.
    EXTRA_CALL = "extra"
    REPEATED_CALL = "repeated"
    SKIPPED_CALL = "skipped"
    REFUSED_CALL = "refused"  # A call failed that works in the other trials.
    OTHER_RESULT = "result"
    KNOCK_ON = "knock-on"  # Another result, which the trial's own earlier changes may explain.
    NEW_ERROR = "error"  # An unrecovered error that the other trials did not have.

    # Looked for only when that comparison finds little.
    REORDERED_CALL = "reordered"
    NEW_MESSAGE = "said"

    # Found in the trial alone.
    BROKEN_BOUND = "bound"
    BROKEN_HANDOFF = "handoff"
    LOOP = "loop"
    UNRECOVERED_ERROR = "unrecovered"

    # Found in what the trial left behind.
    UNSUBMITTED = "unsubmitted"  # It never made the call that the campaign's passes end on.
    UNUSED_FILE = "unused-file"  # The task names it, and every pass used it.
    MISSING_FILE = "missing-file"  # The task names it, and it was not there when last looked for.
    UNCHANGED_FILE = "unchanged-file"
    OTHER_FILE = "other-file"
    OTHER_EDIT = "edit"
    REMOVED_LINE = "removed"
    LONG = "long"
    SHORT = "short"

    TESTED = "tested"  # By `bisect`.


class Deviation(NamedTuple):
    """A step that stands out. Ranking decides whether it becomes a suspect."""

    kind: DeviationKind
    position: int  # `NO_STEP` if the trial has no step to point at.
    tool: str = ""
    differences: tuple[Difference, ...] = (Difference(),)  # Never empty.
    fault: str = ""  # The fault that was injected at this step, if any.
    # There is a second sign of it. For a missing call: two or more trials made that call.
    corroborated: bool = False
    witnesses: int | None = None  # How many reference trials differ so, if not all do.
