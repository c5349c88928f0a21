"""A trial's document shows what matters first, and then a line for each step."""

from __future__ import annotations

import json
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import msgspec

from passgrid.core.analysis.diagnosis.tool_names import named_as_writing
from passgrid.core.base.text import last_line, name_key, one_line
from passgrid.core.input.tasks import field_of
from passgrid.core.records import expected_calls
from passgrid.core.records.events import Bisection, Slot, Step, StepKind, Task, TrialDetail
from passgrid.core.records.expected_calls import Match, arguments_of
from passgrid.core.records.state import FAIL
from passgrid.core.records.values import as_text
from passgrid.tui.board import Board
from passgrid.tui.documents.differing import marked
from passgrid.tui.documents.passages import Passage, passages_of
from passgrid.tui.documents.sections import (
    Parts,
    TrialSection,
    files_summary,
    statement,
    suspect_parts,
    title_span,
    verdict_parts,
)
from passgrid.tui.documents.steps import (
    StepPart,
    is_error,
    shown_number,
    shown_numbers,
    suspicions_by_step,
)
from passgrid.tui.opened_trial import OpenedTrial
from passgrid.tui.paragraphs import (
    Block,
    Fixed,
    Fold,
    PagerDocument,
    PagerParagraph,
    PagerPart,
    paragraphs,
    spanned,
)

if TYPE_CHECKING:
    from passgrid.core.analysis.diagnosis.suspects import Suspect


# With more steps than this, the texts around them start shut, so that the steps are in view.
_FEW_STEPS = 4
_GUTTER = [("  ", "")]
_MOST_SHORT_CALLS = 4


def with_steps(
    before: Parts, steps: Sequence[Step], after: Parts, suspects: Sequence[Suspect] = ()
) -> PagerDocument:
    """Return a document with steps between other parts. A step's key is its number, from 1."""
    others = before | after
    suspicions = suspicions_by_step(steps, suspects)

    def part(key: Hashable) -> PagerPart:
        if isinstance(key, int):
            return StepPart(steps, key, suspicions.get(key, ""))
        return others[key]

    def shown_at(key: Hashable) -> Hashable:
        return shown_number(steps, key) if isinstance(key, int) else key

    return PagerDocument([*before, *shown_numbers(steps), *after], part, shown_at)


def trial_document(board: Board, trial: OpenedTrial) -> PagerDocument:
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
    if detail.steps and (calls := _CallsPart.of(task, detail.steps, did_fail)):
        before["calls"] = calls
    before |= task_parts(task, fold)
    if detail.answer is not None:
        before["answer"] = TrialSection.of("Answer", detail.answer, fold, "markdown")
    if detail.diff is not None:
        passage = Passage(detail.diff, "diff")
        before["files"] = TrialSection("Files", [passage], gist=files_summary(detail.diff))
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
        parts["input"] = TrialSection.of("Input", task.input, fold, "markdown")
    if task.expected is not None:
        parts["expected"] = TrialSection.of("Expected", task.expected, fold)
    return parts


def _output_parts(detail: TrialDetail, fold: Fold) -> Parts:
    parts: Parts = {}
    for title, text in (("Output", detail.stdout), ("Stderr", detail.stderr)):
        if text:
            gist = last_line(text) if fold is Fold.SHUT else ""
            parts[title] = TrialSection(title, passages_of(text), fold, gist)
    return parts


def _about(board: Board, slot: Slot, detail: TrialDetail, fold: Fold) -> TrialSection:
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
    return TrialSection("About", passages, fold)


def replies_side_by_side(result: Bisection) -> Fixed:
    """Set the reply that doomed a trial beside what a branch that passed said there."""
    instead = result.instead or "No branch that went live just there has passed."
    return Fixed(
        _column("This trial said", result.reply, instead, "fail"),
        _column("A branch that passed said", instead, result.reply, "pass"),
    )


def _column(title: str, text: str, other: str, colour: str) -> list[PagerParagraph]:
    """Return one side's lines, with those that the other side lacks in colour."""
    lines = paragraphs(text)
    shared = {paragraph.text for paragraph in paragraphs(other)}
    for line in lines:
        line.style = "muted" if line.text in shared else colour
    return [PagerParagraph(title, f"bold {colour}"), *lines]


class _CallsPart(PagerPart):
    """This part sets expected calls beside actual ones. Its short form shows only what differs."""

    def __init__(
        self, title: str, matches: list[Match], steps: Sequence[Step], did_fail: bool
    ) -> None:
        self._title = title
        self._matches = matches
        self._steps = steps
        self._unmet = [match for match in matches if not match.is_met]
        taken = {match.step for match in matches}
        self._unexpected = [
            index for index, step in enumerate(steps) if index not in taken and _changes_state(step)
        ]
        self.fold = Fold.SHORT if did_fail and (self._unmet or self._unexpected) else Fold.SHUT

    @classmethod
    def of(cls, task: Task, steps: Sequence[Step], did_fail: bool) -> _CallsPart | None:
        """Return the part, or None if the task lists no expected calls."""
        try:
            expected = expected_calls.parse(field_of(task, expected_calls.FIELD))
        except msgspec.ValidationError:
            return None
        title = "Expected" if task.expected is None else "Calls"
        return cls(title, expected_calls.match(expected, steps), steps, did_fail)

    def blocks(self, fold: Fold, coloured: bool) -> Sequence[Block]:
        headline = spanned([(self._summary(), "muted")], [fold.sign, title_span(self._title)])
        blocks: list[Block] = [[[headline]]]
        if fold is Fold.SHUT:
            return blocks
        is_whole = fold is Fold.FULL
        calls = [
            self._pair(match, is_whole) for match in (self._matches if is_whole else self._unmet)
        ]
        calls += [self._extra(index, is_whole) for index in self._unexpected]
        if not is_whole:
            calls = calls[:_MOST_SHORT_CALLS]
            headline.hides_more = True
        return blocks + [block for call in calls for block in call]

    def _summary(self) -> str:
        met = len(self._matches) - len(self._unmet)
        summary = f"{met:,} of {len(self._matches):,} calls made as expected"
        if not self._matches:
            summary = "no call"
        if self._unexpected:
            summary += f"; {len(self._unexpected):,} more that may change state"
        return summary

    def _pair(self, match: Match, is_whole: bool) -> list[Block]:
        """Put the actual call on the left, as a failing trial is beside a passing one."""
        tool = match.expected.tool
        wanted = _heading(f"expected {tool}")
        expected_lines = _argument_lines(match.expected.arguments) if is_whole else []
        if match.step is None:
            _, right = marked(None, wanted)
            return [[[_line("not called", "fail")], [*right, *expected_lines]]]
        blocks: list[Block] = [[[_heading(f"step {match.step + 1} {tool}")], [wanted]]]
        for name, expected, actual, _ in match.wrong:
            blocks.append(marked(_line(f"  {name}: {actual}"), _line(f"  {name}: {expected}")))
        if is_whole:
            blocks.append([_argument_lines(arguments_of(self._steps[match.step])), expected_lines])
        return blocks

    def _extra(self, index: int, is_whole: bool) -> list[Block]:
        step = self._steps[index]
        left, _ = marked(_heading(f"step {index + 1} {step.name}"), None)
        arguments = _argument_lines(arguments_of(step)) if is_whole else []
        return [[[*left, *arguments], [_line("not expected", "muted")]]]


def _changes_state(step: Step) -> bool:
    if step.kind is not StepKind.TOOL or is_error(step):
        return False
    if step.writes is None:
        return bool(named_as_writing(step.name))
    return step.writes


def _heading(text: str) -> PagerParagraph:
    return PagerParagraph(one_line(text), "bold", _GUTTER, is_one_row=True)


def _line(text: str, style: str = "") -> PagerParagraph:
    indent = text[: len(text) - len(text.lstrip(" "))]
    return PagerParagraph(indent + one_line(text, 2_000), style, _GUTTER)


def _argument_lines(arguments: dict[str, Any]) -> list[PagerParagraph]:
    return [
        _line(f"  {name}: {json.dumps(value, ensure_ascii=False)}", "muted")
        for name, value in sorted(arguments.items())
    ]
