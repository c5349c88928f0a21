"""The picker lets the user choose a recording, and what to do with it."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import ClassVar, NamedTuple

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.screen import Screen

from passgrid.core.analysis.sources.catalogue import Listed
from passgrid.core.analysis.stats.intervals import Interval
from passgrid.core.base.text import count, one_line
from passgrid.core.base.units import clamp, percent
from passgrid.tui.base_app import BaseApp
from passgrid.tui.keys import key
from passgrid.tui.lines import Line, clip, fit, interval_bar, on, wrapped
from passgrid.tui.widgets.bars import BADGE, Footer, Prompt
from passgrid.tui.widgets.canvas import Canvas, Panel
from passgrid.tui.widgets.scroller import Chooser

_STATUS_COLOURS = {"done": "muted", "running": "running", "halted": "fail", "unreadable": "fail"}
_FIRST_STEPS = "No recordings of your own yet. Press d for a live demo, or run `passgrid init`."


class Choice(NamedTuple):
    """The app returns a passgrid command to run, and the recording to give it."""

    command: str
    source: str = ""


class _Title(Canvas):
    def draw(self, width: int, height: int) -> list[Line]:
        line = [*BADGE, ("how often does your agent really pass?", "muted")]
        return [on(fit(line, width), "surface")]


class _Recordings(Chooser[Listed]):
    BINDINGS: ClassVar[list[BindingType]] = [
        key("enter", "open", "Replay it, or watch it if it is running", "replay"),
        key("u", "choose('resume')", "Resume it", "resume"),
        key("r", "choose('report')", "Print its report", "report"),
        key("h", "choose('history')", "Show the history of its name", "history"),
    ]

    def __init__(self, entries: list[Listed]) -> None:
        super().__init__()
        self._entries = entries
        self.wanted = ""  # This is the filter's text.

    def depends_on(self) -> object:
        return self.wanted

    def heading(self) -> Line:
        line: Line = [("Recordings", "bold")]
        if self.wanted:
            line.append((f" /{one_line(self.wanted, 30)}", "accent"))
        return line

    def items(self) -> Sequence[Listed]:
        return [entry for entry in self._entries if self.wanted in _searchable(entry)]

    def identity(self, item: Listed) -> Hashable:
        return item.path

    def when_empty(self, width: int) -> list[Line]:
        return [[("No recording matches.", "muted")]]

    def columns(self, width: int) -> Line:
        name_width, bar_width = _name_and_bar_widths(width)
        titles = f"{'started':<16} {'size':>9} {'rate':>6} {'':{bar_width}} status"
        return [(f"{clip('campaign', name_width)} {titles}", "muted")]

    def draw_item(self, item: Listed, width: int) -> list[Line]:
        name_width, bar_width = _name_and_bar_widths(width)
        size = f"{item.tasks} × {item.rounds or '<1'}" if item.tasks else ""
        high = 1 if item.high is None else item.high
        line: Line = [
            *fit([(one_line(item.name), ""), (f" {item.revision.text}", "muted")], name_width),
            (f" {item.started:<16} {size:>9}", "muted"),
            (f"{item.headline:>7} ", "bold"),
            *interval_bar(item.rate, Interval(item.low or 0, high), bar_width, "accent"),
            (f" {item.standing}", _STATUS_COLOURS.get(item.status, "flaky")),
        ]
        return [line]

    def open(self, item: Listed) -> None:
        command = "watch" if item.status == "running" else "replay"
        self.action_choose(command)

    def action_choose(self, command: str) -> None:
        entry = self.chosen
        if entry is None:
            return
        if command == "resume" and entry.bundled:
            self.host.say("A bundled recording cannot be resumed.")
        elif command == "resume" and entry.status == "running":
            self.host.say("It is still running.")
        else:
            self.app.exit(Choice(command, entry.name if command == "history" else entry.id))


def _searchable(entry: Listed) -> str:
    return f"{entry.id} {entry.name} {entry.standing} {entry.revision.text}".casefold()


def _name_and_bar_widths(width: int) -> tuple[int, int]:
    bar_width = 8 if width < 130 else 30
    return clamp(width - bar_width - 47, 8, 80), bar_width  # The other columns take 47.


class _About(Panel):
    """This panel says more about the recording under the cursor."""

    def __init__(self, recordings: _Recordings, entries: list[Listed]) -> None:
        super().__init__()
        self._recordings = recordings
        self._user_has_recordings = any(not entry.bundled for entry in entries)

    def depends_on(self) -> object:
        return self._recordings.chosen

    def body(self, width: int, height: int) -> list[Line]:
        entry = self._recordings.chosen
        lines: list[Line] = []
        if entry is not None:
            if entry.tasks:
                lines.append(_facts_line(entry))
            if revision := entry.revision.text:
                lines.append([(revision, "")])
        if not self._user_has_recordings:
            lines += wrapped(_FIRST_STEPS, width, "flaky")
        elif entry is not None:
            lines += wrapped(one_line(entry.path, 300), width, "muted")
        return lines


def _facts_line(entry: Listed) -> Line:
    facts = [
        f"{percent(entry.low)} to {percent(entry.high)}",
        count(entry.trials or 0, "trial"),
        f"{entry.flaky} flaky",
    ]
    if entry.leader:
        facts.insert(0, f"{one_line(entry.leader, 30)} {'won' if entry.best else 'leads'}")
    if entry.simulated:
        facts.append("simulated agent")
    return [(f"{one_line(entry.id, 40)}  ", "bold accent"), (" · ".join(facts), "")]


class _Library(Screen[None], inherit_bindings=False):
    AUTO_FOCUS = "_Recordings"
    DEFAULT_CSS = """
    _Library _Title { height: 1; }
    _Library _Recordings { height: 1fr; }
    _Library _About { height: 6; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        key("d", "demo", "Run the live demo", "demo"),
        key("slash", "filter", "Filter by name, id, commit, label or status", "filter"),
    ]

    def __init__(self, entries: list[Listed]) -> None:
        super().__init__()
        self._recordings = _Recordings(entries)
        self._entries = entries

    def compose(self) -> ComposeResult:
        yield _Title()
        yield self._recordings
        yield _About(self._recordings, self._entries)
        yield Prompt("name, id, commit, label or status", self._filter)
        yield Footer()

    def action_demo(self) -> None:
        self.app.exit(Choice("demo"))

    def action_filter(self) -> None:
        self.query_one(Prompt).open(self._recordings.wanted)

    def _filter(self, text: str) -> None:
        self._recordings.wanted = text.strip().casefold()


class PickerApp(BaseApp):
    def __init__(self, entries: list[Listed]) -> None:
        super().__init__()
        self._entries = entries

    def get_default_screen(self) -> Screen[None]:
        return _Library(self._entries)
