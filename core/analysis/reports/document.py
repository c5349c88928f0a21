"""Define the parts of every report. The `render_` modules write them in each format.

No part holds markup. A renderer escapes every string, so text that nobody marked as `Outside`
is safe too. Marking it only sets it apart, and says how to shorten it.
"""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct

from passgrid.core.base.regexes import lazy_regex
from passgrid.core.base.text import and_more, one_line, printable, short_id

# No format shows more rows of a long table than this, except HTML, which shows all that it gets.
MOST_ROWS = 40
_LONGEST_STRING = 2000
_WHITESPACE = lazy_regex(r"\s+")
GLYPHS = str.maketrans("PFE-", "✓✗!·")


class Outside(Struct, frozen=True):
    """Outside text is text that passgrid did not write, such as a task's id or an agent's error."""

    text: str
    limit: int = 200
    is_id: bool = False  # A long id loses its middle, since ids tend to differ at their ends.


class Outcomes(Struct, frozen=True):
    """A task's outcomes have a letter for each attempt, such as `PFE`."""

    text: str
    limit: int = 30


class Command(Struct, frozen=True):
    """A shell command is never cut or wrapped, so that it can be copied."""

    text: str


class Link(Struct, frozen=True):
    """A link leads to another part of the same HTML page. Other formats show only its text."""

    text: str
    anchor: str


Span = str | Outside | Outcomes | Command | Link
Text = Span | list[Span]


class Paragraph(Struct, frozen=True):
    text: Text


class Item(Struct, frozen=True):
    """An item is one entry of a list."""

    text: Text
    label: str = ""  # It comes first, with a colon, and is bold where the format allows.
    details: Sequence[Text] = ()
    tone: str = ""  # "pass", "fail", "undecided" or "warning" gives it a colour in HTML.


class Items(Struct, frozen=True):
    """A list is left out if it is empty."""

    items: Sequence[Item]
    is_numbered: bool = False
    is_long: bool = False  # Markdown shows only the start of a long list, to fit in a comment.


class Column(Struct, frozen=True):
    title: Text = ""
    is_numeric: bool = False  # Numbers are aligned to the right.
    terminal_width: int | None = None


class Table(Struct, frozen=True):
    """A table is left out if it has no rows."""

    columns: Sequence[Column]
    rows: Sequence[Sequence[Text]]
    # A long table states its full number of rows. Each format shows as many as suit it.
    total: int | None = None
    needs_titles: bool = True  # If the cells speak for themselves, a terminal omits the titles.
    as_cards: bool = False  # HTML shows each row as a card, with its first value large.
    # A terminal never cuts this column's names. One that is too long gets a line of its own.
    uncut_column: int | None = None

    def first_rows(self, most: int) -> tuple[Sequence[Sequence[Text]], str]:
        """Return the rows to show, and a remark that counts the rest, which may be empty."""
        if self.total is None:
            return self.rows, ""
        rows = self.rows[:most]
        return rows, and_more(self.total - len(rows))


class Verbatim(Struct, frozen=True):
    """This outside text, such as an agent's output, keeps its lines."""

    text: str
    language: str = "text"


class Point(Struct, frozen=True):
    """A point is one condition in a plot."""

    name: str
    cost: float
    rate: float
    low: float
    high: float
    is_efficient: bool
    is_out: bool


class Plot(Struct, frozen=True):
    """A plot sets pass rates against costs. Only HTML shows it."""

    points: Sequence[Point]


class Moment(Struct, frozen=True):
    """A moment is one campaign in a trend. Each figure is a value, if known, and its interval."""

    name: str
    rate: tuple[float | None, tuple[float, float]]
    all_of_k: tuple[float | None, tuple[float, float]]


class TrendPlot(Struct, frozen=True):
    """A trend's plot follows the pass rate and pass^k through campaigns. Only HTML shows it."""

    moments: Sequence[Moment]
    k: int


class Section(Struct, frozen=True):
    """A section groups blocks, and is left out if it has nothing in it."""

    title: Text
    blocks: Sequence[Block]
    is_folded: bool = False  # It opens on a click, where the format allows.
    in_terminal: bool = True  # A terminal cannot fold, so it may omit what others fold away.


Block = Paragraph | Items | Table | Verbatim | Plot | TrendPlot | Section


class Document(Struct, frozen=True):
    title: Text
    subtitle: Text
    blocks: Sequence[Block]
    recap: Text = ""  # A terminal ends with this if the title has scrolled out of sight.


def spans(text: Text) -> list[Span]:
    return text if isinstance(text, list) else [text]


def shown(span: Span) -> str:
    """Return the span's characters on one line, shortened, and free of control codes."""
    match span:
        case str():
            # Spaces at its ends stay, since they separate it from the spans beside it.
            line = _WHITESPACE.sub(" ", printable(span[:_LONGEST_STRING]))
            return f"{line}…" if len(span) > _LONGEST_STRING else line
        case Outside(is_id=True):
            return short_id(span.text, span.limit)
        case Outside() | Outcomes():
            return one_line(span.text, span.limit)
        case Command():
            return printable(span.text).replace("\n", " ")
        case Link():
            return one_line(span.text)


def plain(text: Text) -> str:
    """Return the text as one printable line, with no markup."""
    return "".join(map(shown, spans(text)))
