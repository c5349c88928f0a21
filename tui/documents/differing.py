"""This module sets two runs of lines side by side, and marks what differs."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import accumulate, groupby, zip_longest
from typing import NamedTuple

from rapidfuzz.distance import Indel

from passgrid.core.base.regexes import lazy_regex
from passgrid.core.base.text import count
from passgrid.core.records.state import ERROR, FAIL, PASS
from passgrid.tui.documents.passages import gap
from passgrid.tui.paragraphs import Block, Fold, MarkedText, PagerParagraph

Pair = tuple[int | None, int | None]  # A pair has an index on each side, or None for a gap.
Likeness = Callable[[int], Hashable]  # This gives what an item is compared by.

_MOST_COMPARED = 12_000  # Finding the longest common run takes memory by the square of this.
_CONTEXT_LINES = 2
_MOST_SHORT_ROWS = 24
_WORD = lazy_regex(r"\w+|\W")


class Marking(NamedTuple):
    """A marking gives the sign and the colour of one side's lines, where the sides differ."""

    sign: str
    colour: str


Markings = tuple[Marking, Marking]
WRONG_BESIDE_RIGHT = Marking("-", "fail"), Marking("+", "pass")


def marking_of(status: int) -> Marking:
    """Return the marking of a trial's side, which follows its verdict and not its position."""
    wrong, right = WRONG_BESIDE_RIGHT
    by_status = {FAIL: wrong, PASS: right, ERROR: Marking("!", "error")}
    return by_status.get(status, Marking("~", "muted"))


def aligned(
    left: Sequence[int], right: Sequence[int], likenesses: Sequence[tuple[Likeness, Likeness]]
) -> Iterator[Pair]:
    """Pair items by the first likeness, those left over by the next, and the rest by order."""
    if not (likenesses and left and right) or max(len(left), len(right)) > _MOST_COMPARED:
        yield from zip_longest(left, right)
        return
    (of_left, of_right), *looser = likenesses
    numbers: dict[Hashable, int] = {}  # Small numbers are quick to compare, and cannot collide.
    left_items = [numbers.setdefault(of_left(index), len(numbers)) for index in left]
    right_items = [numbers.setdefault(of_right(index), len(numbers)) for index in right]
    left_done = right_done = 0
    for run in Indel.opcodes(left_items, right_items).as_matching_blocks():
        yield from aligned(left[left_done : run.a], right[right_done : run.b], looser)
        left_done = run.a + run.size
        right_done = run.b + run.size
        yield from zip(left[run.a : left_done], right[run.b : right_done], strict=True)


def beside(
    left: list[PagerParagraph], right: list[PagerParagraph], fold: Fold, markings: Markings
) -> list[Block]:
    """Return a block for each pair of lines. Long stretches are cut unless `fold` is FULL."""
    by_text = (lambda index: left[index].text, lambda index: right[index].text)
    rows: list[tuple[PagerParagraph | None, PagerParagraph | None]] = [
        (None if one is None else left[one], None if other is None else right[other])
        for one, other in aligned(range(len(left)), range(len(right)), [by_text])
    ]
    blocks: list[Block] = []
    for are_equal, run in groupby(rows, key=lambda row: _are_equal(*row)):
        stretch = list(run)
        most = 2 * _CONTEXT_LINES + 1 if are_equal else _MOST_SHORT_ROWS
        if fold is Fold.FULL or len(stretch) <= most:
            blocks += [marked(*row, markings) for row in stretch]
            continue
        kept = most // 2
        left_out = gap(count(len(stretch) - 2 * kept, "equal line" if are_equal else "more line"))
        left_out.gutter = [("      ", "")]
        blocks += [marked(*row, markings) for row in stretch[:kept]]
        blocks.append([[left_out], []])
        blocks += [marked(*row, markings) for row in stretch[-kept:]]
    return blocks


def _are_equal(left: PagerParagraph | None, right: PagerParagraph | None) -> bool:
    return left is not None and right is not None and left.text == right.text


def marked(
    left: PagerParagraph | None,
    right: PagerParagraph | None,
    markings: Markings = WRONG_BESIDE_RIGHT,
    differ: bool = False,
) -> Block:
    """Return two lines as a block, marked if their texts differ or `differ` is set."""
    if differ or not _are_equal(left, right):
        left_marking, right_marking = markings
        if left:
            _mark_line(left, *left_marking)
        if right:
            _mark_line(right, *right_marking)
        if left and right:
            _mark_words(left, right, left_marking.colour, right_marking.colour)
    return [[left] if left else [], [right] if right else []]


def _mark_line(paragraph: PagerParagraph, sign: str, colour: str) -> None:
    """Tint the paragraph, and put `sign` in place of the first character of its gutter."""
    (first, style), *rest = paragraph.gutter
    paragraph.gutter = [(sign, f"bold {colour}"), (first[1:], style), *rest]
    paragraph.background = paragraph.background or f"{colour}/10"


def _mark_words(
    left: PagerParagraph, right: PagerParagraph, left_colour: str, right_colour: str
) -> None:
    """Underline the words that differ, unless the lines have too little in common for that."""
    left_words = _WORD.findall(left.text)
    right_words = _WORD.findall(right.text)
    if max(len(left_words), len(right_words)) > _MOST_COMPARED:
        return
    left_offsets = list(accumulate(map(len, left_words), initial=0))
    right_offsets = list(accumulate(map(len, right_words), initial=0))
    left_marks = []
    right_marks = []
    for change in Indel.opcodes(left_words, right_words):
        if change.tag != "equal":
            start, end = left_offsets[change.src_start], left_offsets[change.src_end]
            left_marks.append(MarkedText(start, end, f"bold underline on {left_colour}/35"))
            start, end = right_offsets[change.dest_start], right_offsets[change.dest_end]
            right_marks.append(MarkedText(start, end, f"bold underline on {right_colour}/35"))
    changed = sum(mark.end - mark.start for mark in left_marks + right_marks)
    is_single_word = len(left_words) <= 3
    if is_single_word or 2 * changed <= len(left.text) + len(right.text):
        left.marks = [*left.marks, *left_marks]
        right.marks = [*right.marks, *right_marks]
