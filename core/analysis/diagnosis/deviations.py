"""Define the ways in which a step can stand out, and the words for each."""

from __future__ import annotations

import enum
from typing import NamedTuple

from passgrid.core.analysis.diagnosis.trace import Difference
from passgrid.core.base.text import one_line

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
    """A deviation is a step that stands out. Ranking decides whether it becomes a suspect."""

    kind: DeviationKind
    position: int  # The position is `NO_STEP` if the trial has no step to point at.
    tool: str = ""
    differences: tuple[Difference, ...] = (Difference(),)  # There is always at least one.
    fault: str = ""  # This names the fault that was injected at this step, if any.
    # A second sign supports the deviation. For a missing call, two or more trials made that call.
    corroborated: bool = False
    witnesses: int | None = None  # This many reference trials differ so. None means that all do.


# These templates put each kind of deviation into words for one trial.
_FOR_ONE_TRIAL = {
    DeviationKind.CHANGED_ARGUMENT: "{tool} got {own}, where {others} gave {theirs}",
    DeviationKind.SWAPPED_TOOL: (
        "it called {tool}, where {others} gave the same arguments to {theirs}"
    ),
    DeviationKind.EXTRA_CALL: "a call of {tool} that no passing trial made",
    DeviationKind.REPEATED_CALL: "{tool} again, more often than in any passing trial",
    DeviationKind.SKIPPED_CALL: "by here {others} had called {theirs}",
    DeviationKind.REFUSED_CALL: "{tool} failed on a call that worked in {others}: {own}",
    DeviationKind.OTHER_RESULT: "{tool} returned {own}, where {others} got {theirs}",
    DeviationKind.KNOCK_ON: "after this trial's own changes, {tool} returned {own}, not {theirs}",
    DeviationKind.NEW_ERROR: "{tool} failed, and never worked afterwards: {own}",
    DeviationKind.REORDERED_CALL: "{tool} came before {theirs}, and after it in {others}",
    DeviationKind.NEW_MESSAGE: "its first message unlike those of {others}",
    DeviationKind.BROKEN_BOUND: "it {own}",
    DeviationKind.BROKEN_HANDOFF: "the handoff to {tool} is broken: {own}",
    DeviationKind.LOOP: "from here it repeats {tool}, with the same result",
    DeviationKind.UNRECOVERED_ERROR: "{tool} failed, and never worked afterwards: {own}",
    DeviationKind.UNSUBMITTED: "it never submitted: the campaign's passes end on `{theirs}`",
    DeviationKind.UNUSED_FILE: "no call mentions `{field}`, which the task names and {others} used",
    DeviationKind.MISSING_FILE: "`{field}`, which the task names, was missing when last looked for",
    DeviationKind.REMOVED_LINE: "it took `{value}` out of `{field}`, where {others} kept it",
    DeviationKind.UNCHANGED_FILE: "it left `{field}` as it was, which {others} changed",
    DeviationKind.OTHER_FILE: "it changed `{field}`, which {others} left alone",
    DeviationKind.OTHER_EDIT: "it wrote `{value}` in `{field}`, where the passes wrote {theirs}",
    DeviationKind.LONG: "it made {value} calls, and {others} {theirs}",
    DeviationKind.SHORT: "it made {value} calls, and {others} {theirs}",
}
# Each continues a sentence such as "4 failures in 2 tasks". The other kinds are not added up.
_FOR_A_GROUP = {
    DeviationKind.CHANGED_ARGUMENT: "gave {tool} other arguments than the passes did",
    DeviationKind.SWAPPED_TOOL: "called {tool} in place of another tool",
    DeviationKind.EXTRA_CALL: "made a call of {tool} that the passing trials did not",
    DeviationKind.REPEATED_CALL: "called {tool} more often than the passing trials",
    DeviationKind.SKIPPED_CALL: "skipped {tool}",
    DeviationKind.REFUSED_CALL: "met an error from {tool} on a call that otherwise works",
    DeviationKind.OTHER_RESULT: "got another result from {tool} for the same call",
    DeviationKind.KNOCK_ON: "got another result from {tool} after changes of their own",
    DeviationKind.NEW_ERROR: "met an error from {tool} and never got past it",
    DeviationKind.REORDERED_CALL: "called {tool} too early",
    DeviationKind.LOOP: "went round in circles at {tool}",
    DeviationKind.UNRECOVERED_ERROR: "met an error from {tool} and never got past it",
    DeviationKind.UNSUBMITTED: "never submitted",
    DeviationKind.UNUSED_FILE: "never mentioned a file that the task names and the passes used",
    DeviationKind.MISSING_FILE: "last saw that a file which the task names was missing",
    DeviationKind.REMOVED_LINE: "took out a line that every pass kept",
    DeviationKind.UNCHANGED_FILE: "left a file as it was that every pass changed",
    DeviationKind.OTHER_FILE: "changed a file that no pass changed",
    DeviationKind.OTHER_EDIT: "made an edit that no pass made",
    DeviationKind.LONG: "made far more calls than any pass",
    DeviationKind.SHORT: "made far fewer calls than any pass",
    DeviationKind.TESTED: "had a step after which `bisect` saw the pass rate fall",
}


def why_suspect(deviation: Deviation, difference: Difference, reference_count: int) -> str:
    """Say why a step is a suspect, in a trial that was compared with `reference_count` passes."""
    others = f"all {reference_count} passing trials"
    if deviation.witnesses and deviation.witnesses < reference_count:
        others = f"{deviation.witnesses} of the {reference_count} passing trials"
    elif reference_count == 2:
        others = "both passing trials"

    own = difference.own
    if difference.field:
        own = f"{difference.field} {own}"
    why = _FOR_ONE_TRIAL[deviation.kind].format(
        tool=deviation.tool,
        own=own,
        field=one_line(difference.field, 80),
        value=difference.own,
        theirs=difference.theirs,
        others=others,
    )
    if deviation.fault:
        why += f" (injected: {deviation.fault})"
    return why


def what_failures_did(kind: DeviationKind, tool: str, field: str) -> str | None:
    """Return what the failures with this first suspect did, or None if its kind is not added up."""
    if kind not in _FOR_A_GROUP:
        return None
    words = _FOR_A_GROUP[kind].format(tool=f"`{one_line(tool, 50)}`")
    argument = one_line(field, 50)
    if argument and kind is DeviationKind.CHANGED_ARGUMENT:
        words = words.replace("other arguments than", f"a different `{argument}` than")
    return words
