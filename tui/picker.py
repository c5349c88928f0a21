"""Choosing a recording, and what to do with it."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import ClassVar, NamedTuple

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.screen import Screen

from passgrid.core.base.text import count, one_line
from passgrid.core.base.units import percent
from passgrid.core.reading.sources.catalogue import Listed
from passgrid.core.reading.sources.trends import trends
from passgrid.core.reading.stats.intervals import Interval
from passgrid.tui.base_app import BaseApp
from passgrid.tui.keys import key
from passgrid.tui.lines import Line, clip, fit, interval_bar, on, wrapped
from passgrid.tui.widgets.bars import BADGE, Footer
from passgrid.tui.widgets.canvas import Canvas, Panel
from passgrid.tui.widgets.prompt import Prompt
from passgrid.tui.widgets.scroller import Chooser

_STATUS_COLOURS = {"done": "muted", "running": "running", "halted": "fail", "unreadable": "fail"}


class Choice(NamedTuple):
    command: str
    source: str = ""


class _Title(Canvas):
    def draw(self, width: int, height: int) -> list[Line]:
        return [
            on(fit([*BADGE, ("how often does your agent really pass?", "muted")], width), "surface")
        ]


class _Recordings(Chooser[Listed]):
    BINDINGS: ClassVar[list[BindingType]] = [
        key("enter", "open", "Replay it, or watch it if it is running", "replay"),
        key("u", "choose('resume')", "Resume it", "resume"),
        key("r", "choose('report')", "Print its report", "report"),
    ]

    def __init__(self, entries: list[Listed]) -> None:
        super().__init__()
        self._entries = entries
        self.wanted = ""

    def depends_on(self) -> object:
        return self.wanted

    def heading(self) -> Line:
        return [
            ("Recordings", "bold"),
            *([(f" /{one_line(self.wanted, 30)}", "accent")] * bool(self.wanted)),
        ]

    def items(self) -> Sequence[Listed]:
        return [e for e in self._entries if self.wanted in f"{e.id} {e.name} {e.status}".casefold()]

    def identity(self, item: Listed) -> Hashable:
        return item.path

    def when_empty(self, width: int) -> list[Line]:
        return [[("No recording matches.", "muted")]]

    def columns(self, width: int) -> Line:
        name, bar = _widths(width)
        titles = f"{'started':<16} {'size':>9} {'rate':>6} {'':{bar}} status"
        return [(f"{clip('campaign', name)} {titles}", "muted")]

    def draw_item(self, item: Listed, width: int) -> list[Line]:
        name, bar = _widths(width)
        when = "bundled" if item.bundled else one_line((item.created or "")[:16].replace("T", " "))
        size = f"{item.tasks} × {item.rounds}" if item.tasks else ""
        interval = Interval(item.low or 0, 1 if item.high is None else item.high)
        line: Line = [
            (clip(one_line(item.name), name), ""),
            (f" {when:<16} {size:>9} ", "muted"),
            (f"{percent(item.rate):>6} ", "bold"),
            *interval_bar(item.rate, interval, bar, "accent"),
            (f" {item.status}", _STATUS_COLOURS.get(item.status, "flaky")),
        ]
        return [line]

    def open(self, item: Listed) -> None:
        self.action_choose("watch" if item.status == "running" else "replay")

    def action_choose(self, command: str) -> None:
        app, item = self.app, self.chosen
        assert isinstance(app, BaseApp)
        if item and command == "resume" and (item.bundled or item.status == "running"):
            app.say(
                "A bundled recording cannot be resumed." if item.bundled else "It is still running."
            )
        elif item:
            app.exit(Choice(command, item.id))


def _widths(width: int) -> tuple[int, int]:
    bar = 8 if width < 100 else 30
    return max(min(width - bar - 47, 48), 8), bar


class _About(Panel):
    def __init__(self, recordings: _Recordings, entries: list[Listed]) -> None:
        super().__init__()
        self._recordings, self._trends = recordings, trends(entries)
        self._has_own = not all(entry.bundled for entry in entries)

    def depends_on(self) -> object:
        return self._recordings.chosen

    def body(self, width: int, height: int) -> list[Line]:
        lines: list[Line] = []
        if (item := self._recordings.chosen) and item.tasks:
            facts = [
                f"{percent(item.low)} to {percent(item.high)}",
                count(item.trials or 0, "trial"),
                f"{item.flaky} flaky",
                *(["simulated agent"] if item.simulated else []),
            ]
            lines.append([(f"{one_line(item.id, 40)}  ", "bold accent"), (" · ".join(facts), "")])
        if item and (trend := self._trends.get(item.suite or "")):
            for (label, bars, values), colour in zip(
                trend.rows(), ("accent", "pass"), strict=False
            ):
                lines.append([(f"{label:<10}", "muted"), (bars, colour), (f"  {values}", "")])
        if not self._has_own:
            offer = (
                "No recordings of your own yet. Press d for a live demo, or run `passgrid init`."
            )
            return lines + wrapped(offer, width, "flaky")
        return lines + (wrapped(one_line(item.path, 300), width, "muted") if item else [])


class _Library(Screen[None], inherit_bindings=False):
    AUTO_FOCUS = "_Recordings"
    DEFAULT_CSS = """
    _Library _Title { height: 1; }
    _Library _Recordings { height: 1fr; }
    _Library _About { height: 6; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        key("d", "demo", "Run the live demo", "demo"),
        key("slash", "filter", "Filter by name, id or status", "filter"),
    ]

    def __init__(self, entries: list[Listed]) -> None:
        super().__init__()
        self._recordings = _Recordings(entries)
        self._entries = entries

    def compose(self) -> ComposeResult:
        yield _Title()
        yield self._recordings
        yield _About(self._recordings, self._entries)
        yield Prompt("name, id or status", self._filter)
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
