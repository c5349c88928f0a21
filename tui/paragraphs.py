"""A document is made of these parts. `Pager` wraps them to the screen's width and shows them."""

from __future__ import annotations

import enum
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from passgrid.core.base.text import head_and_tail, printable
from passgrid.tui.lines import Span

MOST_SHOWN_CHARACTERS = 270_000  # This is a little more than a recording keeps of one text.


class MarkedText(NamedTuple):
    """This stretch of a paragraph's text has a style of its own."""

    start: int
    end: int
    style: str


@dataclass(eq=False, slots=True)
class PagerParagraph:
    text: str
    style: str = ""
    gutter: Sequence[Span] = ()  # It precedes the first row, and the others are indented as far.
    marks: Sequence[MarkedText] = ()
    background: str = ""
    is_one_row: bool = False  # It is cut at the edge, and not wrapped.
    margin: str = ""  # It stands at the right edge of a single row, if there is room.
    hides_more: bool = False  # It stands for text that `Fold.FULL` shows.


# Blocks stand one below the other. A block's columns stand side by side.
Column = Sequence[PagerParagraph]
Block = Sequence[Column]


class Fold(enum.IntEnum):
    SHUT = 0  # The part takes one row.
    SHORT = 1  # Long texts show only their head and tail.
    FULL = 2

    @property
    def sign(self) -> Span:
        return "▸ " if self is Fold.SHUT else "▾ ", "muted/70"


class PagerPart:
    """A part is a piece of a document that folds as one, such as a step."""

    fold: Fold | None = None  # The part starts so. It is None if the part does not fold.
    place = ""  # The title shows this as the part's position.
    leads_to: Hashable | None = None  # Enter goes to the part with this key.

    def blocks(self, fold: Fold, coloured: bool) -> Sequence[Block]:
        """Return the part's blocks. `coloured` may be off for speed, and must not change text."""
        raise NotImplementedError

    def whole_text(self) -> str:
        """Return the part's text without gutters, one column after the other."""
        columns: list[list[str]] = [[], []]
        for block in self.blocks(Fold.FULL, coloured=False):
            for lines, column in zip(columns, block, strict=False):
                lines += [paragraph.text for paragraph in column]
        return "\n\n".join("\n".join(lines) for lines in columns if lines)


class Fixed(PagerPart):
    """This part always looks the same."""

    def __init__(self, *columns: Column, leads_to: Hashable | None = None) -> None:
        self._block = columns
        self.leads_to = leads_to

    def blocks(self, fold: Fold, coloured: bool) -> Sequence[Block]:
        return [self._block]


class PagerDocument(NamedTuple):
    """A document has parts by key. Each is made only when looked at, so length costs little."""

    keys: Sequence[Hashable]
    part: Callable[[Hashable], PagerPart]
    shown_at: Callable[[Hashable], Hashable] = lambda key: key  # It maps a key that has no part.

    @classmethod
    def of(cls, parts: Mapping[Hashable, PagerPart]) -> PagerDocument:
        return cls(list(parts), parts.__getitem__)

    @classmethod
    def plain(cls, *columns: Column) -> PagerDocument:
        return cls.of({"all": Fixed(*columns)})


def paragraphs_in(blocks: Sequence[Block]) -> Iterator[PagerParagraph]:
    for block in blocks:
        for column in block:
            yield from column


def paragraphs(text: str, style: str = "", indent: int = 0) -> list[PagerParagraph]:
    """Return one paragraph for each line of `text`, which is made safe to print."""
    gutter = [(" " * indent, "")]
    shown = printable(head_and_tail(text, MOST_SHOWN_CHARACTERS)).strip("\n")
    return [PagerParagraph(line, style, gutter) for line in shown.split("\n")]


def styled(spans: Sequence[Span]) -> PagerParagraph:
    """Return a paragraph with a mark for each span that has a style."""
    marks = []
    start = 0
    for text, style in spans:
        if text and style:
            marks.append(MarkedText(start, start + len(text), style))
        start += len(text)
    return PagerParagraph("".join(text for text, _ in spans), marks=marks)


def spanned(spans: Sequence[Span], gutter: Sequence[Span] = (), margin: str = "") -> PagerParagraph:
    """Return one row of text in several styles."""
    return replace(styled(spans), gutter=gutter, is_one_row=True, margin=margin)


def section(title: str, remark: str = "") -> list[PagerParagraph]:
    """Return a blank line and a heading."""
    heading = f"{title}  {remark}"
    marks = [MarkedText(len(title), len(heading), "muted")]
    return [PagerParagraph(""), PagerParagraph(heading.rstrip(), "bold accent", marks=marks)]


def as_column(sections: list[PagerParagraph]) -> Column:
    """Drop the blank line before the first heading, for sections that begin a document."""
    return sections[1:]


def labelled(rows: Sequence[tuple[str, str]], label_style: str) -> list[PagerParagraph]:
    """Return a table of (label, text) rows, in which the texts line up."""
    width = max((len(label) for label, _ in rows), default=0)
    return [
        PagerParagraph(text, gutter=[(f"  {label:<{width}}  ", label_style)])
        for label, text in rows
    ]
