"""A failing trial beside a passing one."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import accumulate, chain, zip_longest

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
from passgrid.tui.widgets.pager import Block, Mark, Paragraph, paragraphs, section

_MOST_COMPARED = 1_500  # Words of a line, lines of a text, or steps. The comparison is quadratic.


def comparison_document(
    board: Board, failing: Slot, passing: Slot
) -> tuple[list[Block], Paragraph | None]:
    """The document, and the paragraph of the suspect step, or else of the first difference."""
    state = board.state
    details = [
        board.feed.detail(slot) or TrialDetail(*state.names(slot)) for slot in (failing, passing)
    ]
    task, note = state.tasks[failing.task], state.note(failing)
    shared = section("Why it failed", modes_text(board, failing))
    shared += paragraphs(details[0].reason or note.reason or "No reason was recorded.", "fail", 2)
    shared += suspect_paragraphs(suspects := suspects_of(board, failing, details[0]))
    blocks: list[Block] = [[shared[1:]]]
    sides = [(f"#{failing.attempt + 1} failed", "fail"), (f"#{passing.attempt + 1} passed", "pass")]

    def add(title: str, compared: Sequence[Block]) -> None:
        heads = [
            [Paragraph(f"{title}  {label}", "bold accent", marks=[Mark(len(title), 99, colour)])]
            for label, colour in sides
        ]
        blocks.extend([[[Paragraph("")]], heads, *compared])

    first_difference = None
    if details[0].steps or details[1].steps:
        flags = {each.step - 1: suspect_flag(each) for each in suspects[:1]}
        compared = list(_compare_steps(details[0].steps, details[1].steps, flags))
        marked = (p for block in compared for column in block for p in column if p.background)
        first_difference = next(chain(flags.values(), marked), None)
        add("Steps", compared)
    for title, part in (("Answer", "answer"), ("Output", "stdout"), ("Standard error", "stderr")):
        left, right = (getattr(detail, part) or "" for detail in details)
        if left or right:
            add(title, list(_compare(paragraphs(left, indent=2), paragraphs(right, indent=2))))
    return [*blocks, [task_paragraphs(task)]], first_difference


def _aligned(left: Sequence[str], right: Sequence[str]) -> Iterator[tuple[int | None, int | None]]:
    """Indices that belong side by side. None stands where one side has nothing."""
    runs = [("", 0, len(left), 0, len(right))]
    if max(len(left), len(right)) <= _MOST_COMPARED:
        runs = SequenceMatcher(None, left, right, autojunk=False).get_opcodes()  # type: ignore[assignment]
    for _, a, a_end, b, b_end in runs:
        yield from zip_longest(range(a, a_end), range(b, b_end))


def _compare_steps(
    left: list[Step], right: list[Step], flags: dict[int, Paragraph]
) -> Iterator[Block]:
    """What both trials did, in whatever order, is dimmed to a line, so that the rest stands out."""
    sides = [
        [step_paragraphs(step, number, timed=False) for number, step in enumerate(steps, 1)]
        for steps in (left, right)
    ]
    texts = [["\n".join(p.text for p in step) for step in side] for side in sides]
    pairs = list(_aligned(*([step[0].text for step in side] for side in sides)))
    alike = {
        (a, b) for a, b in pairs if a is not None and b is not None and texts[0][a] == texts[1][b]
    }
    odd = [
        Counter(
            texts[side][at]
            for pair in pairs
            if pair not in alike and (at := pair[side]) is not None
        )
        for side in (0, 1)
    ]
    moved = [odd[0] & odd[1], odd[0] & odd[1]]
    for pair in pairs:
        shared: list[list[Paragraph]] = [[], []]
        own: list[list[Paragraph]] = [[], []]
        for side, at in enumerate(pair):
            if at is None:
                continue
            if pair in alike or moved[side][texts[side][at]] > 0:
                moved[side][texts[side][at]] -= pair not in alike
                shared[side] = [_brief(sides[side][at])]
            else:
                own[side] = sides[side][at]
        if pair[0] is not None and pair[0] in flags:
            yield [[flags[pair[0]]], []]
        yield shared
        yield from _compare(*own)


def _brief(step: list[Paragraph]) -> Paragraph:
    head = step[0]
    text = (
        head.text if head.text.endswith(")") or len(step) == 1 else f"{head.text}: {step[1].text}"
    )
    return Paragraph(one_line(text, 160), "muted", head.gutter)


def _compare(left: list[Paragraph], right: list[Paragraph]) -> Iterator[Block]:
    for a, b in _aligned([p.text for p in left], [p.text for p in right]):
        one, other = None if a is None else left[a], None if b is None else right[b]
        if not (one and other and one.text == other.text):
            for paragraph, colour, sign in ((one, "fail", "-"), (other, "pass", "+")):
                if paragraph:
                    indent = "".join(text for text, _ in paragraph.gutter)
                    paragraph.background = f"{colour}/10"
                    paragraph.gutter = [
                        (sign, f"bold {colour}"),
                        (indent.removeprefix(" "), "muted"),
                    ]
            if one and other:
                _mark_words(one, other)
        yield [[one] if one else [], [other] if other else []]


def _mark_words(one: Paragraph, other: Paragraph) -> None:
    words = [re.findall(r"\w+|\W", paragraph.text) for paragraph in (one, other)]
    if max(map(len, words)) > _MOST_COMPARED:
        return
    starts = [[0, *accumulate(map(len, side))] for side in words]
    for change, a, a_end, b, b_end in SequenceMatcher(None, words[0], words[1]).get_opcodes():
        if change != "equal":
            one.marks = [
                *one.marks,
                Mark(starts[0][a], starts[0][a_end], "bold underline on fail/40"),
            ]
            other.marks = [
                *other.marks,
                Mark(starts[1][b], starts[1][b_end], "bold underline on pass/35"),
            ]
