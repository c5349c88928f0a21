"""The ways in which a step can stand out."""

from __future__ import annotations

import enum
from typing import NamedTuple

from passgrid.core.reading.diagnosis.differences import Difference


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
    LAST_CHANGE = "change"
    LAST_STEP = "end"


class Deviation(NamedTuple):
    """A step that stands out. Ranking decides whether it becomes a suspect."""

    kind: DeviationKind
    position: int
    tool: str = ""
    differences: tuple[Difference, ...] = (Difference(),)  # Never empty.
    fault: str = ""  # The fault that was injected at this step, if any.
    # Two or more trials made the call that this one lacks, so it was no chance lookup.
    corroborated: bool = False
