"""Where the evidence for a flip points."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

from passgrid.core.reading.diagnosis.facts import Facts
from passgrid.core.reading.diagnosis.suspects import ABOUT_THE_ENVIRONMENT, Suspect
from passgrid.core.vocabulary.state import Note

PARTIES = ("agent", "environment", "grader", "infrastructure", "none")
_OUTAGE = re.compile(
    r"connection (reset|refused|aborted|error)|ConnectionError|rate.?limit|too many requests"
    r"|\b(HTTP|status( code)?):? ?(429|50[234]|529)\b|no space left|out of memory|overloaded"
    r"|service unavailable|name resolution",
    re.IGNORECASE,
)
_GRADED = ("wrong answer", "wrong final state", "failed check")
_SAYS_LITTLE = ("end", "change")


def blame(
    failing: Facts,
    passing: Facts,
    note: Note,
    suspects: Sequence[Suspect],
    regraded_otherwise: bool,
    odd_rounds: Collection[int],
) -> tuple[str, str]:
    """The party, and the evidence."""
    first = next((each for each in suspects[:1] if each.kind not in _SAYS_LITTLE), None)
    if regraded_otherwise:
        return "grader", "graded again, one of the two got the other verdict"
    # Without steps, a check may have judged files that the answer says nothing of.
    all_seen = note.mode == "wrong answer" or (failing.steps and note.mode in ("", *_GRADED))
    alike = failing.outputs == passing.outputs and not (first and first.kind == "said")
    if all_seen and alike and (failing.outputs[0] is not None or failing.tools):
        return "grader", "the same answer and the same calls got the other verdict"
    if first and first.fault:
        return "environment", first.why
    if note.mode not in _GRADED and (found := _OUTAGE.search(note.reason)):
        return "infrastructure", f"it ended on '{found[0]}'"
    if failing.troubled and note.mode in ("timeout", "crash"):
        return "infrastructure", f"its provider was in trouble before the {note.mode}"
    if failing.slot.attempt in odd_rounds:
        return "infrastructure", "its whole round is unlike the others"
    if first:
        return "environment" if first.kind in ABOUT_THE_ENVIRONMENT else "agent", first.why
    if note.mode in ("", *_GRADED) and len({failing.outputs[0], passing.outputs[0]} - {None}) > 1:
        return "agent", "it gave another answer"
    if note.mode in ("step limit", "context overflow", "invalid tool call"):
        return "agent", note.reason or note.mode
    return "none", "nothing that was recorded sets the two trials apart"
