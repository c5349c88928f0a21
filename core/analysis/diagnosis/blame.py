"""Decide which party is to blame for a flip."""

from __future__ import annotations

import enum
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from passgrid.core.analysis.diagnosis.deviations import DeviationKind
from passgrid.core.analysis.diagnosis.features import TrialFeatures
from passgrid.core.analysis.diagnosis.suspects import Suspect
from passgrid.core.base.regexes import lazy_regex
from passgrid.core.records.state import Note

_OUTAGE = lazy_regex(
    r"connection (reset|refused|aborted|error)|ConnectionError|rate.?limit|too many requests"
    r"|\b(HTTP|status( code)?):? ?(429|50[234]|529)\b|no space left|out of memory|overloaded"
    r"|service unavailable|name resolution",
    re.IGNORECASE,
)
_GRADERS_MODES = ("wrong answer", "wrong call", "wrong final state", "failed check")
_AGENTS_MODES = ("step limit", "context overflow", "invalid tool call", "cut off", "refused")
# Any party may have caused an unusual number of calls.
_UNUSUAL_LENGTHS = (DeviationKind.LONG, DeviationKind.SHORT)
_ENVIRONMENTS_KINDS = (DeviationKind.OTHER_RESULT, DeviationKind.REFUSED_CALL)


class Party(enum.StrEnum):
    AGENT = "agent"
    ENVIRONMENT = "environment"
    GRADER = "grader"
    INFRASTRUCTURE = "infrastructure"
    NONE = "none"


class Blame(NamedTuple):
    party: Party
    why: str


def blame(
    failing: TrialFeatures,
    passing: TrialFeatures,
    note: Note,
    suspects: Sequence[Suspect],
    passes_answer_alike: bool,
    regrade_differs: bool,
    odd_rounds: Collection[int],
) -> Blame:
    """Blame a flip between two trials. `note` and `suspects` are those of the failing one.

    The strongest evidence is tried first.
    """
    suspect = None
    if suspects and suspects[0].kind not in _UNUSUAL_LENGTHS:
        suspect = suspects[0]

    if suspect and suspect.kind is DeviationKind.TESTED:
        return Blame(Party.AGENT, suspect.why)
    if regrade_differs:
        return Blame(Party.GRADER, "graded again, one of the two got the other verdict")
    if _recorded_all_that_was_graded(failing, note) and _did_the_same(failing, passing, suspect):
        return Blame(Party.GRADER, "the same answer and the same calls got the other verdict")
    if suspect and suspect.fault:
        return Blame(Party.ENVIRONMENT, suspect.why)
    if why := _infrastructure_trouble(failing, note, odd_rounds):
        return Blame(Party.INFRASTRUCTURE, why)
    if suspect and suspect.kind in _ENVIRONMENTS_KINDS:
        return Blame(Party.ENVIRONMENT, suspect.why)
    if suspect:
        return Blame(Party.AGENT, suspect.why)
    if _answers_differ(failing, passing) and _answer_tells(failing, note, passes_answer_alike):
        return Blame(Party.AGENT, "it gave another answer")
    if note.mode in _AGENTS_MODES:
        return Blame(Party.AGENT, note.reason or note.mode)
    return Blame(Party.NONE, "nothing that was recorded sets the two trials apart")


def _failed_by_grader(note: Note) -> bool:
    return not note.mode or note.mode in _GRADERS_MODES


def _answer_tells(failing: TrialFeatures, note: Note, passes_answer_alike: bool) -> bool:
    if failing.tools:
        return False  # Another answer may come from other results.
    if note.mode == "wrong answer":
        return True
    # A check may never have read the answer, whose words may differ in every trial.
    return passes_answer_alike and _failed_by_grader(note)


def _recorded_all_that_was_graded(failing: TrialFeatures, note: Note) -> bool:
    if note.mode == "wrong answer":
        return True
    # Without steps, a check may have judged files that the answer says nothing of.
    return failing.step_count > 0 and _failed_by_grader(note)


def _did_the_same(failing: TrialFeatures, passing: TrialFeatures, suspect: Suspect | None) -> bool:
    if failing.answer_hash is None and not failing.tools:
        return False  # There is nothing to compare.
    if suspect and suspect.kind is DeviationKind.NEW_MESSAGE:
        return False
    if failing.diff_hash != passing.diff_hash:
        return False
    return failing.answer_hash == passing.answer_hash and failing.calls_hash == passing.calls_hash


def _answers_differ(failing: TrialFeatures, passing: TrialFeatures) -> bool:
    if failing.answer_hash is None or passing.answer_hash is None:
        return False
    return failing.answer_hash != passing.answer_hash


def _infrastructure_trouble(
    failing: TrialFeatures, note: Note, odd_rounds: Collection[int]
) -> str | None:
    # A grader's reason may quote an answer that only mentions an outage.
    if note.mode not in _GRADERS_MODES:
        outage = _OUTAGE.search(note.reason)
        if outage:
            return f"it ended on '{outage[0]}'"
    if failing.had_provider_error and (note.mode == "timeout" or note.agent_broke_off):
        return f"its provider was in trouble before the {note.mode}"
    if failing.slot.attempt in odd_rounds:
        return "its whole round is unlike the others"
    return None
