"""What a document is made of. `Pager` wraps it to the screen's width and shows it."""

from __future__ import annotations

import enum
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from passgrid.core.base.text import head_and_tail, printable
from passgrid.tui.lines import Span

MOST_SHOWN_CHARACTERS = 270_000  # Of one text; a little more than a recording keeps.


class MarkedText(NamedTuple):
    """A stretch of a paragraph's text that has a style of its own."""

    start: int
    end: int
    style: str


@dataclass(eq=False, slots=True)
class PagerParagraph:
    text: str
    style: str = ""
    gutter: Sequence[Span] = ()  # Before its first row; the other rows are indented as far.
    marks: Sequence[MarkedText] = ()
    background: str = ""
    is_one_row: bool = False  # It is cut at the edge, and not wrapped.
    margin: str = ""  # At the right edge, if it is one row and there is room.
    hides_more: bool = False  # It stands for text that `Fold.FULL` shows.


# Blocks stand one below the other. A block's columns stand side by side.
Column = Sequence[PagerParagraph]
Block = Sequence[Column]


class Fold(enum.IntEnum):
    SHUT = 0  # One row.
    SHORT = 1  # Long texts show only their head and tail.
    FULL = 2

    @property
    def sign(self) -> Span:
        return "▸ " if self is Fold.SHUT else "▾ ", "muted/70"


class PagerPart:
    """A piece of a document that folds as one, such as a step."""

    fold: Fold | None = None  # How it starts. None if it does not fold.
    place = ""  # Where it is, for the title.
    leads_to: Hashable | None = None  # The key of the part that Enter goes to.

    def blocks(self, fold: Fold, coloured: bool) -> Sequence[Block]:
        """`coloured` may be off for speed. It must not change the text."""
        raise NotImplementedError

    def whole_text(self) -> str:
        """Its text without gutters, one column after the other."""
        columns: list[list[str]] = [[], []]
        for block in self.blocks(Fold.FULL, coloured=False):
            for lines, column in zip(columns, block, strict=False):
                lines += [paragraph.text for paragraph in column]
        return "\n\n".join("\n".join(lines) for lines in columns if lines)


class Fixed(PagerPart):
    """A part that always looks the same."""

    def __init__(self, *columns: Column, leads_to: Hashable | None = None) -> None:
        self._block = columns
        self.leads_to = leads_to

    def blocks(self, fold: Fold, coloured: bool) -> Sequence[Block]:
        return [self._block]


class PagerDocument(NamedTuple):
    """Parts by their keys. A part is made only when it is looked at, so length costs little."""

    keys: Sequence[Hashable]
    part: Callable[[Hashable], PagerPart]
    shown_at: Callable[[Hashable], Hashable] = lambda key: key  # For one that has no part.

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
    """One paragraph for each line of `text`, which is made safe to print."""
    gutter = [(" " * indent, "")]
    shown = printable(head_and_tail(text, MOST_SHOWN_CHARACTERS)).strip("\n")
    return [PagerParagraph(line, style, gutter) for line in shown.split("\n")]


def spanned(spans: Sequence[Span], gutter: Sequence[Span] = (), margin: str = "") -> PagerParagraph:
    """One row of text in several styles."""
    marks = []
    start = 0
    for text, style in spans:
        marks.append(MarkedText(start, start + len(text), style))
        start += len(text)
    text = "".join(text for text, _ in spans)
    return PagerParagraph(text, gutter=gutter, marks=marks, is_one_row=True, margin=margin)


def section(title: str, remark: str = "") -> list[PagerParagraph]:
    """A blank line and a heading."""
    heading = f"{title}  {remark}"
    marks = [MarkedText(len(title), len(heading), "muted")]
    return [PagerParagraph(""), PagerParagraph(heading.rstrip(), "bold accent", marks=marks)]


def as_column(sections: list[PagerParagraph]) -> Column:
    """Drop the blank line before the first heading, for sections that begin a document."""
    return sections[1:]


def labelled(rows: Sequence[tuple[str, str]], label_style: str) -> list[PagerParagraph]:
    """A table of (label, text) rows, in which the texts line up."""
    width = max((len(label) for label, _ in rows), default=0)
    return [
        PagerParagraph(text, gutter=[(f"  {label:<{width}}  ", label_style)])
        for label, text in rows
    ]
