"""This document compares two trials of a task. Equal steps share a row, and stretches fold."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Hashable, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

from passgrid.core.base.text import count
from passgrid.core.records.events import Step, StepKind, TrialDetail
from passgrid.core.records.steps import canonical
from passgrid.tui.documents.differing import Likeness, Markings, Pair, aligned, beside, marked
from passgrid.tui.documents.passages import Passage, passages_of
from passgrid.tui.documents.sections import Parts, TrialSection, files_summary
from passgrid.tui.documents.steps import StepPart, shown_number, shown_numbers, suspicions_by_step
from passgrid.tui.paragraphs import Block, Fixed, Fold, PagerDocument, PagerParagraph, PagerPart

if TYPE_CHECKING:
    from passgrid.core.analysis.diagnosis.suspects import Suspect

_SHORTEST_FOLDED_STRETCH = 4


class PairedRow(NamedTuple):
    """This is the key of a pair of steps."""

    number: int


class Stretch(NamedTuple):
    """This is the key of some equal rows that are shown as one."""

    first: int
    last: int


class _Side:
    def __init__(self, steps: Sequence[Step]) -> None:
        self.steps = steps
        self.shown = [number - 1 for number in shown_numbers(steps)]  # These count from 0.
        # Two conditions may differ in the model's name, which is no difference in what was done.
        self.kinds = [
            (step.kind, "" if step.kind is StepKind.MODEL else step.name) for step in steps
        ]
        self.calls = [
            (kind, canonical(step.arguments)) for kind, step in zip(self.kinds, steps, strict=True)
        ]
        self.contents = [
            (call, step.text, step.error) for call, step in zip(self.calls, steps, strict=True)
        ]

    def likenesses(self) -> list[Likeness]:
        return [self.contents.__getitem__, self.calls.__getitem__, self.kinds.__getitem__]


class SideBySide:
    def __init__(self, left: TrialDetail, right: TrialDetail) -> None:
        self._left = _Side(left.steps)
        self._right = _Side(right.steps)
        likenesses = list(zip(self._left.likenesses(), self._right.likenesses(), strict=True))
        self._pairs = list(aligned(self._left.shown, self._right.shown, likenesses))
        self._is_equal = [self._are_equal(pair) for pair in self._pairs]
        self._moved = self._find_moved()
        self._texts = _texts_of(left, right)
        self._opened: set[Stretch] = set()
        self._stretches = self._find_stretches()

    def document(
        self, before: Parts, after: Parts, suspects: Sequence[Suspect], markings: Markings
    ) -> PagerDocument:
        """Build the document. The suspects are those of the left trial."""
        others = before | self._text_parts(markings) | after
        suspicions = suspicions_by_step(self._left.steps, suspects)

        def part(key: Hashable) -> PagerPart:
            if isinstance(key, PairedRow):
                return self._row_part(key.number, suspicions, markings)
            if isinstance(key, Stretch):
                return self._stretch_part(key)
            return others[key]

        keys: list[Hashable] = [*before]
        shown_up_to = 0
        for stretch in self._stretches:
            if stretch not in self._opened:
                keys += map(PairedRow, range(shown_up_to, stretch.first))
                keys.append(stretch)
                shown_up_to = stretch.last + 1
        keys += map(PairedRow, range(shown_up_to, len(self._pairs)))
        return PagerDocument([*keys, *self._texts, *after], part)

    def open_stretches(self, around: PairedRow | None = None) -> bool:
        """Open the stretch that hides a row, or all of them. Return whether any was shut."""
        wanted = {
            stretch
            for stretch in self._stretches
            if around is None or stretch.first <= around.number <= stretch.last
        }
        was_shut = bool(wanted - self._opened)
        self._opened |= wanted
        return was_shut

    def row_of(self, step: int) -> PairedRow:
        """Return the row of one of the left trial's steps, counted from 1."""
        index = shown_number(self._left.steps, step) - 1
        return PairedRow([left for left, _ in self._pairs].index(index))

    def steps_of(self, row: PairedRow) -> list[Step]:
        sides = zip((self._left, self._right), self._pairs[row.number], strict=True)
        return [side.steps[index] for side, index in sides if index is not None]

    def differs(self, key: Hashable) -> bool:
        if isinstance(key, PairedRow):
            return not self._is_equal[key.number] and key.number not in self._moved
        return key in self._texts and len(set(self._texts[key])) > 1

    def _are_equal(self, pair: Pair) -> bool:
        left, right = pair
        if left is None or right is None:
            return False
        return self._left.contents[left] == self._right.contents[right]

    def _find_moved(self) -> set[int]:
        """Return the rows with one step that the other trial took too, but at another point."""
        only_left: defaultdict[Hashable, deque[int]] = defaultdict(deque)
        for row, (left, right) in enumerate(self._pairs):
            if left is not None and right is None:
                only_left[self._left.contents[left]].append(row)
        moved = set()
        for row, (left, right) in enumerate(self._pairs):
            if left is None and right is not None and only_left[self._right.contents[right]]:
                moved |= {row, only_left[self._right.contents[right]].popleft()}
        return moved

    def _find_stretches(self) -> list[Stretch]:
        stretches = []
        for is_equal, run in groupby(range(len(self._pairs)), key=self._is_equal.__getitem__):
            rows = list(run)
            if is_equal and len(rows) >= _SHORTEST_FOLDED_STRETCH:
                stretches.append(Stretch(rows[1], rows[-2]))  # Its ends stay, as context.
        return stretches

    def _row_part(self, row: int, suspicions: dict[int, str], markings: Markings) -> PagerPart:
        left_index, right_index = self._pairs[row]
        left = right = None
        if left_index is not None:
            left = StepPart(self._left.steps, left_index + 1, suspicions.get(left_index + 1, ""))
        if right_index is not None:
            right = StepPart(self._right.steps, right_index + 1)
        if left and right and self.differs(PairedRow(row)):
            left.contrast_with(right)
            right.contrast_with(left)
        part = _Both(left, right, self.differs(PairedRow(row)), markings)
        part.place = left.place if left else f"right {right.place if right else ''}"
        return part

    def _stretch_part(self, stretch: Stretch) -> PagerPart:
        text = f"… {count(stretch.last - stretch.first + 1, 'equal step')}"
        line = PagerParagraph(text, "italic muted", [Fold.SHUT.sign])
        return Fixed([line], [], leads_to=PairedRow(stretch.first))

    def _text_parts(self, markings: Markings) -> Parts:
        parts: Parts = {}
        for title, (one, other) in self._texts.items():
            sections = _section(str(title), one), _section(str(title), other)
            parts[title] = _Both(*sections, one != other, markings)
            if one != other:
                parts[title].fold = Fold.SHORT
        return parts


def _texts_of(left: TrialDetail, right: TrialDetail) -> dict[Hashable, tuple[str, str]]:
    """Return both trials' texts by title, without those that neither has."""
    texts = {
        "Answer": (left.answer or "", right.answer or ""),
        "Files": (left.diff or "", right.diff or ""),
        "Output": (left.stdout, right.stdout),
        "Stderr": (left.stderr, right.stderr),
    }
    return {title: pair for title, pair in texts.items() if any(pair)}


def _section(title: str, text: str) -> TrialSection:
    if title == "Files":
        return TrialSection(title, [Passage(text, "diff")], gist=files_summary(text))
    return TrialSection(title, passages_of(text) if text else [])


class _Both(PagerPart):
    """This part pairs a step or a section of each trial. Either may be absent."""

    fold = Fold.SHUT

    def __init__(
        self,
        left: StepPart | TrialSection | None,
        right: StepPart | TrialSection | None,
        differs: bool,
        markings: Markings,
    ) -> None:
        self._sides = left, right
        self.differs = differs
        self._markings = markings

    def blocks(self, fold: Fold, coloured: bool) -> Sequence[Block]:
        left, right = (side.headline(fold) if side else None for side in self._sides)
        if self.differs:
            blocks = [marked(left, right, self._markings, differ=True)]
        else:
            blocks = [[_dimmed(left), _dimmed(right)]]
        if fold is Fold.SHUT:
            return blocks
        first = self._sides[0]
        if isinstance(first, StepPart) and (why := first.suspect_lines()):
            blocks.append([why, []])
        if not self.differs or None in self._sides:
            return [*blocks, [side.body(fold, coloured) if side else [] for side in self._sides]]
        # Whole texts are compared, and without syntax colours, so that the marks stand out.
        left_lines, right_lines = (side.body(Fold.FULL, False) for side in self._sides if side)
        return blocks + beside(left_lines, right_lines, fold, self._markings)


def _dimmed(headline: PagerParagraph | None) -> list[PagerParagraph]:
    if headline is None:
        return []
    headline.marks = ()
    headline.style = "muted"
    return [headline]
