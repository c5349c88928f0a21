"""What a document is made of. `Pager` wraps it to the screen's width and shows it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from passgrid.core.base.text import head_and_tail, printable
from passgrid.tui.lines import Span

_MOST_SHOWN_CHARACTERS = 270_000  # Of one text; a little more than a recording keeps.


class Mark(NamedTuple):
    """A stretch of a paragraph's text that has a style of its own."""

    start: int
    end: int
    style: str


@dataclass(eq=False, slots=True)
class Paragraph:
    text: str
    style: str = ""
    gutter: Sequence[Span] = ()  # Before its first row; the other rows are indented as far.
    marks: Sequence[Mark] = ()
    background: str = ""


# A document is a list of blocks, one below the other. A block's columns stand side by side.
Column = Sequence[Paragraph]
Block = Sequence[Column]


def shown_text(text: str) -> str:
    """Make `text` safe to print, and cut out its middle if it is very long."""
    return printable(head_and_tail(text, _MOST_SHOWN_CHARACTERS)).strip("\n")


def paragraphs(text: str, style: str = "", indent: int = 0) -> list[Paragraph]:
    """One paragraph for each line of `text`."""
    gutter = [(" " * indent, "")]
    return [Paragraph(line, style, gutter) for line in shown_text(text).split("\n")]


def section(title: str, remark: str = "") -> list[Paragraph]:
    """A blank line and a heading."""
    heading = f"{title}  {remark}"
    marks = [Mark(len(title), len(heading), "muted")]
    return [Paragraph(""), Paragraph(heading.rstrip(), "bold accent", marks=marks)]


def as_column(sections: list[Paragraph]) -> Column:
    """Drop the blank line before the first heading, for sections that begin a document."""
    return sections[1:]


def labelled(rows: Sequence[tuple[str, str]], label_style: str) -> list[Paragraph]:
    """A table of (label, text) rows, in which the texts line up."""
    width = max((len(label) for label, _ in rows), default=0)
    return [
        Paragraph(text, gutter=[(f"  {label:<{width}}  ", label_style)]) for label, text in rows
    ]
