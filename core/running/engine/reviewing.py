"""Add a note to a trial, or overrule its grader, in the recording that holds it."""

from __future__ import annotations

import contextlib
import os
import time
from pathlib import Path

from passgrid.core.analysis.recording import library
from passgrid.core.analysis.recording.reader import Position, Recording
from passgrid.core.analysis.recording.writer import RecordingFailed, Writer, has_writer
from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import storable
from passgrid.core.input.secrets import Secrets
from passgrid.core.records.events import Ruling, Slot, TrialReviewed
from passgrid.core.records.state import ERROR, FAIL, NAMES, PASS, PENDING, State
from passgrid.core.running.engine.control_socket import send_to
from passgrid.core.running.engine.controls import AddReview

MOST_NOTE_CHARACTERS = 10_000
# A review waits this long for another reviewer's write, or for a campaign to start or end.
_PATIENCE_SECONDS = 10
_RETRY_SECONDS = 0.05


def review_of(
    state: State, slot: Slot, text: str = "", verdict: Ruling = "", may_be_drawn: bool = False
) -> TrialReviewed:
    """Return the event for a note or a ruling. Raises `PassgridError` if there can be none.

    `may_be_drawn` says that an audit may have offered the trial, from those that had finished.
    """
    task, attempt, condition = state.names(slot)
    trial = state.label(slot)
    status = state.status_of(slot)
    if status == PENDING:
        raise PassgridError(f"{trial} has not run", "Choose a trial that has.")
    if verdict and status not in (PASS, FAIL, ERROR):
        cause = f"{trial} has no result to overrule ({NAMES[status]})"
        raise PassgridError(cause, "Choose a trial that has finished.")
    if len(text) > MOST_NOTE_CHARACTERS:
        raise PassgridError(f"the note is over {MOST_NOTE_CHARACTERS:,} characters", "Shorten it.")
    text = Secrets(os.environ.items()).mask(storable(text.strip()))
    as_of = state.clock if verdict and may_be_drawn else None
    return TrialReviewed(task, attempt, condition, text, verdict, library.now(), as_of=as_of)


def why_read_only(recording: Recording) -> str:
    """Return why a review cannot be added to this source, or "" if it can."""
    path = recording.own_path
    if path is None:
        return "these results were imported or joined, and passgrid does not change their files"
    if recording.compressed:
        return "it is compressed, so it cannot grow"
    if not os.access(path, os.W_OK):
        return "it cannot be written"
    return ""


def save_copy(recording: Recording, path: Path) -> None:
    """Save a source as a recording of its own. From then on, its reviews go there."""
    if recording.growing or (recording.own_path and has_writer(recording.own_path)):
        raise PassgridError("it is still being written", "Review it once it has finished.")
    if os.path.lexists(path):
        raise PassgridError("it exists already", "Choose another path.", file=path)
    if recording.own_path is None:
        recording.save_as(path)
    else:
        with Recording(recording.own_path) as whole:  # `recording` may show only a part of it.
            whole.save_as(path)
    recording.own_path = recording.source_path = path
    recording.compressed = False


def add_review_to(recording: Recording, review: TrialReviewed) -> None:
    """Add the review to the file behind an open source."""
    assert recording.own_path is not None
    is_that_file = recording.path == recording.own_path
    add_review(recording.own_path, review, recording.position if is_that_file else None)


def add_review(path: Path, review: TrialReviewed, read_to: Position | None = None) -> None:
    """Append the review, or have the campaign's process do so if that is writing the file.

    `read_to` spares reading a large file again up to there, which would hold up every key.
    """
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        is_taken = has_writer(path)
        try:
            if is_taken:
                send_to(path, AddReview(review))
            else:
                _append(path, review, read_to)
            return
        except RecordingFailed as failure:
            cause = f"it cannot be written ({failure})"
            raise PassgridError(cause, "Make room, and try again.", file=path) from None
        except PassgridError:
            if time.monotonic() > deadline or not (is_taken or has_writer(path)):
                raise
        time.sleep(_RETRY_SECONDS)


def _append(path: Path, review: TrialReviewed, read_to: Position | None) -> None:
    with Recording(path) as recording, contextlib.closing(Writer.reopen(path)) as writer:
        if recording.compressed:
            raise PassgridError("it is compressed, so it cannot grow", file=path)
        recording.position = read_to or recording.position
        writer.continue_at(recording.end_of_whole_events())
        writer.append(review)


def in_words(state: State, slot: Slot, review: TrialReviewed) -> str:
    """Say what a review did, once it has been applied to the state."""
    if not review.verdict:
        return "Noted."
    outcome = NAMES[state.status_of(slot)]
    graded = state.review(slot).graded
    if graded is None and review.verdict != "graded":
        return f"The grader agrees: {outcome}."
    if graded is None:
        return f"It counts as graded: {outcome}."
    return f"It now counts as a {outcome}. As graded: {NAMES[graded]}."
