"""These dialogs add a note to a trial, or overrule its grader."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from textual.app import App

from passgrid.core.analysis.recording import library
from passgrid.core.analysis.recording.reader import Recording
from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import short_id
from passgrid.core.records.events import Ruling, Slot
from passgrid.core.records.state import ERROR, FAIL, NAMES, PASS, PENDING
from passgrid.core.running.engine import reviewing
from passgrid.core.running.engine.controls import (
    AddReview,
)
from passgrid.tui.board import Board
from passgrid.tui.screens.dialogs import DialogOption, InputDialog, Question


def can_write(app: App[Any], recording: Recording, then: Callable[[], None]) -> bool:
    """If the source cannot be written, offer to save a copy, and go on with `then`."""
    obstacle = reviewing.why_read_only(recording)
    if not obstacle:
        return True

    def save(path: str) -> None:
        reviewing.save_copy(recording, Path(path).expanduser())
        app.call_later(then)

    name = f"{library.slug(recording.state.header.name)}-reviewed.jsonl"
    remark = f"Your review needs a file of its own: {obstacle}."
    app.push_screen(InputDialog("Save a copy to review?", "a path", save, name, remark))
    return False


class Reviewing:
    def __init__(self, app: App[Any], board: Board, say: Callable[[str], None]) -> None:
        self._app = app
        self._board = board
        self._say = say

    def ask_for_note(self, slot: Slot) -> None:
        if self._board.state.status_of(slot) == PENDING:
            self._say("This trial has not run.")
        elif self._can_write(slot, then=self.ask_for_note):
            hint = "It is kept in the recording, and listed in reports"
            entry = InputDialog(f"Note on {self._label(slot)}", hint, partial(self._add, slot))
            self._app.push_screen(entry)

    def ask_for_verdict(self, slot: Slot) -> None:
        board = self._board
        status = board.state.status_of(slot)
        is_to_come = board.replay is not None and board.replay.is_to_come(slot)
        if status not in (PASS, FAIL, ERROR) or is_to_come:
            self._say("This trial has no result to overrule yet.")
            return
        if not self._can_write(slot, then=self.ask_for_verdict):
            return
        graded = board.state.review(slot).graded
        options = []
        if board.state.review(slot).label:
            text = f"Go back to the grader's verdict: {NAMES[graded or status]}"
            options.append(DialogOption("g", text, partial(self._rule, slot, "graded")))
        verdicts: dict[Ruling, int] = {"pass": PASS, "fail": FAIL}
        for verdict, code in verdicts.items():
            if code not in (status, graded):
                act = partial(self._rule, slot, verdict)
                options.append(DialogOption(verdict[0], f"Count it as a {verdict}", act))
        if not board.state.review(slot).label and status != ERROR:
            agree = partial(self._rule, slot, "pass" if status == PASS else "fail")
            options.append(DialogOption("a", "Agree with the grader", agree))
        remark = "The figures use your verdict, and say so. The grader's is kept."
        self._app.push_screen(Question(f"Overrule {self._label(slot)}?", options, remark))

    def _label(self, slot: Slot) -> str:
        return short_id(self._board.label(slot), 36)

    def _can_write(self, slot: Slot, then: Callable[[Slot], None]) -> bool:
        recording, _ = self._board.feed.source_of(slot)
        return can_write(self._app, recording, partial(then, slot))

    def _rule(self, slot: Slot, verdict: Ruling) -> None:
        try:
            self._add(slot, "", verdict)
        except PassgridError as refusal:
            self._say(str(refusal))

    def _add(self, slot: Slot, text: str, verdict: Ruling = "") -> None:
        board = self._board
        recording, own_slot = board.feed.source_of(slot)
        review = reviewing.review_of(recording.state, own_slot, text, verdict)
        assert recording.own_path is not None
        if board.controls is None:
            reviewing.add_review_to(recording, review)
            board.feed.show_review(slot, review)
        elif error := board.controls.send(AddReview(review)).error:
            raise PassgridError(error)
        board.refresh(force=True)
        done = reviewing.in_words(board.state, slot, review)
        self._say(f"{done} Saved in {library.short_name(recording.own_path)}.")
