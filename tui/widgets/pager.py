"""The pager shows a document that folds and can be searched. It lays out only what is in view.

The place is kept as a cursor and its line on the screen, so it stays put when the width changes,
or when parts above it fold, unfold or arrive.
"""

from __future__ import annotations

import bisect
import re
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from textual import events

from passgrid.core.base.text import one_line, short_id
from passgrid.core.base.units import clamp
from passgrid.tui.lines import Line, joined, on, width_of
from passgrid.tui.paragraphs import (
    Block,
    Fold,
    MarkedText,
    PagerDocument,
    PagerParagraph,
    PagerPart,
    paragraphs_in,
)
from passgrid.tui.widgets.canvas import Extent
from passgrid.tui.widgets.scroller import CURSOR_BACKGROUND, FAR, Scroller
from passgrid.tui.widgets.wrapping import Piece, Row, draw_row, row_holding, rows_of

_SHORTEST_NAME = 16
_LINES_ABOVE_A_JUMP = 3
_MOST_MATCHES = 5_000
_SECONDS_A_FRAME = 0.015


class _Place(NamedTuple):
    part: int
    row: int


class _LaidOut(NamedTuple):
    """This is a part as it was last laid out."""

    part: PagerPart
    fold: Fold
    blocks: Sequence[Block]
    rows: list[Row]


class Pager(Scroller):
    padding = 0

    def __init__(self, has_cursor: bool = False) -> None:
        super().__init__()
        self.subject = ""  # This starts the title, and is the first thing to be shortened.
        self.title: Line = []
        self.details: Line = []  # These follow the title, if there is room.
        self.remark: Line = []
        self.follows = False  # If this is set, the view keeps to the end as the document grows.
        self.has_moved = False
        self._has_cursor = has_cursor
        self._document = PagerDocument.plain([])
        self._cursor = _Place(0, 0)
        self._cursor_line = 0
        self._width = 80
        self._in_view: list[_Place] = []
        self._laid: dict[int, _LaidOut] = {}
        self._folds: dict[Hashable, Fold] = {}  # These are the user's choices, by key.
        self._fold_of_all: Fold | None = None
        self._peeked: dict[Hashable, Fold] = {}  # A jump unfolds these until the next jump.
        self._search: _Search | None = None
        self._match: _Match | None = None
        self._awaits_match = False

    # The document.

    def load(self, document: PagerDocument, afresh: bool = False) -> None:
        """Show another version of the document at the same place, or else start `afresh`."""
        old_keys = self._document.keys
        self._document = document
        self._laid = {}
        if afresh:
            self._folds, self._peeked, self._fold_of_all = {}, {}, None
            self._cursor, self._cursor_line, self._match = _Place(0, 0), 0, None
            self.has_moved = False
        elif self._cursor != _Place(0, 0):
            self._cursor = self._cursor._replace(part=self._new_index(old_keys, self._cursor.part))
        if self._match:
            self._match = self._match._replace(part=self._new_index(old_keys, self._match.part))
        if self._search:
            self._search = _Search(self._search.query, document, self._cursor.part)
        self.repaint()

    def _new_index(self, old_keys: Sequence[Hashable], index: int) -> int:
        keys = self._document.keys
        if old_keys[index] in keys:
            return keys.index(old_keys[index])
        return min(index, len(keys) - 1)

    @property
    def key(self) -> Hashable:
        """Return the key of the part under the cursor."""
        return self._document.keys[self._cursor.part]

    @property
    def part(self) -> PagerPart:
        return self._laid_out(self._cursor.part).part

    def _laid_out(self, index: int) -> _LaidOut:
        laid = self._laid.get(index)
        key = self._document.keys[index]
        part = laid.part if laid else self._document.part(key)
        choices = (self._peeked.get(key), self._folds.get(key), self._fold_of_all, part.fold)
        fold = next((choice for choice in choices if choice is not None), Fold.FULL)
        if laid is None or laid.fold is not fold:
            blocks = part.blocks(fold, coloured=True)
            laid = self._laid[index] = _LaidOut(part, fold, blocks, rows_of(blocks, self._width))
        return laid

    def _rewrap(self, width: int) -> None:
        place = self._valid(self._cursor)
        part, fold, blocks, rows = self._laid_out(place.part)
        piece = next(filter(None, rows[place.row]), None)
        self._width = width
        rows = rows_of(blocks, width)
        self._laid = {place.part: _LaidOut(part, fold, blocks, rows)}
        row = row_holding(rows, piece.paragraph, piece.start) if piece else 0
        self._cursor = _Place(place.part, row)

    # Moving.

    def _valid(self, place: _Place) -> _Place:
        return _Place(place.part, min(place.row, len(self._laid_out(place.part).rows) - 1))

    def _end(self) -> _Place:
        return self._valid(_Place(len(self._document.keys) - 1, FAR))

    def _places_from(self, place: _Place, step: int) -> Iterator[_Place]:
        """Yield the places after this one, or before it if `step` is -1, the nearest first."""
        part, row = place
        while True:
            row += step
            if not 0 <= row < len(self._laid_out(part).rows):
                part += step
                if not 0 <= part < len(self._document.keys):
                    return
                row = 0 if step > 0 else len(self._laid_out(part).rows) - 1
            yield _Place(part, row)

    def move(self, lines: int) -> None:
        if abs(lines) >= FAR:
            self._cursor = self._end() if lines > 0 else _Place(0, 0)
        else:
            passed = list(
                islice(self._places_from(self._cursor, 1 if lines > 0 else -1), abs(lines))
            )
            self._cursor = passed[-1] if passed else self._cursor
        is_page = abs(lines) >= self.inner_size.height - 1
        if self._has_cursor and not is_page:
            self._cursor_line += lines
        self.follows = lines > 0 and self._cursor == self._end()
        self.has_moved = True

    def go_to(self, key: Hashable, unfold: bool = True) -> None:
        """Put the cursor on a part. What this unfolds folds again at the next jump."""
        key = self._document.shown_at(key)
        index = self._document.keys.index(key)
        self._peeked = {}
        if unfold and self._laid_out(index).fold is Fold.SHUT:
            self._peeked = {key: Fold.SHORT}
        self._jump(_Place(index, 0))
        self._show_whole_part()
        self.repaint()

    def next_key(self, is_wanted: Callable[[Hashable], bool], step: int) -> Hashable | None:
        """Return the nearest wanted part below or above the cursor, wrapping round at the ends."""
        keys = self._document.keys
        for distance in range(1, len(keys) + 1):
            key = keys[(self._cursor.part + step * distance) % len(keys)]
            if is_wanted(key):
                return key
        return None

    def _jump(self, place: _Place) -> None:
        if place in self._in_view:
            self._cursor_line = self._in_view.index(place)
        else:
            self._cursor_line = max(self.inner_size.height // 3, _LINES_ABOVE_A_JUMP)
        self._cursor = place
        self.follows = False
        self.has_moved = True

    def _show_whole_part(self) -> None:
        """Scroll up until the part that starts at the cursor is in view, as far as it fits."""
        room = self.inner_size.height - len(self._laid_out(self._cursor.part).rows)
        self._cursor_line = min(self._cursor_line, max(room, 0))

    def on_click(self, event: events.Click) -> None:
        line = event.y - 1  # The frame takes the first line.
        if self._has_cursor and 0 <= line < len(self._in_view):
            self._jump(self._in_view[line])
            if event.chain > 1:
                self.toggle_fold()
            self.repaint()

    # Folding.

    def toggle_fold(self) -> None:
        """Go from one row to the short form, to the whole if that is more, and back again."""
        part, fold, blocks, _ = self._laid_out(self._cursor.part)
        if part.fold is None:
            return
        if fold is Fold.SHUT:
            fold = Fold.SHORT
        elif fold is Fold.SHORT and any(each.hides_more for each in paragraphs_in(blocks)):
            fold = Fold.FULL
        else:
            fold = Fold.SHUT
        self._peeked.pop(self.key, None)
        self._folds[self.key] = fold
        if fold is not Fold.FULL:
            self._cursor_line = max(self._cursor_line - self._cursor.row, 0)
            self._cursor = self._cursor._replace(row=0)
            self._show_whole_part()
        self.follows = False
        self.has_moved = True
        self.repaint()

    def toggle_all_folds(self) -> None:
        self._fold_of_all = Fold.SHUT if self._fold_of_all is Fold.SHORT else Fold.SHORT
        self._folds, self._peeked = {}, {}
        self._cursor = self._cursor._replace(row=0)
        self.repaint()

    # Searching.

    @property
    def searching(self) -> bool:
        return self._search is not None

    def search(self, query: str) -> None:
        """Mark every match, and go to the first from the cursor's part onwards."""
        if self._search and self._search.query == query:
            return
        self._search = _Search(query, self._document, self._cursor.part) if query else None
        self._match = None
        self._awaits_match = bool(query)
        self._search_on()
        self.repaint()

    def next_match(self, step: int) -> None:
        if self._search:
            here = self._match
            if here is None or here.part != self._cursor.part:
                here = _Match(self._cursor.part, 0, -1)
            self._show_match(self._search.after(here, step))
        self.repaint()

    def tick(self) -> None:
        if self._search and not self._search.is_over:
            self._search_on()
            self.repaint()
        super().tick()

    def _search_on(self) -> None:
        if self._search:
            self._search.read_on()
            if self._awaits_match:
                self._show_match(self._search.nearest)

    def _show_match(self, match: _Match | None) -> None:
        if match is None:
            return
        self._match = match
        self._awaits_match = False
        self._peeked = {self._document.keys[match.part]: Fold.FULL}
        if paragraph := self._paragraph_of_match():
            row = row_holding(self._laid_out(match.part).rows, paragraph, match.start)
            self._jump(_Place(match.part, row))

    def _paragraph_of_match(self) -> PagerParagraph | None:
        if self._match is None or self._laid_out(self._match.part).fold is not Fold.FULL:
            return None
        paragraphs = paragraphs_in(self._laid_out(self._match.part).blocks)
        return next(islice(paragraphs, self._match.paragraph, None), None)

    def _match_marks(self, piece: Piece, current: PagerParagraph | None) -> list[MarkedText]:
        if self._search is None:
            return []
        overhang = len(self._search.query) - 1  # A match may run over the end of a row.
        start = max(piece.start - overhang, 0)
        marks = []
        for found in self._search.pattern.finditer(
            piece.paragraph.text, start, piece.end + overhang
        ):
            style = "bold underline on flaky/35"
            if piece.paragraph is current and self._match and found.start() == self._match.start:
                style = "bold reverse flaky on background"
            marks.append(MarkedText(found.start(), found.end(), style))
        return marks

    # Drawing.

    def heading(self) -> Line:
        room = self.size.width - 8 - width_of(self.title) - width_of(self.note())
        if not self.subject:
            return self.title
        details = self.details
        if room - width_of(details) < min(len(self.subject), 2 * _SHORTEST_NAME):
            details = []
        name = short_id(self.subject, max(room - width_of(details), 4))
        return [(name, "bold"), *self.title, *details]

    def note(self) -> Line:
        notes = []
        if self._search:
            notes.append([(f"/{one_line(self._search.query, 12)} ", "accent"), *self._tally()])
        elif self.remark:
            notes.append(self.remark)
        if place := self.part.place:
            notes.append([(place, "muted")])
        return joined(notes)

    def _tally(self) -> Line:
        assert self._search is not None
        matches = self._search.matches
        if not matches:
            return [("no match", "fail")] if self._search.is_over else [("…", "muted")]
        total = f"{len(matches):,}" + ("" if self._search.is_whole else "+")
        number = bisect.bisect_left(matches, self._match) + 1 if self._match else 0
        return [(f"{min(number, len(matches)):,} of {total}", "muted")]

    def scrolled(self) -> Extent:
        """Return the scroll position. A part that has not been laid out counts as one row."""
        top = self._in_view[0] if self._in_view else self._cursor
        more_rows = {index: len(laid.rows) - 1 for index, laid in self._laid.items()}
        above = top.part + top.row + sum(n for index, n in more_rows.items() if index < top.part)
        total = len(self._document.keys) + sum(more_rows.values())
        shown = self.inner_size.height
        return Extent(clamp(above, 0, total - shown), shown, total)

    def body(self, width: int, height: int) -> list[Line]:
        width -= 2  # The cursor's mark is on the left, and a space on the right.
        if width != self._width:
            self._rewrap(width)
        self._choose_rows(height)
        current = self._paragraph_of_match()
        lines = []
        for place in self._in_view:
            row = self._laid_out(place.part).rows[place.row]
            line = draw_row(row, width, lambda piece: self._match_marks(piece, current))
            if self._has_cursor and place == self._cursor:
                lines.append(on([("▌", "accent"), *line, (" ", "")], CURSOR_BACKGROUND))
            else:
                lines.append([(" ", ""), *line])
        return lines

    def _choose_rows(self, height: int) -> None:
        cursor = self._end() if self.follows else self._valid(self._cursor)
        line = clamp(self._cursor_line, 0, height - 1)
        below = list(islice(self._places_from(cursor, 1), height - 1 - line))
        above = list(islice(self._places_from(cursor, -1), height - 1 - len(below)))
        below = list(islice(self._places_from(cursor, 1), height - 1 - len(above)))
        self._in_view = [*reversed(above), cursor, *below]
        if self._has_cursor:
            self._cursor, self._cursor_line = cursor, len(above)
        else:  # Then the keys move the top row.
            self._cursor, self._cursor_line = self._in_view[0], 0


class _Match(NamedTuple):
    part: int
    paragraph: int  # This counts among the paragraphs of the fully unfolded part.
    start: int


class _Search:
    """A search reads a document, folded parts included, a few milliseconds at a time."""

    def __init__(self, query: str, document: PagerDocument, first_part: int) -> None:
        """Start a search, which reads from `first_part` to the end, and then from the top."""
        self.query = query
        self.pattern = re.compile(re.escape(query), re.IGNORECASE)
        self.matches: list[_Match] = []  # They are in the document's order.
        self.nearest: _Match | None = None  # This match was found first.
        self._document = document
        self._first_part = first_part
        self._parts_read = 0

    @property
    def is_whole(self) -> bool:
        return self._parts_read == len(self._document.keys)

    @property
    def is_over(self) -> bool:
        return self.is_whole or len(self.matches) >= _MOST_MATCHES

    def read_on(self) -> None:
        deadline = time.monotonic() + _SECONDS_A_FRAME
        while not self.is_over and time.monotonic() < deadline:
            self._read((self._first_part + self._parts_read) % len(self._document.keys))
            self._parts_read += 1

    def after(self, match: _Match, step: int) -> _Match | None:
        """Return the next match, or the previous if `step` is -1, wrapping round at the ends."""
        if not self.matches:
            return None
        if step > 0:
            return self.matches[bisect.bisect_right(self.matches, match) % len(self.matches)]
        return self.matches[bisect.bisect_left(self.matches, match) - 1]

    def _read(self, index: int) -> None:
        part = self._document.part(self._document.keys[index])
        found = [
            _Match(index, number, match.start())
            for number, paragraph in enumerate(paragraphs_in(part.blocks(Fold.FULL, False)))
            for match in self.pattern.finditer(paragraph.text)
        ][:_MOST_MATCHES]
        if found:
            self.nearest = self.nearest or found[0]
            place = bisect.bisect_left(self.matches, found[0])
            self.matches[place:place] = found
