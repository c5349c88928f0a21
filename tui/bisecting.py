"""This dialog starts `passgrid bisect` on the trial that is on the screen."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from textual.app import App

from passgrid.core.analysis.recording.reader import Recording
from passgrid.core.analysis.sources.taped import USUAL_BRANCHES, TapedTrial
from passgrid.core.base.errors import PassgridError
from passgrid.core.records.events import Slot, TrialReviewed
from passgrid.tui import outside
from passgrid.tui.board import Board
from passgrid.tui.screens.dialogs import InputDialog


def ask_to_bisect(app: App[Any], board: Board, slot: Slot, say: Callable[[str], None]) -> None:
    try:
        trial = TapedTrial.of(*board.feed.source_of(slot))
        trial.check_failed()
    except PassgridError as refusal:
        say(str(refusal))
        return

    def start(text: str) -> None:
        if not text.isdecimal() or len(text) > 4 or not int(text):
            raise PassgridError("Give a number from 1 to 9999")
        app.call_later(partial(_bisect, app, board, slot, trial, int(text), say))

    title = f"Bisect {trial.label}: at most how many branches?"
    remark = " ".join(trial.warnings(USUAL_BRANCHES))
    app.push_screen(InputDialog(title, "a number", start, str(USUAL_BRANCHES), remark))


def _bisect(
    app: App[Any],
    board: Board,
    slot: Slot,
    trial: TapedTrial,
    most_branches: int,
    say: Callable[[str], None],
) -> None:
    """Run the search in a process of its own, so that the agent cannot take the screen down."""
    names = trial.state.names(trial.slot)
    command = [sys.executable, "-P", "-m", "passgrid", "bisect", str(trial.path.absolute())]
    command += [*trial.state.options(trial.slot), f"--max-trials={most_branches}", "--display=tui"]
    if problem := outside.hand_over(app, command):
        say(problem)
        return
    with Recording(trial.path) as recording:
        recording.catch_up()
        result = recording.state.review(trial.slot).bisection
    if result:
        board.feed.show_review(slot, TrialReviewed(*names, bisection=result))
        board.refresh(force=True)
