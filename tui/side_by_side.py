"""A document that shows a failing trial on the left and a passing one on the right."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import accumulate, zip_longest
from typing import NamedTuple

from passgrid.core.base.text import one_line
from passgrid.core.vocabulary.events import Slot, Step, TrialDetail
from passgrid.tui.board import Board
from passgrid.tui.documents import (
    modes_text,
    step_paragraphs,
    suspect_flag,
    suspect_paragraphs,
    suspects_of,
    task_paragraphs,
)
from passgrid.tui.paragraphs import Block, Mark, Paragraph, as_column, paragraphs, section

_MOST_COMPARED = 1_500  # Words of a line, lines of a text, or steps. The comparison is quadratic.


class SideBySide(NamedTuple):
    blocks: list[Block]
    # Where to start reading: the suspect step, or else the first step that differs.
    highlight: Paragraph | None


def comparison_document(board: Board, failing: Slot, passing: Slot) -> SideBySide:
    state = board.state
    left = board.feed.detail(failing) or TrialDetail(*state.names(failing))
    right = board.feed.detail(passing) or TrialDetail(*state.names(passing))
    reason = left.reason or state.note(failing).reason or "No reason was recorded."
    opening = section("Why it failed", modes_text(board, failing))
    opening += paragraphs(reason, "fail", indent=2)
    suspects = suspects_of(board, failing, left)
    opening += suspect_paragraphs(suspects)
    blocks: list[Block] = [[as_column(opening)]]

    highlight = None
    if left.steps or right.steps:
        flags = {}
        if suspects:
            highlight = suspect_flag(suspects[0])
            flags[suspects[0].step - 1] = highlight
        steps = list(_compare_steps(left.steps, right.steps, flags))
        if highlight is None:
            highlight = _first_difference(steps)
        blocks += _headings("Steps", failing, passing)
        blocks += steps

    texts = [
        ("Answer", left.answer or "", right.answer or ""),
        ("Output", left.stdout, right.stdout),
        ("Standard error", left.stderr, right.stderr),
    ]
    for title, left_text, right_text in texts:
        if left_text or right_text:
            blocks += _headings(title, failing, passing)
            blocks += _compare(paragraphs(left_text, indent=2), paragraphs(right_text, indent=2))
    blocks.append([task_paragraphs(state.tasks[failing.task])])
    return SideBySide(blocks, highlight)


def _headings(title: str, failing: Slot, passing: Slot) -> list[Block]:
    """A blank line, and then a heading over each side."""

    def heading(label: str, colour: str) -> Paragraph:
        text = f"{title}  {label}"
        return Paragraph(text, "bold accent", marks=[Mark(len(title), len(text), colour)])

    left = heading(f"#{failing.attempt + 1} failed", "fail")
    right = heading(f"#{passing.attempt + 1} passed", "pass")
    blank_line: Block = [[Paragraph("")]]
    return [blank_line, [[left], [right]]]


def _first_difference(blocks: list[Block]) -> Paragraph | None:
    for block in blocks:
        for column in block:
            for paragraph in column:
                if paragraph.background:
                    return paragraph
    return None


def _aligned(left: Sequence[str], right: Sequence[str]) -> Iterator[tuple[int | None, int | None]]:
    """Pair the indices that belong side by side. None stands where one side has nothing."""
    if max(len(left), len(right)) > _MOST_COMPARED:
        yield from zip_longest(range(len(left)), range(len(right)))
        return
    matcher = SequenceMatcher(None, left, right, autojunk=False)
    for _, left_start, left_end, right_start, right_end in matcher.get_opcodes():
        yield from zip_longest(range(left_start, left_end), range(right_start, right_end))


class _Side:
    """One trial's steps, as paragraphs, and the text by which they are compared."""

    def __init__(self, steps: list[Step]) -> None:
        self.steps = [
            step_paragraphs(step, number, timed=False) for number, step in enumerate(steps, 1)
        ]
        self.headlines = [step[0].text for step in self.steps]
        self.texts = ["\n".join(paragraph.text for paragraph in step) for step in self.steps]
        self.shared: set[int] = set()  # The steps that the other trial took too.

    def unshared_texts(self) -> Counter[str]:
        return Counter(text for index, text in enumerate(self.texts) if index not in self.shared)

    def share(self, texts: Counter[str]) -> None:
        """Mark the earliest steps with these texts as shared, as often as each is counted."""
        remaining = texts.copy()
        for index, text in enumerate(self.texts):
            if index not in self.shared and remaining[text] > 0:
                remaining[text] -= 1
                self.shared.add(index)

    def if_shared(self, index: int | None) -> list[Paragraph]:
        """The step as one dim line, if the other trial took it too."""
        if index is None or index not in self.shared:
            return []
        headline, *body = self.steps[index]
        text = headline.text
        is_call = text.endswith(")")
        if body and not is_call:
            text += f": {body[0].text}"
        return [Paragraph(one_line(text, 160), "muted", headline.gutter)]

    def if_own(self, index: int | None) -> list[Paragraph]:
        """The whole step, if only this trial took it."""
        if index is None or index in self.shared:
            return []
        return self.steps[index]


def _compare_steps(
    left_steps: list[Step], right_steps: list[Step], flags: dict[int, Paragraph]
) -> Iterator[Block]:
    """Align two trials' steps, and dim those that both took, so that the rest stands out.

    `flags` holds a line to put above a step on the left, by the step's index.
    """
    left = _Side(left_steps)
    right = _Side(right_steps)
    pairs = list(_aligned(left.headlines, right.headlines))
    for left_index, right_index in pairs:
        if left_index is None or right_index is None:
            continue
        if left.texts[left_index] == right.texts[right_index]:
            left.shared.add(left_index)
            right.shared.add(right_index)
    # A step that both took is shared even if they took it at different points.
    moved = left.unshared_texts() & right.unshared_texts()
    left.share(moved)
    right.share(moved)
    for left_index, right_index in pairs:
        if left_index in flags:
            yield [[flags[left_index]], []]
        yield [left.if_shared(left_index), right.if_shared(right_index)]
        yield from _compare(left.if_own(left_index), right.if_own(right_index))


def _compare(left: list[Paragraph], right: list[Paragraph]) -> Iterator[Block]:
    """Align two runs of paragraphs, one pair to a block, and mark those that differ."""
    left_texts = [paragraph.text for paragraph in left]
    right_texts = [paragraph.text for paragraph in right]
    for left_index, right_index in _aligned(left_texts, right_texts):
        left_column = [] if left_index is None else [left[left_index]]
        right_column = [] if right_index is None else [right[right_index]]
        if left_column and right_column:
            _mark_pair(left_column[0], right_column[0])
        elif left_column:
            _mark_line(left_column[0], "-", "fail")
        else:
            _mark_line(right_column[0], "+", "pass")
        yield [left_column, right_column]


def _mark_pair(left: Paragraph, right: Paragraph) -> None:
    if left.text != right.text:
        _mark_line(left, "-", "fail")
        _mark_line(right, "+", "pass")
        _mark_words(left, right)


def _mark_line(paragraph: Paragraph, sign: str, colour: str) -> None:
    """Tint the paragraph, and put `sign` in place of the first space of its gutter."""
    gutter_text = "".join(text for text, _ in paragraph.gutter)
    paragraph.gutter = [(sign, f"bold {colour}"), (gutter_text.removeprefix(" "), "muted")]
    paragraph.background = f"{colour}/10"


def _mark_words(left: Paragraph, right: Paragraph) -> None:
    """Underline the words in which two paragraphs differ."""
    left_words = re.findall(r"\w+|\W", left.text)
    right_words = re.findall(r"\w+|\W", right.text)
    if max(len(left_words), len(right_words)) > _MOST_COMPARED:
        return
    left_offsets = list(accumulate(map(len, left_words), initial=0))
    right_offsets = list(accumulate(map(len, right_words), initial=0))
    left_marks = list(left.marks)
    right_marks = list(right.marks)
    matcher = SequenceMatcher(None, left_words, right_words)
    for change, left_start, left_end, right_start, right_end in matcher.get_opcodes():
        if change == "equal":
            continue
        left_marks.append(
            Mark(left_offsets[left_start], left_offsets[left_end], "bold underline on fail/40")
        )
        right_marks.append(
            Mark(right_offsets[right_start], right_offsets[right_end], "bold underline on pass/35")
        )
    left.marks = left_marks
    right.marks = right_marks
