"""One trial as a document: what matters first, and then a line for each step."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

from passgrid.core.base.text import last_line, name_key, one_line
from passgrid.core.vocabulary import expected_calls
from passgrid.core.vocabulary.events import Slot, Step, Task, TrialDetail
from passgrid.core.vocabulary.state import FAIL
from passgrid.core.vocabulary.values import as_text
from passgrid.tui.board import Board
from passgrid.tui.documents.bisection import replies_side_by_side
from passgrid.tui.documents.calls import CallsPart
from passgrid.tui.documents.passages import Passage, passages_of
from passgrid.tui.documents.sections import (
    Parts,
    Section,
    files_summary,
    statement,
    suspect_parts,
    verdict_parts,
)
from passgrid.tui.documents.steps import StepPart, shown_number, shown_numbers, suspicions_by_step
from passgrid.tui.opened_trial import OpenedTrial
from passgrid.tui.paragraphs import Document, Fold, Part

if TYPE_CHECKING:
    from passgrid.core.reading.diagnosis.suspects import Suspect

# With more steps than this, the texts around them start shut, so that the steps are in view.
_FEW_STEPS = 4


def with_steps(
    before: Parts, steps: Sequence[Step], after: Parts, suspects: Sequence[Suspect] = ()
) -> Document:
    """A step's key is its number, from 1."""
    others = before | after
    suspicions = suspicions_by_step(steps, suspects)

    def part(key: Hashable) -> Part:
        if isinstance(key, int):
            return StepPart(steps, key, suspicions.get(key, ""))
        return others[key]

    def shown_at(key: Hashable) -> Hashable:
        return shown_number(steps, key) if isinstance(key, int) else key

    return Document([*before, *shown_numbers(steps), *after], part, shown_at)


def trial_document(board: Board, trial: OpenedTrial) -> Document:
    slot, detail, suspects = trial.slot, trial.detail, trial.suspects
    state = board.state
    task = state.tasks[slot.task]
    running = state.running.get(slot)
    fold = Fold.SHUT if len(detail.steps) > _FEW_STEPS else Fold.SHORT
    before = verdict_parts(state, slot, detail, trial.modes) | suspect_parts(trial)
    if bisection := state.review(slot).bisection:
        if bisection.call:
            before["replies"] = replies_side_by_side(bisection)
        else:
            before["bisection"] = statement("Tested", one_line(bisection.conclusion, 600))
    did_fail = (state.review(slot).graded or state.status_of(slot)) == FAIL
    if detail.steps and (calls := CallsPart.of(task, detail.steps, did_fail)):
        before["calls"] = calls
    before |= task_parts(task, fold)
    if detail.answer is not None:
        before["answer"] = Section.of("Answer", detail.answer, fold, "markdown")
    if detail.diff is not None:
        passage = Passage(detail.diff, "diff")
        before["files"] = Section("Files", [passage], gist=files_summary(detail.diff))
    about: Parts = {"about": _about(board, slot, detail, Fold.SHUT if running else Fold.SHORT)}
    output = _output_parts(detail, Fold.SHORT if running else fold)
    if not running and fold is Fold.SHUT:
        return with_steps(before | output, detail.steps, about, suspects)
    if not running:
        return with_steps(before, detail.steps, output | about, suspects)
    # What it is producing comes last, so that following the end shows that.
    if not (detail.steps or output):
        output["so far"] = statement("So far", one_line(running.latest, 2000) or "Nothing yet.")
    return with_steps(before | about, detail.steps, output)


def task_parts(task: Task, fold: Fold) -> Parts:
    parts: Parts = {}
    if task.input:
        parts["input"] = Section.of("Input", task.input, fold, "markdown")
    if task.expected is not None:
        parts["expected"] = Section.of("Expected", task.expected, fold)
    return parts


def _output_parts(detail: TrialDetail, fold: Fold) -> Parts:
    parts: Parts = {}
    for title, text in (("Output", detail.stdout), ("Stderr", detail.stderr)):
        if text:
            gist = last_line(text) if fold is Fold.SHUT else ""
            parts[title] = Section(title, passages_of(text), fold, gist)
    return parts


def _about(board: Board, slot: Slot, detail: TrialDetail, fold: Fold) -> Section:
    recording, own_slot = board.feed.source_of(slot)
    state = recording.state
    facts = {
        name: as_text(value)
        for name, value in state.tasks[own_slot.task].fields.items()
        if name_key(name) != name_key(expected_calls.FIELD)
    }
    if state.origin.has_seed:
        facts["seed"] = as_text(state.trial(own_slot).seed)
    facts["exit code"] = as_text(detail.exit_code)
    facts["scratch folder"] = detail.kept
    facts["run it again"] = board.rerun_command(slot) or ""
    passages = [Passage(state.tasks[own_slot.task].id, label="task")]
    passages += [Passage(value, label=name) for name, value in facts.items() if value]
    return Section("About", passages, fold)
