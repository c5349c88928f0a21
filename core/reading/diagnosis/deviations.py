"""Define the ways in which a step can stand out."""

from __future__ import annotations

import enum
from typing import NamedTuple

from passgrid.core.reading.diagnosis.differences import Difference

NO_STEP = -1


class DeviationKind(enum.StrEnum):
    """The values are the `kind` of a suspect in the JSON, so they must not change."""

    # These kinds are found by comparing the trial with others of its task.
    CHANGED_ARGUMENT = "changed"
    SWAPPED_TOOL = "swapped"  # The usual arguments went to another tool.
    EXTRA_CALL = "extra"
    REPEATED_CALL = "repeated"
    SKIPPED_CALL = "skipped"
    REFUSED_CALL = "refused"  # A call failed that works in the other trials.
    OTHER_RESULT = "result"
    KNOCK_ON = "knock-on"  # The trial's own earlier changes may explain this other result.
    NEW_ERROR = "error"  # The trial never got past an error that the others did not have.

    # These kinds are looked for only when that comparison finds little.
    REORDERED_CALL = "reordered"
    NEW_MESSAGE = "said"

    # These kinds are found in the trial alone.
    BROKEN_BOUND = "bound"
    BROKEN_HANDOFF = "handoff"
    LOOP = "loop"
    UNRECOVERED_ERROR = "unrecovered"

    # These kinds are found in the trial's artifacts.
    UNSUBMITTED = "unsubmitted"  # The trial never made the call that the passes end on.
    UNUSED_FILE = "unused-file"  # The task names the file, and every pass used it.
    MISSING_FILE = "missing-file"  # The task names the file, and the last look did not find it.
    UNCHANGED_FILE = "unchanged-file"
    OTHER_FILE = "other-file"
    OTHER_EDIT = "edit"
    REMOVED_LINE = "removed"
    LONG = "long"
    SHORT = "short"

    TESTED = "tested"  # `bisect` found this step by experiment.


class Deviation(NamedTuple):
    """Describes a step that stands out. Ranking decides whether it becomes a suspect."""

    kind: DeviationKind
    position: int  # The position is `NO_STEP` if the trial has no step to point at.
    tool: str = ""
    differences: tuple[Difference, ...] = (Difference(),)  # There is always at least one.
    fault: str = ""  # This names the fault that was injected at this step, if any.
    # A second sign supports the deviation. For a missing call, two or more trials made that call.
    corroborated: bool = False
    witnesses: int | None = None  # This many reference trials differ so. None means that all do.
