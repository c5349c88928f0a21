"""These screens show one trial, the diff of its files, and two trials side by side."""

from __future__ import annotations

from collections.abc import Hashable
from pathlib import Path
from typing import ClassVar

from textual.binding import BindingType

from passgrid.core.base.text import one_line
from passgrid.core.base.units import duration
from passgrid.core.records.diffs import files_in
from passgrid.core.records.events import Slot
from passgrid.core.records.state import FAIL, PASS
from passgrid.core.running.engine.controls import PeekAtDiff
from passgrid.tui.board import Board
from passgrid.tui.documents.differing import marking_of
from passgrid.tui.documents.passages import load_common_lexers
from passgrid.tui.documents.sections import (
    Parts,
    files_document,
    outcome_line,
    suspect_parts,
    verdict_line,
    verdict_parts,
)
from passgrid.tui.documents.side_by_side import PairedRow, SideBySide, Stretch
from passgrid.tui.documents.steps import is_error
from passgrid.tui.documents.trial import task_parts, trial_document
from passgrid.tui.host import OpenBeside, OpenTrial
from passgrid.tui.keys import key
from passgrid.tui.lines import Line
from passgrid.tui.opened_trial import OpenedTrial
from passgrid.tui.paragraphs import Fixed, Fold, PagerDocument, PagerParagraph, paragraphs_in
from passgrid.tui.screens.base import FoldingScreen
from passgrid.tui.screens.dialogs import InputDialog

_SECONDS_TO_FIRST_PAINT = 0.1


class StepsScreen(FoldingScreen):
    """This is what one trial's screen shares with that of two."""

    BINDINGS: ClassVar[list[BindingType]] = [
        key("e", "next_error(1)", "Next step that failed", "error"),
        key("E", "next_error(-1)", "Previous step that failed"),
        key("exclamation_mark", "next_suspect", "Next suspect, the likeliest first", "suspect"),
        key("f", "files", "Show the diff of the trial's files", "files"),
    ]
    trial: OpenedTrial

    def __init__(self) -> None:
        super().__init__()
        self._suspects_visited = 0

    @property
    def slot(self) -> Slot:
        return self.trial.slot

    def on_mount(self) -> None:
        self.set_timer(_SECONDS_TO_FIRST_PAINT, load_common_lexers)

    def step_count(self) -> int:
        return len(self.trial.detail.steps)

    def has_error(self, key: Hashable) -> bool:
        return isinstance(key, int) and is_error(self.trial.detail.steps[key - 1])

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "next_condition":
            return len(self.board.state.conditions) > 1
        if action == "files":
            has_template = bool(self.board.state.header.settings.get("template"))
            is_running = self.slot in self.board.state.running
            return self.trial.detail.diff is not None or (is_running and has_template)
        return True

    def attempt_title(self, slot: Slot) -> Line:
        state = self.board.state
        text = f"#{slot.attempt + 1}"
        if len(state.conditions) > 1:
            text += f" {one_line(state.conditions[slot.condition], 16)}"
        return [(f"{text}  ", "bold"), *verdict_line(state, self.host.look, slot)]

    def action_next_error(self, step: int) -> None:
        self.go_to_next(self.has_error, step, "step that failed")

    def action_next_suspect(self) -> None:
        self.trial.diagnose()
        self.update()
        suspects = self.trial.suspects
        if not suspects:
            self.host.say("No step stands out.")
            return
        self.go_to(suspects[self._suspects_visited % len(suspects)].step)
        self._suspects_visited += 1

    def action_files(self) -> None:
        self.app.push_screen(FilesScreen(OpenedTrial(self.board, self.slot, wants_suspects=False)))


class TrialScreen(StepsScreen):
    BINDINGS: ClassVar[list[BindingType]] = [
        key("d", "compare", "Show it beside another attempt", "compare"),
        key("left,h", "attempt(-1)", "The previous attempt"),
        key("right,l", "attempt(1)", "The next attempt", "next attempt"),
        key("c", "next_condition", "The same attempt under the next condition", "condition"),
        key("w", "save_task", "Save it as a task, with its calls as the expected ones"),
    ]
    _task_file: ClassVar[str] = "saved-tasks.jsonl"  # The latest choice is offered again.

    def __init__(self, trial: OpenedTrial) -> None:
        super().__init__()
        self.trial = trial
        self._is_new = True

    def show(self, slot: Slot) -> None:
        self.board.show_condition(slot.condition)
        self.trial = OpenedTrial(self.board, slot)
        self._is_new = True
        self._suspects_visited = 0
        self.update()

    def update(self) -> None:
        board = self.board
        pager = self.pager
        trial = self.trial
        slot = trial.slot
        has_changed = trial.refresh()
        is_running = slot in board.state.running
        if self._is_new or not is_running:
            pager.follows = is_running  # A trial that is running opens at its end.
        title = [(" ", ""), *self.attempt_title(slot)]
        verdict = verdict_line(board.state, self.host.look, slot)
        details = outcome_line(board, self.host.look, slot)[len(verdict) :]
        is_retitled = (title, details) != (pager.title, pager.details)
        pager.subject, pager.title, pager.details = board.names[slot.task], title, details
        if has_changed or self._is_new:
            document = trial_document(board, trial)
            pager.load(document, afresh=self._is_new)
            self._is_new = False
        elif is_retitled:
            pager.repaint()

    def action_attempt(self, step: int) -> None:
        attempt = self.slot.attempt + step
        if 0 <= attempt < len(self.board.state.plans):
            self.show(self.slot._replace(attempt=attempt))

    def action_next_condition(self) -> None:
        condition = (self.slot.condition + 1) % len(self.board.state.conditions)
        self.show(self.slot._replace(condition=condition))

    def action_compare(self) -> None:
        other = self.board.counterpart(self.slot)
        if other is None:
            self.host.say("This task has no other finished attempt.")
        else:
            self.post_message(OpenBeside(self.slot, other))

    def action_save_task(self) -> None:
        from passgrid.core.running.drafting import saving

        state = self.board.state
        status = state.status_of(self.slot)
        if status not in (PASS, FAIL):
            self.host.say("Only a trial with a verdict can be saved as a task.")
            return
        task, remark = saving.with_calls_expected(state.tasks[self.slot.task], self.trial.detail)
        if status == FAIL:
            remark = f"This trial failed. {remark}"

        def save(path: str) -> None:
            task_id = saving.append_task(task, Path(path).expanduser())
            TrialScreen._task_file = path
            self.host.say(f"Saved as '{one_line(task_id, 30)}' in {one_line(path)}.")

        hint = "a .jsonl file to add it to"
        self.app.push_screen(InputDialog("Save as a task", hint, save, self._task_file, remark))


class FilesScreen(FoldingScreen):
    """This screen shows a trial's diff. That of a running trial is taken only when asked for."""

    BINDINGS: ClassVar[list[BindingType]] = [
        key("f", "take_diff", "Take the running trial's diff again", "refresh"),
    ]
    noun = "file"

    def __init__(self, trial: OpenedTrial) -> None:
        super().__init__()
        self._trial = trial
        self._diff = ""
        self._is_waiting = False  # The campaign is taking a diff.
        self._shows_the_end = False

    @property
    def slot(self) -> Slot:
        return self._trial.slot

    def step_count(self) -> int:
        return len(files_in(self._diff)) if self._diff.strip() else 0

    def on_mount(self) -> None:
        self.pager.subject = self.board.names[self.slot.task]
        if self._is_changing():
            self._explain("Reading the trial's files…")
            self.action_take_diff()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "take_diff" or self._is_changing()

    def action_take_diff(self) -> None:
        self._ask_for_diff(afresh=True)

    def update(self) -> None:
        self._trial.refresh()
        if self._is_changing():
            if self._is_waiting or self._shows_the_end:  # The latter means that it is retried.
                self._ask_for_diff(afresh=self._shows_the_end)
            self._shows_the_end = False
        elif not self._shows_the_end or (self._trial.detail.diff or "") != self._diff:
            self._shows_the_end = True
            if self._trial.detail.diff is None:
                self._explain("The trial has no diff.")
            else:
                self._show(self._trial.detail.diff, "files changed")

    def _is_changing(self) -> bool:
        return self.slot in self.board.state.running and self._trial.detail.diff is None

    def _ask_for_diff(self, afresh: bool) -> None:
        board = self.board
        if board.controls is None or board.state.workers is not None:
            self._explain("The trial's files are out of reach. Its diff will show when it ends.")
            return
        reply = board.controls.send(PeekAtDiff(self.slot, afresh))
        self._is_waiting = reply.diff is None and not reply.error
        if reply.error:
            self._explain(reply.error)
        elif reply.diff is not None:
            age = board.feed.age_of(self.slot)
            self._show(reply.diff, f"files changed so far, after {duration(age)}")

    def _show(self, diff: str, title: str) -> None:
        self._set_title(title)
        # A newer diff keeps the reader's place.
        self.pager.load(files_document(diff), afresh=not self._diff)
        self._diff = diff

    def _explain(self, why_no_diff: str) -> None:
        self._set_title("files changed")
        self.pager.load(PagerDocument.plain([PagerParagraph(why_no_diff, "muted")]), afresh=True)
        self._diff = ""

    def _set_title(self, title: str) -> None:
        self.pager.title = [(f" #{self.slot.attempt + 1}", "bold"), (f"  {title}", "accent")]


class BesideScreen(StepsScreen):
    """This screen shows two trials of a task. The left stays, and keys choose the right one."""

    BINDINGS: ClassVar[list[BindingType]] = [
        key("n", "match(1)", "Next difference, or while searching, next match", "difference"),
        key("N", "match(-1)", "Previous difference or match"),
        key("left,h", "attempt(-1)", "Put the previous attempt on the right"),
        key("right,l", "attempt(1)", "Put the next attempt on the right", "other attempt"),
        key("c", "next_condition", "Put this attempt of the next condition there", "condition"),
        key("d", "alone", "Open the left trial alone"),
        key("X", "swap", "Swap the sides"),
    ]

    def __init__(self, board: Board, left: Slot, right: Slot) -> None:
        super().__init__()
        self._choose(board, left, right)

    def _choose(self, board: Board, left: Slot, right: Slot) -> None:
        self.trial = OpenedTrial(board, left)
        self._other = OpenedTrial(board, right, wants_suspects=False)
        self._compared = self.trial.detail, self._other.detail
        self._sides = SideBySide(*self._compared)
        self._is_new = True

    def update(self) -> None:
        changes = [self.trial.refresh(), self._other.refresh()]
        if not (any(changes) or self._is_new):
            return
        if self._compared != (self.trial.detail, self._other.detail):
            self._compared = self.trial.detail, self._other.detail
            self._sides = SideBySide(*self._compared)
        self.pager.subject = self.board.names[self.slot.task]
        self.pager.title = [
            (" ", ""),
            *self.attempt_title(self.slot),
            ("  beside  ", "muted"),
            *self.attempt_title(self._other.slot),
        ]
        self._load()
        self._is_new = False

    def _load(self) -> None:
        state = self.board.state
        why = [self._verdict_lines(trial) for trial in (self.trial, self._other)]
        before: Parts = {"why": Fixed(*why)} if any(why) else {}
        before |= suspect_parts(self.trial)
        after = task_parts(state.tasks[self.slot.task], Fold.SHUT) or {"end": Fixed([])}
        markings = (
            marking_of(state.status_of(self.slot)),
            marking_of(state.status_of(self._other.slot)),
        )
        document = self._sides.document(before, after, self.trial.suspects, markings)
        self.pager.load(document, afresh=self._is_new)

    def _verdict_lines(self, trial: OpenedTrial) -> list[PagerParagraph]:
        parts = verdict_parts(self.board.state, trial.slot, trial.detail, trial.modes)
        return [
            paragraph
            for part in parts.values()
            for paragraph in paragraphs_in(part.blocks(Fold.SHUT, coloured=False))
        ]

    def is_step(self, key: Hashable) -> bool:
        return isinstance(key, PairedRow | Stretch)

    def has_error(self, key: Hashable) -> bool:
        if isinstance(key, Stretch):
            return False  # What both trials met explains no difference.
        return isinstance(key, PairedRow) and any(map(is_error, self._sides.steps_of(key)))

    def go_to(self, key: Hashable) -> None:
        is_in_a_stretch = isinstance(self.pager.key, Stretch) and key == self.pager.part.leads_to
        if isinstance(key, int):
            key = self._sides.row_of(key)
        if isinstance(key, PairedRow) and self._sides.open_stretches(around=key):
            self._load()
        self.pager.go_to(key, unfold=not is_in_a_stretch)

    def search(self, query: str) -> None:
        if query and self._sides.open_stretches():
            self._load()
        super().search(query)

    def action_match(self, step: int) -> None:
        if self.pager.searching:
            super().action_match(step)
        else:
            self.go_to_next(self._sides.differs, step, "difference")

    def action_attempt(self, step: int) -> None:
        other = self._other.slot
        for _ in range(2):  # The second step is over the left trial itself.
            other = other._replace(attempt=(other.attempt + step) % len(self.board.state.plans))
            if other != self.slot:
                self.show(self.slot, other)
                return

    def action_next_condition(self) -> None:
        conditions = len(self.board.state.conditions)
        other = self.slot._replace(condition=(self._other.slot.condition + 1) % conditions)
        if other == self.slot:
            other = self.board.counterpart(self.slot) or self._other.slot
        self.show(self.slot, other)

    def action_swap(self) -> None:
        self.show(self._other.slot, self.slot)

    def action_alone(self) -> None:
        self.post_message(OpenTrial(self.slot))

    def show(self, left: Slot, right: Slot) -> None:
        self._choose(self.board, left, right)
        self.update()
